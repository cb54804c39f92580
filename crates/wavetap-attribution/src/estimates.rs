//! The time to count for a launch that `--light` did not time, from the launches like it that it did.

use foldhash::HashMap;

/// Standard errors in a 95% interval.
const CONFIDENCE: f64 = 1.96;
/// Launch shapes that follow the data have no end. Later ones are estimated by name alone.
const MOST_SHAPES: usize = 500_000;

/// A kernel's grid and block, or a copy's size.
pub type LaunchShape = [i64; 6];

#[derive(Clone, Copy, Default)]
struct Samples {
    count: u64,
    weight: f64,
    squared_weight: f64,
    ns: f64,
    squared_ns: f64,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Estimate {
    pub ns: f64,
    /// Half the width of the mean's 95% interval.
    pub margin_ns: f64,
}

impl Samples {
    fn add(&mut self, ns: f64, weight: f64) {
        self.count += 1;
        self.weight += weight;
        self.squared_weight += weight * weight;
        self.ns += weight * ns;
        self.squared_ns += weight * ns * ns;
    }

    fn estimate(&self) -> Estimate {
        let mean = self.ns / self.weight;
        let effective_count = self.weight * self.weight / self.squared_weight;
        let variance = (self.squared_ns / self.weight - mean * mean).max(0.0);
        // One sample says nothing of the spread. A first launch is timed for certain, and weighs little.
        let margin_ns = match self.count {
            1 => mean,
            _ => CONFIDENCE * (variance / (effective_count - 1.0).max(f64::EPSILON)).sqrt(),
        };
        Estimate { ns: mean, margin_ns: margin_ns.min(mean) }
    }
}

/// Names are given by their indexes.
#[derive(Default)]
pub struct Estimates {
    by_shape: HashMap<(u32, LaunchShape), Samples>,
    by_name: HashMap<u32, Samples>,
}

impl Estimates {
    pub fn add(&mut self, name: u32, shape: LaunchShape, ns: f64, weight: f64) {
        self.by_name.entry(name).or_default().add(ns, weight);
        if self.by_shape.len() < MOST_SHAPES || self.by_shape.contains_key(&(name, shape)) {
            self.by_shape.entry((name, shape)).or_default().add(ns, weight);
        }
    }

    pub fn of(&self, name: u32, shape: LaunchShape) -> Option<Estimate> {
        let of_other_shapes = || {
            let ns = self.by_name.get(&name)?.estimate().ns;
            Some(Estimate { ns, margin_ns: ns })
        };
        self.by_shape.get(&(name, shape)).map(Samples::estimate).or_else(of_other_shapes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_count_by_their_weights_and_other_shapes_are_a_last_resort() {
        let (mut estimates, small, large) = (Estimates::default(), [1; 6], [2; 6]);
        estimates.add(0, small, 1000.0, 1.0);
        (0..9).for_each(|_| estimates.add(0, small, 100.0, 11.0));
        let own = estimates.of(0, small).unwrap();
        assert_eq!(own.ns, 109.0);
        assert!(own.margin_ns > 0.0 && own.margin_ns < own.ns);
        assert_eq!(estimates.of(0, large), Some(Estimate { ns: 109.0, margin_ns: 109.0 }));
        assert_eq!(estimates.of(1, small), None);
    }
}
