//! Notices that the process is ending, in time to fetch the work that vendors' libraries still hold.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use wavetap_wire::Ending;

use crate::{amd, guard, housekeeper, link, thread};

static BEGUN: AtomicBool = AtomicBool::new(false);
/// Work has been issued since the last wait during exit.
static UNSETTLED: AtomicBool = AtomicBool::new(true);

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub fn has_begun() -> bool {
    BEGUN.load(Relaxed)
}

/// `exit` runs the calling thread's destructors before any exit handler, so this is the one moment
/// at which every library is sure to be whole.
pub fn watch_main_thread() {
    struct Watcher;
    impl Drop for Watcher {
        fn drop(&mut self) {
            settle_for_exit();
        }
    }
    thread_local!(static WATCHER: Watcher = const { Watcher });
    if thread::current_tid() == std::process::id() {
        WATCHER.with(|_| ());
    }
}

/// Covers `exit` from other threads, and learns the exit code.
pub fn watch_exit() {
    extern "C" fn handler(code: c_int, _: *mut c_void) {
        announce(Ending::Exit(code as u8));
        settle_for_exit();
    }
    // SAFETY: the handler is in this library, which is never unloaded.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

/// Back ends call this as work is issued. During exit, it arranges another wait straight after the
/// handler or destructor that is issuing it.
#[inline]
pub fn work_issued() {
    if has_begun() && !UNSETTLED.swap(true, SeqCst) {
        watch_exit();
    }
}

fn settle_for_exit() {
    if !BEGUN.swap(true, SeqCst) {
        guard::guarded(amd::check_hooks);
    }
    if UNSETTLED.load(SeqCst) {
        housekeeper::settle();
        UNSETTLED.store(false, SeqCst);
    }
}

/// Safe in a signal handler, and in a `vfork` child, which shares its parent's link.
pub fn announce(ending: Ending) {
    if let Some(link) = link::existing().filter(|link| link.pid == std::process::id()) {
        link.region.status().announce(ending);
    }
}
