//! The step on which the timeline opens. Finding it takes a pass over the kernels, so the index keeps it.

use wavetap_model::steps::Finder;
use wavetap_model::{Census, Model};
use wavetap_store::{Recording, Result, Span};
use wavetap_summary::Summary;

/// Of the steps that the summary's means are over, the first of median length.
pub fn step(recording: &Recording, summary: &Summary) -> Result<Option<Span>> {
    let Some(steady) = &summary.verdict.steady else { return Ok(None) };
    let (model, census) = (Model::of(&recording.whole())?, Census::of(recording)?);
    let excerpt = Finder::new(recording, &model, &census)?.focus(steady.process)?;
    let steps = excerpt.chosen_steps(recording.selection());
    let typical = steps.into_iter().min_by_key(|step| step.ns().abs_diff(steady.median_ns));
    Ok(typical.map(|step| (step.start, step.end)))
}
