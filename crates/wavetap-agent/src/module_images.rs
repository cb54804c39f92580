//! Sends the ELF images of device code, whose line tables the collector reads.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use wavetap_wire::record::{MAX_RING_TAIL, ModulePiece};

use crate::ring::Ring;

/// It is never 0.
pub fn new_id() -> u32 {
    static LAST_ID: AtomicU32 = AtomicU32::new(0);
    LAST_ID.fetch_add(1, Relaxed) + 1
}

pub fn send(ring: &mut Ring, module: u32, image: &[u8]) {
    for piece in image.chunks(MAX_RING_TAIL) {
        ring.send_patiently(&ModulePiece { module, is_last: 0 }, piece);
    }
    ring.send_patiently(&ModulePiece { module, is_last: 1 }, &[]);
}
