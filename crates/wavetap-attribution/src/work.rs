//! Kernels and copies as one stream, each with the GPU time to count for it.

use std::ops::AddAssign;

use wavetap_base::units;
use wavetap_base::words::counted;
use wavetap_model::{ByName, Caveat, CaveatKind, duration};
use wavetap_store::column::Nullable;
use wavetap_store::schema::{Timing, Word, copies, kernels};
use wavetap_store::{RecordBatch, Recording, Result};

use crate::each_batch;
use crate::estimates::{Estimates, LaunchShape};

const MOST_NAMES: usize = 100_000;
const COLUMNS: [&str; 15] = [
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
    "weight",
    "name",
    "kind",
    "bytes",
];
const SHAPE_COLUMNS: [&str; 6] = ["grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z"];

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
             launches with the same name and shape.",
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
        estimated.into_iter().chain(untimed).map(|text| CaveatKind::Untimed.says(text))
    }
}

pub struct Work {
    pub process: i64,
    pub device: i64,
    pub queue: i64,
    pub tid: Option<i64>,
    pub correlation_id: Option<i64>,
    pub start: i64,
    pub range_id: Option<i64>,
    pub stack_id: Option<i64>,
    pub python_stack_id: Option<i64>,
    /// An index among `WorkReader::names`.
    pub name: u32,
    pub cost: Cost,
    timing: Option<Word<Timing>>,
    weight: f64,
    shape: LaunchShape,
}

impl Work {
    /// Under `--light`, work that was not timed starts when it was launched.
    pub fn launch_time(&self) -> Option<i64> {
        (self.cost.estimated > 0).then_some(self.start)
    }
}

pub struct WorkReader {
    /// A kernel's own, and for a copy its kind in parentheses.
    pub names: ByName<()>,
    is_light: bool,
    estimates: Estimates,
}

impl WorkReader {
    pub fn new(recording: &Recording) -> Result<Self> {
        let is_light = recording.runs.values().any(|run| run.light);
        let mut this =
            Self { names: ByName::new(MOST_NAMES), is_light, estimates: Estimates::default() };
        if is_light {
            let mut estimates = Estimates::default();
            this.each(&recording.whole(), |work, _| {
                if work.cost.untimed == 0 && work.weight > 0.0 {
                    estimates.add(work.name, work.shape, work.cost.ns, work.weight);
                }
            })?;
            this.estimates = estimates;
        }
        Ok(this)
    }

    /// `visit` is given the work's name too.
    pub fn each(
        &mut self,
        recording: &Recording,
        mut visit: impl FnMut(&Work, &str),
    ) -> Result<()> {
        let shape_columns = if self.is_light { &SHAPE_COLUMNS[..] } else { &[] };
        let columns = [&COLUMNS[..], shape_columns].concat();
        each_batch(recording, &kernels::TABLE, &columns, |batch| {
            self.each_row(batch, false, &mut visit)
        })?;
        each_batch(recording, &copies::TABLE, &columns, |batch| {
            self.each_row(batch, true, &mut visit)
        })
    }

    fn each_row(
        &mut self,
        batch: &RecordBatch,
        are_copies: bool,
        visit: &mut impl FnMut(&Work, &str),
    ) {
        // The two tables give the same names to the columns that they share.
        let rows = kernels::Columns(batch);
        let names = if are_copies { copies::Columns(batch).kind().texts } else { rows.name() };
        let shapes = match (self.is_light, are_copies) {
            (false, _) => vec![],
            (true, true) => vec![copies::Columns(batch).bytes()],
            (true, false) => {
                vec![
                    rows.grid_x(),
                    rows.grid_y(),
                    rows.grid_z(),
                    rows.block_x(),
                    rows.block_y(),
                    rows.block_z(),
                ]
            }
        };
        let (processes, devices, queues, threads) =
            (rows.process(), rows.device(), rows.queue(), rows.tid());
        let (calls, starts, ends) = (rows.correlation_id(), rows.start_ns(), rows.end_ns());
        let (ranges, stacks, python) = (rows.range_id(), rows.stack_id(), rows.python_stack_id());
        let (timings, mut indexes) = (rows.timing(), vec![None; names.dictionary.iter().len()]);
        for (row, weight) in rows.weight().iter().enumerate() {
            let name =
                *indexes[names.keys.value(row) as usize].get_or_insert_with(|| match are_copies {
                    true => self.names.index(&format!("({})", names.value(row))),
                    false => self.names.index(names.value(row)),
                });
            let mut work = Work {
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
                cost: Cost::default(),
                timing: timings.get(row),
                weight: weight.unwrap_or(1.0),
                shape: std::array::from_fn(|axis| {
                    shapes.get(axis).and_then(|it| it.get(row)).unwrap_or(0)
                }),
            };
            work.cost = self.cost(&work, ends.value(row));
            visit(&work, self.names.name(name));
        }
    }

    fn cost(&self, work: &Work, end: i64) -> Cost {
        let one = Cost { launches: 1, ..Cost::default() };
        if work.timing != Some(Timing::Untimed.into()) {
            return Cost { ns: duration(work.start, end) as f64, ..one };
        }
        match self.estimates.of(work.name, work.shape) {
            Some(mean) => Cost { ns: mean.ns, margin_ns: mean.margin_ns, estimated: 1, ..one },
            None => Cost { untimed: 1, ..one },
        }
    }
}
