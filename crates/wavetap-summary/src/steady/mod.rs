//! How long a step takes once a job has warmed up, and where that time goes.

pub(crate) mod beats;
mod idle;
pub(crate) mod lines;
pub(crate) mod pauses;
pub(crate) mod replay;
pub(crate) mod waits;

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;
use serde::Serialize;
use wavetap_attribution::TimeAtLine;
use wavetap_model::steps::{FoundBy, Step};
use wavetap_model::timeline::Timeline;
use wavetap_model::{median, slot};

use self::beats::{Beats, Class};
pub use self::idle::{Cause, IdleStretch};
use self::pauses::{Kind, Pause};
use self::replay::Change;
use self::waits::Synchronization;
use crate::collectives::is_collective;

/// Field names are keys of `summary --format json`. Times are means over the steps, unless said otherwise.
#[derive(Serialize, Debug)]
pub struct Steady {
    /// How many steps the means are over.
    pub steps: u64,
    pub found_by: FoundBy,
    /// The name of the range or mark.
    pub marker: Option<String>,
    pub step_ns: u64,
    /// The sum of its kernels' times.
    pub gpu_ns: u64,
    pub kernels: f64,
    pub median_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    /// The process that all this is of.
    pub process: i64,
    pub rank: Option<i64>,
    /// When the first of these steps started, and the last ended.
    pub start_ns: i64,
    pub end_ns: i64,
    /// They are a stretch of a longer run.
    pub is_sample: bool,
    /// The recording is a light one, so `gpu_ns`, `busy_ns`, `idle` and the times of `by_kernel` are estimates.
    pub is_estimate: bool,
    /// From the start of the run to its first step, if all of that was recorded. This and the next four are totals.
    pub start_up_ns: Option<u64>,
    pub warm_up_steps: u64,
    pub warm_up_ns: u64,
    /// Those left out for having far more or fewer kernels than the rest.
    pub irregular_steps: u64,
    pub irregular_ns: u64,
    /// With a compute kernel running. With `idle`, it adds up to `step_ns`.
    pub busy_ns: u64,
    /// Longest first.
    pub idle: Vec<Idle>,
    /// When the device did nothing, and why. Only for one step alone, whose every launch was timed.
    #[serde(skip)]
    pub idle_stretches: Vec<IdleStretch>,
    /// Longest first.
    pub by_kernel: Vec<KernelInStep>,
}

#[derive(Serialize, Debug)]
pub struct Idle {
    pub cause: Cause,
    /// What the GPU does meanwhile.
    pub words: &'static str,
    pub ns: u64,
    /// Where the host chiefly is meanwhile.
    pub python: Option<TimeAtLine>,
}

#[derive(Serialize, Debug)]
pub struct KernelInStep {
    pub name: String,
    pub launches: f64,
    pub ns: u64,
}

/// The steps that stand for a job, ready to be measured and replayed.
pub(crate) struct Study<'a> {
    pub timeline: &'a Timeline,
    pub runs: Vec<Beats<'a>>,
    /// For each of the runs.
    pub pauses: Vec<Vec<Pause>>,
    /// `None` if the job has no steps, and is taken as one.
    pub steps: Option<u64>,
    pub total_ns: u64,
    /// What gains are measured from.
    replayed_ns: f64,
    /// Input is taken to keep up. While it is starved, it sets the pace whatever else changes.
    pub is_fed: bool,
}

impl<'a> Study<'a> {
    pub fn new(timeline: &'a Timeline, steps: &'a [&'a Step], are_steps: bool) -> Self {
        let is_collective =
            Vec::from_iter(timeline.names.iter().map(|(name, _)| is_collective(name)));
        let runs = steps.chunk_by(|a, b| a.end == b.start && a.works.end == b.works.start);
        let runs = Vec::from_iter(runs.map(|run| Beats::new(timeline, run, &is_collective)));
        let total_ns = steps.iter().map(|step| step.ns()).fold(0, u64::saturating_add);
        let usual_ns = median(steps.iter().map(|step| step.ns())).filter(|_| are_steps);
        let pauses = pauses::of(timeline, &runs, usual_ns);
        let steps = are_steps.then_some(steps.len() as u64);
        let mut study =
            Self { timeline, runs, pauses, steps, total_ns, replayed_ns: 0.0, is_fed: false };
        study.replayed_ns = study.replay(Change::default());
        study
    }

    /// From here on, gains are those that are left once the wait for input is gone.
    pub fn feed(&mut self) {
        self.is_fed = true;
        self.replayed_ns = self.replay(Change::default());
    }

    fn replay(&self, change: Change) -> f64 {
        let drops_pause = |kind| (change.drops_pause)(kind) || (self.is_fed && kind == Kind::Input);
        let change = Change { drops_pause: &drops_pause, ..change };
        self.runs
            .iter()
            .zip(&self.pauses)
            .map(|(run, pauses)| replay::length_ns(run, pauses, change))
            .sum()
    }

    /// Over all the steps.
    pub fn gain_ns(&self, change: Change) -> u64 {
        ((self.replayed_ns - self.replay(change)).max(0.0) as u64).min(self.total_ns)
    }

    /// For a change that lets the host run ahead. A replay's queue has no end, so there that would hide any stall.
    pub fn gain_between_stalls_ns(&self, change: Change) -> u64 {
        let drops_pause = &Kind::is_stall;
        let of_stalls = self.gain_ns(Change { drops_pause, ..Change::default() });
        self.gain_ns(Change { drops_pause, ..change }).saturating_sub(of_stalls)
    }

    /// A total over the steps, as a mean.
    pub fn each(&self, total: u64) -> u64 {
        (total as f64 / self.steps.unwrap_or(1) as f64).round() as u64
    }

    pub fn tasks(&self) -> impl Iterator<Item = &beats::Task<'a>> {
        self.runs.iter().flat_map(|run| &run.tasks)
    }

    pub fn waits(&self) -> usize {
        self.runs.iter().flat_map(|run| &run.beats).filter(|beat| beat.wait.is_some()).count()
    }

    pub fn synchronizations(&self) -> Vec<Synchronization<'a>> {
        self.runs
            .iter()
            .zip(&self.pauses)
            .flat_map(|(run, pauses)| waits::of(run, pauses))
            .collect()
    }

    fn idle_as_seen(&self) -> BTreeMap<Cause, u64> {
        let mut parts = BTreeMap::new();
        self.runs
            .iter()
            .zip(&self.pauses)
            .for_each(|(run, pauses)| idle::split(run, pauses, &mut parts));
        parts
    }

    /// Of a study of one step. They add up to its `idle`, but for the time in copies and collectives.
    pub fn idle_stretches(&self, idle: &BTreeMap<Cause, u64>) -> Vec<IdleStretch> {
        let in_sync = |parts: &BTreeMap<Cause, u64>| parts.get(&Cause::Sync).copied().unwrap_or(0);
        let from_waits_ns = in_sync(idle).saturating_sub(in_sync(&self.idle_as_seen()));
        let runs = self.runs.iter().zip(&self.pauses);
        runs.flat_map(|(run, pauses)| idle::stretches(run, pauses, from_waits_ns)).collect()
    }

    /// Totals over the steps.
    pub fn idle(&self) -> BTreeMap<Cause, u64> {
        let mut parts = self.idle_as_seen();
        if self.waits() > 0 {
            // A host that would be ahead but for its waits is slow to launch only because of them.
            let unpaused = Change { drops_pause: &|_| true, ..Change::default() };
            let from_waits = self.replay(unpaused)
                - self.replay(Change { drops_wait: &|_, _| true, ..unpaused });
            let [known, launching] = [Cause::Sync, Cause::LaunchBound]
                .map(|cause| parts.get(&cause).copied().unwrap_or(0));
            let moved = (from_waits.max(0.0) as u64).saturating_sub(known).min(launching);
            parts.extend([(Cause::Sync, known + moved), (Cause::LaunchBound, launching - moved)]);
        }
        parts
    }

    pub fn by_kernel(&self) -> Vec<KernelInStep> {
        let mut totals = Vec::<(u64, u64)>::new();
        for task in self.tasks().filter(|task| task.class != Class::Copy) {
            let (count, ns) = slot(&mut totals, task.work.name);
            (*count, *ns) = (*count + 1, ns.saturating_add(task.work.ns()));
        }
        let each = totals.into_iter().zip(0..).filter(|((count, _), _)| *count > 0);
        let mut kernels = Vec::from_iter(each.map(|((count, ns), name)| KernelInStep {
            name: self.timeline.name(name).into(),
            launches: count as f64 / self.steps.unwrap_or(1) as f64,
            ns: self.each(ns),
        }));
        kernels.sort_by(|a, b| (b.ns, &a.name).cmp(&(a.ns, &b.name)));
        kernels
    }
}

/// The items that share the key with the greatest weight, or of those the one that came first.
pub(crate) fn heaviest<T: Copy, K: Hash + Eq>(
    items: &[T],
    key: impl Fn(T) -> K,
    weight: impl Fn(T) -> u64,
) -> Vec<T> {
    let mut weights = HashMap::<K, u64>::default();
    items.iter().for_each(|&item| *weights.entry(key(item)).or_default() += weight(item));
    let best = items.iter().rev().map(|&item| key(item)).max_by_key(|key| weights[key]);
    items.iter().copied().filter(|&item| Some(key(item)) == best).collect()
}
