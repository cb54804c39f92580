//! Counts the requests that are alike. A loop makes the same ones to LDS and scratch in every turn and every workgroup.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use wavetap_interpreter::LANES;
use wavetap_wire::record::SimulatedRequest;

/// About 5 MB of them.
const MOST_KEPT: usize = 8192;

pub struct Repeat {
    pub times: u64,
    /// With the least block and first thread.
    pub head: SimulatedRequest,
    /// Of the active lanes.
    pub addresses: Box<[u64]>,
}

/// By their instructions and a few of their addresses.
#[derive(Default)]
pub struct Repeats(HashMap<[u64; 4], Repeat>);

impl Repeats {
    /// Gives the one whose place it took, if any.
    #[inline]
    pub fn add(&mut self, head: SimulatedRequest, addresses: &[u64]) -> Option<Repeat> {
        let some = |lane: usize| addresses.get(lane).copied().unwrap_or(0);
        let key = [head.instruction, head.active_lanes, some(0), some(LANES / 2 + 1)];
        let new = || Repeat { times: 1, head, addresses: addresses.into() };
        let mut place = match self.0.entry(key) {
            Entry::Occupied(place) => place,
            Entry::Vacant(place) => {
                place.insert(new());
                return None;
            }
        };
        let known = place.get_mut();
        let manner = |one: &SimulatedRequest| [one.space, one.kind, one.bytes, one.form];
        if manner(&known.head) != manner(&head) || *known.addresses != *addresses {
            return Some(place.insert(new()));
        }
        known.times += 1;
        if (head.block, head.first_thread) < (known.head.block, known.head.first_thread) {
            known.head = head;
        }
        None
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MOST_KEPT
    }

    /// In a fixed order, so that the recording's rows have one.
    pub fn take(&mut self) -> impl Iterator<Item = Repeat> + use<> {
        let mut all = Vec::from_iter(self.0.drain());
        all.sort_unstable_by_key(|(key, _)| *key);
        all.into_iter().map(|(_, repeat)| repeat)
    }
}
