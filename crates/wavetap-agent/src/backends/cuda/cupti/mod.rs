//! CUDA tracing through CUPTI's activity records.
//!
//! Only counters and windows ask for callbacks around launches, which cost time on every call.

mod attachment;
mod buffers;
mod calls;
mod counters;
mod forwarder;
mod functions;
mod guest;
mod instruction_counts;
mod managed;
mod modules;
mod pc_sampling;
mod session;
mod stalls;
mod subscription;
mod switches;
mod turnstile;
mod unrolled;

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};

use wavetap_vendor::cuda_driver::VersionQuery;
use wavetap_vendor::cupti::{Api, Cupti};
use wavetap_wire::Clock;
use wavetap_wire::counting::CounterSource;

pub use self::attachment::start;
use self::buffers::{BUFFER_BYTES, Buffers};
use self::forwarder::Forwarder;
use self::functions::Functions;
pub use self::guest::WATCHER;
use self::managed::Managed;
pub use self::subscription::node_id;
use self::switches::Switches;
use crate::backend::{Backend, Census, Progress};
use crate::link::{self, Link};
use crate::{ending, guard, markers, thread};

struct Cuda {
    cupti: Cupti,
    clock: Clock,
    driver: Option<VersionQuery>,
    functions: Functions,
    switches: Mutex<Switches>,
    managed: Managed,
    buffers: Buffers,
    forwarder: Mutex<Forwarder>,
    delivered: AtomicU64,
    checked_for_rival: AtomicBool,
}

static CUDA: OnceLock<Cuda> = OnceLock::new();

/// Says whether kernels, or their instructions, are to be counted.
fn start_counting(link: &'static Link, cupti: &Cupti) -> bool {
    match link.counting(CounterSource::Cupti) {
        Some(counting) => {
            counters::start(cupti, counting).inspect_err(session::warn_not_counted).is_ok()
        }
        None => link.settings.instruction_counts && instruction_counts::start(cupti),
    }
}

/// The id that a launch, which is being entered, has in records.
fn launch_id(given: u32) -> u64 {
    let Some(cuda) = CUDA.get() else { return 0 };
    let mut forwarder = guard::lock(&cuda.forwarder);
    let (given, ids) = (forwarder.correlation(given.into()), forwarder.ids);
    drop(forwarder);
    unrolled::note_launch(given, ids.correlation(0), ids.small(functions::NODE_LAUNCH))
}

/// CUPTI calls this on the program's own thread as a traced call begins and ends.
extern "C" fn timestamp() -> u64 {
    let stamp = CUDA.get().map_or(0, |cuda| cuda.clock.now());
    markers::call_begins(stamp);
    guest::note_thread();
    stamp
}

unsafe extern "C" fn request_buffer(
    buffer: *mut *mut u8,
    size: *mut usize,
    max_records: *mut usize,
) {
    let lent = guard::guarded(|| CUDA.get().map(|cuda| cuda.buffers.lend())).flatten();
    ending::work_issued();
    // SAFETY: CUPTI passes valid places for all three. A null buffer makes it drop and count.
    unsafe { (*buffer, *size, *max_records) = (lent.unwrap_or_default(), BUFFER_BYTES, 0) };
}

unsafe extern "C" fn complete_buffer(
    _: *mut c_void,
    _: u32,
    buffer: *mut u8,
    _: usize,
    valid: usize,
) {
    guard::guarded(|| {
        let Some(cuda) = CUDA.get() else { return };
        let mut forwarder = guard::lock(&cuda.forwarder);
        // Another tool's buffer holds times from another clock.
        let Some(early) = cuda.buffers.take_early(buffer.addr()) else { return };
        // SAFETY: the buffer is one of ours, which CUPTI has finished with.
        let bytes = unsafe { std::slice::from_raw_parts_mut(buffer, valid.min(BUFFER_BYTES)) };
        let records = cuda.cupti.records(bytes);
        thread::with(None, |thread| {
            for place in records.iter().filter(|place| !early.sent.contains(&place.start)) {
                // SAFETY: CUPTI wrote the record, and keeps the names that it points to.
                unsafe { forwarder.forward(cuda, &bytes[place.clone()], &mut thread.ring) }
            }
        });
        guest::offer(records.iter().map(|place| &bytes[place.clone()]));
        // SAFETY: as above.
        unsafe { cuda.buffers.take_back(buffer) };
        cuda.delivered.fetch_add(1, Relaxed);
    });
}

impl Backend for Cuda {
    fn poll(&self, ending: bool) -> Progress {
        if guest::has_taken_over() || !ending && self.managed.is_awaiting_driver(self) {
            return Progress::default();
        }
        counters::poll(ending);
        pc_sampling::poll();
        let flushed = self.cupti.flush(false).is_ok();
        if !ending {
            guest::poll();
        }
        Progress { waiting: flushed && self.buffers.any_lent(), sent: self.delivered.load(Relaxed) }
    }

    fn list_unfinished(&self, census: Census) {
        // Counted kernels are slow, and replayed ones are never timed.
        if link::existing().is_some_and(|link| {
            link.settings.counting.is_none() && !link.settings.instruction_counts
        }) && !guest::has_taken_over()
        {
            self.look_into_stall(census);
        }
    }

    fn conclude(&self) {
        if guest::has_taken_over() {
            return;
        }
        pc_sampling::finish(None);
        instruction_counts::report(None);
        if self.buffers.any_lent() {
            let _ = self.cupti.flush(true);
        }
        report_dropped(self.cupti.take_dropped());
        if !self.checked_for_rival.swap(true, Relaxed) && !self.still_receives_records() {
            report_takeover();
        }
    }
}

fn report_dropped(count: usize) {
    if count > 0 {
        link::report_missing_kernels(&format!("CUPTI dropped {count} records of unknown kinds"));
    }
}

fn report_takeover() {
    link::warn(
        "Another profiler in the program uses CUPTI in a way that cannot be shared, so CUDA work is \
         missing from when it started. Turn that profiler off to record it all.",
    );
    link::report_missing_kernels("another profiler took CUPTI over");
}

impl Cuda {
    /// CUPTI silently serves whichever tool registered last. In case one got past the hooks in `guest`,
    /// make a call and see who hears of it.
    fn still_receives_records(&self) -> bool {
        let (Some(driver), Some(canary)) = (&self.driver, self.functions.canary) else {
            return true;
        };
        if self.cupti.trace_function(Api::Driver, canary, true).is_err()
            || driver.version().is_none()
        {
            return true;
        }
        let _ = self.cupti.flush(true);
        guard::lock(&self.forwarder).heard_canary()
    }
}
