//! CUDA. NVIDIA allows a process one tool, so one of several engines serves it.

mod allocations;
mod cupti;
mod device_launches;
mod driver;
mod graph;
mod hooks;
mod light;
mod sanitizer;
mod unrolling;

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use wavetap_vendor::find_object;

pub use self::cupti::WATCHER as CUPTI_WATCHER;
pub use self::hooks::WATCHER as DRIVER_WATCHER;
use crate::caller::export_with_caller;
use crate::guard;
use crate::link::{self, Link};

/// Each is asked in turn, until one says that it now serves the process.
const ENGINES: [fn(&'static Link) -> bool; 3] = [light::start, sanitizer::start, cupti::start];

export_with_caller! {
    /// The driver calls this from `cuInit`.
    InitializeInjection -> c_int => initialize
}

extern "C" fn initialize(caller: usize) -> c_int {
    static BEGUN: AtomicBool = AtomicBool::new(false);
    // NVIDIA's OpenCL driver calls it too, in programs that have nothing to do with CUDA.
    let is_opencl =
        find_object(|object| object.contains(caller).then(|| object.is_named("libnvidia-opencl")));
    if is_opencl != Some(true) && !BEGUN.swap(true, Relaxed) {
        guard::guarded(|| link::get().map(|link| ENGINES.iter().any(|start| start(link))));
    }
    1
}
