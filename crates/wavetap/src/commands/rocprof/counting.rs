//! Plans the jobs' counters, all for one recording. Each job keeps passes of its own.

use regex::Regex;
use wavetap_export::KernelFilter;

use super::flags::Flags;
use super::job::Job;
use crate::counters::{self, Planned};
use crate::{Result, print};

/// `record`'s flags, for every kernel that some job wants. What is left is chosen as files are written.
pub fn arguments(flags: &Flags, jobs: &mut [Job]) -> Result<counters::Arguments> {
    let mut arguments = counters::Arguments {
        replay: flags.replay,
        device: flags.device.clone(),
        ..Default::default()
    };
    let counted = jobs.iter_mut().filter(|job| !job.counters.is_empty());
    let mut filters: Vec<_> = counted.map(|job| &mut job.selection.kernels).collect();
    let compile = |pattern: Option<String>| pattern.as_deref().map(Regex::new).transpose();
    let Some(first) = filters.first().map(|first| KernelFilter::clone(first)) else {
        return Ok(arguments);
    };
    if filters.iter().all(|filter| **filter == first) {
        arguments.kernels = compile(first.include)?;
        arguments.exclude_kernels = compile(first.exclude)?;
        arguments.launches = first.iterations.unwrap_or_default();
        // They were counted as they were launched, and may have started in another order.
        filters.iter_mut().for_each(|filter| filter.iterations = None);
    } else {
        let patterns =
            filters.iter().map(|filter| Some(format!("(?:{})", filter.include.as_ref()?)));
        arguments.kernels =
            compile(patterns.collect::<Option<Vec<_>>>().map(|patterns| patterns.join("|")))?;
    }
    Ok(arguments)
}

/// Also gives each job's selection its counters, and tells the user the cost.
pub fn plan(arguments: &counters::Arguments, jobs: &mut [Job]) -> Result<Option<Planned>> {
    let (mut whole, mut passes) = (None::<Planned>, Vec::new());
    for job in jobs.iter_mut().filter(|job| !job.counters.is_empty()) {
        let planned = arguments.request(job.counters.clone()).plan_apart()?;
        job.selection.counters = Some(columns(&job.counters, &planned));
        let first = whole.as_ref().map_or(0, |whole| whole.plan.runs.len());
        passes.push((first as i64..(first + planned.plan.runs.len()) as i64, job));
        match &mut whole {
            Some(whole) => append(whole, planned),
            None => whole = Some(planned),
        }
    }
    let Some(whole) = whole else { return Ok(None) };
    // Names tell jobs apart, unless two have the same counter.
    let all = whole.plan.runs.concat();
    if all.iter().enumerate().any(|(at, name)| all[..at].contains(name)) {
        passes.into_iter().for_each(|(passes, job)| job.selection.passes = Some(passes));
    }
    counters::announce(whole).map(Some)
}

/// In the order in which they were asked for.
fn columns(asked: &[String], planned: &Planned) -> Vec<String> {
    let mut counters = planned.plan.runs.concat();
    let derived: Vec<_> = asked.iter().filter(|name| !counters.contains(name)).cloned().collect();
    if !derived.is_empty() {
        print::message(&format!(
            "the files will have the counters behind {}. For metrics, add --recording DIR and run `wavetap analyze DIR`",
            derived.join(", ")
        ));
    }
    counters.sort_by_cached_key(|name| {
        (asked.iter().position(|asked| asked == name).unwrap_or(usize::MAX), name.clone())
    });
    counters.dedup();
    counters
}

fn append(whole: &mut Planned, Planned { plan, warnings, .. }: Planned) {
    whole.plan.runs.extend(plan.runs);
    whole.plan.kernel_runs = whole.plan.kernel_runs.max(plan.kernel_runs);
    whole.plan.split.extend(plan.split);
    whole.plan.unavailable.extend(plan.unavailable);
    whole.plan.need_replay.extend(plan.need_replay);
    whole.warnings.extend(warnings);
}
