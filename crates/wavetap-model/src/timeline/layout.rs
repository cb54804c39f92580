//! Guesses when a light recording's untimed work ran, so that steps and idle time can be estimated.
//!
//! Each piece runs for its estimated length, once it has been launched and its queue is free. Timed work, whole
//! graph launches and the host's waits are fixed points, which keep the error from building up.
//!
//! A recording does not say which queue the host waited for, nor when one queue waited for another. Both are inferred
//! from how long the fixed points were held up.

use foldhash::HashMap;
use wavetap_store::Span;
use wavetap_store::schema::{HostMemory, TransferKind};

use super::{Timeline, Work};
use crate::{duration, median};

/// From a call's start until an idle device starts its work.
const LAUNCH_NS: i64 = 5_000;
const BETWEEN_NS: i64 = 1_000;
/// A wait that lasts this long, or work that starts this much later than it could have, was held up by earlier work.
const HELD_NS: u64 = 50_000;
/// From the end of work until a wait for it returns, where no timed work shows that, and at most.
const USUAL_WAKE_NS: u64 = 5_000;
const LONGEST_WAKE_NS: u64 = 100_000;
/// A backlog of work takes at most this many times as long as its estimate. A longer hold-up has another cause.
const MOST_STRETCH: f64 = 4.0;
/// A wait is taken to be for one of this many queues, which were the last to be used.
const RECENT_QUEUES: usize = 64;

/// With its device.
type Queue = (i64, i64);

#[derive(Clone, Copy)]
enum Scope {
    /// The call is a copy, and waits for itself.
    OwnCopy,
    /// The call is a copy to the host that took long. It may have waited for itself, or only for room in its queue.
    Unknown,
    Queue,
    Device,
}

/// A call in which the host waits for some work.
struct Wait {
    /// The place of the last work that was launched before it, or by it.
    last: usize,
    span: Span,
    scope: Scope,
}

/// What is known of a work's end.
struct Limits {
    /// The run of work that it would end, with no break and no fixed point, if each piece waited for the one launched before.
    backlog: Span,
    /// The host had waited for it by then.
    deadline: i64,
    /// For how long the host's waits that follow its launch were held up.
    host_held: Option<Span>,
}

impl Limits {
    fn backlog_ns(&self) -> f64 {
        duration(self.backlog.0, self.backlog.1).max(1) as f64
    }

    /// If the backlog overran its estimate by as much as it may.
    fn latest_end(&self) -> i64 {
        self.backlog.0.saturating_add((self.backlog_ns() * MOST_STRETCH) as i64)
    }
}

impl Work {
    fn own_queue(&self) -> Queue {
        (self.device, self.queue)
    }
}

impl Timeline {
    pub(super) fn lay_out(&mut self) {
        let (limits, wake_ns) = self.place_early();
        self.settle(&limits, wake_ns);
    }

    /// In order. Waits for events are left out, since an event may follow any work.
    fn waits(&self) -> Vec<Wait> {
        let synchronizing = self.calls.iter().filter(|call| call.synchronizes).filter_map(|call| {
            let name = self.name(call.name);
            let is_for_device = name.contains("Ctx") || name.contains("Device");
            let scope = if is_for_device { Scope::Device } else { Scope::Queue };
            let last = self.first_launched_from(call.start).checked_sub(1)?;
            (!name.contains("Event")).then_some(Wait { last, span: (call.start, call.end), scope })
        });
        let copying = self.works.iter().enumerate().filter_map(|(last, work)| {
            let call = self.call_of(work).filter(|_| work.is_copy(TransferKind::DeviceToHost))?;
            let scope = match work.transfer?.host_memory {
                Some(HostMemory::Pageable) => Scope::OwnCopy,
                _ => (duration(call.start, call.end) >= HELD_NS).then_some(Scope::Unknown)?,
            };
            Some(Wait { last, span: (call.start, call.end), scope })
        });
        let mut waits = Vec::from_iter(copying.chain(synchronizing));
        waits.sort_by_key(|wait| wait.last);
        waits
    }

    /// Starts each work as soon as its own queue allows. Also gives the time that the host takes to wake.
    fn place_early(&mut self) -> (Vec<Limits>, u64) {
        let mut waits = self.waits().into_iter().peekable();
        let mut limits = Vec::<Limits>::with_capacity(self.works.len());
        let (mut last_of_queue, mut recent) = (HashMap::default(), Vec::new());
        let (mut backlog, mut wakes_ns) = ((i64::MIN, i64::MIN), Vec::new());
        for place in 0..self.works.len() {
            let before = last_of_queue.insert(self.works[place].own_queue(), place);
            let free = before.map_or(i64::MIN, |at| self.works[at].end.min(limits[at].deadline));
            let work = &mut self.works[place];
            if work.is_timed {
                backlog = (work.end, work.end);
            } else {
                work.start =
                    work.launched.saturating_add(LAUNCH_NS).max(free.saturating_add(BETWEEN_NS));
                work.end = work.start.saturating_add_unsigned(work.length_ns);
                let its_turn = backlog.1.saturating_add(BETWEEN_NS);
                backlog = if work.start > its_turn {
                    (work.start, work.end)
                } else {
                    (backlog.0, its_turn.saturating_add_unsigned(work.length_ns))
                };
            }
            limits.push(Limits { backlog, deadline: i64::MAX, host_held: None });
            recent.retain(|&at| Some(at) != before);
            recent.insert(0, place);
            recent.truncate(RECENT_QUEUES);

            while let Some(wait) = waits.next_if(|wait| wait.last == place) {
                let (start, end) = wait.span;
                let waited_for = self.waited_for(&wait, &recent, &limits);
                for &at in &waited_for {
                    limits[at].deadline = limits[at].deadline.min(end);
                }
                if duration(start, end) >= HELD_NS {
                    let held = limits[place].host_held.get_or_insert(wait.span);
                    held.1 = held.1.max(end);
                    let timed =
                        waited_for.last().map(|&at| &self.works[at]).filter(|work| work.is_timed);
                    wakes_ns.extend(timed.map(|work| duration(work.end, end)));
                }
                if backlog.1 > end {
                    backlog = (end, end);
                }
            }
        }
        (limits, median(wakes_ns).unwrap_or(USUAL_WAKE_NS).min(LONGEST_WAKE_NS))
    }

    /// A wait is for the queue or the device that would have ended it most nearly on time, which may be one with no work.
    /// `recent` has the last work of each queue, and the result is a part of it, in the order of their ends.
    fn waited_for(&self, wait: &Wait, recent: &[usize], limits: &[Limits]) -> Vec<usize> {
        let is_for_queue = match wait.scope {
            Scope::OwnCopy => return vec![wait.last],
            Scope::Unknown => return Vec::new(),
            Scope::Queue => true,
            Scope::Device => false,
        };
        let group =
            |at: usize| (self.works[at].device, is_for_queue.then_some(self.works[at].queue));
        let (start, end) = wait.span;
        let end_of = |at: usize| self.works[at].end.min(limits[at].deadline);
        let mut running = Vec::from_iter(recent.iter().copied().filter(|&at| end_of(at) > start));
        running.sort_by_key(|&at| (group(at), end_of(at)));
        let error_ns = |group: &[usize]| group.last().map_or(start, |&at| end_of(at)).abs_diff(end);
        // A wait that was held up was for some work, if only for work that outlasted its estimate.
        let may_have_overrun = |&at: &usize| {
            !self.works[at].is_timed
                && limits[at].latest_end().min(limits[at].deadline) >= end
                && running.iter().all(|&other| group(other) != group(at))
        };
        let may_be_for_none = duration(start, end) < HELD_NS || recent.iter().any(may_have_overrun);
        let none = may_be_for_none.then_some(&[][..]);
        let groups = running.chunk_by(|&a, &b| group(a) == group(b)).chain(none);
        groups.min_by_key(|group| error_ns(group)).unwrap_or_default().to_vec()
    }

    /// Has work end later where that explains why something was held up, and earlier where it must have ended sooner.
    fn settle(&mut self, limits: &[Limits], wake_ns: u64) {
        let (mut next_start, mut next_held) = (HashMap::<Queue, i64>::default(), None);
        for (work, limits) in self.works.iter_mut().zip(limits).rev() {
            let next_start = next_start.entry(work.own_queue()).or_insert(i64::MAX);
            let ready = if work.is_timed { work.launched } else { work.start };
            if !work.is_timed {
                let host_held = limits
                    .host_held
                    .map(|(start, end)| (start, end.saturating_sub_unsigned(wake_ns)));
                let (from, to) = limits.backlog;
                let held = host_held.or(next_held).filter(|held| held.0 < to);
                let end =
                    held.map_or(work.end, |held| held.1.min(limits.latest_end()).max(work.end));
                let end = end.min(limits.deadline).min(*next_start);
                // What waiting for other queues cannot explain, the whole backlog has overrun its estimate by.
                let stretch = (duration(from, end) as f64 / limits.backlog_ns()).max(1.0);
                work.start =
                    end.saturating_sub((work.length_ns as f64 * stretch) as i64).max(work.launched);
                work.end = end.max(work.start);
            }
            let was_held = duration(ready, work.start) >= HELD_NS;
            next_held = was_held.then(|| (work.launched, work.start.saturating_sub(BETWEEN_NS)));
            *next_start = work.start;
        }
    }
}
