//! OpenCL's buffers and shared virtual memory. A buffer has no address, so its handle is recorded as that.

use wavetap_wire::record::{Allocation, AllocationOperation, UNKNOWN};

use super::Layer;
use super::runtime::{Handle, Question, entry};
use crate::{allocations, guard, link};

const CONTEXT_DEVICES: Question = Question(entry("clGetContextInfo"), 0x1081);
const ALLOCATION_FAILURE: i32 = -4;
const INVALID_BUFFER_SIZE: i32 = -61;

/// # Safety
/// The arguments and the result must be those of a call of that function, which began at `start`.
pub unsafe fn observe(
    layer: &Layer,
    function: usize,
    arguments: &[usize],
    (result, status): (usize, Option<i32>),
    start: u64,
) {
    let (bytes, is_buffer) = match function {
        _ if function == const { entry("clCreateBuffer") } => (arguments[2], true),
        _ if function == const { entry("clCreateBufferWithProperties") } => (arguments[3], true),
        _ if function == const { entry("clSVMAlloc") } => (arguments[2], false),
        _ if function == const { entry("clSVMFree") } => return free(start, arguments[1]),
        _ => return,
    };
    let is_too_large = bytes > 0
        && status.is_none_or(|status| [ALLOCATION_FAILURE, INVALID_BUFFER_SIZE].contains(&status));
    if result == 0 && !is_too_large {
        return;
    }
    // SAFETY: the caller's promise. The question has an answer of this size only if the context has one device.
    unsafe {
        let device = layer
            .runtime
            .ask::<Handle>(arguments[0], CONTEXT_DEVICES)
            .map(|device| layer.queues.devices.id(layer, device));
        let (operation, address) = if result == 0 {
            (AllocationOperation::OutOfMemory, UNKNOWN)
        } else {
            (AllocationOperation::Allocate, result as u64)
        };
        allocations::send(start, operation, Allocation::of(address, bytes as u64, device));
        if is_buffer && result != 0 {
            layer.runtime.call(
                const { entry("clSetMemObjectDestructorCallback") },
                [result, destroyed as *const () as usize],
            );
        }
    }
}

/// Commands and kernels hold a buffer too, so the program's last release need not free it.
extern "C" fn destroyed(buffer: Handle, _: usize) {
    guard::guarded(|| link::existing().map(|link| free(link.settings.clock.now(), buffer)));
}

fn free(start: u64, address: usize) {
    if address != 0 {
        allocations::send(
            start,
            AllocationOperation::Free,
            Allocation::of(address as u64, UNKNOWN, None),
        );
    }
}
