//! Notices AMD's libraries as they are loaded, before their first call.
//!
//! Wrapping `dlopen` would change whose run path it searches. Instead the agent defines two symbols
//! that a library uses while it initialises: `__gmon_start__`, which its `_init` calls if anything
//! defines it, and `__cxa_atexit`, which C++ constructors call. Either is enough, so a program that
//! defines the first itself, or a library built without it, is still caught.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use wavetap_vendor::rocm::hip::LIBRARY;
use wavetap_vendor::{LoadedObject, find_object};
use wavetap_wire::COLLECTOR_VARIABLE;

use super::{hip, hook};
use crate::caller::export_with_caller;
use crate::guard;
use crate::interposed::Original;
use crate::markers::roctx;

fn hook_library(object: &LoadedObject) {
    let recording = || std::env::var_os(COLLECTOR_VARIABLE).is_some();
    if object.is_named(LIBRARY) && recording() {
        hip::hook(object);
    } else if object.is_named("libroctx64") && recording() {
        // Registering again is harmless, and the library cannot tell us of another tool anyway.
        if let Some(register) = object.function("roctxRegisterTracerCallback") {
            // SAFETY: this is that function, and the library has been relocated.
            unsafe { hook::register(register, roctx::callback) };
        }
    }
}

pub fn hook_loaded_libraries() {
    find_object(|object| {
        hook_library(&object);
        None::<()>
    });
    hip::check_hooks();
}

/// Only the library that is running is touched: another thread may be part-way through loading others.
extern "C" fn library_is_running(address: usize) {
    guard::guarded(|| {
        guard::keeping_errno(|| {
            find_object(|object| object.contains(address).then(|| hook_library(&object)));
            hip::check_hooks();
        });
    });
}

export_with_caller! {
    __gmon_start__ -> () => library_is_running
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cxa_atexit(
    handler: *mut c_void,
    argument: *mut c_void,
    library: *mut c_void,
) -> c_int {
    type Function = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void) -> c_int;
    static ORIGINAL: Original = Original::new("__cxa_atexit\0");
    static LAST_LIBRARY: AtomicUsize = AtomicUsize::new(0);
    if LAST_LIBRARY.swap(library.addr(), Relaxed) != library.addr() {
        library_is_running(library.addr());
    }
    // SAFETY: every C library has this function, and the arguments are the caller's.
    unsafe {
        std::mem::transmute::<*mut c_void, Function>(ORIGINAL.address())(handler, argument, library)
    }
}
