//! What the timed launches of a group say of its untimed ones.

/// Student's t at 95%, for 1 to 10 degrees of freedom.
const STUDENT: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];
/// A launch that was sure to be timed stands for no other, and counts only where there is nothing better.
const LEAST_WEIGHT: f64 = 0.01;
/// A sample of n may well have missed a kind of launch that is 3 in n of them. Those are allowed to differ
/// by the mean itself.
const UNSEEN: f64 = 3.0;
/// A sample smaller than this may miss even a common kind, so there they are allowed to differ by more, until
/// they would double the total.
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
    pub fn of_one(ns: f64) -> Self {
        let mut sample = Self::default();
        sample.add(ns, 1.0);
        sample
    }

    /// `weight` is one over the chance that the launch had of being timed.
    pub fn add(&mut self, ns: f64, weight: f64) {
        let others = (weight - 1.0).max(LEAST_WEIGHT);
        for (power, term) in [1.0, ns, ns * ns].into_iter().enumerate() {
            self.first[power] += others * term;
            self.second[power] += others * others * term;
        }
    }

    pub fn with(self, other: Self) -> Self {
        let sums =
            |own: [f64; 3], other: [f64; 3]| std::array::from_fn(|power| own[power] + other[power]);
        Self { first: sums(self.first, other.first), second: sums(self.second, other.second) }
    }

    /// Whether it stands for launches besides its own. The first ones, which are always timed, may be unlike the rest.
    pub fn is_drawn(&self) -> bool {
        self.first[0] >= 1.0
    }

    /// How many launches of equal weight it is worth.
    pub fn size(&self) -> f64 {
        if self.second[0] > 0.0 { self.first[0].powi(2) / self.second[0] } else { 0.0 }
    }

    /// A small sample's weighted mean leans towards the launches that were likelier to be timed. That would add up over a
    /// kernel's sites, so it is corrected to first order.
    pub fn mean_ns(&self) -> Option<f64> {
        (self.first[0] > 0.0).then(|| {
            let mean = self.first[1] / self.first[0];
            mean + (self.second[1] - mean * self.second[0]) / self.first[0].powi(2)
        })
    }

    /// The margin for the total time of that many untimed launches, if they vary as the timed ones do.
    fn luck_ns(&self, untimed: f64) -> f64 {
        let (mean, size) = (self.mean_ns().unwrap_or(0.0), self.size());
        if size < 2.0 {
            return untimed * mean;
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
        student * skew * (untimed * untimed * of_mean + untimed * of_one).sqrt()
    }
}

/// The estimated time of one kernel's untimed launches, and half the width of a 95% interval for it. Each of its sizes
/// has a sample, and that many untimed launches.
///
/// A kind of launch that no sample has shown is allowed for once. For each size alone, that would swamp the rest.
pub fn total_and_margin_ns(sizes: impl IntoIterator<Item = (Sample, f64)>) -> (f64, f64) {
    let (mut total, mut luck, mut thinness) = (0.0, 0.0f64, 0.0);
    for (sample, untimed) in sizes {
        let own = untimed * sample.mean_ns().unwrap_or(0.0);
        total += own;
        luck = luck.hypot(sample.luck_ns(untimed));
        thinness += own * own / sample.size().max(1.0);
    }
    // A size that holds much of the time and has few samples keeps this low.
    let size = total * total / thinness;
    (total, luck.hypot(total * (UNSEEN / size * (1.0 + FEW / size)).min(1.0)))
}

#[cfg(test)]
mod tests {
    use wavetap_wire::light::{History, Odds, share_budget};

    use super::*;
    use crate::estimates::sites::{Site, Sites, Strata};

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
    /// The kernel has that many sizes, of which all but the first are steady, and that many sites, which take turns.
    fn run(
        dice: &mut Dice,
        length: Length,
        (sizes, sites): (usize, u32),
        rounds: u32,
        each_round: u32,
    ) -> (f64, f64) {
        let mut groups = vec![(Sample::default(), Sites::default()); sizes];
        let (mut odds, mut histories) =
            (vec![Odds::FIRST; sizes], vec![History::default(); sizes + 1]);
        let (mut truth, mut timed_ns) = (0.0, 0.0);
        histories[sizes].add_sample(5e4);
        for round in 0..rounds {
            for launch in round * each_round..(round + 1) * each_round {
                let progress = f64::from(launch) / f64::from(rounds * each_round);
                for (size, (sample, by_site)) in groups.iter_mut().enumerate() {
                    let (sites_sample, untimed) =
                        by_site.entry(Site::PythonStack((launch % sites).into()), &mut 1);
                    let ns =
                        if size == 0 { length } else { WORKLOADS[0].1 }(dice, launch, progress);
                    truth += ns;
                    if dice.0.f32() < odds[size].chance {
                        sample.add(ns, f64::from(1.0 / odds[size].chance));
                        sites_sample.add(ns, f64::from(1.0 / odds[size].chance));
                        histories[size].add_sample(ns);
                        (timed_ns, odds[size]) = (timed_ns + ns, odds[size].after_sample());
                    } else {
                        *untimed += 1;
                    }
                }
            }
            histories.iter_mut().for_each(|history| history.add_launches(each_round, 0.1));
            odds = share_budget(&histories, 0.1);
        }
        let strata =
            Vec::from_iter(groups.iter().map(|(sample, sites)| sites.strata(sites, *sample)));
        let untimed_ns: f64 = strata.iter().map(Strata::total_ns).sum();
        let margin_ns = untimed_ns * Strata::luck(strata.iter());
        ((timed_ns + untimed_ns - truth) / truth, margin_ns / truth)
    }

    #[test]
    fn a_steady_kernels_margin_does_not_grow_with_its_number_of_sizes() {
        let margin = |sizes: usize| {
            let mut sample = Sample::default();
            (0..60 / sizes).for_each(|_| sample.add(5e4, 30.0));
            let (total_ns, margin_ns) =
                total_and_margin_ns(vec![(sample, 1800.0 / sizes as f64); sizes]);
            (margin_ns / total_ns * 1e3).round() / 10.0
        };
        assert_eq!([1, 6, 12].map(margin), [7.5; 3]);
    }

    #[test]
    fn intervals_cover_the_truth_nine_times_in_ten_and_narrow_with_time() {
        const RUNS: usize = 200;
        let mut dice = Dice(fastrand::Rng::with_seed(1));
        let kinds = [(1, 1), (4, 1), (1, 6), (1, 33)];
        for ((name, length), (sizes, sites)) in
            WORKLOADS.into_iter().flat_map(|one| kinds.map(|kind| (one, kind)))
        {
            let name = format!("{name}, {sizes} sizes, {sites} sites");
            let mean_margins = [(1, 1000), (6, 300), (100, 60)].map(|(rounds, each_round)| {
                let runs = Vec::from_iter(
                    (0..RUNS).map(|_| run(&mut dice, length, (sizes, sites), rounds, each_round)),
                );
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
