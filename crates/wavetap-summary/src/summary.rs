//! Where the time went. Field names are the keys of `summary --format json`, and so are stable.

use std::cmp::Reverse;

use serde::Serialize;
use wavetap_base::threads::joined;
use wavetap_model::{ByName, Caveat, CaveatKind, Census, Loss, Model, Note, Timings, Unfinished};
use wavetap_store::schema::TransferKind;
use wavetap_store::{Recording, Result, Run};

use crate::device_time::Work;
use crate::durations::{Durations, Statistics};
use crate::light::{Light, Sampling};
use crate::ranks::{self, Job};
use crate::sampled::Sampled;
use crate::totals::{Events, Totals};
use crate::verdict::Verdict;

const GAPS: usize = 10;

#[derive(Serialize, Debug)]
pub struct Summary {
    pub command: String,
    /// Made from other tools' files, which `command` names.
    pub imported: bool,
    pub runs: usize,
    /// Runs that are still going, or whose collector was killed.
    pub runs_cut_short: usize,
    /// Of the first run that failed, or else of the first.
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub start_ns: i64,
    /// For an import, from its first record to its last. Null if it has no start times.
    pub wall_ns: Option<u64>,
    /// The part of that in which some process was captured. Null unless any was paused or discarded.
    pub captured_ns: Option<u64>,
    pub processes: u64,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub devices: Vec<DeviceUse>,
    /// This list and those below are longest first.
    pub kernels: Vec<Timed>,
    pub timings: Timings,
    pub copies: Vec<Copies>,
    pub calls: Vec<Timed>,
    pub ranges: Vec<Range>,
    pub marks: u64,
    pub gaps: Vec<IdleGap>,
    pub sampled: Sampled,
    pub unfinished: Vec<Unfinished>,
    pub losses: Vec<Loss>,
    pub waited_ns: u64,
    pub notes: Vec<Note>,
    #[serde(flatten)]
    pub job: Job,
    /// Where several runs share the recording, why some of their files could not be read.
    pub damaged: Vec<String>,
    /// Show these wherever the figures are shown.
    pub caveats: Vec<Caveat>,
    /// See `Model::is_whole`.
    #[serde(skip)]
    pub is_whole: bool,
}

#[derive(Serialize, Debug)]
pub struct DeviceUse {
    pub device: i64,
    /// What to call it: its id or, where ranks number devices by a hash, such as `of rank 3`.
    pub label: String,
    pub name: Option<String>,
    /// Time with at least one kernel or copy running. In a light recording, the estimated sum of their times.
    pub busy_ns: u64,
    pub busy_is_lower_bound: bool,
    /// The rest of the wall time or `captured_ns`. This and the next are null if any work's start is not known.
    pub idle_ns: Option<u64>,
    /// From the start of its first work to the end of its last, less gaps that touch a pause.
    pub active_ns: Option<u64>,
    /// For how long it was watched. Null unless one of its processes was paused or discarded.
    pub captured_ns: Option<u64>,
    /// This and the same below are only in a light recording.
    #[serde(flatten)]
    pub sampling: Option<Sampling>,
}

#[derive(Serialize, Debug)]
pub struct Timed {
    pub name: String,
    #[serde(flatten)]
    pub time: Statistics,
    /// Of the total time in its list.
    pub share_percent: Option<f64>,
    #[serde(flatten)]
    pub sampling: Option<Sampling>,
}

#[derive(Serialize, Debug)]
pub struct Copies {
    pub kind: String,
    #[serde(flatten)]
    pub time: Statistics,
    pub bytes: Option<u64>,
    pub bytes_per_second: Option<u64>,
    #[serde(flatten)]
    pub sampling: Option<Sampling>,
}

#[derive(Serialize, Debug)]
pub struct Range {
    pub name: String,
    /// On the host, of the ranges that ended.
    #[serde(flatten)]
    pub time: Statistics,
    pub unfinished: u64,
    /// Launched inside the range, at any depth.
    pub kernels: u64,
    /// Of those kernels, and of copies likewise.
    pub device_ns: u64,
}

#[derive(Serialize, Debug)]
pub struct IdleGap {
    pub device: i64,
    pub start_ns: i64,
    pub length_ns: u64,
    /// The kernel or kind of copy that came next.
    pub next: String,
}

/// Longest first, and by name among equals.
fn ranked<T, K: Ord>(mut rows: Vec<T>, key: impl Fn(&T) -> (K, &str)) -> Vec<T> {
    rows.sort_by(|a, b| {
        let ((a_time, a_name), (b_time, b_name)) = (key(a), key(b));
        b_time.cmp(&a_time).then(a_name.cmp(b_name))
    });
    rows
}

fn timed(totals: &ByName<Durations>, light: Option<&Light>) -> Vec<Timed> {
    let times: Vec<_> = totals.iter().map(|(name, time)| (name, time.statistics())).collect();
    let whole: f64 = times.iter().filter_map(|(_, time)| time.total_ns).map(|ns| ns as f64).sum();
    let share = |time: Statistics| {
        time.total_ns.filter(|_| whole > 0.0).map(|ns| (ns as f64 / whole * 1e5).round() / 1e3)
    };
    let rows = times.into_iter().map(|(name, time)| Timed {
        name: name.to_string(),
        time,
        share_percent: share(time),
        sampling: light.and_then(|light| light.sampling(true, name)),
    });
    ranked(rows.collect(), |row| (row.time.total_ns, &row.name))
}

fn device_use(model: &Model, events: &Events) -> Vec<DeviceUse> {
    let mut labels = ranks::device_labels(model, &events.device_time);
    let each = events.device_time.devices.iter().map(|(&device, time)| {
        let (busy, estimate) =
            (time.busy.cover, events.light.as_ref().map(|light| light.of_device(device)));
        let active_ns = busy.active_ns().filter(|_| !time.lacks_starts || estimate.is_some());
        let wall = model.wall().filter(|_| !time.lacks_starts || estimate.is_some());
        let processes = time.lanes.iter().map(|lane| lane.process);
        // Work runs on after the window in which it was launched.
        let captured_ns = wall
            .and_then(|wall| model.capture.captured_ns(processes, wall))
            .map(|ns| ns.max(active_ns.unwrap_or(0)));
        let seen_ns = captured_ns.or(wall.map(|(start, end)| end.abs_diff(start)));
        DeviceUse {
            device,
            label: labels.remove(&device).unwrap_or_else(|| device.to_string()),
            name: model.device_name(device),
            busy_ns: estimate.map_or(busy.ns, |total| total.ns.round() as u64),
            busy_is_lower_bound: estimate.map_or(busy.is_lower_bound, |total| total.unknown > 0),
            idle_ns: seen_ns.filter(|_| estimate.is_none()).map(|ns| ns.saturating_sub(busy.ns)),
            sampling: estimate.map(Sampling::from),
            active_ns,
            captured_ns,
        }
    });
    each.collect()
}

fn longest_gaps(events: &Events) -> Vec<IdleGap> {
    let devices = events
        .device_time
        .devices
        .iter()
        .filter(|(_, time)| !time.lacks_starts && events.light.is_none());
    let each = devices.flat_map(|(&device, time)| {
        time.busy.gaps.iter().take(GAPS).map(move |gap| {
            let next = match gap.next {
                Work::Compute(group) | Work::Collective(group) => events.names.kernels.name(group),
                Work::Copy(group) => events.names.copies.name(group),
            };
            IdleGap { device, start_ns: gap.start, length_ns: gap.length, next: next.into() }
        })
    });
    let mut gaps: Vec<_> = each.collect();
    gaps.sort_by_key(|gap| Reverse(gap.length_ns));
    gaps.truncate(GAPS);
    gaps
}

fn copies(events: &Events) -> Vec<Copies> {
    let each = events.names.copies.iter().zip(&events.copy_sizes).map(|((kind, time), sizes)| {
        // Mapping may move nothing, so its size over its time is no bandwidth.
        let moved = sizes.bytes.filter(|_| sizes.ns > 0 && kind != TransferKind::Map.word());
        Copies {
            kind: kind.into(),
            time: time.statistics(),
            bytes: sizes.bytes,
            sampling: events.light.as_ref().and_then(|light| light.sampling(false, kind)),
            bytes_per_second: moved.map(|bytes| (bytes as f64 / sizes.ns as f64 * 1e9) as u64),
        }
    });
    ranked(each.collect(), |row| (row.time.total_ns, &row.kind))
}

fn ranges(events: &Events) -> Vec<Range> {
    let each = events.names.ranges.iter().enumerate().map(|(index, (name, durations))| {
        let inside = events.inside.by_range.get(index).copied().unwrap_or_default();
        let all = durations.statistics();
        let total_ns = all.total_ns.or(Some(0));
        Range {
            name: name.into(),
            time: Statistics { count: all.count - durations.untimed, total_ns, ..all },
            unfinished: durations.untimed,
            kernels: inside.kernels,
            device_ns: inside.device_ns,
        }
    });
    // A stack may name a range that is outside the selection.
    let each = each.filter(|row| row.time.count + row.unfinished + row.kernels + row.device_ns > 0);
    ranked(each.collect(), |row| ((row.device_ns, row.time.total_ns), &row.name))
}

/// Completes the ranges' totals in `events`, and finds the steps.
fn conclude(
    recording: &Recording,
    model: &Model,
    events: &mut Events,
    job: &Job,
) -> Result<Verdict> {
    let own_census = std::mem::take(&mut events.census);
    let is_narrowed = recording.selection().is_narrowed();
    let mut census = if is_narrowed { Census::of(recording)? } else { own_census };
    census.fall_back_on_ranges(recording)?;
    if !is_narrowed {
        census.take_estimates(events.names.estimates.clone());
    }
    let whole_model = is_narrowed.then(|| Model::of(&recording.whole())).transpose()?;
    events.add_borrowed(recording, &census)?;
    Verdict::of(recording, whole_model.as_ref().unwrap_or(model), &census, job)
}

impl Summary {
    pub fn of(recording: &Recording) -> Result<Self> {
        Self::read(recording, false)
    }

    /// For a recording that was opened as if it held one run alone.
    pub fn of_own_run(recording: &Recording) -> Result<Self> {
        Self::read(recording, true)
    }

    fn read(recording: &Recording, is_one_of_job: bool) -> Result<Self> {
        let (totals, sampled) = std::thread::scope(|scope| {
            let sampled = scope.spawn(|| Sampled::of(recording));
            (Totals::of(recording), joined(sampled))
        });
        let mut totals = totals?;
        totals.model.is_one_of_job = is_one_of_job;
        let (mut summary, conclusion) = Self::of_totals(totals, Some(recording));
        summary.sampled = sampled?;
        conclusion.map(|()| summary)
    }

    /// Of `run` alone, whatever others share its recording. Steps and advice need its files, as `written`.
    pub fn new(mut totals: Totals, run: &Run, written: Option<&Recording>) -> Self {
        totals.model.runs = [(0, run.clone())].into();
        totals.model.is_one_of_job = true;
        let (mut summary, conclusion) = Self::of_totals(totals, written);
        let unread =
            |error| CaveatKind::Warning.says(format!("Steps could not be read back: {error}."));
        summary.caveats.splice(..0, conclusion.err().map(unread));
        summary
    }

    pub fn device_label(&self, device: i64) -> String {
        let used = self.devices.iter().find(|used| used.device == device);
        used.map_or_else(|| device.to_string(), |used| used.label.clone())
    }

    /// Whether times on the GPU are estimates.
    pub fn is_light(&self) -> bool {
        self.caveats.iter().any(|caveat| caveat.kind == CaveatKind::Estimated)
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Caveat> {
        self.caveats.iter().filter(|caveat| caveat.kind.is_warning())
    }

    /// As one paragraph.
    pub fn caveats_text(&self) -> String {
        Vec::from_iter(self.caveats.iter().map(|caveat| &*caveat.text)).join(" ")
    }

    /// With an error if what needs a second look at the `recording` is missing from it.
    fn of_totals(
        Totals { model, mut events }: Totals,
        recording: Option<&Recording>,
    ) -> (Self, Result<()>) {
        events.device_time.settle(&model.capture);
        let job = Job::of(&model, &events);
        let (verdict, conclusion) =
            match recording.map(|recording| conclude(recording, &model, &mut events, &job)) {
                Some(Err(error)) => (Verdict::default(), Err(error)),
                verdict => (verdict.and_then(Result::ok).unwrap_or_default(), Ok(())),
            };
        let captured_ns = |wall| model.capture.captured_ns(model.capture.paused_processes(), wall);
        let summary = Self {
            verdict,
            command: model.command(),
            imported: model.is_imported(),
            runs: model.run_count(),
            runs_cut_short: model.runs_cut_short(),
            exit_code: model.telling_run().and_then(|run| run.exit_code),
            signal: model.telling_run().and_then(|run| run.signal),
            start_ns: model.start_ns(),
            wall_ns: model.wall().map(|(start, end)| end.abs_diff(start)),
            captured_ns: model.wall().and_then(captured_ns),
            processes: model.process_count(),
            devices: device_use(&model, &events),
            kernels: timed(&events.names.kernels, events.light.as_ref()),
            timings: model.timings,
            copies: copies(&events),
            calls: timed(&events.names.calls, None),
            ranges: ranges(&events),
            marks: events.names.marks,
            gaps: longest_gaps(&events),
            sampled: Sampled::default(),
            unfinished: model.unfinished(),
            losses: model.losses(),
            waited_ns: model.waited_ns,
            job,
            caveats: model
                .caveats()
                .into_iter()
                .chain(events.light.as_ref().and_then(Light::caveat))
                .collect(),
            is_whole: model.is_whole(),
            notes: model.notes,
            damaged: model.damaged.into_values().collect(),
        };
        (summary, conclusion)
    }
}
