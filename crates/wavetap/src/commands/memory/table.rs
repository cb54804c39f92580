//! The findings, for people.

use std::collections::{BTreeSet, HashMap};

use wavetap_base::names;
use wavetap_base::units;
use wavetap_base::words::counted;
use wavetap_memory::{Dispatch, Finding, Model, Report};

use super::Arguments;
use super::context::Context;

const CODE_CHARS: usize = 160;

pub fn lines(arguments: &Arguments, context: &Context, report: &Report) -> Vec<String> {
    let wasteful: Vec<_> = report.findings.iter().filter(|one| one.counts.excess() > 0).collect();
    let shown = &wasteful[..wasteful.len().min(arguments.top as usize)];
    let full = Vec::from_iter(BTreeSet::from_iter(shown.iter().map(|one| one.kernel.as_str())));
    let short: HashMap<_, _> =
        full.iter().copied().zip(names::shorten(&full)).filter(|_| !arguments.full_names).collect();

    let mut lines = context.heading(report.model);
    for (rank, finding) in (1..).zip(shown) {
        let kernel = short.get(finding.kernel.as_str()).unwrap_or(&finding.kernel);
        lines.push(String::new());
        // With no line, the place begins with the function's whole name.
        let place = match finding.place().strip_prefix(&finding.kernel) {
            Some(offset) if finding.line.is_none() => format!("{kernel}{offset}"),
            _ => finding.place(),
        };
        lines.push(format!("{rank}. {place}: {} in {kernel}", access(finding)));
        lines.extend(details(report.model, finding).iter().map(|line| format!("   {line}")));
        let first = (1..).zip(shown).find(|(_, other)| other.remedy == finding.remedy);
        lines.extend(finding.remedy.iter().map(|remedy| match first {
            Some((earlier, _)) if earlier < rank => format!("   Remedy:  As for {earlier}."),
            _ => format!("   Remedy:  {remedy}."),
        }));
    }
    lines.push(String::new());
    if wasteful.len() > shown.len() {
        let more = wasteful.len() - shown.len();
        lines.push(format!(
            "Smaller findings: {}. Raise --top to see them.",
            units::count(more as u64)
        ));
    }
    lines.extend(verdict(report, wasteful.len()));
    lines.extend(context.caveats.iter().map(ToString::to_string));
    lines
}

fn access(finding: &Finding) -> String {
    let special = finding.instructions[0].instruction.as_ref();
    let special =
        special.map_or(String::new(), |name| format!(" ({})", name.word().replace('_', " ")));
    format!("{} {}{special}", finding.space, finding.kind)
}

fn details(model: &Model, finding: &Finding) -> Vec<String> {
    let counts = finding.counts;
    let mut lines = excerpt(finding);
    lines.push(format!(
        "Cost:    {} where {} would do ({:.1}x), over {} in {}",
        counted(counts.used, model.unit(finding.space)),
        units::count(counts.needed),
        counts.used as f64 / counts.needed.max(1) as f64,
        counted(counts.requests, "request"),
        counted(finding.dispatches as u64, "launch"),
    ));
    if let Some(excess) = finding.estimated_excess {
        let wasted = counted(excess, model.unit(finding.space));
        lines.push(format!(
            "In all:  an estimated {wasted} wasted, going by that sample of the blocks"
        ));
    }
    lines.extend(finding.cost_ns.map(|ns| match ns {
        0 => "Time:    no sample shows a warp waiting for it".into(),
        _ => format!("Time:    about {}, over all of the kernel's launches", units::time(ns)),
    }));
    if finding.line.is_none() && finding.instructions.len() > 1 {
        let sites = counted(finding.instructions.len(), "instruction");
        lines.push(format!("Sites:   {sites} with this pattern, of which this is the worst"));
    }
    if let Some(pattern) = &finding.pattern {
        let worst = &finding.instructions[0];
        let width = worst.access_bytes.map(|bytes| format!(" ({bytes}-byte accesses)"));
        lines.push(format!("Pattern: {pattern}{}", width.unwrap_or_default()));
    }
    lines
}

fn excerpt(finding: &Finding) -> Vec<String> {
    let Some(own) = finding.line else { return Vec::new() };
    let near = finding.source.iter().filter(|source| source.line.abs_diff(own) <= 1);
    let width = own.saturating_add(1).to_string().len();
    near.map(|source| {
        let mut text = source.text.trim_end().replace('\t', "    ");
        if let Some((end, _)) = text.char_indices().nth(CODE_CHARS) {
            text.replace_range(end.., "…");
        }
        let mark = if source.line == own { '>' } else { ' ' };
        format!("{mark} {:>width$} | {text}", source.line)
    })
    .collect()
}

/// Only what was seen is called clean.
fn verdict(report: &Report, wasteful: usize) -> Option<String> {
    let clean = report.findings.len() - wasteful;
    let is_whole = report.dispatches.iter().all(Dispatch::is_fully_covered);
    match (wasteful, clean) {
        (0, 0) if is_whole && !report.dispatches.is_empty() => {
            Some("The inspected launches made no memory access.".into())
        }
        (_, 0) => None,
        (0, _) if is_whole => Some("The inspected launches waste nothing.".into()),
        (0, _) => Some("The accesses that were seen waste nothing, but not all were seen.".into()),
        _ => Some(format!("{} showed no waste.", counted(clean as u64, "other site"))),
    }
}
