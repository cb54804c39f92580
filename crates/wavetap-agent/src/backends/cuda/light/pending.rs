//! Work that is between events, until its times have been read and sent.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use wavetap_vendor::cuda_direct::NOT_READY;
use wavetap_wire::record::{GraphLaunch, QueueProgress, Work, WorkClock, WorkState};

use super::calibration::Excess;
use super::contexts::State;
use super::instruments::{boot_ns, elapsed_ns};
use super::pace::Pace;
use super::timing::Timed;
use super::twin::Stamped;
use super::{Engine, call, driver};
use crate::backend::{Census, STALLED_AFTER};
use crate::lottery::Group;
use crate::payload::Payload;
use crate::{link, thread};

/// A kernel that had no gate is timed only if that can have added at most this part to its time.
const MOST_SLACK: f64 = 0.05;
/// No work is quicker than this, whatever the calibration's error.
const SHORTEST_NS: f64 = 500.0;
const GRAPH_DROPPED: &str =
    "The times of some graph launches did not fit the buffer. Raise --buffer-size.";

pub enum Subject {
    Sample(Payload, &'static Group),
    /// With its nodes, if it was the twin that ran.
    Graph(Work, Option<Stamped>, Arc<Pace>),
    /// Only its marker is recorded, to show how far a stream has got.
    Marker(Work),
}

pub struct Pending {
    pub timed: Timed,
    pub subject: Subject,
    /// The stamp of its call.
    pub launched: u64,
    /// When that call returned, by `CLOCK_BOOTTIME`.
    queued_ns: f64,
    /// Since when it has been the oldest on its stream.
    first_since: Option<Instant>,
}

impl Pending {
    pub fn new(timed: Timed, subject: Subject, launched: u64) -> Self {
        Self { timed, subject, launched, queued_ns: boot_ns(), first_since: None }
    }

    fn work(&self) -> &Work {
        match &self.subject {
            Subject::Sample(payload, _) => payload.work(),
            Subject::Graph(work, ..) | Subject::Marker(work) => work,
        }
    }

    /// For work that will never have times, and is counted all the same.
    pub fn give_up(self) {
        thread::with(None, |thread| match self.subject {
            Subject::Sample(payload, _) => payload.send_untimed(&mut thread.ring, self.launched),
            Subject::Graph(work, Some(nodes), _) => {
                nodes.send_untimed(&mut thread.ring, work, self.launched)
            }
            Subject::Graph(..) | Subject::Marker(_) => {}
        });
    }

    /// `start_ns` is when its first event happened, and `ns` how much later its second did.
    fn send(self, start_ns: f64, ns: f64, excess: Excess) {
        let excess_ns = excess.ns_after(start_ns - self.queued_ns);
        let timed = |work: Work, start_ns: f64, ns: f64| Work {
            start: start_ns as u64,
            end: start_ns as u64 + ns.max(SHORTEST_NS) as u64,
            clock: WorkClock::Boot as u8,
            ..work
        };
        // Half of the excess comes before the work.
        let (start_ns, ns) = (start_ns + excess_ns / 2.0, ns - excess_ns);
        match self.subject {
            Subject::Sample(Payload::Kernel(_), _)
                if self.timed.slack_ns as f64 > ns.max(0.0) * MOST_SLACK =>
            {
                self.give_up()
            }
            Subject::Sample(mut payload, group) => {
                *payload.work_mut() = timed(*payload.work(), start_ns, ns);
                group.add_sample(ns as u64);
                thread::with(Some(payload.table()), |thread| payload.send(&mut thread.ring, &[]));
            }
            Subject::Graph(work, nodes, pace) => {
                let whole = GraphLaunch {
                    work: timed(work, start_ns, ns),
                    is_twin: nodes.is_some().into(),
                };
                if nodes.is_none() {
                    pace.add(ns as u64);
                }
                thread::with(None, |thread| {
                    nodes.inspect(|nodes| nodes.send(&mut thread.ring, whole.work, &pace));
                    if !thread.ring.send(None, &whole, &[]) {
                        link::warn(GRAPH_DROPPED);
                    }
                });
            }
            Subject::Marker(_) => {}
        }
    }
}

pub fn tell_progress(queue: u64, correlation: u64, has_finished: bool) {
    thread::send(
        None,
        &QueueProgress { queue, correlation, has_finished: has_finished.into() },
        &[],
    );
}

impl State {
    /// Sends the work that has finished.
    ///
    /// # Safety
    /// The context must be current.
    pub unsafe fn harvest(&mut self, engine: &Engine) {
        // SAFETY: the caller's promise, and the events are the context's.
        unsafe {
            let Some((excess, instruments)) = self.excess().zip(self.instruments.as_mut()) else {
                return;
            };
            let (mut busy_queues, mut passed) = (Vec::new(), Vec::<(u64, u64)>::new());
            for pending in std::mem::take(&mut self.pending) {
                let (Work { queue, correlation, .. }, timer) =
                    (*pending.work(), pending.timed.timer);
                let is_marker = matches!(pending.subject, Subject::Marker(_));
                let status = if busy_queues.contains(&queue) {
                    NOT_READY
                } else {
                    (driver::functions().cuEventQuery)(if is_marker {
                        timer.marker
                    } else {
                        timer.end
                    })
                };
                if status == NOT_READY {
                    busy_queues.extend((!busy_queues.contains(&queue)).then_some(queue));
                    self.pending.push_back(pending);
                    continue;
                }
                let times = (!is_marker).then(|| {
                    instruments.time_of(timer.start).zip(elapsed_ns(timer.start, timer.end))
                });
                match times.flatten() {
                    Some((start_ns, ns)) => pending.send(start_ns, ns, excess),
                    None => pending.give_up(),
                }
                instruments.put_back(timer);
                engine.sent.fetch_add(1, Relaxed);
                if status == 0 {
                    passed.retain(|(known, _)| *known != queue);
                    passed.push((queue, correlation));
                }
            }
            for (queue, correlation) in passed {
                tell_progress(queue, correlation, true);
            }
        }
    }

    /// Tells the collector of the oldest work on each stream, if that has stalled.
    ///
    /// # Safety
    /// The context must be live.
    pub unsafe fn list_unfinished(&mut self, census: Census) {
        let mut queues = Vec::new();
        for pending in &mut self.pending {
            let Work { queue, correlation, .. } = *pending.work();
            if queues.contains(&queue) {
                continue;
            }
            queues.push(queue);
            let waited = pending.first_since.get_or_insert_with(Instant::now).elapsed();
            match &pending.subject {
                _ if census == Census::Routine && waited < STALLED_AFTER => {}
                Subject::Sample(payload, _) => {
                    // SAFETY: the caller's promise.
                    let has_begun = unsafe { call!(cuEventQuery(pending.timed.timer.start)) };
                    let state = if has_begun { WorkState::Running } else { WorkState::Queued };
                    thread::send(None, &payload.unfinished(state), &[]);
                    tell_progress(queue, correlation, false);
                    if has_begun {
                        tell_progress(queue, correlation - 1, true);
                    }
                }
                Subject::Graph(..) | Subject::Marker(_) => tell_progress(queue, correlation, false),
            }
        }
    }
}
