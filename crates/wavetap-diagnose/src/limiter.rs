//! Decides what limits a kernel. `docs/analysis.md` gives the rules.

use crate::facts::{Facts, Memory};
use crate::profile::Group;
use crate::{Panel, advice, evidence};

/// Percent of a peak from which that unit is the limit.
const BUSY: f64 = 60.0;
/// From here it is the limit if the other is less than half as busy, and nothing else is wrong.
const LEADING: f64 = 45.0;
/// From here it is the limit whatever the unknown other is.
pub(crate) const SATURATED: f64 = 80.0;
/// Below this, filling and draining the device is much of a kernel's time.
const SHORT_MICROSECONDS: f64 = 10.0;
/// The like on a CPU, whose threads must be woken.
const SHORT_CPU_MICROSECONDS: f64 = 100.0;
const LOW_OCCUPANCY: f64 = 40.0;
const VERY_LOW_OCCUPANCY: f64 = 25.0;
const HALF: f64 = 50.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Limiter {
    Memory,
    Compute,
    Latency,
    Occupancy,
    TooSmall,
    Unknown,
    NoCounters,
}

/// A limiter, with as much of its cause as the advice turns on.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Cause {
    Memory(Option<Memory>),
    Compute,
    Latency,
    /// Registers, shared memory or the block size keep waves out.
    Resources,
    /// The waves that could be resident are not.
    Imbalance,
    FewBlocks,
    Short,
    PageFaults,
    IdleCores,
    /// A CPU's cores were busy, and nothing tells with what.
    BusyCores,
    Unknown,
    NoCounters,
}

pub struct Diagnosis {
    pub limiter: Limiter,
    pub evidence: Vec<String>,
    /// The most promising first.
    pub advice: Vec<String>,
}

impl Diagnosis {
    pub fn of(panel: &Panel, group: &Group) -> Self {
        let facts = Facts::new(panel, group);
        let cause = cause(&facts);
        let (evidence, advice) = (evidence::of(cause, &facts), advice::on(cause, &facts));
        Self { limiter: cause.into(), evidence, advice }
    }
}

impl Limiter {
    pub fn of(panel: &Panel, group: &Group) -> Self {
        cause(&Facts::new(panel, group)).into()
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Compute => "compute",
            Self::Latency => "latency",
            Self::Occupancy => "occupancy",
            Self::TooSmall => "too small",
            Self::Unknown => "unknown",
            Self::NoCounters => "no counters",
        }
    }
}

impl From<Cause> for Limiter {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Memory(_) | Cause::PageFaults => Self::Memory,
            Cause::Compute => Self::Compute,
            Cause::Latency => Self::Latency,
            Cause::Resources | Cause::Imbalance | Cause::IdleCores => Self::Occupancy,
            Cause::FewBlocks | Cause::Short => Self::TooSmall,
            Cause::BusyCores | Cause::Unknown => Self::Unknown,
            Cause::NoCounters => Self::NoCounters,
        }
    }
}

fn cause(facts: &Facts) -> Cause {
    if facts.group.counted_launches() == 0 {
        return Cause::NoCounters;
    }
    let level = facts.busiest_memory();
    let memory_bound = Cause::Memory(level.map(|(level, _)| level));
    let (Some(compute), Some(memory)) = (facts.compute, facts.memory) else {
        // One part alone gives the least that its whole can be.
        let compute = facts.compute.or(facts.busiest_unit().map(|(_, load)| load));
        let memory = facts.memory.or(level.map(|(_, load)| load));
        return match (compute.unwrap_or(0.0), memory.unwrap_or(0.0)) {
            (compute, memory @ SATURATED..) if memory >= compute => memory_bound,
            (SATURATED.., _) => Cause::Compute,
            _ if facts.cores().is_some() => on_cpu(facts),
            _ => too_small(facts).unwrap_or(Cause::Unknown),
        };
    };
    // Loads and stores count towards both on some devices, so a tie is memory's.
    let (leader, most, other) = match compute > memory + 1.0 {
        true => (Cause::Compute, compute, memory),
        false => (memory_bound, memory, compute),
    };
    if most >= BUSY {
        return leader;
    }
    let is_leading = most >= LEADING && most >= 2.0 * other;
    too_small(facts).or_else(|| few_waves(facts)).unwrap_or(match is_leading {
        true => leader,
        false => Cause::Latency,
    })
}

fn too_small(facts: &Facts) -> Option<Cause> {
    let is_short = facts.microseconds().is_some_and(|time| time < SHORT_MICROSECONDS);
    is_short.then_some(Cause::Short).or(facts.below("device_fill", HALF).map(|_| Cause::FewBlocks))
}

fn few_waves(facts: &Facts) -> Option<Cause> {
    let allowed = facts.get("theoretical_occupancy");
    match (facts.get("occupancy").or(allowed)?, allowed) {
        (resident @ ..LOW_OCCUPANCY, Some(allowed @ ..=HALF)) if resident >= allowed / 2.0 => {
            Some(Cause::Resources)
        }
        (..VERY_LOW_OCCUPANCY, Some(_)) => Some(Cause::Imbalance),
        (..VERY_LOW_OCCUPANCY, None) => Some(Cause::Resources),
        _ => None,
    }
}

fn on_cpu(facts: &Facts) -> Cause {
    let (busy, cores) = facts.cores().unwrap_or_default();
    if facts.microseconds().is_some_and(|time| time < SHORT_CPU_MICROSECONDS) {
        Cause::Short
    } else if cores.is_some_and(|cores| facts.below("launch_blocks", cores).is_some()) {
        Cause::FewBlocks
    } else if facts.fault_share().is_some_and(|share| share > 0.3) {
        Cause::PageFaults
    } else if cores.is_some_and(|cores| 100.0 * busy / cores < BUSY) {
        Cause::IdleCores
    } else {
        facts.get("ipc").map_or(Cause::BusyCores, |ipc| match ipc {
            1.0.. => Cause::Compute,
            _ => Cause::Latency,
        })
    }
}
