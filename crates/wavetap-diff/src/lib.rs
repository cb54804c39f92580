//! What changed between two recordings, A and B. `docs/diff.md` gives the rules.
//!
//! Field names are the keys of `diff --format json`, and so are stable.

mod capture;
mod caveats;
mod change;
mod common_names;
mod gate;
mod matching;
mod memory;
mod metrics;
mod name_table;
mod side;
mod stacks;
mod time;
mod totals;

use regex::Regex;
use serde::Serialize;
use wavetap_store::Recording;

pub use crate::caveats::{Caveat, CaveatKind};
pub use crate::change::{Change, Presence};
pub use crate::gate::{Gate, Outcome, Regression, Subject};
pub use crate::matching::{Basis, Matching};
pub use crate::memory::{MemoryChange, MemorySite};
pub use crate::metrics::{KernelMetrics, MetricChange};
pub use crate::side::Side;
pub use crate::time::Time;
use crate::time::{Sum, Tally};
use crate::totals::{Scanner, Totals};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] wavetap_store::Error),
    #[error(transparent)]
    Metrics(#[from] wavetap_diagnose::Error),
    #[error(transparent)]
    Memory(#[from] wavetap_memory::Error),
}

#[derive(Clone, Default, Debug)]
pub struct Options {
    /// Only the kernels whose names match, and no copies.
    pub kernels: Option<Regex>,
    /// Only the ranges whose names match.
    pub ranges: Option<Regex>,
}

/// Every list has the largest change first.
#[derive(Serialize, Debug)]
pub struct Diff {
    pub a: Side,
    pub b: Side,
    /// Of all kernels together.
    pub kernel_time: Change,
    pub copy_time: Change,
    pub matching: Matching,
    pub kernels: Vec<Change>,
    /// By kind.
    pub copies: Vec<Change>,
    /// Each kernel and copy counts once, for the innermost range around its launch that both
    /// recordings have. Empty if they share none.
    pub operators: Vec<Change>,
    /// On the host.
    pub ranges: Vec<Change>,
    /// Of the kernels and copies launched inside each range, at any depth.
    pub ranges_on_device: Vec<Change>,
    pub metrics: Vec<KernelMetrics>,
    pub memory: Vec<MemoryChange>,
    /// Show these wherever the figures are shown.
    pub caveats: Vec<Caveat>,
}

impl Diff {
    /// Streams both recordings. `progress` is given the rows read so far and their total.
    pub fn of(
        a: &Recording,
        b: &Recording,
        options: &Options,
        progress: impl Fn(u64, u64),
    ) -> Result<Self, Error> {
        let (names, totals) = Scanner::scan([a, b], options, &progress)?;
        let [totals_a, totals_b] = &totals;
        let whole = |name: &str, tallies: fn(&Totals) -> &[Tally]| {
            let sum = |totals| tallies(totals).iter().filter_map(Tally::time).collect::<Sum>();
            Change::new(name, sum(totals_a).time(), sum(totals_b).time())
        };
        let tallied = |names, tallies: fn(&Totals) -> &[Tally]| {
            change::list(names, totals.each_ref().map(tallies), Tally::time)
        };
        let summed = |sums: fn(&Totals) -> &[Sum]| {
            change::list(&names.ranges, totals.each_ref().map(sums), Sum::time)
        };
        let kernels = tallied(&names.kernels, |totals| &totals.kernels);
        let mut operators = summed(|totals| &totals.operators);
        if operators.iter().all(|row| row.name == stacks::NO_SHARED_RANGE) {
            operators.clear();
        }
        let (memory, memory_notes) = memory::compare([a, b], options)?;
        let mut diff = Self {
            a: Side::of(a, totals_a)?,
            b: Side::of(b, totals_b)?,
            kernel_time: whole("all kernels", |totals| &totals.kernels),
            copy_time: whole("all copies", |totals| &totals.copies),
            matching: Matching::of(&kernels, &operators),
            kernels,
            copies: tallied(&names.copies, |totals| &totals.copies),
            operators,
            ranges: tallied(&names.ranges, |totals| &totals.ranges),
            ranges_on_device: summed(|totals| &totals.ranges_on_device),
            metrics: Vec::new(),
            memory,
            caveats: Vec::new(),
        };
        // On CUDA, --memory records no copies, which is not to say that there were none.
        let sides = [(&diff.a, diff.copy_time.a), (&diff.b, diff.copy_time.b)];
        if sides.iter().any(|(side, copies)| side.inspects_memory && copies.is_none()) {
            diff.copies.clear();
            diff.copy_time = Change::new(&diff.copy_time.name, None, None);
        }
        if diff.a.has_counters && diff.b.has_counters {
            diff.metrics = metrics::compare([a, b], options, &diff.kernels)?;
        }
        diff.caveats = caveats::of(&diff);
        diff.caveats.extend(memory_notes.into_iter().map(|note| CaveatKind::Note.says(note)));
        Ok(diff)
    }
}

/// `None` unless both are known, and A is not 0.
fn percent_change(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    let (a, b) = (a?, b?);
    if a == b { Some(0.0) } else { (a != 0.0).then(|| (b - a) * 100.0 / a.abs()) }
}
