//! Takes a copy engine's commands in order.

use std::sync::atomic::Ordering::SeqCst;

use crate::queue::{Queue, long_at, word_at};
use crate::{events, ticks};

/// A command's first byte.
const NOTHING: u32 = 0;
const COPY: u32 = 1;
const FENCE: u32 = 5;
const TRAP: u32 = 6;
const POLL: u32 = 8;
const ATOMIC_ADD: u32 = 10;
const FILL: u32 = 11;
const TIMESTAMP: u32 = 13;
/// A copy's second byte.
const LINEAR: u32 = 0;

pub fn serve(queue: &Queue) -> Option<()> {
    loop {
        let read = queue.read.load(SeqCst);
        queue.wait_until(|| queue.written.load(SeqCst) > read)?;
        let word =
            |index: u64| word_at(queue.ring + read % queue.ring_bytes + 4 * index).load(SeqCst);
        let long = |index: u64| u64::from(word(index)) | u64::from(word(index + 1)) << 32;
        let header = word(0);
        let words = match (header & 0xff, header >> 8 & 0xff) {
            (NOTHING, _) => 1 + (header >> 16 & 0x3fff),
            (COPY, LINEAR) => {
                let bytes = (word(1) & 0x3fff_ffff) as usize + 1;
                // SAFETY: like a GPU, this trusts the runtime's addresses.
                unsafe { std::ptr::copy(long(3) as *const u8, long(5) as *mut u8, bytes) };
                7
            }
            (FENCE, _) => {
                word_at(long(1)).store(word(3), SeqCst);
                4
            }
            (TRAP, _) => {
                events::set(word(1) & 0xfff_ffff);
                2
            }
            (POLL, _) => {
                let polls_memory = header >> 31 == 1;
                queue.wait_until(|| {
                    !polls_memory || word_at(long(1)).load(SeqCst) & word(4) == word(3)
                })?;
                6
            }
            (ATOMIC_ADD, _) => {
                long_at(long(1)).fetch_add(long(3), SeqCst);
                8
            }
            (FILL, _) => {
                let places = (0..=u64::from(word(4) & 0x3f_ffff)).step_by(4);
                places.for_each(|place| word_at(long(1) + place).store(word(3), SeqCst));
                5
            }
            (TIMESTAMP, _) => {
                long_at(long(1)).store(ticks(), SeqCst);
                3
            }
            _ => {
                eprintln!("stand-in-kfd: the DMA command {header:#x} is not implemented");
                std::process::abort()
            }
        };
        queue.read.store(read + 4 * u64::from(words), SeqCst);
    }
}
