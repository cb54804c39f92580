//! The work that was launched inside each range, at any depth.

use wavetap_model::{Stacks, Works, slot};
use wavetap_store::column::Nullable;

/// More stacks than a step usually has, on all the ranks of a host.
const PLACES: usize = 32 << 10;

#[derive(Clone, Copy, Default)]
pub struct Inside {
    pub kernels: u64,
    pub device_ns: u64,
}

impl Inside {
    pub fn add(&mut self, kernels: u64, ns: u64) {
        self.kernels += kernels;
        self.device_ns = self.device_ns.saturating_add(ns);
    }
}

/// Work is added up by its stack first, so that a stack's ranges are not looked up for every row.
#[derive(Default)]
pub struct InsideRanges {
    /// Indexed as the ranges' names are. It lacks the work that has come since `settle`.
    pub by_range: Vec<Inside>,
    /// Each with its process and id, at its `place_of`. A stack that needs a place passes on what was there.
    by_stack: Vec<Option<((i64, i64), Inside)>>,
    used_places: Vec<usize>,
}

/// Every process numbers its stacks upwards from 1, so each begins at a place of its own.
fn place_of(process: i64, id: i64) -> usize {
    const SCATTER: i64 = 20_251;
    process.wrapping_mul(SCATTER).wrapping_add(id) as usize % PLACES
}

fn pass_on(
    by_range: &mut Vec<Inside>,
    stacks: &Stacks,
    ((process, id), work): ((i64, i64), Inside),
) {
    for &range in stacks.get(process, Some(id)) {
        slot(by_range, range).add(work.kernels, work.device_ns);
    }
}

impl InsideRanges {
    pub fn add(&mut self, works: &Works, stacks: &Stacks) {
        let (ids, processes) = (works.columns.stack_id(), works.columns.process().values());
        self.by_stack.resize(PLACES, None);
        for (row, (&process, (_, sample))) in processes.iter().zip(&works.rows).enumerate() {
            let Some(id) = ids.get(row) else { continue };
            let place = place_of(process, id);
            let work = match &mut self.by_stack[place] {
                Some((stack, work)) if *stack == (process, id) => work,
                entry => {
                    match *entry {
                        Some(other) => pass_on(&mut self.by_range, stacks, other),
                        None => self.used_places.push(place),
                    }
                    &mut entry.insert(((process, id), Inside::default())).1
                }
            };
            work.add(works.are_kernels.into(), sample.ns().unwrap_or(0));
        }
    }

    /// Call it before `stacks` forgets any.
    pub fn settle(&mut self, stacks: &Stacks) {
        for work in self.used_places.drain(..).filter_map(|place| self.by_stack[place].take()) {
            pass_on(&mut self.by_range, stacks, work);
        }
    }
}
