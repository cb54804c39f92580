//! The driver's functions that allocate and free device memory.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use wavetap_vendor::cuda_driver::describe_device;

use super::driver::{self, ask};
use crate::allocations::{self, Devices, Effect};
use crate::guard;
use crate::hooks::Service;
use crate::link::{self, IdSpace};

/// `cuMemCreate` gives a handle, which is recorded as the address.
const FUNCTIONS: [(&str, Effect); 9] = [
    ("cuMemAlloc_v2", Effect::Allocates { bytes: 1 }),
    ("cuMemAllocManaged", Effect::Allocates { bytes: 1 }),
    ("cuMemAllocAsync", Effect::Allocates { bytes: 1 }),
    ("cuMemAllocFromPoolAsync", Effect::Allocates { bytes: 1 }),
    ("cuMemCreate", Effect::Allocates { bytes: 1 }),
    ("cuMemAllocPitch_v2", Effect::AllocatesRows { rows: 3 }),
    ("cuMemFree_v2", Effect::Frees),
    ("cuMemFreeAsync", Effect::Frees),
    ("cuMemRelease", Effect::Frees),
];

/// `inner`, with its calls recorded if it is one of those.
pub fn around(name: &str, inner: Option<Service>) -> Option<Service> {
    match FUNCTIONS.iter().find(|(known, _)| *known == name) {
        Some(&(_, effect)) => Some(allocations::service(effect, Devices { current, id }, inner)),
        None => inner,
    }
}

fn current() -> Option<u32> {
    driver::load().ok()?;
    // SAFETY: it only stores its answer.
    unsafe { ask!(cuCtxGetDevice(_)) }.map(|index: i32| index as u32)
}

/// The collector knows it for the device that the engine describes, by its UUID.
fn id(index: u32) -> Option<u16> {
    static IDS: LazyLock<IdSpace> = LazyLock::new(IdSpace::next);
    static KNOWN: Mutex<BTreeMap<u32, Option<u16>>> = Mutex::new(BTreeMap::new());
    *guard::lock(&KNOWN).entry(index).or_insert_with(|| {
        link::define_device(*IDS, describe_device(index as i32)?);
        Some(IDS.small(index))
    })
}
