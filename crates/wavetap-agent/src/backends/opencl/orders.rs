//! The waits that `--light` records: a command's list of events, its own event, and the calls that block.

use super::Layer;
use super::commands;
use super::runtime::Handle;
use crate::waits::Order;
use crate::wrapping;

/// What a function's arguments say of the order of work.
#[derive(Clone, Copy)]
pub enum Ordering {
    Finish,
    HostForEvents,
    QueueForEvents,
    Marker,
    /// Like every command, it ends with a list of events and a place for its own.
    Command,
}

const ORDERINGS: &[(&str, Ordering)] = &[
    ("clFinish", Ordering::Finish),
    ("clWaitForEvents", Ordering::HostForEvents),
    ("clEnqueueWaitForEvents", Ordering::QueueForEvents),
    ("clEnqueueMarker", Ordering::Marker),
    ("clEnqueueMarkerWithWaitList", Ordering::Command),
    ("clEnqueueBarrierWithWaitList", Ordering::Command),
];

pub const fn find(name: &str) -> Option<Ordering> {
    match (wrapping::position(ORDERINGS, name), commands::find(name)) {
        (Some(index), _) => Some(ORDERINGS[index].1),
        (None, Some(_)) => Some(Ordering::Command),
        (None, None) => None,
    }
}

impl Ordering {
    /// `arguments` end before any place for a status, and have only an event that the program asked for.
    ///
    /// # Safety
    /// They must otherwise be those of a successful call of a function that orders work in this way.
    pub unsafe fn read(
        self,
        layer: &Layer,
        arguments: &[usize],
        blocks: bool,
        mut send: impl FnMut(Order),
    ) -> Option<()> {
        let (count, list, event) = match (self, arguments) {
            (Self::HostForEvents | Self::QueueForEvents, &[.., count, list]) => (count, list, 0),
            (Self::Marker, &[_, event]) => (0, 0, event),
            (Self::Command, &[.., count, list, event]) => (count, list, event),
            _ => (0, 0, 0),
        };
        // SAFETY: the caller's promise.
        let read = |list: usize, index: u32| unsafe { *(list as *const Handle).add(index as usize) }
            as u64;
        let awaited = (0..count as u32).map(|index| read(list, index));
        if let Self::HostForEvents = self {
            awaited.map(Order::HostForEvent).for_each(send);
            return Some(());
        }
        let blocks = blocks || matches!(self, Self::Finish);
        (blocks || event != 0 || awaited.len() > 0).then_some(())?;
        let queue =
            layer.queues.get_active(arguments[0]).map(|queue| (queue.id, queue.device_id))?;
        awaited.for_each(|event| send(Order::QueueForEvent(queue, event)));
        (event != 0).then(|| send(Order::EventRecorded(read(event, 0), Some(queue))));
        blocks.then(|| send(Order::HostForQueue(queue)))
    }
}
