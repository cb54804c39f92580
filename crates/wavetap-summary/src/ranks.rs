//! The ranks of a parallel job: what each did, and which hold the others up.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wavetap_base::words::spans;
use wavetap_model::Model;
use wavetap_model::ranks::{Member, Roster};

use crate::collectives::Collectives;
use crate::device_time::{DeviceTime, Lane};
use crate::light::Shares;
use crate::stragglers::{self, Straggler};
use crate::totals::Events;

/// No run counts its devices this far.
const LEAST_HASH: i64 = 1 << 32;

#[derive(Serialize, Debug)]
pub struct Job {
    /// In order. Empty unless a launcher or an imported file gave ranks.
    pub ranks: Vec<Rank>,
    pub missing_ranks: Vec<i64>,
    pub missing_tasks: Vec<i64>,
    /// Worst first.
    pub stragglers: Vec<Straggler>,
    /// Null if there were none, or their starts are not known.
    pub collectives: Option<Collectives>,
    pub hosts: usize,
    pub clock_error_ns: Option<u64>,
}

#[derive(Serialize, Debug)]
pub struct Rank {
    #[serde(flatten)]
    pub member: Member,
    #[serde(flatten)]
    pub times: RankTimes,
}

/// Added up over a rank's processes and devices. Times are null if any start is not known.
#[derive(Clone, Copy, Serialize, Deserialize, Debug)]
pub struct RankTimes {
    pub kernels: u64,
    /// From the start of its first kernel to the end of its last, less gaps that touch a pause.
    pub active_ns: Option<u64>,
    /// Time with a kernel running that is not a collective.
    pub compute_ns: Option<u64>,
    pub collective_ns: Option<u64>,
    /// The part of `collective_ns` that was not hidden behind compute.
    pub exposed_ns: Option<u64>,
    /// Work was reported too far out of order to add up exactly, or only a sample of it was timed.
    pub is_approximate: bool,
    /// In a light recording, the sampling error of `compute_ns`. Ranks are timed alike, so they share the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub margin_ns: Option<u64>,
}

impl RankTimes {
    fn of(lane: &Lane, has_starts: bool) -> Self {
        let known = |ns| has_starts.then_some(ns);
        Self {
            kernels: lane.kernels,
            active_ns: known(lane.either.active_ns().unwrap_or(0)),
            compute_ns: known(lane.compute.ns),
            collective_ns: known(lane.collective.ns),
            exposed_ns: known(lane.exposed_ns()),
            is_approximate: lane.is_approximate(),
            margin_ns: None,
        }
    }

    /// What ran beside what is not known.
    fn estimated(lane: &Lane, Shares { compute, collective, .. }: &Shares) -> Self {
        Self {
            compute_ns: Some(compute.ns as u64),
            collective_ns: Some(collective.ns as u64),
            exposed_ns: None,
            is_approximate: true,
            margin_ns: Some(compute.luck_ns as u64),
            ..Self::of(lane, true)
        }
    }

    fn plus(self, other: Self) -> Self {
        let sum = |of: fn(Self) -> Option<u64>| Some(of(self)?.saturating_add(of(other)?));
        Self {
            kernels: self.kernels + other.kernels,
            active_ns: sum(|times| times.active_ns),
            compute_ns: sum(|times| times.compute_ns),
            collective_ns: sum(|times| times.collective_ns),
            exposed_ns: sum(|times| times.exposed_ns),
            is_approximate: self.is_approximate || other.is_approximate,
            margin_ns: self
                .margin_ns
                .into_iter()
                .chain(other.margin_ns)
                .reduce(u64::saturating_add),
        }
    }
}

/// Those of each process that has a rank, on each device, with that rank.
pub(crate) fn lane_times(model: &Model, events: &Events) -> Vec<(i64, RankTimes)> {
    let each = events.device_time.devices.iter().flat_map(|(&id, device)| {
        device.lanes.iter().filter(|lane| lane.kernels > 0).filter_map(move |lane| {
            let times = match events
                .light
                .as_ref()
                .and_then(|light| light.lanes.get(&(id, lane.process)))
            {
                Some(shares) => RankTimes::estimated(lane, shares),
                None => RankTimes::of(lane, !device.lacks_starts),
            };
            Some((model.rank_of(lane.process)?, times))
        })
    });
    each.collect()
}

/// For the devices whose id is a hash, and which their ranks tell from the rest.
pub(crate) fn device_labels(model: &Model, time: &DeviceTime) -> BTreeMap<i64, String> {
    let mut by_ranks = BTreeMap::<Vec<i64>, Vec<i64>>::new();
    for (&device, time) in time.devices.range(LEAST_HASH..) {
        let ranks = time.lanes.iter().filter_map(|lane| model.rank_of(lane.process));
        by_ranks.entry(BTreeSet::from_iter(ranks).into_iter().collect()).or_default().push(device);
    }
    let label = |(ranks, devices): (Vec<i64>, Vec<i64>)| match devices[..] {
        [only] if !ranks.is_empty() => Some((only, format!("of {}", spans("rank", &ranks)))),
        _ => None,
    };
    by_ranks.into_iter().filter_map(label).collect()
}

impl Job {
    pub(crate) fn of(model: &Model, events: &Events) -> Self {
        let devices = events.device_time.devices.values().filter(|device| !device.lacks_starts);
        let collectives = match &events.light {
            Some(light) => Collectives::estimated(light),
            None => Collectives::of(devices.flat_map(|device| &device.lanes)),
        };
        Self { collectives, ..Self::new(model, model.roster(), lane_times(model, events)) }
    }

    pub(crate) fn new(model: &Model, roster: Roster, lanes: Vec<(i64, RankTimes)>) -> Self {
        let Roster { members, missing_ranks, missing_tasks } = roster;
        let nothing = RankTimes::of(&Lane::default(), true);
        let mut by_rank = BTreeMap::new();
        for (rank, times) in lanes {
            by_rank.insert(rank, by_rank.get(&rank).unwrap_or(&nothing).plus(times));
        }
        let rank =
            |member: Member| Rank { times: *by_rank.get(&member.rank).unwrap_or(&nothing), member };
        let ranks = Vec::from_iter(members.into_iter().map(rank));
        // The median of a few ranks says nothing of what is usual among many.
        let has_most = ranks.len() > missing_ranks.len();
        Self {
            stragglers: if has_most { stragglers::among(&ranks) } else { Vec::new() },
            ranks,
            missing_ranks,
            missing_tasks,
            collectives: None,
            hosts: model.host_count(),
            clock_error_ns: model.clock_error_ns(),
        }
    }
}
