//! Sorts the traces that have counters into passes, and writes later passes' counters on the first's kernels.
//!
//! Runs are ranks of one pass if they have the same counters, and are in folders of one number, such
//! as `pmc_2`, or in none. In one such folder, runs on different GPUs are ranks whatever they count.
//! Ranks are separate processes; passes are aligned.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::ops::RangeInclusive;

use foldhash::HashSet;
use wavetap_counters::join::{self, Dispatch, Run};
use wavetap_store::schema::counters;

use crate::trace::{Fingerprint, Kernel, Shape, Timing, Trace};
use crate::{Result, Sink};

struct Pass {
    /// The numbers of the pass folders that its files are in, outermost first.
    folders: Vec<u64>,
    counters: BTreeSet<String>,
    ranks: Vec<Trace>,
}

/// A kernel of a pass: the positions of its trace, and of it in that trace.
type Place = (usize, usize);
/// The `process` and `dispatch_id` of each kernel of each trace of a pass, where it has them.
type Ids = Vec<Vec<Option<(i64, i64)>>>;

#[derive(Default)]
pub struct Passes {
    counted: Vec<Pass>,
    /// Runs in pass folders that have no counters, as when a filter matched none of a rank's kernels.
    uncounted: Vec<Trace>,
    /// Runs with no counters, which may have been made to time the kernels of those that have.
    timing: Vec<Trace>,
    /// The launches of each kernel whose counters are kept, from 1. Empty for all.
    launches: Vec<RangeInclusive<u64>>,
}

fn folder_numbers(trace: &Trace) -> Vec<u64> {
    let folder = std::path::absolute(&trace.paths[0]).unwrap_or_default();
    let number = |folder: &OsStr| {
        let folder = folder.to_str()?.to_ascii_lowercase();
        let number = folder.strip_prefix("pmc").or(folder.strip_prefix("pass"))?;
        number.trim_start_matches(['_', '-']).parse().ok()
    };
    folder.iter().filter_map(number).collect()
}

fn counter_names(trace: &Trace) -> BTreeSet<String> {
    let mut distinct = HashSet::default();
    trace.counters.iter().for_each(|counter| _ = distinct.insert(counter.name));
    distinct.into_iter().map(|name| trace.names[name].to_owned()).collect()
}

fn keep_launches(trace: &mut Trace, launches: &[RangeInclusive<u64>]) {
    let counted = HashSet::from_iter(trace.counters.iter().map(|counter| counter.kernel));
    let mut counted = Vec::from_iter(counted.into_iter().map(|at| {
        let kernel = trace.kernels.get(at as usize);
        ((kernel.work.process, kernel.name), kernel.dispatch_id, at)
    }));
    counted.sort_unstable();
    let numbered = counted.chunk_by(|a, b| a.0 == b.0).flat_map(|alike| (1..).zip(alike));
    let kept = numbered.filter(|(number, _)| launches.iter().any(|span| span.contains(number)));
    let kept = HashSet::from_iter(kept.map(|(_, launch)| launch.2));
    trace.counters.retain(|counter| kept.contains(&counter.kernel));
}

fn devices(trace: &Trace) -> HashSet<i64> {
    trace.kernels.iter().map(|kernel| kernel.work.device).collect()
}

impl Passes {
    pub fn keeping(launches: &[RangeInclusive<u64>]) -> Self {
        Self { launches: launches.to_vec(), ..Self::default() }
    }

    pub fn has_counter(&self, name: &str) -> bool {
        self.counted.iter().any(|pass| pass.counters.contains(name))
    }

    /// Writes the trace at once, unless it may be one of several passes.
    pub fn add(
        &mut self,
        mut trace: Trace,
        is_of_rocprofv3: bool,
        awaits_counters: bool,
        sink: &mut Sink,
    ) -> Result<()> {
        let (folders, counters) = (folder_numbers(&trace), counter_names(&trace));
        if counters.is_empty() && (folders.is_empty() || !is_of_rocprofv3) {
            if !awaits_counters || !trace.kernels.iter().any(|kernel| kernel.has_start()) {
                return trace.write(sink).map(drop);
            }
            trace.complete_kernels();
            self.timing.push(trace);
            return Ok(());
        }
        if counters.is_empty() {
            self.uncounted.push(trace);
            return Ok(());
        }
        trace.complete_kernels();
        for counter in &trace.counters {
            trace.kernels.update(counter.kernel as usize, |kernel| {
                if kernel.timing.is_none() {
                    kernel.timing = Some(Timing::Counted.into());
                }
            });
        }
        if !self.launches.is_empty() {
            keep_launches(&mut trace, &self.launches);
        }
        let is_of_pass = |pass: &&mut Pass| {
            pass.folders == folders && (pass.counters == counters || pass.ran_beside(&trace))
        };
        match self.counted.iter_mut().find(is_of_pass) {
            Some(pass) => {
                pass.counters.extend(counters);
                pass.ranks.push(trace);
            }
            None => self.counted.push(Pass { folders, counters, ranks: vec![trace] }),
        }
        Ok(())
    }

    pub fn write(mut self, sink: &mut Sink) -> Result<()> {
        self.counted.sort_by(|a, b| a.folders.cmp(&b.folders));
        for mut trace in self.uncounted {
            match self.counted.first() {
                Some(first) if first.folders != folder_numbers(&trace) => {
                    sink.warn(&format!(
                        "skipped {}: it is from a later pass, and has no counters.",
                        trace.label()
                    ))?;
                }
                _ => drop(trace.write(sink)?),
            }
        }
        let mut timing =
            Pass { folders: Vec::new(), counters: BTreeSet::new(), ranks: self.timing };
        match self.counted.first().filter(|counted| timing.times(counted)) {
            Some(counted) => {
                timing.note_if_counted(counted);
                self.counted.insert(0, timing);
            }
            None => timing.ranks.iter_mut().try_for_each(|trace| trace.write(sink).map(drop))?,
        }
        while !self.counted.is_empty() {
            let mut first = self.counted.remove(0);
            // Writing changes the queues, and gives the kernels their ids.
            let (places, mut reference) = first.dispatches();
            let ids = first.write_timeline(sink)?;
            for (dispatch, &(rank, kernel)) in reference.dispatches.iter_mut().zip(&places) {
                dispatch.key = ids[rank][kernel].expect("every kernel that was written has an id");
            }
            first.write_counters(0, &ids, sink)?;
            first.write_resources(&places, &reference, sink)?;
            let names: HashSet<_> = first.kernel_names().collect();
            // Outside pass folders, a run with none of the same kernels is of another program.
            let is_rerun = |pass: &mut Pass| {
                (!first.folders.is_empty() && pass.folders != first.folders)
                    || pass.kernel_names().any(|name| names.contains(name))
            };
            for (number, pass) in (1..).zip(self.counted.extract_if(.., is_rerun)) {
                pass.join(number, &reference, sink)?;
            }
        }
        Ok(())
    }
}

impl Pass {
    /// `NAME:device=N` gives each GPU counters of its own.
    fn ran_beside(&self, trace: &Trace) -> bool {
        let own = devices(trace);
        let is_beside = |rank: &Trace| {
            rank.paths[0].parent() == trace.paths[0].parent() && devices(rank).is_disjoint(&own)
        };
        !self.folders.is_empty() && self.ranks.iter().all(is_beside)
    }

    fn processes(&self) -> usize {
        let each = self.ranks.iter().map(|trace| {
            HashSet::from_iter(trace.kernels.iter().map(|kernel| kernel.work.process))
        });
        each.map(|processes| processes.len()).sum()
    }

    /// From the first kernel's start to the last one's.
    fn extent(&self) -> Option<(i64, i64)> {
        let timed =
            || self.ranks.iter().flat_map(|trace| trace.kernels.iter()).filter(Kernel::has_start);
        let starts = || timed().map(|kernel| kernel.work.span.start);
        starts().min().zip(starts().max())
    }

    fn shares_a_run_with(&self, other: &Self) -> bool {
        let prints =
            |pass: &Self| Vec::from_iter(pass.ranks.iter().map(|trace| Fingerprint::of(trace, "")));
        let theirs = prints(other);
        prints(self).iter().any(|own| theirs.iter().any(|their| own.has_kernels_of(their)))
    }

    /// Whether this, which has no counters, is a run of the same job. Ranks of one run overlap in time.
    fn times(&self, counted: &Self) -> bool {
        let names = HashSet::from_iter(self.kernel_names());
        let overlaps =
            self.extent().zip(counted.extent()).is_some_and(|(a, b)| a.0 <= b.1 && b.0 <= a.1);
        self.processes() == counted.processes()
            && counted.kernel_names().all(|name| names.contains(name))
            && (!overlaps || self.shares_a_run_with(counted))
    }

    /// One run may have been written twice, with its counters and without.
    fn note_if_counted(&mut self, counted: &Self) {
        if self.shares_a_run_with(counted) {
            for trace in &mut self.ranks {
                trace
                    .kernels
                    .update_all(|kernel| _ = kernel.timing.get_or_insert(Timing::Counted.into()));
            }
        }
    }

    fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.ranks
            .iter()
            .flat_map(|trace| trace.kernels.iter().map(|kernel| &trace.names[kernel.name]))
    }

    fn write_timeline(&mut self, sink: &mut Sink) -> Result<Ids> {
        let ids = self.ranks.iter_mut().map(|trace| {
            let processes = trace.write(sink)?;
            let id = |kernel: Kernel| {
                Some((processes[kernel.work.process as usize], kernel.dispatch_id?))
            };
            Ok(trace.kernels.iter().map(id).collect())
        });
        ids.collect()
    }

    fn write_counters(&self, pass: i64, ids: &Ids, sink: &mut Sink) -> Result<()> {
        for (trace, ids) in self.ranks.iter().zip(ids) {
            for counter in &trace.counters {
                let Some((process, dispatch_id)) = ids[counter.kernel as usize] else { continue };
                let (name, value) = (&trace.names[counter.name], Some(counter.value));
                let value = value.filter(|value| value.is_finite());
                sink.push(counters::Row { process, dispatch_id, name, value, pass })?;
            }
        }
        Ok(())
    }

    /// `kernels` has no column for these, so metrics find them among the counters of a kernel that has any.
    fn write_resources(&self, counted: &[Place], run: &Run, sink: &mut Sink) -> Result<()> {
        type Amount = fn(&Shape) -> Option<i64>;
        let resources: [(_, Amount); 2] = [
            ("Accum_VGPR", |shape| shape.matrix_registers),
            ("Scratch_Per_Workitem", |shape| shape.scratch_bytes),
        ];
        for (name, amount) in resources {
            let amounts = || {
                counted.iter().map(|&(rank, at)| {
                    amount(&self.ranks[rank].shapes[self.ranks[rank].kernels.get(at).shape])
                })
            };
            // Once one kernel has some, the others' 0 must be told from a gap.
            if !amounts().any(|amount| amount > Some(0)) {
                continue;
            }
            for (value, dispatch) in
                amounts().zip(&run.dispatches).filter(|(amount, _)| amount.is_some())
            {
                let ((process, dispatch_id), value) =
                    (dispatch.key, value.map(|amount| amount as f64));
                sink.push(counters::Row { process, dispatch_id, name, value, pass: 0 })?;
            }
        }
        Ok(())
    }

    /// The kernels that have counters, or all of a timing run's, in launch order. A filter may have spared the others.
    fn dispatches(&self) -> (Vec<Place>, Run) {
        let mut places = Vec::new();
        for (rank, trace) in self.ranks.iter().enumerate() {
            let mut is_counted = vec![self.counters.is_empty(); trace.kernels.len()];
            trace.counters.iter().for_each(|counter| is_counted[counter.kernel as usize] = true);
            places.extend((0..is_counted.len()).filter(|&at| is_counted[at]).map(|at| (rank, at)));
        }
        let kernel = |(rank, at): Place| self.ranks[rank].kernels.get(at);
        let process = |place: Place| (place.0 as i64) << 32 | i64::from(kernel(place).work.process);
        places.sort_by_key(|&at| (process(at), kernel(at).dispatch_id, kernel(at).work.span.start));

        // Ranks often run the same kernels. Where each has a GPU of its own, that tells them apart.
        let by_process: Vec<_> = places.chunk_by(|&a, &b| process(a) == process(b)).collect();
        let device = |places: &[Place]| places.iter().map(|&at| kernel(at).work.device).min();
        let devices: HashSet<_> = by_process.iter().map(|places| device(places)).collect();
        let devices_tell = by_process.len() > 1 && devices.len() == by_process.len();

        let mut run = Run::default();
        for places in by_process {
            let rank = device(places).filter(|_| devices_tell);
            for &place in places {
                let Kernel { work, name, shape, .. } = kernel(place);
                let trace = &self.ranks[place.0];
                let dispatch = Dispatch {
                    process: Some(process(place)),
                    rank,
                    queue: Some(join::identity((work.device, work.queue)) as i64),
                    identity: join::identity((&trace.names[name], trace.shapes[shape].threads())),
                    ..Default::default()
                };
                run.push(dispatch, &trace.names[name]);
            }
        }
        (places, run)
    }

    fn join(&self, pass: i64, first: &Run, sink: &mut Sink) -> Result<()> {
        let (places, run) = self.dispatches();
        let joined = first.join(&run, pass);
        let mut ids: Ids = self.ranks.iter().map(|trace| vec![None; trace.kernels.len()]).collect();
        for (ours, theirs) in joined.pairs {
            let (rank, kernel) = places[theirs];
            ids[rank][kernel] = Some(first.dispatches[ours].key);
        }
        self.write_counters(pass, &ids, sink)?;
        for (process, dispatch_id) in joined.blanks {
            for name in &self.counters {
                sink.push(counters::Row { process, dispatch_id, name, value: None, pass })?;
            }
        }
        let unjoined = joined.unmatched.len();
        joined.unmatched.into_iter().try_for_each(|row| sink.push(row))?;
        let any_process = first.dispatches.last().map_or(0, |dispatch| dispatch.key.0);
        self.ranks.iter().try_for_each(|trace| trace.report(any_process, sink))?;

        let label = self.ranks[0].label();
        sink.inform(&format!(
            "{label}: its counters were joined to the first run's kernels, as pass {pass}."
        ))?;
        if unjoined > 0 {
            sink.warn(&format!(
                "pass {pass} ({label}) differs from the first. The table `unmatched` lists the dispatches that could not be joined: {unjoined}."
            ))?;
        }
        Ok(())
    }
}
