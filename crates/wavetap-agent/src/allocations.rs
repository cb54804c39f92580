//! Device memory that is allocated and freed: by a vendor's runtime, and by PyTorch within that.

use std::sync::OnceLock;

use wavetap_vendor::LoadedObject;
use wavetap_wire::record::{Allocation, AllocationOperation, UNKNOWN};

use crate::backend::Watcher;
use crate::hooks::{self, Arguments, Hook, Service};
use crate::{guard, link, thread};

pub const WATCHER: Watcher = Watcher { hook: hook_pytorch, check: || {} };

const PYTORCH_LIBRARY: &str = "libc10.so";
/// Its allocators call these for every block, whether or not a profiler is listening.
const PYTORCH_USAGE: &str = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
const PYTORCH_OUT_OF_MEMORY: &str = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
/// `c10::DeviceType`'s CUDA and HIP.
const PYTORCH_GPUS: [u8; 2] = [1, 6];
/// CUDA's status, and HIP's.
const OUT_OF_MEMORY: i32 = 2;

/// How to find a device's id in records, from its number in the API that the program allocates through.
#[derive(Clone, Copy)]
pub struct Devices {
    pub current: fn() -> Option<u32>,
    pub id: fn(u32) -> Option<u16>,
}

static DEVICES: OnceLock<Devices> = OnceLock::new();

/// Numbers are positions among a function's arguments. The first argument is the address, or a place for it.
#[derive(Clone, Copy)]
pub enum Effect {
    Allocates {
        bytes: usize,
    },
    /// It stores a pitch through its second argument.
    AllocatesRows {
        rows: usize,
    },
    Frees,
}

/// `start` is the stamp of the call, which has just returned.
pub fn send(start: u64, operation: AllocationOperation, details: Allocation) {
    thread::with(None, |thread| {
        thread.note_call(start);
        let allocation = Allocation {
            start,
            end: thread.ring.clock.now(),
            operation: operation as u32,
            ..details
        };
        if !thread.ring.send(None, &allocation, &[]) {
            link::warn(
                "Some allocations did not fit the buffer, so the memory in use is not exact. Raise --buffer-size.",
            );
        }
    });
}

/// Records the calls of a runtime's function, which go on to `inner` if there is one.
pub fn service(effect: Effect, devices: Devices, inner: Option<Service>) -> Service {
    Service::around(move |hook, arguments| {
        let start = guard::guarded(link::get).flatten().map(|link| link.settings.clock.now());
        // SAFETY: a service is given only its own function's arguments, through which a success has stored its answers.
        unsafe {
            let status = inner
                .as_ref()
                .map_or_else(|| hook.call(arguments), |inner| inner.run(hook, arguments));
            let stored = |position: usize| *(arguments[position] as *const u64);
            let (operation, address, bytes) = match (effect, status) {
                (Effect::Allocates { bytes }, 0) => {
                    (AllocationOperation::Allocate, stored(0), arguments[bytes] as u64)
                }
                (Effect::AllocatesRows { rows }, 0) => (
                    AllocationOperation::Allocate,
                    stored(0),
                    stored(1).saturating_mul(arguments[rows] as u64),
                ),
                (Effect::Allocates { bytes }, OUT_OF_MEMORY) => {
                    (AllocationOperation::OutOfMemory, UNKNOWN, arguments[bytes] as u64)
                }
                (Effect::Frees, 0) => (AllocationOperation::Free, arguments[0] as u64, UNKNOWN),
                _ => return status,
            };
            guard::guarded(|| {
                let start = start.filter(|_| address != 0)?;
                DEVICES.get_or_init(|| devices);
                let device = (devices.current)().and_then(devices.id);
                send(start, operation, Allocation::of(address, bytes, device));
                Some(())
            });
            status
        }
    })
}

fn hook_pytorch(library: &LoadedObject) {
    if library.is_named(PYTORCH_LIBRARY)
        && hooks::settings().is_some_and(|settings| settings.allocations)
    {
        let choose = |symbol: &str| match symbol {
            PYTORCH_USAGE => Some(Service::around(|hook, given| {
                report(hook, given, Some(given[0]), &given[1..])
            })),
            PYTORCH_OUT_OF_MEMORY => {
                Some(Service::around(|hook, given| report(hook, given, None, given)))
            }
            _ => None,
        };
        // SAFETY: this is a watcher, and a mangled name settles its function's arguments.
        unsafe { hooks::install(library, PYTORCH_LIBRARY, choose) };
    }
}

/// `facts` are the block's size, which is negative for a free, the allocator's two totals, and the device.
fn report(hook: &Hook, arguments: &Arguments, address: Option<usize>, facts: &[usize]) -> i32 {
    let (bytes, [kind, index, ..]) = (facts[0] as i64, facts[3].to_le_bytes());
    guard::guarded(|| {
        let link = link::existing().filter(|_| PYTORCH_GPUS.contains(&kind))?;
        let operation = match address {
            None => AllocationOperation::OutOfMemory,
            Some(_) if bytes < 0 => AllocationOperation::Free,
            Some(_) => AllocationOperation::Allocate,
        };
        let (address, device) = (
            address.map_or(UNKNOWN, |address| address as u64),
            DEVICES.get().and_then(|devices| (devices.id)(index.into())),
        );
        let block = Allocation {
            allocated_bytes: facts[1] as u64,
            reserved_bytes: facts[2] as u64,
            ..Allocation::of(address, bytes.unsigned_abs(), device)
        };
        send(link.settings.clock.now(), operation, block);
        Some(())
    });
    // SAFETY: the arguments are PyTorch's own.
    unsafe { hook.call(arguments) }
}
