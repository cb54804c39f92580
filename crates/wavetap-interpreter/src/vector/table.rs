//! The table of vector operations. Each is written for one lane, and its types say how to read its operands.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::lanes::{Lanes, Type, Value};
use super::{floats, integers};
use crate::simd::widely;
use crate::syntax::Operand;
use crate::wave::LANES;

/// Which of the sources' unknown words make which of the result's unknown.
#[derive(Clone, Copy, PartialEq)]
pub enum Dependence {
    OnAll,
    /// The low word depends on low words alone. Compilers leave anything in the high ones if they need no more.
    LowOnLow,
    /// The third source chooses between the first two.
    OnChosen,
}

/// A source that the instruction's text does not list.
#[derive(Clone, Copy)]
pub enum Implied {
    Result,
    Operand(Operand),
    Modifier(&'static str),
}

pub type Compute = Box<dyn Fn(&[Lanes; 4], &mut Lanes) + Send + Sync>;

pub struct Operation {
    pub compute: Compute,
    pub sources: Vec<Type>,
    pub result: Type,
    pub carries: bool,
    pub dependence: Dependence,
    pub implied: Option<Implied>,
    /// A result of 16 bits leaves the other half of its register as it was. Otherwise it clears it.
    pub keeps_other_half: bool,
    /// The GPU's result may differ from the host's in its last bits.
    pub is_approximate: bool,
}

impl Operation {
    pub fn depends(&mut self, dependence: Dependence) {
        self.dependence = dependence;
    }

    pub fn implies(&mut self, source: Implied) -> &mut Self {
        self.implied = Some(source);
        self
    }

    pub fn keeps_other_half(&mut self) {
        self.keeps_other_half = true;
    }

    pub fn is_approximate(&mut self) {
        self.is_approximate = true;
    }
}

/// A function of one lane's sources.
pub trait PerLane<Sources>: Send + Sync + 'static {
    type Result: Value;
    const SOURCES: &[Type];
    fn each_lane(&self, sources: &[Lanes; 4], result: &mut Lanes);
}

macro_rules! per_lane {
    ($($source:ident $place:tt),*) => {
        impl<F, R: Value, $($source: Value),*> PerLane<($($source,)*)> for F
        where
            F: Fn($($source),*) -> R + Send + Sync + 'static,
        {
            type Result = R;
            const SOURCES: &[Type] = &[$($source::TYPE),*];

            #[inline(always)]
            fn each_lane(&self, sources: &[Lanes; 4], result: &mut Lanes) {
                for lane in 0..LANES {
                    self($($source::get(&sources[$place], lane)),*).put(result, lane);
                }
            }
        }
    };
}

per_lane!(A 0);
per_lane!(A 0, B 1);
per_lane!(A 0, B 1, C 2);
per_lane!(A 0, B 1, C 2, D 3);

#[derive(Default)]
pub struct Table {
    operations: Vec<Operation>,
    places: HashMap<String, usize>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    integers::add(&mut table);
    floats::add(&mut table);
    table
});

/// `name` has no `v_` before it. One that saturates under `clamp` has `+clamp` after it.
pub fn find(name: &str) -> Option<&'static Operation> {
    TABLE.places.get(name).map(|&place| &TABLE.operations[place])
}

impl Table {
    /// `names` has a space between each name and the next.
    pub fn add<S, F: PerLane<S>>(&mut self, names: &str, function: F) -> &mut Operation {
        let compute = Box::new(move |sources: &_, result: &mut _| {
            widely(
                #[inline(always)]
                || function.each_lane(sources, result),
            )
        });
        let place = self.operations.len();
        self.places.extend(names.split(' ').map(|name| (name.into(), place)));
        self.operations.push(Operation {
            compute,
            sources: F::SOURCES.into(),
            result: F::Result::TYPE,
            carries: F::Result::CARRIES,
            dependence: Dependence::OnAll,
            implied: None,
            keeps_other_half: false,
            is_approximate: false,
        });
        &mut self.operations[place]
    }

    /// `holds` is for sources that are less, equal, greater and unordered.
    pub fn add_comparison<T: Value + PartialOrd + 'static>(
        &mut self,
        name: &str,
        holds: [bool; 4],
    ) {
        let [less, equal, greater, unordered] = holds;
        self.add(name, move |a: T, b: T| {
            let is_ordered = (a < b) | (a == b) | (a > b);
            less & (a < b) | equal & (a == b) | greater & (a > b) | unordered & !is_ordered
        });
    }
}
