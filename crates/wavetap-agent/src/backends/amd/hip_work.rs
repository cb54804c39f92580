//! HIP's kernels and copies, and the wait for them at exit.
//!
//! HIP reports work in batches: when the program waits, and otherwise every thousand commands or so.
//! No call can hurry it safely while the program runs, since one from another thread would break a
//! stream capture. So only at the end does the agent synchronise.

use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use wavetap_vendor::rocm::hip::{Activity, COPY, DISPATCH, Dispatched};
use wavetap_wire::record::{Effect, Kernel, Transfer, UNKNOWN, Work, WorkClock};
use wavetap_wire::{HIP_GRAPH_VARIABLES, Table};

use super::hip::{DECLINE, Runtime};
use super::{CALL, IDS, completions, copy_times, queues};
use crate::backend::{Backend, ExitStage, Progress};
use crate::kernel_names::{self, KernelNames};
use crate::link::{self, Link};
use crate::{ending, guard, thread};

/// Records follow a finished wait by a moment, on the runtime's own thread.
const LATE_RECORDS: Duration = Duration::from_millis(500);
/// A graph's kernels come one after another, with nothing to mark the last.
const BETWEEN_RECORDS: Duration = Duration::from_millis(20);
/// How long tracing outlasts a window's last launch being reported, which may be a long graph.
const WIND_DOWN: Duration = Duration::from_secs(2);
const MOST_AWAITED: usize = 1 << 20;

#[derive(Default)]
pub struct Outstanding {
    state: Mutex<State>,
    /// A bit for each device that the program has chosen.
    devices: AtomicU64,
    /// The process in which the housekeeper knows of this runtime.
    served_in: AtomicU32,
    /// HIP drops the record of work that finishes while tracing is off, so a pause must wait for it.
    is_expecting: AtomicBool,
    has_replayed: AtomicBool,
}

#[derive(Default)]
struct State {
    /// Calls whose work has not begun to arrive.
    awaited: HashMap<u64, Effect>,
    /// A graph's branches run on streams of HIP's own, which report only once their device is waited for.
    may_hold_branches: bool,
    names: KernelNames,
    received: u64,
    /// The count of records when it was last seen to change, and when that was.
    last_change: Option<(u64, Instant)>,
    synchronising: Option<JoinHandle<()>>,
    /// Since when nothing has been awaited.
    quiet_since: Option<Instant>,
}

impl Outstanding {
    pub fn note_device(&self, device: u32) {
        self.devices.fetch_or(1u64.checked_shl(device).unwrap_or(0), Relaxed);
    }

    pub fn expect(&self, correlation: u64, effect: Effect, is_graph: bool) {
        let mut state = guard::lock(&self.state);
        state.may_hold_branches |= is_graph;
        state.quiet_since = None;
        self.is_expecting.store(true, Relaxed);
        if state.awaited.len() < MOST_AWAITED {
            state.awaited.insert(correlation, effect);
            // The collector counts missing kernels itself. Of other work it can only be warned.
            link::count_vendor_held((effect != Effect::Kernel).into());
        }
    }

    /// Whether nothing need be traced.
    #[inline(always)]
    pub fn may_idle(&self, link: &Link) -> bool {
        link.gate().is_idle() && !self.is_expecting.load(Relaxed)
    }

    fn wind_down(&self) {
        let mut state = guard::lock(&self.state);
        if state.awaited.is_empty()
            && state.quiet_since.get_or_insert_with(Instant::now).elapsed() > WIND_DOWN
        {
            self.is_expecting.store(false, Relaxed);
        }
    }

    pub fn forget(&self, correlation: u64) {
        guard::lock(&self.state).forget(correlation);
    }
}

impl State {
    fn forget(&mut self, correlation: u64) {
        if self.awaited.remove(&correlation).is_some_and(|effect| effect != Effect::Kernel) {
            link::count_vendor_held(-1);
        }
    }
}

/// The runtime asks this as it makes each command, and again before it reports one.
pub fn is_wanted(runtime: &Runtime, operation: u32) -> c_int {
    let Some(link) = link::existing().filter(|_| operation <= COPY) else { return DECLINE };
    let (in_call, is_untimed) = CALL.with(|call| {
        let is_first = call.asked.replace(call.asked.get() | 1 << operation) & 1 << operation == 0;
        (call.in_hip_call.get(), operation == DISPATCH && is_first && call.untimed.get().is_some())
    });
    if !in_call && completions::is_racing(runtime) {
        return DECLINE;
    }
    // A call that began before a pause still has its work traced.
    if !is_untimed && (in_call || !runtime.outstanding.may_idle(link)) { 0 } else { DECLINE }
}

/// HIP passes HSA's times through a double, which after some months of uptime drops their last bits.
pub fn is_same_time(hsas: u64, hips: u64) -> bool {
    hsas as f64 as u64 == hips || hsas == hips
}

fn work_of(runtime: &Runtime, operation: u32, activity: &Activity) -> Work {
    let Activity { start, end, .. } = *activity;
    let end = if operation == COPY && end < start {
        copy_times::end_of_copy(start).unwrap_or_else(|| {
            link::warn("HIP gave some copies an end before their start, so they are recorded with no length.");
            start
        })
    } else {
        end
    };
    Work {
        start: if start != 0 && end >= start { start } else { UNKNOWN },
        end,
        correlation: activity.correlation,
        queue: IDS.queue(((runtime.index as u64) << 24) + activity.queue),
        device: IDS.small(activity.device),
        clock: WorkClock::Boot as u8,
        ..Work::default()
    }
}

/// The program has undone what `record` set, or this release of HIP ignores it.
#[cold]
fn report_replay() {
    let [older, newer] = HIP_GRAPH_VARIABLES;
    link::warn(&format!(
        "HIP replayed a graph from stored packets. It can then leave kernels out, or give them each other's \
         times. Make sure that the program leaves {older} and {newer} at 0."
    ));
    link::report_missing_kernels(
        "HIP reports a graph's kernels unreliably when it replays stored packets",
    );
}

/// # Safety
/// A kernel's name must be a live C string.
pub unsafe fn receive(runtime: &Runtime, operation: u32, activity: Activity) -> c_int {
    let work = work_of(runtime, operation, &activity);
    if link::existing().is_some_and(|link| link.settings.light.is_some()) {
        runtime.streams.learn(&work);
    }
    let send_transfer =
        |kind, bytes| thread::send(Some(Table::Copies), &Transfer::new(work, kind, bytes), &[]);
    match operation {
        COPY => {
            send_transfer(activity.transfer_kind(), activity.transfer_bytes().unwrap_or(UNKNOWN))
        }
        DISPATCH => {
            if activity.is_replayed() && !runtime.outstanding.has_replayed.swap(true, Relaxed) {
                report_replay();
            }
            // SAFETY: the caller's promise.
            let name = unsafe {
                kernel_names::text_at(if activity.has_name() { activity.detail } else { 0 })
            };
            match activity.dispatched(name) {
                Dispatched::Kernel => {
                    let id = guard::lock(&runtime.outstanding.state).names.id(name);
                    let mut kernel = queues::of_hip::complete(Kernel::named(id, work), name);
                    if let Some(light) =
                        link::existing().and_then(|link| link.settings.light.as_ref())
                    {
                        kernel.work.weight = runtime.sampling.weigh(light, kernel);
                    }
                    thread::send(Some(Table::Kernels), &kernel, &[]);
                }
                Dispatched::Transfer(kind) => send_transfer(kind, UNKNOWN),
                Dispatched::Nothing => {}
            }
        }
        _ => return DECLINE,
    }
    let mut state = guard::lock(&runtime.outstanding.state);
    state.forget(activity.correlation);
    state.received += 1;
    0
}

impl Runtime {
    pub fn work_issued(&'static self) {
        if let Some(link) =
            link::existing().filter(|link| self.outstanding.served_in.load(Relaxed) != link.pid)
        {
            self.outstanding.served_in.store(link.pid, Relaxed);
            ending::serve(self);
        }
        ending::work_issued();
    }

    /// On a thread of its own, because a hung kernel would never let it return.
    fn synchronise(&self) -> Option<JoinHandle<()>> {
        let (choose, wait) =
            self.function("hipSetDevice").zip(self.function("hipDeviceSynchronize"))?;
        let devices = self.outstanding.devices.load(Relaxed) | 1;
        let run = move || {
            CALL.with(|call| call.muted.set(true));
            for device in (0..64).filter(|device| devices >> device & 1 == 1) {
                // SAFETY: these are those functions.
                unsafe {
                    if std::mem::transmute::<usize, extern "C" fn(c_int) -> c_int>(choose)(device)
                        == 0
                    {
                        std::mem::transmute::<usize, extern "C" fn() -> c_int>(wait)();
                    }
                }
            }
        };
        std::thread::Builder::new().name("wavetap-wait".into()).spawn(run).ok()
    }
}

impl Backend for Runtime {
    fn poll(&self, ending: bool) -> Progress {
        if !ending {
            self.outstanding.wind_down();
            return Progress::default();
        }
        let must_synchronise = {
            let mut state = guard::lock(&self.outstanding.state);
            state.synchronising.is_none()
                && (std::mem::take(&mut state.may_hold_branches) || !state.awaited.is_empty())
        };
        let started = must_synchronise.then(|| self.synchronise()).flatten();

        let mut state = guard::lock(&self.outstanding.state);
        state.synchronising = state.synchronising.take().or(started);
        let (received, running) = (
            state.received,
            state.synchronising.as_ref().is_some_and(|thread| !thread.is_finished()),
        );
        let changed = match state.last_change {
            Some((count, changed)) if count == received && !running => changed,
            _ => Instant::now(),
        };
        state.last_change = Some((received, changed));
        let patience = if state.awaited.is_empty() { BETWEEN_RECORDS } else { LATE_RECORDS };
        Progress { waiting: running || changed.elapsed() < patience, sent: received }
    }

    /// HIP waits for its devices as it ends, so this holds the program up no longer.
    fn join_threads(&self, stage: ExitStage) -> bool {
        let is_running = || {
            let state = guard::lock(&self.outstanding.state);
            state.synchronising.as_ref().is_some_and(|thread| !thread.is_finished())
        };
        let must_wait = stage == self.ends_in && is_running();
        while must_wait && is_running() {
            std::thread::sleep(Duration::from_millis(1));
        }
        must_wait
    }

    fn conclude(&self) {
        super::hip::check_hooks();
        let mut state = guard::lock(&self.outstanding.state);
        state.last_change = None;
        // Once the devices are idle, work that has not been reported never will be: a graph may have no kernels.
        if state.synchronising.take_if(|thread| thread.is_finished()).is_some() {
            let awaited: Vec<_> = state.awaited.keys().copied().collect();
            awaited.into_iter().for_each(|correlation| state.forget(correlation));
        }
    }
}
