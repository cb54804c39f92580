//! Memory whose every byte is known or not.

use crate::simd::widely;
use crate::wave::{LANES, Row, each_lane};

/// What a byte's mark is, if the byte is unknown. A known one's is 0.
pub const UNKNOWN: u8 = 1;
/// The most that one instruction moves for a lane.
const MOST_WORDS: usize = 4;

/// The data of one instruction, as registers hold it.
pub struct Payload {
    pub rows: [Row; MOST_WORDS],
    /// A bit for each lane of each row.
    pub unknown: [u64; MOST_WORDS],
}

impl Payload {
    pub const ZEROS: Self = Self { rows: [[0; LANES]; MOST_WORDS], unknown: [0; MOST_WORDS] };

    pub fn forget(&mut self, lanes: u64) {
        self.unknown.iter_mut().for_each(|unknown| *unknown |= lanes);
    }
}

/// Where some of a wave's lanes each move the same number of bytes.
#[derive(Clone, Copy)]
pub struct Places<'a> {
    pub addresses: &'a [u64; LANES],
    pub lanes: u64,
    pub bytes: usize,
}

impl Places<'_> {
    /// Whether all the lanes move one word each, side by side. It has no branch, so that it is vectorised.
    #[inline(always)]
    pub fn are_one_row(self) -> bool {
        let pairs = self.addresses[1..].iter().zip(self.addresses);
        let steps = pairs.map(|(next, own)| next.wrapping_sub(*own));
        (self.lanes, self.bytes) == (u64::MAX, 4) && steps.fold(0, |all, step| all | step ^ 4) == 0
    }
}

/// Runs `$body` with `$bytes` as a constant if it is a usual size, so that a lane needs no call to `memcpy`.
macro_rules! with_constant {
    ($bytes:ident, $body:expr) => {
        with_constant!($bytes, $body, 1 2 4 8 16)
    };
    ($bytes:ident, $body:expr, $($size:literal)*) => {
        match $bytes {
            $($size => {
                let $bytes: usize = $size;
                $body
            })*
            _ => $body,
        }
    };
}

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

    /// Those lanes of the payload must be known, and 0.
    fn gather(&mut self, places: Places, payload: &mut Payload) {
        let Places { addresses, lanes, bytes } = places;
        if widely(|| places.are_one_row()) {
            let mut marks = [0u32; LANES];
            let row = bytemuck::bytes_of_mut(&mut payload.rows[0]);
            self.load(addresses[0], row, bytemuck::bytes_of_mut(&mut marks));
            if marks != [0; LANES] {
                let each =
                    marks.iter().enumerate().map(|(lane, &mark)| u64::from(mark != 0) << lane);
                payload.unknown[0] |= each.sum::<u64>();
            }
            return;
        }
        with_constant!(bytes, {
            for lane in each_lane(lanes) {
                let [mut words, mut marks] = [[0u32; MOST_WORDS]; 2];
                self.load(
                    addresses[lane],
                    &mut bytemuck::bytes_of_mut(&mut words)[..bytes],
                    &mut bytemuck::bytes_of_mut(&mut marks)[..bytes],
                );
                for word in 0..bytes.div_ceil(4) {
                    payload.rows[word][lane] = words[word];
                    if marks[word] != 0 {
                        payload.unknown[word] |= 1 << lane;
                    }
                }
            }
        })
    }

    /// Where lanes overlap, the last one's data stays.
    fn scatter(&mut self, places: Places, payload: &Payload) {
        let Places { addresses, lanes, bytes } = places;
        if payload.unknown[0] == 0 && widely(|| places.are_one_row()) {
            let row = bytemuck::bytes_of(&payload.rows[0]);
            return self.store(addresses[0], row, &[0; size_of::<Row>()]);
        }
        with_constant!(bytes, {
            for lane in each_lane(lanes) {
                let [mut words, mut marks] = [[0u32; MOST_WORDS]; 2];
                for word in 0..bytes.div_ceil(4) {
                    words[word] = payload.rows[word][lane];
                    let is_unknown = (payload.unknown[word] >> lane & 1) as u32;
                    marks[word] = is_unknown * u32::from_ne_bytes([UNKNOWN; 4]);
                }
                let [words, marks] = [&words, &marks].map(|all| &bytemuck::bytes_of(all)[..bytes]);
                self.store(addresses[lane], words, marks);
            }
        })
    }
}

/// Known zeros after the end of `Bytes`, for the longest load. They spare each lane a test.
const PADDING: usize = size_of::<Row>();

/// A workgroup's LDS, or a wave's scratch. As on the GPU, a load from past its end gives zeros.
pub struct Bytes {
    bytes: Vec<u8>,
    marks: Vec<u8>,
    length: usize,
}

impl Default for Bytes {
    fn default() -> Self {
        Self { bytes: vec![0; PADDING], marks: vec![0; PADDING], length: 0 }
    }
}

impl Bytes {
    pub fn reset(&mut self, length: usize, is_known: bool) {
        self.length = length;
        self.bytes.truncate(length);
        self.bytes.resize(length + PADDING, 0);
        self.marks.clear();
        self.marks.resize(length, if is_known { 0 } else { UNKNOWN });
        self.marks.resize(length + PADDING, 0);
    }

    pub fn length(&self) -> u64 {
        self.length as u64
    }

    pub fn forget(&mut self) {
        self.marks[..self.length].fill(UNKNOWN);
    }

    #[inline(always)]
    fn write(&mut self, start: usize, bytes: &[u8], marks: &[u8]) {
        self.bytes[start..start + bytes.len()].copy_from_slice(bytes);
        self.marks[start..start + marks.len()].copy_from_slice(marks);
    }
}

impl Memory for Bytes {
    #[inline(always)]
    fn load(&mut self, address: u64, bytes: &mut [u8], marks: &mut [u8]) {
        let start = address.min(self.length()) as usize;
        bytes.copy_from_slice(&self.bytes[start..start + bytes.len()]);
        marks.copy_from_slice(&self.marks[start..start + marks.len()]);
    }

    #[inline(always)]
    fn store(&mut self, address: u64, bytes: &[u8], marks: &[u8]) {
        let start = address.min(self.length()) as usize;
        match self.length - start {
            room if room < bytes.len() => self.write(start, &bytes[..room], &marks[..room]),
            _ => self.write(start, bytes, marks),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_get_back_what_they_stored_at_every_size_and_stride_and_zeros_past_the_end() {
        for (bytes, stride) in (1..=16).flat_map(|bytes| [(bytes, bytes), (bytes, 20)]) {
            let (mut memory, mut stored, mut loaded) =
                (Bytes::default(), Payload::ZEROS, Payload::ZEROS);
            memory.reset(63 * stride + 1, true);
            stored.rows = [[u32::MAX; LANES]; MOST_WORDS];
            stored.unknown[0] = 1 << 5;
            let addresses = &std::array::from_fn(|lane| (lane * stride) as u64);
            let places = Places { addresses, lanes: u64::MAX, bytes };
            memory.scatter(places, &stored);
            memory.gather(places, &mut loaded);
            let ones =
                |lane: usize| loaded.rows.iter().map(|row| row[lane].count_ones()).sum::<u32>();
            assert!((0..63).all(|lane| ones(lane) == 8 * bytes as u32), "{bytes} {stride}");
            assert_eq!((ones(63), loaded.unknown), (8, [1 << 5, 0, 0, 0]), "{bytes} {stride}");
        }
    }
}
