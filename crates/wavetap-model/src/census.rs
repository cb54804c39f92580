//! Which processes launched kernels, when, and from which threads: enough to choose what to read closely.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use wavetap_store::column::Nullable;
use wavetap_store::schema::{kernels, ranges};
use wavetap_store::{RecordBatch, Recording, Result};

use crate::estimates::Estimates;
use crate::{Model, duration};

const FIRST_STRIDE: u64 = 4096;
const MOST_MILESTONES: usize = 512;

#[derive(Default)]
pub(crate) struct Launcher {
    pub kernels: u64,
    kernel_ns: u64,
    first_thread: Option<i64>,
    pub has_several_threads: bool,
    /// The start of every `stride()`th kernel.
    milestones: Vec<i64>,
    doublings: u32,
}

impl Launcher {
    fn stride(&self) -> u64 {
        FIRST_STRIDE << self.doublings
    }

    fn add(&mut self, starts: &[i64], ends: &[i64]) {
        let lengths = starts.iter().zip(ends).map(|(&start, &end)| duration(start, end));
        self.kernel_ns = lengths.fold(self.kernel_ns, u64::wrapping_add);
        while let Some(&start) =
            starts.get((self.milestones.len() as u64 * self.stride() - self.kernels) as usize)
        {
            self.milestones.push(start);
            if self.milestones.len() == MOST_MILESTONES {
                self.milestones = self.milestones.iter().step_by(2).copied().collect();
                self.doublings += 1;
            }
        }
        self.kernels += starts.len() as u64;
    }

    /// About when the kernel with this place in the order started.
    pub fn start_of(&self, kernel: u64) -> i64 {
        self.milestones[(kernel.min(self.kernels - 1) / self.stride()) as usize]
    }
}

#[derive(Default)]
pub struct Census {
    pub(crate) launchers: BTreeMap<i64, Launcher>,
    /// For a light recording.
    pub estimates: Option<Arc<Estimates>>,
}

impl Census {
    /// Of all of the recording, whatever is selected. Damage is left for the model to report.
    pub fn of(recording: &Recording) -> Result<Self> {
        let is_wanted = |column: &str| ["process", "start_ns", "end_ns", "tid"].contains(&column);
        let mut census = Self::default();
        for batch in recording.whole().scan_past_damage(&kernels::TABLE, is_wanted, |_, _| {})? {
            census.add(&batch?);
        }
        census.fall_back_on_ranges(recording)?;
        census.take_estimates(Estimates::of(&recording.whole())?.map(Arc::new));
        Ok(census)
    }

    /// They must be of the whole recording, and come after all of its rows.
    pub fn take_estimates(&mut self, estimates: Option<Arc<Estimates>>) {
        if let Some(estimates) = &estimates {
            self.launchers.values_mut().for_each(|launcher| launcher.kernel_ns = 0);
            for part in estimates.parts().filter(|part| part.is_kernel) {
                self.launchers
                    .entry(part.process)
                    .and_modify(|launcher| launcher.kernel_ns += part.total.ns as u64);
            }
        }
        self.estimates = estimates;
    }

    /// A job with no kernels may still mark steps, so each run's first process with ranges stands in.
    pub fn fall_back_on_ranges(&mut self, recording: &Recording) -> Result<()> {
        if self.launchers.is_empty() {
            for mut scan in recording
                .whole()
                .scan_by_run(&ranges::TABLE, |column| column == "process")?
                .into_values()
            {
                let first = scan.next().and_then(Result::ok);
                let first = first
                    .and_then(|batch| ranges::Columns(&batch).process().values().first().copied());
                self.launchers.extend(first.map(|process| (process, Launcher::default())));
            }
        }
        Ok(())
    }

    /// Takes rows of `kernels`.
    pub fn add(&mut self, batch: &RecordBatch) {
        let rows = kernels::Columns(batch);
        let (starts, ends, threads) =
            (rows.start_ns().values(), rows.end_ns().values(), rows.tid());
        let mut first = 0;
        for alike in rows.process().values().chunk_by(|a, b| a == b) {
            let (launcher, rows) =
                (self.launchers.entry(alike[0]).or_default(), first..first + alike.len());
            first = rows.end;
            launcher.add(&starts[rows.clone()], &ends[rows.clone()]);
            if !launcher.has_several_threads {
                let mut known = rows.clone().filter_map(|row| threads.get(row));
                launcher.first_thread = launcher.first_thread.or_else(|| known.next());
                let is_other = |thread| Some(thread) != launcher.first_thread;
                // The first test is the quicker, since it takes no notice of nulls.
                launcher.has_several_threads =
                    threads.values()[rows].iter().any(|&thread| is_other(thread))
                        && known.any(is_other);
            }
        }
    }

    pub fn processes(&self) -> impl Iterator<Item = i64> {
        self.launchers.keys().copied()
    }

    /// Those with at least half as much kernel time as the busiest.
    pub fn busy_processes(&self) -> impl Iterator<Item = i64> {
        let most_ns = self.launchers.values().map(|launcher| launcher.kernel_ns).max().unwrap_or(0);
        let busy =
            self.launchers.iter().filter(move |(_, launcher)| launcher.kernel_ns >= most_ns / 2);
        busy.map(|(&process, _)| process)
    }

    /// The process that stands for the job: the busiest of its first rank.
    pub fn main_process(&self, model: &Model) -> Option<i64> {
        let order = |(process, launcher): &(&i64, &Launcher)| {
            (model.rank_of(**process).unwrap_or(i64::MAX), Reverse(launcher.kernel_ns))
        };
        self.launchers.iter().min_by_key(order).map(|(&process, _)| process)
    }
}
