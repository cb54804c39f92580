//! The values of some counters over one interval.

use serde::{Deserialize, Serialize};

use crate::{Counter, Kind};

/// A gap has the reason for it.
pub type Value = Result<f64, String>;

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub start_ns: i64,
    pub end_ns: i64,
    pub values: Vec<Value>,
}

impl Sample {
    pub fn gap(start_ns: i64, end_ns: i64, counters: usize, reason: &str) -> Self {
        Self { start_ns, end_ns, values: vec![Err(reason.into()); counters] }
    }

    pub fn length_ns(&self) -> i64 {
        self.end_ns - self.start_ns
    }

    /// Takes in the sample that follows it. A part that is missing leaves the whole unknown.
    pub fn extend(&mut self, next: Self, counters: &[Counter]) {
        let share = next.length_ns() as f64 / (next.end_ns - self.start_ns).max(1) as f64;
        self.end_ns = next.end_ns;
        for ((value, later), counter) in self.values.iter_mut().zip(next.values).zip(counters) {
            match (counter.kind, &mut *value, later) {
                (Kind::Level, _, later) | (_, Ok(_), later @ Err(_)) => *value = later,
                (Kind::Delta, Ok(sum), Ok(later)) => *sum += later,
                (Kind::Mean, Ok(mean), Ok(later)) => *mean += (later - *mean) * share,
                (_, Err(_), _) => {}
            }
        }
    }

    /// Adds `next` to what has been gathered so far, if anything has.
    pub fn gather(gathered: &mut Option<Self>, next: Self, counters: &[Counter]) {
        match gathered {
            Some(gathered) => gathered.extend(next, counters),
            None => *gathered = Some(next),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deltas_add_means_are_weighted_levels_are_the_last_and_a_gap_spoils_only_the_first_two() {
        let counters =
            ["page_faults", "cpu_activity", "power"].map(|name| Counter::named(name).unwrap());
        let sample =
            |start_ns, end_ns, value| Sample { start_ns, end_ns, values: vec![Ok(value); 3] };
        let mut whole = sample(0, 30, 10.0);
        whole.extend(sample(30, 40, 50.0), &counters);
        assert_eq!(
            whole,
            Sample { start_ns: 0, end_ns: 40, values: vec![Ok(60.0), Ok(20.0), Ok(50.0)] }
        );
        whole.extend(Sample::gap(40, 50, 3, "why"), &counters);
        whole.extend(sample(50, 60, 7.0), &counters);
        assert_eq!(whole.values, [Err("why".into()), Err("why".into()), Ok(7.0)]);
    }
}
