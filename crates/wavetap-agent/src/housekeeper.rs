//! The agent's one thread. It fetches finished device work from vendors' libraries: ten times a
//! second, so that a kill loses little, and once more when the process is about to end. It also does
//! what the collector asks.

use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use rustix::thread::futex::{self, Flags, Timespec};

use crate::backend::{self, Backend, Census, Progress};
use crate::link::{self, Link};
use crate::{capture, guard, lottery, ring};

const PERIOD: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// At the end, unfinished work is waited for while some keeps finishing, up to a limit.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A thread that has not stirred for this long is stuck, perhaps on a lock held by the one waiting.
const STUCK_AFTER: Duration = Duration::from_secs(3);
/// Replaces both of those in a signal handler. The code that it interrupted may hold a lock that the work
/// needs, and will never let go of it.
const HANDLER_PATIENCE: Duration = Duration::from_millis(200);

/// The process that the thread runs in. A child made by `fork` or `vfork` has another id.
static OWNER: AtomicU32 = AtomicU32::new(0);
static TID: AtomicU32 = AtomicU32::new(0);
static BACKENDS: Mutex<Vec<&'static dyn Backend>> = Mutex::new(Vec::new());
static REQUESTED: AtomicU32 = AtomicU32::new(0);
static SETTLED: AtomicU32 = AtomicU32::new(0);
static IS_ASKED_BY_HANDLER: AtomicBool = AtomicBool::new(false);
static HEARTBEAT: AtomicU64 = AtomicU64::new(0);

pub fn tid() -> u32 {
    TID.load(Relaxed)
}

/// Says whether the back end is new to this process.
pub fn add(backend: &'static dyn Backend) -> bool {
    let mut backends = guard::lock(&BACKENDS);
    if OWNER.swap(std::process::id(), SeqCst) != std::process::id() {
        backends.clear();
        if let Err(error) = spawn("wavetap", run) {
            OWNER.store(0, SeqCst);
            link::warn(&format!(
                "The agent could not start its thread ({error}), so device work may be missing."
            ));
        }
    }
    let is_new = !backends.iter().any(|served| std::ptr::addr_eq(*served, backend));
    backends.extend(is_new.then_some(backend));
    is_new
}

pub fn backends() -> Vec<&'static dyn Backend> {
    if OWNER.load(SeqCst) == std::process::id() {
        guard::lock(&BACKENDS).clone()
    } else {
        Vec::new()
    }
}

/// Starts a thread with every signal blocked, so that the program's signals go to its own threads.
pub fn spawn(name: &str, run: fn()) -> std::io::Result<()> {
    let (mut all, mut previous) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
        let spawned = std::thread::Builder::new().name(name.into()).spawn(run);
        libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), std::ptr::null_mut());
        spawned.map(drop)
    }
}

fn run() {
    TID.store(ring::current_tid(), Relaxed);
    let (mut gave_up_at, mut rung) = (None, 0);
    link::existing().inspect(|link| link.gate().has_listener.store(1, SeqCst));
    loop {
        let (link, bell) = (link::existing(), bell());
        let _ = futex::wait(bell, Flags::empty(), rung, Some(&PERIOD));
        rung = bell.load(SeqCst);
        let requested = REQUESTED.load(SeqCst);
        let backends = guard::lock(&BACKENDS).clone();
        if requested != SETTLED.load(SeqCst) {
            guard::guarded(|| wait_for_work(&backends, &mut gave_up_at));
            SETTLED.store(requested, SeqCst);
            let _ = futex::wake(&SETTLED, Flags::PRIVATE, i32::MAX as u32);
        } else if !backend::exit_has_begun() {
            guard::guarded(|| match link {
                Some(link) => make_round(link, &backends),
                None => drop(poll(&backends, false)),
            });
        }
    }
}

/// What the thread sleeps on. The collector can ring it too.
fn bell() -> &'static AtomicU32 {
    link::existing().map_or(&REQUESTED, |link| &link.gate().bell)
}

fn make_round(link: &Link, backends: &[&dyn Backend]) {
    capture::follow_collector(link);
    let gate = link.gate();
    let asked = gate.census_asked.load(SeqCst);
    let census = match asked != gate.census_taken.load(SeqCst) {
        true if gate.has_hung.swap(0, SeqCst) != 0 => Census::Hang,
        true => Census::Asked,
        false => Census::Routine,
    };
    poll(backends, false);
    link.settings.light.iter().for_each(lottery::begin_round);
    backends.iter().for_each(|backend| backend.list_unfinished(census));
    gate.census_taken.store(asked, SeqCst);
}

fn poll(backends: &[&dyn Backend], ending: bool) -> Progress {
    HEARTBEAT.fetch_add(1, Relaxed);
    backends.iter().map(|backend| backend.poll(ending)).fold(Progress::default(), |sum, one| {
        Progress { waiting: sum.waiting || one.waiting, sent: sum.sent + one.sent }
    })
}

/// `gave_up_at` spares a program with stuck work from waiting again at each stage of its exit.
fn wait_for_work(backends: &[&dyn Backend], gave_up_at: &mut Option<u64>) {
    let start = Instant::now();
    let (mut progress, mut last_change) = (poll(backends, true), start);
    while progress.waiting && *gave_up_at != Some(progress.sent) {
        let patience = if IS_ASKED_BY_HANDLER.load(SeqCst) { HANDLER_PATIENCE } else { PATIENCE };
        if last_change.elapsed() > patience || start.elapsed() > LONGEST_WAIT {
            *gave_up_at = Some(progress.sent);
            backends.iter().for_each(|backend| backend.list_unfinished(Census::Asked));
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
        let sent = progress.sent;
        progress = poll(backends, true);
        if progress.sent != sent {
            last_change = Instant::now();
        }
    }
    backends.iter().for_each(|backend| backend.conclude());
}

/// Has the thread fetch outstanding work, and waits for it. Safe in a signal handler.
pub fn settle() {
    if OWNER.load(SeqCst) != std::process::id() || ring::current_tid() == tid() {
        return;
    }
    let in_handler = guard::may_be_in_signal_handler();
    IS_ASKED_BY_HANDLER.store(in_handler, SeqCst);
    let ticket = REQUESTED.fetch_add(1, SeqCst) + 1;
    link::existing().inspect(|link| link.gate().ring_bell());
    let (mut beat, mut last_beat) = (HEARTBEAT.load(Relaxed), Instant::now());
    while last_beat.elapsed() < if in_handler { HANDLER_PATIENCE } else { STUCK_AFTER } {
        let settled = SETTLED.load(SeqCst);
        if settled >= ticket {
            return;
        }
        let _ = futex::wait(&SETTLED, Flags::PRIVATE, settled, Some(&PERIOD));
        if HEARTBEAT.load(Relaxed) != beat {
            (beat, last_beat) = (HEARTBEAT.load(Relaxed), Instant::now());
        }
    }
}
