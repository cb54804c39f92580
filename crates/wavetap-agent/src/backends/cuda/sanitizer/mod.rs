//! Memory analysis on CUDA, through NVIDIA's Sanitizer API.
//!
//! A module is patched just before a chosen launch, and unpatched soon after, so other launches run
//! at full speed. Each chosen launch fills a table of its own, which is read once the program has
//! waited for it.
//!
//! The driver holds locks of its own within a launch, so all that may wait is done as its function
//! is entered instead.

mod allocations;
mod calls;
mod context;
mod findings;
mod launches;
mod module;
mod patcher;
mod patching;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, OnceLock};

use wavetap_vendor::sanitizer::events::{self, Event, Launch};
use wavetap_vendor::sanitizer::{self, Sanitizer};
use wavetap_wire::memory::Inspecting;

use self::allocations::Allocations;
use self::calls::Entered;
use self::context::{Context, Streams};
use self::findings::Inspected;
use self::launches::{Begun, Launches};
use self::module::Module;
use self::patcher::ANY_MODULE;
use crate::backend::{Backend, Progress};
use crate::link::{self, Link};
use crate::{choice, ending, guard};

const NO_TIMELINE: &str = "Under --memory, CUDA kernels have no times, and copies and API calls are not \
                           recorded: NVIDIA allows one tool at a time. Record without it for those.";
const IN_GRAPHS: &str = "they are in a CUDA graph that could not be launched node by node, so --memory cannot inspect them. Run without that graph";

struct Inspector {
    sanitizer: Sanitizer,
    settings: &'static Inspecting,
    launches: Mutex<Launches>,
    allocations: Mutex<Arc<Allocations>>,
    /// In one order for every thread, since a call may take a permit from each.
    contexts: Mutex<BTreeMap<usize, &'static Context>>,
}

static INSPECTOR: OnceLock<Inspector> = OnceLock::new();

/// A launch, from its beginning to its end.
struct Launching {
    begun: Begun,
    context: &'static Context,
    /// If it was chosen. The error says why it cannot be inspected.
    inspected: Option<Result<Inspected, String>>,
}

/// What a thread is in the middle of.
struct UnderWay {
    call: Option<Entered>,
    launch: Option<Launching>,
}

thread_local! {
    // What our own calls cause is not the program's doing.
    static IS_SERVING: Cell<bool> = const { Cell::new(false) };
    // With no destructor, this serves launches from the program's own destructors.
    static UNDER_WAY: RefCell<ManuallyDrop<UnderWay>> =
        const { RefCell::new(ManuallyDrop::new(UnderWay { call: None, launch: None })) };
}

pub fn start(link: &'static Link) -> bool {
    let Some(settings) = &link.settings.memory else { return false };
    let sanitizer = match sanitizer::subscribe(callback) {
        Ok(sanitizer) => sanitizer,
        Err(cause) => {
            link::warn(&format!(
                "The memory accesses of CUDA kernels were not inspected: {cause}."
            ));
            return false;
        }
    };
    link::inform(&format!("CUDA kernels patched with {}.", sanitizer.path.display()));
    link::warn(NO_TIMELINE);
    let (allocations, contexts) = Default::default();
    let launches = Launches::new(link.settings.clock).into();
    ending::serve(INSPECTOR.get_or_init(|| Inspector {
        sanitizer,
        settings,
        launches,
        allocations,
        contexts,
    }));
    true
}

unsafe extern "C" fn callback(_: usize, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: these are the callback's own arguments.
    let Some((inspector, event)) = INSPECTOR.get().zip(unsafe { events::decode(domain, id, data) })
    else {
        return;
    };
    if !IS_SERVING.replace(true) {
        let serve = || UNDER_WAY.with_borrow_mut(|under_way| inspector.serve(event, under_way));
        guard::keeping_errno(|| guard::guarded(serve));
        IS_SERVING.set(false);
    }
}

impl Inspector {
    fn context(&'static self, handle: usize) -> &'static Context {
        let new = || &*Box::leak(Box::new(Context::new(&self.sanitizer, self.settings, handle)));
        guard::lock(&self.contexts).entry(handle).or_insert_with(new)
    }

    fn all_contexts(&self) -> Vec<&'static Context> {
        guard::lock(&self.contexts).values().copied().collect()
    }

    fn serve(&'static self, event: Event, under_way: &mut UnderWay) {
        match event {
            Event::CallBegins(function, call) if under_way.call.is_none() => {
                under_way.call =
                    calls::role(call.function()).map(|role| self.enter(function, role, call));
            }
            Event::CallBegins(..) => {}
            Event::CallEnds(function) => {
                drop(under_way.call.take_if(|call| call.function == function))
            }
            Event::LaunchBegins(launch, kernel) => {
                let is_chosen = under_way.call.as_mut().and_then(|call| call.is_chosen.take());
                let is_chosen = is_chosen.unwrap_or_else(|| {
                    choice::wants_launch_of_variant(kernel.to_bytes(), launch.function as u64)
                });
                under_way.launch = Some(self.begin(launch, kernel, is_chosen));
            }
            Event::LaunchEnds => under_way.launch.take().into_iter().for_each(Launching::end),
            Event::GraphLaunchBegins(launch) => {
                link::report_missing_kernels(IN_GRAPHS);
                self.context(launch.context).patcher.note_launch(launch.stream, ANY_MODULE);
            }
            Event::Synchronized { context, stream } => {
                self.context(context).report(stream.map_or(Streams::All, Streams::Only))
            }
            Event::Allocated(memory) => {
                Arc::make_mut(&mut guard::lock(&self.allocations)).add(memory.address, memory.bytes)
            }
            Event::Freed(memory) => {
                Arc::make_mut(&mut guard::lock(&self.allocations)).remove(memory.address)
            }
            Event::ModuleLoaded(loaded, image) => {
                let may_patch = under_way.call.as_ref().is_some_and(|call| call.may_patch);
                self.context(loaded.context)
                    .patcher
                    .add_module(Module::new(loaded.module, image), may_patch);
            }
            // Tables have usually been read by now, as the function that ends these was entered.
            Event::ModuleEnds(ending) => {
                self.context(ending.context).report_unless_busy(Streams::All);
                self.context(ending.context).patcher.forget_module(ending.module);
            }
            Event::StreamEnds(ending) => {
                self.context(ending.context).report_unless_busy(Streams::Only(ending.stream));
                self.context(ending.context).patcher.forget_stream(ending.stream);
            }
            Event::ContextEnds(handle) => {
                self.context(handle).report_unless_busy(Streams::All);
                guard::lock(&self.contexts).remove(&handle);
            }
        }
    }

    fn begin(&'static self, launch: &Launch, kernel: &CStr, is_chosen: bool) -> Launching {
        let begun = guard::lock(&self.launches).begin(launch, kernel);
        let context = self.context(launch.context);
        context.patcher.note_launch(launch.stream, launch.module);
        let inspected = if is_chosen {
            let allocations = guard::lock(&self.allocations).clone();
            Some(context.inspect(launch, kernel, allocations))
        } else {
            context.let_pass(launch);
            None
        };
        Launching { begun, context, inspected }
    }
}

impl Launching {
    fn end(self) {
        self.begun.send(self.inspected.is_some());
        match self.inspected {
            Some(Ok(inspected)) => {
                self.context.await_findings(self.begun.identity(), inspected);
                ending::work_issued();
            }
            Some(Err(reason)) => findings::send_none(self.begun.identity(), &reason),
            None => {}
        }
    }
}

impl Backend for Inspector {
    fn poll(&self, ending: bool) -> Progress {
        if ending {
            IS_SERVING.set(true);
            self.all_contexts().iter().for_each(|context| context.report(Streams::All));
        }
        Progress::default()
    }
}
