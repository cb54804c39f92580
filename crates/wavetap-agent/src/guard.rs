//! Keeps the agent's own failures away from the program.

use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::link;

static OFF: AtomicBool = AtomicBool::new(false);

pub fn is_off() -> bool {
    OFF.load(Ordering::Relaxed)
}

/// Stops recording in this process, and says why once.
pub fn switch_off(reason: impl Display) {
    if !OFF.swap(true, Ordering::Relaxed) {
        let message =
            format!("wavetap: process {} runs on untraced: {reason}\n", std::process::id());
        // SAFETY: the pointer and length are the message's. Unlike `eprintln`, this cannot panic.
        unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
        link::abandon();
    }
}

pub fn switch_off_on_panic() {
    panic::set_hook(Box::new(|panic| {
        switch_off(format!("a bug in wavetap; please report it: {panic}"))
    }));
}

/// Every entry point runs the agent's code through this, so that no panic crosses into C.
#[inline(always)]
pub fn guarded<R>(action: impl FnOnce() -> R) -> Option<R> {
    panic::catch_unwind(AssertUnwindSafe(action)).ok()
}

pub fn keeping_errno<R>(action: impl FnOnce() -> R) -> R {
    // SAFETY: `__errno_location` gives this thread's own `errno`.
    unsafe {
        let saved = *libc::__errno_location();
        let result = action();
        *libc::__errno_location() = saved;
        result
    }
}

/// A panic has already switched the agent off, so a poisoned lock adds nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
