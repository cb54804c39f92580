//! A job's steady state and its advice, from the process that stands for it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use wavetap_model::capture::touches;
use wavetap_model::steps::{Excerpt, Finder, Role, Step};
use wavetap_model::timeline::Work;
use wavetap_model::{Census, Model, duration, median};
use wavetap_store::{Recording, Result, Selection};

use crate::advice::{self, Advice};
use crate::ranks::Job;
use crate::steady::lines::{self, Lines};
use crate::steady::{Cause, Idle, Steady, Study};

/// Field names are keys of `summary --format json`.
#[derive(Serialize, Default, Debug)]
pub struct Verdict {
    /// Null if the job has no true period.
    pub steady: Option<Steady>,
    /// Largest gain first, after a starved input.
    pub advice: Vec<Advice>,
    /// Why there can be no advice, as a sentence.
    pub advice_withheld: Option<String>,
    /// Steps were looked for, among kernels whose starts are known, and there are none.
    #[serde(skip)]
    pub has_no_period: bool,
}

impl Verdict {
    /// `model` and `census` are of the whole recording.
    pub(crate) fn of(
        recording: &Recording,
        model: &Model,
        census: &Census,
        job: &Job,
    ) -> Result<Self> {
        let Some(process) = census.main_process(model) else { return Ok(Self::default()) };
        let excerpt = match Finder::new(recording, model, census)?.focus(process) {
            // The model reports one run's damage.
            Err(_) if recording.is_shared() => return Ok(Self::default()),
            excerpt => excerpt?,
        };
        let obstacle = advice::obstacle(model, &excerpt.timeline);
        let advice_withheld = obstacle.map(|why| format!("No advice is given, because {why}."));
        let has_no_period =
            excerpt.rhythm.is_none() && model.has_starts() && !excerpt.timeline.works.is_empty();
        let mut steps = excerpt.chosen_steps(recording.selection());
        let are_steps = !steps.is_empty();
        let whole =
            (!are_steps).then(|| as_one_step(&excerpt, model, recording.selection())).flatten();
        steps.extend(&whole);
        if steps.iter().all(|step| step.ns() == 0) {
            return Ok(Self { advice_withheld, has_no_period, ..Self::default() });
        }

        let mut study = Study::new(&excerpt.timeline, &steps, are_steps);
        let mut idle = study.idle();
        if obstacle.is_some() {
            idle = BTreeMap::from([(Cause::Unknown, idle.values().sum())]);
        }
        // An error in the estimates looks like a wait for another stream.
        if let Some(ns) = model.is_light().then(|| idle.remove(&Cause::OtherStream)).flatten() {
            *idle.entry(Cause::Unknown).or_default() += ns;
        }
        // With no steps, a gain is set against all of the run that was looked at.
        let is_all = !are_steps && excerpt.is_whole && !recording.selection().is_narrowed();
        let wall = model.wall().filter(|_| is_all).map_or(0, |(start, end)| duration(start, end));
        let can_advise = obstacle.is_none() && !excerpt.timeline.works.is_empty();
        let whole_ns = wall.max(study.total_ns);
        let lines = lines::of(recording, &study, &idle)?;
        let has_stretches = steps.len() == 1 && !model.is_light() && obstacle.is_none();
        let steady = are_steps
            .then(|| steady(&excerpt, model, &steps, &study, &idle, &lines, has_stretches))
            .flatten();
        let mut advice =
            if can_advise { advice::of(&mut study, &idle, job, whole_ns) } else { Vec::new() };
        advice.iter_mut().try_for_each(|item| item.locate(recording, &lines))?;
        Ok(Self { steady, advice, advice_withheld, has_no_period })
    }
}

/// A job with no steps, as one step. It starts once its kernels do, past the loading of its data.
fn as_one_step(excerpt: &Excerpt, model: &Model, selection: &Selection) -> Option<Step> {
    let timeline = &excerpt.timeline;
    let is_chosen =
        |work: &Work| work.is_kernel() && selection.has_work(timeline.process, work.start);
    let kernels = || timeline.works.iter().enumerate().filter(|(_, work)| is_chosen(work));
    let kernel_ns = kernels().map(|(_, work)| work.ns()).fold(0, u64::saturating_add);
    let mut sum = 0u64;
    let (first, _) = kernels().find(|(_, work)| {
        sum = sum.saturating_add(work.ns());
        sum > kernel_ns / 100
    })?;
    let (last, _) = kernels().next_back()?;
    let works = &timeline.works[first..=last];
    let (start, end) = (works[0].start, works.iter().map(|work| work.end).max()?);
    let step = Step {
        start,
        end,
        host_start: works[0].launched,
        host_end: works[works.len() - 1].launched.saturating_add(1),
        works: first..last + 1,
        kernels: kernels().count() as u64,
        kernel_ns,
        role: Role::Steady,
    };
    let pauses = model.capture.pauses(timeline.process);
    (model.has_starts() && !touches(pauses, (start, end))).then_some(step)
}

fn steady(
    excerpt: &Excerpt,
    model: &Model,
    steps: &[&Step],
    study: &Study,
    idle: &BTreeMap<Cause, u64>,
    lines: &Lines,
    has_stretches: bool,
) -> Option<Steady> {
    let Excerpt { timeline, rhythm, is_whole, steps: all } = excerpt;
    let (rhythm, times) = (rhythm.as_ref()?, || steps.iter().map(|step| step.ns()));
    let idle_stretches = if has_stretches { study.idle_stretches(idle) } else { Vec::new() };
    let start_up = (model.start_ns(), rhythm.first_start);
    let mut idle = Vec::from_iter(idle.iter().map(|(&cause, &ns)| Idle {
        cause,
        words: cause.words(),
        ns: study.each(ns),
        python: lines.get(&cause).cloned(),
    }));
    idle.retain(|part| part.ns > 0);
    idle.sort_by_key(|part| Reverse(part.ns));
    let step_ns = study.each(study.total_ns);
    let (start_ns, end_ns) = (steps.first()?.start, steps.last()?.end);
    let is_left_out = |step: &&Step| {
        step.role == Role::Irregular
            && steps.binary_search_by_key(&step.start, |own| own.start).is_err()
    };
    let irregular =
        || all.iter().filter(is_left_out).filter(|step| (start_ns..=end_ns).contains(&step.start));
    Some(Steady {
        steps: steps.len() as u64,
        found_by: rhythm.found_by,
        marker: rhythm.marker().map(String::from),
        step_ns,
        gpu_ns: study.each(steps.iter().map(|step| step.kernel_ns).fold(0, u64::saturating_add)),
        kernels: steps.iter().map(|step| step.kernels).sum::<u64>() as f64 / steps.len() as f64,
        median_ns: median(times())?,
        min_ns: times().min()?,
        max_ns: times().max()?,
        process: timeline.process,
        rank: model.rank_of(timeline.process),
        start_ns,
        end_ns,
        is_sample: !is_whole,
        is_estimate: model.is_light(),
        start_up_ns: (!touches(model.capture.pauses(timeline.process), start_up))
            .then(|| duration(start_up.0, start_up.1)),
        warm_up_steps: rhythm.warm_up_steps as u64,
        warm_up_ns: rhythm.warm_up_ns,
        irregular_steps: irregular().count() as u64,
        irregular_ns: irregular().map(Step::ns).sum(),
        busy_ns: step_ns.saturating_sub(idle.iter().map(|part| part.ns).sum()),
        idle,
        idle_stretches,
        by_kernel: study.by_kernel(),
    })
}
