//! Samples warps while kernels run as usual.
//!
//! A context is sampled at one period for as long as it lives, since turning sampling off beside a thread that
//! launches can deadlock. While capture is paused, samples are read and thrown away.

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

struct Setup {
    inside: &'static Inside,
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
}

static SETUP: OnceLock<Setup> = OnceLock::new();
static CONTEXTS: Mutex<Vec<Context>> = Mutex::new(Vec::new());
static IS_PAUSED: AtomicBool = AtomicBool::new(false);

fn warn(error: &dyn Error) {
    link::warn(&format!("CUDA kernels were traced, but their warps were not sampled: {error}."));
}

pub fn start(cupti: &Cupti, ids: IdSpace, period: u32) {
    IS_PAUSED.store(link::existing().is_some_and(|link| link.gate().is_idle()), Relaxed);
    match modules::start(cupti) {
        Ok(inside) => _ = SETUP.set(Setup { inside, ids, period }),
        Err(error) => warn(&*error),
    }
}

pub fn add_context(handle: usize) {
    let Some(&Setup { inside, ids, period }) = SETUP.get() else { return };
    let added = inside.device(handle).and_then(|device| {
        let sampler = Sampler::enable(inside, handle, period)?;
        let intern = |(index, name): &(u32, String)| (*index, link::intern(name.as_bytes()));
        let (reasons, device) =
            (sampler.reasons.iter().map(intern).collect(), ids.small(device).into());
        let names = KernelNames::default();
        guard::lock(&CONTEXTS).push(Context { sampler, handle, device, period, reasons, names });
        Ok(())
    });
    added.unwrap_or_else(|error| warn(&error));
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
        let losses = [(dropped > 0).then_some(dropped), has_overflowed.then_some(UNKNOWN)];
        for samples in losses.into_iter().flatten().filter(|_| is_kept) {
            thread::send_patiently(&SamplesDropped { samples, device: (*device).into() }, &[]);
        }
    }
}
