//! The Python line that a thread was at, during some stretches of time.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;
use wavetap_model::overlap;
use wavetap_store::column::Nullable;
use wavetap_store::schema::{api_calls, host_samples};
use wavetap_store::{Recording, Result, Selection, Span, Spans, merged};

use crate::each_batch;
use crate::python::{Folding, PythonLine, PythonStacks};
use crate::trie::Path;

/// With fewer samples than this, the commonest line is a matter of chance.
const LEAST_SAMPLES: u64 = 3;

#[derive(Clone, PartialEq, Serialize, Debug)]
pub struct TimeAtLine {
    #[serde(flatten)]
    pub line: PythonLine,
    /// The part of the time that was spent there, from 0 to 1.
    pub share: f64,
    /// The innermost frame beneath the line's call that holds most of the line's time.
    pub innermost: Option<String>,
}

/// Reads a recording's Python stacks once, to answer several questions.
pub struct HostLines {
    recording: Recording,
    stacks: PythonStacks,
}

impl HostLines {
    pub fn of(recording: &Recording) -> Result<Self> {
        let recording = recording.whole();
        Ok(Self { stacks: PythonStacks::read(&recording, &Folding::default())?, recording })
    }

    /// The line of a kernel, copy, call or allocation that has this `python_stack_id`.
    pub fn of_stack(&self, process: i64, python_stack_id: i64) -> Option<PythonLine> {
        self.stacks.line(&[self.stacks.table.path(process, Some(python_stack_id))])
    }

    /// Where the thread spent most of `spans`, which may be in any order. Where it was sampled too
    /// seldom, only its time inside API calls is known. `None` if neither tells.
    pub fn during(&self, process: i64, tid: i64, spans: &[Span]) -> Result<Option<TimeAtLine>> {
        let spans = merged(spans.to_vec());
        if spans.is_empty() || self.stacks.table.trie.items().is_empty() {
            return Ok(None);
        }
        let all_ns = overlap(&spans, (i64::MIN, i64::MAX));
        let (mut samples, mut times) = (HashMap::<Path, u64>::default(), HashMap::default());
        each_batch(&self.recording, &host_samples::TABLE, &[], |batch| {
            let rows = host_samples::Columns(batch);
            let (processes, threads, starts) = (rows.process(), rows.tid(), rows.time_ns());
            let (stacks, durations) = (rows.python_stack_id(), rows.duration_ns());
            let is_own =
                |row: &usize| (processes.value(*row), threads.value(*row)) == (process, tid);
            for row in (0..batch.num_rows()).filter(is_own) {
                let (start, duration) = (starts.value(row), durations.get(row));
                let weight = overlap(&spans, (start, start.saturating_add(duration.unwrap_or(1))));
                let weights = if duration.is_some() { &mut times } else { &mut samples };
                *weights.entry(self.stacks.table.path(process, stacks.get(row))).or_default() +=
                    weight;
            }
        })?;
        let sample_count = samples.values().sum();
        if sample_count >= LEAST_SAMPLES {
            return Ok(self.heaviest(samples, sample_count));
        }
        if times.is_empty() {
            times = self.weigh_calls(&self.recording, process, |own, span| {
                (own == tid).then(|| overlap(&spans, span))
            })?;
        }
        Ok(self.heaviest(times, all_ns))
    }

    /// The line that made the weightiest calls. `weights` are by a call's thread and start. `None` if none has a stack.
    pub fn of_calls(
        &self,
        process: i64,
        weights: &HashMap<(i64, i64), u64>,
    ) -> Result<Option<TimeAtLine>> {
        if weights.is_empty() || self.stacks.table.trie.items().is_empty() {
            return Ok(None);
        }
        // They are from a short stretch of what may be a long run, so the rest need not be read.
        let starts = weights.keys().map(|&(_, start)| (start, start.saturating_add(1)));
        let spans = Spans { on_host: merged(starts.collect()), on_device: Vec::new() };
        let calls = self.recording.with_selection(Selection {
            label: Some("some calls".into()),
            by_process: BTreeMap::from([(process, spans)]),
            ..Selection::default()
        });
        let paths = self
            .weigh_calls(&calls, process, |tid, (start, _)| weights.get(&(tid, start)).copied())?;
        Ok(self.heaviest(paths, weights.values().sum()))
    }

    /// `weight` is given each call's thread and span.
    fn weigh_calls(
        &self,
        recording: &Recording,
        process: i64,
        weight: impl Fn(i64, Span) -> Option<u64>,
    ) -> Result<HashMap<Path, u64>> {
        let mut weights = HashMap::default();
        let columns = ["process", "tid", "start_ns", "end_ns", "python_stack_id"];
        each_batch(recording, &api_calls::TABLE, &columns, |batch| {
            let rows = api_calls::Columns(batch);
            let (processes, threads, stacks) = (rows.process(), rows.tid(), rows.python_stack_id());
            let (starts, ends) = (rows.start_ns(), rows.end_ns());
            for row in (0..batch.num_rows()).filter(|&row| processes.value(row) == process) {
                if let Some(weight) =
                    weight(threads.value(row), (starts.value(row), ends.value(row)))
                {
                    *weights
                        .entry(self.stacks.table.path(process, stacks.get(row)))
                        .or_default() += weight;
                }
            }
        })?;
        Ok(weights)
    }

    /// The line is chosen first, since one line may make several calls.
    fn heaviest(&self, weights: HashMap<Path, u64>, all: u64) -> Option<TimeAtLine> {
        type Stacks = Vec<(Path, u64)>;
        let mut lines = BTreeMap::<String, BTreeMap<Option<String>, Stacks>>::new();
        for (path, weight) in weights.into_iter().filter(|(_, weight)| *weight > 0) {
            if let Some(PythonLine { line, call }) = self.stacks.line(&[path]) {
                lines.entry(line).or_default().entry(call).or_default().push((path, weight));
            }
        }
        let of_call = |stacks: &Stacks| stacks.iter().map(|(_, weight)| weight).sum::<u64>();
        let of_line = |calls: &BTreeMap<_, Stacks>| calls.values().map(of_call).sum::<u64>();
        let (line, calls) = lines.into_iter().max_by_key(|(_, calls)| of_line(calls))?;
        let weight = of_line(&calls);
        let (call, stacks) = calls.into_iter().max_by_key(|(_, stacks)| of_call(stacks))?;
        Some(TimeAtLine {
            line: PythonLine { line, call },
            share: (weight as f64 / all as f64).min(1.0),
            innermost: self.innermost(&stacks, (weight / 2 + 1).max(LEAST_SAMPLES)),
        })
    }

    /// `least` is over half of the stacks' weight, so that only one frame at a depth can have it.
    fn innermost(&self, stacks: &[(Path, u64)], least: u64) -> Option<String> {
        let mut weights = HashMap::<_, u64>::default();
        for &(path, weight) in stacks {
            for frame in self.stacks.beneath_call(path).into_iter().enumerate() {
                *weights.entry(frame).or_default() += weight;
            }
        }
        let common = weights.into_iter().filter(|&(_, weight)| weight >= least);
        common.max_by_key(|&((depth, _), _)| depth).map(|((_, frame), _)| self.stacks.label(frame))
    }
}
