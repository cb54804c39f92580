//! Gathers a function's instructions by source line.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::code::{Counts, Function, Place, Site};
use crate::dependencies::Wait;
use crate::percent;
use crate::stalls::{Samples, Stall, Weighed};

#[derive(Serialize, Debug)]
pub struct Line {
    #[serde(flatten)]
    pub place: Place,
    pub text: Option<String>,
    pub samples: u64,
    /// Of the kernel's samples.
    pub percent: f64,
    pub stalls: Vec<Stall>,
    /// The loads that it waits for, longest wait first.
    pub waits_for: Vec<Load>,
    /// Each way in which it was inlined, commonest first. Empty for a line of the kernel itself.
    pub inlined: Vec<Inlining>,
    /// Instructions that warps executed for it, and their share of the kernel's.
    pub executions: Option<u64>,
    pub executions_percent: Option<f64>,
    pub active_lanes: Option<f64>,
}

#[derive(Clone, Serialize, Debug)]
pub struct Load {
    #[serde(flatten)]
    pub place: Option<Place>,
    /// Of the instruction that is waited for most, if the line has several.
    pub offset: i64,
    pub text: Option<String>,
    /// Those of the waiting.
    pub samples: u64,
}

#[derive(Serialize, Debug)]
pub struct Inlining {
    pub function: Option<String>,
    /// From the line that calls the function, outwards.
    pub called_from: Vec<Place>,
    pub samples: u64,
}

#[derive(Default)]
struct Gathered<'a> {
    samples: Samples,
    counts: Option<Counts>,
    sampled_lanes: Option<Counts>,
    inlined: BTreeMap<(Option<&'a String>, Vec<&'a Place>), u64>,
    waits: Vec<&'a Wait>,
}

impl<'a> Gathered<'a> {
    fn add(&mut self, site: &'a Site) {
        self.samples.merge(&site.samples);
        Counts::add(&mut self.counts, site.counts);
        Counts::add(&mut self.sampled_lanes, site.sampled_lanes);
        let mut lines = site.own_lines();
        let function = lines.next().and_then(|(_, function)| function.as_ref());
        let callers = Vec::from_iter(lines.map(|(place, _)| place));
        if !callers.is_empty() {
            *self.inlined.entry((function, callers)).or_default() += site.samples.all.samples;
        }
    }
}

/// Loads of one line are one entry.
pub fn loads(function: &Function, waits: &[&Wait]) -> Vec<Load> {
    let mut by_line = BTreeMap::<_, (Weighed, &Wait)>::new();
    for &wait in waits {
        let key = function.sites[&wait.load].place().ok_or(wait.load);
        let (all, longest) = by_line.entry(key).or_insert((Weighed::default(), wait));
        all.add(wait.samples);
        *longest = if wait.samples.weight > longest.samples.weight { wait } else { longest };
    }
    let mut loads = Vec::from_iter(by_line.into_iter().map(|(place, (all, longest))| Load {
        place: place.ok().cloned(),
        offset: longest.load,
        text: function.sites[&longest.load].text.clone(),
        samples: all.samples,
    }));
    loads.sort_by_key(|load| std::cmp::Reverse(load.samples));
    loads
}

/// The lines that were sampled or counted, most samples first, with no text yet. `all` are the function's.
pub fn of(function: &Function, waits: &[Wait], all: (&Samples, Option<Counts>)) -> Vec<Line> {
    let mut lines = BTreeMap::<&Place, Gathered>::new();
    for site in
        function.sites.values().filter(|site| site.samples.all.samples > 0 || site.counts.is_some())
    {
        site.place().inspect(|&place| lines.entry(place).or_default().add(site));
    }
    for wait in waits {
        function.sites[&wait.waiter]
            .place()
            .inspect(|&place| lines.entry(place).or_default().waits.push(wait));
    }
    let mut lines = Vec::from_iter(lines.into_iter().map(|(place, own)| {
        let mut inlined =
            Vec::from_iter(own.inlined.into_iter().map(|((function, callers), samples)| {
                Inlining {
                    function: function.cloned(),
                    called_from: callers.into_iter().cloned().collect(),
                    samples,
                }
            }));
        inlined.sort_by_key(|inlining| std::cmp::Reverse(inlining.samples));
        let share =
            |(own, all): (Counts, Counts)| percent(own.executions as f64, all.executions as f64);
        Line {
            place: place.clone(),
            text: None,
            samples: own.samples.all.samples,
            percent: percent(own.samples.all.weight, all.0.all.weight),
            stalls: own.samples.stalls(),
            waits_for: loads(function, &own.waits),
            inlined,
            executions: own.counts.map(|counts| counts.executions),
            executions_percent: own.counts.zip(all.1).map(share),
            active_lanes: own.counts.or(own.sampled_lanes).and_then(Counts::mean_lanes),
        }
    }));
    lines.sort_by(|a, b| b.percent.total_cmp(&a.percent).then(b.executions.cmp(&a.executions)));
    lines
}
