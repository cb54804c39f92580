//! Counts kernels on a CPU device with perf events.
//!
//! Events belong to threads, not kernels, so a counted kernel runs alone: earlier commands finish
//! first, later ones wait, and the call that launched it returns once it has finished.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use wavetap_wire::counting::Counting;

use super::Layer;
use super::commands::Command;
use super::devices::is_processor;
use super::meter::Meter;
use super::pending::EXECUTION_STATUS;
use super::queues::DEVICE;
use super::runtime::{Handle, SUCCESS, entry};
use crate::backend::Backend;
use crate::{choice, guard, link};

const RUNNING: i32 = 1;
const POLL_PERIOD: Duration = Duration::from_micros(50);
/// Work that stands still for this long may be waiting for the very thread that is waiting for it.
const PATIENCE: Duration = Duration::from_secs(60);

const MAY_DEADLOCK: &str = "they were launched from an event callback or while a user event was pending, so waiting for them could have hung the program";
const STALLED: &str = "work before them made no progress for a minute";
const OVERLAPPED: &str = "other work was enqueued while they ran";

// Set in an event callback, and while holding the gate, when the runtime may run any other callback.
thread_local!(static IN_CALLBACK: Cell<bool> = const { Cell::new(false) });

pub struct Counters {
    counting: &'static Counting,
    /// Held while a kernel is counted. Other commands pass through it.
    gate: Mutex<()>,
    /// Commands that are past the gate, and those whose calls have returned since.
    admitted: AtomicU64,
    returned: AtomicU64,
    open_user_events: AtomicI64,
    stalled: AtomicBool,
}

/// A command's passage through its call.
pub struct Passage {
    counters: &'static Counters,
    /// For a chosen kernel.
    measurement: Option<Result<Measurement, String>>,
}

struct Measurement {
    _gate: Held,
    meter: Meter,
    admitted: u64,
}

struct Held {
    _gate: MutexGuard<'static, ()>,
}

impl Held {
    /// A callback passes by: it may be part of the very work that the holder is waiting for.
    fn take(gate: &'static Mutex<()>) -> Option<Self> {
        (!IN_CALLBACK.replace(true)).then(|| Self { _gate: guard::lock(gate) })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        IN_CALLBACK.set(false);
    }
}

impl Counters {
    pub fn new(counting: &'static Counting) -> Self {
        let (gate, admitted, returned, open_user_events, stalled) = Default::default();
        Self { counting, gate, admitted, returned, open_user_events, stalled }
    }

    /// Has the program's event callback say that it is one.
    pub fn wrap_callback(arguments: &mut [usize]) {
        type Callback = unsafe extern "C" fn(Handle, i32, usize);
        unsafe extern "C" fn relay(event: Handle, status: i32, boxed: usize) {
            let was_in_callback = IN_CALLBACK.replace(true);
            // SAFETY: the box was made below from the program's callback, which is called once.
            unsafe {
                let [callback, data] = *Box::from_raw(boxed as *mut [usize; 2]);
                std::mem::transmute::<usize, Callback>(callback)(event, status, data);
            }
            IN_CALLBACK.set(was_in_callback);
        }
        if let [_, _, callback @ (1..), data] = arguments {
            *data = Box::into_raw(Box::new([*callback, *data])) as usize;
            *callback = relay as Callback as usize;
        }
    }

    /// Takes note of a successful call.
    pub fn observe(&self, function: usize) {
        let change = i64::from(function == const { entry("clCreateUserEvent") })
            - i64::from(function == const { entry("clSetUserEventStatus") });
        self.open_user_events.fetch_add(change, SeqCst);
    }

    /// # Safety
    /// `arguments` must be the program's, for this command.
    pub unsafe fn admit(
        &'static self,
        layer: &Layer,
        command: Command,
        arguments: &[usize],
    ) -> Passage {
        // SAFETY: the caller's promise. The runtime checks the handles, as it would for the command.
        let name = unsafe {
            let device = layer.runtime.ask::<Handle>(arguments[0], DEVICE);
            device
                .filter(|&device| is_processor(layer, device))
                .and_then(|_| command.kernel_name(layer, arguments))
        };
        let chosen = name.is_some_and(|name| choice::wants_launch(&name));
        let gate = Held::take(&self.gate);
        self.admitted.fetch_add(1, SeqCst);
        let measurement = chosen.then(|| {
            let gate = gate.ok_or(MAY_DEADLOCK)?;
            let mut sent = 0;
            self.wait(|| {
                let is_only_call = self.admitted.load(SeqCst) == self.returned.load(SeqCst) + 1;
                let progress = layer.poll(true);
                let advanced = std::mem::replace(&mut sent, progress.sent) != sent;
                if is_only_call && !progress.waiting { None } else { Some(advanced) }
            })?;
            let admitted = self.admitted.load(SeqCst);
            Ok(Measurement { _gate: gate, meter: Meter::open(&self.counting.counters)?, admitted })
        });
        Passage { counters: self, measurement }
    }

    /// Polls until `step` gives `None`. Until then it says whether anything has advanced.
    fn wait(&self, mut step: impl FnMut() -> Option<bool>) -> Result<(), &'static str> {
        let mut since = Instant::now();
        while let Some(advanced) = step() {
            if self.open_user_events.load(SeqCst) > 0 {
                return Err(MAY_DEADLOCK);
            }
            if advanced {
                since = Instant::now();
            }
            if self.stalled.load(SeqCst) || since.elapsed() > PATIENCE {
                self.stalled.store(true, SeqCst);
                return Err(STALLED);
            }
            std::thread::sleep(POLL_PERIOD);
        }
        self.stalled.store(false, SeqCst);
        Ok(())
    }
}

impl Passage {
    /// Waits for a chosen kernel, and reports its counters.
    ///
    /// # Safety
    /// The command must have been enqueued on `queue`, with `event`.
    pub unsafe fn count(&mut self, layer: &Layer, queue: Handle, event: Handle, correlation: u64) {
        let Some(measurement) = self.measurement.take() else { return };
        choice::announce(correlation);
        let values = measurement.and_then(|mut measurement| {
            // SAFETY: the caller's promise.
            unsafe {
                layer.runtime.call(const { entry("clFlush") }, [queue]);
                // A runtime may compile a kernel as it is launched. That is not the kernel's work.
                self.counters.wait(|| {
                    let reading = measurement.meter.read();
                    layer
                        .runtime
                        .ask(event, EXECUTION_STATUS)
                        .filter(|status: &i32| *status > RUNNING)?;
                    measurement.meter.restart_from(reading);
                    Some(false)
                })?;
                let events = [1, &raw const event as usize];
                if layer.runtime.call(const { entry("clWaitForEvents") }, events) != SUCCESS {
                    return Err("they failed".into());
                }
            }
            let values = measurement.meter.finish();
            let was_alone = self.counters.admitted.load(SeqCst) == measurement.admitted;
            if was_alone { values } else { Err(OVERLAPPED.into()) }
        });
        match values {
            Ok(values) => choice::report(correlation, &values),
            Err(reason) => link::warn(&format!("Some kernels were not counted: {reason}.")),
        }
    }
}

impl Drop for Passage {
    fn drop(&mut self) {
        self.counters.returned.fetch_add(1, SeqCst);
    }
}
