//! A queue's commands whose device times have not yet been read.
//!
//! Events are polled, never given a callback, so the runtime is not called from its own threads.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, TryLockError};
use std::time::Instant;

use foldhash::HashSet;
use wavetap_wire::record::{Bracket, WorkState};

use super::runtime::{Handle, Question, Runtime, entry};
use crate::backend::{Census, STALLED_AFTER};
use crate::lottery::Group;
use crate::payload::Payload;
use crate::{guard, link, thread};

pub const EXECUTION_STATUS: Question = Question(entry("clGetEventInfo"), 0x11d3);
const QUEUED: Question = Question(entry("clGetEventProfilingInfo"), 0x1280);
const STARTED: Question = Question(entry("clGetEventProfilingInfo"), 0x1282);
const ENDED: Question = Question(entry("clGetEventProfilingInfo"), 0x1283);
const COMPLETE: i32 = 0;
const RUNNING: i32 = 1;
const MOST_LISTED: usize = 10_000;
/// Of a stalled queue's commands, this many are asked about again and again.
const MOST_WATCHED: usize = 16;

fn list(payload: &Payload, state: WorkState) {
    thread::send(None, &payload.unfinished(state), &[]);
}

pub struct Pending {
    pub event: Handle,
    /// The program holds the event too.
    pub shared: bool,
    /// The stamps around the call that enqueued it.
    pub before: u64,
    pub after: u64,
    pub payload: Payload,
    /// Under `--light`, where its time is to be noted.
    pub group: Option<&'static Group>,
    /// What the collector was last told of it.
    pub listed: Option<WorkState>,
}

#[derive(Default)]
struct Incoming {
    commands: Vec<Pending>,
    /// The program's events that carry a reference of ours.
    retained: HashSet<Handle>,
}

/// Releasing an event can run the program's callbacks, which may enqueue more. So `incoming` is never
/// held across a call to the runtime, and `waiting` is never waited for.
#[derive(Default)]
pub struct PendingCommands {
    incoming: Mutex<Incoming>,
    waiting: Mutex<VecDeque<Pending>>,
    count: AtomicUsize,
    /// The oldest command at the last census, by when it was enqueued, and since when it has been so.
    oldest: Mutex<Option<(u64, Instant)>>,
}

impl PendingCommands {
    pub fn is_empty(&self) -> bool {
        self.count.load(Relaxed) == 0
    }

    pub fn has_retained(&self, event: Handle) -> bool {
        guard::lock(&self.incoming).retained.contains(&event)
    }

    /// # Safety
    /// The event must be live.
    pub unsafe fn add(&self, runtime: &Runtime, command: Pending) {
        link::promise(command.payload.table());
        if command.shared {
            // SAFETY: the caller's promise.
            unsafe { runtime.call(const { entry("clRetainEvent") }, [command.event]) };
        }
        self.count.fetch_add(1, Relaxed);
        let mut incoming = guard::lock(&self.incoming);
        incoming.retained.extend(command.shared.then_some(command.event));
        incoming.commands.push(command);
    }

    /// Sends finished commands, up to the first unfinished one unless `past_unfinished`. Returns how
    /// many, or `None` if another thread is at it.
    pub fn harvest(&self, runtime: &Runtime, past_unfinished: bool) -> Option<u64> {
        let mut waiting = match self.waiting.try_lock() {
            Ok(waiting) => waiting,
            Err(TryLockError::Poisoned(_)) => return Some(0),
            Err(TryLockError::WouldBlock) => return None,
        };
        waiting.extend(guard::lock(&self.incoming).commands.drain(..));
        let before = waiting.len();
        while waiting.front().is_some_and(|command| self.send_if_finished(runtime, command)) {
            waiting.pop_front();
        }
        if past_unfinished {
            waiting.retain(|command| !self.send_if_finished(runtime, command));
        }
        Some((before - waiting.len()) as u64)
    }

    /// For the commands that the last `harvest` left.
    pub fn list(&self, runtime: &Runtime, census: Census) {
        let Ok(mut waiting) = self.waiting.try_lock() else { return };
        let Some(first) = waiting.front().map(|command| command.before) else { return };
        let mut oldest = guard::lock(&self.oldest);
        oldest.take_if(|(known, _)| *known != first);
        let (_, since) = oldest.get_or_insert((first, Instant::now()));
        if census == Census::Routine && since.elapsed() < STALLED_AFTER {
            return;
        }
        for (position, command) in waiting.iter_mut().enumerate().take(MOST_LISTED) {
            if position >= MOST_WATCHED && command.listed.is_some() && census == Census::Routine {
                continue;
            }
            // SAFETY: the event is live while it is in `waiting`.
            let state = match unsafe { runtime.ask::<i32>(command.event, EXECUTION_STATUS) } {
                Some(RUNNING) => WorkState::Running,
                Some(RUNNING..) => WorkState::Queued,
                _ => continue,
            };
            if command.listed.replace(state) != Some(state) {
                list(&command.payload, state);
            }
        }
    }

    /// A command that failed or has no times is not sent. The collector finds it promised and missing.
    fn send_if_finished(&self, runtime: &Runtime, command: &Pending) -> bool {
        // SAFETY: the event is live until our reference to it is released, below.
        let (status, time) = unsafe {
            let time = |question| runtime.ask::<u64>(command.event, question);
            (runtime.ask::<i32>(command.event, EXECUTION_STATUS), time)
        };
        if status.is_some_and(|status| status > COMPLETE) {
            return false;
        }
        let mut payload = command.payload;
        if status == Some(COMPLETE) && payload.work().is_untimed != 0 {
            thread::with(Some(payload.table()), |thread| {
                payload.send_untimed(&mut thread.ring, command.before)
            });
        } else if let (Some(COMPLETE), Some(queued), Some(start), Some(end)) =
            (status, time(QUEUED), time(STARTED), time(ENDED))
        {
            (payload.work_mut().start, payload.work_mut().end) = (start, end);
            command.group.inspect(|group| group.add_sample(end.saturating_sub(start)));
            thread::with(Some(payload.table()), |thread| {
                let (before, after, seen) =
                    (command.before, command.after, thread.ring.clock.now());
                payload.send(
                    &mut thread.ring,
                    bytemuck::bytes_of(&Bracket { queued, before, after, seen }),
                );
            });
        }
        if status.is_some_and(|status| status < COMPLETE) {
            list(&command.payload, WorkState::Failed);
        }
        if command.shared {
            guard::lock(&self.incoming).retained.remove(&command.event);
        }
        // SAFETY: this is the reference that `add` took or was given.
        unsafe { runtime.call(const { entry("clReleaseEvent") }, [command.event]) };
        self.count.fetch_sub(1, Relaxed);
        true
    }
}
