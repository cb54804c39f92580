//! Rows that say in what order a light recording's work had to run.

use foldhash::HashMap;
use wavetap_store::schema::{queues, waits};
use wavetap_wire::record::{QueueKind, Wait, WaitKind};

use super::devices::known;
use crate::host_clock::HostClock;
use crate::output::Rows;

/// A program may make streams without end. The agent tells of those in use again whenever one is destroyed.
const MOST_QUEUES: usize = 4096;

/// `None` if it makes no sense.
pub fn row(
    process: i64,
    device: Option<i64>,
    wait: Wait,
    clock: &HostClock,
) -> Option<waits::Row<'static>> {
    let start_ns = clock.ns(wait.start);
    Some(waits::Row {
        process,
        kind: WaitKind::from_code(wait.kind)?.into(),
        device,
        queue: known(wait.queue),
        event: known(wait.event),
        start_ns,
        end_ns: clock.ns(wait.end).max(start_ns),
    })
}

/// They are listed again in each slice, since `--keep-last` discards the earlier ones.
#[derive(Default)]
pub struct OrderedQueues {
    /// By device and queue.
    kinds: HashMap<(i64, i64), QueueKind>,
    listed_in: u64,
}

impl OrderedQueues {
    pub fn add(
        &mut self,
        process: i64,
        (device, queue): (i64, i64),
        kind: QueueKind,
        rows: &mut Rows,
    ) {
        if self.kinds.len() >= MOST_QUEUES {
            self.kinds.retain(|_, kind| *kind == QueueKind::Default);
        }
        if self.kinds.insert((device, queue), kind) != Some(kind) {
            rows.queues.push(queues::Row { process, device, queue, kind: kind.into() });
        }
    }

    pub fn list_in(&mut self, process: i64, slice: u64, rows: &mut Rows) {
        if std::mem::replace(&mut self.listed_in, slice) != slice {
            for (queue, kind) in std::mem::take(&mut self.kinds) {
                self.add(process, queue, kind, rows);
            }
        }
    }
}
