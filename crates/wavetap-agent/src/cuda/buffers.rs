//! The buffers that CUPTI writes its records into.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;

use crate::{guard, link};

/// CUPTI keeps a buffer until all its work has finished, so this bounds what a kill can lose.
pub const BUFFER_BYTES: usize = 64 << 10;
const MOST_SPARE: usize = 32;

#[derive(Default)]
pub struct Buffers(Mutex<Addresses>);

#[derive(Default)]
struct Addresses {
    lent: HashSet<usize>,
    spare: Vec<usize>,
}

impl Addresses {
    /// Tells the collector whether a kill at this moment would lose anything.
    fn publish(&self) {
        if let Some(link) = link::existing() {
            link.region.status().vendor_buffers.store(self.lent.len() as u64, Relaxed);
        }
    }
}

impl Buffers {
    /// A zeroed buffer, or null. It is from `calloc` because a tool that takes CUPTI over may free it.
    pub fn lend(&self) -> *mut u8 {
        let mut addresses = guard::lock(&self.0);
        // SAFETY: `calloc` has no preconditions.
        let address = addresses
            .spare
            .pop()
            .unwrap_or_else(|| unsafe { libc::calloc(1, BUFFER_BYTES) } as usize);
        if address != 0 {
            addresses.lent.insert(address);
            addresses.publish();
        }
        address as *mut u8
    }

    pub fn is_lent(&self, buffer: *mut u8) -> bool {
        guard::lock(&self.0).lent.contains(&(buffer as usize))
    }

    pub fn any_lent(&self) -> bool {
        !guard::lock(&self.0).lent.is_empty()
    }

    /// Zeroes a lent buffer here, to spare the launching thread that work.
    pub fn take_back(&self, buffer: *mut u8) {
        // SAFETY: `lend` made the buffer this long, and CUPTI has finished with it.
        unsafe { buffer.write_bytes(0, BUFFER_BYTES) };
        let mut addresses = guard::lock(&self.0);
        addresses.lent.remove(&(buffer as usize));
        addresses.publish();
        if addresses.spare.len() < MOST_SPARE {
            addresses.spare.push(buffer as usize);
        } else {
            // SAFETY: it came from `calloc`, and is in neither list.
            unsafe { libc::free(buffer.cast()) };
        }
    }
}
