//! The total of a stream of durations and its spread, in constant memory.
//!
//! Launches are not independent draws: clocks drift, and one name runs at several sizes in turn. So
//! the spread is that of the means of consecutive stretches, which keep the first and even out the
//! second.

use serde::Serialize;
use wavetap_model::Sample;

/// When there are this many, neighbours are joined.
const MOST_STRETCHES: usize = 16;
const FEWEST_STRETCHES: usize = 3;
/// For 3 to 6 stretches: Student's t at 95% over the root of their number. With more it is below 1,
/// and the standard deviation itself is used, which unlike an interval does not promise more than
/// one run can show.
const WIDENING: [f64; 4] = [2.484, 1.591, 1.242, 1.049];

/// One name's time in one recording.
#[derive(Clone, Copy, Serialize, PartialEq, Debug)]
pub struct Time {
    pub count: u64,
    /// Those with no duration: kernels that were not timed, and ranges that never ended.
    pub untimed: u64,
    /// Those timed under counter collection or instrumentation.
    pub disturbed: u64,
    /// Those of a light recording that count at an estimate. `spread_ns` then allows for its error.
    pub estimated: u64,
    /// Null if any is untimed.
    pub total_ns: Option<u64>,
    /// Of those that were timed.
    pub mean_ns: Option<f64>,
    /// How far the total may be off by chance. Null if there are too few to tell.
    pub spread_ns: Option<u64>,
    /// Without the slowest quarter of the stretches, where warming up and stalls are.
    #[serde(skip)]
    pub(crate) steady: Option<Pace>,
    /// How far off the estimates may be because of the way that their samples were timed.
    #[serde(skip)]
    pub(crate) bias_ns: f64,
}

/// The time of one launch.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Pace {
    pub mean_ns: f64,
    pub spread_ns: f64,
}

impl Pace {
    /// From stretches' means and weights.
    fn of(means: &[(f64, f64)]) -> Option<Self> {
        let widening = WIDENING.get(means.len().checked_sub(FEWEST_STRETCHES)?).unwrap_or(&1.0);
        let sum = |term: &dyn Fn(f64) -> f64| -> f64 {
            means.iter().map(|&(mean, weight)| term(mean) * weight).sum()
        };
        let mean_ns = sum(&|mean| mean) / sum(&|_| 1.0);
        let variance = sum(&|mean| (mean - mean_ns).powi(2)) / (means.len() - 1) as f64;
        Some(Self { mean_ns, spread_ns: variance.sqrt() * widening })
    }
}

impl Time {
    /// The mean, as the total of one.
    pub(crate) fn of_one(self) -> Self {
        let each = |ns: u64| (ns as f64 / self.count as f64).round() as u64;
        Self {
            count: 1,
            total_ns: self.total_ns.map(each),
            spread_ns: self.spread_ns.map(each),
            bias_ns: self.bias_ns / self.count as f64,
            ..self
        }
    }

    pub(crate) fn pace(self) -> Option<Pace> {
        let spread_ns = self.spread_ns? as f64 / self.count as f64;
        Some(Pace { mean_ns: self.mean_ns?, spread_ns })
    }
}

#[derive(Clone, Default)]
pub struct Tally {
    timed: u64,
    untimed: u64,
    disturbed: u64,
    estimated: u64,
    /// These two are of the estimates together.
    luck_ns: f64,
    bias_ns: f64,
    total: u64,
    /// The part of `total` that is inside another range of the same name.
    repeated: u64,
    /// A stretch has `1 << length_bits` durations.
    length_bits: u32,
    /// The total of each. The last may be incomplete.
    stretches: [u64; MOST_STRETCHES],
}

impl wavetap_model::Tally for Tally {
    #[inline]
    fn add(&mut self, sample: Sample) {
        let Some(ns) = sample.ns() else {
            self.untimed += 1;
            return;
        };
        if let Sample::Estimated(length) = sample {
            self.estimated += 1;
            self.luck_ns += length.luck_ns;
            self.bias_ns += length.bias_ns;
        }
        self.disturbed += u64::from(matches!(sample, Sample::Disturbed(_)));
        if self.timed >> self.length_bits == MOST_STRETCHES as u64 {
            self.join_neighbours();
        }
        let stretch = &mut self.stretches[(self.timed >> self.length_bits) as usize];
        *stretch = stretch.saturating_add(ns);
        self.total = self.total.saturating_add(ns);
        self.timed += 1;
    }

    fn discount(&mut self, ns: u64) {
        self.repeated = self.repeated.saturating_add(ns);
    }
}

impl Tally {
    #[cold]
    fn join_neighbours(&mut self) {
        let short = std::mem::take(&mut self.stretches);
        for (long, pair) in self.stretches.iter_mut().zip(short.chunks(2)) {
            *long = pair[0].saturating_add(pair[1]);
        }
        self.length_bits += 1;
    }

    /// Each stretch's mean, and how full it is. The last counts too, so that a stall in it is seen.
    fn means(&self) -> Vec<(f64, f64)> {
        let length = 1 << self.length_bits;
        let means =
            (0..self.timed.div_ceil(length)).zip(self.stretches).map(|(position, total)| {
                let filled = length.min(self.timed - position * length) as f64;
                (total as f64 / filled, filled / length as f64)
            });
        means.collect()
    }

    /// `None` if nothing was added.
    pub fn time(&self) -> Option<Time> {
        let (count, is_whole) = (self.timed + self.untimed, self.untimed == 0);
        let mut means = self.means();
        let widened = |pace: Pace| Pace {
            spread_ns: pace.spread_ns.hypot(self.luck_ns / count as f64),
            ..pace
        };
        let spread = Pace::of(&means).map(widened).filter(|_| is_whole).map(|pace| pace.spread_ns);
        means.sort_by(|left, right| left.0.total_cmp(&right.0));
        means.truncate(means.len() - means.len() / 4);
        (count > 0).then(|| Time {
            count,
            untimed: self.untimed,
            disturbed: self.disturbed,
            estimated: self.estimated,
            total_ns: is_whole.then_some(self.total.saturating_sub(self.repeated)),
            mean_ns: (self.timed > 0).then(|| self.total as f64 / self.timed as f64),
            spread_ns: spread.map(|spread| (spread * count as f64).round() as u64),
            steady: Pace::of(&means).map(widened),
            bias_ns: self.bias_ns,
        })
    }
}

/// The time of several kernels together. Their spreads add up in full, since what slows one is
/// likely to slow the others.
#[derive(Clone, Default)]
pub struct Sum {
    count: u64,
    untimed: u64,
    disturbed: u64,
    estimated: u64,
    total: u64,
    bias_ns: f64,
    spread: u64,
    /// The part of the total whose spread is known.
    total_with_spread: u64,
}

impl Sum {
    pub fn add(&mut self, time: Time) {
        let total = time.total_ns.unwrap_or(0);
        self.count += time.count;
        self.untimed += time.untimed;
        self.disturbed += time.disturbed;
        self.estimated += time.estimated;
        self.bias_ns += time.bias_ns;
        self.total = self.total.saturating_add(total);
        if let Some(spread) = time.spread_ns {
            self.spread = self.spread.saturating_add(spread);
            self.total_with_spread = self.total_with_spread.saturating_add(total);
        }
    }

    /// If most of the time has a spread, the rest is taken to vary in the same proportion.
    pub fn time(&self) -> Option<Time> {
        let total_ns = (self.untimed == 0).then_some(self.total);
        let scale = self.total as f64 / self.total_with_spread as f64;
        let spread_ns = (self.spread as f64 * scale).round() as u64;
        (self.count > 0).then(|| Time {
            count: self.count,
            untimed: self.untimed,
            disturbed: self.disturbed,
            estimated: self.estimated,
            total_ns,
            mean_ns: total_ns.map(|ns| ns as f64 / self.count as f64),
            spread_ns: (total_ns.is_some() && scale <= 2.0).then_some(spread_ns),
            steady: None,
            bias_ns: self.bias_ns,
        })
    }
}

impl FromIterator<Time> for Sum {
    fn from_iter<I: IntoIterator<Item = Time>>(times: I) -> Self {
        let mut sum = Self::default();
        times.into_iter().for_each(|time| sum.add(time));
        sum
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use wavetap_model::Tally as _;

    use super::*;

    pub fn time_of(durations: impl IntoIterator<Item = u64>) -> Option<Time> {
        let mut tally = Tally::default();
        durations.into_iter().for_each(|ns| tally.add(Sample::Ordinary(ns)));
        tally.time()
    }

    #[test]
    fn few_launches_have_a_confidence_interval_or_no_spread() {
        assert_eq!(time_of([]), None);
        assert_eq!(time_of([900, 1100]).unwrap().spread_ns, None);
        // A deviation of 100, times 4.303 over the root of 3, for each of 3 launches.
        assert_eq!(time_of([900, 1000, 1100]).unwrap().spread_ns, Some(745));
    }

    #[test]
    fn sizes_that_alternate_even_out_but_drift_does_not() {
        let alternating = time_of((0..1024).map(|launch| [100, 900][launch % 2])).unwrap();
        let drifting = time_of((0..1024).map(|launch| [100, 900][launch / 512])).unwrap();
        assert_eq!(alternating.total_ns, drifting.total_ns);
        assert_eq!(alternating.spread_ns, Some(0));
        assert!(drifting.spread_ns > Some(400 * 1024));
    }

    #[test]
    fn a_stall_in_the_last_launch_widens_the_spread() {
        let time = time_of((0..65).map(|launch| if launch == 64 { 10_100 } else { 100 })).unwrap();
        assert!(time.spread_ns > Some(10_000));
    }

    #[test]
    fn a_sum_has_a_spread_only_if_most_of_its_time_has() {
        let with = |single| {
            let parts = [time_of([900, 1000, 1100]), time_of([single])];
            parts.into_iter().flatten().collect::<Sum>().time().unwrap().spread_ns
        };
        assert_eq!([with(3000), with(3001)], [Some(1490), None]);
    }

    proptest! {
        #[test]
        fn stretches_hold_the_consecutive_durations(all in prop::collection::vec(0..1u64 << 40, 1..600)) {
            let mut tally = Tally::default();
            all.iter().for_each(|&ns| tally.add(Sample::Ordinary(ns)));
            let length = all.len().div_ceil(MOST_STRETCHES).next_power_of_two();
            let mut expected: Vec<u64> = all.chunks(length).map(|part| part.iter().sum()).collect();
            expected.resize(MOST_STRETCHES, 0);
            prop_assert_eq!(&tally.stretches[..], expected);
            prop_assert_eq!(tally.time().unwrap().total_ns, Some(all.iter().sum()));
        }
    }
}
