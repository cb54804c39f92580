//! A running job's step time, and its time by kernel.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wavetap_base::names;
use wavetap_collect::Observer;
use wavetap_model::estimates::{Estimates, Groups};
use wavetap_model::steps::{Finder, Step};
use wavetap_model::{Census, Model, OTHER_NAMES};
use wavetap_store::schema::{Table, TableId, kernels};
use wavetap_store::{RecordBatch, Recording};
use wavetap_summary::collectives::is_collective;

use super::{Endpoint, Families, label};
use crate::Result;

/// Later kernels share a series.
const MOST_SERIES: usize = 1000;
/// A step's time is the mean over the last minute, or this many launches if that is less.
const RECENT_NS: i64 = 60_000_000_000;
const RECENT_LAUNCHES: usize = 100_000;

#[derive(Default)]
struct State {
    whole: Groups,
    /// Since the last scrape. Estimating each interval apart keeps the counters from ever going down.
    latest: Groups,
    /// Launches and nanoseconds, by device and short name.
    kernels: BTreeMap<(i64, String), (u64, f64)>,
    collective_ns: BTreeMap<i64, f64>,
    /// By process, the first start and the number of each recent run of kernels.
    recent: BTreeMap<i64, VecDeque<(i64, usize)>>,
}

impl State {
    fn add(&mut self, table: &Table, batch: &RecordBatch) {
        self.whole.add(table, batch);
        self.latest.add(table, batch);
        if table.id != TableId::Kernels {
            return;
        }
        let (rows, mut first) = (kernels::Columns(batch), 0);
        for alike in rows.process().values().chunk_by(|a, b| a == b) {
            let (recent, start) =
                (self.recent.entry(alike[0]).or_default(), rows.start_ns().value(first));
            match recent.back_mut() {
                Some((last, count)) if start - *last < RECENT_NS / 600 => *count += alike.len(),
                _ => recent.push_back((start, alike.len())),
            }
            while recent.len() > 1
                && (start - recent[0].0 > RECENT_NS
                    || recent.iter().skip(1).map(|run| run.1).sum::<usize>() > RECENT_LAUNCHES)
            {
                recent.pop_front();
            }
            first += alike.len();
        }
    }

    fn end_interval(&mut self) {
        let latest = std::mem::replace(&mut self.latest, self.whole.emptied());
        for part in Estimates::new(latest, &self.whole).parts().filter(|part| part.is_kernel) {
            let mut key = (part.device, names::short(part.name));
            if self.kernels.len() >= MOST_SERIES && !self.kernels.contains_key(&key) {
                key.1 = OTHER_NAMES.into();
            }
            let (launches, ns) = self.kernels.entry(key).or_default();
            (*launches, *ns) = (*launches + part.total.launches, *ns + part.total.ns);
            *self.collective_ns.entry(part.device).or_default() +=
                if is_collective(part.name) { part.total.ns } else { 0.0 };
        }
        let newest =
            self.recent.values().filter_map(|runs| Some(runs.back()?.0)).max().unwrap_or(0);
        self.recent.retain(|_, runs| runs.back().is_some_and(|run| newest - run.0 < RECENT_NS));
    }
}

/// A process, its rank and its steps.
type Recent = (i64, Option<i64>, Vec<Step>);

/// `None` if a file cannot be read, as when a flight recorder has just discarded it.
fn steps(root: &Path, starts: &[(i64, i64)], estimates: Estimates) -> Option<Vec<Recent>> {
    let recording = Recording::open(root).ok()?;
    let (model, mut census) = (Model::outline(&recording).ok()?, Census::default());
    census.take_estimates(model.is_light().then(|| Arc::new(estimates)));
    let finder = Finder::new(&recording, &model, &census).ok()?;
    starts
        .iter()
        .map(|&(process, from)| {
            Some((process, model.rank_of(process), finder.since(process, from).ok()?))
        })
        .collect()
}

fn page(mut state: MutexGuard<State>, root: &Path) -> String {
    state.end_interval();
    let mut families = Families::default();
    for ((device, name), &(launches, ns)) in &state.kernels {
        let labels = format!("device=\"{device}\",{}", label("kernel", name));
        families.add(
            "wavetap_kernel_launches_total",
            "Launches of a kernel.",
            &labels,
            launches as f64,
        );
        let help = "Time that a kernel has run for. Under --light it is an estimate.";
        families.add("wavetap_kernel_seconds_total", help, &labels, ns / 1e9);
    }
    for (device, ns) in &state.collective_ns {
        let help = "Time in collectives' kernels, which includes waiting for peers.";
        families.add(
            "wavetap_collective_seconds_total",
            help,
            &format!("device=\"{device}\""),
            ns / 1e9,
        );
    }
    let starts = Vec::from_iter(state.recent.iter().map(|(&process, runs)| (process, runs[0].0)));
    let estimates = Estimates::new(state.whole.clone(), &state.whole);
    // The collector must not wait while files are read.
    drop(state);
    for (process, rank, steps) in steps(root, &starts, estimates)
        .into_iter()
        .flatten()
        .filter(|(.., steps)| !steps.is_empty())
    {
        let labels = format!(
            "process=\"{process}\"{}",
            rank.map(|rank| format!(",rank=\"{rank}\"")).unwrap_or_default()
        );
        let mean = |of: fn(&Step) -> u64| {
            steps.iter().map(of).sum::<u64>() as f64 / steps.len() as f64 / 1e9
        };
        families.add(
            "wavetap_step_seconds",
            "The mean time of a recent step.",
            &labels,
            mean(Step::ns),
        );
        let help =
            "The mean sum of a recent step's kernels' times. Under --light it is an estimate.";
        families.add("wavetap_step_gpu_seconds", help, &labels, mean(|step| step.kernel_ns));
    }
    families.text()
}

/// Serves the rows that the observer is given. `root` is the recording that they go to.
pub fn serve_work(address: &str, root: PathBuf) -> Result<Observer> {
    let state = Arc::new(Mutex::new(State::default()));
    let served = state.clone();
    // Ranks that share a host each need a port.
    let endpoint = Endpoint::bind(address, wavetap_wire::local_rank().unwrap_or(0))?;
    endpoint.serve(move || page(served.lock().unwrap_or_else(PoisonError::into_inner), &root))?;
    Ok(Arc::new(move |table, batch| {
        state.lock().unwrap_or_else(PoisonError::into_inner).add(table, batch)
    }))
}
