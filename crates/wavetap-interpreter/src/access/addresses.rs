//! Where each lane of a memory instruction goes.

use std::array::from_fn;

use wavetap_vocabulary::Space;

use crate::launch::SCRATCH_BASE;
use crate::syntax::{Operand, PRIVATE_APERTURE, SHARED_APERTURE};
use crate::wave::{LANES, Wave, each_lane};

pub const SPACES: [Space; 3] = [Space::Global, Space::Shared, Space::Local];

pub enum Addressing {
    Global {
        vector: Operand,
        scalar: Operand,
        offset: i64,
    },
    /// Each lane's address says which space it is in.
    Flat {
        vector: Operand,
        offset: i64,
    },
    Scratch {
        vector: Operand,
        scalar: Operand,
        offset: i64,
    },
    Shared {
        vector: Operand,
        offset: i64,
    },
    Buffer(Buffer),
}

pub struct Buffer {
    /// Four scalar registers that describe it.
    pub resource: Operand,
    pub index: Operand,
    pub vector: Operand,
    pub scalar: Operand,
    pub offset: i64,
}

pub struct Targets {
    pub addresses: [u64; LANES],
    /// The active lanes that go to each of `SPACES`. One that is past a buffer's end goes to none.
    pub lanes: [u64; 3],
    /// The lanes that may be active, and of which it is not known whether or where they go.
    pub unknown: u64,
    /// Which of `SPACES` those might go to.
    pub possible: [bool; 3],
    /// The address at which a buffer ends.
    pub end: u64,
}

/// Each lane's number of one or two words, and the lanes where that is unknown.
#[inline]
fn read_vector(wave: &Wave, operand: Operand) -> ([u64; LANES], u64) {
    match operand {
        Operand::Vector { first, count: 1 } => {
            (wave.vectors[first].map(u64::from), wave.unknown[first])
        }
        Operand::Vector { first, .. } => {
            let (low, high) = (&wave.vectors[first], &wave.vectors[first + 1]);
            let values = from_fn(|lane| u64::from(low[lane]) | u64::from(high[lane]) << 32);
            (values, wave.unknown[first] | wave.unknown[first + 1])
        }
        other => ([0; LANES], if other == Operand::Off { 0 } else { u64::MAX }),
    }
}

impl Targets {
    /// Each lane's `vector` plus `base`, in one space. `None` is a base that is unknown.
    #[inline]
    fn new(wave: &Wave, space: Space, vector: Operand, base: Option<u64>) -> Self {
        let (mut addresses, unknown) = read_vector(wave, vector);
        let mask = if space == Space::Global { u64::MAX } else { u32::MAX.into() };
        addresses
            .iter_mut()
            .for_each(|address| *address = address.wrapping_add(base.unwrap_or(0)) & mask);
        let (exec, possible) = (wave.exec(), SPACES.map(|own| own == space));
        let unknown =
            if base.is_some() { unknown } else { u64::MAX } & exec.possibly_set() | exec.unknown;
        let lanes = possible.map(|goes| if goes { exec.value & !unknown } else { 0 });
        Self { addresses, lanes, unknown, possible, end: u64::MAX }
    }
}

impl Addressing {
    #[inline]
    pub fn targets(&self, wave: &Wave) -> Targets {
        let base = |scalar, offset| Some(wave.read(scalar).get()?.wrapping_add_signed(offset));
        match *self {
            Self::Global { vector, scalar, offset } => {
                Targets::new(wave, Space::Global, vector, base(scalar, offset))
            }
            Self::Scratch { vector, scalar, offset } => {
                Targets::new(wave, Space::Local, vector, base(scalar, offset))
            }
            Self::Shared { vector, offset } => {
                Targets::new(wave, Space::Shared, vector, Some(offset as u64))
            }
            Self::Flat { vector, offset } => {
                let mut targets = Targets::new(wave, Space::Global, vector, Some(offset as u64));
                for lane in each_lane(targets.lanes[0]) {
                    let address = &mut targets.addresses[lane];
                    let apertures = [SHARED_APERTURE, PRIVATE_APERTURE];
                    if let Some(space) =
                        apertures.iter().position(|&aperture| *address >> 32 == aperture >> 32)
                    {
                        *address &= u64::from(u32::MAX);
                        targets.lanes[0] &= !(1 << lane);
                        targets.lanes[1 + space] |= 1 << lane;
                    }
                }
                Targets { possible: [true; 3], ..targets }
            }
            Self::Buffer(ref buffer) => buffer.targets(wave).unwrap_or_else(|| Targets {
                possible: [true, false, true],
                ..Targets::new(wave, Space::Global, Operand::Off, None)
            }),
        }
    }
}

impl Buffer {
    /// `None` if the resource is unknown, or of a kind that is not modelled.
    fn targets(&self, wave: &Wave) -> Option<Targets> {
        let [low, high] = [0, 2].map(|word| wave.read(self.resource.part(word, 2)).get());
        let (low, high, scalar) = (low?, high?, u64::from(wave.read(self.scalar).get()? as u32));
        let (base, stride, records) =
            (low & ((1 << 48) - 1), low >> 48 & 0x3fff, u64::from(high as u32));
        let (is_swizzled, adds_lane) = (low >> 63 == 1, high >> 55 & 1 == 1);
        if is_swizzled || adds_lane {
            // This is how gfx90a reaches scratch. A scalar offset counts the bytes of the whole wave.
            let of_wave =
                u32::try_from(base.checked_sub(SCRATCH_BASE)?).ok()?.wrapping_add(scalar as u32);
            let of_lane = (u64::from(of_wave) / LANES as u64).wrapping_add_signed(self.offset);
            return (is_swizzled && adds_lane)
                .then(|| Targets::new(wave, Space::Local, self.vector, Some(of_lane)));
        }

        let mut targets = Targets::new(wave, Space::Global, self.vector, Some(self.offset as u64));
        let (indices, unknown) = read_vector(wave, self.index);
        targets.unknown |= unknown & targets.lanes[0];
        let counts_bytes = self.index == Operand::Off || stride == 0;
        let mut inside = 0;
        for (lane, (address, index)) in targets.addresses.iter_mut().zip(indices).enumerate() {
            let offset = u64::from(*address as u32);
            inside |=
                u64::from(if counts_bytes { offset < records } else { index < records }) << lane;
            *address = base + scalar + index * stride + offset;
        }
        targets.lanes[0] &= inside & !targets.unknown;
        targets.end = if counts_bytes { base + scalar + records } else { u64::MAX };
        Some(targets)
    }
}
