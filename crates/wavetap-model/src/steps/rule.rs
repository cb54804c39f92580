//! What marks the start of a step, and the cutting of a timeline at those starts.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;

use serde::Serialize;

use super::period::{Launch, Period};
use super::{Role, Step, markers};
use crate::duration;
use crate::timeline::{Timeline, Work};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Debug)]
#[serde(rename_all = "snake_case")]
pub enum FoundBy {
    Marker,
    Graph,
    Period,
}

#[derive(Clone)]
pub enum Rule {
    Marker(String),
    /// Of one device's launches, or of all.
    Period(Period, Option<i64>),
}

/// The period of a process's launches, whose launches it is of, and how many steps it makes.
///
/// Threads that drive a device each take turns at random, so only one device's launches repeat. But a device may do
/// its part of a step several times, and then only all the launches together show the step.
fn find_period(timeline: &Timeline) -> Option<(Period, Option<i64>, usize)> {
    let of = |device| {
        let (launches, _) = launches(timeline, device);
        let period = Period::find(&launches, !timeline.is_cut)?;
        Some((period, device, period.starts(&launches).len()))
    };
    let mut counts = BTreeMap::<i64, usize>::new();
    for works in timeline.works.chunk_by(|a, b| a.device == b.device) {
        *counts.entry(works[0].device).or_default() += works.len();
    }
    let most = counts.values().copied().max()?;
    let mut busy = counts.iter().filter(|&(_, count)| counts.len() > 1 && count * 2 >= most);
    let of_one = busy.find_map(|(&device, _)| of(Some(device)));
    let is_longer = |steps: usize| of_one.is_none_or(|(.., own_steps)| steps * 3 < own_steps * 2);
    of(None).filter(|&(.., steps)| is_longer(steps)).or(of_one)
}

/// Those that give `device` work, or all, with the works of each.
fn launches(timeline: &Timeline, device: Option<i64>) -> (Vec<Launch>, Vec<Range<usize>>) {
    // By name and not by index, so that a rule holds for every stretch of the process.
    let hasher = foldhash::quality::FixedState::default();
    let tokens = Vec::from_iter(timeline.names.iter().map(|(name, _)| hasher.hash_one(name)));
    let token =
        |work: &Work| tokens[work.name as usize].wrapping_mul((work.device as u64) << 1 | 1);
    let mut waits = timeline.calls.iter().filter(|call| call.synchronizes).peekable();
    let mut last_launched = timeline.works.first().map_or(0, |work| work.launched);
    let is_on_device = |places: &Range<usize>| {
        device
            .is_none_or(|own| timeline.works[places.clone()].iter().any(|work| work.device == own))
    };
    let each = timeline.launches().filter(is_on_device).map(|places| {
        let works = &timeline.works[places.clone()];
        let launched = works[0].launched;
        let waited = std::iter::from_fn(|| waits.next_if(|call| call.start < launched)).count() > 0;
        let reaches_host = |work: &Work| work.transfer.is_some_and(|copy| copy.reaches_host());
        let launch = Launch {
            token: works.iter().map(token).fold(0, u64::wrapping_add),
            works: works.len(),
            device_ns: works.iter().map(Work::ns).fold(0, u64::saturating_add),
            pause_ns: duration(std::mem::replace(&mut last_launched, launched), launched),
            visits_host: waited || works.iter().any(reaches_host),
        };
        (launch, places)
    });
    each.unzip()
}

impl Rule {
    pub fn of_marker(timeline: &Timeline, name: &str) -> Option<Self> {
        markers::named(timeline, name).map(|series| Self::Marker(series.name))
    }

    pub fn find(timeline: &Timeline, trusts_markers: bool) -> Option<Self> {
        let found = OnceCell::new();
        let period = || *found.get_or_init(|| find_period(timeline));
        let choose = || markers::choose(timeline, || period().map(|(.., count)| count));
        let marker = trusts_markers.then(choose).flatten();
        let marker = marker.map(|series| Self::Marker(series.name));
        marker.or_else(|| period().map(|(period, device, _)| Self::Period(period, device)))
    }

    pub fn marker(&self) -> Option<&str> {
        match self {
            Self::Marker(name) => Some(name),
            Self::Period(..) => None,
        }
    }

    pub fn found_by(&self, timeline: &Timeline, steps: &[Step]) -> FoundBy {
        let works = &steps[steps.len() / 2].works;
        let graphs =
            timeline.launches().filter(|launch| launch.len() > 1 && works.contains(&launch.start));
        match self {
            Self::Marker(_) => FoundBy::Marker,
            _ if graphs.map(|launch| launch.len()).sum::<usize>() * 2 > works.len() => {
                FoundBy::Graph
            }
            _ => FoundBy::Period,
        }
    }

    /// When each step starts on the host, with its first work, and then the same for the last one's end.
    fn bounds(&self, timeline: &Timeline) -> Option<Vec<(i64, usize)>> {
        let (works, all) = (&timeline.works, timeline.works.len());
        let (mut bounds, end): (Vec<_>, _) = match self {
            Self::Marker(name) => {
                let markers = markers::named(timeline, name)?.markers;
                let at = |time| (time, timeline.first_launched_from(time));
                let last = markers.last()?;
                let mut end = if last.end < i64::MAX { at(last.end) } else { (last.start, all) };
                // A marker may cover only the first part of its step.
                if let [.., before, _] = markers[..] {
                    let outside = at(last.start).1.saturating_sub(at(before.end).1);
                    end.1 += if all - end.1 >= outside { outside } else { 0 };
                }
                (markers.iter().map(|marker| at(marker.start)).collect(), end)
            }
            &Self::Period(period, device) => {
                let (launches, places) = launches(timeline, device);
                let starts = period.starts(&launches);
                let at =
                    |launch: usize| (works[places[launch].start].launched, places[launch].start);
                let &last_start = starts.last()?;
                let last = (last_start + period.length).min(places.len()) - 1;
                // Other devices' work may follow, as it did in the step before.
                let others = last_start
                    .checked_sub(1)
                    .map_or(0, |before| places[last_start].start - places[before].end);
                (
                    starts.into_iter().map(at).collect(),
                    (at(last).0, (places[last].end + others).min(all)),
                )
            }
        };
        let last_work = end.1.checked_sub(1).map(|last| works[last].launched.saturating_add(1));
        bounds.push((end.0.max(last_work.unwrap_or(end.0)), end.1));
        Some(bounds)
    }

    /// All are steady but the last, which is left out if the timeline ends inside it.
    pub fn cut(&self, timeline: &Timeline) -> Vec<Step> {
        let bounds = self.bounds(timeline).unwrap_or_default();
        let mut steps = Vec::<Step>::with_capacity(bounds.len());
        let mut done = i64::MIN;
        for pair in bounds.windows(2) {
            let (host_start, host_end, places) =
                (pair[0].0, pair[1].0, pair[0].1..pair[1].1.max(pair[0].1));
            let works = &timeline.works[places.clone()];
            // Work on another stream may run on from the step before.
            let begun = works.iter().map(|work| work.start).fold(done, i64::min);
            let start =
                steps.last().map_or(host_start, |before| before.start).max(host_start).max(begun);
            if let Some(before) = steps.last_mut() {
                (before.end, before.role) = (start, Role::Steady);
            }
            done = works.iter().map(|work| work.end).fold(done, i64::max);
            let kernels = || works.iter().filter(|work| work.is_kernel());
            steps.push(Step {
                start,
                end: done.max(host_end).max(start),
                host_start,
                host_end,
                works: places,
                kernels: kernels().count() as u64,
                kernel_ns: kernels().map(Work::ns).fold(0, u64::saturating_add),
                role: Role::Last,
            });
        }
        if timeline.is_cut {
            // The host may have begun steps of which the stretch holds nothing.
            let all = timeline.works.len();
            let whole = steps.partition_point(|step| step.works.end < all || all == 0);
            steps.truncate(whole.saturating_sub(1));
        }
        steps
    }
}
