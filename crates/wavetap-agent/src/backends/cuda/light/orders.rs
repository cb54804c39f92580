//! The calls by which streams wait for each other, and the host for them.

use wavetap_vendor::cuda_direct::LEGACY_STREAM;

use super::contexts::Context;
use super::launches::Calling;
use super::{known, progress};
use crate::guard;
use crate::waits::Order;

#[derive(Clone, Copy, PartialEq)]
pub enum Ordering {
    RecordEvent,
    WaitForEvent,
    SynchronizeEvent,
    SynchronizeStream,
    SynchronizeCurrentContext,
    /// A null one is the current one.
    SynchronizeContext,
}

impl Ordering {
    /// `name` has its version, such as `_v2`.
    pub fn of(name: &str) -> Option<Self> {
        Some(match name {
            "cuEventRecord" | "cuEventRecordWithFlags" => Self::RecordEvent,
            "cuStreamWaitEvent" => Self::WaitForEvent,
            "cuEventSynchronize" => Self::SynchronizeEvent,
            "cuStreamSynchronize" => Self::SynchronizeStream,
            "cuCtxSynchronize" => Self::SynchronizeCurrentContext,
            "cuCtxSynchronize_v2" => Self::SynchronizeContext,
            _ => return None,
        })
    }
}

impl Calling<'_> {
    /// # Safety
    /// The arguments must be those of a call of a function that orders work in that way.
    #[inline(never)]
    pub unsafe fn order(&self, ordering: Ordering) -> i32 {
        let engine = self.engine;
        let holds_host = !matches!(ordering, Ordering::RecordEvent | Ordering::WaitForEvent);
        // SAFETY: the caller's promise.
        unsafe {
            if holds_host && engine.watches_queues {
                let streams = known::with(|known| known.per_thread_streams());
                streams.into_iter().for_each(|stream| progress::mark(engine, stream));
            }
            let is_shown = engine.shown[usize::from(self.hook.index)];
            let status = if is_shown { self.plain() } else { self.hook.call(self.arguments) };
            let end = engine.link.settings.clock.now();
            if status == 0 {
                guard::guarded(|| {
                    self.read_order(ordering).map(|order| order.send(self.start, end))
                });
            }
            status
        }
    }

    /// `None` if it only adds an edge to a graph.
    ///
    /// # Safety
    /// As for `order`, and the call must have succeeded.
    unsafe fn read_order(&self, ordering: Ordering) -> Option<Order> {
        let &[first, second, ..] = self.arguments;
        // SAFETY: the caller's promise.
        unsafe {
            let queue = |handle| {
                let stream = known::with(|known| self.stream(known, handle))?;
                Some((stream.queue, stream.context.device))
            };
            Some(match ordering {
                Ordering::RecordEvent => Order::EventRecorded(first as u64, Some(queue(second)?)),
                Ordering::WaitForEvent => Order::QueueForEvent(queue(first)?, second as u64),
                Ordering::SynchronizeEvent => Order::HostForEvent(first as u64),
                Ordering::SynchronizeStream => Order::HostForQueue(queue(first)?),
                Ordering::SynchronizeContext if first != 0 => {
                    Order::HostForDevice(Context::of(self.engine, first)?.device)
                }
                Ordering::SynchronizeContext | Ordering::SynchronizeCurrentContext => {
                    Order::HostForDevice(queue(LEGACY_STREAM)?.1)
                }
            })
        }
    }
}
