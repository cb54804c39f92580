//! Chooses, among a program's ranges and marks, the one that marks its steps.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use heck::ToSnakeCase;

use crate::timeline::{Marker, Timeline};
use crate::{duration, median};

/// What torch.profiler calls the steps that the program tells it of.
const PROFILER_STEP: &str = "ProfilerStep";
const STEP_WORDS: [&str; 7] =
    ["step", "iter", "iteration", "batch", "minibatch", "timestep", "token"];
const OTHER_WORDS: [&str; 9] =
    ["epoch", "val", "valid", "validation", "eval", "test", "warmup", "checkpoint", "norm"];
const LEAST_REPEATS: usize = 3;

/// The name that "step 1", "step 2" and so on share.
fn unnumbered(name: &str) -> &str {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || "[]()".contains(c));
    let is_numbered = name[stem.len()..].contains(|c: char| c.is_ascii_digit());
    if is_numbered { stem.trim_end_matches([' ', '#', '_', '-', ':', '=', '.']) } else { name }
}

/// One thread's markers of one name, less those that are inside another of them.
pub struct Series<'a> {
    pub name: String,
    pub markers: Vec<&'a Marker>,
}

impl Series<'_> {
    fn has_word(&self, known: &[&str]) -> bool {
        self.name.to_snake_case().split('_').any(|word| known.contains(&word))
    }

    fn may_be_step(&self) -> bool {
        self.markers.len() >= LEAST_REPEATS && !self.has_word(&OTHER_WORDS)
    }

    fn length_ns(&self) -> u64 {
        self.markers.iter().map(|one| duration(one.start, one.end)).fold(0, u64::saturating_add)
    }
}

/// With each marker's name as `name_of` gives it, if it does.
fn all_series<'a>(
    timeline: &'a Timeline,
    name_of: impl Fn(Option<&str>, &str) -> Option<String>,
) -> Vec<Series<'a>> {
    let (mut places, mut all) = (foldhash::HashMap::default(), Vec::<Series>::new());
    let mut by_name = BTreeMap::new();
    for marker in &timeline.markers {
        let place =
            places.entry((marker.thread, marker.domain, marker.name)).or_insert_with(|| {
                let domain = marker.domain.map(|domain| timeline.name(domain));
                let name = name_of(domain, timeline.name(marker.name))?;
                Some(*by_name.entry((marker.thread, name.clone())).or_insert_with(|| {
                    all.push(Series { name, markers: Vec::new() });
                    all.len() - 1
                }))
            });
        if let Some(markers) = place.map(|place| &mut all[place].markers)
            && markers.last().is_none_or(|last| !last.is_nested || marker.end > last.end)
        {
            markers.push(marker);
        }
    }
    all
}

fn qualified(domain: Option<&str>, name: &str) -> String {
    domain.map_or(name.into(), |domain| format!("{domain}:{name}"))
}

/// On the thread that has most of them. `wanted` may lack the domain, and the number at the end.
pub fn named<'a>(timeline: &'a Timeline, wanted: &str) -> Option<Series<'a>> {
    let name_of = |domain: Option<&str>, name: &str| {
        let forms = [name, unnumbered(name), name.trim_end_matches(|c: char| c.is_ascii_digit())];
        let is_wanted = |form: &&str| *form == wanted || qualified(domain, form) == wanted;
        forms.iter().any(is_wanted).then(|| wanted.into())
    };
    all_series(timeline, name_of).into_iter().max_by_key(|series| series.markers.len())
}

struct Candidate<'a> {
    series: Series<'a>,
    /// Of the work: the part inside its markers, and the part from the first to the last.
    inside: f64,
    spanned: f64,
    /// Most of its steps launch about as much as each other.
    is_regular: bool,
    is_operator: bool,
    /// It has a domain, as libraries' ranges do.
    is_librarys: bool,
    has_step_name: bool,
    length_ns: u64,
}

impl<'a> Candidate<'a> {
    fn new(timeline: &Timeline, series: Series<'a>, ns_before: &[f64]) -> Option<Self> {
        if !series.may_be_step() {
            return None;
        }
        let (all, is_operator) = (timeline.works.len(), series.name.contains("aten::"));
        let markers = &series.markers;
        let places = Vec::from_iter(markers.iter().map(|marker| {
            timeline.first_launched_from(marker.start)..timeline.first_launched_from(marker.end)
        }));
        // By number, and by time.
        let shares = |works: &Range<usize>| {
            [
                works.len() as f64 / all as f64,
                (ns_before[works.end] - ns_before[works.start]) / ns_before[all],
            ]
        };
        let inside = places.iter().map(shares);
        let inside = inside.fold([0.0; 2], |sum, one| [sum[0] + one[0], sum[1] + one[1]]);
        let spanned = shares(&(places[0].start..places.last()?.end));
        let counts =
            Vec::from_iter(places.windows(2).map(|pair| (pair[0].start..pair[1].start).len()));
        let usual = median(counts.iter().copied())?;
        let regular = counts.iter().filter(|count| count.abs_diff(usual) <= usual / 10).count();
        (usual > 0).then_some(Self {
            inside: inside[0].max(inside[1]),
            spanned: spanned[0].max(spanned[1]),
            is_regular: regular * 3 >= counts.len() * 2,
            is_operator,
            is_librarys: markers[0].domain.is_some(),
            has_step_name: series.has_word(&STEP_WORDS) && !is_operator,
            length_ns: series.length_ns(),
            series,
        })
    }

    fn count(&self) -> usize {
        self.series.markers.len()
    }
}

/// `periods` is how many steps the launches alone show, if they show any.
pub fn choose(timeline: &Timeline, periods: impl FnOnce() -> Option<usize>) -> Option<Series<'_>> {
    let mut all = all_series(timeline, |domain, name| Some(qualified(domain, unnumbered(name))));
    if let Some(at) = all.iter().position(|series| series.name.ends_with(PROFILER_STEP)) {
        return Some(all.swap_remove(at));
    }
    if timeline.works.is_empty() {
        let named =
            all.into_iter().filter(|series| series.may_be_step() && series.has_word(&STEP_WORDS));
        return named.max_by_key(Series::length_ns);
    }
    let sums = timeline.works.iter().scan(0.0, |sum, work| {
        *sum += work.ns() as f64 + 1.0;
        Some(*sum)
    });
    let ns_before = Vec::from_iter(std::iter::once(0.0).chain(sums));
    let each = all.into_iter().filter_map(|series| Candidate::new(timeline, series, &ns_before));
    let mut candidates = Vec::from_iter(each.filter(|candidate| candidate.spanned >= 0.5));
    // Coarsest first, so that a step is taken before its micro-batches.
    candidates.sort_by_key(|candidate| (candidate.count(), Reverse(candidate.length_ns)));
    let first = |test: &dyn Fn(&Candidate) -> bool| candidates.iter().position(test);

    let chosen = first(&|one| one.has_step_name && one.inside >= 0.5).or_else(|| {
        let periods = periods();
        let agrees = |one: &Candidate| {
            periods.is_some_and(|count| one.count().abs_diff(count) <= 1 + count / 10)
        };
        // One that comes more often than the launches repeat marks a layer or an operator.
        let is_coarse = |one: &Candidate| periods.is_none_or(|count| one.count() * 2 <= count * 3);
        // A library marks its own phases, such as autotuning, and the launches' period says more.
        let first = |test: &dyn Fn(&Candidate) -> bool| {
            first(&|one| test(one) && (one.has_step_name || !one.is_librarys || periods.is_none()))
        };
        first(&|one| one.has_step_name && agrees(one))
            .or_else(|| first(&|one| agrees(one) && one.inside >= 0.5))
            .or_else(|| {
                first(&|one| {
                    one.inside >= 0.5 && one.is_regular && is_coarse(one) && !one.is_operator
                })
            })
            .or_else(|| first(&agrees))
            .or_else(|| {
                // A rare range, such as a step of logging, says less than the period does.
                let is_often =
                    |one: &Candidate| periods.is_none_or(|count| count <= one.count() * 8);
                let is_step =
                    |one: &Candidate| is_coarse(one) && (is_often(one) || one.length_ns == 0);
                candidates.iter().rposition(|one| one.has_step_name && is_step(one))
            })
    })?;
    Some(candidates.swap_remove(chosen).series)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbered_names_are_one_name() {
        let names = ["ProfilerStep#12", "step 3", "iter_7", "batch[2]", "forward()"];
        assert_eq!(names.map(unnumbered), ["ProfilerStep", "step", "iter", "batch", "forward()"]);
    }
}
