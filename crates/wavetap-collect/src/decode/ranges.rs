//! Pairs the starts and ends of ranges, thread by thread.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;
use wavetap_store::attribution::{Attribution, MOST_SURROUNDING, Stacks};
use wavetap_store::schema::{RangeKind, ranges};
use wavetap_wire::record::{NAME_SLOTS, Pop, Push, RangeEnd, RangeStart};

use super::definitions::Label;
use super::history::{History, surrounding};
use super::limits::Overruns;
use super::windows::Windows;
use crate::host_clock::HostClock;
use crate::output::Rows;

/// An ended thread's history is kept this long, for its calls that a vendor has yet to deliver.
const ENDED_THREAD_NS: i64 = 60_000_000_000;
const MOST_ENDED_THREADS: usize = 4096;
/// Past this many open ranges, pushed by a thread or started in a process, the older half are written with no end.
const MOST_PUSHED: usize = 16 << 10;
const MOST_STARTED: usize = 256 << 10;
pub const TOO_MANY_OPEN: &str = "they have no end, since more than 16,384 were open at once on one thread, or \
    262,144 in the process. Check that the program ends each range that it begins";

/// A range that has begun.
#[derive(Clone)]
pub struct Open {
    pub id: i64,
    pub label: Rc<Label>,
    depth: u32,
    pub start_ns: i64,
    /// For a range that any thread may end: its end, once that is known.
    pub end_ns: Option<Rc<Cell<Option<i64>>>>,
}

impl Open {
    pub fn had_ended_by(&self, ns: i64) -> bool {
        self.end_ns.as_ref().and_then(|end| end.get()).is_some_and(|end| end <= ns)
    }
}

#[derive(Default)]
struct ThreadState {
    pushed: Vec<Open>,
    /// How many more are open, below those, and have been written already.
    written_early: usize,
    /// Ranges begun here with a start, some of which may have ended.
    started: Vec<Open>,
    slots: Vec<Option<Rc<Label>>>,
    last_stamp: u64,
    changed_since_call: bool,
    history: History,
    ended: bool,
}

#[derive(Default)]
struct ProcessState {
    process: i64,
    last_id: i64,
    /// By the agent's id, with the thread that began each.
    started: HashMap<u64, (u32, Open)>,
    /// Ends that were read before their starts, in this sweep and in the last.
    early_ends: [HashMap<u64, i64>; 2],
    /// The highest of the agent's ids among the started ranges that were written while still open.
    last_written_early: Option<u64>,
    /// Ends that came for such ranges.
    lost_ends: u64,
    stacks: Stacks,
    just_ended: Vec<u32>,
    overruns: Overruns,
}

pub struct Ranges {
    threads: HashMap<u32, ThreadState>,
    ended: VecDeque<(i64, u32)>,
    state: ProcessState,
}

impl Ranges {
    pub fn new(process: i64) -> Self {
        Self {
            threads: HashMap::default(),
            ended: VecDeque::new(),
            state: ProcessState { process, ..Default::default() },
        }
    }

    pub fn thread<'a>(
        &'a mut self,
        tid: u32,
        clock: &'a HostClock,
        windows: &'a mut Windows,
    ) -> Thread<'a> {
        let thread = self.threads.entry(tid).or_default();
        thread.ended = false;
        Thread { tid, clock, windows, thread, process: &mut self.state }
    }

    /// The ranges around a call that began on `tid` at `ns`.
    pub fn attribution(&mut self, tid: u32, ns: i64) -> Option<Attribution> {
        self.threads.get(&tid)?.history.at(ns, &mut self.state.stacks)
    }

    /// The agent's id for its Python stack, or 0.
    pub fn python_stack(&self, tid: u32, ns: i64) -> u32 {
        self.threads.get(&tid).map_or(0, |thread| thread.history.python_stack_at(ns))
    }

    pub fn stacks(&mut self) -> &mut Stacks {
        &mut self.state.stacks
    }

    pub fn take_lost_ends(&mut self) -> u64 {
        std::mem::take(&mut self.state.lost_ends)
    }

    pub fn end_sweep(&mut self, now_ns: i64) {
        self.state.early_ends.swap(0, 1);
        self.state.early_ends[0].clear();
        self.ended.extend(self.state.just_ended.drain(..).map(|tid| (now_ns, tid)));
        while let Some(&(ended_ns, tid)) = self.ended.front() {
            if now_ns - ended_ns < ENDED_THREAD_NS && self.ended.len() <= MOST_ENDED_THREADS {
                break;
            }
            self.ended.pop_front();
            if self.threads.get(&tid).is_some_and(|thread| thread.ended) {
                self.threads.remove(&tid);
            }
        }
    }

    /// Writes the ranges that have not ended.
    pub fn write_open(&self, windows: &Windows, rows: &mut Rows) {
        let mut open: Vec<_> = open_ranges(&self.threads, &self.state.started).collect();
        open.retain(|(_, range, _)| windows.overlap(range.start_ns, i64::MAX));
        open.sort_unstable_by_key(|(_, range, _)| range.id);
        open.into_iter()
            .for_each(|(tid, range, kind)| self.state.write(tid, range, kind, None, rows));
    }

    /// Describes a range that has passed its limit since this was last asked.
    pub fn take_overrun(&mut self, now_ns: i64) -> Option<String> {
        for (_, range, _) in open_ranges(&self.threads, &self.state.started) {
            self.state.overruns.check_open(range, now_ns);
        }
        self.state.overruns.untaken.take()
    }
}

/// Each with its thread and kind.
fn open_ranges<'a>(
    threads: &'a HashMap<u32, ThreadState>,
    started: &'a HashMap<u64, (u32, Open)>,
) -> impl Iterator<Item = (u32, &'a Open, RangeKind)> {
    let pushed = threads
        .iter()
        .flat_map(|(tid, thread)| thread.pushed.iter().map(|range| (*tid, range, RangeKind::Push)));
    pushed.chain(started.values().map(|(tid, range)| (*tid, range, RangeKind::Start)))
}

impl ProcessState {
    #[inline(always)]
    fn write(&self, tid: u32, range: &Open, kind: RangeKind, end_ns: Option<i64>, rows: &mut Rows) {
        rows.ranges.push(ranges::Row {
            process: self.process,
            tid: tid.into(),
            name: &range.label.name,
            depth: range.depth.into(),
            start_ns: range.start_ns,
            end_ns: end_ns.map(|end_ns| end_ns.max(range.start_ns)),
            range_id: range.id,
            kind: kind.into(),
            domain: range.label.domain.as_deref(),
        });
    }
}

/// One thread's ranges, while its records are being read. `None` means a record that cannot be right.
pub struct Thread<'a> {
    pub tid: u32,
    clock: &'a HostClock,
    pub windows: &'a mut Windows,
    thread: &'a mut ThreadState,
    process: &'a mut ProcessState,
}

impl Thread<'_> {
    #[inline(always)]
    fn write_ended(
        &mut self,
        tid: u32,
        range: &Open,
        kind: RangeKind,
        end_ns: i64,
        rows: &mut Rows,
    ) {
        if let Some(limit_ns) = range.label.limit_ns {
            self.process.overruns.ended(range, limit_ns, end_ns);
        }
        if self.windows.overlap(range.start_ns, end_ns) {
            self.process.write(tid, range, kind, Some(end_ns), rows);
        }
    }

    fn end_started(&mut self, tid: u32, range: &Open, end_ns: i64, rows: &mut Rows) {
        range.end_ns.iter().for_each(|end| end.set(Some(end_ns)));
        self.write_ended(tid, range, RangeKind::Start, end_ns, rows);
    }

    #[inline(always)]
    fn open(&mut self, label: Rc<Label>, depth: u32, stamp: u64) -> Open {
        self.process.last_id += 1;
        Open {
            id: self.process.last_id,
            label,
            depth,
            start_ns: self.clock.ns(stamp),
            end_ns: None,
        }
    }

    #[inline(always)]
    fn next_depth(&self, domain: u32) -> u32 {
        let parent = self.thread.pushed.iter().rev().find(|range| range.label.domain_id == domain);
        parent.map_or(0, |parent| parent.depth.saturating_add(1))
    }

    #[inline(always)]
    fn enter(&mut self, label: Rc<Label>, depth: u32, stamp: u64, rows: &mut Rows) {
        if self.thread.pushed.len() == MOST_PUSHED {
            self.write_oldest_pushed(rows);
        }
        let range = self.open(label, depth, stamp);
        self.thread.pushed.push(range);
        (self.thread.last_stamp, self.thread.changed_since_call) = (stamp, true);
    }

    #[cold]
    fn write_oldest_pushed(&mut self, rows: &mut Rows) {
        self.thread.written_early += MOST_PUSHED / 2;
        let oldest = self.thread.pushed.drain(..MOST_PUSHED / 2);
        for range in oldest.filter(|range| self.windows.overlap(range.start_ns, i64::MAX)) {
            self.process.write(self.tid, &range, RangeKind::Push, None, rows);
        }
    }

    #[cold]
    fn write_oldest_started(&mut self, rows: &mut Rows) {
        let mut ids = Vec::from_iter(self.process.started.keys().copied());
        ids.sort_unstable();
        for id in ids.into_iter().take(MOST_STARTED / 2) {
            let oldest = self.process.started.remove(&id);
            if let Some((tid, range)) =
                oldest.filter(|(_, range)| self.windows.overlap(range.start_ns, i64::MAX))
            {
                self.process.write(tid, &range, RangeKind::Start, None, rows);
            }
            self.process.last_written_early = Some(id);
        }
    }

    /// For a pop that finds no range.
    #[cold]
    fn leave_written(&mut self, stamp: u64) -> Option<()> {
        self.thread.written_early = self.thread.written_early.checked_sub(1)?;
        self.thread.last_stamp = stamp;
        self.process.lost_ends += 1;
        Some(())
    }

    #[inline(always)]
    fn leave(&mut self, range: Open, stamp: u64, rows: &mut Rows) {
        self.write_ended(self.tid, &range, RangeKind::Push, self.clock.ns(stamp), rows);
        (self.thread.last_stamp, self.thread.changed_since_call) = (stamp, true);
    }

    pub fn push(&mut self, push: Push, label: Rc<Label>, rows: &mut Rows) {
        self.thread.slots.resize(NAME_SLOTS, None);
        if let Some(slot) = self.thread.slots.get_mut(push.slot as usize) {
            *slot = Some(label.clone());
        }
        self.enter(label, push.depth, push.stamp, rows);
    }

    #[inline(always)]
    pub fn push_slot(&mut self, slot: usize, ticks: u64, rows: &mut Rows) -> Option<()> {
        let label = self.thread.slots.get(slot)?.clone()?;
        let depth = self.next_depth(label.domain_id);
        self.enter(label, depth, self.thread.last_stamp.wrapping_add(ticks), rows);
        Some(())
    }

    pub fn pop(&mut self, pop: Pop, rows: &mut Rows) -> Option<()> {
        let position = self
            .thread
            .pushed
            .iter()
            .rposition(|range| u64::from(range.label.domain_id) == pop.domain);
        let Some(position) = position else { return self.leave_written(pop.stamp) };
        let range = self.thread.pushed.remove(position);
        self.leave(range, pop.stamp, rows);
        Some(())
    }

    #[inline(always)]
    pub fn pop_latest(&mut self, ticks: u64, rows: &mut Rows) -> Option<()> {
        let stamp = self.thread.last_stamp.wrapping_add(ticks);
        let Some(range) = self.thread.pushed.pop() else { return self.leave_written(stamp) };
        self.leave(range, stamp, rows);
        Some(())
    }

    pub fn start(&mut self, start: RangeStart, label: Rc<Label>, rows: &mut Rows) {
        if self.process.started.len() == MOST_STARTED {
            self.write_oldest_started(rows);
        }
        let range = Open { end_ns: Some(Rc::default()), ..self.open(label, 0, start.stamp) };
        match self.process.early_ends.iter_mut().find_map(|ends| ends.remove(&start.id)) {
            Some(end_ns) => self.end_started(self.tid, &range, end_ns, rows),
            None => _ = self.process.started.insert(start.id, (self.tid, range.clone())),
        }
        // Only when the list would grow, so that many open ranges do not make this quadratic.
        let started = &mut self.thread.started;
        if started.len() == started.capacity() {
            started.retain(|earlier| !earlier.had_ended_by(range.start_ns));
            started.drain(..started.len().saturating_sub(MOST_PUSHED));
            started.reserve(started.len());
        }
        started.push(range);
        self.thread.changed_since_call = true;
    }

    pub fn end(&mut self, end: RangeEnd, rows: &mut Rows) {
        let end_ns = self.clock.ns(end.stamp);
        match self.process.started.remove(&end.id) {
            Some((tid, range)) => self.end_started(tid, &range, end_ns, rows),
            None if Some(end.id) <= self.process.last_written_early => self.process.lost_ends += 1,
            None => _ = self.process.early_ends[0].insert(end.id, end_ns),
        }
    }

    pub fn mark(&mut self, stamp: u64, label: Rc<Label>, rows: &mut Rows) {
        let depth = self.next_depth(label.domain_id);
        let mark = self.open(label, depth, stamp);
        self.write_ended(self.tid, &mark, RangeKind::Mark, mark.start_ns, rows);
    }

    /// Remembers which ranges are open, for a call that begins at `ns`.
    pub fn note_call(&mut self, ns: i64) {
        if std::mem::take(&mut self.thread.changed_since_call) {
            let ThreadState { pushed, started, history, .. } = self.thread;
            history.add(ns, pushed, started, &mut self.process.stacks);
        }
    }

    pub fn note_python_stack(&mut self, ns: i64, stack: u32) {
        self.thread.history.add_python_stack(ns, stack);
    }

    pub fn attribution(&mut self, ns: i64) -> Option<Attribution> {
        self.thread.history.at(ns, &mut self.process.stacks)
    }

    /// For a call of this thread's own.
    pub fn python_stack(&self, ns: i64) -> u32 {
        self.thread.history.python_stack_at(ns)
    }

    /// The open ranges that were pushed at or after `ns`.
    pub fn pushed_since(&mut self, ns: i64) -> Option<Attribution> {
        let pushed =
            &self.thread.pushed[self.thread.pushed.len().saturating_sub(MOST_SURROUNDING)..];
        self.process
            .stacks
            .attribute(pushed.iter().filter(|range| range.start_ns >= ns).map(surrounding))
    }

    /// The thread has ended. Another may be given its id.
    pub fn close(&mut self, stamp: u64, rows: &mut Rows) {
        self.thread
            .pushed
            .iter()
            .rev()
            .filter(|range| self.windows.overlap(range.start_ns, self.clock.ns(stamp)))
            .for_each(|range| self.process.write(self.tid, range, RangeKind::Push, None, rows));
        let mut history = std::mem::take(&mut self.thread.history);
        history.end(self.clock.ns(stamp));
        *self.thread = ThreadState { history, ended: true, ..Default::default() };
        self.process.just_ended.push(self.tid);
    }
}
