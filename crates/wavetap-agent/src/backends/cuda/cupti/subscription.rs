//! The agent's use of CUPTI's one subscription to callbacks, which it gives up to any tool that asks.

use std::error::Error;
use std::ffi::c_void;
use std::sync::{Mutex, OnceLock};

use foldhash::HashSet;
use wavetap_vendor::cupti::Cupti;
use wavetap_vendor::cupti::callbacks::{
    CONTEXT_CREATED, CONTEXT_DESTROY_STARTING, Callback, GRAPH_CREATED, GraphPart, MODULE_LOADED,
    Module, NODE_CLONED, NODE_CREATED, RESOURCE, Resource, Subscriber,
};

use super::{instruction_counts, modules, pc_sampling};
use crate::backends::cuda::device_launches;
use crate::{guard, markers};

static SUBSCRIBER: Mutex<Option<Subscriber>> = Mutex::new(None);
static NODE_ID: OnceLock<unsafe extern "C" fn(usize, *mut u64) -> u32> = OnceLock::new();
/// Gets all callbacks but those for modules and graphs.
static LISTENER: OnceLock<Callback> = OnceLock::new();
/// The names of the loaded kernels that launch work from the device.
pub static LAUNCHERS: Mutex<Option<HashSet<Box<[u8]>>>> = Mutex::new(None);

/// Hears of modules as they load and of graphs as they are made, which adds nothing to a launch, and of the domains and ids in `wanted`.
fn subscribe(
    cupti: &Cupti,
    wanted: impl IntoIterator<Item = (u32, u32)>,
) -> Result<(), Box<dyn Error>> {
    let mut held = guard::lock(&SUBSCRIBER);
    let subscriber = held.take().map_or_else(|| Subscriber::new(cupti, callback), Ok)?;
    let subscriber = held.insert(subscriber);
    for (domain, id) in wanted
        .into_iter()
        .chain([MODULE_LOADED, CONTEXT_CREATED, CONTEXT_DESTROY_STARTING].map(|id| (RESOURCE, id)))
    {
        subscriber.enable(domain, id)?;
    }
    if let Some(function) = subscriber.node_ids() {
        NODE_ID.get_or_init(|| function);
        [GRAPH_CREATED, NODE_CREATED, NODE_CLONED]
            .into_iter()
            .try_for_each(|id| subscriber.enable(RESOURCE, id))?;
    }
    Ok(())
}

/// Does nothing while another tool has the subscription.
pub fn watch_modules(cupti: &Cupti) {
    let _ = subscribe(cupti, []);
}

/// Has `listener` called for each domain and id of `wanted`.
pub fn listen(
    cupti: &Cupti,
    listener: Callback,
    wanted: impl IntoIterator<Item = (u32, u32)>,
) -> Result<(), Box<dyn Error>> {
    LISTENER.set(listener).map_err(|_| "CUPTI's callbacks are in use for counters")?;
    subscribe(cupti, wanted)
}

pub fn give_up() {
    let subscriber = guard::lock(&SUBSCRIBER).take();
    drop(subscriber);
}

unsafe extern "C" fn callback(own: usize, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: these are CUPTI's arguments, which has each id's struct for the length of the call.
    unsafe {
        let details = || (*data.cast::<Resource>()).details;
        if domain == RESOURCE {
            guard::guarded(|| note_context(id, (*data.cast::<Resource>()).context));
        }
        match (domain, id) {
            (RESOURCE, MODULE_LOADED) => {
                guard::guarded(|| note_module(details().cast::<Module>().as_ref()?))
            }
            (RESOURCE, CONTEXT_CREATED) => None,
            (RESOURCE, GRAPH_CREATED) => guard::guarded(markers::graph_begins).map(Some),
            (RESOURCE, NODE_CREATED | NODE_CLONED) => guard::guarded(|| {
                note_node(details().cast::<GraphPart>().as_ref()?, id == NODE_CLONED)
            }),
            _ => LISTENER.get().map(|listener| listener(own, domain, id, data)).map(Some),
        };
    }
}

fn note_context(event: u32, context: usize) {
    if event == CONTEXT_CREATED {
        pc_sampling::add_context(context);
        instruction_counts::add_context(context);
    } else if event == CONTEXT_DESTROY_STARTING {
        pc_sampling::finish(Some(context));
        instruction_counts::report(Some(context));
    }
}

/// # Safety
/// Here and below, the argument must be CUPTI's.
unsafe fn note_module(module: &Module) -> Option<()> {
    // SAFETY: the caller's promise.
    let image = unsafe { std::ptr::slice_from_raw_parts(module.image, module.bytes).as_ref()? };
    modules::note_loaded(image);
    let names = device_launches::launchers(image).filter(|names| !names.is_empty())?;
    guard::lock(&LAUNCHERS).get_or_insert_default().extend(names);
    Some(())
}

/// `None` unless CUPTI is tracing.
pub unsafe fn node_id(node: usize) -> Option<u64> {
    let mut id = 0;
    // SAFETY: the caller's promise.
    (unsafe { NODE_ID.get()?(node, &mut id) } == 0).then_some(id)
}

unsafe fn note_node(part: &GraphPart, is_clone: bool) -> Option<()> {
    // SAFETY: the caller's promise.
    let id_of = |node| unsafe { node_id(node) };
    match is_clone {
        true => markers::node_cloned(id_of(part.original_node)?, id_of(part.node)?),
        false => markers::node_added(id_of(part.node)?),
    }
    Some(())
}
