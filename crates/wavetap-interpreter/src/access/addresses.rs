//! Where each lane of a memory instruction goes.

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

/// Puts each lane's number of one or two words in `values`, and gives the lanes where that is unknown.
#[inline(always)]
fn read_vector(wave: &Wave, operand: Operand, values: &mut [u64; LANES]) -> u64 {
    let Operand::Vector { first, count } = operand else {
        values.fill(0);
        return if operand == Operand::Off { 0 } else { u64::MAX };
    };
    values.iter_mut().zip(&wave.vectors[first]).for_each(|(value, &low)| *value = low.into());
    if count == 1 {
        return wave.unknown[first];
    }
    let highs = values.iter_mut().zip(&wave.vectors[first + 1]);
    highs.for_each(|(value, &high)| *value |= u64::from(high) << 32);
    wave.unknown[first] | wave.unknown[first + 1]
}

impl Targets {
    pub const NONE: Self = Self {
        addresses: [0; LANES],
        lanes: [0; 3],
        unknown: 0,
        possible: [false; 3],
        end: u64::MAX,
    };

    /// To each lane's `vector` plus `base`, in one space. `None` is a base that is unknown.
    #[inline(always)]
    fn set(&mut self, wave: &Wave, space: Space, vector: Operand, base: Option<u64>) {
        let unknown = read_vector(wave, vector, &mut self.addresses);
        let mask = if space == Space::Global { u64::MAX } else { u32::MAX.into() };
        for address in &mut self.addresses {
            *address = address.wrapping_add(base.unwrap_or(0)) & mask;
        }
        let exec = wave.exec();
        self.possible = SPACES.map(|own| own == space);
        self.unknown =
            if base.is_some() { unknown } else { u64::MAX } & exec.possibly_set() | exec.unknown;
        self.lanes = self.possible.map(|goes| if goes { exec.value & !self.unknown } else { 0 });
    }

    /// Moves the lanes of a flat access that go to LDS or scratch.
    fn sort_by_aperture(&mut self) {
        for lane in each_lane(self.lanes[0]) {
            let address = &mut self.addresses[lane];
            let apertures = [SHARED_APERTURE, PRIVATE_APERTURE];
            if let Some(space) =
                apertures.iter().position(|&aperture| *address >> 32 == aperture >> 32)
            {
                *address &= u64::from(u32::MAX);
                self.lanes[0] &= !(1 << lane);
                self.lanes[1 + space] |= 1 << lane;
            }
        }
        self.possible = [true; 3];
    }
}

impl Addressing {
    /// Fills `targets`, which are `NONE`. They are too large to be returned quickly.
    #[inline(always)]
    pub fn find(&self, wave: &Wave, targets: &mut Targets) {
        let (space, vector, scalar, offset) = match *self {
            Self::Global { vector, scalar, offset } => (Space::Global, vector, scalar, offset),
            Self::Scratch { vector, scalar, offset } => (Space::Local, vector, scalar, offset),
            Self::Shared { vector, offset } => (Space::Shared, vector, Operand::Off, offset),
            Self::Flat { vector, offset } => (Space::Global, vector, Operand::Off, offset),
            Self::Buffer(ref buffer) => {
                if buffer.find(wave, targets).is_none() {
                    targets.set(wave, Space::Global, Operand::Off, None);
                    targets.possible = [true, false, true];
                }
                return;
            }
        };
        let base = wave.read(scalar).get().map(|base| base.wrapping_add_signed(offset));
        targets.set(wave, space, vector, base);
        if matches!(self, Self::Flat { .. }) {
            targets.sort_by_aperture();
        }
    }
}

impl Buffer {
    /// `None` if the resource is unknown, or of a kind that is not modelled.
    #[inline(always)]
    fn find(&self, wave: &Wave, targets: &mut Targets) -> Option<()> {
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
                .then(|| targets.set(wave, Space::Local, self.vector, Some(of_lane)));
        }

        targets.set(wave, Space::Global, self.vector, Some(self.offset as u64));
        let mut indices = [0; LANES];
        targets.unknown |= read_vector(wave, self.index, &mut indices) & targets.lanes[0];
        let counts_bytes = self.index == Operand::Off || stride == 0;
        let mut inside = 0;
        for (lane, (address, &index)) in targets.addresses.iter_mut().zip(&indices).enumerate() {
            let offset = u64::from(*address as u32);
            inside |=
                u64::from(if counts_bytes { offset < records } else { index < records }) << lane;
            *address = base + scalar + index * stride + offset;
        }
        targets.lanes[0] &= inside & !targets.unknown;
        targets.end = if counts_bytes { base + scalar + records } else { u64::MAX };
        Some(())
    }
}
