//! A value in each lane, and the types that instructions take it as.

use half::f16;

use crate::wave::{LANES, Row};

#[derive(Clone)]
pub struct Lanes {
    pub low: Row,
    pub high: Row,
    /// 0 or 1: a condition, or a carry.
    pub flags: Row,
    /// The lanes whose low and whose high word are unknown. A flag goes with the high word.
    pub unknown: [u64; 2],
}

impl Default for Lanes {
    fn default() -> Self {
        Self { low: [0; LANES], high: [0; LANES], flags: [0; LANES], unknown: [0; 2] }
    }
}

/// Each bit of a word. Testing against these vectorises, where shifting by the lane does not.
const BITS: [u32; 32] = {
    let (mut bits, mut bit) = ([0; 32], 0);
    while bit < 32 {
        (bits[bit], bit) = (1 << bit, bit + 1);
    }
    bits
};

impl Lanes {
    #[inline(always)]
    pub fn set_flags(&mut self, mask: u64) {
        for (flags, word) in self.flags.chunks_exact_mut(32).zip([mask as u32, (mask >> 32) as u32])
        {
            flags.iter_mut().zip(BITS).for_each(|(flag, bit)| *flag = u32::from(word & bit != 0));
        }
    }

    #[inline(always)]
    pub fn mask(&self) -> u64 {
        let word = |flags: &[u32]| {
            flags.iter().zip(BITS).fold(0, |word, (flag, bit)| word | flag.wrapping_neg() & bit)
        };
        u64::from(word(&self.flags[..32])) | u64::from(word(&self.flags[32..])) << 32
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Type {
    Flag,
    Short,
    Half,
    Word,
    Single,
    Long,
    SignedLong,
    Double,
}

impl Type {
    pub fn is_wide(self) -> bool {
        matches!(self, Self::Long | Self::SignedLong | Self::Double)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Half | Self::Single | Self::Double)
    }
}

pub trait Value: Copy {
    const TYPE: Type;
    /// A flag is a second result.
    const CARRIES: bool = false;
    fn get(lanes: &Lanes, lane: usize) -> Self;
    fn put(self, lanes: &mut Lanes, lane: usize);
}

macro_rules! values {
    ($($value:ty: $type:ident, $from_bits:expr, $to_bits:expr;)*) => {$(
        impl Value for $value {
            const TYPE: Type = Type::$type;

            #[inline(always)]
            fn get(lanes: &Lanes, lane: usize) -> Self {
                let from_bits: fn(u64) -> Self = $from_bits;
                let high = if Self::TYPE.is_wide() { lanes.high[lane] } else { 0 };
                from_bits(u64::from(lanes.low[lane]) | u64::from(high) << 32)
            }

            #[inline(always)]
            fn put(self, lanes: &mut Lanes, lane: usize) {
                let to_bits: fn(Self) -> u64 = $to_bits;
                lanes.low[lane] = to_bits(self) as u32;
                if Self::TYPE.is_wide() {
                    lanes.high[lane] = (to_bits(self) >> 32) as u32;
                }
            }
        }
    )*};
}

values! {
    u16: Short, |bits| bits as u16, u64::from;
    i16: Short, |bits| bits as i16, |value| (value as u16).into();
    f16: Half, |bits| f16::from_bits(bits as u16), |value| value.to_bits().into();
    u32: Word, |bits| bits as u32, u64::from;
    i32: Word, |bits| bits as i32, |value| value as u64;
    f32: Single, |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    u64: Long, |bits| bits, |value| value;
    i64: SignedLong, |bits| bits as i64, |value| value as u64;
    f64: Double, f64::from_bits, f64::to_bits;
}

impl Value for bool {
    const TYPE: Type = Type::Flag;

    #[inline(always)]
    fn get(lanes: &Lanes, lane: usize) -> Self {
        lanes.flags[lane] != 0
    }

    #[inline(always)]
    fn put(self, lanes: &mut Lanes, lane: usize) {
        lanes.flags[lane] = self.into();
    }
}

impl<T: Value> Value for (T, bool) {
    const TYPE: Type = T::TYPE;
    const CARRIES: bool = true;

    #[inline(always)]
    fn get(lanes: &Lanes, lane: usize) -> Self {
        (T::get(lanes, lane), bool::get(lanes, lane))
    }

    #[inline(always)]
    fn put(self, lanes: &mut Lanes, lane: usize) {
        self.0.put(lanes, lane);
        self.1.put(lanes, lane);
    }
}
