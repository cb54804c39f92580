//! Finds the time that ranges spend inside another of their own name, from rows that come in the order
//! of their ends, as recorded, or of their starts.

use foldhash::HashMap;
use wavetap_store::Span;

use crate::{duration, slot};

/// Past this many of one name on one thread, the older half are kept as one. With a power of two, the rest would move by
/// almost whole pages, which AMD's processors do much more slowly.
const MOST_KEPT: usize = 1200;
/// Past this many threads, those seen so far are taken to have ended.
const MOST_THREADS: usize = 4096;

/// By name: the ranges that nothing so far encloses, each with the time that it counts for.
type Outermost = Vec<Vec<(Span, u64)>>;

#[derive(Default)]
pub struct Nesting {
    thread: (i64, i64),
    own: Outermost,
    others: HashMap<(i64, i64), Outermost>,
}

impl Nesting {
    /// How much of this range's time, or of that of earlier ones, it shows to be counted twice.
    #[inline(always)]
    pub fn repeated_ns(&mut self, thread: (i64, i64), name: u32, depth: i64, span: Span) -> u64 {
        if thread != self.thread {
            self.switch_to(thread);
        }
        let (kept, ns) = (slot(&mut self.own, name), duration(span.0, span.1));
        if kept.last().is_some_and(|(last, _)| last.0 <= span.0 && span.1 <= last.1) {
            return ns;
        }
        let mut inside = 0u64;
        while let Some((_, ns)) = kept.pop_if(|(last, _)| span.0 <= last.0 && last.1 <= span.1) {
            inside = inside.saturating_add(ns);
        }
        if depth == 0 {
            kept.clear();
        } else if kept.len() == MOST_KEPT {
            let older = &kept[..MOST_KEPT / 2];
            let ns = older.iter().map(|(_, ns)| *ns).fold(0, u64::saturating_add);
            let joined = ((older[0].0.0, older[older.len() - 1].0.1), ns);
            kept.splice(..MOST_KEPT / 2, [joined]);
        }
        kept.push((span, ns));
        inside
    }

    #[inline(never)]
    fn switch_to(&mut self, thread: (i64, i64)) {
        let own = self.others.remove(&thread).unwrap_or_default();
        if self.others.len() == MOST_THREADS {
            self.others.clear();
        }
        let left = std::mem::replace(&mut self.thread, thread);
        self.others.insert(left, std::mem::replace(&mut self.own, own));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_inside_its_own_name_counts_once_in_either_order() {
        // Name 1 comes between, and the last range is outside all the rest.
        let by_start = [
            (0, 0, (0, 100)),
            (1, 1, (5, 90)),
            (0, 2, (10, 40)),
            (0, 3, (20, 30)),
            (0, 2, (50, 60)),
            (0, 0, (100, 120)),
        ];
        let mut by_end = by_start;
        by_end.sort_by_key(|(.., span)| span.1);
        for order in [by_start, by_end] {
            let mut nesting = Nesting::default();
            let each =
                order.map(|(name, depth, span)| nesting.repeated_ns((1, 1), name, depth, span));
            assert_eq!(each.iter().sum::<u64>(), 30 + 10 + 10);
        }
    }

    #[test]
    fn another_domains_outermost_range_ends_nothing() {
        let by_end = [(0, 1, (10, 20)), (1, 0, (30, 40)), (0, 1, (50, 60)), (0, 0, (0, 100))];
        let mut nesting = Nesting::default();
        let each = by_end.map(|(name, depth, span)| nesting.repeated_ns((1, 1), name, depth, span));
        assert_eq!(each, [0, 0, 0, 20]);
    }

    #[test]
    fn other_threads_ranges_and_many_neighbours_are_not_repeats() {
        let mut nesting = Nesting::default();
        assert_eq!(nesting.repeated_ns((1, 2), 0, 0, (0, 1_000_000)), 0);
        let neighbours =
            (0..5000).map(|at| nesting.repeated_ns((1, 1), 0, 1, (at * 10, at * 10 + 7)));
        assert_eq!(neighbours.sum::<u64>(), 0);
        assert_eq!(nesting.repeated_ns((1, 1), 0, 0, (0, 60_000)), 35_000);
    }
}
