//! L2, channel by channel: a table for each kernel, or rows for programs.

use wavetap_base::units::number;
use wavetap_counters::catalogue::CHANNELS;
use wavetap_diagnose::profile::Group;
use wavetap_diagnose::{Gauge, Panel, Per};

use super::rows::GroupRows;
use super::{Analysis, write};
use crate::Result;
use crate::commands::output::{integer, optional_text, real};
use crate::print::rows::text;
use crate::print::{Format, aligned, visible};

const IMBALANCE: &str = "channel_imbalance";

/// A metric's id, and its gauge for each channel.
type Column<'a> = (String, Vec<Gauge<'a>>);

fn columns<'a>(panel: &Panel<'a>, per: Per) -> Vec<Column<'a>> {
    let column = |id: String| {
        let gauges = Vec::from_iter(panel.channels(&id).iter().map(|id| panel.gauge(id, per)));
        gauges.iter().any(Gauge::was_collected).then_some((id, gauges))
    };
    panel.model.catalogue.expand(&[CHANNELS]).into_iter().filter_map(column).collect()
}

pub fn print(analysis: &Analysis) -> Result<()> {
    let arguments = analysis.arguments;
    let by_model = Vec::from_iter(analysis.panels.iter().map(|it| columns(it, arguments.per())));
    let groups = analysis.counted().filter(|(_, group)| !by_model[group.model].is_empty());
    let groups = Vec::from_iter(groups);
    if groups.is_empty() {
        let mut models = analysis.profile.models.iter();
        return Err(match models.any(|model| model.catalogue.set(CHANNELS).is_some()) {
            true => format!("L2 was not counted by channel. Record with --counters {CHANNELS}"),
            false => "L2 is counted by channel only on AMD's Instinct GPUs".into(),
        }
        .into());
    }
    if arguments.format != Format::Table {
        return as_rows(analysis, &groups, &by_model);
    }
    let shown = groups.iter().take(arguments.top());
    let tables = shown.map(|&(at, group)| table(analysis, at, group, &by_model[group.model]));
    let tables = Vec::from_iter(tables);
    write(&(tables.join("\n") + &analysis.others(tables.len())))
}

fn table(analysis: &Analysis, position: usize, group: &Group, columns: &[Column]) -> String {
    let (label, each) = (analysis.labels.group(position), analysis.arguments.each());
    let mut text = format!("L2's channels under {}, {each}\n", visible(&label));
    text.extend(analysis.panels[group.model].value(IMBALANCE, group).map(|times| {
        format!("The busiest channel gets {} times the mean of the requests.\n", number(times))
    }));
    let channels = columns.iter().map(|(_, gauges)| gauges.len()).max().unwrap_or(0);
    // Two lines of heading and the unit, and then a line for each channel.
    let first = ["", "Channel", ""].map(String::from).into_iter();
    let first = first.chain((0..channels).map(|channel| channel.to_string()));
    let mut rows = Vec::from_iter(first.map(|cell| vec![cell]));
    let (mut idle, mut blank) = (Vec::new(), None);
    for (id, gauges) in columns {
        let value = |channel| gauges.get(channel).and_then(|gauge: &Gauge| gauge.value(group));
        let values = Vec::from_iter((0..channels).map(value));
        let name = visible(id.strip_prefix("channel_").unwrap_or(id)).replace('_', " ");
        if values.iter().flatten().all(|value| *value == 0.0) {
            idle.push(name);
            continue;
        }
        let gap = values.iter().position(Option::is_none);
        blank = blank.or(gap.map(|channel| format!("{id}[{channel}]")));
        let (upper, lower) = name.rsplit_once(' ').unwrap_or(("", &name));
        let heading = [upper, lower, &visible(&gauges[0].metric.unit)].map(String::from);
        let cells = values.into_iter().map(|value| value.map_or("-".into(), number));
        rows.iter_mut().zip(heading.into_iter().chain(cells)).for_each(|(row, it)| row.push(it));
    }
    text += &format!("\n{}", aligned(&rows, |_| true));
    text.extend(
        blank.map(|id| format!("\n- is a blank. --explain '{}' says why.\n", visible(&id))),
    );
    if !idle.is_empty() {
        let note =
            format!("Left out, since they are 0 or blank in every channel: {}.", idle.join(", "));
        text += &format!("\n{}\n", textwrap::fill(&note, super::WIDTH));
    }
    text
}

fn as_rows(
    analysis: &Analysis,
    groups: &[(usize, &Group)],
    by_model: &[Vec<Column>],
) -> Result<()> {
    let mut rows = GroupRows::start(analysis, &["channel", "metric", "value", "unit", "note"])?;
    for (_, group) in groups {
        for (id, gauges) in &by_model[group.model] {
            for (channel, gauge) in (0..).zip(gauges) {
                let reading = gauge.read(group);
                let note = reading.note();
                let cells = [
                    integer(Some(channel)),
                    text(id),
                    real(reading.value.ok()),
                    text(&gauge.metric.unit),
                    optional_text(note.as_deref()),
                ];
                rows.add(group, &cells)?;
            }
        }
    }
    rows.finish()
}
