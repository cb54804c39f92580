//! Advice for a GPU that waits for its host.

use std::collections::BTreeMap;

use wavetap_base::{units, words};
use wavetap_model::median;

use super::{Finding, Gain, remedy};
use crate::steady::beats::Class;
use crate::steady::pauses::{self, Kind, Pause};
use crate::steady::replay::Change;
use crate::steady::waits::Synchronization;
use crate::steady::{Cause, Study, heaviest};

/// How much of the host's time to launch is left with graphs or fusion: at the most, usually, and at the least.
const LAUNCH_COST_LEFT: [f64; 3] = [0.5, 0.1, 0.0];
/// How many times the stalls that the evidence describes all of them must take, for it to give the total too.
const LEAST_UNEXPLAINED: f64 = 1.25;
/// Stalls do not recur if one has more than this part of their time.
const MOST_FROM_ONE: f64 = 0.9;
/// Allocating and freeing, by parts of the functions' names.
const ALLOCATING: [&str; 7] =
    ["alloc", "Alloc", "Free", "MemCreate", "MemMap", "CreateBuffer", "HostRegister"];

fn usual<'a>(pauses: &[&'a Pause]) -> Option<&'a Pause> {
    let ns = median(pauses.iter().map(|pause| pause.ns()))?;
    pauses.iter().copied().find(|pause| pause.ns() == ns)
}

fn before(study: &Study, pause: &Pause) -> String {
    pause
        .next_kernel
        .map_or("at the end".into(), |name| format!("before {}", study.short_name(name)))
}

fn total_ns(pauses: &[&Pause]) -> u64 {
    pauses.iter().map(|pause| pause.ns()).sum()
}

pub(super) fn host_wait(study: &Study) -> Option<Finding> {
    let (_, chief) = pauses::chief(&study.pauses, Kind::is_host_work);
    let example = usual(&chief)?;
    let time = study.time_words(total_ns(&chief));
    let (cause, place, how) = match example.kind {
        Kind::Input => {
            ("the GPU waits for its input", "before it copies a batch in".into(), "input")
        }
        _ => ("the GPU waits for work on the host", before(study, example), "host_work"),
    };
    Some(Finding {
        id: "host_wait",
        cause,
        gain: Gain::Replayed(
            study.gain_ns(Change { drops_pause: &Kind::is_host_work, ..Change::default() }),
        ),
        evidence: format!("The host launches nothing for {time} {place}."),
        remedy: remedy(how),
        kernel: example.next_kernel,
        example: Some(example.span),
    })
}

fn stall(study: &Study) -> Option<Finding> {
    let (all, chief) = pauses::chief(&study.pauses, Kind::is_stall);
    // One stall may be anything, such as another program on the machine. Tiny ones beside it do not change that.
    let longest_ns = all.iter().map(|pause| pause.ns()).max()?;
    let recurs = (chief.len() >= 2 || all.len() >= 4)
        && longest_ns as f64 <= total_ns(&all) as f64 * MOST_FROM_ONE;
    let example = usual(&chief).filter(|example| recurs || example.kind == Kind::Saving)?;
    let (place, how) = match example.kind {
        Kind::SlowCall(call) => {
            let call = study.timeline.name(call);
            let allocates = ALLOCATING.iter().any(|part| call.contains(part));
            (format!("inside {call}"), if allocates { "allocation" } else { "slow_call" })
        }
        Kind::Saving => ("in steps that copy much to the host".into(), "saving"),
        Kind::Planning => (before(study, example), "planning"),
        _ => (before(study, example), "stall"),
    };
    let (count, length) = (study.count_words(chief.len(), "stall"), units::time(example.ns()));
    let mut evidence = match chief.len() {
        1 => format!(
            "The host has {}, the longest of {length} {place}.",
            study.count_words(all.len(), "stall")
        ),
        _ => format!("The host has {count}, of about {length} each, {place}."),
    };
    // The gain is from all of them, so it must not seem to come from these alone.
    if total_ns(&all) as f64 > (example.ns() * chief.len() as u64) as f64 * LEAST_UNEXPLAINED {
        let (stalls, time) = (words::counted(all.len(), "stall"), study.time_words(total_ns(&all)));
        evidence += &format!(" All {stalls} together take {time}.");
    }
    Some(Finding {
        id: "stall",
        cause: "the host stalls repeatedly",
        gain: Gain::Replayed(
            study.gain_ns(Change { drops_pause: &Kind::is_stall, ..Change::default() }),
        ),
        evidence,
        remedy: remedy(how),
        kernel: example.next_kernel,
        example: Some(example.span),
    })
}

fn sync(study: &Study) -> Option<Finding> {
    let waits = study.synchronizations();
    let chief = heaviest(&waits, |wait| wait.reads_back, |wait| wait.cost_ns);
    let usual_ns = median(chief.iter().map(|wait| wait.cost_ns).filter(|&ns| ns > 0)).unwrap_or(0);
    let &Synchronization { call, reads_back, .. } =
        chief.iter().find(|wait| wait.cost_ns == usual_ns).filter(|_| waits.len() >= 3)?;
    let name = study.timeline.name(call.name);
    let (place, how) = match reads_back {
        Some(true) => ("to read results back".into(), "read_back"),
        Some(false) => ("to copy data in".into(), "blocking_upload"),
        None => (format!("in {name}"), "explicit_wait"),
    };
    Some(Finding {
        id: "sync",
        cause: "synchronising leaves the GPU idle",
        gain: Gain::Replayed(
            study.gain_between_stalls_ns(Change { drops_wait: &|_, _| true, ..Change::default() }),
        ),
        evidence: format!(
            "The host waits for the GPU in {}, chiefly {place}.",
            study.count_words(waits.len(), "call")
        ),
        remedy: remedy(how),
        kernel: None,
        example: Some((call.start, call.end)),
    })
}

fn launch_bound(study: &Study) -> Option<Finding> {
    let beats =
        || study.runs.iter().flat_map(|run| &run.beats).filter(|beat| !beat.tasks.is_empty());
    let kernels = || study.tasks().filter(|task| task.class == Class::Compute);
    let in_graphs: usize = beats().map(|beat| beat.tasks.len()).filter(|&tasks| tasks > 1).sum();
    let pairs = beats().zip(beats().skip(1));
    let interval = median(pairs.map(|(a, b)| b.start.abs_diff(a.start)))?;
    let evidence = format!(
        "The host makes {}, one every {}, and half of the kernels take under {}.",
        study.count_words(beats().count(), "launch"),
        units::time(interval),
        units::time(median(kernels().map(|task| task.work.ns()))?),
    );
    let middle = study.runs[0].steps[study.runs[0].steps.len() / 2];
    Some(Finding {
        id: "launch_bound",
        cause: "the host launches too slowly",
        gain: Gain::RuleOfThumb(LAUNCH_COST_LEFT.map(|host_factor| {
            study.gain_between_stalls_ns(Change { host_factor, ..Change::default() })
        })),
        evidence,
        remedy: remedy(if in_graphs * 2 > kernels().count() {
            "launches_around_graphs"
        } else {
            "launches"
        }),
        kernel: None,
        example: Some((middle.start, middle.end)),
    })
}

pub(super) fn findings(study: &Study, idle: &BTreeMap<Cause, u64>) -> Vec<Finding> {
    let idle_in = |causes: &[Cause]| causes.iter().filter_map(|cause| idle.get(cause)).sum::<u64>();
    let waits_for_host =
        study.is_worth(idle_in(&[Cause::HostWait, Cause::LaunchBound, Cause::Sync, Cause::Stall]));
    // Where the host would keep ahead but for its waits, those are the thing to change.
    let is_launch_bound = study.is_worth(idle_in(&[Cause::LaunchBound]));
    let findings = [stall, sync].into_iter().filter(|_| waits_for_host).map(|find| find(study));
    findings.chain([is_launch_bound.then(|| launch_bound(study)).flatten()]).flatten().collect()
}
