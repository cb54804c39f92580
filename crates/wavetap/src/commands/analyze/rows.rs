//! The views that are plain rows, for programs.

use wavetap_diagnose::profile::Group;
use wavetap_diagnose::{ALWAYS_SHOWN, Diagnosis, Limiter};
use wavetap_store::{RowSink, Value};

use super::Analysis;
use crate::Result;
use crate::commands::output::{integer, optional_text, real};
use crate::print::rows::{Printer, text};

/// What tells one group from another, and its size.
const GROUP_COLUMNS: [&str; 7] =
    ["launches", "total_ns", "device", "process", "dispatch_id", "blocks", "block_threads"];

/// Rows that begin with a group's kernel, and end with the rest of what identifies the group.
pub struct GroupRows {
    printer: Printer,
    devices: Vec<String>,
}

impl GroupRows {
    pub fn start(analysis: &Analysis, columns: &[&str]) -> Result<Self> {
        let mut printer = Printer::new(analysis.arguments.format);
        printer.header(&[&["kernel"], columns, &GROUP_COLUMNS].concat())?;
        let devices = analysis.profile.models.iter().map(|model| model.title()).collect();
        Ok(Self { printer, devices })
    }

    pub fn add(&mut self, group: &Group, cells: &[Value]) -> Result<()> {
        let ((process, id), (blocks, threads)) = (group.dispatch.unzip(), group.shape.unzip());
        let total_ns = group.total_ns.and_then(|ns| ns.try_into().ok());
        let size = [Some(group.launches as i64), total_ns].map(integer);
        let (device, which) = (&self.devices[group.model], [process, id, blocks, threads]);
        let row = [&[text(&group.kernel)], cells, &size, &[text(device)], &which.map(integer)];
        Ok(self.printer.row(&row.concat())?)
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.printer.finish()?)
    }
}

pub fn values(analysis: &Analysis) -> Result<()> {
    let columns = ["metric", "value", "unit", "peak", "note", "limiter", "dispatches"];
    let mut rows = GroupRows::start(analysis, &columns)?;
    let names = &analysis.arguments.show;
    let gauges = analysis.gauges(names);
    for group in &analysis.profile.groups {
        let limiter = Limiter::of(&analysis.panels[group.model], group);
        // Hundreds of blanks would say no more than the first few.
        let is_brief = limiter == Limiter::NoCounters && names.is_empty();
        let most = if is_brief { ALWAYS_SHOWN.len() } else { usize::MAX };
        for gauge in gauges[group.model].iter().take(most) {
            let reading = gauge.read(group);
            let note = reading.note();
            let cells = [
                text(&gauge.metric.id),
                real(reading.value.ok()),
                text(&gauge.metric.unit),
                real(reading.peak),
                optional_text(note.as_deref()),
                text(limiter.word()),
                Value::Integer(reading.dispatches as i64),
            ];
            rows.add(group, &cells)?;
        }
    }
    rows.finish()
}

pub fn diagnoses(analysis: &Analysis) -> Result<()> {
    let mut rows = GroupRows::start(analysis, &["limiter", "evidence", "advice"])?;
    for group in &analysis.profile.groups {
        let Diagnosis { limiter, mut evidence, mut advice, lacking, .. } =
            Diagnosis::of(&analysis.panels[group.model], group);
        evidence.extend(analysis.citations(group));
        advice.extend(lacking.map(|lacking| lacking.to_string()));
        rows.add(group, &[limiter.word(), &evidence.join("; "), &advice.join("; ")].map(text))?;
    }
    rows.finish()
}

pub fn unmatched(analysis: &Analysis) -> Result<()> {
    let mut printer = Printer::new(analysis.arguments.format);
    printer.header(&["process", "dispatch_id", "pass", "reason", "kernel"])?;
    for one in &analysis.profile.unmatched {
        let (process, id) = one.dispatch.unzip();
        let [process, id, pass] = [process, id, Some(one.pass)].map(integer);
        printer.row(&[process, id, pass, text(&one.reason), text(&one.kernel)])?;
    }
    Ok(printer.finish()?)
}
