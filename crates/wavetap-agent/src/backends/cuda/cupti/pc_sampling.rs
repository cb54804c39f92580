//! Samples warps while kernels run as usual.
//!
//! A context is sampled often at first, so that a short program gets enough samples. After that, and after each
//! overflow, it is sampled less often.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use wavetap_vendor::cupti::instructions::{Inside, Place, Sampler, Shortfall};
use wavetap_vendor::cupti::{Cupti, CuptiError};
use wavetap_wire::record::{PcSamples, SamplesDropped, UNKNOWN};

use super::modules;
use crate::kernel_names::KernelNames;
use crate::link::{self, IdSpace};
use crate::{guard, thread};

/// Periods are powers of two of cycles.
const FIRST_PERIOD: u32 = 14;
const USUAL_PERIOD: u32 = 17;
const LONGEST_PERIOD: u32 = 23;
/// After this many samples a context takes the usual period.
const FIRST_SAMPLES: u64 = 2_000_000;
/// CUPTI's own choice is 512 MB, which it keeps twice over.
const BUFFER_BYTES: u64 = 32 << 20;

fn knob(name: &str, usual: u64) -> u64 {
    std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(usual)
}

fn log(what: &str) {
    if std::env::var_os("WT_LOG").is_some() {
        eprintln!("[{:.3}] {what}", wavetap_wire::monotonic_ns() as f64 / 1e9 % 1000.0);
    }
}

struct Context {
    sampler: Option<Sampler>,
    handle: usize,
    device: u32,
    period: u32,
    samples: u64,
    /// The text ids of the reasons, by CUPTI's index.
    reasons: BTreeMap<u32, u32>,
    names: KernelNames,
}

static SETUP: OnceLock<(&'static Inside, IdSpace)> = OnceLock::new();
static CONTEXTS: Mutex<Vec<Context>> = Mutex::new(Vec::new());
static IS_PAUSED: AtomicBool = AtomicBool::new(false);

fn warn(error: &dyn Error) {
    link::warn(&format!("CUDA kernels were traced, but their warps were not sampled: {error}."));
}

pub fn start(cupti: &Cupti, ids: IdSpace) {
    match modules::start(cupti) {
        Ok(inside) => _ = SETUP.set((inside, ids)),
        Err(error) => warn(&*error),
    }
}

pub fn add_context(handle: usize) {
    let Some(&(inside, ids)) = SETUP.get() else { return };
    let added = inside.device(handle).and_then(|device| {
        let (device, (reasons, names)) = (ids.small(device).into(), Default::default());
        let mut context = Context {
            sampler: None,
            handle,
            device,
            period: knob("WT_FIRST", FIRST_PERIOD.into()) as u32,
            samples: 0,
            reasons,
            names,
        };
        log("first");
        context.enable(inside)?;
        log("first done");
        guard::lock(&CONTEXTS).push(context);
        Ok(())
    });
    added.unwrap_or_else(|error| warn(&error));
}

/// A context that fails is sampled no more.
fn each_context(mut action: impl FnMut(&mut Context) -> Result<(), CuptiError>) {
    guard::lock(&CONTEXTS).retain_mut(|context| {
        let Err(error) = action(context) else { return context.sampler.is_some() };
        link::warn(&format!("The sampling of warps stopped early: {error}."));
        // CUPTI may still write to its buffers.
        std::mem::forget(context.sampler.take());
        false
    });
}

pub fn switch(is_on: bool) {
    if IS_PAUSED.swap(!is_on, Relaxed) == is_on {
        each_context(|context| {
            context.sampler.iter().try_for_each(|sampler| sampler.switch(is_on))?;
            context.read(false).map(drop)
        });
    }
}

pub fn poll() {
    let Some(&(inside, _)) = SETUP.get() else { return };
    each_context(|context| {
        let has_overflowed = context.read(false)?;
        let usual = if context.samples >= FIRST_SAMPLES {
            knob("WT_USUAL", USUAL_PERIOD.into()) as u32
        } else {
            0
        };
        let period = (context.period + 2 * u32::from(has_overflowed)).clamp(usual, LONGEST_PERIOD);
        if period > context.period || has_overflowed {
            log(&format!("closing {} {has_overflowed}", context.samples));
            context.close()?;
            log("closed");
            context.period = period;
            context.enable(inside)?;
            log("enabled");
        }
        Ok(())
    });
}

/// For one context that is about to be destroyed, or for all as the process ends.
pub fn finish(handle: Option<usize>) {
    log("finish");
    each_context(|context| {
        if handle.is_none_or(|handle| handle == context.handle) { context.close() } else { Ok(()) }
    });
}

impl Context {
    fn enable(&mut self, inside: &'static Inside) -> Result<(), CuptiError> {
        let sampler = self.sampler.insert(Sampler::enable(
            inside,
            self.handle,
            self.period,
            knob("WT_BUFFER", BUFFER_BYTES),
        )?);
        self.reasons = sampler
            .reasons
            .iter()
            .map(|(index, name)| (*index, link::intern(name.as_bytes())))
            .collect();
        if IS_PAUSED.load(Relaxed) { Ok(()) } else { sampler.switch(true) }
    }

    fn close(&mut self) -> Result<(), CuptiError> {
        self.sampler
            .iter()
            .filter(|_| !IS_PAUSED.load(Relaxed))
            .try_for_each(|sampler| sampler.switch(false))?;
        log("stopped");
        self.read(false)?;
        log(&format!("read {}", self.samples));
        self.read(true).map(drop)
    }

    /// Says whether the GPU's buffer had overflowed.
    fn read(&mut self, is_last: bool) -> Result<bool, CuptiError> {
        let Self { sampler, device, period, samples, reasons, names, .. } = self;
        let send = |place: Place, counts: &[[u32; 2]]| {
            let named = counts
                .iter()
                .filter(|[_, count]| *count > 0)
                .filter_map(|&[index, count]| Some([*reasons.get(&index)?, count]));
            let named = Vec::from_iter(named);
            *samples += named.iter().map(|&[_, count]| u64::from(count)).sum::<u64>();
            let record =
                PcSamples { place: modules::place(names, place), device: *device, period: *period };
            thread::send_patiently(&record, bytemuck::cast_slice(&named));
        };
        let Shortfall { dropped, has_overflowed } = match (is_last, &mut *sampler) {
            (false, Some(sampler)) => sampler.read(send)?,
            _ => {
                sampler.take().map(|sampler| sampler.disable(send)).transpose()?.unwrap_or_default()
            }
        };
        for samples in [(dropped > 0).then_some(dropped), has_overflowed.then_some(UNKNOWN)]
            .into_iter()
            .flatten()
        {
            thread::send_patiently(&SamplesDropped { samples, device: (*device).into() }, &[]);
        }
        Ok(has_overflowed)
    }
}
