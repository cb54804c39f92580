//! How long a device was busy and when it was idle, from overlapping work in the order of its starts.

/// Gaps kept, which is more than are shown in case late work turns out to fill some.
const KEPT_GAPS: usize = 64;

/// The time that some stretches cover.
#[derive(Clone, Copy, Default)]
pub struct Cover {
    /// The start of the first stretch and the end of the last.
    pub span: Option<(i64, i64)>,
    pub ns: u64,
    /// Some work came after its time had been added up, so `ns` may be too low.
    pub is_lower_bound: bool,
    /// When the last gap ended.
    unbroken_since: i64,
}

impl Cover {
    #[inline(always)]
    pub fn add(&mut self, start: i64, end: i64) {
        let (first, last) = self.span.unwrap_or((start, start));
        if start > last || self.span.is_none() {
            self.unbroken_since = start;
        }
        self.is_lower_bound |= start < self.unbroken_since;
        self.ns += end.max(last).abs_diff(start.max(last));
        self.span = Some((start.min(first), end.max(last)));
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Gap<L> {
    pub start: i64,
    pub length: u64,
    /// The work that ended the gap.
    pub next: L,
}

impl<L> Gap<L> {
    pub fn end(&self) -> i64 {
        self.start.saturating_add_unsigned(self.length)
    }
}

pub struct Busy<L> {
    pub cover: Cover,
    /// Longest first.
    pub gaps: Vec<Gap<L>>,
}

impl<L> Default for Busy<L> {
    fn default() -> Self {
        Self { cover: Cover::default(), gaps: Vec::new() }
    }
}

impl<L> Busy<L> {
    #[inline(always)]
    pub fn add(&mut self, start: i64, end: i64, label: L) {
        match self.cover.span {
            Some((_, last)) if start > last => {
                let length = start.abs_diff(last);
                if self.gaps.get(KEPT_GAPS - 1).is_none_or(|shortest| length > shortest.length) {
                    self.keep(Gap { start: last, length, next: label });
                }
            }
            Some(_) if start < self.cover.unbroken_since => {
                self.gaps.retain(|gap| end <= gap.start || start >= gap.end());
            }
            _ => {}
        }
        self.cover.add(start, end);
    }

    #[cold]
    fn keep(&mut self, gap: Gap<L>) {
        let place = self.gaps.partition_point(|other| other.length >= gap.length);
        self.gaps.insert(place, gap);
        self.gaps.truncate(KEPT_GAPS);
    }
}
