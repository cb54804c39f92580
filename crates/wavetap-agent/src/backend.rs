//! What the core asks of a back end. One registers with `ending::serve` once it has device work to
//! follow, and in `backends::WATCHERS` if it must see libraries load.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use wavetap_vendor::LoadedObject;

use crate::guard;

#[derive(Default)]
pub struct Progress {
    /// Some work has yet to finish.
    pub waiting: bool,
    /// Grows whenever work is sent.
    pub sent: u64,
}

/// Work that has got nowhere for this long is listed unasked, in case the process is then killed.
pub const STALLED_AFTER: Duration = Duration::from_millis(500);

/// Why unfinished work is being listed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Census {
    /// Only if it has stalled.
    Routine,
    Asked,
    Hang,
}

/// Libraries that were loaded late end among the exit handlers, and the others after the program's own destructors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExitStage {
    Handlers,
    Libraries,
}

/// Called on the housekeeper's thread, unless said otherwise.
pub trait Backend: Sync {
    /// Sends the work that has finished.
    fn poll(&self, ending: bool) -> Progress;
    /// Tells the collector of work that has not finished.
    fn list_unfinished(&self, _: Census) {}
    /// Called when the wait at the end is over.
    fn conclude(&self) {}
    /// Called on the thread that exits, at each stage. Waits for a thread of the back end's own that is inside a
    /// library which is about to take itself apart, and says whether there was one.
    fn join_threads(&self, _: ExitStage) -> bool {
        false
    }
}

/// For a back end whose vendor does not call it unasked.
pub struct Watcher {
    /// Sees each library before its first call, perhaps more than once. The loader's list is locked,
    /// so calls take turns, and must not connect or wait.
    pub hook: fn(&LoadedObject),
    /// Reports what could not be hooked. It follows `hook`, and runs again as exit begins.
    pub check: fn(),
}

pub static WATCHERS: OnceLock<&[Watcher]> = OnceLock::new();
static EXIT_HAS_BEGUN: AtomicBool = AtomicBool::new(false);

/// From then on, vendors' libraries may be taking themselves apart.
#[inline]
pub fn exit_has_begun() -> bool {
    EXIT_HAS_BEGUN.load(Relaxed)
}

pub fn begin_exit() {
    if !EXIT_HAS_BEGUN.swap(true, SeqCst) {
        guard::guarded(check_hooks);
    }
}

pub fn check_hooks() {
    WATCHERS.get().into_iter().copied().flatten().for_each(|watcher| (watcher.check)());
}
