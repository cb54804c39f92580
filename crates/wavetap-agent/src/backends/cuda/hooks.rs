//! Chooses which of the driver's functions to take, for the modes that need any.

use wavetap_vendor::LoadedObject;
use wavetap_vendor::cuda_direct::{LEGACY_STREAM, LIBRARY, PER_THREAD_STREAM};
use wavetap_wire::counting::CounterSource;

use super::{allocations, light, unrolling};
use crate::backend::Watcher;
use crate::hooks::{self, Arguments, Hook, Service};

pub const WATCHER: Watcher = Watcher { hook: hook_driver, check: || {} };

fn hook_driver(library: &LoadedObject) {
    let Some(settings) = library.is_named(LIBRARY).then(hooks::settings).flatten() else { return };
    let counts =
        settings.counting.as_ref().is_some_and(|counting| counting.source == CounterSource::Cupti);
    let unrolls = counts || settings.memory.is_some() || settings.instruction_counts;
    let choose = |symbol: &str| {
        let stem = symbol.strip_suffix("_ptsz").or(symbol.strip_suffix("_ptds"));
        let (name, default_stream) =
            stem.map_or((symbol, LEGACY_STREAM), |stem| (stem, PER_THREAD_STREAM));
        let service = match name {
            "cuGetProcAddress" | "cuGetProcAddress_v2" => Some(Service::around(look_up)),
            _ if settings.light.is_some() => light::service(name, default_stream),
            _ if unrolls => unrolling::service(library, name, default_stream),
            _ => None,
        };
        if settings.allocations { allocations::around(name, service) } else { service }
    };
    if settings.light.is_some() || unrolls || settings.allocations {
        // SAFETY: this is a watcher, and each service is chosen by its function's name.
        unsafe { hooks::install(library, LIBRARY, choose) };
    }
}

/// The CUDA runtime finds every other function through this one.
fn look_up(hook: &Hook, arguments: &Arguments) -> i32 {
    // SAFETY: the arguments are the program's, and a lookup that succeeds has stored an address.
    unsafe {
        let (status, answer) = (hook.call(arguments), arguments[1] as *mut usize);
        if status == 0 {
            *answer = hooks::replacement(*answer);
        }
        status
    }
}
