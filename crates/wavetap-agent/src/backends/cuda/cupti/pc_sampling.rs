//! Samples warps while kernels run as usual.
//!
//! Turning sampling off beside a thread that launches can deadlock. So it stays on while capture is paused, when
//! samples are read and thrown away. It is restarted only after an overflow, from which CUPTI does not recover.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};

use wavetap_vendor::cupti::instructions::{Inside, Place, Sampler, Shortfall};
use wavetap_vendor::cupti::{Cupti, CuptiError, Profiling};
use wavetap_wire::monotonic_ns;
use wavetap_wire::record::{PcSamples, SamplesDropped, UNKNOWN};

use super::{modules, turnstile};
use crate::kernel_names::KernelNames;
use crate::link::{self, IdSpace};
use crate::{guard, thread};

/// After an overflow, the period's exponent grows by this much, up to CUPTI's limit.
const PERIOD_STEP: u32 = 2;
const LONGEST_PERIOD: u32 = 31;
/// A restart that finds another thread in the driver has held the program up, so the next waits this long.
const BETWEEN_ATTEMPTS_NS: u64 = 10_000_000_000;

struct Setup {
    inside: &'static Inside,
    /// `None` before CUPTI 12.6.
    profiling: Option<Profiling>,
    ids: IdSpace,
    period: u32,
}

struct Context {
    sampler: Sampler,
    handle: usize,
    device: u32,
    period: u32,
    /// The text ids of the reasons, by CUPTI's index.
    reasons: BTreeMap<u32, u32>,
    names: KernelNames,
    has_overflowed: bool,
}

static SETUP: OnceLock<Setup> = OnceLock::new();
static CONTEXTS: Mutex<Vec<Context>> = Mutex::new(Vec::new());
static RESTART_DUE_NS: AtomicU64 = AtomicU64::new(u64::MAX);
static IS_PAUSED: AtomicBool = AtomicBool::new(false);

fn warn(error: &dyn Error) {
    link::warn(&format!("CUDA kernels were traced, but their warps were not sampled: {error}."));
}

pub fn start(cupti: &Cupti, ids: IdSpace, period: u32) {
    IS_PAUSED.store(link::existing().is_some_and(|link| link.gate().is_idle()), Relaxed);
    match modules::start(cupti) {
        Ok(inside) => {
            _ = SETUP.set(Setup { inside, profiling: Profiling::load(cupti).ok(), ids, period })
        }
        Err(error) => warn(&*error),
    }
}

pub fn add_context(handle: usize) {
    let Some(Setup { inside, profiling, ids, period }) = SETUP.get() else { return };
    // CUPTI would agree to sample with counters that are taken, and then fail for good, tracing and all.
    let device = inside.device(handle).ok().map(|device| ids.small(device).into());
    let holds_counters = guard::lock(&CONTEXTS).iter().any(|known| Some(known.device) == device);
    if let Some(error) =
        profiling.as_ref().filter(|_| !holds_counters).and_then(|own| own.refusal(handle))
    {
        return warn(&error);
    }
    let context = Context::sample(handle, *period);
    guard::lock(&CONTEXTS).extend(context);
}

/// Restarts a context's sampling at a longer period, if it has overflowed. A restart waits for the device, whose
/// work may be waiting for the host. So this is for a thread that has just waited for all of the context's work, and
/// does nothing if any call has gone through the turnstile since `passed_before`.
pub fn recover(handle: usize, passed_before: u64) {
    let due_ns = RESTART_DUE_NS.load(Relaxed);
    if due_ns == u64::MAX || monotonic_ns() < due_ns || turnstile::passed() != passed_before {
        return;
    }
    let Ok(mut contexts) = CONTEXTS.try_lock() else { return };
    let is_stopped = |context: &Context| context.has_overflowed && context.handle == handle;
    let Some(position) = contexts.iter().position(is_stopped) else { return };
    turnstile::while_closed(|is_quiet| {
        if !is_quiet {
            RESTART_DUE_NS.store(monotonic_ns() + BETWEEN_ATTEMPTS_NS, Relaxed);
        } else if turnstile::passed() == passed_before {
            let mut stopped = contexts.swap_remove(position);
            stopped.read(true);
            contexts.extend(Context::sample(
                handle,
                (stopped.period + PERIOD_STEP).min(LONGEST_PERIOD),
            ));
        }
    });
}

pub fn switch(is_on: bool) {
    poll();
    IS_PAUSED.store(!is_on, Relaxed);
}

pub fn poll() {
    guard::lock(&CONTEXTS).iter_mut().for_each(|context| context.read(false));
}

/// For one context that is about to be destroyed, or for all as the process ends.
pub fn finish(handle: Option<usize>) {
    let mut contexts = guard::lock(&CONTEXTS);
    for mut context in
        contexts.extract_if(.., |context| handle.is_none_or(|handle| handle == context.handle))
    {
        context.read(false);
        context.read(true);
    }
}

impl Context {
    fn sample(handle: usize, period: u32) -> Option<Self> {
        let &Setup { inside, ids, .. } = SETUP.get()?;
        let started = inside.device(handle).and_then(|device| {
            let sampler = Sampler::enable(inside, handle, period)?;
            let intern = |(index, name): &(u32, String)| (*index, link::intern(name.as_bytes()));
            Ok(Self {
                reasons: sampler.reasons.iter().map(intern).collect(),
                sampler,
                handle,
                device: ids.small(device).into(),
                period,
                names: KernelNames::default(),
                has_overflowed: false,
            })
        });
        started.inspect_err(|error| warn(error)).ok()
    }

    fn read(&mut self, is_last: bool) {
        let Self { sampler, device, period, reasons, names, .. } = self;
        let is_kept = !IS_PAUSED.load(Relaxed);
        let send = |place: Place, counts: &[[u32; 2]]| {
            if is_kept {
                let counts = counts.iter().filter(|[_, count]| *count > 0);
                let named = Vec::from_iter(
                    counts.filter_map(|&[index, count]| Some([*reasons.get(&index)?, count])),
                );
                let record = PcSamples {
                    place: modules::place(names, place),
                    device: *device,
                    period: *period,
                };
                thread::send_patiently(&record, bytemuck::cast_slice(&named));
            }
        };
        let read: Result<_, CuptiError> =
            if is_last { sampler.disable(send) } else { sampler.read(send) };
        let Shortfall { dropped, has_overflowed } = match read {
            Ok(shortfall) => shortfall,
            Err(error) => {
                return link::warn(&format!("Some samples of warps could not be read: {error}."));
            }
        };
        let is_news = has_overflowed && !std::mem::replace(&mut self.has_overflowed, true);
        if is_news {
            RESTART_DUE_NS.store(0, Relaxed);
        }
        let losses = [(dropped > 0).then_some(dropped), is_news.then_some(UNKNOWN)];
        for samples in losses.into_iter().flatten().filter(|_| is_kept) {
            thread::send_patiently(&SamplesDropped { samples, device: (*device).into() }, &[]);
        }
    }
}
