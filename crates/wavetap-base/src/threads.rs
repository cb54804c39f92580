//! Scoped threads.

use std::thread::ScopedJoinHandle;

/// Waits for a thread. If it panicked, so does this one.
pub fn joined<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
