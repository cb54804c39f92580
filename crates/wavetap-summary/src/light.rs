//! What a summary says of a light recording, where it cannot add up the time that a device was busy.

use std::collections::BTreeMap;

use serde::Serialize;
use wavetap_base::words::counted;
use wavetap_model::estimates::{Estimates, Total};
use wavetap_model::{Caveat, CaveatKind, OTHER_NAMES};

use crate::collectives::is_collective;

/// Field names are keys of `summary --format json`.
#[derive(Clone, Copy, Serialize, Debug)]
pub struct Sampling {
    /// How many were timed.
    pub timed: u64,
    /// Half the width of a 95% interval for the total time. Null if none was timed.
    pub margin_ns: Option<u64>,
}

impl From<Total> for Sampling {
    fn from(total: Total) -> Self {
        let is_known = total.unknown < total.launches;
        Self { timed: total.timed, margin_ns: is_known.then_some(total.margin_ns().round() as u64) }
    }
}

/// One process's work on one device.
#[derive(Default, Clone, Copy)]
pub(crate) struct Shares {
    pub compute: Total,
    pub collective: Total,
    pub all: Total,
    in_graphs_ns: f64,
}

#[derive(Default)]
pub(crate) struct Light {
    /// By whether they are kernels, and their name.
    by_name: BTreeMap<(bool, String), Total>,
    /// By device and process.
    pub lanes: BTreeMap<(i64, i64), Shares>,
}

impl Light {
    /// `has_row` says whether a kernel's name has a row of its own.
    pub fn of(estimates: &Estimates, has_row: impl Fn(&str) -> bool) -> Self {
        let mut light = Self::default();
        for part in estimates.parts() {
            let name = if !part.is_kernel || has_row(part.name) { part.name } else { OTHER_NAMES };
            light.by_name.entry((part.is_kernel, name.into())).or_default().add(part.total);
            let lane = light.lanes.entry((part.device, part.process)).or_default();
            lane.all.add(part.total);
            lane.in_graphs_ns += if part.is_in_graph { part.total.ns } else { 0.0 };
            if part.is_kernel {
                if is_collective(part.name) { &mut lane.collective } else { &mut lane.compute }
                    .add(part.total);
            }
        }
        // A graph that was only timed whole keeps its device busy all the same.
        for (&(device, process), lane) in
            light.lanes.iter_mut().filter(|(_, lane)| lane.all.unknown > 0)
        {
            let unnamed_ns =
                (estimates.graphs_ns(process, device) as f64 - lane.in_graphs_ns).max(0.0);
            lane.all.ns += unnamed_ns;
            lane.compute.ns += unnamed_ns;
        }
        light
    }

    pub fn sampling(&self, is_kernel: bool, name: &str) -> Option<Sampling> {
        self.by_name.get(&(is_kernel, name.into())).copied().map(Sampling::from)
    }

    pub fn of_device(&self, device: i64) -> Total {
        let mut total = Total::default();
        self.lanes
            .range((device, i64::MIN)..=(device, i64::MAX))
            .for_each(|(_, lane)| total.add(lane.all));
        total
    }

    pub fn caveat(&self) -> Option<Caveat> {
        let unknown =
            self.by_name.iter().filter(|((is_kernel, _), total)| *is_kernel && total.unknown > 0);
        let (names, launches) = unknown
            .fold((0u64, 0), |(names, launches), (_, total)| (names + 1, launches + total.unknown));
        (names > 0).then(|| {
            let (names, launches) = (counted(names, "kernel"), counted(launches, "launch"));
            CaveatKind::Untimed.says(format!(
                "No launch of {names} was timed, so the time of their {launches} is not known."
            ))
        })
    }
}
