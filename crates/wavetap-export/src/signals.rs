//! Holds signals back: from an export until it has tidied up, and from plugins and their watchers.

use std::mem::MaybeUninit;
use std::ptr;

use libc::{c_int, sigset_t};

use crate::{Error, Result};

/// How a user asks wavetap to stop.
const STOPS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
/// Schedulers send the first two to all of a job. The last would stop a plugin that prints.
const OTHERS: [c_int; 3] = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGTTOU];

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: the set is initialised, to zero and then by these calls.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Returns this thread's mask as it was.
fn change_mask(how: c_int, signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    let mut previous = set_of([]);
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(how, &set_of(signals), &mut previous) };
    previous
}

/// Blocks signals in this thread and in those that it starts. Dropping it lets any that came act.
pub struct Held(sigset_t);

impl Held {
    pub fn stops() -> Self {
        Self(change_mask(libc::SIG_BLOCK, STOPS))
    }

    pub fn all() -> Self {
        Self(change_mask(libc::SIG_BLOCK, 1..=libc::SIGRTMAX()))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the mask is one that the system gave.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

pub fn block_only_requests() {
    change_mask(libc::SIG_SETMASK, STOPS.into_iter().chain(OTHERS));
}

fn is_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: the action is initialised, to zero and then by `sigaction`, which changes nothing.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Discards the requests to stop that are being held.
pub fn forget_stops() {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the set and the time are valid, and no details are asked for.
    while unsafe { libc::sigtimedwait(&set_of(STOPS), ptr::null_mut(), &at_once) } > 0 {}
}

/// Fails if a request to stop is being held. A blocked signal waits even if it is ignored, as by `nohup`.
pub fn check_for_stop() -> Result<()> {
    let mut pending = MaybeUninit::zeroed();
    // SAFETY: the set is initialised, to zero and then by `sigpending`.
    let is_asked = unsafe {
        libc::sigpending(pending.as_mut_ptr());
        STOPS
            .iter()
            .any(|&signal| libc::sigismember(pending.as_ptr(), signal) == 1 && !is_ignored(signal))
    };
    if is_asked { Err(Error::Interrupted) } else { Ok(()) }
}
