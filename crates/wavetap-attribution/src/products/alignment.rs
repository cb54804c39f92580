//! Which dimension keeps a matrix product from an aligned kernel.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use wavetap_base::units;

use super::Precision;

/// Libraries' fast kernels load this many bytes at a time.
const ALIGNED_BYTES: i64 = 16;
/// A large dimension does better still as a multiple of the kernels' tiles.
const TILE: i64 = 64;

#[derive(Clone, PartialEq, Serialize, Debug)]
pub struct Misalignment {
    /// `M`, `K` or `N`, for [M, K] by [K, N].
    pub dimension: &'static str,
    pub size: i64,
    /// The smallest size that is aligned.
    pub least_size: i64,
    /// The size to choose: a multiple of 64 where that adds little.
    pub pad_to: i64,
}

impl Misalignment {
    /// Only the length of a row in memory matters, and shapes do not show which of a matrix's sizes
    /// that is. An output's rows are N long for sure, so `row_lengths` has each product's N.
    pub(super) fn of(
        [m, k, n]: [i64; 3],
        precision: Option<Precision>,
        row_lengths: &BTreeSet<i64>,
    ) -> Option<Self> {
        let multiple = ALIGNED_BYTES / precision.map_or(2, Precision::bytes);
        let odd =
            [("N", n), ("K", k), ("M", m)].into_iter().filter(|(_, size)| size % multiple != 0);
        let (dimension, size) = odd.min_by_key(|(_, size)| !row_lengths.contains(size))?;
        let round_up = |multiple: i64| size.saturating_add(multiple - 1) / multiple * multiple;
        let pad_to = round_up(if size >= 8 * TILE { TILE } else { multiple });
        Some(Self { dimension, size, least_size: round_up(multiple), pad_to })
    }
}

impl fmt::Display for Misalignment {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [size, pad_to] = [self.size, self.pad_to].map(|size| units::count(size.unsigned_abs()));
        write!(out, "pad the dimension of {size} to {pad_to}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_odd_batch_is_not_blamed_for_an_odd_vocabulary() {
        let of =
            |sizes| Misalignment::of(sizes, Some(Precision::Half), &BTreeSet::from([768, 50257]));
        let weight_gradient = of([50257, 4095, 768]).unwrap();
        assert_eq!(
            weight_gradient,
            Misalignment { dimension: "M", size: 50257, least_size: 50264, pad_to: 50304 }
        );
        assert_eq!(of([64, 768, 10]).unwrap().pad_to, 16);
        assert_eq!(of([4096, 768, 50304]), None);
    }
}
