//! Where a metric's value comes from, or why it has none.

use std::collections::BTreeSet;

use wavetap_base::units::number;
use wavetap_base::words::counted;
use wavetap_diagnose::profile::Group;
use wavetap_diagnose::{Blank, Gauge};

use super::rows::GroupRows;
use super::{Analysis, write};
use crate::Result;
use crate::commands::output::{integer, optional_text, real};
use crate::print::rows::text;
use crate::print::{Format, aligned, visible};

pub fn print(analysis: &Analysis, name: &str) -> Result<()> {
    let per = analysis.arguments.per();
    let gauges: Vec<_> = analysis.panels.iter().map(|panel| panel.gauge(name, per)).collect();
    if analysis.arguments.format != Format::Table {
        return as_rows(analysis, &gauges);
    }
    let shown = analysis.leading();
    let mut parts = Vec::new();
    for model in BTreeSet::from_iter(shown.iter().map(|(_, group)| group.model)) {
        let groups: Vec<_> = shown.iter().filter(|(_, group)| group.model == model).collect();
        parts.push(definition(&gauges[model], &analysis.profile.models[model].title()));
        parts
            .extend(groups.iter().map(|(at, group)| working(analysis, &gauges[model], *at, group)));
    }
    parts.extend(Some(analysis.others(shown.len())).filter(|line| !line.is_empty()));
    write(&parts.join("\n"))
}

fn definition(gauge: &Gauge, device: &str) -> String {
    let metric = &gauge.metric;
    let unit = if metric.unit.is_empty() { String::new() } else { format!(" ({})", metric.unit) };
    let mut lines = vec![format!("{}{unit} on {device}", metric.id)];
    lines.extend(Some(metric.description.clone()).filter(|text| !text.is_empty()));
    let constants = gauge.constants();
    let is_replaced =
        |name: &str| name.strip_prefix('$').is_some_and(|name| constants.contains_key(name));
    let written = metric.written.iter().filter(|(name, _)| !is_replaced(name));
    lines.extend(written.map(|(name, formula)| format!("  {name} = {formula}")));
    lines.extend(
        constants.iter().map(|(name, value)| format!("  ${name} = {value} on this device")),
    );
    let missing = gauge.missing_counters();
    if !missing.is_empty() {
        lines.push(format!("Not collected: {}", missing.join(", ")));
        lines.push(format!("Collect it with `wavetap record --counters {}`.", metric.id));
    }
    lines.iter().map(|line| format!("{}\n", visible(line))).collect()
}

fn working(analysis: &Analysis, gauge: &Gauge, position: usize, group: &Group) -> String {
    let reading = gauge.read(group);
    let result = match &reading.value {
        Ok(value) => {
            let of = counted(reading.dispatches, "dispatch");
            let note = reading.note().unwrap_or(format!("from {of}"));
            format!("{} {} ({note})", number(*value), gauge.metric.unit)
        }
        Err(blank) => format!("blank, because {blank}"),
    };
    let sources = gauge.sources(group).into_iter().map(|source| {
        let pass = source.pass.map_or("the launch".into(), |pass| {
            let file = analysis.profile.pass_files.get(&pass).map(|file| format!(" ({file})"));
            format!("pass {pass}{}", file.unwrap_or_default())
        });
        vec![format!("  {}", source.name), source.mean.map_or("-".into(), number), pass]
    });
    let is_uncounted = matches!(reading.value, Err(Blank::NoCounters(_)));
    let sources: Vec<_> = sources.filter(|_| !is_uncounted).collect();
    let line = format!("{}: {result}", analysis.labels.group(position));
    format!("{}\n{}", visible(&line), aligned(&sources, |column| column == 1))
}

/// A row for the metric, and then one for each input and constant.
fn as_rows(analysis: &Analysis, gauges: &[Gauge]) -> Result<()> {
    let columns = ["metric", "value", "unit", "role", "pass", "formula", "note"];
    let mut rows = GroupRows::start(analysis, &columns)?;
    for group in &analysis.profile.groups {
        let gauge = &gauges[group.model];
        let (metric, reading) = (&gauge.metric, gauge.read(group));
        let mut add = |name: &str, value, role, pass, [unit, formula, note]: [Option<&str>; 3]| {
            let [unit, formula, note] = [unit, formula, note].map(optional_text);
            rows.add(
                group,
                &[text(name), real(value), unit, text(role), integer(pass), formula, note],
            )
        };
        let (formula, note) = (metric.written.first().map(|(_, text)| &**text), reading.note());
        let texts = [Some(&*metric.unit), formula, note.as_deref()];
        add(&metric.id, reading.value.ok(), "metric", None, texts)?;
        for source in gauge.sources(group) {
            add(&source.name, source.mean, "input", source.pass, [None; 3])?;
        }
        for (name, value) in gauge.constants() {
            add(&name, Some(value), "constant", None, [None; 3])?;
        }
    }
    rows.finish()
}
