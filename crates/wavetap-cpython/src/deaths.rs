//! Counts code objects as they are freed, so that nothing remembered by address outlives its object.
//!
//! Python reuses a freed code object's address at once, often along with those of its names and its line
//! table, and before 3.12 nothing in the object tells the new one from the old. Comparing the contents at
//! every launch would cost more than all the rest. So the code type's destructor is wrapped in one that
//! counts and then calls the original. What was read at an address is right while its count is the same.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

/// Addresses share counts, so a count may also change for an object that is still alive.
pub const BUCKETS: usize = 512;

static TOTAL: AtomicU64 = AtomicU64::new(0);
static BY_BUCKET: [AtomicU32; BUCKETS] = [const { AtomicU32::new(0) }; BUCKETS];
static ORIGINAL: AtomicU64 = AtomicU64::new(0);

/// Freeing can run Python code, and Python may then end a daemon thread by unwinding it.
type Destructor = unsafe extern "C-unwind" fn(*mut c_void);

pub fn bucket(code: u64) -> usize {
    (code.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BUCKETS.ilog2())) as usize
}

/// A thread sees every death that matters to it with no ordering of its own: the GIL passed from
/// the thread that freed an object to the one that runs its successor.
pub fn total() -> u64 {
    TOTAL.load(Ordering::Relaxed)
}

pub fn near(code: u64) -> u32 {
    BY_BUCKET[bucket(code)].load(Ordering::Relaxed)
}

/// Where a sampler finds the counts.
pub fn counts_address() -> u64 {
    BY_BUCKET.as_ptr() as u64
}

/// The wrapper, and the place in the code type where it was put.
pub struct Watch {
    slot: &'static AtomicU64,
    pub wrapper: u64,
}

impl Watch {
    /// Only the first call in a process changes anything.
    ///
    /// # Safety
    /// `slot` must be the address of `PyCode_Type.tp_dealloc`, in a library that stays loaded.
    pub unsafe fn start(slot: u64) -> Self {
        // SAFETY: the caller vouches for the slot, which is an aligned and writable pointer.
        let slot = unsafe { AtomicU64::from_ptr(slot as *mut u64) };
        let wrapper = count_and_free as Destructor as usize as u64;
        let original = slot.load(Ordering::SeqCst);
        if ORIGINAL.compare_exchange(0, original, Ordering::SeqCst, Ordering::SeqCst).is_ok() {
            // If another tool has just changed the slot, it keeps it, and `is_counting` says so.
            let _ = slot.compare_exchange(original, wrapper, Ordering::SeqCst, Ordering::SeqCst);
        }
        Self { slot, wrapper }
    }

    /// Another tool may replace the wrapper, and there is no telling whether it passes calls on.
    #[inline(always)]
    pub fn is_counting(&self) -> bool {
        self.slot.load(Ordering::Relaxed) == self.wrapper
    }
}

unsafe extern "C-unwind" fn count_and_free(code: *mut c_void) {
    BY_BUCKET[bucket(code as u64)].fetch_add(1, Ordering::SeqCst);
    TOTAL.fetch_add(1, Ordering::SeqCst);
    let original = ORIGINAL.load(Ordering::SeqCst) as *const ();
    // SAFETY: `ORIGINAL` was given the type's destructor before Python could call this in its place.
    unsafe { std::mem::transmute::<*const (), Destructor>(original)(code) }
}
