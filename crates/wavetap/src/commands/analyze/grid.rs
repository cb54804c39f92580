//! Metrics' values as a table for people.

use wavetap_base::units::{number, percent};
use wavetap_diagnose::profile::Group;
use wavetap_diagnose::{Blank, Reading};

use super::Analysis;
use super::labels::heading;
use crate::print::{aligned, visible};

/// Up to this many metrics are columns. More are rows.
const MOST_METRIC_COLUMNS: usize = 4;
const MOST_REASONS: usize = 8;
const NAMED_IN_A_REASON: usize = 3;

/// One metric, with a reading for each group that is shown.
struct Line {
    id: String,
    unit: String,
    readings: Vec<Reading>,
}

fn lines(analysis: &Analysis, shown: &[(usize, &Group)], names: &[String]) -> Vec<Line> {
    let (gauges, mut lines) = (analysis.gauges(names), Vec::<Line>::new());
    for (at, (_, group)) in shown.iter().enumerate() {
        for gauge in &gauges[group.model] {
            let (id, unit) = (gauge.metric.id.clone(), gauge.metric.unit.clone());
            let known = lines.iter().position(|line| line.id == id && line.unit == unit);
            let known = known.unwrap_or_else(|| {
                let readings = shown.iter().map(|_| Reading::blank(Blank::Undefined)).collect();
                lines.push(Line { id, unit, readings });
                lines.len() - 1
            });
            lines[known].readings[at] = gauge.read(group);
        }
    }
    lines
}

/// The values, with the kernels that they are of.
pub fn text(analysis: &Analysis, shown: &[(usize, &Group)], names: &[String]) -> String {
    let lines = lines(analysis, shown, names);
    let title = heading(shown.len(), analysis.counted().count());
    let label = |at: usize| analysis.labels.group(shown[at].0);
    if shown.len() == 1 {
        return format!("{title}: {}\n\n{}", visible(&label(0)), of_one(&lines));
    }
    if lines.len() > MOST_METRIC_COLUMNS {
        let key = (0..shown.len()).map(|at| vec![(at + 1).to_string(), label(at)]);
        let key: Vec<_> = [vec!["#".into(), title]].into_iter().chain(key).collect();
        return format!("{}\n{}", aligned(&key, |column| column == 0), of_several(&lines));
    }
    let heads = lines.iter().map(|line| match &*line.unit {
        "" => line.id.clone(),
        unit => format!("{} ({unit})", line.id),
    });
    let mut rows = vec![heads.chain([title]).collect::<Vec<_>>()];
    for at in 0..shown.len() {
        rows.push(lines.iter().map(|line| cell(&line.readings[at])).chain([label(at)]).collect());
    }
    aligned(&rows, |column| column < lines.len()) + &footnotes(&lines)
}

/// The values of kernels that have just been listed.
pub fn values(analysis: &Analysis, shown: &[(usize, &Group)], names: &[String]) -> String {
    let lines = lines(analysis, shown, names);
    if shown.len() == 1 { of_one(&lines) } else { of_several(&lines) }
}

fn of_one(lines: &[Line]) -> String {
    let mut rows =
        vec![["Metric", "Value", "Unit", "Peak", "Of peak", ""].map(String::from).into()];
    for Line { id, unit, readings } in lines {
        let reading = &readings[0];
        let (value, peak) = (reading.value.clone().ok(), reading.peak.filter(|_| unit != "%"));
        let of_peak = value.zip(peak).map(|(value, peak)| percent(100.0 * value / peak));
        rows.push(vec![
            id.clone(),
            value.map_or("-".into(), number),
            unit.clone(),
            peak.map(number).unwrap_or_default(),
            of_peak.unwrap_or_default(),
            reading.note().unwrap_or_default(),
        ]);
    }
    aligned(&rows, |column| matches!(column, 1 | 3 | 4))
}

fn of_several(lines: &[Line]) -> String {
    let groups = lines.first().map_or(0, |line| line.readings.len());
    let numbers = (1..=groups).map(|number| format!("#{number}"));
    let mut rows =
        vec![["Metric".into()].into_iter().chain(numbers).chain(["Unit".into()]).collect()];
    for Line { id, unit, readings } in lines {
        let cells = readings.iter().map(cell);
        rows.push([id.clone()].into_iter().chain(cells).chain([unit.clone()]).collect());
    }
    aligned(&rows, |column| (1..=groups).contains(&column)) + &footnotes(lines)
}

fn cell(reading: &Reading) -> String {
    let Ok(value) = reading.value else { return "-".into() };
    let above = if reading.above_peak().is_some() { "!" } else { "" };
    format!("{above}{}{}", if reading.left_out > 0 { "~" } else { "" }, number(value))
}

fn footnotes(lines: &[Line]) -> String {
    let values = || lines.iter().flat_map(|line| &line.readings).filter(|one| one.value.is_ok());
    let mut notes = Vec::new();
    if values().any(|reading| reading.above_peak().is_some()) {
        notes.push("! above the hardware's peak, so not to be trusted".to_owned());
    }
    if values().any(|reading| reading.left_out > 0) {
        notes.push(
            "~ computed from only those dispatches that have every counter that it needs".into(),
        );
    }
    let mut reasons = Vec::<(&Blank, Vec<&str>)>::new();
    for line in lines {
        let Some(blank) = line.readings.iter().find_map(|one| one.value.as_ref().err()) else {
            continue;
        };
        match reasons.iter_mut().find(|(known, _)| *known == blank) {
            Some((_, ids)) => ids.push(&line.id),
            None => reasons.push((blank, vec![&line.id])),
        }
    }
    for (blank, ids) in reasons.iter().take(MOST_REASONS) {
        let (named, rest) = ids.split_at(ids.len().min(NAMED_IN_A_REASON));
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        notes.push(format!("- {}{more}: {blank}", named.join(", ")));
    }
    if reasons.len() > MOST_REASONS {
        notes.push("- others: see --explain".into());
    }
    let notes: String = notes.iter().map(|note| format!("{}\n", visible(note))).collect();
    if notes.is_empty() { notes } else { format!("\n{notes}") }
}
