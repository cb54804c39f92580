//! The two sides' steps, where both have some and they are steps of the same thing.

use std::collections::BTreeSet;

use serde::Serialize;
use wavetap_base::words::counted;
use wavetap_model::selecting::only_steps;
use wavetap_model::steps::{Finder, Step};
use wavetap_model::{Census, Model, Sample, Tally as _};
use wavetap_store::{Recording, Result};

use crate::time::Tally;
use crate::{Change, Time, percent_change};

/// A period with fewer different kernels may be only a part of what the program repeats.
const TELLING_KERNELS: usize = 5;

/// Means, host time included, of each side's slowest busy process.
#[derive(Serialize, Debug)]
pub struct StepChange {
    pub a_ns: u64,
    pub b_ns: u64,
    pub change_percent: Option<f64>,
    /// How many steps each mean is over.
    pub a_steps: u64,
    pub b_steps: u64,
    /// The change that the two spreads can explain. This and the next are null if there are too few steps.
    pub margin_ns: Option<u64>,
    pub exceeds_spread: Option<bool>,
    /// The same, as a row like the others.
    #[serde(skip)]
    pub change: Change,
}

/// Of one side.
pub struct Steps {
    by_process: Vec<(i64, Vec<Step>)>,
    slowest: Time,
    is_marked: bool,
    /// How many the main process has, steady or not, if all were seen.
    all: Option<usize>,
    kernels: f64,
    different_kernels: usize,
}

impl Steps {
    /// `None` unless every busy process has steps.
    pub fn of(recording: &Recording, census: &Census) -> Result<Option<Self>> {
        let model = Model::of(&recording.whole())?;
        if model.timings.counted + model.timings.instrumented + model.timings.unknown > 0 {
            return Ok(None);
        }
        let (finder, busy) =
            (Finder::new(recording, &model, census)?, BTreeSet::from_iter(census.busy_processes()));
        let (mut by_process, mut found) = (Vec::new(), None::<Self>);
        for process in census.processes() {
            let excerpt = finder.focus(process)?;
            let steps = excerpt.chosen_steps(recording.selection());
            let mut tally = Tally::default();
            steps.iter().for_each(|step| tally.add(Sample::Ordinary(step.ns())));
            if busy.contains(&process) {
                let (Some(time), Some(rhythm)) = (tally.time(), &excerpt.rhythm) else {
                    return Ok(None);
                };
                let works = excerpt.timeline.works[steps[0].works.clone()].iter();
                let own = Self {
                    by_process: Vec::new(),
                    slowest: time,
                    is_marked: rhythm.marker().is_some(),
                    all: excerpt.is_whole.then_some(excerpt.steps.len()),
                    kernels: steps.iter().map(|step| step.kernels as f64).sum::<f64>()
                        / steps.len() as f64,
                    different_kernels: BTreeSet::from_iter(works.map(|work| work.name)).len(),
                };
                found = found.filter(|other| other.slowest.mean_ns >= time.mean_ns).or(Some(own));
            }
            by_process.push((process, steps.into_iter().cloned().collect()));
        }
        Ok(found.map(|found| Self { by_process, ..found }))
    }

    /// Why they are not steps of the same thing, if they may not be.
    pub fn mismatch(&self, other: &Self) -> Option<String> {
        let are_as_many = self.all.zip(other.all).is_some_and(|(a, b)| a.abs_diff(b) <= 1 + a / 10);
        let are_alike = self.different_kernels.min(other.different_kernels) >= TELLING_KERNELS
            && (0.6..1.7).contains(&(self.kernels / other.kernels));
        (!(self.is_marked && other.is_marked || are_as_many || are_alike)).then(|| {
            let [a, b] = [self, other].map(|side| counted(side.kernels.round() as u64, "kernel"));
            format!(
                "The pattern of launches repeats every {a} in A and every {b} in B, and a different number of times, so the whole runs are compared. To compare steps, mark each with a range."
            )
        })
    }

    pub fn count(&self) -> u64 {
        self.slowest.count
    }

    /// With each process's last `count` steps.
    pub fn part(&self, recording: &Recording, count: u64) -> Recording {
        let each = self.by_process.iter().flat_map(|(process, steps)| {
            steps[steps.len().saturating_sub(count as usize)..].iter().map(|step| (*process, step))
        });
        only_steps(recording, each)
    }

    pub fn change(&self, other: &Self) -> StepChange {
        let [a, b] = [self, other].map(|side| side.slowest.of_one());
        let change = Change::new("a step", Some(a), Some(b));
        StepChange {
            a_ns: a.total_ns.unwrap_or(0),
            b_ns: b.total_ns.unwrap_or(0),
            change_percent: percent_change(a.mean_ns, b.mean_ns),
            a_steps: self.count(),
            b_steps: other.count(),
            margin_ns: change.margin_ns,
            exceeds_spread: change.exceeds_spread,
            change,
        }
    }
}
