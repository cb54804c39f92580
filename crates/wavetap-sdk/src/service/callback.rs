//! Calls the user's code, and knows when a thread is within it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::sync::thread_local;
use crate::{Result, Status};

// The model checker's macro takes no `const` block.
thread_local! {
    #[allow(clippy::missing_const_for_thread_local)]
    static IS_WITHIN: Cell<bool> = Cell::new(false);
}

/// `None` if it panicked, which must not take a buffer's thread with it.
pub fn call<T>(callback: impl FnOnce() -> T) -> Option<T> {
    IS_WITHIN.with(|is_within| is_within.set(true));
    let result = catch_unwind(AssertUnwindSafe(callback));
    IS_WITHIN.with(|is_within| is_within.set(false));
    result.ok()
}

pub fn refuse_within() -> Result<()> {
    match IS_WITHIN.try_with(Cell::get) {
        Ok(true) => Err(Status::InCallback.because("a callback cannot use contexts or buffers, which may be waiting for it. Do that from another thread")),
        _ => Ok(()),
    }
}
