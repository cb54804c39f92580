//! Which launches `--light` times.
//!
//! Launches are grouped by name and size. Each is timed by a throw of the dice, with a chance that is set
//! from its group's past alone. The chance is recorded, which is all that an unbiased estimate needs.

use serde::{Deserialize, Serialize};
pub use wavetap_vocabulary::CONDITIONAL_NODES_LOSS;

/// Work this long is always timed, since that costs a small part of its own time.
const LONG_NS: f64 = 2.5e6;
/// A group is timed in full until it has had this many samples.
const FIRST_SAMPLES: u32 = 8;
/// This part of the budget is shared evenly, so that a group that has looked steady is still watched.
const EVEN_SHARE: f64 = 0.25;
/// A group's times may yet vary by this part of their mean, whatever they have done so far.
const UNSEEN_SPREAD: f64 = 0.05;
/// Rates are averaged over about this long, and lengths over about this many samples.
const MEMORY_SECONDS: f64 = 3.0;
const MEMORY_SAMPLES: u32 = 64;

#[derive(Clone, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Light {
    /// Every launch has one chance in this many, in place of a budget.
    pub sample_every: Option<u32>,
}

/// Sizes within a factor of about 1.4 share a class.
#[inline(always)]
pub fn size_class(size: u64) -> u8 {
    let doubling = size.max(2).ilog2();
    (2 * doubling + (size.max(2) >> (doubling - 1) & 1) as u32) as u8
}

/// What a group's samples are paid from.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub enum Budget {
    #[default]
    Kernels,
    /// A step's collectives are few, and each matters.
    Collectives,
    /// A copy that waits for the host varies so much that it would take every sample from the kernels.
    Copies,
}

impl Budget {
    /// A timed launch costs the host up to 30 µs, so 100 a second is at most 0.3% of the run.
    fn samples_per_second(self) -> f64 {
        match self {
            Self::Kernels => 90.0,
            Self::Collectives => 200.0,
            Self::Copies => 10.0,
        }
    }
}

/// What has been seen of one group's launches.
#[derive(Clone, Copy, Default, Debug)]
pub struct History {
    pub budget: Budget,
    samples: u32,
    mean_ns: f64,
    mean_square: f64,
    per_second: f64,
    seconds: f64,
}

impl History {
    pub fn add_sample(&mut self, ns: f64) {
        self.samples = self.samples.saturating_add(1);
        let share = 1.0 / f64::from(self.samples.min(MEMORY_SAMPLES));
        self.mean_ns += (ns - self.mean_ns) * share;
        self.mean_square += (ns * ns - self.mean_square) * share;
    }

    pub fn add_launches(&mut self, launches: u32, seconds: f64) {
        self.seconds = (self.seconds + seconds).min(MEMORY_SECONDS).max(seconds);
        self.per_second += (f64::from(launches) - self.per_second * seconds) / self.seconds;
    }

    fn is_always_timed(&self) -> bool {
        self.samples > 0 && self.mean_ns >= LONG_NS
    }

    /// A sample cuts the error of the total most where launches differ most.
    fn spread_ns(&self) -> f64 {
        let variance = (self.mean_square - self.mean_ns.powi(2)).max(0.0);
        variance.sqrt() + UNSEEN_SPREAD * self.mean_ns + 1.0
    }
}

/// How a group's launches are chosen until the next round.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Odds {
    pub chance: f32,
    /// After this many samples the chance is halved, so that a burst of launches costs little.
    pub quota: u32,
}

impl Odds {
    pub const FIRST: Self = Self { chance: 1.0, quota: FIRST_SAMPLES };

    pub fn fixed(every: u32) -> Self {
        Self { chance: 1.0 / every.max(1) as f32, quota: u32::MAX }
    }

    pub fn after_sample(self) -> Self {
        match self.quota {
            u32::MAX => self,
            2.. => Self { quota: self.quota - 1, ..self },
            _ => Self { chance: self.chance / 2.0, quota: FIRST_SAMPLES / 2 },
        }
    }
}

/// The odds of each group, for a round of about `seconds`.
pub fn share_budget(groups: &[History], seconds: f64) -> Vec<Odds> {
    let mut odds = vec![Odds::fixed(1); groups.len()];
    for budget in [Budget::Kernels, Budget::Collectives, Budget::Copies] {
        let sharing = || {
            let all = groups.iter().enumerate();
            all.filter(|(_, group)| group.budget == budget && !group.is_always_timed())
        };
        let active = sharing().filter(|(_, group)| group.per_second > 0.1).count().max(1);
        let even = budget.samples_per_second() * EVEN_SHARE / active as f64;
        let chance = |group: &History, scale: f64| {
            (scale * group.spread_ns()).max(even / group.per_second).min(1.0)
        };
        // The scale at which the budget is just spent, by bisection of its logarithm.
        let (mut low, mut high) = (1e-15f64, 1f64);
        for _ in 0..12 {
            let scale = (low * high).sqrt();
            let spent: f64 =
                sharing().map(|(_, group)| group.per_second * chance(group, scale)).sum();
            *if spent > budget.samples_per_second() { &mut high } else { &mut low } = scale;
        }
        for (index, group) in sharing() {
            let chance = chance(group, low);
            let expected = group.per_second * chance * seconds;
            // A step's collectives come all at once.
            let burst =
                if budget == Budget::Collectives { 8 * FIRST_SAMPLES } else { FIRST_SAMPLES };
            odds[index] = match group.samples {
                0 => Odds::FIRST,
                _ => Odds { chance: chance as f32, quota: burst + (3.0 * expected) as u32 },
            };
        }
    }
    odds
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(per_second: u32, lengths_ns: &[f64]) -> History {
        let mut group = History::default();
        group.add_launches(per_second, 1.0);
        lengths_ns.iter().for_each(|&ns| group.add_sample(ns));
        group
    }

    fn samples_per_second(groups: &[History]) -> Vec<f64> {
        let each = groups.iter().zip(share_budget(groups, 0.1));
        each.map(|(group, odds)| group.per_second * f64::from(odds.chance)).collect()
    }

    #[test]
    fn the_budget_goes_where_times_vary_and_is_kept() {
        let steady = group(50_000, &[100e3, 100e3]);
        let spent =
            samples_per_second(&[steady, group(50_000, &[2e3, 58e3]), group(50_000, &[2e3])]);
        assert!(spent[1] > 4.0 * spent[0] && spent[0] > spent[2] && spent[2] > 5.0, "{spent:?}");
        assert!(
            (0.97..=1.0)
                .contains(&(spent.iter().sum::<f64>() / Budget::Kernels.samples_per_second()))
        );
    }

    #[test]
    fn rare_work_long_work_and_collectives_are_always_timed() {
        let collective = History { budget: Budget::Collectives, ..group(150, &[30e3]) };
        let groups =
            [group(300_000, &[3e3, 9e3]), group(2, &[5e3]), group(350, &[2.6e6]), collective];
        assert_eq!(samples_per_second(&groups)[1..], [2.0, 350.0, 150.0]);
    }

    #[test]
    fn a_copy_that_varies_takes_no_samples_from_kernels() {
        let kernel = group(6000, &[100e3, 100e3]);
        let copy = History { budget: Budget::Copies, ..group(600, &[1e4, 1e4, 5e6]) };
        let spent = samples_per_second(&[kernel, copy]);
        assert!(spent[0] > 85.0 && spent[1] <= 10.0, "{spent:?}");
    }

    #[test]
    fn a_burst_costs_only_its_logarithm() {
        let (mut odds, mut launches, mut samples) = (Odds::FIRST, 0.0, 0);
        while launches < 1e6 {
            (launches, samples, odds) =
                (launches + 1.0 / odds.chance, samples + 1, odds.after_sample());
        }
        assert!((60..100).contains(&samples), "{samples}");
    }

    #[test]
    fn classes_grow_with_size() {
        assert_eq!(
            [0, 1, 2, 3, 4, 5, 6, 1024, 1535, 1536].map(size_class),
            [2, 2, 2, 3, 4, 4, 5, 20, 20, 21]
        );
    }
}
