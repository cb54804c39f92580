//! Counts of durations on a logarithmic scale, which coarsens as the durations spread.

use serde::{Deserialize, Serialize};

const MOST_BINS: u32 = 48;
/// A float's bits grow as its logarithm. Dropping this many leaves 256 bins to each power of two.
const FINEST_SHIFT: u32 = 15;

#[derive(Default, Serialize, Deserialize)]
pub struct Histogram {
    coarseness: u32,
    first: u32,
    counts: Vec<u64>,
}

impl Histogram {
    fn bin(&self, ns: u64) -> u32 {
        (ns.max(1) as f32).to_bits() >> (FINEST_SHIFT + self.coarseness)
    }

    #[inline]
    pub fn add(&mut self, ns: u64) {
        let position = self.bin(ns).wrapping_sub(self.first);
        match self.counts.get_mut(position as usize) {
            Some(count) => *count += 1,
            None => self.widen_and_add(ns),
        }
    }

    fn widen_and_add(&mut self, ns: u64) {
        let bins = (self.first..).zip(self.counts.iter().copied());
        let mut bins: Vec<_> = bins.chain([(self.bin(ns), 1)]).collect();
        bins.sort_unstable();
        let (lowest, highest) = (bins[0].0, bins[bins.len() - 1].0);
        let fits = |shift: &u32| (highest >> shift) - (lowest >> shift) < MOST_BINS;
        let shift = (0..).find(fits).expect("one bin holds everything");
        self.coarseness += shift;
        self.first = lowest >> shift;
        self.counts = vec![0; ((highest >> shift) - self.first + 1) as usize];
        for (bin, count) in bins {
            self.counts[((bin >> shift) - self.first) as usize] += count;
        }
    }

    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    /// In nanoseconds. There is one more than there are counts.
    pub fn edges(&self) -> Vec<f32> {
        let edge = |bin: u32| f32::from_bits(bin << (FINEST_SHIFT + self.coarseness));
        (self.first..=self.first + self.counts.len() as u32).map(edge).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_bin_counts_the_durations_between_its_edges(all in prop::collection::vec((0..30u32, 1..999u64).prop_map(|(shift, n)| n << shift), 1..60)) {
            let mut histogram = Histogram::default();
            all.iter().for_each(|&ns| histogram.add(ns));
            let within = |edges: &[f32]| all.iter().filter(|&&ns| (edges[0]..edges[1]).contains(&(ns as f32))).count() as u64;
            prop_assert_eq!(histogram.counts(), histogram.edges().windows(2).map(within).collect::<Vec<_>>());
            prop_assert_eq!(histogram.counts().iter().sum::<u64>(), all.len() as u64);
            prop_assert!(histogram.counts().len() <= MOST_BINS as usize);
        }
    }
}
