//! HIP's functions that allocate and free device memory. Its tracer hook would not tell which of them failed.

use std::collections::BTreeMap;
use std::sync::Mutex;

use wavetap_vendor::rocm::hip::LIBRARY;
use wavetap_vendor::{LoadedObject, find_object};

use super::{CALL, GPUS, IDS};
use crate::allocations::{self, Devices, Effect};
use crate::{guard, hooks, wrapping};

/// `hipMemCreate` gives a handle, which is recorded as the address.
const FUNCTIONS: [(&str, Effect); 10] = [
    ("hipMalloc", Effect::Allocates { bytes: 1 }),
    ("hipExtMallocWithFlags", Effect::Allocates { bytes: 1 }),
    ("hipMallocManaged", Effect::Allocates { bytes: 1 }),
    ("hipMallocAsync", Effect::Allocates { bytes: 1 }),
    ("hipMallocFromPoolAsync", Effect::Allocates { bytes: 1 }),
    ("hipMemCreate", Effect::Allocates { bytes: 1 }),
    ("hipMallocPitch", Effect::AllocatesRows { rows: 3 }),
    ("hipFree", Effect::Frees),
    ("hipFreeAsync", Effect::Frees),
    ("hipMemRelease", Effect::Frees),
];

pub fn hook(library: &LoadedObject) {
    let devices = Devices { current: || Some(CALL.with(|call| call.device.get())), id };
    let choose = |symbol: &str| {
        let &(_, effect) = FUNCTIONS.iter().find(|(name, _)| *name == symbol)?;
        Some(allocations::service(effect, devices, None))
    };
    if hooks::settings().is_some_and(|settings| settings.allocations) {
        // SAFETY: this is a watcher, and each service is chosen by its function's name.
        unsafe { hooks::install(library, LIBRARY, choose) };
    }
}

/// HIP numbers only the GPUs that it is allowed to see, so they are matched by their UUIDs.
fn id(index: u32) -> Option<u16> {
    static KNOWN: Mutex<BTreeMap<u32, Option<u16>>> = Mutex::new(BTreeMap::new());
    *guard::lock(&KNOWN).entry(index).or_insert_with(|| {
        let (gpus, mut digits) = ((*guard::lock(&GPUS))?, [0u8; 16]);
        let ask = find_object(|object| {
            object.is_named(LIBRARY).then(|| object.function("hipDeviceGetUuid"))?
        })?;
        CALL.with(|call| call.muted.set(true));
        // SAFETY: this is that function, and that is a place for its answer.
        unsafe { wrapping::invoke(ask, [&raw mut digits as usize, index as usize]) };
        CALL.with(|call| call.muted.set(false));
        let named = gpus.iter().find(|gpu| {
            gpu.facts.uuid.as_ref().is_some_and(|uuid| uuid.as_bytes().ends_with(&digits))
        });
        Some(IDS.small(named.or(gpus.get(index as usize))?.facts.id))
    })
}
