//! The Python line behind each cause of idle time.

use std::collections::BTreeMap;

use foldhash::HashSet;
use wavetap_attribution::{HostLines, TimeAtLine};
use wavetap_model::duration;
use wavetap_store::{Recording, Result, Span};

use super::pauses::{self, Kind, Pause};
use super::{Cause, Study, idle};

/// A line with less of a cause's time than this is only one of many.
const LEAST_SHARE: f64 = 0.3;

pub type Lines = BTreeMap<Cause, TimeAtLine>;

/// For those of the causes in `idle` that are worth a change.
pub fn of(recording: &Recording, study: &Study, idle: &BTreeMap<Cause, u64>) -> Result<Lines> {
    let mut places = BTreeMap::<Cause, BTreeMap<i64, Vec<Span>>>::new();
    // The advice describes the host's work at one place only, and its line must be of that place.
    let (_, chief) = pauses::chief(&study.pauses, Kind::is_host_work);
    let chief = HashSet::from_iter(chief.iter().map(|pause| pause.span));
    let counts = |pause: &&Pause| match pause.kind {
        Kind::OneOff => false,
        kind if kind.is_host_work() => chief.contains(&pause.span),
        _ => pause.cost_ns > 0,
    };
    let moments = study.runs.iter().zip(&study.pauses);
    for moment in
        moments.flat_map(|(run, pauses)| idle::host_causes(run, pauses.iter().filter(counts)))
    {
        let matters = idle.get(&moment.cause).is_some_and(|&ns| ns * 100 >= study.total_ns);
        if let Some(thread) = moment.thread.filter(|_| matters) {
            places.entry(moment.cause).or_default().entry(thread).or_default().push(moment.span);
        }
    }
    let mut lines = Lines::new();
    if places.is_empty() {
        return Ok(lines);
    }
    let host = HostLines::of(recording)?;
    let total_ns = |spans: &[Span]| spans.iter().map(|span| duration(span.0, span.1)).sum::<u64>();
    for (cause, threads) in places {
        let mut line = None;
        if cause == Cause::Sync {
            let waits = study.synchronizations().into_iter().filter(|wait| wait.cost_ns > 0);
            let costs = waits.map(|wait| ((wait.call.thread, wait.call.start), wait.cost_ns));
            line = host.of_calls(study.timeline.process, &costs.collect())?;
        }
        if let Some((thread, spans)) = threads.iter().max_by_key(|(_, spans)| total_ns(spans))
            && line.is_none()
        {
            line = host.during(study.timeline.process, *thread, spans)?;
        }
        lines.extend(line.filter(|line| line.share >= LEAST_SHARE).map(|line| (cause, line)));
    }
    Ok(lines)
}
