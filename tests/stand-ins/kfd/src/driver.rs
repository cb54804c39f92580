//! The requests of `/dev/kfd`. Their numbers and layouts are those of Linux's `kfd_ioctl.h`.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;

use crate::topology::{FIRST_GPU_ID, GPU_BYTES, GPUS};
use crate::{events, queue};

/// They succeed with nothing to do: memory policy, queue updates, scratch, tiling, trap handlers, address
/// spaces, CU masks, GWS, shared virtual memory and the debugger's runtime.
const IGNORED: [u8; 10] = [0x04, 0x07, 0x11, 0x12, 0x13, 0x15, 0x1a, 0x1e, 0x20, 0x25];
const ON_GPU: u32 = 1 << 0;
const USER_POINTER: u32 = 1 << 2;

/// The sizes of the allocations in the GPUs' own memory, by their addresses.
static ON_GPUS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

pub fn is_on_a_gpu(address: u64) -> bool {
    ON_GPUS
        .lock()
        .unwrap()
        .range(..=address)
        .next_back()
        .is_some_and(|(start, bytes)| address - start < *bytes)
}

#[repr(C)]
struct Apertures {
    list: *mut [u64; 7],
    nodes: u32,
}

#[repr(C)]
struct Allocation {
    address: u64,
    bytes: u64,
    handle: u64,
    map_offset: u64,
    _gpu: u32,
    flags: u32,
}

#[repr(C)]
struct Mapping {
    _handle_and_list: [u64; 2],
    devices: u32,
    done: u32,
}

/// Says whether the request is known.
///
/// # Safety
/// `argument` must be the request's structure.
pub unsafe fn serve(request: u8, argument: *mut c_void) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        match request {
            0x01 => *argument.cast() = [1u32, 14],
            0x02 => queue::create(&mut *argument.cast()),
            0x03 => queue::destroy(*argument.cast()),
            0x05 => {
                let now = crate::system_ns();
                *argument.cast() = [crate::ticks_at(now), now, now, 1_000_000_000];
            }
            0x08 => events::create(&mut *argument.cast()),
            0x09 => events::destroy(*argument.cast()),
            0x0a => events::set(*argument.cast()),
            0x0b => events::reset(*argument.cast()),
            0x0c => events::wait(&mut *argument.cast()),
            0x14 => describe_apertures(&mut *argument.cast()),
            0x16 => allocate(&mut *argument.cast()),
            0x17 => _ = ON_GPUS.lock().unwrap().remove(&(*argument.cast::<u64>() & !1)),
            0x18 | 0x19 => {
                (*argument.cast::<Mapping>()).done = (*argument.cast::<Mapping>()).devices
            }
            // Page faults are not retried.
            0x21 => *argument.cast() = 0i32,
            0x23 => *argument.cast() = GPU_BYTES,
            other => return IGNORED.contains(&other),
        }
    }
    true
}

/// # Safety
/// The list must have room for every GPU.
unsafe fn describe_apertures(request: &mut Apertures) {
    request.nodes = GPUS.len() as u32;
    for gpu in 0..request.nodes {
        let [shared, scratch] = [1 << 48, 2 << 48];
        let limit = u64::from(u32::MAX);
        let apertures = [
            shared,
            shared + limit,
            scratch,
            scratch + limit,
            0x1_0000,
            (1 << 47) - 1,
            (FIRST_GPU_ID + gpu).into(),
        ];
        // SAFETY: the caller's promise.
        unsafe { request.list.add(gpu as usize).write(apertures) };
    }
}

/// # Safety
/// The addresses must be reserved for it.
unsafe fn allocate(request: &mut Allocation) {
    if request.address != 0 && request.flags & USER_POINTER == 0 {
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the caller's promise.
        unsafe {
            libc::mmap(
                request.address as _,
                request.bytes as usize,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                -1,
                0,
            )
        };
    }
    ON_GPUS
        .lock()
        .unwrap()
        .extend((request.flags & ON_GPU != 0).then_some((request.address, request.bytes)));
    (request.handle, request.map_offset) = (request.address | 1, 0x1000);
}
