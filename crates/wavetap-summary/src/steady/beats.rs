//! Consecutive steps as the host and the device went through them: what each did, and where each
//! waited for the other. `replay` runs this again with one thing changed.

use std::ops::Range;

use foldhash::HashSet;
use wavetap_model::steps::Step;
use wavetap_model::timeline::{Call, Timeline, Work};
use wavetap_model::{duration, overlap};
use wavetap_store::schema::TransferKind;
use wavetap_store::{Span, merged};

/// Work starts within this of its call's end, if the device is free.
const LAUNCH_LATENCY_NS: u64 = 5_000;
/// What a call costs the host, where it also waits and so its length does not say.
const USUAL_CALL_NS: u64 = 10_000;
/// With this much work queued, a slow launch is waiting for room in the queue.
const DEEP_QUEUE: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Compute,
    Collective,
    Copy,
}

/// A kernel or a copy.
pub struct Task<'a> {
    pub work: &'a Work,
    pub class: Class,
    /// From its call's start until the device could start it.
    pub ready_ns: u64,
    /// For how long the device then stayed idle.
    pub lag_ns: u64,
    /// The time that it adds to the device's: compute hides collectives, and both hide copies.
    pub cost_ns: u64,
    /// The part of that in which managed memory was faulting.
    pub faulting_ns: u64,
}

#[derive(Clone, Copy)]
pub struct Wait {
    /// How many of the tasks had to be done.
    pub tasks: usize,
    /// From then until the host went on.
    pub wake_ns: u64,
}

/// A call, with the host's own time before it.
pub struct Beat<'a> {
    /// `None` for work whose call is unknown, and for the last beat, which ends the steps.
    pub call: Option<&'a Call>,
    pub start: i64,
    pub before_ns: u64,
    /// The time before it was a wait for the device that no recorded call shows.
    pub hidden_wait: Option<Wait>,
    pub call_ns: u64,
    pub tasks: Range<usize>,
    pub wait: Option<Wait>,
}

/// A time in which the device did nothing.
pub struct Gap {
    pub span: Span,
    /// The task that ended it.
    pub next: Option<usize>,
}

pub struct Beats<'a> {
    pub steps: &'a [&'a Step],
    pub on_host: Span,
    pub on_device: Span,
    pub tasks: Vec<Task<'a>>,
    pub beats: Vec<Beat<'a>>,
    pub gaps: Vec<Gap>,
}

impl<'a> Beats<'a> {
    /// `steps` follow one another. `is_collective` is indexed by name.
    pub fn new(timeline: &'a Timeline, steps: &'a [&'a Step], is_collective: &[bool]) -> Self {
        let (first, last) = (steps[0], steps[steps.len() - 1]);
        let tasks = timeline.works[first.works.start..last.works.end].iter().map(|work| {
            let class = match work.transfer {
                Some(_) => Class::Copy,
                None if is_collective[work.name as usize] => Class::Collective,
                None => Class::Compute,
            };
            let in_call = timeline.call_of(work).map_or(0, |call| duration(call.start, call.end));
            let ready_ns =
                duration(work.launched, work.start).min(in_call.saturating_add(LAUNCH_LATENCY_NS));
            Task { work, class, ready_ns, lag_ns: 0, cost_ns: 0, faulting_ns: 0 }
        });
        let mut beats = Self {
            steps,
            on_host: (first.host_start, last.host_end),
            on_device: (first.start, last.end),
            tasks: tasks.collect(),
            beats: Vec::new(),
            gaps: Vec::new(),
        };
        let drained = beats.drained();
        let waits_visibly = beats.follow_host(timeline, &drained);
        let keeps_pace =
            duration(first.host_start, last.host_end) >= duration(first.start, last.end) / 10 * 9;
        if !waits_visibly && keeps_pace {
            beats.find_hidden_waits(&drained);
        }
        beats.follow_device(&timeline.migrations);
        beats
    }

    /// When each beat in which the host waits for the device starts.
    pub fn wait_starts(&self) -> Vec<i64> {
        let waiting = self.beats.iter().filter(|beat| beat.wait.or(beat.hidden_wait).is_some());
        waiting.map(|beat| beat.start).collect()
    }

    /// The times in which the device had nothing to do, in order.
    pub fn starved(&self) -> Vec<Span> {
        let lag_ns = |gap: &Gap| gap.next.map_or(0, |task| self.tasks[task].lag_ns);
        let starved = |gap: &Gap| (gap.span.0, gap.span.1.saturating_sub_unsigned(lag_ns(gap)));
        self.gaps.iter().map(starved).collect()
    }

    /// When the device had done each number of the tasks, from none on.
    fn drained(&self) -> Vec<i64> {
        let ends = self.tasks.iter().scan(self.on_device.0, |done, task| {
            *done = task.work.end.max(*done);
            Some(*done)
        });
        std::iter::once(self.on_device.0).chain(ends).collect()
    }

    /// The calls of the threads that launch, each with its tasks.
    fn calls(&self, timeline: &'a Timeline) -> Vec<(Option<&'a Call>, i64, Range<usize>)> {
        let mut threads = HashSet::default();
        let (mut launches, mut next) = (Vec::new(), 0);
        for alike in self.tasks.chunk_by(|a, b| a.work.call.is_some() && a.work.call == b.work.call)
        {
            let call = timeline.call_of(alike[0].work);
            threads.extend(call.map(|call| call.thread));
            launches.push((call, alike[0].work.launched, next..next + alike.len()));
            next += alike.len();
        }
        let from = timeline.calls.partition_point(|call| call.start < self.on_host.0);
        let calls = timeline.calls[from..].iter().take_while(|call| call.start < self.on_host.1);
        let mut calls = calls.filter(|call| threads.contains(&call.thread)).peekable();
        let (mut all, mut busy_until) = (Vec::with_capacity(launches.len() + 1), i64::MIN);
        for (call, start, tasks) in launches.into_iter().chain([(None, self.on_host.1, next..next)])
        {
            while let Some(other) = calls.next_if(|other| other.start < start) {
                // One that outlasts the next launch held up only its own thread.
                if other.start >= busy_until && other.end <= start && other.end > busy_until {
                    all.push((Some(other), other.start, tasks.start..tasks.start));
                    busy_until = other.end;
                }
            }
            busy_until = busy_until.max(call.map_or(start, |call| call.end));
            all.push((call, start, tasks));
        }
        all
    }

    /// Returns whether the host is seen to wait for the device in most steps.
    fn follow_host(&mut self, timeline: &'a Timeline, drained: &[i64]) -> bool {
        let (mut now, mut waits, mut done) = (self.on_host.0, 0, 0);
        for (call, start, tasks) in self.calls(timeline) {
            let end = call.map_or(start, |call| call.end).max(now);
            let mut call_ns = duration(start.max(now), end);
            done += drained[done + 1..=tasks.end].iter().take_while(|&&time| time <= end).count();
            let own = &self.tasks[tasks.clone()];
            let reads_back = done == tasks.end
                && own.iter().any(|task| task.work.is_copy(TransferKind::DeviceToHost));
            let copies = own.iter().all(|task| task.class == Class::Copy);
            let outlasts_queue =
                done >= tasks.start && drained[tasks.start] > start && call_ns > 5 * USUAL_CALL_NS;
            let mut wait = None;
            if call.is_some_and(|call| call.synchronizes)
                || (own.len() == 1 && reads_back)
                || (copies && outlasts_queue)
            {
                let spent = if own.is_empty() { 0 } else { call_ns.min(USUAL_CALL_NS) };
                let woken = drained[done].max(start.max(now).saturating_add_unsigned(spent));
                (call_ns, wait) =
                    (spent, Some(Wait { tasks: done, wake_ns: duration(woken, end) }));
                waits += 1;
            } else if !own.is_empty()
                && tasks.start.saturating_sub(done) >= DEEP_QUEUE.max(2 * own.len())
                && call_ns > 2 * USUAL_CALL_NS
            {
                call_ns = USUAL_CALL_NS;
                waits += 1;
            }
            for task in &mut self.tasks[tasks.clone()] {
                task.ready_ns = task
                    .ready_ns
                    .min(call_ns + wait.map_or(0, |wait: Wait| wait.wake_ns) + LAUNCH_LATENCY_NS);
            }
            let before_ns = duration(now, start);
            self.beats.push(Beat {
                call,
                start,
                before_ns,
                hidden_wait: None,
                call_ns,
                tasks,
                wait,
            });
            now = end;
        }
        waits * 2 >= self.steps.len()
    }

    /// A host that keeps pace with a busy device is waiting for it somehow, as JAX does on a future.
    fn find_hidden_waits(&mut self, drained: &[i64]) {
        for beat in self.beats.iter_mut().filter(|beat| beat.before_ns > 10 * USUAL_CALL_NS) {
            let launched = &drained[..=beat.tasks.start];
            if duration(launched[beat.tasks.start], beat.start) <= beat.before_ns / 4 {
                let done = launched.partition_point(|&time| time <= beat.start).saturating_sub(1);
                let wake_ns =
                    if done == beat.tasks.start { duration(launched[done], beat.start) } else { 0 };
                beat.hidden_wait = Some(Wait { tasks: done, wake_ns });
            }
        }
    }

    fn follow_device(&mut self, migrations: &[Span]) {
        let (first, last) = self.on_device;
        let mut order = Vec::from_iter(0..self.tasks.len());
        order.sort_by_key(|&at| self.tasks[at].work.start);
        let clipped = |work: &Work| (work.start.clamp(first, last), work.end.clamp(first, last));
        let mut hiding = Vec::new();
        for class in [Class::Compute, Class::Collective, Class::Copy] {
            let (mut covered, mut own) = (first, Vec::new());
            for &at in &order {
                let task = &mut self.tasks[at];
                if task.class != class {
                    continue;
                }
                let (start, end) = clipped(task.work);
                let part = (start.max(covered), end.max(covered));
                task.cost_ns = duration(part.0, part.1) - overlap(&hiding, part);
                task.faulting_ns = overlap(migrations, part).min(task.cost_ns);
                covered = part.1;
                own.push(part);
            }
            if !own.is_empty() {
                own.append(&mut hiding);
                hiding = merged(own);
            }
        }
        let mut covered = first;
        for at in order {
            let task = &mut self.tasks[at];
            let (start, end) = clipped(task.work);
            if start > covered {
                let ready = task.work.launched.saturating_add_unsigned(task.ready_ns);
                task.lag_ns = duration(
                    if task.work.call.is_some() { covered.max(ready) } else { covered },
                    start,
                );
                self.gaps.push(Gap { span: (covered, start), next: Some(at) });
            }
            covered = covered.max(end);
        }
        self.gaps.extend((covered < last).then_some(Gap { span: (covered, last), next: None }));
    }
}
