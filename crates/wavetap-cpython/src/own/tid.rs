//! Finds where the C library keeps a thread's id, relative to its `pthread_t`.
//!
//! Python 3.10 knows a thread only by its `pthread_t`, which points to the C library's own struct.

use super::memory::CarefulMemory;
use crate::memory::Memory;

/// The id is well within this many bytes of the struct's start, and glibc's struct is larger.
const SEARCHED_BYTES: u64 = 1024;

pub fn own_pthread() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as u64 }
}

/// Gives `None` unless the answer is certain.
pub fn offset_in_pthread() -> Option<u16> {
    let mut memory = CarefulMemory::open().ok()?;
    let pthread = own_pthread();
    // SAFETY: it has no preconditions. The wrapper for this call is missing from older glibcs.
    let tid = unsafe { libc::syscall(libc::SYS_gettid) } as i32;
    let bytes = memory.bytes(pthread, 0, SEARCHED_BYTES)?;
    let places = bytes.chunks_exact(4).zip((0..).step_by(4));
    let matches = places.filter(|(field, _)| *field == tid.to_ne_bytes()).map(|(_, at)| at);
    match Vec::from_iter(matches)[..] {
        [only] => Some(only),
        // Half of a pointer can equal the id by chance.
        ref several => {
            let cleared = address_cleared_at_exit()?.wrapping_sub(pthread);
            several.iter().copied().find(|&offset| u64::from(offset) == cleared)
        }
    }
}

/// glibc has the kernel clear a thread's id when the thread ends. Not every kernel will say where.
fn address_cleared_at_exit() -> Option<u64> {
    let mut address = 0_u64;
    // SAFETY: the call writes one pointer, to a valid place.
    (unsafe { libc::prctl(libc::PR_GET_TID_ADDRESS, &raw mut address) } == 0).then_some(address)
}
