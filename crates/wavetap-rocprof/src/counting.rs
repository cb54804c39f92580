//! Plans the jobs' counters, all for one recording. Each job keeps passes of its own.

use regex::Regex;
use wavetap_base::terminal::message;
use wavetap_collect::Choice;
use wavetap_counters::plan::amd::Name;
use wavetap_export::KernelFilter;
use wavetap_record::counters::{Planned, Request, Vendor};

use super::job::Job;
use crate::Result;

/// Every kernel that some job wants. What is left is chosen as files are written.
pub fn choice(jobs: &mut [Job]) -> Result<Choice> {
    let mut choice = Choice::default();
    let counted = jobs.iter_mut().filter(|job| !job.counters.is_empty());
    let mut filters: Vec<_> = counted.map(|job| &mut job.selection.kernels).collect();
    let compile = |pattern: Option<String>| pattern.as_deref().map(Regex::new).transpose();
    let Some(first) = filters.first().map(|first| KernelFilter::clone(first)) else {
        return Ok(choice);
    };
    if filters.iter().all(|filter| **filter == first) {
        choice.kernels = compile(first.include)?;
        choice.excluded_kernels = compile(first.exclude)?;
        choice.launches = first.iterations.unwrap_or_default();
        // They were counted as they were launched, and may have started in another order.
        filters.iter_mut().for_each(|filter| filter.iterations = None);
    } else {
        let patterns =
            filters.iter().map(|filter| Some(format!("(?:{})", filter.include.as_ref()?)));
        choice.kernels =
            compile(patterns.collect::<Option<Vec<_>>>().map(|patterns| patterns.join("|")))?;
    }
    Ok(choice)
}

/// Also gives each job's selection its counters, and tells the user the cost.
pub fn plan(request: &Request, jobs: &mut [Job]) -> Result<Option<Planned>> {
    if jobs.iter().all(|job| job.counters.is_empty()) {
        return Ok(None);
    }
    let request =
        Request { target: request.target.clone().or_largest_amd_gpu(), ..request.clone() };
    let (mut whole, mut passes) = (None::<Planned>, Vec::new());
    for job in jobs.iter_mut().filter(|job| !job.counters.is_empty()) {
        let planned = Request { names: job.counters.clone(), ..request.clone() }.plan_apart()?;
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
    let all = recorded(&whole.plan.runs.concat(), &whole);
    if all.iter().enumerate().any(|(at, name)| all[..at].contains(name)) {
        passes.into_iter().for_each(|(passes, job)| job.selection.passes = Some(passes));
    }
    Ok(Some(whole.announce()?))
}

/// The names that the recording has these by, which say nothing of a device.
fn recorded(names: &[String], planned: &Planned) -> Vec<String> {
    let amds = |name| Name::parse(name).filter(|_| planned.vendor == Vendor::Amd);
    names.iter().map(|name| amds(name).map_or(&**name, |name| name.recorded).into()).collect()
}

/// In the order in which they were asked for.
fn columns(asked: &[String], planned: &Planned) -> Vec<String> {
    let asked = recorded(asked, planned);
    let mut counters = recorded(&planned.plan.runs.concat(), planned);
    let derived: Vec<_> = asked.iter().filter(|name| !counters.contains(name)).cloned().collect();
    if !derived.is_empty() {
        message(&format!(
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
