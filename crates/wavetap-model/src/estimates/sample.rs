//! What the timed launches of one group say of its untimed ones.

/// Student's t at 95%, for 1 to 10 degrees of freedom.
const STUDENT: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];
/// A launch that was sure to be timed stands for no other, and counts only where there is nothing better.
const LEAST_WEIGHT: f64 = 0.01;
/// A sample of n may well have missed a kind of launch that is 3 in n of them. Those are allowed to differ
/// by the mean itself.
const UNSEEN: f64 = 3.0;
/// A sample smaller than this may miss even a common kind, so there they are allowed to differ by more.
const FEW: f64 = 30.0;

/// Sums over the timed launches, each weighted by how many untimed ones it stands for.
#[derive(Clone, Copy, Default, Debug)]
pub struct Sample {
    /// Of the weights, the weighted times and the weighted squares of times.
    first: [f64; 3],
    /// The same, with the squares of the weights.
    second: [f64; 3],
}

impl Sample {
    /// `weight` is one over the chance that the launch had of being timed.
    pub fn add(&mut self, ns: f64, weight: f64) {
        let others = (weight - 1.0).max(LEAST_WEIGHT);
        for (power, term) in [1.0, ns, ns * ns].into_iter().enumerate() {
            self.first[power] += others * term;
            self.second[power] += others * others * term;
        }
    }

    /// How many launches of equal weight it is worth.
    pub fn size(&self) -> f64 {
        if self.second[0] > 0.0 { self.first[0].powi(2) / self.second[0] } else { 0.0 }
    }

    pub fn mean_ns(&self) -> Option<f64> {
        (self.first[0] > 0.0).then(|| self.first[1] / self.first[0])
    }

    /// Half the width of a 95% interval for the total time of that many untimed launches.
    pub fn margin_ns(&self, untimed: f64) -> f64 {
        let (mean, size) = (self.mean_ns().unwrap_or(0.0), self.size());
        let unseen = untimed * mean * UNSEEN / size.max(UNSEEN) * (1.0 + FEW / size.max(UNSEEN));
        if size < 2.0 {
            return unseen;
        }
        let about_mean = |[weights, times, squares]: [f64; 3]| {
            (squares - 2.0 * mean * times + mean * mean * weights).max(0.0) * size / (size - 1.0)
        };
        let of_one = about_mean(self.first) / self.first[0];
        let of_mean = about_mean(self.second) / self.first[0].powi(2);
        let freedom = size - 1.0;
        let student = STUDENT.get(freedom as usize - 1).copied().unwrap_or(1.96 + 2.6 / freedom);
        // Times have long tails, and a sample that lacks the tail has too small a variance as well.
        let skew = 1.0 + 2.0 * (of_one / size).sqrt() / mean.max(1.0);
        (student * skew * (untimed * untimed * of_mean + untimed * of_one).sqrt()).hypot(unseen)
    }
}

#[cfg(test)]
mod tests {
    use wavetap_wire::light::{History, Odds, share_budget};

    use super::*;

    struct Dice(fastrand::Rng);

    impl Dice {
        fn normal(&mut self) -> f64 {
            (-2.0 * (1.0 - self.0.f64()).ln()).sqrt() * (std::f64::consts::TAU * self.0.f64()).cos()
        }
    }

    /// Given the launch's number, and how far through the run it is.
    type Length = fn(&mut Dice, u32, f64) -> f64;

    const WORKLOADS: [(&str, Length); 7] = [
        ("steady", |dice, _, _| 2e4 + 200.0 * dice.normal()),
        ("long tail", |dice, _, _| 2e4 * dice.normal().exp()),
        ("two sizes in turn", |_, launch, _| if launch % 2 == 0 { 5e3 } else { 9e4 }),
        (
            "one in ten is ten times as long",
            |_, launch, _| if launch % 10 == 7 { 1e5 } else { 1e4 },
        ),
        ("growing", |dice, _, progress| 1e4 + 9e4 * progress + 500.0 * dice.normal()),
        ("slow at first", |_, launch, _| if launch < 20 { 1e6 } else { 1e4 }),
        ("twice as slow at the end", |_, _, progress| if progress > 0.8 { 2e4 } else { 1e4 }),
    ];

    /// Runs the agent's own policy beside a busier kernel. Gives the error and the margin, as parts of the truth.
    fn run(dice: &mut Dice, length: Length, rounds: u32, each_round: u32) -> (f64, f64) {
        let (mut sample, mut odds, mut histories) =
            (Sample::default(), Odds::FIRST, [History::default(); 2]);
        let (mut truth, mut timed_ns, mut untimed) = (0.0, 0.0, 0.0);
        histories[1].add_sample(5e4);
        for round in 0..rounds {
            for launch in round * each_round..(round + 1) * each_round {
                let ns = length(dice, launch, f64::from(launch) / f64::from(rounds * each_round));
                truth += ns;
                if dice.0.f32() < odds.chance {
                    sample.add(ns, f64::from(1.0 / odds.chance));
                    histories[0].add_sample(ns);
                    (timed_ns, odds) = (timed_ns + ns, odds.after_sample());
                } else {
                    untimed += 1.0;
                }
            }
            histories.iter_mut().for_each(|history| history.add_launches(each_round, 0.1));
            odds = share_budget(&histories, 0.1)[0];
        }
        let estimate = timed_ns + untimed * sample.mean_ns().unwrap();
        ((estimate - truth) / truth, sample.margin_ns(untimed) / truth)
    }

    #[test]
    fn intervals_cover_the_truth_nine_times_in_ten_and_narrow_with_time() {
        const RUNS: usize = 200;
        let mut dice = Dice(fastrand::Rng::with_seed(1));
        for (name, length) in WORKLOADS {
            let mean_margins = [(1, 1000), (6, 300), (100, 60)].map(|(rounds, each_round)| {
                let runs =
                    Vec::from_iter((0..RUNS).map(|_| run(&mut dice, length, rounds, each_round)));
                let covered = runs.iter().filter(|(error, margin)| error.abs() <= *margin).count();
                let margin = runs.iter().map(|(_, margin)| margin).sum::<f64>() / RUNS as f64;
                println!(
                    "{name}, {rounds} rounds: {covered} of {RUNS} covered, within {:.1}%",
                    margin * 100.0
                );
                assert!(covered * 10 >= RUNS * 9, "{name}, {rounds} rounds: {covered} of {RUNS}");
                margin
            });
            assert!(
                mean_margins[2] < 0.15 && mean_margins[2] < mean_margins[0],
                "{name}: {mean_margins:?}"
            );
        }
    }
}
