//! Makes Python stacks, and what each thread was doing, out of a trace of every Python call.

use std::collections::BTreeMap;

use foldhash::HashMap;
use wavetap_store::schema::{host_samples, python_frames};

use super::write::Placing;
use super::{Name, ProcessIndex, Range, Trace};
use crate::{Result, Sink};

/// The domain of ranges that are calls of Python functions.
pub const PYTHON_DOMAIN: &str = "python_function";
/// Deeper frames are left out, since each stack repeats the rows of the one around it.
const MOST_FRAMES: usize = 256;

#[derive(Default)]
struct Thread {
    /// The calls that are under way: each one's function, its end, and the stack that it tops.
    open: Vec<(Name, i64, i64)>,
    /// When the stack changed, and to which. In order, with one for each time.
    changes: Vec<(i64, Option<i64>)>,
}

impl Thread {
    fn stack(&self) -> Option<i64> {
        self.open.last().map(|&(.., stack)| stack)
    }

    fn note_change(&mut self, time: i64) {
        self.changes.pop_if(|(last, _)| *last == time);
        self.changes.push((time, self.stack()));
    }

    fn return_until(&mut self, time: i64) {
        while let Some((_, end, _)) = self.open.pop_if(|(_, end, _)| *end <= time) {
            self.note_change(end);
        }
    }
}

#[derive(Default)]
pub struct PythonStacks(BTreeMap<(ProcessIndex, i64), Thread>);

/// The file, line and function of `torch/nn/functional.py(2914): layer_norm`. Built-in functions
/// and modules have other forms, and are no frames.
fn frame(name: &str) -> Option<(&str, i64, &str)> {
    let (place, function) = name.rsplit_once("): ")?;
    let (file, line) = place.rsplit_once('(')?;
    Some((file, line.parse().ok()?, function))
}

impl PythonStacks {
    /// Writes `python_frames` and `host_samples`. Ranges must be in order of their starts.
    pub(super) fn write(trace: &Trace, placing: &Placing, sink: &mut Sink) -> Result<Self> {
        let (mut this, names) = (Self::default(), &trace.names);
        let Some(domain) = names.find(PYTHON_DOMAIN) else { return Ok(this) };
        let mut ids = HashMap::<(ProcessIndex, Option<i64>, Name), i64>::default();
        let calls = trace.ranges.iter().filter(|range| range.domain == Some(domain));
        for Range { process, tid, name, span, .. } in calls {
            let thread = this.0.entry((process, tid)).or_default();
            thread.return_until(span.start);
            if thread.open.len() == MOST_FRAMES || frame(&names[name]).is_none() {
                continue;
            }
            let new_id = ids.len() as i64 + 1;
            let id = *ids.entry((process, thread.stack(), name)).or_insert(new_id);
            // Times are rounded, so a call may seem to outlast its caller.
            let end = thread.open.last().map_or(span.end, |&(_, outer, _)| outer.min(span.end));
            thread.open.push((name, end, id));
            thread.note_change(span.start);
            if id != new_id {
                continue;
            }
            let frames = thread.open.iter().filter_map(|&(name, ..)| frame(&names[name]));
            for (position, (file, line, function)) in (0..).zip(frames) {
                sink.push(python_frames::Row {
                    process: placing.process(process),
                    python_stack_id: id,
                    position,
                    function,
                    file,
                    line: Some(line),
                })?;
            }
        }
        for (&(process, tid), thread) in &mut this.0 {
            // A call that never returned has no end to count up to.
            thread.return_until(i64::MAX - 1);
            for pair in thread.changes.windows(2).filter(|pair| pair[0].1.is_some()) {
                sink.push(host_samples::Row {
                    process: placing.process(process),
                    tid,
                    time_ns: placing.time(pair[0].0),
                    python_stack_id: pair[0].1,
                    duration_ns: Some(pair[1].0.saturating_sub(pair[0].0)),
                })?;
            }
        }
        Ok(this)
    }

    /// A thread's `python_stack_id` at one of the trace's own times.
    pub fn at(&self, process: ProcessIndex, tid: Option<i64>, time: Option<i64>) -> Option<i64> {
        let (changes, time) = (&self.0.get(&(process, tid?))?.changes, time?);
        changes[..changes.partition_point(|&(changed, _)| changed <= time)].last()?.1
    }
}
