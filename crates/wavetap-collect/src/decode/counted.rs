//! Joins counters to their dispatch by the launch's correlation id. Either may come first.

use std::collections::BTreeMap;

use wavetap_store::schema::{counters, unmatched};
use wavetap_wire::counting::REPLAYED_DURATION;
use wavetap_wire::matches_pattern;

use crate::output::{Output, Rows};

const NEVER_READ: &str = "its counters were not read; see the recording's warnings";
const ALL_ZERO: &str = "Every counter read 0, even those that every kernel increments, so another tool must be using the device's counters. Stop other profilers, and pause DCGM with `dcgmi profile --pause`.";
/// Counters of time, and of all instructions or warps. Any other may rightly be 0 for every kernel.
const NEVER_ZERO: [&str; 12] = [
    "task-clock",
    "cpu-cycles",
    "instructions",
    "gpu__time_duration.*",
    "*__cycles_elapsed.*",
    "sm*__cycles_active.*",
    "sm*__inst_executed.*",
    "sm*__inst_issued.*",
    "sm*__issue_active.*",
    "sm*__thread_inst_executed.*",
    "sm*__warps_active.*",
    "sm*_launched.*",
];

/// One run's part of the counters.
#[derive(Clone)]
pub struct Pass {
    pub number: i64,
    pub counters: Vec<String>,
}

impl Pass {
    pub const FIRST: i64 = 0;

    pub fn without_counters() -> Self {
        Self { number: Self::FIRST, counters: Vec::new() }
    }

    /// Which run of the command it is, as people count.
    pub fn ordinal(&self) -> i64 {
        self.number + 1
    }

    pub fn is_rerun(&self) -> bool {
        self.number != Self::FIRST
    }

    /// Gives a dispatch a value for each of its counters.
    pub fn count(
        &self,
        (process, dispatch_id): (i64, i64),
        values: impl Iterator<Item = Option<f64>>,
        rows: &mut Rows,
    ) {
        for (name, value) in self.counters.iter().zip(values) {
            rows.counters.push(counters::Row {
                process,
                dispatch_id,
                name,
                value,
                pass: self.number,
            });
        }
    }

    /// Gives a dispatch null for each of its counters, and says why.
    pub fn leave_uncounted(&self, key: (i64, i64), kernel: &str, reason: &str, rows: &mut Rows) {
        self.count(key, std::iter::repeat(None), rows);
        let (process, dispatch_id) = Some(key).unzip();
        rows.unmatched.push(unmatched::Row {
            process,
            dispatch_id,
            pass: self.number,
            kernel,
            reason,
        });
    }
}

enum Launch {
    Chosen,
    Dispatched {
        id: i64,
        kernel: Box<str>,
    },
    /// Empty if the agent could not read them.
    Read(Vec<f64>),
}

pub struct Counted {
    process: i64,
    launches: BTreeMap<u64, Launch>,
    /// `None` until some have been read.
    are_all_zero: Option<bool>,
}

impl Counted {
    pub fn new(process: i64) -> Self {
        Self { process, launches: BTreeMap::new(), are_all_zero: None }
    }

    pub fn choose(&mut self, correlation: u64) {
        self.launches.entry(correlation).or_insert(Launch::Chosen);
    }

    pub fn add_values(
        &mut self,
        correlation: u64,
        bytes: &[u8],
        pass: &Pass,
        rows: &mut Rows,
    ) -> Option<()> {
        let values: Vec<_> = bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect();
        if !values.is_empty() {
            (values.len() == pass.counters.len()).then_some(())?;
            *self.are_all_zero.get_or_insert(true) &= values.iter().all(|&value| value == 0.0);
        }
        match self.launches.remove(&correlation) {
            Some(Launch::Dispatched { id, kernel }) => {
                self.write((id, &kernel), &values, pass, rows)
            }
            _ => _ = self.launches.insert(correlation, Launch::Read(values)),
        }
        Some(())
    }

    /// Says whether it was chosen.
    pub fn add_dispatch(
        &mut self,
        correlation: u64,
        (id, kernel): (i64, &str),
        pass: &Pass,
        rows: &mut Rows,
    ) -> bool {
        match self.launches.remove(&correlation) {
            None => return false,
            Some(Launch::Read(values)) => self.write((id, kernel), &values, pass, rows),
            Some(_) => {
                _ = self
                    .launches
                    .insert(correlation, Launch::Dispatched { id, kernel: kernel.into() })
            }
        }
        true
    }

    pub fn awaits_values(&self, correlation: u64) -> bool {
        matches!(self.launches.get(&correlation), Some(Launch::Chosen))
    }

    pub fn replayed_duration(&self, correlation: u64, pass: &Pass) -> Option<i64> {
        let Launch::Read(values) = self.launches.get(&correlation)? else { return None };
        let (_, ns) =
            pass.counters.iter().zip(values).find(|(name, _)| *name == REPLAYED_DURATION)?;
        (*ns > 0.0).then_some(*ns as i64)
    }

    fn write(
        &self,
        (dispatch_id, kernel): (i64, &str),
        values: &[f64],
        pass: &Pass,
        rows: &mut Rows,
    ) {
        let key = (self.process, dispatch_id);
        match values {
            [] => pass.leave_uncounted(key, kernel, NEVER_READ, rows),
            _ => pass.count(
                key,
                values.iter().map(|&value| value.is_finite().then_some(value)),
                rows,
            ),
        }
    }

    pub fn warning(&self, pass: &Pass) -> Option<&'static str> {
        // An idle unit makes a minimum 0.
        let must_move = |name: &String| {
            !name.contains(".min")
                && NEVER_ZERO.iter().any(|pattern| matches_pattern(pattern, name))
        };
        (self.are_all_zero == Some(true) && pass.counters.iter().any(must_move)).then_some(ALL_ZERO)
    }

    /// A launch with no dispatch either failed, or is counted among the lost kernels.
    pub fn give_up(self, pass: &Pass, output: &mut Output) {
        for launch in self.launches.into_values() {
            if let Launch::Dispatched { id, kernel } = launch {
                pass.leave_uncounted((self.process, id), &kernel, NEVER_READ, &mut output.rows);
                output.flush_if_full();
            }
        }
    }
}
