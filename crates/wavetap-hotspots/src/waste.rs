//! The time that a memory finding costs.

use std::collections::BTreeSet;

use serde::Serialize;
use wavetap_memory::{Finding, Report, Space};

use crate::code::{Function, Place};
use crate::dependencies::Wait;
use crate::kernel::LEAST_SAMPLES;
use crate::stalls::Memory;
use crate::times::Time;

/// A memory finding that wastes something.
#[derive(Serialize, Debug)]
pub struct Waste {
    #[serde(flatten)]
    pub place: Option<Place>,
    /// Such as `global load`.
    pub access: String,
    pub needed: u64,
    pub used: u64,
    /// What those two count, such as `sector`.
    pub unit: String,
    pub pattern: Option<String>,
    pub remedy: Option<String>,
    /// An estimate of what fixing it would save, over all of the kernel's launches. `None` with no times.
    pub cost_ns: Option<u64>,
    /// Its position among the memory report's findings.
    #[serde(skip)]
    pub(crate) finding: usize,
}

/// A function's samples, and the loads that they wait for.
pub struct Sampled<'a> {
    pub function: &'a Function,
    pub waits: &'a [Wait],
}

impl Sampled<'_> {
    /// The part of the samples that are stalls at the finding's instructions or lines, or waits for them.
    /// Waits for a full queue show at other accesses too, so the finding gets its `share_of_traffic` of them all.
    fn share_due_to(
        &self,
        finding: &Finding,
        place: Option<&Place>,
        share_of_traffic: f64,
    ) -> Option<f64> {
        let sites = &self.function.sites;
        let (samples, all) = sites.values().fold((0u64, 0.0), |(samples, weight), site| {
            (samples.saturating_add(site.samples.all.samples), weight + site.samples.all.weight)
        });
        // Where loads cannot be traced, a wait is at some other line, and no share can be told.
        let is_traceable =
            sites.range(0..).any(|(_, it)| it.text.is_some() && it.samples.all.samples > 0);
        if samples < LEAST_SAMPLES || !is_traceable {
            return None;
        }
        let is_shared = finding.space == Space::Shared;
        let memory = if is_shared { Memory::Shared } else { Memory::Global };
        let offsets =
            BTreeSet::from_iter(finding.instructions.iter().filter_map(|it| it.instruction_offset));
        let is_own = |offset: &i64| {
            offsets.contains(offset) && sites[offset].place().is_none_or(|it| Some(it) == place)
        };
        // Offsets that name no sampled instruction of this line are of another build.
        sites.keys().find(|offset| is_own(offset))?;
        let mut weight: f64 = sites
            .iter()
            .filter(|(offset, _)| is_own(offset))
            .map(|(_, it)| it.samples.weight_due_to(memory) - it.samples.weight_queued_for(memory))
            .sum();
        weight += share_of_traffic
            * sites.values().map(|it| it.samples.weight_queued_for(memory)).sum::<f64>();
        for wait in self.waits.iter().filter(|wait| wait.is_shared == is_shared) {
            // A store that waits for its value is the load's doing.
            weight += wait.samples.weight
                * (f64::from(is_own(&wait.load)) - f64::from(is_own(&wait.waiter)));
        }
        Some(weight.max(0.0) / all)
    }
}

impl Waste {
    /// `at` is the finding's position in the report.
    pub(crate) fn of(report: &Report, at: usize, sampled: &Sampled, time: Option<Time>) -> Self {
        let finding = &report.findings[at];
        let place = finding.file.clone().zip(finding.line).map(|(file, line)| Place { file, line });
        let share_of_traffic = {
            let alike = report
                .findings
                .iter()
                .filter(|it| (&it.kernel, it.space) == (&finding.kernel, finding.space));
            finding.counts.used as f64 / alike.map(|it| it.counts.used as f64).sum::<f64>()
        };
        // With no samples, the kernel is taken to spend all its time on its accesses to this memory.
        let share = sampled
            .share_due_to(finding, place.as_ref(), share_of_traffic)
            .unwrap_or(share_of_traffic);
        let wasted = finding.counts.excess() as f64 / finding.counts.used as f64;
        Self {
            place,
            access: format!("{} {}", finding.space, finding.kind),
            needed: finding.counts.needed,
            used: finding.counts.used,
            unit: report.model.unit(finding.space).into(),
            pattern: finding.pattern.clone(),
            remedy: finding.remedy.clone(),
            cost_ns: time.map(|time| (time.ns * share * wasted).round() as u64),
            finding: at,
        }
    }
}
