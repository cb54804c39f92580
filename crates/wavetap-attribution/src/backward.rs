//! Finds the `backward()` that a launch by one of PyTorch's autograd threads belongs to.
//!
//! Those threads have no Python frames of the user's. The caller is seen when it is sampled as it
//! waits, and when it launches the kernel that makes the first gradient. Most programs call from one
//! place only, and then no times need be compared.

use std::collections::BTreeSet;

use foldhash::HashMap;
use wavetap_store::column::Nullable;
use wavetap_store::schema::{api_calls, host_samples, threads};
use wavetap_store::{Recording, Result};

use crate::each_batch;
use crate::python::{Frame, PythonStacks};
use crate::trie::Path;

/// A sighting says nothing of a time that is further from it than a few samples.
const REACH_NS: i64 = 30_000_000;
const MOST_SIGHTINGS: usize = 4_000_000;

/// A thread was inside `backward()`.
struct Sighting {
    start: i64,
    end: i64,
    caller: Path,
    /// It was seen launching, which it does only as the pass begins.
    is_beginning: bool,
}

/// A thread's calls, from one correlation id to another, that have the same caller.
struct Calls {
    first: i64,
    last: i64,
    caller: Path,
}

#[derive(Default)]
pub struct Backward {
    /// For each thread with a name, whether it is autograd's.
    is_autograd: HashMap<(i64, i64), bool>,
    /// For each stack that is inside `backward()`, its frames outside autograd.
    caller_of: HashMap<Path, Path>,
    callers_by_process: HashMap<i64, BTreeSet<Path>>,
    /// Of the processes that have several callers, in order.
    sightings: HashMap<i64, Vec<Sighting>>,
    calls: HashMap<(i64, i64), Vec<Calls>>,
}

fn starts_pass(frame: &Frame) -> bool {
    frame.file.ends_with("torch/autograd/__init__.py")
        && ["backward", "grad"].contains(&&*frame.function)
}

fn caller_in(stacks: &PythonStacks, path: Path) -> Option<Path> {
    let frames = || stacks.table.trie.backwards(path);
    let (_, caller) = frames().filter(|(frame, _)| starts_pass(frame)).last()?;
    // Checkpointing starts a pass within a pass, from autograd's own thread.
    let is_nested = frames().last()?.0.file.ends_with("torch/autograd/function.py");
    (!is_nested).then_some(caller)
}

impl Backward {
    pub fn read(recording: &Recording, stacks: &PythonStacks) -> Result<Self> {
        let (mut this, recording) = (Self::default(), recording.whole());
        each_batch(&recording, &threads::TABLE, &[], |batch| {
            let rows = threads::Columns(batch);
            for row in 0..batch.num_rows() {
                let thread = (rows.process().value(row), rows.tid().value(row));
                this.is_autograd.insert(thread, rows.name().value(row).contains("pt_autograd"));
            }
        })?;
        let paths = stacks.table.trie.paths();
        this.caller_of.extend(paths.filter_map(|path| Some((path, caller_in(stacks, path)?))));
        for (process, path) in stacks.table.all() {
            if let Some(&caller) = this.caller_of.get(&path) {
                this.callers_by_process.entry(process).or_default().insert(caller);
            }
        }
        let several = this.callers_by_process.iter().filter(|(_, callers)| callers.len() > 1);
        this.sightings.extend(several.map(|(&process, _)| (process, Vec::new())));
        if !this.sightings.is_empty() {
            this.read_sightings(&recording, stacks)?;
            this.read_calls(&recording, stacks)?;
        }
        Ok(this)
    }

    fn read_sightings(&mut self, recording: &Recording, stacks: &PythonStacks) -> Result<()> {
        let most = MOST_SIGHTINGS / self.sightings.len();
        let mut add = |process, stack, start: i64, length: i64, is_beginning| {
            if let Some(&caller) = self.caller_of.get(&stacks.table.path(process, stack))
                && let Some(seen) =
                    self.sightings.get_mut(&process).filter(|seen| seen.len() < most)
            {
                seen.push(Sighting {
                    start,
                    end: start.saturating_add(length),
                    caller,
                    is_beginning,
                });
            }
        };
        each_batch(recording, &host_samples::TABLE, &[], |batch| {
            let rows = host_samples::Columns(batch);
            let (processes, times, lengths) = (rows.process(), rows.time_ns(), rows.duration_ns());
            for (row, stack) in rows.python_stack_id().iter().enumerate() {
                add(
                    processes.value(row),
                    stack,
                    times.value(row),
                    lengths.get(row).unwrap_or(0),
                    false,
                );
            }
        })?;
        let columns = ["process", "start_ns", "python_stack_id"];
        each_batch(recording, &api_calls::TABLE, &columns, |batch| {
            let rows = api_calls::Columns(batch);
            let (processes, times) = (rows.process(), rows.start_ns());
            for (row, stack) in rows.python_stack_id().iter().enumerate() {
                add(processes.value(row), stack, times.value(row), 0, true);
            }
        })?;
        self.sightings.values_mut().for_each(|seen| seen.sort_by_key(|sighting| sighting.start));
        Ok(())
    }

    /// A kernel's row has no launch time, so its caller is kept by its correlation id.
    fn read_calls(&mut self, recording: &Recording, stacks: &PythonStacks) -> Result<()> {
        let mut calls = HashMap::<_, Vec<Calls>>::default();
        let columns = ["process", "tid", "correlation_id", "start_ns", "python_stack_id"];
        each_batch(recording, &api_calls::TABLE, &columns, |batch| {
            let rows = api_calls::Columns(batch);
            let (processes, threads, starts) = (rows.process(), rows.tid(), rows.start_ns());
            let (ids, python) = (rows.correlation_id(), rows.python_stack_id());
            for row in 0..batch.num_rows() {
                let (process, tid) = (processes.value(row), threads.value(row));
                let own = stacks.table.path(process, python.get(row));
                let is_wanted = self.sightings.contains_key(&process)
                    && (own == Path::EMPTY || self.is_backward(process, Some(tid), own));
                let Some(id) = ids.get(row).filter(|_| is_wanted) else { continue };
                let caller = self.caller_at(process, starts.value(row)).unwrap_or_default();
                let runs = calls.entry((process, tid)).or_default();
                match runs.last_mut() {
                    Some(run) if run.caller == caller && run.last <= id => run.last = id,
                    _ => runs.push(Calls { first: id, last: id, caller }),
                }
            }
        })?;
        calls.values_mut().for_each(|runs| runs.sort_by_key(|run| run.first));
        self.calls = calls;
        Ok(())
    }

    fn caller_at(&self, process: i64, time: i64) -> Option<Path> {
        let seen = self.sightings.get(&process)?;
        let (earlier, later) = seen.split_at(seen.partition_point(|one| one.start <= time));
        let before = earlier.last().filter(|one| time.saturating_sub(one.end) <= REACH_NS);
        let after = later.first().filter(|one| !one.is_beginning);
        let after = after.filter(|one| one.start.saturating_sub(time) <= REACH_NS);
        match (before, after) {
            (Some(before), Some(after)) if before.caller != after.caller && time > before.end => {
                None
            }
            _ => before.or(after).map(|one| one.caller),
        }
    }

    /// Whether a thread that has this Python stack is one of autograd's own.
    pub fn is_backward(&self, process: i64, tid: Option<i64>, own: Path) -> bool {
        tid.is_some_and(|tid| match self.is_autograd.get(&(process, tid)) {
            Some(&is_autograd) => is_autograd,
            None => own == Path::EMPTY && self.callers_by_process.contains_key(&process),
        })
    }

    /// Whether the stack has the call of `backward()` itself.
    pub fn is_in_call(&self, own: Path) -> bool {
        self.caller_of.contains_key(&own)
    }

    /// The stack that called `backward()`, for a launch or allocation by one of autograd's threads.
    /// Empty if it is not known. `time` is on the host.
    pub fn caller(
        &self,
        (process, tid): (i64, Option<i64>),
        correlation_id: Option<i64>,
        time: Option<i64>,
    ) -> Path {
        if !self.sightings.contains_key(&process) {
            let only = self.callers_by_process.get(&process).and_then(BTreeSet::first);
            return only.copied().unwrap_or_default();
        }
        let by_call = || {
            let (runs, id) = (self.calls.get(&(process, tid?))?, correlation_id?);
            let run = runs[..runs.partition_point(|run| run.first <= id)].last()?;
            (id <= run.last).then_some(run.caller)
        };
        by_call().or_else(|| self.caller_at(process, time?)).unwrap_or_default()
    }
}
