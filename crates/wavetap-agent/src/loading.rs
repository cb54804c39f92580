//! Shows back ends each library as it is loaded, before its first call.
//!
//! Wrapping `dlopen` would change whose run path it searches. Instead the agent defines two symbols
//! that a library uses while it initialises: `__gmon_start__`, which its `_init` calls if anything
//! defines it, and `__cxa_atexit`, which C++ constructors call. Either is enough, so a program that
//! defines the first itself, or a library built without it, is still caught.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use wavetap_vendor::{LoadedObject, find_object};

use crate::backends::WATCHERS;
use crate::caller::export_with_caller;
use crate::interposed::Original;
use crate::{backend, c_library, guard};

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

fn show_libraries(is_wanted: impl Fn(&LoadedObject) -> bool) {
    // Another library's constructor can get here before ours has run.
    let watchers = backend::WATCHERS.get_or_init(|| WATCHERS);
    find_object(|object| {
        if is_wanted(&object) {
            watchers.iter().for_each(|watcher| (watcher.hook)(&object));
        }
        None::<()>
    });
    backend::check_hooks();
}

pub fn show_loaded_libraries() {
    show_libraries(|_| true);
    HAS_STARTED.store(true, Relaxed);
}

/// Any library that is first shown from then on was loaded with `dlopen`.
pub fn has_started() -> bool {
    HAS_STARTED.load(Relaxed)
}

/// Only the library that is running is touched: another thread may be part-way through loading others.
extern "C" fn library_is_running(address: usize) {
    if c_library::has_dlsym() {
        guard::guarded(|| {
            guard::keeping_errno(|| show_libraries(|object| object.contains(address)))
        });
    }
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
