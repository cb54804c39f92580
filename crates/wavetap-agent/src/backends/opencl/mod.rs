//! OpenCL tracing, as a layer of the ICD loader or, where that has no layers, in front of it.

mod allocations;
mod commands;
mod counters;
mod devices;
mod disguise;
mod extensions;
mod layerless;
mod meter;
mod orders;
mod pending;
mod queues;
mod runtime;
mod simulator;
mod unloading;
mod wrappers;

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wavetap_vendor::opencl::FUNCTIONS;
use wavetap_wire::counting::CounterSource;
use wavetap_wire::record::Domain;

use self::commands::NamesByHandle;
use self::counters::Counters;
pub use self::layerless::WATCHER;
use self::queues::Queues;
use self::runtime::{INVALID_VALUE, Runtime, SUCCESS};
use crate::guard;
use crate::link::{self, IdSpace, Link};

const LAYER_API_VERSION: u32 = 0x4240;
const LAYER_NAME: u32 = 0x4241;

struct Layer {
    runtime: Runtime,
    /// The table that the loader calls: ours where there is a wrapper, else the next layer's.
    table: Vec<usize>,
    /// Whether `--api` wants each function.
    shown: Vec<bool>,
    ids: IdSpace,
    last_correlation: AtomicU64,
    queues: Queues,
    kernel_names: NamesByHandle,
    counters: Option<Counters>,
}

static LAYER: OnceLock<Layer> = OnceLock::new();

impl Layer {
    fn new(runtime: Runtime, link: &'static Link) -> Self {
        let ids = IdSpace::next();
        let mut table = runtime.table().to_vec();
        let mut shown = Vec::new();
        for (index, ((name, _), wrapper)) in FUNCTIONS.iter().zip(wrappers::addresses()).enumerate()
        {
            shown.push(link.settings.api.wants(name, true));
            link::define_function(ids.small(index as u32), Domain::OpenCl, name, shown[index]);
            if let (Some(entry @ 1..), Some(wrapper)) = (table.get_mut(index), wrapper) {
                *entry = wrapper;
            }
        }
        let (queues, kernel_names) = Default::default();
        Self {
            runtime,
            table,
            shown,
            ids,
            last_correlation: AtomicU64::new(0),
            queues,
            kernel_names,
            counters: link.counting(CounterSource::Perf).map(Counters::new),
        }
    }

    fn next_correlation(&self) -> u64 {
        self.ids.correlation(self.last_correlation.fetch_add(1, Relaxed) + 1)
    }
}

/// # Safety
/// `value` and `size` must be null or valid, as for any OpenCL query.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetLayerInfo(
    question: u32,
    room: usize,
    value: *mut c_void,
    size: *mut usize,
) -> i32 {
    let answer = match question {
        LAYER_API_VERSION => &100u32.to_ne_bytes()[..],
        LAYER_NAME => c"wavetap".to_bytes_with_nul(),
        _ => return INVALID_VALUE,
    };
    if !value.is_null() && room < answer.len() {
        return INVALID_VALUE;
    }
    // SAFETY: the caller's promise.
    unsafe {
        if !value.is_null() {
            value.cast::<u8>().copy_from(answer.as_ptr(), answer.len());
        }
        if let Some(size) = size.as_mut() {
            *size = answer.len();
        }
    }
    SUCCESS
}

/// # Safety
/// `next` must hold `entries` function pointers, and the other two must be valid places.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clInitLayer(
    entries: u32,
    next: *const usize,
    our_entries: *mut u32,
    ours: *mut *const usize,
) -> i32 {
    if next.is_null() || our_entries.is_null() || ours.is_null() {
        return INVALID_VALUE;
    }
    // SAFETY: the caller's promise.
    let next = unsafe { std::slice::from_raw_parts(next, entries as usize) };
    // A second loader in the process shares the first one's layer. Both reach the same drivers.
    let layer = guard::guarded(|| {
        link::get().map(|link| LAYER.get_or_init(|| Layer::new(Runtime::new(next), link)))
    });
    let table = layer.flatten().map_or(next, |layer| &layer.table);
    // SAFETY: the caller's promise.
    unsafe { (*our_entries, *ours) = (table.len().min(next.len()) as u32, table.as_ptr()) };
    SUCCESS
}
