//! The memory chart view: a drawing for each kernel, rows for programs, and the SVG file.

use wavetap_counters::catalogue::chart::SET;
use wavetap_diagnose::memory_chart::{MemoryChart, svg};
use wavetap_diagnose::profile::Group;

use super::rows::GroupRows;
use super::{Analysis, write};
use crate::Result;
use crate::commands::output::{optional_text, real};
use crate::print::rows::text;
use crate::print::{Format, visible};

pub fn print(analysis: &Analysis) -> Result<()> {
    let arguments = analysis.arguments;
    let chart =
        |group: &Group| MemoryChart::of(&analysis.panels[group.model], group, arguments.per());
    let drawable = analysis.counted().filter_map(|(position, group)| {
        let heading = format!(
            "Memory chart of {}, {} on {}",
            analysis.labels.group(position),
            arguments.each(),
            analysis.profile.models[group.model].title()
        );
        Some((heading, chart(group))).filter(|(_, chart)| !chart.is_empty())
    });
    let charts: Vec<_> = drawable.take(arguments.top()).collect();
    if charts.is_empty() {
        return Err(format!("cannot draw a memory chart: {}", obstacle(analysis)).into());
    }
    analysis.save(|| svg(&charts))?;
    if arguments.format != Format::Table {
        return as_rows(analysis, chart);
    }
    let drawn = charts.iter().map(|(heading, chart)| {
        let notes =
            String::from_iter(chart.notes().iter().map(|note| format!("{}\n", visible(note))));
        format!("{}\n\n{}\n{notes}", visible(heading), chart.text())
    });
    write(&(Vec::from_iter(drawn).join("\n") + &analysis.others(charts.len())))
}

fn obstacle(analysis: &Analysis) -> String {
    match analysis.counted().next().map(|(_, group)| &analysis.profile.models[group.model]) {
        Some(model) if model.catalogue.chart().is_empty() => {
            format!("wavetap has none for {}. `--show all` has every metric", model.title())
        }
        _ => format!("the chosen kernels have none of its counters. Record with --counters {SET}"),
    }
}

fn as_rows(analysis: &Analysis, chart: impl Fn(&Group) -> MemoryChart) -> Result<()> {
    let columns = ["part", "from", "label", "metric", "value", "unit", "peak", "note"];
    let mut rows = GroupRows::start(analysis, &columns)?;
    for (_, group) in analysis.counted() {
        for part in &chart(group).parts {
            for (link, figure) in part.all_figures() {
                let note = figure.reading.note();
                let cells = [
                    text(&part.title),
                    optional_text(link.and_then(|link| link.from.as_deref())),
                    text(&figure.label),
                    text(&figure.metric.id),
                    real(figure.value()),
                    text(&figure.metric.unit),
                    real(figure.reading.peak),
                    optional_text(note.as_deref()),
                ];
                rows.add(group, &cells)?;
            }
        }
    }
    rows.finish()
}
