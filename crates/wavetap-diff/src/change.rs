//! One name's time in A beside its time in B.

use std::cmp::Reverse;

use serde::Serialize;

use crate::time::Pace;
use crate::{Time, percent_change};

/// No run shows how the next would differ, so a change must also be this part of A's figure.
const LEAST_MARGIN: f64 = 0.01;

#[derive(Clone, Copy, Serialize, PartialEq, Eq, Debug)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Both,
    /// Only in B.
    New,
    /// Only in A.
    Gone,
    Neither,
}

impl Presence {
    /// As in JSON.
    pub fn word(self) -> &'static str {
        match self {
            Self::Both => "both",
            Self::New => "new",
            Self::Gone => "gone",
            Self::Neither => "neither",
        }
    }

    pub(crate) fn of<T>(a: &Option<T>, b: &Option<T>) -> Self {
        match (a, b) {
            (Some(_), Some(_)) => Self::Both,
            (None, Some(_)) => Self::New,
            (Some(_), None) => Self::Gone,
            (None, None) => Self::Neither,
        }
    }
}

/// The changes are null unless both sides have the figure.
#[derive(Clone, Serialize, Debug)]
pub struct Change {
    pub name: String,
    pub presence: Presence,
    pub a: Option<Time>,
    pub b: Option<Time>,
    /// B's total less A's.
    pub change_ns: Option<i64>,
    pub change_percent: Option<f64>,
    pub mean_change_percent: Option<f64>,
    /// The change in the total that the two spreads can explain.
    pub margin_ns: Option<u64>,
    /// Null if a spread is unknown, or if only one side's times were disturbed.
    pub exceeds_spread: Option<bool>,
}

fn margin(a: f64, [spread_a, spread_b]: [f64; 2]) -> f64 {
    spread_a.hypot(spread_b).max(a * LEAST_MARGIN)
}

impl Change {
    pub(crate) fn new(name: &str, a: Option<Time>, b: Option<Time>) -> Self {
        let [total_a, total_b] = [a, b].map(|time| time?.total_ns);
        let [mean_a, mean_b] = [a, b].map(|time| time?.mean_ns);
        let [real_a, real_b] = [total_a, total_b].map(|ns| ns.map(|ns| ns as f64));
        let change_ns = total_a.zip(total_b).map(|(a, b)| {
            (i128::from(b) - i128::from(a)).clamp(-i128::from(i64::MAX), i64::MAX.into()) as i64
        });
        let margin_ns = a.zip(b).and_then(|(a, b)| {
            let by_chance = margin(real_a?, [a.spread_ns? as f64, b.spread_ns? as f64]);
            // Two light recordings have the same bias, but a full trace has none.
            Some(by_chance.hypot(a.bias_ns - b.bias_ns).round() as u64)
        });
        let mut change = Self {
            name: name.into(),
            presence: Presence::of(&a, &b),
            a,
            b,
            change_ns,
            change_percent: percent_change(real_a, real_b),
            mean_change_percent: percent_change(mean_a, mean_b),
            margin_ns,
            exceeds_spread: None,
        };
        if change.is_timed_alike() {
            change.exceeds_spread =
                change_ns.zip(margin_ns).map(|(change, margin)| change.unsigned_abs() > margin);
        }
        change
    }

    /// False if only one side's times were disturbed.
    pub fn is_timed_alike(&self) -> bool {
        self.a.zip(self.b).is_none_or(|(a, b)| (a.disturbed > 0) == (b.disturbed > 0))
    }

    /// Whether one launch, at the pace picked, is slower by more than `percent` and than the spread.
    pub(crate) fn is_slower(&self, percent: f64, pace: fn(Time) -> Option<Pace>) -> Option<bool> {
        let (a, b) = (pace(self.a?)?, pace(self.b?)?);
        let least = margin(a.mean_ns, [a.spread_ns, b.spread_ns]).max(a.mean_ns * percent / 100.0);
        Some(b.mean_ns - a.mean_ns > least)
    }

    /// What it is ranked by. One that is new or gone ranks by the time that it has.
    fn size(&self) -> Option<u64> {
        match self.presence {
            Presence::Both => self.change_ns.map(i64::unsigned_abs),
            _ => self.a.or(self.b)?.total_ns,
        }
    }

    fn longer_total(&self) -> Option<u64> {
        [self.a, self.b].into_iter().filter_map(|time| time?.total_ns).max()
    }
}

/// Of every name that either side has, largest change first. `time` is given a side and a name's index.
pub fn list<'a>(
    names: impl Iterator<Item = &'a str>,
    time: impl Fn(usize, usize) -> Option<Time>,
) -> Vec<Change> {
    let changes =
        names.enumerate().map(|(index, name)| Change::new(name, time(0, index), time(1, index)));
    let mut changes: Vec<_> = changes.filter(|row| row.presence != Presence::Neither).collect();
    let rank = |row: &Change| Reverse((row.size(), row.longer_total()));
    changes.sort_by(|left, right| (rank(left), &left.name).cmp(&(rank(right), &right.name)));
    changes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::Rng;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use super::*;
    use crate::time::tests::time_of;

    /// In how many of 1,000 pairs of runs the change exceeds the spread. A launch takes 10 µs, give
    /// or take 1, and in B `extra_ns` more.
    fn alarms(launches: usize, extra_ns: u64) -> usize {
        let mut random = TestRng::deterministic_rng(RngAlgorithm::XorShift);
        let mut run = |extra_ns| {
            let mut noise = || (0..3).map(|_| random.next_u64() % 2000).sum::<u64>();
            time_of((0..launches).map(|_| 7000 + noise() + extra_ns))
        };
        let pairs = (0..1000).map(|_| Change::new("", run(0), run(extra_ns)));
        pairs.filter(|change| change.exceeds_spread == Some(true)).count()
    }

    #[test]
    fn noise_alone_exceeds_the_spread_in_under_one_pair_in_twenty() {
        for launches in [3, 4, 6, 7, 16, 17, 130] {
            let alarms = alarms(launches, 0);
            assert!(alarms < 50, "{alarms} with {launches} launches");
        }
    }

    #[test]
    fn a_true_change_exceeds_the_spread() {
        assert!(alarms(3, 10_000) > 990);
        assert!(alarms(100, 1000) > 990);
    }

    #[test]
    fn steady_times_must_still_change_by_a_hundredth() {
        let exceeds = |ns| Change::new("", time_of([1000; 9]), time_of([ns; 9])).exceeds_spread;
        assert_eq!([1010, 1011, 989].map(exceeds), [Some(false), Some(true), Some(true)]);
    }
}
