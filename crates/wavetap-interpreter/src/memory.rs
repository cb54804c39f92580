//! Memory whose every byte is known or not.

/// What a byte's mark is, if the byte is unknown. A known one's is 0.
pub const UNKNOWN: u8 = 1;

/// Each `marks` is as long as its `bytes`, and is not 0 where a byte is unknown.
pub trait Memory {
    fn load(&mut self, address: u64, bytes: &mut [u8], marks: &mut [u8]);
    fn store(&mut self, address: u64, bytes: &[u8], marks: &[u8]);
    /// Brackets the load and the store of an atomic operation, for memory that other threads use.
    fn hold(&mut self, _is_held: bool) {}
    /// The work that it has done for the interpreter, in instructions' worth.
    fn work(&self) -> u64 {
        0
    }
}

/// A lane's worth is copied with no call to `memcpy`, which would take several times as long.
#[inline(always)]
pub fn copy(from: &[u8], to: &mut [u8]) {
    fn fixed<const N: usize>(from: &[u8], to: &mut [u8]) {
        if let Some((from, to)) = from.first_chunk::<N>().zip(to.first_chunk_mut()) {
            *to = *from;
        }
    }
    match from.len() {
        4 => fixed::<4>(from, to),
        8 => fixed::<8>(from, to),
        16 => fixed::<16>(from, to),
        _ => to.copy_from_slice(from),
    }
}

/// A workgroup's LDS, or a wave's scratch. As on the GPU, a load from past its end gives zeros.
#[derive(Default)]
pub struct Bytes {
    bytes: Vec<u8>,
    marks: Vec<u8>,
}

impl Bytes {
    pub fn reset(&mut self, length: usize, is_known: bool) {
        self.bytes.resize(length, 0);
        self.marks.clear();
        self.marks.resize(length, if is_known { 0 } else { UNKNOWN });
    }

    pub fn length(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn forget(&mut self) {
        self.marks.fill(UNKNOWN);
    }

    fn span(&self, address: u64, bytes: usize) -> std::ops::Range<usize> {
        let start = address.min(self.length()) as usize;
        start..self.bytes.len().min(start + bytes)
    }
}

impl Memory for Bytes {
    fn load(&mut self, address: u64, bytes: &mut [u8], marks: &mut [u8]) {
        let span = self.span(address, bytes.len());
        for (to, from) in [(bytes, &self.bytes), (marks, &self.marks)] {
            let (inside, outside) = to.split_at_mut(span.len());
            copy(&from[span.clone()], inside);
            if !outside.is_empty() {
                outside.fill(0);
            }
        }
    }

    fn store(&mut self, address: u64, bytes: &[u8], marks: &[u8]) {
        let span = self.span(address, bytes.len());
        copy(&bytes[..span.len()], &mut self.bytes[span.clone()]);
        copy(&marks[..span.len()], &mut self.marks[span]);
    }
}
