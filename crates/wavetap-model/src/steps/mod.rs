//! A job's steps: found from a marker, or from the period of its launches.

mod markers;
mod period;
mod rule;
mod warm_up;

use std::collections::BTreeSet;
use std::ops::Range;

use wavetap_store::schema::TableId;
use wavetap_store::{Recording, Result, Selection, merged};

pub use self::rule::FoundBy;
use self::rule::Rule;
use self::warm_up::Pace;
use crate::capture::touches;
use crate::timeline::{Marker, Sources, Timeline};
use crate::{Census, Model, duration, median};

/// The range that the agent puts around the steps whose operators it traces.
pub const OPERATORS_ON: &str = "operators on";
/// A process with more kernels than these two together is read at its start and in its middle.
const HEAD_WORKS: usize = 40_000;
const SAMPLE_WORKS: usize = 160_000;
/// A sample with fewer steps is read again, this many times as long.
const FEW_STEPS: usize = 8;
/// At most this part of the steps is warm-up. More is how the job runs.
const MOST_WARM_UP: f64 = 0.4;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Role {
    WarmUp,
    Steady,
    /// It has far more or fewer kernels than most, as one with validation in it has.
    Irregular,
    /// Recording was paused in it.
    Paused,
    /// PyTorch's operators were traced in it, which slows it.
    Operators,
    /// No step follows it, so it lacks the wait for the next one.
    Last,
}

impl Role {
    pub fn word(self) -> &'static str {
        match self {
            Self::WarmUp => "warm_up",
            Self::Steady => "steady",
            Self::Irregular => "irregular",
            Self::Paused => "paused",
            Self::Operators => "operators",
            Self::Last => "last",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    /// When the host began it and the device had finished the one before.
    pub start: i64,
    /// The next one's start.
    pub end: i64,
    /// The same two on the host, which may be ahead.
    pub host_start: i64,
    pub host_end: i64,
    /// Its places in the timeline that it was cut from.
    pub works: Range<usize>,
    pub kernels: u64,
    pub kernel_ns: u64,
    pub role: Role,
}

impl Step {
    pub fn ns(&self) -> u64 {
        duration(self.start, self.end)
    }

    fn pace(&self) -> Pace {
        Pace { ns: self.ns(), kernels: self.kernels }
    }
}

/// How one process's steps are found and told apart.
#[derive(Clone)]
pub struct Rhythm {
    rule: Rule,
    pub found_by: FoundBy,
    pub first_start: i64,
    pub warm_up_steps: usize,
    pub warm_up_ns: u64,
    /// A step with a number of kernels outside this is irregular.
    usual_kernels: Range<u64>,
}

/// All of a process's work or, if that is long, a stretch of it.
pub struct Excerpt {
    pub timeline: Timeline,
    pub is_whole: bool,
    /// `None`, with no steps, if it has no true period.
    pub rhythm: Option<Rhythm>,
    pub steps: Vec<Step>,
}

impl Rhythm {
    /// `early` are the process's first steps, and `later` are some that follow those.
    fn new(
        rule: Rule,
        found_by: FoundBy,
        early: &[Step],
        later: &[Step],
        discarded_until: Option<i64>,
    ) -> Self {
        let usual = median(later.iter().map(|step| step.kernels)).unwrap_or(0);
        let near = usual.div_ceil(2)..usual * 2 + 1;
        // Steps that alternate are all usual.
        let is_rare =
            later.iter().filter(|step| !near.contains(&step.kernels)).count() * 5 <= later.len();
        let usual_kernels = if is_rare && usual > 0 { near } else { 0..u64::MAX };
        let is_usual =
            |step: &&Step| step.role == Role::Steady && usual_kernels.contains(&step.kernels);
        let odd = BTreeSet::from_iter(
            later.iter().filter(|step| !is_usual(step)).map(|step| step.kernels),
        );
        let usual_ns = median(later.iter().filter(is_usual).map(Step::ns)).unwrap_or(0);
        let pace_without_validation = |step: &Step| {
            let recurs = !usual_kernels.contains(&step.kernels) && odd.contains(&step.kernels);
            if recurs { Pace { ns: usual_ns, kernels: usual } } else { step.pace() }
        };
        let first_start = early.iter().chain(later).next().map_or(0, |step| step.start);
        // Any warm-up went with the steps that a flight recorder has discarded.
        // The first whole step may begin up to a step after the edge, and steps vary.
        let began_earlier =
            discarded_until.is_some_and(|edge| duration(edge, first_start) / 3 <= usual_ns);
        let early = if began_earlier { &[] } else { early };
        let warm_up_steps = warm_up::length(
            &Vec::from_iter(early.iter().map(pace_without_validation)),
            &Vec::from_iter(later.iter().filter(is_usual).map(Step::pace)),
        );
        Self {
            rule,
            found_by,
            first_start,
            warm_up_steps,
            warm_up_ns: early[..warm_up_steps].iter().map(Step::ns).sum(),
            usual_kernels,
        }
    }

    /// The name of the marker that steps are found by.
    pub fn marker(&self) -> Option<&str> {
        self.rule.marker()
    }

    fn give_roles(&self, steps: &mut [Step]) {
        let warm_until = self.first_start.saturating_add_unsigned(self.warm_up_ns);
        for step in steps {
            if step.start < warm_until {
                step.role = Role::WarmUp;
            } else if step.role == Role::Steady && !self.usual_kernels.contains(&step.kernels) {
                step.role = Role::Irregular;
            }
        }
    }
}

/// Reads steps from a recording, whatever part of it has been selected.
pub struct Finder<'a> {
    model: &'a Model,
    census: &'a Census,
    sources: Sources,
    selection: &'a Selection,
}

impl<'a> Finder<'a> {
    /// `model` and `census` are of the whole recording.
    pub fn new(recording: &'a Recording, model: &'a Model, census: &'a Census) -> Result<Self> {
        let sources = Sources::of(&recording.whole(), census.estimates.clone())?;
        Ok(Self { model, census, sources, selection: recording.selection() })
    }

    fn read(&self, process: i64, from: i64, most: usize) -> Result<Timeline> {
        Ok(self.sources.reader(&[process]).read(from, most)?.0.swap_remove(0))
    }

    fn find_rule(&self, timeline: &Timeline) -> Option<Rule> {
        // A lost marker would make two steps look like one.
        let lost_markers = self.model.losses().iter().any(|loss| loss.kind == TableId::Ranges);
        match &self.selection.step_range {
            Some(name) => Rule::of_marker(timeline, name),
            None => Rule::find(timeline, !lost_markers),
        }
    }

    /// The first step of a stretch may have begun before the stretch did.
    fn cut(&self, rule: &Rule, timeline: &Timeline, is_from_start: bool) -> Vec<Step> {
        let mut steps = rule.cut(timeline);
        if !is_from_start && !steps.is_empty() {
            steps.remove(0);
        }
        let is_operators_on = |marker: &&Marker| {
            timeline.name(marker.name) == OPERATORS_ON && marker.domain.is_some()
        };
        let slowed = merged(
            timeline
                .markers
                .iter()
                .filter(is_operators_on)
                .map(|marker| (marker.start, marker.end))
                .collect(),
        );
        // A job whose every step is slowed has no others to go by.
        if steps.iter().filter(|step| !touches(&slowed, (step.host_start, step.host_end))).count()
            > 2
        {
            steps
                .iter_mut()
                .filter(|step| touches(&slowed, (step.host_start, step.host_end)))
                .for_each(|step| step.role = Role::Operators);
        }
        let pauses = self.model.capture.pauses(timeline.process);
        for step in
            steps.iter_mut().filter(|step| touches(pauses, (step.host_start, step.host_end)))
        {
            step.role = Role::Paused;
        }
        steps
    }

    fn excerpt(&self, process: i64) -> Result<Excerpt> {
        let excerpt = self.excerpt_within(process, 1)?;
        let may_hold_longer_steps = match excerpt.rhythm {
            Some(_) => excerpt.steps.len() < FEW_STEPS,
            None => !excerpt.timeline.markers.is_empty() && !excerpt.timeline.works.is_empty(),
        };
        if !excerpt.is_whole && may_hold_longer_steps {
            drop(excerpt);
            return self.excerpt_within(process, FEW_STEPS);
        }
        Ok(excerpt)
    }

    fn excerpt_within(&self, process: i64, scale: usize) -> Result<Excerpt> {
        let (head_works, sample_works) = (HEAD_WORKS * scale, SAMPLE_WORKS * scale);
        let launcher = self.census.launchers.get(&process);
        let has_kernels = launcher.is_some_and(|one| one.kernels > 0);
        let long = launcher.filter(|one| one.kernels > (head_works + sample_works) as u64);
        let timeline = match long {
            None if !has_kernels => self.read(process, i64::MIN, head_works / 2)?,
            None => self.read(process, i64::MIN, 2 * (head_works + sample_works))?,
            Some(launcher) => {
                let first = (launcher.kernels - sample_works as u64) * 2 / 3;
                self.read(process, launcher.start_of(first.max(head_works as u64)), sample_works)?
            }
        };
        let is_whole = long.is_none() && !timeline.is_cut;
        let rule = self.model.has_starts().then(|| self.find_rule(&timeline)).flatten();
        let mut steps =
            rule.as_ref().map_or(Vec::new(), |rule| self.cut(rule, &timeline, long.is_none()));
        let Some(rule) = rule.filter(|_| !steps.is_empty()) else {
            return Ok(Excerpt { timeline, is_whole, rhythm: None, steps });
        };
        let found_by = rule.found_by(&timeline, &steps);
        let discarded_until = self.model.capture.discarded_until(process);
        let rhythm = if long.is_some() {
            let early = self.cut(&rule, &self.read(process, i64::MIN, head_works)?, true);
            Rhythm::new(rule, found_by, &early, &steps, discarded_until)
        } else {
            let (early, later) = steps.split_at((steps.len() as f64 * MOST_WARM_UP) as usize);
            Rhythm::new(rule, found_by, early, later, discarded_until)
        };
        rhythm.give_roles(&mut steps);
        Ok(Excerpt { timeline, is_whole, rhythm: Some(rhythm), steps })
    }

    /// The stretch that stands for a process or, if the user has selected some, that begins the selection.
    pub fn focus(&self, process: i64) -> Result<Excerpt> {
        let usual = self.excerpt(process)?;
        let first = self.selection.spans(process).on_device.first();
        let Some(&(from, _)) = first.filter(|_| !usual.is_whole) else { return Ok(usual) };
        let (most, longest) =
            (usual.timeline.works.len().max(HEAD_WORKS), usual.steps.iter().map(Step::ns).max());
        let Excerpt { rhythm, .. } = usual;
        let from = from.saturating_sub_unsigned(longest.unwrap_or(0).saturating_mul(3));
        let is_from_start = rhythm.as_ref().is_some_and(|rhythm| from <= rhythm.first_start);
        let timeline = self.read(process, if is_from_start { i64::MIN } else { from }, most)?;
        let mut steps = Vec::new();
        if let Some(rhythm) = &rhythm {
            steps = self.cut(&rhythm.rule, &timeline, is_from_start);
            rhythm.give_roles(&mut steps);
        }
        Ok(Excerpt { timeline, is_whole: false, rhythm, steps })
    }

    /// The steps that a process has made since `from`, for a run that is going on.
    pub fn since(&self, process: i64, from: i64) -> Result<Vec<Step>> {
        let timeline = self.read(process, from, HEAD_WORKS + SAMPLE_WORKS)?;
        let mut steps =
            self.find_rule(&timeline).map_or(Vec::new(), |rule| self.cut(&rule, &timeline, false));
        steps.retain(|step| step.role == Role::Steady);
        Ok(steps)
    }

    /// Gives `visit` every step of a process, with its number from 1, until it returns false.
    pub fn each_step(
        &self,
        process: i64,
        mut visit: impl FnMut(u64, &Step) -> bool,
    ) -> Result<Option<Rhythm>> {
        let Excerpt { timeline, is_whole, rhythm, steps } = self.excerpt(process)?;
        let Some(rhythm) = rhythm else { return Ok(None) };
        let mut numbers = 1..;
        let mut visit_all = |steps: &[Step]| {
            steps.iter().zip(&mut numbers).all(|(step, number)| visit(number, step))
        };
        if is_whole {
            visit_all(&steps);
            return Ok(Some(rhythm));
        }
        let (mut reader, mut most) =
            (self.sources.reader(&[process]), timeline.works.len().max(HEAD_WORKS));
        drop((timeline, steps));
        let (mut from, mut visited_until) = (i64::MIN, i64::MIN);
        loop {
            let timeline = reader.read(from, most)?.0.swap_remove(0);
            let mut steps = self.cut(&rhythm.rule, &timeline, from == i64::MIN);
            rhythm.give_roles(&mut steps);
            let fresh = &steps[steps.partition_point(|step| step.host_start < visited_until)..];
            if !visit_all(fresh) || !timeline.is_cut {
                return Ok(Some(rhythm));
            }
            visited_until = fresh.last().map_or(visited_until, |step| step.host_end);
            // Stretches overlap by some steps, so that the next one is cut as this one was.
            match steps.len().checked_sub(3).map(|at| steps[at].start) {
                Some(next) if next > from && !fresh.is_empty() => from = next,
                _ => most = most.saturating_mul(2),
            }
        }
    }
}

impl Excerpt {
    /// Those that the user selected or, by default, the steady ones.
    pub fn chosen_steps(&self, selection: &Selection) -> Vec<&Step> {
        if selection.is_narrowed() {
            let spans = &selection.spans(self.timeline.process).on_device;
            let is_inside =
                |step: &&Step| spans.iter().any(|span| span.0 <= step.start && step.end <= span.1);
            return self
                .steps
                .iter()
                .filter(is_inside)
                .filter(|step| step.role != Role::Paused)
                .collect();
        }
        let mut steady = Vec::from_iter(self.steps.iter().filter(|step| step.role == Role::Steady));
        // The last step is of use only where there are few others.
        let is_of_use = |last: &&Step| {
            last.role == Role::Last
                && steady.len() < 3
                && steady.last().is_none_or(|other| other.kernels == last.kernels)
        };
        let last = self.steps.last().filter(is_of_use);
        steady.extend(last);
        steady
    }
}
