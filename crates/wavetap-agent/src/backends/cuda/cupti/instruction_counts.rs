//! Counts how often each instruction runs, and with how many lanes, by having CUPTI patch every kernel.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::error::Error;
use std::ffi::{CString, c_void};
use std::sync::{Mutex, OnceLock};

use wavetap_vendor::cupti::callbacks::{self, DriverCall};
use wavetap_vendor::cupti::instructions::Inside;
use wavetap_vendor::cupti::{Api, Cupti, Profiling, functions};
use wavetap_wire::record::{Effect, InstructionCount};

use super::{counters, modules, subscription};
use crate::kernel_names::KernelNames;
use crate::{guard, link, thread};

struct Setup {
    inside: &'static Inside,
    profiling: Profiling,
    graph_launches: Vec<u32>,
}

#[derive(Default)]
struct State {
    /// The metrics' ids, by device.
    devices: BTreeMap<u32, [u64; 2]>,
    /// The same, by context. `None` for one in which counting failed.
    contexts: BTreeMap<usize, Option<[u64; 2]>>,
}

static SETUP: OnceLock<Setup> = OnceLock::new();
static STATE: Mutex<State> =
    Mutex::new(State { devices: BTreeMap::new(), contexts: BTreeMap::new() });

fn warn(error: &dyn Error) {
    link::warn(&format!(
        "CUDA kernels were traced, but their instructions were not counted: {error}."
    ));
}

/// Says whether it has started.
pub fn start(cupti: &Cupti) -> bool {
    let start = || -> Result<(), Box<dyn Error>> {
        let named = || cupti.function_names(Api::Driver);
        let graph_launches =
            Vec::from_iter(named().filter(|(_, name)| *name == "cuGraphLaunch").map(|(id, _)| id));
        let launches = named()
            .filter(|(_, name)| functions::classify(name).0 == Effect::Kernel)
            .map(|(id, _)| id);
        let wanted = Vec::from_iter(
            launches.chain(graph_launches.iter().copied()).map(|id| (callbacks::DRIVER, id)),
        );
        _ = SETUP.set(Setup {
            inside: modules::start(cupti)?,
            profiling: Profiling::load(cupti)?,
            graph_launches,
        });
        subscription::listen(cupti, callback, wanted)
    };
    start().inspect_err(|error| warn(&**error)).is_ok()
}

unsafe extern "C" fn callback(_: usize, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: CUPTI passes the domain's struct.
    let call = (domain == callbacks::DRIVER).then(|| unsafe { &*data.cast::<DriverCall>() });
    let Some((setup, call)) = SETUP.get().zip(call.filter(|call| call.is_returning == 0)) else {
        return;
    };
    guard::guarded(|| match setup.graph_launches.contains(&id) {
        true => link::report_missing_kernels(counters::IN_GRAPHS),
        false => _ = super::launch_id(call.correlation),
    });
}

pub fn add_context(context: usize) {
    let Some(Setup { inside, profiling, .. }) = SETUP.get() else { return };
    let mut state = guard::lock(&STATE);
    let mut enable = || -> Result<[u64; 2], Box<dyn Error>> {
        profiling.initialize()?;
        let ids = match state.devices.entry(inside.device(context)?) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let ids =
                    inside.count_on_device(*new.key(), &CString::new(profiling.chip(context)?)?)?;
                *new.insert(ids)
            }
        };
        inside.count_in(context)?;
        Ok(ids)
    };
    let ids = enable().inspect_err(|error| warn(&**error)).ok();
    state.contexts.insert(context, ids);
}

/// For one context that is about to be destroyed, or for all as the process ends.
pub fn report(context: Option<usize>) {
    let Some(Setup { inside, .. }) = SETUP.get() else { return };
    let (mut state, mut names) = (guard::lock(&STATE), KernelNames::default());
    let chosen =
        state.contexts.iter().filter(|(own, _)| context.is_none_or(|context| context == **own));
    for (&context, ids) in chosen.filter_map(|(context, ids)| Some((context, (*ids)?))) {
        let read = inside.counts(context, ids, |place, [executions, active_lanes]| {
            if executions > 0 {
                let count = InstructionCount {
                    executions,
                    active_lanes,
                    place: modules::place(&mut names, place),
                    unused: 0,
                };
                thread::send_patiently(&count, &[]);
            }
        });
        read.unwrap_or_else(|error| warn(&error));
    }
    context.inspect(|context| _ = state.contexts.remove(context));
}
