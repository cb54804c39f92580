//! Keeps signals that are meant for the recorded command away from plugins and their watchers.

use std::mem::MaybeUninit;

use libc::{c_int, sigset_t};

/// How a user asks wavetap to stop waiting.
const STOPS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
/// Schedulers send the first two to all of a job. The last would stop a plugin that prints.
const OTHERS: [c_int; 3] = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGTTOU];

/// Blocks just `signals` in this thread, and returns the mask as it was.
fn block(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    let [mut set, mut previous] = [MaybeUninit::zeroed(); 2];
    // SAFETY: both sets are initialised, to zero and then by these calls.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, set.as_ptr(), previous.as_mut_ptr());
        previous.assume_init()
    }
}

/// A thread that `start` begins is born deaf, so the collector's thread still gets every signal.
pub fn with_all_blocked<T>(start: impl FnOnce() -> T) -> T {
    let previous = block(1..=libc::SIGRTMAX());
    let started = start();
    // SAFETY: the mask is one that the system gave.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &previous, std::ptr::null_mut()) };
    started
}

pub fn block_only_requests() {
    block(STOPS.into_iter().chain(OTHERS));
}

/// Whether a request to stop is waiting. It can only be once the collector has blocked them.
pub fn stop_is_pending() -> bool {
    let mut pending = MaybeUninit::zeroed();
    // SAFETY: the set is initialised, to zero and then by `sigpending`.
    unsafe {
        libc::sigpending(pending.as_mut_ptr());
        STOPS.iter().any(|&signal| libc::sigismember(pending.as_ptr(), signal) == 1)
    }
}
