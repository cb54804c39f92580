//! The waits that `--light` records on HIP.
//!
//! A call has only a stream's handle. The queue that it stands for is learnt from the first of its work that HIP reports.

use std::ffi::{c_int, c_uint};
use std::sync::Mutex;

use foldhash::HashMap;
use wavetap_vendor::rocm::hip::{self, Field};
use wavetap_wire::record::{QueueKind, Work};

use super::CALL;
use super::hip::Runtime;
use crate::waits::{self, Order, Queue};
use crate::{guard, ring};

const MOST_KNOWN: usize = 1 << 16;
const NON_BLOCKING: c_uint = 1;

#[derive(Clone, Copy)]
pub enum Ordering {
    RecordEvent,
    WaitForEvent,
    SynchronizeEvent,
    SynchronizeStream,
    SynchronizeDevice,
}

impl Ordering {
    pub fn of(name: &str) -> Option<Self> {
        Some(match name {
            "hipEventRecord" | "hipEventRecordWithFlags" => Self::RecordEvent,
            "hipStreamWaitEvent" => Self::WaitForEvent,
            "hipEventSynchronize" => Self::SynchronizeEvent,
            "hipStreamSynchronize" => Self::SynchronizeStream,
            "hipDeviceSynchronize" => Self::SynchronizeDevice,
            _ => return None,
        })
    }
}

/// Devices are numbered as HIP numbers them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Stream {
    Default { device: u32 },
    PerThread { device: u32, tid: u32 },
    Created(u64),
}

fn current_device() -> u32 {
    CALL.with(|call| call.device.get())
}

fn argument(fields: &[Field], words: &[u32], names: &[&str]) -> Option<u64> {
    hip::values(fields, words)
        .find(|(field, _)| names.contains(&field.name))
        .map(|(_, words)| hip::word(words))
}

impl Stream {
    /// A call that names none uses the default one.
    fn of_call(fields: &[Field], words: &[u32]) -> Self {
        match argument(fields, words, &["stream", "hStream"]).unwrap_or(0) {
            0 | hip::LEGACY_STREAM => Self::Default { device: current_device() },
            hip::PER_THREAD_STREAM => {
                Self::PerThread { device: current_device(), tid: ring::current_tid() }
            }
            handle => Self::Created(handle),
        }
    }

    /// Only within a call that has been given this stream, whose own result then replaces HIP's last error.
    fn kind(self, runtime: &Runtime) -> Option<QueueKind> {
        let Self::Created(handle) = self else {
            return Some(if let Self::Default { .. } = self {
                QueueKind::Default
            } else {
                QueueKind::Blocking
            });
        };
        let (ask, mut flags) = (runtime.function("hipStreamGetFlags")?, 0);
        // SAFETY: this is that function, which checks its handle as the program's call will.
        let status = unsafe {
            std::mem::transmute::<usize, extern "C" fn(u64, *mut c_uint) -> c_int>(ask)(
                handle, &mut flags,
            )
        };
        (status == 0 && flags & NON_BLOCKING == 0).then_some(QueueKind::Blocking)
    }
}

#[derive(Default)]
struct State {
    queues: HashMap<Stream, Queue>,
    /// By HIP's number, as records give them.
    devices: HashMap<u32, u16>,
    /// One call for each stream that is not known yet, by its correlation id, with the device that was current.
    awaited: HashMap<u64, (Stream, Option<QueueKind>, u32)>,
}

#[derive(Default)]
pub struct Streams(Mutex<State>);

impl Streams {
    /// For a call whose work HIP is going to report.
    pub fn expect(&self, runtime: &Runtime, correlation: u64, fields: &[Field], words: &[u32]) {
        let stream = Stream::of_call(fields, words);
        let is_wanted = |state: &State| {
            !state.queues.contains_key(&stream)
                && state.queues.len() + state.awaited.len() < MOST_KNOWN
                && state.awaited.values().all(|(other, ..)| *other != stream)
        };
        if !fields.is_empty() && is_wanted(&guard::lock(&self.0)) {
            let awaited = (stream, stream.kind(runtime), current_device());
            guard::lock(&self.0).awaited.insert(correlation, awaited);
        }
    }

    pub fn learn(&self, work: &Work) {
        let mut state = guard::lock(&self.0);
        let Some((stream, kind, device)) = state.awaited.remove(&work.correlation) else { return };
        let queue = (work.queue, work.device);
        // Another stream may be used while its device is not the current one.
        if !matches!(stream, Stream::Created(_)) || !state.devices.contains_key(&device) {
            state.devices.insert(device, work.device);
        }
        state.queues.insert(stream, queue);
        drop(state);
        kind.inspect(|&kind| waits::describe(queue, kind));
    }

    /// The call made no work.
    pub fn forget(&self, correlation: u64) {
        guard::lock(&self.0).awaited.remove(&correlation);
    }

    /// If a call that frees a handle names a stream, that has gone.
    pub fn forget_handle(&self, fields: &[Field], words: &[u32]) {
        if let gone @ Stream::Created(_) = Stream::of_call(fields, words) {
            let mut state = guard::lock(&self.0);
            state.queues.remove(&gone);
            state.awaited.retain(|_, (stream, ..)| *stream != gone);
        }
    }

    /// `None` until its stream has been learnt.
    pub fn order(&self, ordering: Ordering, fields: &[Field], words: &[u32]) -> Option<Order> {
        let (state, event) = (guard::lock(&self.0), argument(fields, words, &["event"]));
        let queue = state.queues.get(&Stream::of_call(fields, words)).copied();
        Some(match ordering {
            Ordering::RecordEvent => Order::EventRecorded(event?, queue),
            Ordering::WaitForEvent => Order::QueueForEvent(queue?, event?),
            Ordering::SynchronizeEvent => Order::HostForEvent(event?),
            Ordering::SynchronizeStream => Order::HostForQueue(queue?),
            Ordering::SynchronizeDevice => {
                Order::HostForDevice(*state.devices.get(&current_device())?)
            }
        })
    }
}
