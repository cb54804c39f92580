//! Times the kernels that are dispatched outside HIP, as OpenMP's are.
//!
//! A kernel's times are kept in its signal, which the program may reuse the moment that it fires. So the
//! packet is given a signal of the agent's, and a second packet then fires the program's.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use wavetap_vendor::rocm::dispatch::Packet;
use wavetap_wire::Table;
use wavetap_wire::record::{Call, Effect, Kernel, UNKNOWN, Work, WorkClock, WorkState};

use super::Queue;
use super::signal::Signal;
use crate::backend::{Backend, Census, Progress};
use crate::backends::amd::hsa::{self, call};
use crate::backends::amd::{CALL, IDS, hsa_copies};
use crate::{ending, guard, link, thread};

struct Running {
    ours: Signal,
    theirs: u64,
    kernel: Kernel,
}

struct OfQueue {
    agent: u64,
    /// In the order of their packets.
    running: VecDeque<Running>,
    /// The last finished kernel's. The packet after it may still be watching it.
    watched: Option<Signal>,
}

struct State {
    /// By id.
    queues: BTreeMap<u64, OfQueue>,
    spare: Vec<Signal>,
    /// By the program's signal, the times of its kernel, once that has finished.
    times: BTreeMap<u64, Option<[u64; 2]>>,
    sent: u64,
}

struct Dispatches(Mutex<State>);

static DISPATCHES: Dispatches = Dispatches(Mutex::new(State {
    queues: BTreeMap::new(),
    spare: Vec::new(),
    times: BTreeMap::new(),
    sent: 0,
}));

/// Gives the packets to write in place of this one. With `None`, the kernel is counted as lost.
pub fn time(queue: &Queue, packet: &Packet, kernel: Kernel) -> Option<Vec<Packet>> {
    let correlation = CALL.with(|call| call.next_correlation());
    thread::with(None, |thread| {
        let (now, tid, function) =
            (thread.ring.clock.now(), thread.ring.tid, hsa::dispatching_function());
        let call = Call {
            start: now,
            end: now,
            correlation,
            status: UNKNOWN,
            function,
            effect: Effect::Work as u16,
            tid,
        };
        thread.ring.send(None, &call, &[]);
    });
    link::promise(Table::Kernels);
    ending::serve(&DISPATCHES);
    ending::work_issued();

    let work = Work {
        correlation,
        queue: IDS.queue(hsa_copies::QUEUE + 1 + queue.id),
        device: IDS.small(queue.gpu.facts.id),
        clock: WorkClock::Boot as u8,
        promised: 1,
        ..Work::default()
    };
    let mut state = guard::lock(&DISPATCHES.0);
    if state.spare.is_empty() {
        state.send_finished();
    }
    let (ours, theirs) =
        (state.spare.pop().map(Signal::rearm).or_else(Signal::new)?, packet.signal);
    let new = || OfQueue { agent: queue.gpu.handle, running: VecDeque::new(), watched: None };
    let running = Running { ours, theirs, kernel: Kernel { work, ..kernel } };
    state.queues.entry(queue.id).or_insert_with(new).running.push_back(running);
    let mut packets = vec![*packet];
    packets[0].signal = ours.0;
    if theirs != 0 {
        state.times.insert(theirs, None);
        packets.push(Packet::relay(ours.0, theirs));
    }
    Some(packets)
}

/// For a program that asks its own signal, which has the times of the packet that fired it.
pub fn kernels_times(signal: u64) -> Option<[u64; 2]> {
    let state = guard::lock(&DISPATCHES.0);
    let finished = *state.times.get(&signal)?;
    let running = state.queues.values().find_map(|queue| {
        let latest = queue.running.iter().rev().find(|running| running.theirs == signal)?;
        ticks(queue.agent, latest.ours)
    });
    running.or(finished)
}

/// The signal is being used again.
pub fn forget_times(signal: u64) {
    guard::lock(&DISPATCHES.0).times.remove(&signal);
}

pub fn send_finished() {
    guard::lock(&DISPATCHES.0).send_finished();
}

pub fn forget_runtime() {
    let mut state = guard::lock(&DISPATCHES.0);
    state.send_finished();
    (state.queues, state.spare, state.times) = Default::default();
}

fn ticks(agent: u64, signal: Signal) -> Option<[u64; 2]> {
    let mut ticks = [0u64; 2];
    // SAFETY: both handles are live, and that is a place for the answer.
    (signal.has_fired()
        && unsafe { call!(hsa_amd_profiling_get_dispatch_time(agent, signal.0, &raw mut ticks)) })
    .then_some(ticks)
}

impl State {
    /// Each queue's are sent in order, so one that finishes early waits for those before it.
    fn send_finished(&mut self) {
        for queue in self.queues.values_mut() {
            let finished =
                queue.running.iter().take_while(|running| running.ours.has_fired()).count();
            for Running { ours, theirs, mut kernel } in queue.running.drain(..finished) {
                let ticks = ticks(queue.agent, ours);
                self.times.entry(theirs).and_modify(|times| *times = ticks);
                [kernel.work.start, kernel.work.end] =
                    ticks.and_then(hsa::nanoseconds).unwrap_or([UNKNOWN; 2]);
                thread::send(Some(Table::Kernels), &kernel, &[]);
                self.spare.extend(queue.watched.replace(ours));
                self.sent += 1;
            }
        }
    }
}

impl Backend for Dispatches {
    fn poll(&self, _: bool) -> Progress {
        let mut state = guard::lock(&self.0);
        state.send_finished();
        Progress {
            waiting: state.queues.values().any(|queue| !queue.running.is_empty()),
            sent: state.sent,
        }
    }

    fn list_unfinished(&self, census: Census) {
        let state = guard::lock(&self.0);
        let running = state.queues.values().flat_map(|queue| &queue.running);
        for running in running.filter(|_| census != Census::Routine) {
            thread::send_patiently(&running.kernel.unfinished(WorkState::Unknown), &[]);
        }
    }
}
