//! The rows of `allocations`, in order of process and time. Threads' rows reach the table in turns.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use wavetap_base::sort::{Keyed, Sorter};
use wavetap_store::column::Nullable;
use wavetap_store::schema::{AllocationOperation, Allocator, Word, allocations};
use wavetap_store::{Recording, Span};

use super::holders::Holders;
use crate::Result;
use crate::coverage::has_host_time;

#[derive(Serialize, Deserialize)]
pub struct Event {
    pub operation: AllocationOperation,
    pub device: Option<i64>,
    /// A position in `Events::allocators`.
    pub allocator: usize,
    pub address: Option<i64>,
    pub bytes: Option<i64>,
    pub allocated_bytes: Option<i64>,
    pub reserved_bytes: Option<i64>,
    pub holder: u32,
}

pub struct Events<'a> {
    sorter: Sorter<'a, Keyed>,
    pub allocators: Vec<Option<Word<Allocator>>>,
    /// By process, the times of its first and last selected event.
    pub extents: BTreeMap<i64, Span>,
}

/// AMD's scratch memory has no addresses, so its frees cannot be matched.
fn operation(word: Word<AllocationOperation>) -> Option<AllocationOperation> {
    word.known().or_else(|| Word::named(word.word().strip_prefix("vmem_")?).known())
}

impl<'a> Events<'a> {
    /// Of the processes that `is_chosen` accepts. Many events are sorted in a file in `folder`.
    pub fn read(
        recording: &Recording,
        holders: &mut Holders,
        is_chosen: impl Fn(i64) -> bool,
        folder: &'a Path,
    ) -> Result<Self> {
        let mut this =
            Self { sorter: Sorter::new(folder), allocators: Vec::new(), extents: BTreeMap::new() };
        // What was allocated before the selected part is still in use during it.
        for batch in recording.whole().scan_past_damage(&allocations::TABLE, |_| true, |_, _| {})? {
            let batch = batch?;
            let rows = allocations::Columns(&batch);
            let (processes, threads, times) = (rows.process(), rows.tid(), rows.start_ns());
            let (operations, allocators) = (rows.operation(), rows.allocator());
            let stacks = [rows.python_stack_id(), rows.stack_id()];
            let numbers = [
                rows.device(),
                rows.address(),
                rows.bytes(),
                rows.allocated_bytes(),
                rows.reserved_bytes(),
            ];
            for row in (0..batch.num_rows()).filter(|&row| is_chosen(processes.value(row))) {
                let Some(operation) = operation(operations.value(row)) else { continue };
                let (process, time) = (processes.value(row), times.value(row));
                if has_host_time(recording.selection(), process, time) {
                    let extent = this.extents.entry(process).or_insert((time, time));
                    *extent = (extent.0.min(time), extent.1.max(time));
                }
                let holder = match operation {
                    AllocationOperation::Free => 0,
                    _ => holders.number(
                        process,
                        threads.get(row),
                        time,
                        stacks.map(|it| it.get(row)),
                    ),
                };
                let allocator = this.position_of(allocators.get(row));
                let [device, address, bytes, allocated_bytes, reserved_bytes] =
                    numbers.map(|it| it.get(row));
                let event = Event {
                    operation,
                    device,
                    allocator,
                    address,
                    bytes,
                    allocated_bytes,
                    reserved_bytes,
                    holder,
                };
                this.sorter.push_bytes((process, time), |packed| {
                    let mut room = [0; 128];
                    packed.extend_from_slice(
                        postcard::to_slice(&event, &mut room).expect("it is smaller"),
                    );
                })?;
            }
        }
        Ok(this)
    }

    fn position_of(&mut self, allocator: Option<Word<Allocator>>) -> usize {
        self.allocators.iter().position(|known| *known == allocator).unwrap_or_else(|| {
            self.allocators.push(allocator);
            self.allocators.len() - 1
        })
    }

    /// Gives each with its process and time.
    pub fn drain(&mut self, mut visit: impl FnMut(i64, i64, Event) -> Result<()>) -> Result<()> {
        self.sorter.drain(0, |record, packed| {
            let event = postcard::from_bytes(packed)
                .map_err(|cause| std::io::Error::other(cause.to_string()))?;
            visit(record.key.0, record.key.1, event)
        })
    }
}
