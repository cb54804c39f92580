//! An entry of `deviceProperties`, or of the older `computeProperties`.

use std::collections::BTreeSet;

use crate::json::Json;
use crate::trace::{Device, Trace};

/// Its number in the file, and what is known of it.
pub fn read(properties: Json) -> Option<(i64, Device)> {
    let number = |keys: &[&str]| keys.iter().find_map(|key| properties.get(key).lenient_integer());
    let wave_size = number(&["warpSize"]);
    let capability = number(&["computeMajor", "major"]).zip(number(&["computeMinor", "minor"]));
    // AMD's GPUs report a capability too, which does not tell gfx90a from gfx908.
    let is_amd = number(&["maxSharedMemoryPerMultiProcessor"]).is_some() || wave_size == Some(64);
    let device = Device {
        name: properties.get("name").string(),
        api: if is_amd { Some("hip") } else { capability.map(|_| "cuda") },
        architecture: capability
            .filter(|_| !is_amd)
            .map(|(major, minor)| format!("sm_{major}{minor}")),
        compute_units: number(&["numSms", "multiProcessorCount"]),
        memory_bytes: number(&["totalGlobalMem"]),
        max_block_threads: number(&["maxThreadsPerBlock"]),
        shared_bytes_per_block: number(&["sharedMemPerBlock"]),
        wave_size,
        ..Device::default()
    };
    Some((number(&["id"])?, device))
}

/// On ROCm, work names its GPU by HSA's number, which counts CPUs too, while memory events and
/// `deviceProperties` use HIP's. Where each names only one GPU, that is the same one.
pub fn unify_numbers(trace: &mut Trace) -> Option<()> {
    let only = |numbers: BTreeSet<i64>| numbers.first().copied().filter(|_| numbers.len() == 1);
    let of_memory = only(trace.allocations.iter().filter_map(|one| one.device).collect())?;
    let device = trace.devices.get(&of_memory).filter(|device| device.api == Some("hip"))?.clone();
    let of_work = only(trace.work().map(|work| work.device).collect())?;
    trace.devices.entry(of_work).or_insert(device);
    trace.allocations.update_all(|allocation| allocation.device = Some(of_work));
    Some(())
}
