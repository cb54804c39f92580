//! The roofline view: a chart and its table, rows for programs, and the SVG file.

use std::collections::BTreeMap;

use wavetap_base::units::{number, percent};
use wavetap_base::words::counted;
use wavetap_diagnose::Blank;
use wavetap_diagnose::roofline::{Absence, LEVELS, Point, Roofline, svg, title};

use super::labels::heading;
use super::rows::GroupRows;
use super::{Analysis, write};
use crate::Result;
use crate::commands::output::{optional_text, real};
use crate::print::{Format, aligned, visible};

pub fn print(analysis: &Analysis) -> Result<()> {
    let arguments = analysis.arguments;
    let level = LEVELS.into_iter().find(|level| *level == arguments.level).unwrap_or(LEVELS[0]);
    let mut by_model = BTreeMap::<_, Vec<_>>::new();
    for (position, group) in analysis.counted() {
        by_model.entry(group.model).or_default().push((position, group));
    }
    let rooflines =
        by_model.iter().map(|(at, own)| Roofline::of(&analysis.panels[*at], own, level));
    let rooflines: Vec<_> = rooflines.collect();
    check_drawable(analysis, &rooflines)?;
    let names = |at: usize| [analysis.labels.group(at), analysis.profile.groups[at].kernel.clone()];
    analysis.save(|| svg(&rooflines, arguments.top(), &names))?;
    if arguments.format != Format::Table {
        return as_rows(analysis, &rooflines);
    }
    write(&rooflines.iter().map(|one| text(analysis, one)).collect::<Vec<_>>().join("\n"))
}

/// Kernels that do no arithmetic make an empty chart, but a lack of counters makes none.
fn check_drawable(analysis: &Analysis, rooflines: &[Roofline]) -> Result<()> {
    let mut absences = rooflines.iter().flat_map(|roofline| &roofline.absent);
    let is_blank = |(_, absence): &(_, Absence)| matches!(absence, Absence::Blank(_));
    if rooflines.iter().any(|one| !one.points.is_empty()) || !absences.clone().all(is_blank) {
        return Ok(());
    }
    let problem = match absences.next() {
        Some((position, absence @ Absence::Blank(Blank::NotCollected(_)))) => {
            let panel = &analysis.panels[analysis.profile.groups[*position].model];
            let ids = ["flops", &format!("{}_bytes", analysis.arguments.level)];
            let set = panel.set_with(&ids).unwrap_or(ids.join(","));
            format!("{absence}. Record with --counters {set}")
        }
        Some((_, absence)) => absence.to_string(),
        None => "the chosen kernels have no counters".into(),
    };
    Err(format!("cannot draw a roofline: {problem}").into())
}

/// What sets the point's ceiling.
fn roof_name(roofline: &Roofline, point: &Point) -> Option<String> {
    let (_, is_memory) = point.ceiling?;
    Some(title(if is_memory { roofline.level } else { &point.work.kind }))
}

fn text(analysis: &Analysis, roofline: &Roofline) -> String {
    let shown = roofline.points.len().min(analysis.arguments.top());
    let header = ["#", "FLOP/byte", "GFLOP/s", "Of roof", "Roof"].map(String::from).into_iter();
    let mut rows = vec![header.chain([heading(shown, roofline.points.len())]).collect()];
    for (at, point) in roofline.points.iter().enumerate().take(shown) {
        rows.push(vec![
            Roofline::mark(at).into(),
            number(point.intensity),
            number(point.work.rate),
            point.percent_of_ceiling().map_or("-".into(), percent),
            roof_name(roofline, point).unwrap_or("-".into()),
            analysis.labels.group(point.group),
        ]);
    }
    let mut absent = BTreeMap::<String, Vec<usize>>::new();
    for (position, absence) in &roofline.absent {
        absent.entry(absence.to_string()).or_default().push(*position);
    }
    let absent = absent.iter().map(|(reason, positions)| {
        let others = counted(positions.len() - 1, "other");
        let others = if positions.len() > 1 { format!(" and {others}") } else { String::new() };
        let line = format!("Not shown: {}{others}: {reason}.", analysis.labels.group(positions[0]));
        format!("{}\n", visible(&line))
    });
    format!(
        "Roofline of {}, by bytes of {}\n\n{}\n{}{}",
        visible(&roofline.device),
        title(roofline.level),
        roofline.chart(shown),
        if shown > 0 { aligned(&rows, |column| column < 4) } else { String::new() },
        absent.collect::<String>()
    )
}

fn as_rows(analysis: &Analysis, rooflines: &[Roofline]) -> Result<()> {
    let columns = ["flop_per_byte", "gflop_per_second", "ceiling", "roof", "note"];
    let (mut rows, groups) = (GroupRows::start(analysis, &columns)?, &analysis.profile.groups);
    let mut add = |position: usize, numbers: [Option<f64>; 3], texts: [Option<String>; 2]| {
        let texts = texts.each_ref().map(|text| optional_text(text.as_deref()));
        rows.add(&groups[position], &[&numbers.map(real)[..], &texts].concat())
    };
    for roofline in rooflines {
        for point in &roofline.points {
            let numbers = [Some(point.intensity), Some(point.work.rate), point.ceiling.unzip().0];
            add(point.group, numbers, [roof_name(roofline, point), None])?;
        }
        for (position, absence) in &roofline.absent {
            add(*position, [None; 3], [None, Some(absence.to_string())])?;
        }
    }
    rows.finish()
}
