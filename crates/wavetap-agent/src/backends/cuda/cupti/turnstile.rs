//! Keeps the program out of the driver's launch functions while CUPTI's tracing or sampling is switched.
//!
//! A switch in the middle of a launch now and then leaves CUPTI holding records for ever.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use crate::guard;

/// A call that takes longer is waiting for the device, and the others must not wait with it.
const PATIENCE: Duration = Duration::from_secs(1);

static IS_CLOSED: AtomicBool = AtomicBool::new(false);
static INSIDE: AtomicUsize = AtomicUsize::new(0);
static PASSED: AtomicU64 = AtomicU64::new(0);

thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });

pub fn enter() {
    if DEPTH.replace(DEPTH.get() + 1) > 0 {
        return;
    }
    INSIDE.fetch_add(1, SeqCst);
    while IS_CLOSED.load(SeqCst) {
        INSIDE.fetch_sub(1, SeqCst);
        while IS_CLOSED.load(SeqCst) {
            thread::yield_now();
        }
        INSIDE.fetch_add(1, SeqCst);
    }
}

/// A call that began before the subscription was never entered.
pub fn leave() {
    if DEPTH.replace(DEPTH.get().saturating_sub(1)) == 1 {
        PASSED.fetch_add(1, SeqCst);
        INSIDE.fetch_sub(1, SeqCst);
    }
}

/// How many calls have returned.
pub fn passed() -> u64 {
    PASSED.load(SeqCst)
}

/// Tells `action` whether every call had returned.
pub fn while_closed(action: impl FnOnce(bool)) {
    struct Reopener;
    impl Drop for Reopener {
        fn drop(&mut self) {
            IS_CLOSED.store(false, SeqCst);
            DEPTH.set(DEPTH.get() - 1);
        }
    }
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = guard::lock(&TURN);
    // The action's own calls must get through.
    DEPTH.set(DEPTH.get() + 1);
    let (_reopener, start) = (Reopener, Instant::now());
    IS_CLOSED.store(true, SeqCst);
    while INSIDE.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
        thread::yield_now();
    }
    action(INSIDE.load(SeqCst) == 0);
}
