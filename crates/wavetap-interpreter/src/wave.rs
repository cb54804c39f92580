//! One wave's registers, each with a note of what in it is unknown.

use crate::memory::Bytes;
use crate::syntax::Operand;

pub const LANES: usize = 64;
pub const VCC: usize = 106;
pub const M0: usize = 124;
pub const EXEC: usize = 126;
/// The accumulation registers follow the other vector ones.
pub const ACCUMULATORS: usize = 256;
pub const VECTORS: usize = 2 * ACCUMULATORS;

/// A word for each lane.
pub type Row = [u32; LANES];

/// Up to 64 bits of scalar state.
#[derive(Clone, Copy, PartialEq, Debug, Default)]
pub struct Bits {
    pub value: u64,
    pub unknown: u64,
}

impl Bits {
    pub const UNKNOWN: Self = Self { value: 0, unknown: u64::MAX };

    pub fn known(value: u64) -> Self {
        Self { value, unknown: 0 }
    }

    /// A value that is wholly unknown unless `is_known`.
    pub fn known_if(is_known: bool, value: u64) -> Self {
        Self { value, unknown: if is_known { 0 } else { u64::MAX } }
    }

    pub fn get(self) -> Option<u64> {
        (self.unknown == 0).then_some(self.value)
    }

    pub fn surely_set(self) -> u64 {
        self.value & !self.unknown
    }

    pub fn possibly_set(self) -> u64 {
        self.value | self.unknown
    }

    pub fn is_nonzero(self) -> Option<bool> {
        if self.surely_set() != 0 { Some(true) } else { self.get().map(|_| false) }
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum State {
    Running,
    AtBarrier,
    Ended,
    /// Where it goes next is unknown.
    Lost,
}

pub struct Wave {
    pub state: State,
    /// Of the next instruction.
    pub address: u64,
    scalars: [Bits; 128],
    pub condition: Option<bool>,
    pub vectors: Box<[Row]>,
    /// A bit for each lane of each vector register.
    pub unknown: Box<[u64]>,
    /// The low byte of the MODE register: how floating-point results are rounded and flushed.
    pub float_mode: Option<u8>,
    /// Which operands of vector instructions are moved by M0: a bit for each source, then the result.
    pub indexed: u8,
    /// Each lane's part follows the one before.
    pub scratch: Bytes,
    pub first_thread: u32,
}

/// The numbers of the bits that are set.
pub fn each_lane(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

impl Default for Wave {
    fn default() -> Self {
        Self {
            state: State::Ended,
            address: 0,
            scalars: [Bits::default(); 128],
            condition: None,
            vectors: vec![[0; LANES]; VECTORS].into(),
            unknown: vec![0; VECTORS].into(),
            float_mode: None,
            indexed: 0,
            scratch: Bytes::default(),
            first_thread: 0,
        }
    }
}

impl Wave {
    /// Registers that nothing has written count as known: compilers pass them where the value cannot matter.
    pub fn reset(&mut self) {
        self.scalars.fill(Bits::default());
        self.unknown.fill(0);
        (self.state, self.condition, self.indexed) = (State::Running, Some(false), 0);
    }

    /// The first two words of a scalar operand. A floating-point constant must have been made an integer.
    #[inline]
    pub fn read(&self, operand: Operand) -> Bits {
        match operand {
            Operand::Scalar { first, count: 1 } => self.scalars[first],
            Operand::Scalar { first, .. } => {
                let (low, high) = (self.scalars[first], self.scalars[first + 1]);
                Bits {
                    value: low.value | high.value << 32,
                    unknown: low.unknown | high.unknown << 32,
                }
            }
            Operand::Integer(value) => Bits::known(value as u64),
            Operand::Literal(value) => Bits::known(value.into()),
            Operand::Off => Bits::known(0),
            _ => Bits::UNKNOWN,
        }
    }

    /// Writes up to two scalar registers.
    #[inline]
    pub fn write(&mut self, operand: Operand, Bits { value, unknown }: Bits) {
        let Operand::Scalar { first, count } = operand else { return };
        self.scalars[first] = Bits { value: value & 0xffff_ffff, unknown: unknown & 0xffff_ffff };
        if count > 1 {
            self.scalars[first + 1] = Bits { value: value >> 32, unknown: unknown >> 32 };
        }
    }

    #[inline]
    pub fn exec(&self) -> Bits {
        self.read(Operand::EXEC)
    }

    /// Writes the `active` lanes of a vector register. One that may or may not be active becomes unknown.
    #[inline(always)]
    pub fn write_row(&mut self, register: usize, row: &Row, unknown: u64, active: Bits) {
        let written = active.possibly_set();
        let own = &mut self.vectors[register];
        if written == u64::MAX {
            *own = *row;
        } else {
            each_lane(written).for_each(|lane| own[lane] = row[lane]);
        }
        self.unknown[register] =
            self.unknown[register] & !written | unknown & written | active.unknown;
    }

    /// Makes all of a scalar operand unknown, or the active lanes of a vector one.
    pub fn forget(&mut self, operand: Operand) {
        let active = self.exec().possibly_set();
        if let Operand::Vector { first, count } = operand {
            return self.unknown[first..first + count]
                .iter_mut()
                .for_each(|lanes| *lanes |= active);
        }
        (0..operand.words()).for_each(|word| self.write(operand.part(word, 1), Bits::UNKNOWN));
    }
}
