//! An operation with its sources and modifiers, which gives a value in each lane.

use half::f16;

use super::crossing::Dpp;
use super::lanes::{Lanes, Type, Value};
use super::source::Source;
use super::table::{Dependence, Operation};
use crate::machine::Machine;
use crate::wave::{Bits, LANES, Wave};

/// Rounding to nearest, with denormal numbers kept, in every width.
const IEEE_MODE: u8 = 0xf0;
const KEEPS_SINGLE_DENORMALS: u8 = 0x30;

pub struct Formula {
    pub operation: &'static Operation,
    pub sources: Vec<Source>,
    pub dpp: Option<Dpp>,
    /// A floating-point result is multiplied by this.
    pub scale: f64,
    /// A floating-point result is then kept between 0 and 1.
    pub clamps: bool,
}

impl Formula {
    /// Leaves the value in one of the machine's `results`, and gives the lanes that are to be written.
    /// `index` is added to the registers that the wave has indexed.
    #[inline(always)]
    pub fn evaluate(&self, wave: &Wave, index: usize, machine: &mut Machine, place: usize) -> Bits {
        let Machine { sources, results, plays_gpu, .. } = machine;
        let (operation, result) = (self.operation, &mut results[place]);
        for (number, (source, lanes)) in self.sources.iter().zip(sources.iter_mut()).enumerate() {
            source.read(wave, if wave.indexed >> number & 1 == 1 { index } else { 0 }, lanes);
        }
        let active = match &self.dpp {
            Some(dpp) => dpp.apply(&mut sources[0], self.sources[0].kind.is_wide(), wave.exec()),
            None => wave.exec(),
        };
        let is_plain = wave.float_mode == Some(IEEE_MODE);
        if !is_plain {
            self.sources
                .iter()
                .zip(sources.iter_mut())
                .for_each(|(source, lanes)| obey_mode(wave, source.kind, lanes));
        }
        let given = &sources[..self.sources.len()];
        let [low, high] =
            [0, 1].map(|word| given.iter().fold(0, |all, lanes| all | lanes.unknown[word]));
        result.unknown = match operation.dependence {
            _ if operation.is_approximate && !*plays_gpu => [u64::MAX; 2],
            _ if low | high == 0 => [0; 2],
            Dependence::OnAll => [low | high; 2],
            Dependence::LowOnLow => [low, low | high],
            Dependence::OnChosen => {
                let (second, [a, b, choice]) =
                    (given[2].mask(), [0, 1, 2].map(|at| given[at].unknown[0]));
                [choice | a & !second | b & second; 2]
            }
        };
        // Most of what follows a matrix instruction is unknown, and need not be worked out.
        if result.unknown == [u64::MAX; 2] && !*plays_gpu {
            return active;
        }
        (operation.compute)(sources, result);
        if self.clamps || self.scale != 1.0 {
            self.adjust(result);
        }
        if !is_plain {
            obey_mode(wave, operation.result, result);
        }
        active
    }

    fn adjust(&self, result: &mut Lanes) {
        let adjusted = |value: f64| match value * self.scale {
            value if !self.clamps => value,
            value if value > 0.0 => value.min(1.0),
            _ => 0.0,
        };
        for lane in 0..LANES {
            match self.operation.result {
                Type::Half => {
                    f16::from_f64(adjusted(f16::get(result, lane).into())).put(result, lane)
                }
                Type::Single => (adjusted(f32::get(result, lane).into()) as f32).put(result, lane),
                _ => adjusted(f64::get(result, lane)).put(result, lane),
            }
        }
    }
}

/// Single-precision denormals may be flushed to zero. No other departure from IEEE's defaults is modelled.
#[cold]
fn obey_mode(wave: &Wave, kind: Type, lanes: &mut Lanes) {
    const EXPONENT: u32 = 0x7f80_0000;
    match wave.float_mode {
        _ if !kind.is_float() => {}
        Some(mode) if mode == IEEE_MODE & !KEEPS_SINGLE_DENORMALS => {
            if kind == Type::Single {
                lanes.low =
                    lanes.low.map(|word| if word & EXPONENT == 0 { word & 1 << 31 } else { word });
            }
        }
        _ => lanes.unknown = [u64::MAX; 2],
    }
}
