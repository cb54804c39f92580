//! An entry of `deviceProperties`, or of the older `computeProperties`.

use crate::json::Json;
use crate::trace::Device;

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
