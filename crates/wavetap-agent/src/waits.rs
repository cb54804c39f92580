//! What queues and the host wait for. `--light` records it, since it decides when untimed work can have run.

use wavetap_wire::record::{OrderedQueue, QueueKind, UNKNOWN, Wait, WaitKind};

use crate::{link, thread};

const DROPPED: &str = "Some waits for streams and events did not fit the buffer, so estimates of idle time may be off. \
                       Raise --buffer-size.";

/// With its device, as records give them.
pub type Queue = (u64, u16);

/// Events are the program's handles.
#[derive(Clone, Copy)]
pub enum Order {
    /// Even on a queue that is not known, it ends what the event stood for.
    EventRecorded(u64, Option<Queue>),
    QueueForEvent(Queue, u64),
    HostForEvent(u64),
    HostForQueue(Queue),
    HostForDevice(u16),
}

impl Order {
    /// With the stamps of its call.
    pub fn send(self, start: u64, end: u64) {
        let (kind, queue, event) = match self {
            Self::EventRecorded(event, queue) => (WaitKind::EventRecorded, queue, event),
            Self::QueueForEvent(queue, event) => (WaitKind::QueueForEvent, Some(queue), event),
            Self::HostForEvent(event) => (WaitKind::HostForEvent, None, event),
            Self::HostForQueue(queue) => (WaitKind::HostForQueue, Some(queue), UNKNOWN),
            Self::HostForDevice(device) => {
                (WaitKind::HostForDevice, Some((UNKNOWN, device)), UNKNOWN)
            }
        };
        let (queue, device) =
            queue.map_or((UNKNOWN, u32::MAX), |(queue, device)| (queue, device.into()));
        let wait = Wait { start, end, event, queue, device, kind: kind as u32 };
        if thread::with(None, |thread| thread.ring.send(None, &wait, &[])) == Some(false) {
            link::warn(DROPPED);
        }
    }
}

pub fn describe((queue, device): Queue, kind: QueueKind) {
    thread::send_essential(&OrderedQueue { queue, device: device.into(), kind: kind as u32 }, &[]);
}
