//! Tells apart the places in a program that launch one kernel in one shape.
//!
//! A shape need not show how much work a launch has. Many of cuBLAS's matrix products always fill the GPU once, and
//! loop over a problem of any size.

use foldhash::HashMap;

use super::sample::{Sample, total_and_margin_ns};

/// A site goes by its own sample where that is worth this many launches.
const ENOUGH: f64 = 3.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Site {
    /// All those that do not go by a sample of their own.
    Others,
    GraphNode(i64),
    PythonStack(i64),
    Ranges(i64),
}

/// Of one group's launches: the sample of each site, and how many it has that are untimed.
#[derive(Clone, Default)]
pub struct Sites(HashMap<Site, (Sample, u64)>);

impl Sites {
    /// A new site takes one of the `spare` places, or else counts among the others.
    pub fn entry(&mut self, site: Site, spare: &mut usize) -> &mut (Sample, u64) {
        let has_place = self.0.contains_key(&site)
            || spare.checked_sub(1).inspect(|&left| *spare = left).is_some();
        self.0.entry(if has_place { site } else { Site::Others }).or_default()
    }

    fn own_sample(&self, site: Site) -> Option<Sample> {
        let (sample, _) = self.0.get(&site)?;
        let is_enough = match site {
            Site::Others => false,
            // A twin times all of a graph's nodes together, so none has fewer samples than the rest.
            Site::GraphNode(_) => sample.mean_ns().is_some(),
            Site::PythonStack(_) | Site::Ranges(_) => sample.size() >= ENOUGH && sample.is_drawn(),
        };
        is_enough.then_some(*sample)
    }

    /// In a fixed order, so that sums over them do not vary.
    fn sorted(&self) -> Vec<(Site, (Sample, u64))> {
        let mut all = Vec::from_iter(self.0.iter().map(|(&site, &tally)| (site, tally)));
        all.sort_unstable_by_key(|(site, _)| *site);
        all
    }

    /// Divides the untimed launches among `sampled`'s samples. `pooled` is the sample of all of its sites together.
    pub fn strata(&self, sampled: &Self, pooled: Sample) -> Strata {
        let thin =
            sampled.sorted().into_iter().filter(|(site, _)| sampled.own_sample(*site).is_none());
        let of_others = thin.fold(Sample::default(), |all, (_, (sample, _))| all.with(sample));
        let mut strata =
            vec![(Site::Others, if of_others.is_drawn() { of_others } else { pooled }, 0.0)];
        for (site, (_, untimed)) in self.sorted() {
            match sampled.own_sample(site) {
                Some(sample) => strata.push((site, sample, untimed as f64)),
                None => strata[0].2 += untimed as f64,
            }
        }
        strata.retain(|(_, _, untimed)| *untimed > 0.0);
        Strata { pooled, parts: strata }
    }
}

/// How a group's untimed launches are estimated.
pub struct Strata {
    pooled: Sample,
    /// Each with its number of launches.
    parts: Vec<(Site, Sample, f64)>,
}

impl Strata {
    pub fn of_one(sample: Sample, untimed: u64) -> Self {
        Self { pooled: sample, parts: vec![(Site::Others, sample, untimed as f64)] }
    }

    pub fn untimed(&self) -> f64 {
        self.parts.iter().map(|(_, _, untimed)| untimed).sum()
    }

    pub fn means_ns(&self) -> impl Iterator<Item = (Site, f64)> {
        self.parts.iter().map(|(site, sample, _)| (*site, sample.mean_ns().unwrap_or(0.0)))
    }

    pub fn total_ns(&self) -> f64 {
        self.means_ns().zip(&self.parts).map(|((_, ns), (_, _, untimed))| ns * untimed).sum()
    }

    /// Half the width of a 95% interval for the total of one kernel's sizes, as a part of that total.
    pub fn luck<'a>(sizes: impl Iterator<Item = &'a Self> + Clone) -> f64 {
        let parts = sizes.clone().flat_map(|size| &size.parts);
        let (total_ns, luck_ns) =
            total_and_margin_ns(parts.map(|&(_, sample, untimed)| (sample, untimed)));
        // Where sites are alike, their samples say more of the spread together than each does alone.
        let (_, pooled_luck_ns) =
            total_and_margin_ns(sizes.map(|size| (size.pooled, size.untimed())));
        luck_ns.min(pooled_luck_ns) / total_ns.max(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each site with its length, how many of its launches were timed, and how many were not.
    fn means(
        launches: impl IntoIterator<Item = (i64, f64, u32, u64)>,
        mut spare: usize,
    ) -> Vec<(Site, f64, f64)> {
        let (mut sites, mut pooled) = (Sites::default(), Sample::default());
        for (stack, ns, timed, untimed) in launches {
            let site = sites.entry(Site::PythonStack(stack), &mut spare);
            site.1 += untimed;
            (0..timed).for_each(|_| (site.0.add(ns, 101.0), pooled.add(ns, 101.0)).0);
        }
        let strata = sites.strata(&sites, pooled).parts.into_iter();
        strata.map(|(site, sample, untimed)| (site, sample.mean_ns().unwrap(), untimed)).collect()
    }

    #[test]
    fn many_rare_sites_are_not_given_a_common_ones_time() {
        let rare = (2..1002).map(|stack| (stack, 90.0, u32::from(stack % 100 == 0), 1));
        let launches = [(1, 10.0, 10, 1000)].into_iter().chain(rare);
        let expected = [(Site::Others, 90.0, 1000.0), (Site::PythonStack(1), 10.0, 1000.0)];
        assert_eq!(means(launches.clone(), usize::MAX), expected);
        assert_eq!(means(launches.clone(), 5), expected);
        assert_eq!(means(launches, 0), [(Site::Others, 50.0, 2000.0)]);
    }

    #[test]
    fn a_site_that_was_never_timed_counts_at_the_mean_of_all() {
        let strata = means([(1, 10.0, 5, 500), (2, 30.0, 5, 500), (3, 99.0, 0, 7)], usize::MAX);
        assert_eq!(strata[0], (Site::Others, 20.0, 7.0));
    }
}
