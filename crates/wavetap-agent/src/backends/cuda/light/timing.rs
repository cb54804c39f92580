//! Puts one launch between two events.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use wavetap_wire::monotonic_ns;

use super::Engine;
use super::call;
use super::contexts::BesideCaptures;
use super::gates::Gates;
use super::handovers::LeadIn;
use super::instruments::Timer;
use super::known::Stream;

/// Each time that the watchdog must free a stream costs up to 20 ms. Past this many, each is followed by a rest.
const FREE_STALLS: u32 = 8;
const REST_NS: u64 = 10_000_000_000;

static STALLS: AtomicU32 = AtomicU32::new(0);
static RESTS_UNTIL_NS: AtomicU64 = AtomicU64::new(0);

/// What is to come before a launch's first event.
#[derive(Clone, Copy)]
pub struct Manner {
    pub is_gated: bool,
    pub lead_in: Option<LeadIn>,
}

/// A launch that has been put between a timer's events.
#[derive(Clone, Copy)]
pub struct Timed {
    pub timer: Timer,
    /// The device may have reached the first event this long before the work was queued.
    pub slack_ns: u64,
}

/// Gives `launch`'s result, and the slack if both events were recorded.
///
/// # Safety
/// The stream, the timer and the gates must be of one live context.
pub unsafe fn between_events<R>(
    timer: Timer,
    stream: usize,
    gates: Option<&Gates>,
    launch: impl FnOnce() -> R,
) -> (R, Option<u64>) {
    // SAFETY: the caller's promise.
    unsafe {
        let closed = gates.and_then(|gates| gates.close(timer.gate, stream));
        let began_ns = monotonic_ns();
        let has_start = call!(cuEventRecord(timer.start, stream));
        let result = launch();
        let has_both = has_start && call!(cuEventRecord(timer.end, stream));
        let has_held = closed.as_ref().map(|gate| gate.has_held());
        drop(closed);
        let has_started = || {
            // A capture may have begun while the launch was blocked.
            let _relaxed = BesideCaptures::new();
            call!(cuEventQuery(timer.start))
        };
        let slack_ns = match has_held {
            Some(true) => 0,
            // A stream that is busy with earlier work needs no gate.
            Some(false) if !has_started() => 0,
            Some(false) => {
                if STALLS.fetch_add(1, Relaxed) >= FREE_STALLS {
                    RESTS_UNTIL_NS.store(monotonic_ns() + REST_NS, Relaxed);
                }
                monotonic_ns() - began_ns
            }
            None => monotonic_ns() - began_ns,
        };
        (result, has_both.then_some(slack_ns))
    }
}

/// Runs `launch`, timed if that can be.
///
/// # Safety
/// The stream must be live.
#[cold]
pub unsafe fn time(
    engine: &Engine,
    stream: Stream,
    Manner { is_gated, lead_in }: Manner,
    launch: impl FnOnce() -> i32,
) -> (i32, Option<Timed>) {
    let context = stream.context;
    // SAFETY: the caller's promise.
    unsafe {
        let may_time =
            engine.may_time() && !(is_gated && monotonic_ns() < RESTS_UNTIL_NS.load(Relaxed));
        let taken = may_time.then(|| {
            let mut state = context.state();
            let timer = context.take_timer(engine, &mut state)?;
            Some((timer, state.instruments.as_ref()?.fixtures.clone()))
        });
        let Some((timer, fixtures)) = taken.flatten() else { return (launch(), None) };
        lead_in.inspect(|lead_in| lead_in.issue(&fixtures, stream.handle));
        let gates = fixtures.gates;
        let (status, slack_ns) =
            between_events(timer, stream.handle, gates.filter(|_| is_gated), launch);
        // Where no launch can have a gate, the calibration has none either, and so allows for that.
        let slack_ns = slack_ns
            .filter(|_| status == 0)
            .map(|ns| if is_gated && gates.is_none() { 0 } else { ns });
        if slack_ns.is_none() {
            context
                .state()
                .instruments
                .iter_mut()
                .for_each(|instruments| instruments.put_back(timer));
        }
        (status, slack_ns.map(|slack_ns| Timed { timer, slack_ns }))
    }
}
