//! Joins work to the call that made it, and the call to the ranges that were open around it.

use std::cell::Cell;

use foldhash::HashMap;
use wavetap_base::search;
use wavetap_store::attribution::{MOST_SURROUNDING, Stacks, Surrounding};

use super::{Allocation, Call, List, Name, ProcessIndex, Range, RangeKind, Trace, Work};
use crate::{Result, Sink};

type Calls = List<Call, 1>;

/// The `tid`, `range_id` and `stack_id` of a kernel or copy.
#[derive(Default, Clone, Copy)]
pub struct Origin {
    pub tid: Option<i64>,
    pub range_id: Option<i64>,
    pub stack_id: Option<i64>,
    /// When its call began.
    pub launched: Option<i64>,
}

pub struct Origins {
    /// The positions of the calls that have a correlation id, in order of that.
    calls_by_id: Vec<u32>,
    /// Where the last search of those ended.
    last_place: Cell<usize>,
    /// For each call, its innermost range and its stack, or 0.
    surroundings: Vec<[u32; 2]>,
    /// For each allocation, its stack, or 0.
    allocation_stacks: Vec<u32>,
    /// Whether the trace has the call of any work.
    pub has_launches: bool,
}

/// The id of the range at this position.
pub fn range_id(position: usize) -> i64 {
    position as i64 + 1
}

impl Origins {
    /// Writes `range_stacks`. Calls and ranges must be in order of their starts, outer ones first.
    pub fn of(trace: &Trace, process_ids: &[i64], sink: &mut Sink) -> Result<Self> {
        let calls = &trace.calls;
        let identified = (0..).zip(calls.iter()).filter(|(_, call)| call.correlation_id.is_some());
        let mut calls_by_id: Vec<u32> = identified.map(|(position, _)| position).collect();
        calls_by_id.sort_by_key(|&position| key(&calls.get(position as usize)));
        let surroundings = vec![[0; 2]; calls.len()];
        let mut this = Self {
            calls_by_id,
            last_place: Cell::new(0),
            surroundings,
            allocation_stacks: vec![0; trace.allocations.len()],
            has_launches: false,
        };

        let mut made_work = vec![false; calls.len()];
        trace
            .work()
            .filter_map(|work| this.call_of(calls, &work))
            .for_each(|call| made_work[call] = true);

        let mut sweep = Sweep::new(trace, process_ids);
        for (position, call) in calls.iter().enumerate().filter(|(at, _)| made_work[*at]) {
            this.has_launches = true;
            // Zeroes that are never written take no memory.
            match sweep.at(call.process, call.tid, call.span.start, sink)? {
                [0, 0] => {}
                around => this.surroundings[position] = around,
            }
        }

        sweep.rewind();
        let mut order = Vec::from_iter(0..trace.allocations.len() as u32);
        order.sort_by_key(|&position| trace.allocations.span(position as usize).start);
        for position in order.into_iter().map(|position| position as usize) {
            let Allocation { process, tid: Some(tid), span, .. } = trace.allocations.get(position)
            else {
                continue;
            };
            this.allocation_stacks[position] = sweep.at(process, tid, span.start, sink)?[1];
        }
        Ok(this)
    }

    /// The `stack_id` of the allocation at this position.
    pub fn allocation_stack(&self, position: usize) -> Option<i64> {
        Some(self.allocation_stacks[position].into()).filter(|&id| id > 0)
    }

    /// Of nested calls that share an id, the outer.
    fn call_of(&self, calls: &Calls, work: &Work) -> Option<usize> {
        let wanted = (work.process, Some(work.correlation_id?));
        let key_at = |&at: &u32| key(&calls.get(at as usize));
        let place = search::from_last(&self.calls_by_id, self.last_place.get(), wanted, key_at);
        self.last_place.set(place);
        let position = *self.calls_by_id.get(place)? as usize;
        let call = &calls.get(position);
        // Another thread's call with this id is of another run.
        (key(call) == wanted && work.tid.is_none_or(|tid| tid == call.tid)).then_some(position)
    }

    pub fn origin(&self, calls: &Calls, work: &Work) -> Origin {
        let Some(call) = self.call_of(calls, work) else {
            return Origin { tid: work.tid, ..Origin::default() };
        };
        let [range_id, stack_id] = self.surroundings[call].map(|id| (id > 0).then_some(id.into()));
        let Call { tid, span, .. } = calls.get(call);
        Origin { tid: Some(tid), range_id, stack_id, launched: Some(span.start) }
    }
}

/// Finds the ranges that are open on a thread, at times that never go back.
struct Sweep<'a> {
    trace: &'a Trace,
    process_ids: &'a [i64],
    next_range: usize,
    open: HashMap<(ProcessIndex, i64), Vec<u32>>,
    /// For each process.
    stacks: Vec<Stacks>,
    last_stack: i64,
}

impl<'a> Sweep<'a> {
    fn new(trace: &'a Trace, process_ids: &'a [i64]) -> Self {
        let stacks = Vec::from_iter(process_ids.iter().map(|_| Stacks::default()));
        Self { trace, process_ids, next_range: 0, open: HashMap::default(), stacks, last_stack: 0 }
    }

    /// Goes back to the start. Stacks keep their ids.
    fn rewind(&mut self) {
        self.next_range = 0;
        self.open.clear();
    }

    /// The innermost range and the stack, or 0.
    fn at(
        &mut self,
        process: ProcessIndex,
        tid: i64,
        now: i64,
        sink: &mut Sink,
    ) -> Result<[u32; 2]> {
        let Trace { ranges, names, .. } = self.trace;
        while self.next_range < ranges.len() && ranges.span(self.next_range).start <= now {
            if ranges.span(self.next_range).end > now {
                let Range { process, tid, .. } = ranges.get(self.next_range);
                self.open.entry((process, tid)).or_default().push(self.next_range as u32);
            }
            self.next_range += 1;
        }
        let Some(open) = self.open.get_mut(&(process, tid)) else { return Ok([0; 2]) };
        let around = still_open(open, ranges, now).iter().map(|&position| {
            let Range { name, domain, .. } = ranges.get(position as usize);
            let domain = domain.map(|domain| &names[domain]);
            Surrounding { id: range_id(position as usize), domain, name: &names[name] }
        });
        let Some(found) = self.stacks[process as usize].attribute(around) else {
            return Ok([0; 2]);
        };
        let process = self.process_ids[process as usize];
        let stack = sink.add_stack(&found.stack, process, &mut self.last_stack)?;
        Ok([found.range_id as u32, stack as u32])
    }
}

fn key(call: &Call) -> (ProcessIndex, Option<i64>) {
    (call.process, call.correlation_id)
}

/// Drops the ranges that have ended from the end of `open`, and gives the innermost of the rest.
fn still_open<'a>(open: &'a mut Vec<u32>, ranges: &List<Range, 0>, now: i64) -> &'a [u32] {
    loop {
        let (length, first) = (open.len(), open.len().saturating_sub(MOST_SURROUNDING));
        open.extract_if(first.., |range| ranges.span(*range as usize).end <= now).for_each(drop);
        if open.len() == length || first == 0 {
            return &open[first..];
        }
    }
}

/// The `depth` of each range. They must come in order of their starts, outer ones first.
#[derive(Default)]
pub struct Depths {
    ends: HashMap<(ProcessIndex, i64, Option<Name>), Vec<i64>>,
}

impl Depths {
    pub fn of(&mut self, range: &Range) -> i64 {
        if range.kind == RangeKind::Start {
            return 0;
        }
        let ends = self.ends.entry((range.process, range.tid, range.domain)).or_default();
        // A range of no length at the very end of another is still inside it.
        while ends.pop_if(|end| *end <= range.span.start && *end < range.span.end).is_some() {}
        let depth = ends.len() as i64;
        if range.span.end > range.span.start {
            ends.push(range.span.end);
        }
        depth
    }
}
