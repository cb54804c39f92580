//! The count, total and percentiles of a stream of durations, in bounded memory.

use serde::{Deserialize, Serialize};
use wavetap_model::{Sample, Tally};

/// Up to this many, percentiles are exact. Beyond it they come from a histogram.
const EXACT_COUNT: usize = 256;
/// 128 buckets to each power of two put a percentile within 0.4% of the true one.
const BUCKET_BITS: u32 = 7;

/// Percentiles are by nearest rank. All but the count and total are null for no durations, and the
/// total is too for events that were not timed.
#[derive(Clone, Copy, Default, Serialize, Deserialize, PartialEq, Debug)]
pub struct Statistics {
    pub count: u64,
    pub total_ns: Option<u64>,
    pub mean_ns: Option<u64>,
    pub min_ns: Option<u64>,
    pub p50_ns: Option<u64>,
    pub p90_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub max_ns: Option<u64>,
}

#[derive(Default)]
pub struct Durations {
    /// Events that count, but whose durations are not known.
    pub untimed: u64,
    /// How many more have only an estimate, and their total.
    estimated: (u64, f64),
    count: u64,
    total: u64,
    /// The part of `total` that is inside another range of the same name.
    repeated: u64,
    min: u64,
    max: u64,
    /// The durations themselves, or the counts of the buckets from `first_bucket` on.
    values: Vec<u64>,
    first_bucket: usize,
}

fn bucket_of(duration: u64) -> usize {
    let shift = (duration | 1).ilog2().saturating_sub(BUCKET_BITS);
    ((shift as usize) << BUCKET_BITS) + (duration >> shift) as usize
}

fn middle_of(bucket: usize) -> u64 {
    let shift = (bucket >> BUCKET_BITS).saturating_sub(1);
    (((bucket - (shift << BUCKET_BITS)) as u64) << shift) + ((1 << shift) >> 1)
}

impl Tally for Durations {
    #[inline(always)]
    fn add(&mut self, sample: Sample) {
        match sample {
            Sample::Ordinary(ns) | Sample::Disturbed(ns) => self.push(ns),
            Sample::Estimated(length) => {
                self.estimated = (self.estimated.0 + 1, self.estimated.1 + length.ns)
            }
            Sample::Untimed => self.untimed += 1,
        }
    }

    fn discount(&mut self, ns: u64) {
        self.repeated = self.repeated.saturating_add(ns);
    }
}

impl Durations {
    #[inline(always)]
    pub fn push(&mut self, duration: u64) {
        self.min = if self.count == 0 { duration } else { self.min.min(duration) };
        self.max = self.max.max(duration);
        self.total = self.total.saturating_add(duration);
        self.count += 1;
        match self.values.get_mut(bucket_of(duration).wrapping_sub(self.first_bucket)) {
            Some(count) if self.count > EXACT_COUNT as u64 + 1 => *count += 1,
            _ => self.make_room_for(duration),
        }
    }

    #[cold]
    fn make_room_for(&mut self, duration: u64) {
        if self.count <= EXACT_COUNT as u64 {
            return self.values.push(duration);
        }
        if self.count == EXACT_COUNT as u64 + 1 {
            self.first_bucket = bucket_of(self.min);
            std::mem::take(&mut self.values).into_iter().for_each(|earlier| self.tally(earlier));
        }
        self.tally(duration);
    }

    fn tally(&mut self, duration: u64) {
        let bucket = bucket_of(duration);
        if bucket < self.first_bucket {
            self.values.splice(..0, std::iter::repeat_n(0, self.first_bucket - bucket));
            self.first_bucket = bucket;
        } else if bucket - self.first_bucket >= self.values.len() {
            self.values.resize(bucket - self.first_bucket + 1, 0);
        }
        self.values[bucket - self.first_bucket] += 1;
    }

    fn percentile(&self, percent: u64) -> u64 {
        let rank = (self.count * percent).div_ceil(100);
        if self.count <= EXACT_COUNT as u64 {
            return *self.values.clone().select_nth_unstable(rank as usize - 1).1;
        }
        let mut seen = 0;
        let offset = self.values.iter().take_while(|&&count| {
            seen += count;
            seen < rank
        });
        middle_of(self.first_bucket + offset.count()).clamp(self.min, self.max)
    }

    pub fn statistics(&self) -> Statistics {
        if let (estimated @ 1.., estimated_ns) = self.estimated {
            // The sample favours rare launches, so its percentiles are not those of all.
            let (known, total) =
                (self.count + estimated, self.total.saturating_add(estimated_ns.round() as u64));
            let (count, mean_ns) =
                (known + self.untimed, Some(total.saturating_add(known / 2) / known));
            return Statistics { count, total_ns: Some(total), mean_ns, ..Statistics::default() };
        }
        if self.count == 0 {
            let total_ns = (self.untimed == 0).then_some(0);
            return Statistics { count: self.untimed, total_ns, ..Statistics::default() };
        }
        let [p50_ns, p90_ns, p99_ns] = [50, 90, 99].map(|percent| Some(self.percentile(percent)));
        let mean_ns = Some(self.total.saturating_add(self.count / 2) / self.count);
        Statistics {
            count: self.count + self.untimed,
            total_ns: Some(self.total.saturating_sub(self.repeated)),
            mean_ns,
            min_ns: Some(self.min),
            p50_ns,
            p90_ns,
            p99_ns,
            max_ns: Some(self.max),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn percentiles_match_a_sort(mut all in prop::collection::vec((0..40u32, 0..1000u64).prop_map(|(shift, n)| n << shift), 1..700)) {
            let mut durations = Durations::default();
            all.iter().for_each(|&duration| durations.push(duration));
            all.sort_unstable();
            let statistics = durations.statistics();
            prop_assert_eq!((statistics.total_ns, statistics.min_ns, statistics.max_ns), (Some(all.iter().sum()), all.first().copied(), all.last().copied()));
            for (percent, found) in [(50, statistics.p50_ns), (90, statistics.p90_ns), (99, statistics.p99_ns)] {
                let truth = all[(all.len() * percent).div_ceil(100) - 1];
                let allowed = if all.len() <= EXACT_COUNT { 0 } else { truth / 250 };
                prop_assert!(found.unwrap().abs_diff(truth) <= allowed, "{percent}: {found:?} for {truth}");
            }
        }
    }
}
