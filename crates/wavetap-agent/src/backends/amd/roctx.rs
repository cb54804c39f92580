//! ROCTx, which shares NVTX's default domain.
//!
//! The agent's own `roctx*` functions serve programs that are linked to either of AMD's libraries.
//! One that looks a function up in `libroctx64` by hand reaches that library's hook instead.

use std::ffi::{c_char, c_int, c_void};

use wavetap_wire::{Obeyed, Switch};

use crate::kernel_names::text_at;
use crate::ranges::Name;
use crate::{capture, guard, markers, ring};

/// Keeps the library's range ids apart from ours.
const LIBRARY_ID: u64 = 1 << 61;

/// Runs `action` on a message's name.
///
/// # Safety
/// `message` must be null or a C string. So too for every function below.
#[inline(always)]
unsafe fn named<R>(message: *const c_char, action: impl FnOnce(Name) -> R) -> Option<R> {
    // SAFETY: the caller's promise.
    guard::guarded(|| action(Name::text(0, unsafe { text_at(message.addr()) })))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxMarkA(message: *const c_char) {
    // SAFETY: the caller's promise.
    unsafe { named(message, markers::mark) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxRangePushA(message: *const c_char) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { named(message, |name| markers::push(&name)) }.flatten().unwrap_or(0) as c_int
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangePop() -> c_int {
    // With no recording there is no depth to report, and a negative one would look like an error.
    markers::pop(0).map_or(0, |depth| depth.map_or(-1, |depth| depth as c_int))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxRangeStartA(message: *const c_char) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { named(message, markers::start) }.unwrap_or(markers::DROPPED_RANGE)
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangeStop(id: u64) {
    markers::end(id);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxNameOsThread(name: *const c_char) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { named(name, |name| markers::name_thread(ring::current_tid(), name)) };
    0
}

/// The argument names a thread, but as in AMD's tools the whole process is paused.
#[unsafe(no_mangle)]
extern "C" fn roctxProfilerPause(_: u64) -> c_int {
    capture::program_asks(Switch::Pause, Obeyed::Pauses);
    0
}

#[unsafe(no_mangle)]
extern "C" fn roctxProfilerResume(_: u64) -> c_int {
    capture::program_asks(Switch::Resume, Obeyed::Pauses);
    0
}

/// `roctx_api_data_t`. The library zeroes what an operation does not use.
#[repr(C)]
struct Arguments {
    message: *const c_char,
    id: u64,
}

/// What `roctxRegisterTracerCallback` is given.
///
/// # Safety
/// `data` must be the operation's arguments.
pub unsafe extern "C" fn callback(_: u32, operation: u32, data: *mut c_void) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let Some(&Arguments { message, id }) = data.cast::<Arguments>().as_ref() else { return 0 };
        match operation {
            0 => roctxMarkA(message),
            1 => _ = roctxRangePushA(message),
            2 => _ = roctxRangePop(),
            3 => _ = named(message, |name| markers::start_with_id(name, id | LIBRARY_ID)),
            4 => markers::end(id | LIBRARY_ID),
            _ => {}
        }
    }
    0
}
