//! How long a device was busy and when it was idle, from overlapping work that arrives only roughly
//! in order, in bounded memory.

/// Gaps kept, which is more than are shown in case late work turns out to fill some.
const KEPT_GAPS: usize = 64;

/// `label` is that of the work that the stretch begins with.
#[derive(Clone, Copy)]
struct Stretch<L> {
    start: i64,
    end: i64,
    label: L,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Gap<L> {
    pub start: i64,
    pub length: u64,
    /// The work that ended the gap.
    pub next: L,
}

pub struct Busy<L> {
    window: usize,
    recent: Vec<Stretch<L>>,
    /// When the last gap that has been added up ended.
    busy_since: i64,
    /// The start of the first stretch and the end of the last that have been added up.
    pub span: Option<(i64, i64)>,
    pub busy_ns: u64,
    /// Longest first.
    pub gaps: Vec<Gap<L>>,
    /// Some work came after its time had been added up, so `busy_ns` may be too low.
    pub is_lower_bound: bool,
}

impl<L: Copy> Busy<L> {
    /// Work may be out of order by up to half of `window` stretches.
    pub fn new(window: usize) -> Self {
        Self {
            window,
            recent: Vec::new(),
            busy_since: i64::MIN,
            span: None,
            busy_ns: 0,
            gaps: Vec::new(),
            is_lower_bound: false,
        }
    }

    pub fn add(&mut self, start: i64, end: i64, label: L) {
        self.recent.push(Stretch { start, end: end.max(start), label });
        if self.recent.len() >= self.window {
            self.add_up(self.window / 2);
        }
    }

    pub fn finish(&mut self) {
        self.add_up(0);
    }

    fn add_up(&mut self, keep: usize) {
        self.recent.sort_by_key(|stretch| stretch.start);
        for Stretch { start, end, label } in self.recent.drain(..self.recent.len() - keep) {
            let (first, last) = self.span.get_or_insert((start, start));
            if start > *last || self.busy_since == i64::MIN {
                self.busy_since = start;
            } else if start < self.busy_since {
                self.is_lower_bound = true;
                self.gaps.retain(|gap| {
                    end <= gap.start || start >= gap.start.saturating_add_unsigned(gap.length)
                });
            }
            if start > *last
                && self
                    .gaps
                    .get(KEPT_GAPS - 1)
                    .is_none_or(|shortest| start.abs_diff(*last) > shortest.length)
            {
                let gap = Gap { start: *last, length: start.abs_diff(*last), next: label };
                let place = self.gaps.partition_point(|other| other.length >= gap.length);
                self.gaps.insert(place, gap);
                self.gaps.truncate(KEPT_GAPS);
            }
            self.busy_ns += end.max(*last).abs_diff(start.max(*last));
            (*first, *last) = (start.min(*first), end.max(*last));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn work() -> impl Strategy<Value = Vec<(i64, i64)>> {
        prop::collection::vec(
            (0..2000i64, 1..30i64).prop_map(|(start, length)| (start, start + length)),
            1..200,
        )
    }

    fn add_all(window: usize, work: &[(i64, i64)]) -> (Busy<()>, Vec<bool>) {
        let (mut busy, mut covered) = (Busy::new(window), vec![false; 2030]);
        for &(start, end) in work {
            busy.add(start, end, ());
            covered[start as usize..end as usize].fill(true);
        }
        busy.finish();
        (busy, covered)
    }

    proptest! {
        #[test]
        fn work_in_order_is_exact_through_any_window(mut work in work(), window in 2..300usize) {
            work.sort_unstable();
            let (busy, covered) = add_all(window, &work);
            prop_assert!(!busy.is_lower_bound);
            prop_assert_eq!(busy.busy_ns as usize, covered.iter().filter(|&&covered| covered).count());
            let (first, last) = busy.span.unwrap();
            let longest = covered[first as usize..last as usize].split(|&covered| covered).map(<[_]>::len).max();
            prop_assert_eq!(busy.gaps.first().map_or(0, |gap| gap.length as usize), longest.unwrap());
        }

        #[test]
        fn work_out_of_order_is_exact_or_says_that_it_is_not(work in work(), window in 2..300usize) {
            let (busy, covered) = add_all(window, &work);
            let truth = covered.iter().filter(|&&covered| covered).count() as u64;
            prop_assert!(busy.busy_ns == truth || (busy.is_lower_bound && busy.busy_ns < truth));
            prop_assert!(!busy.is_lower_bound || work.len() >= window);
            for gap in busy.gaps {
                prop_assert!(!covered[gap.start as usize..][..gap.length as usize].contains(&true));
            }
        }
    }
}
