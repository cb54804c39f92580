//! The HIP runtimes in this process. There can be several: PyTorch brings its own.

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use wavetap_vendor::rocm::hip::{self, ACTIVITY, API, KNOWN_MAJORS, LIBRARY, TraceData};
use wavetap_vendor::{LoadedObject, find_object};

use super::hip_calls::{self, Functions};
use super::hip_light::Sampling;
use super::hip_orders::Streams;
use super::hip_work::{self, Outstanding};
use super::hook::{Callback, Hook};
use crate::backend::ExitStage;
use crate::{guard, link, loading};

pub const MOST_RUNTIMES: usize = 4;
pub const DECLINE: c_int = -1;
const WAY_ROUND: &str = "Record with rocprofv3 instead, and give its files to `wavetap import`";

pub struct Runtime {
    pub index: usize,
    pub path: PathBuf,
    pub major: Option<u32>,
    base: usize,
    pub ends_in: ExitStage,
    /// The hook, or why there is none.
    hook: Result<Hook, String>,
    reported: AtomicBool,
    pub functions: OnceLock<Functions>,
    pub outstanding: Outstanding,
    pub sampling: Sampling,
    pub streams: Streams,
}

static RUNTIMES: [OnceLock<Runtime>; MOST_RUNTIMES] = [const { OnceLock::new() }; MOST_RUNTIMES];

pub fn runtimes() -> impl Iterator<Item = &'static Runtime> {
    RUNTIMES.iter().map_while(OnceLock::get)
}

pub fn hook(library: &LoadedObject) {
    const CALLBACKS: [Callback; MOST_RUNTIMES] =
        [callback::<0>, callback::<1>, callback::<2>, callback::<3>];
    let index = runtimes().count();
    if index == MOST_RUNTIMES || runtimes().any(|known| known.base == library.base) {
        return;
    }
    let major = hip::major_version(library);
    let hook = match (major, library.function("hipRegisterTracerCallback")) {
        (Some(major), Some(register)) if KNOWN_MAJORS.contains(&major) => {
            // SAFETY: this is that function, and the library is running.
            Ok(unsafe { Hook::take(library, register, CALLBACKS[index]) })
        }
        (Some(major), _) => {
            Err(format!("is HIP {major}, and wavetap knows the tracer hook only of HIP 6 and 7"))
        }
        (None, _) => {
            Err("does not show its version, on which the layout of its tracer hook depends".into())
        }
    };
    let (reported, functions, outstanding, sampling, streams) = Default::default();
    let _ = RUNTIMES[index].set(Runtime {
        index,
        path: library.path.into(),
        major,
        base: library.base,
        ends_in: if loading::has_started() { ExitStage::Handlers } else { ExitStage::Libraries },
        hook,
        reported,
        functions,
        outstanding,
        sampling,
        streams,
    });
}

/// Reports, once, each runtime that is not being traced.
pub fn check_hooks() {
    for runtime in runtimes().filter(|runtime| !runtime.reported.load(Relaxed)) {
        let problem = match &runtime.hook {
            Err(reason) => Some((format!("HIP was not traced: {} {reason}. {WAY_ROUND}.", runtime.path.display()), "HIP was not traced")),
            Ok(hook) => runtime.find(|library| hook.rival(&library)).map(|rival| {
                let owner = find_object(|object| object.contains(rival).then(|| object.path.display().to_string()));
                let owner = owner.filter(|path| !path.is_empty()).map(|path| format!(" ({path})")).unwrap_or_default();
                let text = format!(
                    "Another tool{owner} has HIP's only tracer hook, so HIP calls and work are missing from the time that it started. The tool is probably roctracer, which torch.profiler and rocprof use. Turn it off."
                );
                (text, "another profiler has HIP's tracer hook")
            }),
        };
        if let Some((text, reason)) = problem.filter(|_| !runtime.reported.swap(true, Relaxed)) {
            link::warn(&text);
            link::report_missing_kernels(reason);
        }
    }
}

impl Runtime {
    /// Looks at the library, if it is still loaded.
    fn find<T>(&self, mut visit: impl FnMut(LoadedObject) -> Option<T>) -> Option<T> {
        find_object(|object| {
            (object.base == self.base && object.is_named(LIBRARY)).then(|| visit(object)).flatten()
        })
    }

    pub fn function(&self, name: &str) -> Option<usize> {
        self.find(|library| library.function(name))
    }
}

unsafe extern "C" fn callback<const INDEX: usize>(
    domain: u32,
    operation: u32,
    data: *mut c_void,
) -> c_int {
    let Some(runtime) = RUNTIMES[INDEX].get() else { return DECLINE };
    // SAFETY: `data` is what HIP passes for that domain.
    let answer = guard::guarded(|| unsafe {
        match (domain, data.addr()) {
            (API, 1..) => {
                hip_calls::enter(runtime, operation, data.cast(), [draw::<INDEX>, exit::<INDEX>])
            }
            (ACTIVITY, 0) => hip_work::is_wanted(runtime, operation),
            // Newer runtimes pass 1 to say that a record will follow.
            (ACTIVITY, 2..) => {
                hip_work::receive(runtime, operation, data.cast::<hip::Activity>().read())
            }
            _ => DECLINE,
        }
    });
    answer.unwrap_or(DECLINE)
}

unsafe extern "C" fn draw<const INDEX: usize>(operation: u32, data: *mut TraceData) {
    let Some(runtime) = RUNTIMES[INDEX].get() else { return };
    // SAFETY: HIP passes what it passed on entry.
    guard::guarded(|| unsafe { hip_calls::draw(runtime, operation, data) });
}

unsafe extern "C" fn exit<const INDEX: usize>(operation: u32, data: *mut TraceData) {
    let Some(runtime) = RUNTIMES[INDEX].get() else { return };
    // SAFETY: HIP passes what it passed on entry.
    guard::guarded(|| unsafe { hip_calls::exit(runtime, operation, data) });
}
