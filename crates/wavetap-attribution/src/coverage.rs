//! The part of a recording that a report covers.

use std::collections::BTreeMap;

use wavetap_base::words::counted;
use wavetap_model::steps::{Finder, Role, Step};
use wavetap_model::{Census, Model};
use wavetap_store::{Recording, Result, Selection, Span, Spans};

pub struct Coverage {
    /// Its scans give only the covered rows.
    pub recording: Recording,
    /// Such as `28 steady steps`.
    pub words: String,
    /// How many steps of the main process it is, where wavetap chose them.
    pub steps: Option<u64>,
}

/// Whether something that a process began on the host at this time is selected.
pub fn has_host_time(selection: &Selection, process: i64, time: i64) -> bool {
    let spans = &selection.spans(process).on_host;
    let last = spans[..spans.partition_point(|span| span.0 <= time)].last();
    !selection.is_narrowed() || last.is_some_and(|span| time < span.1)
}

fn extend(spans: &mut Vec<Span>, next: Span) {
    match spans.last_mut() {
        Some(last) if last.1 >= next.0 => last.1 = last.1.max(next.1),
        _ => spans.push(next),
    }
}

impl Coverage {
    /// What the user selected, or else everything.
    pub fn as_selected(recording: &Recording) -> Self {
        let words = recording.selection().label.clone().unwrap_or("the whole run".into());
        Self { recording: recording.clone(), words, steps: None }
    }

    /// The steady steps, as in the summary, if there are any and the user selected nothing.
    pub fn steady(recording: &Recording, model: &Model, census: &Census) -> Result<Self> {
        let Some(main) =
            census.main_process(model).filter(|_| !recording.selection().is_narrowed())
        else {
            return Ok(Self::as_selected(recording));
        };
        let finder = Finder::new(recording, model, census)?;
        let (mut by_process, mut steps) = (BTreeMap::<i64, Spans>::new(), 0);
        for process in census.processes() {
            let mut add = |step: &Step| {
                let spans = by_process.entry(process).or_default();
                extend(&mut spans.on_host, (step.host_start, step.host_end));
                extend(&mut spans.on_device, (step.start, step.end));
                steps += u64::from(process == main);
            };
            let excerpt = finder.focus(process)?;
            if excerpt.is_whole {
                excerpt.chosen_steps(recording.selection()).into_iter().for_each(add);
            } else if excerpt.rhythm.is_some() {
                drop(excerpt);
                finder.each_step(process, |_, step| {
                    (step.role == Role::Steady).then(|| add(step));
                    true
                })?;
            }
        }
        if steps == 0 {
            return Ok(Self::as_selected(recording));
        }
        let words = counted(steps, "steady step");
        let selection =
            Selection { label: Some(words.clone()), by_process, ..recording.selection().clone() };
        Ok(Self { recording: recording.with_selection(selection), words, steps: Some(steps) })
    }
}
