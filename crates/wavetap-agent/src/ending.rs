//! Notices that the process is ending, in time to fetch the work that vendors' libraries still hold.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use wavetap_wire::Ending;

use crate::backend::{self, Backend, ExitStage};
use crate::{guard, housekeeper, link, ring};

/// Work has been issued since the last wait during exit.
static UNSETTLED: AtomicBool = AtomicBool::new(true);

/// Has the housekeeper poll the back end from now on, and wait for its work as the process ends.
pub fn serve(backend: &'static dyn Backend) {
    if housekeeper::add(backend) {
        // Ours must precede the vendor's exit handler, and so be registered after it.
        guard::on_exit(exit_handler);
    }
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
    if ring::current_tid() == std::process::id() {
        WATCHER.with(|_| ());
    }
}

/// Covers `exit` from other threads.
extern "C" fn exit_handler(code: c_int, _: *mut c_void) {
    link::announce(Ending::Exit(code as u8));
    settle_for_exit();
    join_threads(ExitStage::Handlers);
}

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

extern "C" fn on_unload() {
    join_threads(ExitStage::Libraries);
}

fn join_threads(stage: ExitStage) {
    guard::guarded(|| {
        if housekeeper::backends().iter().filter(|backend| backend.join_threads(stage)).count() > 0
        {
            housekeeper::settle();
        }
    });
}

/// Back ends call this as work is issued. During exit, it arranges another wait straight after the
/// handler or destructor that is issuing it.
#[inline]
pub fn work_issued() {
    if backend::exit_has_begun() && !UNSETTLED.swap(true, SeqCst) {
        guard::on_exit(exit_handler);
    }
}

fn settle_for_exit() {
    backend::begin_exit();
    if UNSETTLED.load(SeqCst) {
        housekeeper::settle();
        UNSETTLED.store(false, SeqCst);
    }
}
