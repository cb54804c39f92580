//! Attaches CUPTI to the process, and switches its tracing on and off.
//!
//! What can safely be switched is narrow, as found with CUPTI 13.0:
//! - Once attached, CUPTI slows graphs even with nothing enabled, and `cuptiFinalize` breaks programs
//!   that use graphs or threads. So a paused process attaches at its first window, and stays attached.
//! - Switching API functions while threads call them can crash, so the agent's stay on.
//! - Kernels' tracing is switched only while no launch is under way.
//! - Whole graphs must be traced from before they are instantiated, and that cannot be switched.

use std::error::Error;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use wavetap_vendor::cuda_driver::VersionQuery;
use wavetap_vendor::cupti::{self, Api, CuptiError, kind};
use wavetap_wire::Obeyed;
use wavetap_wire::counting::CounterSource;

use super::buffers::Buffers;
use super::forwarder::Forwarder;
use super::managed::Managed;
use super::switches::{self, User};
use super::{CUDA, Cuda, calls, counters, functions, guest, pc_sampling, subscription, turnstile};
use crate::backend::{Backend, Progress};
use crate::link::{self, IdSpace, Link};
use crate::{capture, ending, guard};

const WORK_KINDS: [u32; 4] =
    [kind::CONCURRENT_KERNEL, kind::MEMCPY, kind::PEER_MEMCPY, kind::MEMSET];

static DRIVER_HAS_STARTED: AtomicBool = AtomicBool::new(false);
static IS_ATTACHED: AtomicBool = AtomicBool::new(false);
static HEARS_LAUNCHES: AtomicBool = AtomicBool::new(false);
/// As CUPTI has it, which can stay on when it was asked to be off.
static IS_OFF: AtomicBool = AtomicBool::new(false);

fn set_tracing(on: bool) {
    let Some(link) = link::existing() else { return };
    let Some(Cuda { cupti, switches, .. }) = CUDA.get() else { return attach_once(link) };
    pc_sampling::switch(on);
    // Staying on costs only time, since the collector drops what is outside a window.
    let hears_launches = HEARS_LAUNCHES.load(Relaxed);
    if guest::has_taken_over() || !(hears_launches || on && IS_OFF.load(Relaxed)) {
        return;
    }
    turnstile::while_closed(|is_quiet| {
        if (on || is_quiet) && IS_OFF.swap(!on, Relaxed) == on {
            let switch = |kind| guard::lock(switches).set(cupti, User::Agent, kind, on);
            WORK_KINDS
                .into_iter()
                .try_for_each(switch)
                .unwrap_or_else(|error| warn_not_traced(&error));
        }
    });
}

/// Leaves CUPTI's callbacks to the program's own profiler, with all that depends on them.
pub fn give_up_callbacks() {
    let Some(cuda) = CUDA.get() else { return };
    if counters::stop() {
        link::warn(
            "CUDA kernels were not counted once the program's own profiler had started, since only one \
             tool can have CUPTI's callbacks. Turn that profiler off to count them all.",
        );
    }
    let stopped = guard::lock(&cuda.switches).stop_serializing(&cuda.cupti);
    stopped.unwrap_or_else(|error| warn_not_traced(&error));
    HEARS_LAUNCHES.store(false, Relaxed);
    if link::existing().is_some_and(|link| link.triggers.obeyed == Obeyed::All) {
        link::warn(
            "cudaProfilerStart and cudaProfilerStop had no effect on the recording once the program's own profiler had started.",
        );
    }
    subscription::give_up();
}

/// Only so that there is a thread to hear the collector.
struct Listener;

impl Backend for Listener {
    fn poll(&self, _: bool) -> Progress {
        Progress::default()
    }
}

pub fn start(link: &'static Link) -> bool {
    let triggers = &link.triggers;
    // Sampling warps needs to see each context and module from its start.
    let can_wait = link.gate().is_idle()
        && !triggers.whole_graphs
        && triggers.obeyed < Obeyed::All
        && link.settings.pc_sampling.is_none();
    if can_wait {
        ending::serve(&Listener);
    } else {
        attach_once(link);
    }
    DRIVER_HAS_STARTED.store(true, Relaxed);
    if can_wait || CUDA.get().is_some() && !triggers.whole_graphs {
        capture::govern(link, set_tracing, !can_wait);
    }
    true
}

fn warn_not_traced(error: &dyn Error) {
    link::warn(&format!("CUDA was not traced: {error}."));
    link::report_missing_kernels("CUDA was not traced");
}

/// CUPTI, if it is tracing. The program's own profiler may need it before `cuInit` or the first window.
pub fn for_guest() -> Option<&'static Cuda> {
    if CUDA.get().is_none() && VersionQuery::installed().is_some() {
        attach_once(
            link::get()
                .filter(|link| link.settings.memory.is_none() && link.settings.light.is_none())?,
        );
    }
    CUDA.get().filter(|_| IS_ATTACHED.load(Relaxed))
}

fn attach_once(link: &'static Link) {
    static IS_TRIED: AtomicBool = AtomicBool::new(false);
    if !IS_TRIED.swap(true, Relaxed) {
        match attach(link, DRIVER_HAS_STARTED.load(Relaxed)) {
            Ok(()) => IS_ATTACHED.store(true, Relaxed),
            Err(error) => warn_not_traced(&*error),
        }
    }
}

fn attach(link: &'static Link, is_late: bool) -> Result<(), Box<dyn Error>> {
    let cupti = cupti::find()?;
    let ids = IdSpace::next();
    let functions = functions::define(&cupti, &link.settings.api, ids);
    let cuda = CUDA.get_or_init(|| Cuda {
        cupti,
        clock: link.settings.clock,
        driver: VersionQuery::installed(),
        functions,
        switches: Mutex::default(),
        managed: Managed::new(link.counting(CounterSource::Cupti).is_some()),
        buffers: Buffers::default(),
        forwarder: Mutex::new(Forwarder::new(ids)),
        delivered: AtomicU64::new(0),
        checked_for_rival: AtomicBool::new(false),
    });
    let cupti = &cuda.cupti;
    if link.triggers.outlives_faults {
        // Confidential computing forbids it, and tracing works without.
        let _ = cupti.keep_times_on_host();
    }
    cupti.register(super::request_buffer, super::complete_buffer, super::timestamp)?;
    let enable = |kind| guard::lock(&cuda.switches).set(cupti, User::Agent, kind, true);
    if link.triggers.whole_graphs {
        enable(kind::GRAPH)?;
    }
    let mut kinds = WORK_KINDS;
    // The instructions that concurrent tracing adds would be counted as the kernel's own, and they
    // make the counters that patch a kernel read 0.
    if super::start_counting(link, cupti) {
        kinds[0] = kind::SERIAL_KERNEL;
    }
    if let Some(period) = link.settings.pc_sampling {
        pc_sampling::start(cupti, ids, period);
    }
    HEARS_LAUNCHES.store(calls::listen(cupti, link), Relaxed);
    subscription::watch_modules(cupti);
    let mut enabled = Ok(());
    turnstile::while_closed(|_| enabled = kinds.into_iter().try_for_each(enable));
    enabled?;
    if is_late {
        cupti.enable_with_existing(kind::DEVICE)?;
    }
    enable(kind::DEVICE)?;
    let traced = trace_functions(cuda, is_late);
    ending::serve(cuda);
    // For `Managed`, which must not wait for the housekeeper's next round.
    link.gate().ring_bell();

    link::inform(&format!(
        "CUDA traced with CUPTI {} from {}.",
        cupti.version,
        cupti.path.display()
    ));
    Ok(traced?)
}

fn trace_functions(Cuda { cupti, functions, .. }: &Cuda, is_late: bool) -> Result<(), CuptiError> {
    for api in Api::ALL {
        if is_late || !cupti.can_enable_single_functions() {
            cupti.enable(api.kind())?;
            switches::trace_other_functions(cupti, functions, api, false)?;
        } else {
            let ids = cupti.function_names(api).map(|(id, _)| id);
            ids.filter(|&id| functions.get(api, id).is_some())
                .try_for_each(|id| cupti.trace_function(api, id, true))?;
        }
    }
    if !cupti.can_enable_single_functions() {
        let text = format!(
            "CUPTI {} cannot trace chosen functions alone, so every CUDA call was traced and then \
             filtered. CUPTI 12.5 or newer slows the program less.",
            cupti.version
        );
        link::warn(&text);
    }
    Ok(())
}
