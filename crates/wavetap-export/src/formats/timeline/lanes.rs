//! Viewers drop a slice that partly overlaps another on its track, so such slices get other lanes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Some viewers count depth in a byte.
const DEEPEST: usize = 250;

/// Slices that lie wholly inside one another. They must come by start, and then longest first.
#[derive(Default)]
pub struct Nest {
    ends: Vec<i64>,
}

impl Nest {
    /// Adds the slice if it fits.
    #[inline]
    pub fn admit(&mut self, start: i64, end: i64) -> bool {
        while self.ends.pop_if(|last| *last <= start).is_some() {}
        let fits = self.ends.len() < DEEPEST && self.ends.last().is_none_or(|&last| end <= last);
        if fits {
            self.ends.push(end);
        }
        fits
    }
}

/// Lanes in which nothing overlaps. Slices must come by start.
#[derive(Default)]
pub struct Lanes {
    busy: BinaryHeap<Reverse<(i64, u32)>>,
    free: BinaryHeap<Reverse<u32>>,
}

impl Lanes {
    /// The lowest that is free, counted from 0.
    #[inline]
    pub fn take(&mut self, start: i64, end: i64) -> u32 {
        // Work on a queue seldom overlaps.
        if let (1, true, Some(mut only)) =
            (self.busy.len(), self.free.is_empty(), self.busy.peek_mut())
            && only.0.0 <= start
        {
            only.0.0 = end;
            return only.0.1;
        }
        while let Some(&Reverse((_, lane))) = self.busy.peek().filter(|busy| busy.0.0 <= start) {
            self.busy.pop();
            self.free.push(Reverse(lane));
        }
        let lane = self.free.pop().map_or(self.busy.len() as u32, |free| free.0);
        self.busy.push(Reverse((end, lane)));
        lane
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn nothing_crosses_and_no_lane_is_wasted(mut slices in prop::collection::vec((0..40i64, 1..12i64), 1..40)) {
            slices.sort_by_key(|&(start, length)| (start, -length));
            let (mut nest, mut lanes) = (Nest::default(), Lanes::default());
            let mut placed = Vec::<(i64, bool, u32)>::new();
            for (start, length) in slices {
                let end = start + length;
                let (nested, lane) = (nest.admit(start, end), lanes.take(start, end));
                placed.retain(|&(other_end, ..)| other_end > start);
                prop_assert_eq!(nested, !placed.iter().any(|&(other_end, nested, _)| nested && other_end < end));
                prop_assert_eq!(Some(lane), (0..).find(|lane| placed.iter().all(|other| other.2 != *lane)));
                placed.push((end, nested, lane));
            }
        }
    }
}
