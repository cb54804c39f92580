//! Advice for a GPU that is busy with what it need not do.

use std::collections::BTreeMap;

use wavetap_base::units;
use wavetap_model::patterns::{self, Pattern};
use wavetap_model::slot;
use wavetap_model::timeline::{Timeline, Work};
use wavetap_store::schema::HostMemory;

use super::{Finding, Gain, remedy};
use crate::ranks::Job;
use crate::steady::beats::{Beats, Class, Task};
use crate::steady::pauses::Kind;
use crate::steady::replay::Change;
use crate::steady::waits::copy_at;
use crate::steady::{Cause, Study};
use crate::stragglers;

/// No change of algorithm makes a kernel much shorter than this.
const SHORTEST_KERNEL_NS: f64 = 5_000.0;
/// In bytes a nanosecond, from pinned memory: over PCIe 4, over PCIe 5, and hidden behind kernels.
const PINNED_RATES: [f64; 3] = [24.0, 50.0, f64::INFINITY];
/// A blocking copy below this rate is taken to be staged through a buffer of the driver's.
const PAGEABLE_RATE: f64 = 10.0;
/// Smaller copies take as long from either kind of memory.
const LARGE_COPY_BYTES: u64 = 256 << 10;
/// The part of an exposed copy or collective that can be hidden behind compute.
const HIDDEN: [f64; 3] = [0.2, 0.6, 1.0];
/// And the part that sending less saves, where there is too little compute to hide it.
const SENT_LESS: [f64; 3] = [0.0, 0.25, 0.5];

fn cost_ns<'a>(tasks: impl IntoIterator<Item = &'a &'a Task<'a>>) -> u64 {
    tasks.into_iter().map(|task| task.cost_ns).sum()
}

fn longest<'a>(tasks: &[&'a Task]) -> Option<&'a Work> {
    tasks.iter().map(|task| task.work).max_by_key(|work| work.ns())
}

fn range_of(gain: impl Fn(usize) -> u64) -> Gain {
    Gain::RuleOfThumb([0, 1, 2].map(gain))
}

/// `of_name` has each name's pattern.
fn slow_kernels(
    study: &Study,
    pattern: &'static Pattern,
    of_name: &[Option<&Pattern>],
) -> Option<Finding> {
    let matches = |name: usize| of_name[name].is_some_and(|own| own.id == pattern.id);
    let tasks = Vec::from_iter(study.tasks().filter(|task| matches(task.work.name as usize)));
    let mut by_name = Vec::<u64>::new();
    tasks.iter().for_each(|task| *slot(&mut by_name, task.work.name) += task.cost_ns);
    let chief = (0..by_name.len() as u32).max_by_key(|&name| by_name[name as usize])?;
    if !study.is_worth(cost_ns(&tasks)) {
        return None;
    }
    let speed_ups =
        Vec::from_iter(study.timeline.names.iter().enumerate().map(|(at, (name, _))| {
            let helped = pattern.helped.as_ref().filter(|helped| helped.kernels.is_match(name));
            if matches(at) {
                pattern.speed_up
            } else {
                helped.map_or([1.0; 3], |helped| helped.speed_up)
            }
        }));
    let gain = range_of(|case| {
        let cost_ns = |task: &Task| {
            let (speed_up, ns) = (speed_ups[task.work.name as usize], task.cost_ns as f64);
            // One that goes altogether has no floor.
            let floor = if speed_up[2].is_finite() { ns.min(SHORTEST_KERNEL_NS) } else { 0.0 };
            (ns / speed_up[case]).max(floor)
        };
        study.gain_ns(Change { cost_ns: &cost_ns, ..Change::default() })
    });
    Some(Finding {
        id: &pattern.id,
        cause: &pattern.title,
        gain,
        evidence: format!(
            "The GPU spends {} in {}, chiefly {}.",
            units::time(study.each(cost_ns(&tasks))),
            study.count_words(tasks.len(), &pattern.noun),
            study.short_name(chief),
        ),
        remedy: &pattern.remedy,
        kernel: Some(chief),
        example: longest(&tasks).map(|work| (work.start, work.end)),
    })
}

fn is_large_host_copy(work: &Work) -> bool {
    work.transfer.is_some_and(|copy| copy.reaches_host() && copy.bytes >= LARGE_COPY_BYTES)
}

/// Where the recording does not say, CUDA and HIP give it away: they stage pageable memory inside the call.
fn is_pageable(timeline: &Timeline, work: &Work) -> bool {
    let Some(copy) = work.transfer.filter(|_| is_large_host_copy(work)) else { return false };
    if let Some(memory) = copy.host_memory {
        return memory == HostMemory::Pageable;
    }
    let Some(call) = timeline.call_of(work) else { return false };
    let (name, call_ns) = (timeline.name(call.name), call.end.abs_diff(call.start));
    let lasts_into_copy = call.end > work.start && call_ns * 2 >= work.ns();
    let is_slow = (copy.bytes as f64) < PAGEABLE_RATE * work.ns() as f64;
    (name.starts_with("cu") || name.starts_with("hip"))
        && lasts_into_copy
        && (name.contains("Async") || is_slow)
}

fn bytes_of(work: &Work) -> u64 {
    work.transfer.map_or(0, |copy| copy.bytes)
}

fn copy_words(study: &Study, tasks: &[&Task]) -> String {
    let bytes = tasks.iter().map(|task| bytes_of(task.work)).fold(0, u64::saturating_add);
    let ns = tasks.iter().map(|task| task.work.ns()).fold(1, u64::saturating_add);
    let rate = units::bytes((bytes as f64 / ns as f64 * 1e9) as u64);
    let size = units::bytes(bytes / tasks.len().max(1) as u64);
    format!(
        "The job makes {}, with a mean size of {size}, at {rate}/s",
        study.count_words(tasks.len(), "large copy")
    )
}

/// Copies in at least this part of the steps are the job's input or output, and not a checkpoint's.
fn recur(study: &Study, tasks: &[&Task]) -> bool {
    let steps =
        Vec::from_iter(study.runs.iter().flat_map(|run| run.steps).map(|step| step.host_start));
    let step_of = |task: &Task| steps.partition_point(|&start| start <= task.work.launched);
    let with_copies = tasks.chunk_by(|a, b| step_of(a) == step_of(b)).count();
    if study.steps.is_some() { with_copies >= steps.len().min(2) } else { tasks.len() >= 3 }
}

fn pageable_copy(study: &Study) -> Option<Finding> {
    let is_pageable = |task: &Task| is_pageable(study.timeline, task.work);
    let tasks = Vec::from_iter(study.tasks().filter(|task| is_pageable(task)));
    let example = longest(&tasks).filter(|_| recur(study, &tasks))?;
    let gain = range_of(|case| {
        let cost_ns = |task: &Task| match task.cost_ns as f64 {
            ns if is_pageable(task) => ns.min(bytes_of(task.work) as f64 / PINNED_RATES[case]),
            ns => ns,
        };
        let drops_wait = |run: &Beats, beat| copy_at(run, beat).is_some_and(is_pageable);
        study.gain_between_stalls_ns(Change {
            cost_ns: &cost_ns,
            drops_wait: &drops_wait,
            ..Change::default()
        })
    });
    let is_known = example.transfer.is_some_and(|copy| copy.host_memory.is_some());
    let source = if is_known {
        "with pageable host memory"
    } else {
        "whose calls block, which suggests pageable memory"
    };
    Some(Finding {
        id: "pageable_copy",
        cause: "copies go through pageable host memory",
        gain,
        evidence: format!("{}, {source}.", copy_words(study, &tasks)),
        remedy: remedy("pageable_copy"),
        kernel: None,
        example: Some((example.start, example.end)),
    })
}

/// What hiding some tasks behind compute, or shortening them, would gain.
fn hiding(study: &Study, tasks: &[&Task], is_hidden: impl Fn(&Task) -> bool) -> Gain {
    let compute_ns: u64 =
        study.tasks().filter(|task| task.class == Class::Compute).map(|task| task.cost_ns).sum();
    let most = (compute_ns as f64 / cost_ns(tasks).max(1) as f64).min(1.0);
    range_of(|case| {
        let cost_ns = |task: &Task| {
            task.cost_ns as f64
                * if is_hidden(task) {
                    1.0 - (most * HIDDEN[case]).max(SENT_LESS[case])
                } else {
                    1.0
                }
        };
        study.gain_ns(Change { cost_ns: &cost_ns, ..Change::default() })
    })
}

fn exposed_copy(study: &Study) -> Option<Finding> {
    let is_exposed =
        |task: &Task| is_large_host_copy(task.work) && !is_pageable(study.timeline, task.work);
    let tasks = Vec::from_iter(study.tasks().filter(|task| is_exposed(task)));
    let example =
        longest(&tasks).filter(|_| study.is_worth(cost_ns(&tasks)) && recur(study, &tasks))?;
    Some(Finding {
        id: "exposed_copy",
        cause: "no kernel runs while data is copied",
        gain: hiding(study, &tasks, is_exposed),
        evidence: format!(
            "{}, which hold the GPU for {}.",
            copy_words(study, &tasks),
            study.time_words(cost_ns(&tasks))
        ),
        remedy: remedy("exposed_copy"),
        kernel: None,
        example: Some((example.start, example.end)),
    })
}

fn migration(study: &Study) -> Option<Finding> {
    let tasks = Vec::from_iter(
        study.tasks().filter(|task| task.faulting_ns > 0 && task.class != Class::Copy),
    );
    let example = longest(&tasks)?;
    let mut fastest = Vec::<Option<u64>>::new();
    for work in &study.timeline.works {
        let ns = slot(&mut fastest, work.name);
        *ns = Some(ns.map_or(work.ns(), |ns| ns.min(work.ns())));
    }
    // A kernel also waits for faults between the moves that are recorded, and may be all waiting.
    let gain = range_of(|case| {
        let cost_ns = |task: &Task| {
            let rest = task.cost_ns - task.faulting_ns;
            let left = [rest, rest.min(fastest[task.work.name as usize].unwrap_or(rest)), 0];
            (if task.faulting_ns > 0 { left[case] } else { task.cost_ns }) as f64
        };
        let drops_pause = |kind| kind == Kind::Faulting && case > 0;
        study.gain_ns(Change { cost_ns: &cost_ns, drops_pause: &drops_pause, ..Change::default() })
    });
    Some(Finding {
        id: "migration",
        cause: "kernels wait for managed memory to migrate",
        gain,
        evidence: format!(
            "Pages fault or move during {} of kernel time, chiefly in {}.",
            study.time_words(tasks.iter().map(|task| task.faulting_ns).sum()),
            study.short_name(example.name),
        ),
        remedy: remedy("migration"),
        kernel: Some(example.name),
        example: Some((example.start, example.end)),
    })
}

fn exposed_collective(study: &Study) -> Option<Finding> {
    let is_collective = |task: &Task| task.class == Class::Collective;
    let tasks = Vec::from_iter(study.tasks().filter(|task| is_collective(task)));
    let example = tasks.iter().max_by_key(|task| task.cost_ns)?.work;
    Some(Finding {
        id: "exposed_collective",
        cause: "no other kernel runs during collectives",
        gain: hiding(study, &tasks, is_collective),
        evidence: format!(
            "The GPU runs {}, for {} alone, chiefly {}.",
            study.count_words(tasks.len(), "collective"),
            study.time_words(cost_ns(&tasks)),
            study.short_name(example.name),
        ),
        remedy: remedy("exposed_collective"),
        kernel: Some(example.name),
        example: Some((example.start, example.end)),
    })
}

/// Stragglers are found over the whole run, whose start-up may differ between ranks.
fn straggler(study: &Study, exposed_ns: u64, job: &Job) -> Option<Finding> {
    let slowest = job.stragglers.first().filter(|_| job.collectives.is_some())?;
    let own = job.ranks.iter().find(|rank| rank.times.kernels > 0)?;
    let kernels = study.tasks().filter(|task| task.class != Class::Copy).count() as f64;
    let excess_ns = slowest.excess_ns as f64 * (kernels / own.times.kernels as f64).min(1.0);
    // Another rank gains no more than it now waits.
    let most = if own.member.rank == slowest.rank { study.total_ns } else { exposed_ns };
    let (what, least) = match slowest.cause {
        stragglers::Cause::Compute => ("in its kernels", 0.7),
        stragglers::Cause::Idle => ("outside collectives, mostly idle", 0.3),
    };
    Some(Finding {
        id: "straggler",
        cause: "the other ranks wait for a slow one",
        gain: range_of(|case| (excess_ns.min(most as f64) * [least, 0.9, 1.0][case]) as u64),
        evidence: format!(
            "Rank {} spends {} more than the median rank {what}.",
            slowest.rank,
            study.time_words(excess_ns as u64),
        ),
        remedy: remedy("straggler"),
        kernel: None,
        example: None,
    })
}

pub(super) fn findings(study: &Study, idle: &BTreeMap<Cause, u64>, job: &Job) -> Vec<Finding> {
    let of_name = Vec::from_iter(study.timeline.names.iter().map(|(name, _)| patterns::of(name)));
    let slow = patterns::all().iter().map(|pattern| slow_kernels(study, pattern, &of_name));
    let exposed_ns = idle.get(&Cause::Collective).copied().unwrap_or(0);
    let others = [pageable_copy, exposed_copy, migration].map(|find| find(study));
    let collectives = study.is_worth(exposed_ns).then(|| exposed_collective(study)).flatten();
    slow.chain(others).chain([collectives, straggler(study, exposed_ns, job)]).flatten().collect()
}
