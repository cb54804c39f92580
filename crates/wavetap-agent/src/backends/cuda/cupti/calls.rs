//! Hears the program's calls to the driver, for the modes that must act between them.

use std::ffi::c_void;
use std::sync::OnceLock;

use wavetap_vendor::cupti::callbacks::{DRIVER, DriverCall, PROFILER_START, PROFILER_STOP};
use wavetap_vendor::cupti::functions::{classify, public_name};
use wavetap_vendor::cupti::{Api, Cupti};
use wavetap_wire::record::Effect;
use wavetap_wire::{Obeyed, Switch, Triggers, matches_pattern};

use super::{pc_sampling, subscription, turnstile};
use crate::link::{self, Link};
use crate::{capture, guard};

/// Besides launches, these must not be under way while PC sampling is restarted.
const CHANGE_THE_CONTEXT: [&str; 6] = [
    "cuMem*Alloc*",
    "cuMemFree*",
    "cuModule*",
    "cuLibrary*",
    "cuGraphInstantiate*",
    "cuStream*Capture",
];

/// The ids of the functions that wait for all of a context's work.
static WAITS: OnceLock<Vec<u32>> = OnceLock::new();

/// Says whether launches now pass through the turnstile.
pub fn listen(cupti: &Cupti, link: &Link) -> bool {
    let Triggers { obeyed, whole_graphs, expects_pauses, .. } = link.triggers;
    let samples_warps = link.settings.pc_sampling.is_some();
    let hears_launches = samples_warps || expects_pauses && !whole_graphs;
    let hears_switches = expects_pauses && obeyed == Obeyed::All;
    if !hears_launches && !hears_switches {
        return false;
    }
    let ids_of = |is_wanted: &dyn Fn(&str) -> bool| {
        let all = cupti.function_names(Api::Driver);
        Vec::from_iter(all.filter(|(_, name)| is_wanted(public_name(name))).map(|(id, _)| id))
    };
    let mut ids = ids_of(&|name| {
        hears_launches && matches!(classify(name).0, Effect::Kernel | Effect::Work)
            || samples_warps
                && CHANGE_THE_CONTEXT.iter().any(|pattern| matches_pattern(pattern, name))
    });
    ids.extend(WAITS.get_or_init(|| ids_of(&|name| samples_warps && name == "cuCtxSynchronize")));
    ids.extend([PROFILER_START, PROFILER_STOP].into_iter().filter(|_| hears_switches));
    match subscription::listen(cupti, callback, ids.into_iter().map(|id| (DRIVER, id))) {
        Ok(()) => return !whole_graphs,
        Err(error) if hears_switches => {
            link::warn(&format!("wavetap cannot detect calls to cudaProfilerStart: {error}."))
        }
        Err(error) if expects_pauses => link::inform(&format!(
            "The program is slowed as much while capture is paused as while it is on: {error}."
        )),
        Err(_) => {}
    }
    false
}

unsafe extern "C" fn callback(_: usize, domain: u32, id: u32, data: *const c_void) {
    if domain != DRIVER {
        return;
    }
    // SAFETY: CUPTI passes the domain's struct.
    let call = unsafe { &*data.cast::<DriverCall>() };
    let is_wait = WAITS.get().is_some_and(|waits| waits.contains(&id));
    match (id, call.is_returning != 0) {
        (PROFILER_START, true) => capture::program_asks(Switch::Resume, Obeyed::All),
        (PROFILER_STOP, true) => capture::program_asks(Switch::Pause, Obeyed::All),
        (PROFILER_START | PROFILER_STOP, false) => {}
        // SAFETY: here and below, the word is the subscriber's own for the length of the call.
        (_, false) if is_wait => unsafe { *call.own_word = turnstile::passed() },
        (_, true) if is_wait => {
            // SAFETY: as above.
            let passed_before = unsafe { *call.own_word };
            guard::guarded(|| pc_sampling::recover(call.context, passed_before));
        }
        (_, false) => turnstile::enter(),
        (_, true) => turnstile::leave(),
    }
}
