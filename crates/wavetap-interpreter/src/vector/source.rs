//! Reads one operand of a vector instruction into every lane.

use half::f16;

use super::lanes::{Lanes, Type};
use crate::syntax::{Argument, Operand};
use crate::wave::{VECTORS, Wave};

/// A byte or a half of a register.
#[derive(Clone, Copy, PartialEq)]
pub struct Part {
    pub shift: u32,
    pub bits: u32,
}

impl Part {
    pub fn half(half: usize) -> Self {
        Self { shift: 16 * half as u32, bits: 16 }
    }

    /// `None` for the whole register.
    pub fn named(name: &str) -> Option<Self> {
        let (unit, number) = name.split_once('_')?;
        let bits = if unit == "BYTE" { 8 } else { 16 };
        Some(Self { shift: bits * number.parse::<u32>().ok()?, bits })
    }

    pub fn mask(self) -> u32 {
        ((1 << self.bits) - 1) << self.shift
    }

    /// Moves the part to the bottom of the word, and fills the rest with its sign or with zeros.
    pub fn extract(self, word: u32, is_signed: bool) -> u32 {
        let (top, spare) = (word << (32 - self.bits - self.shift), 32 - self.bits);
        if is_signed { (top as i32 >> spare) as u32 } else { top >> spare }
    }
}

#[derive(Clone, Copy)]
pub struct Source {
    pub argument: Argument,
    pub kind: Type,
    pub part: Option<Part>,
    /// It is a half, which the operation takes as a single.
    pub is_widened: bool,
}

impl Source {
    pub fn new(mut argument: Argument, kind: Type) -> Self {
        argument.operand = match (argument.operand, kind) {
            (Operand::Float(value), Type::Half) => {
                Operand::Literal(f16::from_f64(value).to_bits().into())
            }
            (Operand::Float(_), Type::Short) => Operand::Other,
            (Operand::Float(value), _) if kind.is_wide() => {
                Operand::Integer(value.to_bits() as i64)
            }
            (Operand::Float(value), _) => Operand::Literal((value as f32).to_bits()),
            (Operand::Literal(high), Type::Double) => Operand::Integer(i64::from(high) << 32),
            (Operand::Literal(value), Type::SignedLong) => Operand::Integer((value as i32).into()),
            (other, _) => other,
        };
        Self { argument, kind, part: None, is_widened: false }
    }

    /// `index` is added to the number of a vector register.
    #[inline(always)]
    pub fn read(&self, wave: &Wave, index: usize, lanes: &mut Lanes) {
        let is_wide = self.kind.is_wide();
        match self.argument.operand {
            Operand::Vector { first, .. } => {
                let low = (first + index) % VECTORS;
                (lanes.low, lanes.unknown) = (wave.vectors[low], [wave.unknown[low], 0]);
                if is_wide {
                    let high = (low + 1) % VECTORS;
                    (lanes.high, lanes.unknown[1]) = (wave.vectors[high], wave.unknown[high]);
                }
            }
            Operand::Lane => {
                (lanes.low, lanes.unknown) = (std::array::from_fn(|lane| lane as u32), [0; 2])
            }
            scalar if self.kind == Type::Flag => {
                let mask = wave.read(scalar);
                lanes.set_flags(mask.value);
                lanes.unknown = [mask.unknown, 0];
            }
            scalar => {
                let bits = wave.read(scalar);
                let all_if = |unknown: u32| if unknown == 0 { 0 } else { u64::MAX };
                lanes.low.fill(bits.value as u32);
                lanes.unknown = [all_if(bits.unknown as u32), 0];
                if is_wide {
                    lanes.high.fill((bits.value >> 32) as u32);
                    lanes.unknown[1] = all_if((bits.unknown >> 32) as u32);
                }
            }
        }
        if self.part.is_some() || self.argument.negate || self.argument.absolute || self.is_widened
        {
            self.modify(lanes);
        }
    }

    fn modify(&self, lanes: &mut Lanes) {
        let Argument { negate, absolute, sign_extend, .. } = self.argument;
        if let Some(part) = self.part {
            lanes.low = lanes.low.map(|word| part.extract(word, sign_extend));
        }
        let sign = if matches!(self.kind, Type::Half | Type::Short) { 1 << 15 } else { 1 << 31 };
        let (cleared, flipped) = (u32::from(absolute) * sign, u32::from(negate) * sign);
        let signed = if self.kind.is_wide() { &mut lanes.high } else { &mut lanes.low };
        signed.iter_mut().for_each(|word| *word = *word & !cleared ^ flipped);
        if self.is_widened {
            lanes.low = lanes.low.map(|word| f16::from_bits(word as u16).to_f32().to_bits());
        }
    }
}
