//! Plays one process's allocations and frees into the ledgers of its pools.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use wavetap_store::Span;
use wavetap_store::schema::AllocationOperation;

use super::events::Event;
use super::ledger::Ledger;

struct Block {
    device: Option<i64>,
    bytes: i64,
    holder: u32,
}

pub struct Replay {
    pub process: i64,
    /// By allocator and device.
    pub ledgers: BTreeMap<(usize, Option<i64>), Ledger>,
    /// Blocks that were allocated again with no free between.
    pub missed_frees: u64,
    /// By allocator and address.
    blocks: HashMap<(usize, i64), Block>,
    extent: Span,
    /// When each step that is still to come begins.
    step_starts: VecDeque<i64>,
}

impl Replay {
    pub fn new(process: i64, extent: Span, step_starts: VecDeque<i64>) -> Self {
        let (ledgers, blocks) = Default::default();
        Self { process, ledgers, missed_frees: 0, blocks, extent, step_starts }
    }

    /// Begins the steps that start by this time.
    pub fn advance_to(&mut self, time: i64) {
        while self.step_starts.front().is_some_and(|&start| start <= time) {
            self.step_starts.pop_front();
            self.ledgers.values_mut().for_each(Ledger::begin_step);
        }
    }

    pub fn apply(&mut self, time: i64, event: &Event, is_selected: bool) {
        self.advance_to(time);
        let &Event { operation, allocator, address, bytes, holder, .. } = event;
        let key = address.map(|address| (allocator, address));
        let is_failure = operation == AllocationOperation::OutOfMemory;
        let earlier = key.filter(|_| !is_failure).and_then(|key| self.blocks.remove(&key));
        let device = match &earlier {
            Some(block) if operation == AllocationOperation::Free => block.device,
            // Nothing says which pool had it.
            None if operation == AllocationOperation::Free && event.device.is_none() => return,
            _ => event.device,
        };
        let extent = self.extent;
        let ledger = self.ledgers.entry((allocator, device)).or_insert_with(|| Ledger::new(extent));
        if is_selected && ledger.now.bytes > 0 {
            ledger.observe(time);
        }
        if let Some(block) = earlier {
            self.missed_frees += u64::from(operation == AllocationOperation::Allocate);
            let owner = self.ledgers.entry((allocator, block.device)).or_default();
            owner.change(block.holder, -1, -block.bytes);
        }
        let ledger = self.ledgers.entry((allocator, device)).or_default();
        if let (AllocationOperation::Allocate, Some(key), Some(bytes @ 0..)) =
            (operation, key, bytes)
        {
            ledger.change(holder, 1, bytes);
            self.blocks.insert(key, Block { device, bytes, holder });
        }
        // The allocator's own count takes in what was allocated before the recording began.
        ledger.now.bytes = event.allocated_bytes.unwrap_or(ledger.now.bytes);
        ledger.now.reserved_bytes = event.reserved_bytes.or(ledger.now.reserved_bytes);
        if is_selected {
            ledger.observe(time);
            match operation {
                AllocationOperation::Allocate => ledger.allocations += 1,
                AllocationOperation::Free => ledger.frees += 1,
                AllocationOperation::OutOfMemory => ledger.fail(time, holder, bytes),
            }
        }
    }
}
