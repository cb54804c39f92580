//! Counts chosen CUDA kernels, from CUPTI's callbacks around the driver's launch functions.
//!
//! The range profiler counts whatever its context runs while it is started, so a context's launches
//! take turns, and each starts or stops it as it needs.

use std::cell::Cell;
use std::error::Error;
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, OnceLock};

use foldhash::HashMap;
use wavetap_vendor::cupti::callbacks::{self, DriverCall, Resource};
use wavetap_vendor::cupti::{Api, Cupti, Profiling, functions};
use wavetap_wire::counting::Counting;
use wavetap_wire::record::{Effect, Kernel};

use super::session::Session;
use super::subscription;
use crate::{choice, ending, guard, kernel_names, link};

pub const IN_GRAPHS: &str = "they are in a CUDA graph that could not be launched node by node, so they can be neither counted nor traced. Run without that graph, or without --counters";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Launch,
    GraphLaunch,
    /// A copy or fill, which the driver may do with a kernel that replay would count.
    Transfer,
    BeginCapture,
    EndCapture,
}

struct Counters {
    counting: &'static Counting,
    profiling: Profiling,
    /// By the driver function's id.
    roles: HashMap<u32, Role>,
    /// By context. An entry stays, since a later context is likely to have the same address.
    sessions: Mutex<HashMap<usize, &'static Mutex<Session>>>,
}

static COUNTERS: OnceLock<Counters> = OnceLock::new();
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

// Calls that CUPTI or the driver makes within a turn are not the program's.
thread_local!(static HAS_TURN: Cell<bool> = const { Cell::new(false) });

/// Lasts from a call's entry to its return.
struct Turn {
    session: MutexGuard<'static, Session>,
    /// The launch's id, if it is being counted.
    counted: Option<u64>,
}

impl Turn {
    fn new(session: MutexGuard<'static, Session>) -> Self {
        HAS_TURN.set(true);
        Self { session, counted: None }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        HAS_TURN.set(false);
    }
}

fn role(function: &str, counting: &Counting) -> Option<Role> {
    match functions::classify(function).0 {
        _ if function == "cuGraphLaunch" => Some(Role::GraphLaunch),
        Effect::Kernel => Some(Role::Launch),
        Effect::BeginCapture => Some(Role::BeginCapture),
        Effect::EndCapture => Some(Role::EndCapture),
        Effect::Work if counting.replay => Some(Role::Transfer),
        _ => None,
    }
}

pub fn start(cupti: &Cupti, counting: &'static Counting) -> Result<(), Box<dyn Error>> {
    let profiling = Profiling::load(cupti)?;
    let roles = cupti
        .function_names(Api::Driver)
        .filter_map(|(id, name)| Some((id, role(name, counting)?)));
    let (roles, sessions) = (roles.collect(), Mutex::default());
    let counters = COUNTERS.get_or_init(|| Counters { counting, profiling, roles, sessions });
    let calls = counters.roles.keys().map(|&id| (callbacks::DRIVER, id));
    let wanted = calls.chain([(callbacks::RESOURCE, callbacks::CONTEXT_DESTROY_STARTING)]);
    subscription::listen(cupti, callback, wanted)
}

/// Reports what has been counted, and counts no more. Says whether it was counting.
pub fn stop() -> bool {
    let Some(counters) = COUNTERS.get().filter(|_| !IS_STOPPED.swap(true, SeqCst)) else {
        return false;
    };
    let sessions: Vec<_> = guard::lock(&counters.sessions).values().copied().collect();
    // This waits for the launches that are under way.
    sessions.into_iter().for_each(|session| Turn::new(guard::lock(session)).session.close());
    true
}

/// Whether a serial record tells of no kernel of the program's. The range profiler launches one of its
/// own beside each that it counts, and a graph has a single record, whatever its nodes.
pub fn is_artefact(kernel: &Kernel, name: &[u8]) -> bool {
    name == b"WaitNs" || kernel.work.graph != 0 || kernel.work.graph_node != 0
}

/// Reports what has been counted in each context that is idle, or in all if the process is `ending`.
pub fn poll(ending: bool) {
    let Some(counters) = COUNTERS.get() else { return };
    let sessions: Vec<_> = guard::lock(&counters.sessions).values().copied().collect();
    for session in sessions.into_iter().filter_map(|session| session.try_lock().ok()) {
        let mut turn = Turn::new(session);
        if ending || turn.session.is_idle() {
            turn.session.report();
        }
    }
}

unsafe extern "C" fn callback(_: usize, domain: u32, id: u32, data: *const c_void) {
    let Some(counters) = COUNTERS.get() else { return };
    // SAFETY: CUPTI passes the domain's struct, and its own word is the same on entry and return.
    let serve = || unsafe {
        if domain == callbacks::RESOURCE {
            let turn = counters.take_turn((*data.cast::<Resource>()).context);
            return turn.into_iter().for_each(|mut turn| turn.session.close());
        }
        let (call, role) = (&*data.cast::<DriverCall>(), counters.roles[&id]);
        if call.is_returning == 0 {
            let turn = counters.enter(role, call).map(Box::new);
            *call.own_word = turn.map_or(0, |turn| Box::into_raw(turn) as u64);
        } else if *call.own_word != 0 {
            let turn = Box::from_raw(call.own_word.replace(0) as *mut Turn);
            counters.leave(*turn, role, *call.status == 0);
        }
    };
    guard::keeping_errno(|| guard::guarded(serve));
}

impl Counters {
    fn take_turn(&'static self, context: usize) -> Option<Turn> {
        if HAS_TURN.get() || context == 0 {
            return None;
        }
        let new =
            || &*Box::leak(Box::new(Session::new(&self.profiling, self.counting, context).into()));
        let session = *guard::lock(&self.sessions).entry(context).or_insert_with(new);
        Some(Turn::new(guard::lock(session))).filter(|_| !IS_STOPPED.load(SeqCst))
    }

    /// # Safety
    /// `call` must be CUPTI's, for a call that is being entered.
    unsafe fn enter(&'static self, role: Role, call: &DriverCall) -> Option<Turn> {
        let mut turn = self.take_turn(call.context)?;
        // SAFETY: the caller's promise. Only a launch has a name.
        let name = || unsafe { kernel_names::text_at(call.kernel) };
        let launch = (role == Role::Launch).then(|| super::launch_id(call.correlation));
        match role {
            Role::Launch if choice::wants_launch(name()) => {
                ending::work_issued();
                launch.into_iter().for_each(choice::announce);
                turn.counted = launch.filter(|_| turn.session.count_next());
            }
            Role::Launch | Role::Transfer => turn.session.pause(),
            Role::GraphLaunch => {
                link::report_missing_kernels(IN_GRAPHS);
                turn.session.pause();
            }
            // Reading waits for the device, which would spoil a capture.
            Role::BeginCapture => turn.session.report(),
            Role::EndCapture => {}
        }
        Some(turn)
    }

    fn leave(&self, mut turn: Turn, role: Role, succeeded: bool) {
        match role {
            Role::Launch if turn.counted.is_some() => {
                let launch = turn.counted.filter(|_| succeeded);
                turn.session.launched(launch);
            }
            Role::BeginCapture => turn.session.captures += usize::from(succeeded),
            // A capture that has been spoilt ends with an error.
            Role::EndCapture => turn.session.captures = turn.session.captures.saturating_sub(1),
            _ => {}
        }
    }
}
