//! The true ends of the copies that HIP misreports.
//!
//! For a DMA copy that follows a kernel, HIP 7.2 gives the copy's start with the end of the barrier before
//! it. It does ask ROCr for both of the copy's times, so the agent listens to the answers.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Listener;
use super::hip_work::is_same_time;
use crate::{guard, wrapping};

/// HIP reports its work at least every thousand commands or so.
const MOST_KEPT: usize = 8192;

static ORIGINAL: AtomicUsize = AtomicUsize::new(0);
/// Each copy's start and end, the latest last.
static TIMES: Mutex<VecDeque<[u64; 2]>> = Mutex::new(VecDeque::new());

pub const LISTENER: Listener = Listener {
    function: "hsa_amd_profiling_get_async_copy_time",
    replacement: copy_time as _,
    original: &ORIGINAL,
};

unsafe extern "C" fn copy_time(signal: usize, times: *mut [u64; 2]) -> u32 {
    // SAFETY: the arguments are the caller's, and on success `times` has been filled.
    unsafe {
        let status =
            wrapping::invoke(ORIGINAL.load(Relaxed), [signal, times.addr()]).unwrap_or(1) as u32;
        if status == 0 {
            let mut kept = guard::lock(&TIMES);
            if kept.len() == MOST_KEPT {
                kept.pop_front();
            }
            kept.push_back(*times);
        }
        status
    }
}

pub fn end_of_copy(start: u64) -> Option<u64> {
    guard::lock(&TIMES)
        .iter()
        .rev()
        .find(|times| is_same_time(times[0], start))
        .map(|times| times[1])
}
