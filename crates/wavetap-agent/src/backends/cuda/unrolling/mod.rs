//! Launches a graph's nodes one by one, so that its kernels are counted, inspected and traced like any others.

mod plan;

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use wavetap_vendor::LoadedObject;
use wavetap_vendor::cuda_direct::{EVENT_WITHOUT_TIME, PER_THREAD_STREAM, instantiate, node_type};
use wavetap_vendor::cupti::functions::public_name;

use self::plan::Plan;
use super::cupti;
use super::driver::{self, ask, call};
use super::graph::{Update, node_id};
use crate::hooks::{Arguments, Hook, Service};
use crate::{guard, link, markers, wrapping};

const UNFOLLOWED: &str = "it was updated in a way that could not be followed";

struct Graph {
    id: u32,
    kernels: usize,
    /// Or why it runs whole.
    plan: Result<Plan, &'static str>,
    /// The last launch's stream, and an event that follows it.
    last: Option<(usize, usize)>,
    was_explained: bool,
}

static GRAPHS: Mutex<Option<HashMap<usize, Arc<Mutex<Graph>>>>> = Mutex::new(None);

thread_local!(static LAUNCHING: Cell<Option<(u32, u64)>> = const { Cell::new(None) });

/// The graph and the node, if this thread is launching one.
pub fn current_node() -> Option<(u32, u64)> {
    LAUNCHING.get()
}

fn find(executable: usize) -> Option<Arc<Mutex<Graph>>> {
    guard::lock(&GRAPHS).as_ref()?.get(&executable).cloned()
}

/// Runs `follow` after each call that succeeds.
fn after(follow: impl Fn(&Arguments) -> Option<()> + Send + Sync + 'static) -> Service {
    Service::around(move |hook, arguments| {
        // SAFETY: a service is given only its own function's arguments.
        let status = unsafe { hook.call(arguments) };
        (status == 0).then(|| guard::guarded(|| follow(arguments)));
        status
    })
}

/// `default_stream` is what that function takes stream 0 to mean.
pub fn service(library: &LoadedObject, name: &str, default_stream: usize) -> Option<Service> {
    // SAFETY: a service is given only its own function's arguments.
    unsafe {
        Some(match public_name(name) {
            "cuGraphInstantiate"
            | "cuGraphInstantiateWithFlags"
            | "cuGraphInstantiateWithParams" => {
                after(|&[executable, source, ..]| add(*(executable as *const usize), source))
            }
            "cuGraphExecDestroy" => after(|&[executable, ..]| {
                let graph = guard::lock(&GRAPHS).as_mut()?.remove(&executable);
                graph.map(drop)
            }),
            "cuGraphLaunch" => {
                Service::around(move |hook, arguments| launch(hook, arguments, default_stream))
            }
            _ => {
                // Each way to update an executable's node has its like for a plain graph's.
                let (update, setter) =
                    (Update::of(name)?, library.function(&name.replace("cuGraphExec", "cuGraph")));
                after(move |arguments| {
                    guard::lock(&*find(arguments[0])?).update(update, setter, arguments);
                    Some(())
                })
            }
        })
    }
}

/// # Safety
/// `executable` must just have been made from `source`.
unsafe fn add(executable: usize, source: usize) -> Option<()> {
    static LAST_ID: AtomicU32 = AtomicU32::new(0);
    link::existing().and(driver::load().ok())?;
    let (id, mut flags) = (LAST_ID.fetch_add(1, Relaxed) + 1, 0);
    let mut graph =
        Graph { id, kernels: 0, plan: Err(UNFOLLOWED), last: None, was_explained: false };
    // SAFETY: the caller's promise.
    unsafe {
        graph.read(source);
        if call!(cuGraphExecGetFlags(executable, &mut flags))
            && flags & instantiate::DEVICE_LAUNCH != 0
        {
            graph.plan = Err("it can be launched from the device");
        }
    }
    guard::lock(&GRAPHS).get_or_insert_default().insert(executable, Arc::new(graph.into()));
    Some(())
}

/// # Safety
/// The arguments must be those of a call of `cuGraphLaunch`.
unsafe fn launch(hook: &Hook, arguments: &Arguments, default_stream: usize) -> i32 {
    let (stream, mut is_capturing) =
        (if arguments[1] == 0 { default_stream } else { arguments[1] }, 0);
    // SAFETY: the caller's promise.
    unsafe {
        let unrolled = guard::guarded(|| {
            let graph = link::existing().and(find(arguments[0]))?;
            (call!(cuStreamIsCapturing(stream, &mut is_capturing)) && is_capturing == 0)
                .then_some(())?;
            guard::lock(&graph).launch(stream)
        });
        unrolled.flatten().unwrap_or_else(|| hook.call(arguments))
    }
}

impl Graph {
    /// # Safety
    /// The graph must be live.
    unsafe fn read(&mut self, source: usize) {
        let collectives = link::existing().map_or(&[][..], |link| &link.settings.collectives);
        // SAFETY: the caller's promise.
        unsafe {
            let nodes = plan::all_nodes(source);
            self.kernels = nodes.iter().filter(|(_, kind)| *kind == node_type::KERNEL).count();
            self.plan = Plan::of(source, &nodes, collectives);
            for (position, captured) in nodes
                .iter()
                .enumerate()
                .filter_map(|(position, (node, _))| Some((position, cupti::node_id(*node)?)))
            {
                markers::node_cloned(captured, node_id(self.id, position));
            }
        }
    }

    /// # Safety
    /// The arguments must be those of such an update, which has succeeded, and `setter` its like for a plain graph.
    unsafe fn update(
        &mut self,
        update: Update,
        setter: Option<usize>,
        &[_, node, parameters, ..]: &Arguments,
    ) {
        let Ok(plan) = &mut self.plan else { return };
        let copy = plan.copies.get(&node).copied();
        // SAFETY: the caller's promise.
        let is_followed = unsafe {
            match update {
                // Such an update leaves a disabled node disabled, and which that is in the new graph cannot be told.
                Update::Whole if plan.steps.iter().all(|step| step.is_enabled) => {
                    return self.read(node);
                }
                Update::Whole | Update::Child => false,
                Update::Enabled => copy
                    .and_then(|copy| plan.step_of(copy))
                    .map(|step| step.is_enabled = parameters as u32 != 0)
                    .is_some(),
                _ => {
                    let is_own = copy.and_then(|copy| plan.step_of(copy)).is_some();
                    setter
                        .zip(copy)
                        .filter(|_| is_own)
                        .and_then(|(setter, copy)| wrapping::invoke(setter, [copy, parameters]))
                        .is_some_and(|status| status as i32 == 0)
                }
            }
        };
        if !is_followed {
            self.plan = Err(UNFOLLOWED);
        }
    }

    /// `None` if it must run whole.
    ///
    /// # Safety
    /// The stream must be live.
    unsafe fn launch(&mut self, stream: usize) -> Option<i32> {
        // SAFETY: the caller's promise.
        unsafe {
            // CUDA runs one graph's launches one after another, even on different streams.
            if let Some((_, event)) =
                self.last.filter(|(last, _)| *last != stream || stream <= PER_THREAD_STREAM)
            {
                call!(cuStreamWaitEvent(stream, event, 0));
            }
            let plan = match &self.plan {
                Ok(plan) => plan,
                Err(obstacle) => {
                    if !std::mem::replace(&mut self.was_explained, true) {
                        let (kernels, plural) =
                            (self.kernels, if self.kernels == 1 { "" } else { "s" });
                        link::warn(&format!(
                            "A CUDA graph of {kernels} kernel{plural} ran whole, because {obstacle}."
                        ));
                    }
                    return None;
                }
            };
            let mut statuses = plan.steps.iter().filter(|step| step.is_enabled).map(|step| {
                LAUNCHING.set(Some((self.id, node_id(self.id, step.position))));
                step.launch(stream)
            });
            let failure = statuses.find(|&status| status != 0);
            LAUNCHING.set(None);
            let event = self
                .last
                .map(|(_, event)| event)
                .or_else(|| ask!(cuEventCreate(_, EVENT_WITHOUT_TIME)));
            self.last = event
                .filter(|&event| call!(cuEventRecord(event, stream)))
                .map(|event| (stream, event));
            Some(failure.unwrap_or(0))
        }
    }
}
