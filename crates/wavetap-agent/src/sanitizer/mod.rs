//! Memory analysis on CUDA, through NVIDIA's Sanitizer API.
//!
//! A module is patched just before a chosen launch, and unpatched soon after, so other launches run
//! at full speed. Each chosen launch fills a table of its own, which is read once the program has
//! waited for it.
//!
//! The driver may hold locks of its own around a callback, so the locks that every callback takes are
//! never held across a call into it.

mod allocations;
mod context;
mod findings;
mod launches;
mod module;
mod patcher;

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::{Arc, Mutex, Once, OnceLock};

use foldhash::HashMap;
use wavetap_vendor::sanitizer::events::{self, Event, Launch};
use wavetap_vendor::sanitizer::{self, Sanitizer};
use wavetap_wire::memory::Inspecting;
use wavetap_wire::record::Severity;

use self::allocations::Allocations;
use self::context::{Context, Streams};
use self::findings::Inspected;
use self::launches::{Begun, Launches};
use self::module::Module;
use crate::housekeeper::{self, Backend, Progress};
use crate::link::{self, Link};
use crate::{choice, ending, guard};

const NO_TIMELINE: &str = "Under --memory, CUDA kernels have no times, and copies and API calls are not \
                           recorded: NVIDIA allows one tool at a time. Record without it for those.";
const IN_GRAPHS: &str =
    "those in CUDA graphs are not covered by --memory; turn the program's graphs off";

struct Inspector {
    sanitizer: Sanitizer,
    settings: &'static Inspecting,
    launches: Mutex<Launches>,
    allocations: Mutex<Arc<Allocations>>,
    contexts: Mutex<HashMap<usize, Arc<Context>>>,
    modules: Mutex<HashMap<usize, Arc<Module>>>,
}

static INSPECTOR: OnceLock<Inspector> = OnceLock::new();

/// A launch, from its beginning to its end.
struct UnderWay {
    begun: Begun,
    context: Arc<Context>,
    /// If it was chosen. The error says why it cannot be inspected.
    inspected: Option<Result<Inspected, String>>,
}

thread_local! {
    // What our own calls cause is not the program's doing.
    static IS_SERVING: Cell<bool> = const { Cell::new(false) };
    // A pointer has no destructor, so launches from the program's own destructors work.
    static UNDER_WAY: Cell<*mut UnderWay> = const { Cell::new(std::ptr::null_mut()) };
}

fn replace_under_way(next: Option<UnderWay>) -> Option<UnderWay> {
    let last =
        UNDER_WAY.replace(next.map_or(std::ptr::null_mut(), |next| Box::into_raw(next.into())));
    // SAFETY: the pointer came from `Box::into_raw`, and has just been taken from its only home.
    (!last.is_null()).then(|| *unsafe { Box::from_raw(last) })
}

/// Says whether this now serves CUDA.
pub fn start(link: &'static Link) -> bool {
    let Some(settings) = &link.settings.memory else { return false };
    if INSPECTOR.get().is_some() {
        return true;
    }
    let sanitizer = match sanitizer::subscribe(callback) {
        Ok(sanitizer) => sanitizer,
        Err(cause) => {
            choice::warn(&format!(
                "The memory accesses of CUDA kernels were not inspected: {cause}."
            ));
            return false;
        }
    };
    link::note(Severity::Info, &format!("CUDA kernels patched with {}.", sanitizer.path.display()));
    link::note(Severity::Warning, NO_TIMELINE);
    let (allocations, contexts, modules) = Default::default();
    let launches = Launches::new(link.settings.clock).into();
    housekeeper::serve(INSPECTOR.get_or_init(|| Inspector {
        sanitizer,
        settings,
        launches,
        allocations,
        contexts,
        modules,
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
        guard::keeping_errno(|| guard::guarded(|| inspector.serve(event)));
        IS_SERVING.set(false);
    }
}

impl Inspector {
    fn context(&self, handle: usize) -> Arc<Context> {
        guard::lock(&self.contexts)
            .entry(handle)
            .or_insert_with(|| Context::new(handle).into())
            .clone()
    }

    fn all_contexts(&self) -> Vec<Arc<Context>> {
        guard::lock(&self.contexts).values().cloned().collect()
    }

    fn serve(&self, event: Event) {
        let sanitizer = &self.sanitizer;
        match event {
            Event::LaunchBegins(launch, kernel) => self.begin(launch, kernel),
            Event::LaunchEnds => replace_under_way(None).into_iter().for_each(Self::end),
            Event::Synchronized { context, stream } => {
                self.context(context).report(sanitizer, stream.map_or(Streams::All, Streams::Only))
            }
            Event::Allocated(memory) => {
                Arc::make_mut(&mut guard::lock(&self.allocations)).add(memory.address, memory.bytes)
            }
            Event::Freed(memory) => {
                Arc::make_mut(&mut guard::lock(&self.allocations)).remove(memory.address)
            }
            Event::ModuleLoaded(loaded, image) => {
                guard::lock(&self.modules)
                    .insert(loaded.module, Module::new(loaded.module, image).into());
            }
            Event::ModuleEnds(ending) => {
                let module = guard::lock(&self.modules).remove(&ending.module);
                module.into_iter().for_each(|module| {
                    self.context(ending.context).forget_module(sanitizer, &module)
                });
            }
            Event::StreamEnds(ending) => {
                self.context(ending.context).forget_stream(sanitizer, ending.stream)
            }
            Event::ContextEnds(handle) => {
                self.context(handle).report(sanitizer, Streams::All);
                guard::lock(&self.contexts).remove(&handle);
            }
            // A graph's kernels cannot be given a table, nor told that they have none.
            Event::GraphBuildBegins => {
                self.all_contexts().iter().for_each(|context| context.admit_graph(sanitizer, None))
            }
            Event::GraphLaunchBegins(launch) => {
                static SAID: Once = Once::new();
                SAID.call_once(|| link::report_missing_kernels(IN_GRAPHS));
                // Its nodes may be in other contexts than its stream.
                self.context(launch.context);
                for context in self.all_contexts() {
                    context.admit_graph(
                        sanitizer,
                        (context.handle == launch.context).then_some(launch.stream),
                    );
                }
            }
            Event::GraphCallEnds => {
                self.all_contexts().iter().for_each(|context| context.call_ends())
            }
        }
    }

    fn begin(&self, launch: &Launch, kernel: &CStr) {
        // The last launch failed, if it never ended.
        replace_under_way(None).into_iter().for_each(|failed| failed.context.call_ends());
        let begun = guard::lock(&self.launches).begin(launch, kernel);
        let (context, module) =
            (self.context(launch.context), guard::lock(&self.modules).get(&launch.module).cloned());
        let inspected = if choice::wants_launch(kernel.to_bytes()) {
            let module = module.ok_or("its module was loaded by the driver itself".to_owned());
            let allocations = guard::lock(&self.allocations).clone();
            Some(module.and_then(|module| {
                context.inspect(
                    &self.sanitizer,
                    self.settings,
                    (launch, kernel),
                    module,
                    allocations,
                )
            }))
        } else {
            context.let_pass(&self.sanitizer, launch);
            None
        };
        replace_under_way(Some(UnderWay { begun, context, inspected }));
    }

    fn end(UnderWay { begun, context, inspected }: UnderWay) {
        context.call_ends();
        begun.send(inspected.is_some());
        match inspected {
            Some(Ok(inspected)) => {
                context.await_findings(begun.identity(), inspected);
                ending::work_issued();
            }
            Some(Err(reason)) => findings::send_none(begun.identity(), &reason),
            None => {}
        }
    }
}

impl Backend for Inspector {
    fn poll(&self, ending: bool) -> Progress {
        if ending {
            IS_SERVING.set(true);
            self.all_contexts()
                .iter()
                .for_each(|context| context.report(&self.sanitizer, Streams::All));
        }
        Progress { waiting: false, sent: 0 }
    }
}
