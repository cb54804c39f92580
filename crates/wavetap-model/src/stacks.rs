//! The ranges that were open around each launch.

use std::collections::VecDeque;

use foldhash::HashMap;
use wavetap_store::column::Nullable;
use wavetap_store::schema::kernels;

const RECENT_STACKS: usize = 256 << 10;

/// Ranges' indexes among their names, by process and stack id.
#[derive(Default)]
pub struct Stacks {
    ranges: HashMap<(i64, i64), Vec<u32>>,
    /// `None` keeps every stack.
    order: Option<VecDeque<(i64, i64)>>,
}

/// The stacks of a batch of work, so that each is dealt with once and not for every row.
pub struct BatchStacks<'a> {
    /// For each row, its stack's place in `ranges`.
    pub places: Vec<u32>,
    pub ranges: Vec<&'a [u32]>,
}

impl Stacks {
    /// For rows fed as they are made, when a stack comes shortly before its use and can be forgotten.
    pub fn recent() -> Self {
        Self { order: Some(VecDeque::new()), ..Self::default() }
    }

    /// Outermost first. A range inside another of its name is listed once, where it is innermost, so
    /// that its work is not counted twice.
    #[inline]
    pub fn get(&self, process: i64, stack_id: Option<i64>) -> &[u32] {
        stack_id.and_then(|id| self.ranges.get(&(process, id))).map_or(&[], Vec::as_slice)
    }

    pub fn of_batch(&self, work: &kernels::Columns) -> BatchStacks<'_> {
        let (ids, mut ranges) = (work.stack_id(), vec![&[][..]]);
        // A stack that is evicted from here only gets a second place.
        let mut recent = [None; 256];
        let places = work.process().values().iter().enumerate().map(|(row, &process)| {
            let Some(id) = ids.get(row) else { return 0 };
            match &mut recent[usize::from(id as u8)] {
                Some((key, place)) if *key == (process, id) => *place,
                entry => {
                    ranges.push(self.get(process, Some(id)));
                    entry.insert(((process, id), ranges.len() as u32 - 1)).1
                }
            }
        });
        BatchStacks { places: places.collect(), ranges }
    }

    /// Each range that is in any stack, as often as it is.
    pub fn all_ranges(&self) -> impl Iterator<Item = u32> {
        self.ranges.values().flatten().copied()
    }

    pub fn clear(&mut self) {
        self.ranges.clear();
    }

    /// A stack's ranges must come outermost first, as they are written.
    pub(crate) fn push(&mut self, key: (i64, i64), range: u32) {
        let ranges = self.ranges.entry(key).or_default();
        let is_new = ranges.is_empty();
        ranges.retain(|outer| *outer != range);
        ranges.push(range);
        if let Some(order) = self.order.as_mut().filter(|_| is_new) {
            order.push_back(key);
            if order.len() > RECENT_STACKS {
                order.pop_front().and_then(|oldest| self.ranges.remove(&oldest));
            }
        }
    }
}
