//! Each process's steps as `wavetap steps` lists them, and one step as `summary --steps` explains it.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::thread;

use serde_json::{Value, json};
use wavetap_base::threads::joined;
use wavetap_model::steps::{Finder, Step};
use wavetap_model::{Census, Model};
use wavetap_store::{Recording, Selection, Spans};
use wavetap_summary::Summary;
use wavetap_summary::collectives::is_collective;

use crate::index::tree::Part;
use crate::index::{Index, Kind};
use crate::lazy::{Lazy, LazyMap};
use crate::{Error, Result, Viewer};

/// Of a process. They are the ones around the typical step.
pub const MOST_STEPS: usize = 2000;
/// Of a step's idle time. They are the longest.
const MOST_STRETCHES: usize = 2000;

struct Listed {
    steps: Vec<(u64, Step)>,
    is_cut: bool,
}

/// Numbering a process's steps takes a pass over its events, so that is done once, when it is first asked for.
#[derive(Default)]
pub struct Found {
    basis: Lazy<(Model, Census)>,
    by_process: LazyMap<i64, Listed>,
}

/// Leaves the processor to pans and zooms, which the user makes meanwhile.
fn in_background<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        joined(scope.spawn(|| {
            // On Linux this applies to the calling thread alone.
            let _ = rustix::process::nice(10);
            work()
        }))
    })
}

fn basis(viewer: &Viewer) -> Result<&(Model, Census)> {
    let recording = &viewer.recording;
    let read = || Ok::<_, Error>((Model::of(&recording.whole())?, Census::of(recording)?));
    viewer.steps.basis.get(read)
}

fn list(viewer: &Viewer, process: i64) -> Result<Listed> {
    let (recording, (model, census)) = (&viewer.recording, basis(viewer)?);
    let typical_start = viewer.index.typical_step.map_or(i64::MIN, |(start, _)| start);
    let (mut steps, mut is_cut) = (VecDeque::<(u64, Step)>::new(), false);
    Finder::new(recording, model, census)?.each_step(process, |number, step| {
        if !recording.selection().has_work(process, step.start) {
            return true;
        }
        if steps.len() == MOST_STEPS {
            is_cut = true;
            if steps[MOST_STEPS / 2].1.start >= typical_start {
                return false;
            }
            steps.pop_front();
        }
        steps.push_back((number, step.clone()));
        true
    })?;
    Ok(Listed { steps: steps.into(), is_cut })
}

fn with_listed<T>(
    viewer: &Viewer,
    process: i64,
    read: impl FnOnce(&Listed) -> Result<T>,
) -> Result<T> {
    read(viewer.steps.by_process.at(process).get(|| in_background(|| list(viewer, process)))?)
}

/// The time of the collectives that start in each step. `None` unless every kernel was timed.
fn in_collectives(index: &Index, process: i64, steps: &[(u64, Step)]) -> Result<Option<Vec<u64>>> {
    if !index.kernel_lanes(process).all(|lane| lane.key.variety.adds_up()) {
        return Ok(None);
    }
    let names = index.table(Kind::Kernels).names.iter();
    let are_collectives = Vec::from_iter(names.map(|name| is_collective(&name.text)));
    let mut totals = vec![0u64; steps.len()];
    let Some(((_, first), (_, last))) = steps.first().zip(steps.last()) else { return Ok(None) };
    for lane in index.kernel_lanes(process).filter(|_| are_collectives.contains(&true)) {
        index.walk(lane, |part| match part {
            Part::Node(node) => node.touches(first.start, last.end),
            Part::Event(event) if are_collectives[event.name as usize] => {
                let at = steps.partition_point(|(_, step)| step.end <= event.start);
                if steps.get(at).is_some_and(|(_, step)| step.start <= event.start) {
                    totals[at] = totals[at].saturating_add(event.length());
                }
                false
            }
            Part::Event(_) => false,
        })?;
    }
    Ok(Some(totals))
}

/// At most `most` steps, around the typical one.
pub fn of(viewer: &Viewer, process: i64, most: usize) -> Result<Value> {
    with_listed(viewer, process, |Listed { steps: all, is_cut }| {
        let typical_start = viewer.index.typical_step.map_or(i64::MIN, |(start, _)| start);
        let middle = all.partition_point(|(_, step)| step.start < typical_start);
        let first = middle.saturating_sub(most / 2).min(all.len().saturating_sub(most));
        let steps = &all[first..all.len().min(first + most)];
        let collectives = in_background(|| in_collectives(&viewer.index, process, steps))?;
        let described = steps.iter().enumerate().map(|(at, (number, step))| {
            json!({
                "number": number,
                "start": step.start,
                "end": step.end,
                "role": step.role.word(),
                "kernels": step.kernels,
                "compute_ns": collectives.as_ref().map(|ns| step.kernel_ns.saturating_sub(ns[at])),
            })
        });
        Ok(
            json!({ "steps": Value::from_iter(described), "is_cut": *is_cut || steps.len() < all.len() }),
        )
    })
}

/// The run that a process's kernels were recorded in, as if the folder held it alone.
fn own_run(viewer: &Viewer, process: i64) -> Result<Option<Recording>> {
    let (index, mut row) = (&viewer.index, None);
    if let Some(lane) = index.kernel_lanes(process).next() {
        index.walk(lane, |part| {
            if let Part::Event(event) = part {
                row = Some(event.row);
            }
            row.is_none()
        })?;
    }
    let run = row.and_then(|row| index.table(Kind::Kernels).run_of(row));
    Ok(run.map(|(run, _)| Recording::open_run(viewer.recording.root(), run)).transpose()?)
}

/// Null for a process that stands for neither its job nor its own run, since a summary explains only those.
pub fn parts(viewer: &Viewer, process: i64, number: u64) -> Result<Value> {
    let step = with_listed(viewer, process, |listed| {
        let step =
            listed.steps.iter().find(|(own, _)| *own == number).map(|(_, step)| step.clone());
        step.ok_or_else(|| Error::Request(format!("this process has no step {number}")))
    })?;
    let spans = Spans {
        on_host: vec![(step.host_start, step.host_end)],
        on_device: vec![(step.start, step.end)],
    };
    let selection = Selection {
        label: Some(format!("step {number}")),
        by_process: [(process, spans)].into(),
        step_range: viewer.recording.selection().step_range.clone(),
        ..Selection::default()
    };
    let summary = if viewer.index.summary["steady"]["process"] == process {
        in_background(|| Summary::of(&viewer.recording.with_selection(selection)))?
    } else if let Some(run) = own_run(viewer, process)? {
        in_background(|| Summary::of_own_run(&run.with_selection(selection)))?
    } else {
        return Ok(Value::Null);
    };
    let steady = summary.verdict.steady.filter(|steady| steady.process == process);
    let Some(mut steady) = steady else { return Ok(Value::Null) };
    steady.by_kernel.clear();
    let mut stretches = std::mem::take(&mut steady.idle_stretches);
    stretches.sort_by_key(|stretch| Reverse(stretch.ns()));
    stretches.truncate(MOST_STRETCHES);
    stretches.sort_by_key(|stretch| stretch.span);
    let mut parts = json!(steady);
    parts["stretches"] = Value::from_iter(
        stretches
            .iter()
            .map(|one| json!({ "start": one.span.0, "end": one.span.1, "cause": one.cause })),
    );
    Ok(parts)
}
