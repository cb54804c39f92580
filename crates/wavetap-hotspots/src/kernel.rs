//! All that is known of one kernel's insides.

use std::cmp::Reverse;

use serde::Serialize;
use wavetap_base::{names, units};
use wavetap_memory::Report;
use wavetap_model::patterns;

use crate::blocks::{self, Block, Branch};
use crate::code::{Counts, Function, Place};
use crate::lines::{self, Line, Load};
use crate::stalls::{Samples, Stall, Weighed};
use crate::times::Time;
use crate::waste::{Sampled, Waste};
use crate::{dependencies, percent};

const FOR_A_LIBRARY: &str = "It is a library's kernel, so change what it is given: aligned, contiguous inputs, or narrower types.";

/// With fewer, a share is uncertain by more than 10 points.
pub const LEAST_SAMPLES: u64 = 100;

/// A kernel, or a function that kernels call and that was not inlined.
#[derive(Serialize, Debug)]
pub struct Kernel {
    pub name: String,
    pub module: Option<String>,
    pub launches: Option<u64>,
    pub total_ns: Option<u64>,
    pub samples: u64,
    /// Of all kernels' samples.
    pub percent: f64,
    pub has_too_few_samples: bool,
    /// How far a share of its samples may be off, in percentage points, 19 times in 20.
    pub margin_percent: Option<f64>,
    /// Instructions that warps executed, and the mean number of lanes that were active.
    pub executions: Option<u64>,
    pub active_lanes: Option<f64>,
    pub stalls: Vec<Stall>,
    /// Most samples first.
    pub lines: Vec<Line>,
    /// In the order of their offsets.
    pub instructions: Vec<Instruction>,
    pub blocks: Vec<Block>,
    pub divergent_branches: Vec<Branch>,
    /// Dearest first.
    pub memory: Vec<Waste>,
    #[serde(skip)]
    pub(crate) weight: f64,
}

#[derive(Serialize, Debug)]
pub struct Instruction {
    /// `None` where an imported file gave no addresses.
    pub offset: Option<i64>,
    pub text: Option<String>,
    #[serde(flatten)]
    pub place: Option<Place>,
    pub samples: u64,
    pub percent: f64,
    pub stalls: Vec<Stall>,
    pub waits_for: Vec<Load>,
    pub executions: Option<u64>,
    pub active_lanes: Option<f64>,
}

/// Every multiprocessor is sampled at the same moment, when all tend to be doing the same. So a kernel has no more
/// independent samples than the number of periods that it ran for.
fn independent(Weighed { samples, weight }: Weighed, time: Option<Time>) -> f64 {
    let cycles = time.and_then(|time| Some(time.ns * time.clock_hz? as f64 / 1e9));
    let (samples, mean_period) = (samples as f64, weight / samples as f64);
    cycles.map_or(samples, |cycles| (cycles / mean_period).clamp(1.0, samples))
}

impl Kernel {
    /// `findings` are the positions of its own in `memory`.
    pub(crate) fn of(
        function: &Function,
        time: Option<Time>,
        memory: &Report,
        findings: &[usize],
    ) -> Self {
        let (mut samples, mut counts, mut sampled_lanes) = (Samples::default(), None, None);
        for site in function.sites.values() {
            samples.merge(&site.samples);
            Counts::add(&mut counts, site.counts);
            Counts::add(&mut sampled_lanes, site.sampled_lanes);
        }
        let waits = dependencies::waits(function);
        let instructions = function.sites.iter().map(|(&offset, site)| {
            let own = &waits[waits.partition_point(|wait| wait.waiter < offset)..];
            let own = Vec::from_iter(own.iter().take_while(|wait| wait.waiter == offset));
            Instruction {
                offset: (offset >= 0).then_some(offset),
                text: site.text.clone(),
                place: site.place().cloned(),
                samples: site.samples.all.samples,
                percent: percent(site.samples.all.weight, samples.all.weight),
                stalls: site.samples.stalls(),
                waits_for: lines::loads(function, &own),
                executions: site.counts.map(|counts| counts.executions),
                active_lanes: site.counts.or(site.sampled_lanes).and_then(Counts::mean_lanes),
            }
        });
        let mut instructions = Vec::from_iter(instructions);
        instructions.sort_by_key(|it| (it.offset, it.place.as_ref().map(|place| place.line)));
        let sampled = Sampled { function, waits: &waits };
        let mut wastes =
            Vec::from_iter(findings.iter().map(|&at| Waste::of(memory, at, &sampled, time)));
        wastes.sort_by_key(|waste| Reverse(waste.cost_ns));
        let (blocks, divergent_branches) = blocks::of(function);
        let count = samples.all.samples;
        let (name, mut stalls) = (names::demangle(&function.name), samples.stalls());
        let lines = lines::of(function, &waits, (&samples, counts));
        if lines.is_empty() && patterns::is_from_library(&name) {
            stalls
                .iter_mut()
                .for_each(|stall| stall.remedy = stall.remedy.and(Some(FOR_A_LIBRARY)));
        }
        Self {
            name: name.into(),
            module: function.module.clone(),
            launches: time.map(|time| time.launches),
            total_ns: time.map(|time| time.ns.round() as u64),
            samples: count,
            percent: 0.0,
            has_too_few_samples: (1..LEAST_SAMPLES).contains(&count),
            margin_percent: (count > 0).then(|| 98.0 / independent(samples.all, time).sqrt()),
            executions: counts.map(|counts| counts.executions),
            active_lanes: counts.or(sampled_lanes).and_then(Counts::mean_lanes),
            stalls,
            lines,
            instructions,
            blocks,
            divergent_branches,
            memory: wastes,
            weight: samples.all.weight,
        }
    }

    /// The lines behind its time, as clauses that a diagnosis can cite.
    pub fn citations(&self) -> Vec<String> {
        let hottest = self.lines.first().filter(|_| self.samples >= LEAST_SAMPLES).map(|line| {
            let stall = line.stalls.first().map(|stall| format!(", most often {}", stall.meaning));
            let load = line
                .waits_for
                .first()
                .and_then(|load| load.place.as_ref())
                .filter(|it| **it != line.place);
            let load = load.map(|place| format!(" (the load is at {place})"));
            let share = units::percent(line.percent);
            format!(
                "{share} of the samples are at {}{}{}",
                line.place,
                stall.unwrap_or_default(),
                load.unwrap_or_default()
            )
        });
        let waste = self.memory.iter().find_map(|waste| {
            let times = waste.used as f64 / waste.needed.max(1) as f64;
            let units = wavetap_base::words::plural(2, &waste.unit);
            Some(format!(
                "the {} at {} takes {times:.1} times the {units} that it needs",
                waste.access,
                waste.place.as_ref()?
            ))
        });
        let branch = self.divergent_branches.iter().find_map(|branch| {
            let Branch { lanes_before, lanes_after, .. } = branch;
            Some(format!(
                "the branch at {} leaves {lanes_after:.0} of {lanes_before:.0} lanes active",
                branch.place.as_ref()?
            ))
        });
        [hottest, waste, branch].into_iter().flatten().collect()
    }
}
