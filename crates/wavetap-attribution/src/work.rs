//! Kernels and copies as one stream, each with the GPU time to count for it.

use std::ops::AddAssign;

use wavetap_base::units;
use wavetap_base::words::counted;
use wavetap_model::estimates::{self, Estimates};
use wavetap_model::{ByName, Caveat, CaveatKind, duration};
use wavetap_store::column::Nullable;
use wavetap_store::schema::{Timing, copies, kernels};
use wavetap_store::{RecordBatch, Recording, Result};

use crate::each_batch;

pub const MOST_NAMES: usize = 100_000;
const COLUMNS: [&str; 13] = [
    "process",
    "device",
    "queue",
    "tid",
    "correlation_id",
    "start_ns",
    "end_ns",
    "range_id",
    "stack_id",
    "python_stack_id",
    "timing",
    "name",
    "kind",
];

/// The GPU time of some launches.
#[derive(Clone, Copy, Default, Debug)]
pub struct Cost {
    pub launches: u64,
    pub ns: f64,
    /// The margins of the estimated launches, added up as if they all erred the same way.
    pub margin_ns: f64,
    /// Launches that count at the time of others like them.
    pub estimated: u64,
    /// Launches for which no time is known at all.
    pub untimed: u64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, more: Self) {
        self.launches += more.launches;
        self.ns += more.ns;
        self.margin_ns += more.margin_ns;
        self.estimated += more.estimated;
        self.untimed += more.untimed;
    }
}

impl Cost {
    pub fn whole_ns(&self) -> u64 {
        self.ns.round() as u64
    }

    /// `None` if every launch was measured.
    pub fn margin(&self) -> Option<u64> {
        (self.estimated > 0).then_some(self.margin_ns.round() as u64)
    }

    pub fn caveats(&self) -> impl Iterator<Item = Caveat> + use<> {
        let estimated = (self.estimated > 0).then(|| format!(
            "Times are estimates: {} of {} were not timed, and count at the mean time of the timed \
             launches that are most like them.",
            units::count(self.estimated),
            counted(self.launches, "launch")
        ));
        let untimed = (self.untimed > 0).then(|| {
            format!(
                "{} of {} have no time at all, and are left out of the times.",
                units::count(self.untimed),
                counted(self.launches, "launch")
            )
        });
        let estimated = estimated.map(|text| CaveatKind::Estimated.says(text));
        estimated.into_iter().chain(untimed.map(|text| CaveatKind::Untimed.says(text)))
    }
}

pub struct Work {
    pub process: i64,
    pub device: i64,
    pub queue: i64,
    pub tid: Option<i64>,
    pub correlation_id: Option<i64>,
    start: i64,
    pub range_id: Option<i64>,
    pub stack_id: Option<i64>,
    pub python_stack_id: Option<i64>,
    /// An index among the names that `each_work` was given.
    pub name: u32,
    pub cost: Cost,
}

impl Work {
    /// Under `--light`, work that was not timed starts when it was launched.
    pub fn launch_time(&self) -> Option<i64> {
        (self.cost.estimated > 0).then_some(self.start)
    }
}

/// Visits the selected work, with its name. `names` gains a kernel's own, and a copy's kind in parentheses.
pub fn each_work(
    recording: &Recording,
    names: &mut ByName<()>,
    mut visit: impl FnMut(&Work, &str),
) -> Result<()> {
    let estimates = Estimates::of(recording)?;
    let columns =
        [&COLUMNS[..], if estimates.is_some() { &estimates::COLUMNS } else { &[] }].concat();
    for (table, are_copies) in [(&kernels::TABLE, false), (&copies::TABLE, true)] {
        each_batch(recording, table, &columns, |batch| {
            each_row(batch, are_copies, estimates.as_ref(), names, &mut visit)
        })?;
    }
    Ok(())
}

fn each_row(
    batch: &RecordBatch,
    are_copies: bool,
    estimates: Option<&Estimates>,
    names: &mut ByName<()>,
    visit: &mut impl FnMut(&Work, &str),
) {
    // The two tables give the same names to the columns that they share.
    let rows = kernels::Columns(batch);
    let texts = if are_copies { copies::Columns(batch).kind().texts } else { rows.name() };
    let (processes, devices, queues, threads) =
        (rows.process(), rows.device(), rows.queue(), rows.tid());
    let (calls, starts, ends) = (rows.correlation_id(), rows.start_ns(), rows.end_ns());
    let (ranges, stacks, python) = (rows.range_id(), rows.stack_id(), rows.python_stack_id());
    let (timings, mut indexes) = (rows.timing(), vec![None; texts.dictionary.iter().len()]);
    let mut lengths = estimates.map(|estimates| estimates.lengths(batch, !are_copies));
    for row in 0..batch.num_rows() {
        let name =
            *indexes[texts.keys.value(row) as usize].get_or_insert_with(|| match are_copies {
                true => names.index(&format!("({})", texts.value(row))),
                false => names.index(texts.value(row)),
            });
        let one = Cost { launches: 1, ..Cost::default() };
        let cost = match lengths.as_mut().and_then(Iterator::next).flatten() {
            Some(mean) => Cost { ns: mean.ns, margin_ns: mean.margin_ns(), estimated: 1, ..one },
            None if timings.get(row) == Some(Timing::Untimed.into()) => Cost { untimed: 1, ..one },
            None => Cost { ns: duration(starts.value(row), ends.value(row)) as f64, ..one },
        };
        let work = Work {
            process: processes.value(row),
            device: devices.value(row),
            queue: queues.value(row),
            tid: threads.get(row),
            correlation_id: calls.get(row),
            start: starts.value(row),
            range_id: ranges.get(row),
            stack_id: stacks.get(row),
            python_stack_id: python.get(row),
            name,
            cost,
        };
        visit(&work, names.name(name));
    }
}
