//! The buffers that CUPTI writes its records into.

use std::sync::Mutex;

use foldhash::HashSet;

use crate::{guard, link};

/// CUPTI keeps a buffer until all its work has finished, so this bounds what a kill can lose.
pub const BUFFER_BYTES: usize = 64 << 10;

/// The addresses of the buffers that CUPTI has. They come from `calloc`, because a tool that takes
/// CUPTI over may free them.
#[derive(Default)]
pub struct Buffers(Mutex<HashSet<usize>>);

impl Buffers {
    /// Also tells the collector whether a kill at this moment would lose anything.
    fn change(&self, change: impl FnOnce(&mut HashSet<usize>) -> bool) {
        let mut lent = guard::lock(&self.0);
        let before = lent.len();
        change(&mut lent);
        link::count_vendor_held(lent.len() as i64 - before as i64);
    }

    /// A zeroed buffer, or null.
    pub fn lend(&self) -> *mut u8 {
        // SAFETY: `calloc` has no preconditions.
        let buffer = unsafe { libc::calloc(1, BUFFER_BYTES) };
        self.change(|lent| !buffer.is_null() && lent.insert(buffer.addr()));
        buffer.cast()
    }

    pub fn is_lent(&self, buffer: *mut u8) -> bool {
        guard::lock(&self.0).contains(&buffer.addr())
    }

    pub fn any_lent(&self) -> bool {
        !guard::lock(&self.0).is_empty()
    }

    /// # Safety
    /// `buffer` must be a lent one that CUPTI has finished with.
    pub unsafe fn take_back(&self, buffer: *mut u8) {
        self.change(|lent| lent.remove(&buffer.addr()));
        // SAFETY: the caller's promise.
        unsafe { libc::free(buffer.cast()) };
    }
}
