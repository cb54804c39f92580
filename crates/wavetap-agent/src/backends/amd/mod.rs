//! AMD's runtimes: HIP through its tracer hook and, on request, HSA's calls and queues through its tool
//! interface. ROCTx's ranges are here too.

mod allocations;
mod completions;
mod copy_times;
mod hip;
mod hip_calls;
mod hip_light;
mod hip_orders;
mod hip_work;
mod hook;
mod hsa;
mod hsa_copies;
mod inspection;
mod queues;
mod roctracer;
mod roctx;

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{LazyLock, Mutex};

use wavetap_vendor::rocm::hip::LIBRARY;
use wavetap_vendor::rocm::hsa::{Gpu, LIBRARY as HSA_LIBRARY};
use wavetap_vendor::{LoadedObject, rebind};
use wavetap_wire::COLLECTOR_VARIABLE;
use wavetap_wire::record::Kernel;

use crate::backend::Watcher;
use crate::guard;
use crate::link::{self, IdSpace};

pub const WATCHER: Watcher = Watcher { hook: hook_library, check: hip::check_hooks };

/// HIP and HSA share their devices, and so their ids.
static IDS: LazyLock<IdSpace> = LazyLock::new(IdSpace::next);
/// A runtime that is shut down and started again gives them new handles.
static GPUS: Mutex<Option<&[Gpu]>> = Mutex::new(None);

/// What a thread is doing in HIP.
struct CallState {
    in_hip_call: Cell<bool>,
    /// A bit for each kind of activity that the current call has asked about, as it does for each
    /// command that it makes.
    asked: Cell<u8>,
    /// The agent is calling a runtime for its own ends.
    muted: Cell<bool>,
    last_correlation: Cell<u64>,
    /// As `hipSetDevice` last left it.
    device: Cell<u32>,
    /// The current call's kernel, if `--light` is not timing it.
    untimed: Cell<Option<Kernel>>,
}

// With no destructor, this serves calls from the program's own destructors.
thread_local!(static CALL: CallState = const {
    CallState {
        in_hip_call: Cell::new(false),
        asked: Cell::new(0),
        muted: Cell::new(false),
        last_correlation: Cell::new(0),
        device: Cell::new(0),
        untimed: Cell::new(None),
    }
});

impl CallState {
    /// Ids are taken in blocks, so that threads do not contend for one counter.
    #[inline(always)]
    fn next_correlation(&self) -> u64 {
        static TAKEN: AtomicU64 = AtomicU64::new(0);
        // It divides the first id of any `IdSpace`.
        const BLOCK: u64 = 256;
        if self.last_correlation.get().is_multiple_of(BLOCK) {
            self.last_correlation.set(IDS.correlation(TAKEN.fetch_add(BLOCK, Relaxed)));
        }
        self.last_correlation.update(|last| last + 1);
        self.last_correlation.get()
    }
}

fn hook_library(object: &LoadedObject) {
    let recording = || std::env::var_os(COLLECTOR_VARIABLE).is_some();
    if object.is_named(LIBRARY) && recording() {
        hip::hook(object);
        allocations::hook(object);
    } else if object.is_named(HSA_LIBRARY) && recording() {
        listen_to_rocr(object);
    } else if object.is_named("libroctx64") && recording() {
        // Registering again is harmless, and the library cannot tell us of another tool anyway.
        if let Some(register) = object.function("roctxRegisterTracerCallback") {
            // SAFETY: this is that function, and the library has been relocated.
            unsafe { hook::register(register, roctx::callback) };
        }
    }
}

/// Takes the calls of one of ROCr's functions.
struct Listener {
    function: &'static str,
    /// Has that function's type.
    replacement: *const (),
    /// Where ROCr's own is kept.
    original: &'static AtomicUsize,
}

/// Only the first copy of ROCr in a process is listened to.
fn listen_to_rocr(rocr: &LoadedObject) {
    let listeners = [copy_times::LISTENER, completions::LISTENER];
    let replace = |name: &str, address| {
        let listener = listeners.iter().find(|listener| listener.function == name)?;
        listener.original.compare_exchange(0, address, Relaxed, Relaxed).ok()?;
        Some(listener.replacement.addr())
    };
    if listeners.iter().any(|listener| listener.original.load(Relaxed) == 0) {
        // SAFETY: a library is shown once it has been relocated, and each replacement has its function's type.
        unsafe { rebind(rocr, HSA_LIBRARY, replace) };
    }
}

/// Reads the GPUs' facts once, so that no completion has to.
fn define_gpus(read: impl FnOnce() -> Vec<Gpu>) {
    if guard::lock(&GPUS).is_none() {
        let gpus = read();
        guard::lock(&GPUS).get_or_insert_with(|| {
            gpus.iter().for_each(|gpu| link::define_device(*IDS, gpu.facts.clone()));
            gpus.leak()
        });
    }
}

fn forget_gpus() {
    *guard::lock(&GPUS) = None;
}

/// By its `hsa_agent_t`.
fn gpu(agent: u64) -> Option<&'static Gpu> {
    (*guard::lock(&GPUS))?.iter().find(|gpu| gpu.handle == agent)
}
