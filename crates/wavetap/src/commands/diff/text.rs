//! The comparison as about one screen of text.

use std::collections::HashMap;
use std::path::Path;

use wavetap_base::names::{self, NAME_CHARS};
use wavetap_base::units;
use wavetap_base::words::counted;
use wavetap_diff::{Basis, Caveat, CaveatKind, Change, Diff, Presence, Side, Time};

use super::findings;
use crate::print::{aligned, visible};

pub struct Layout<'a> {
    pub diff: &'a Diff,
    pub top: usize,
    full_names: bool,
    short_names: HashMap<&'a str, String>,
}

pub fn signed_percent(percent: f64) -> String {
    match percent.abs() {
        0.0 => "0%".into(),
        ..99.95 => format!("{percent:+.1}%"),
        _ => format!("{percent:+.0}%"),
    }
}

pub fn or_dash<T>(value: Option<T>, format: impl Fn(T) -> String) -> String {
    value.map_or("-".into(), format)
}

pub fn total(time: Option<Time>) -> String {
    or_dash(time, |time| {
        let about = if time.estimated > 0 { "≈ " } else { "" };
        time.total_ns.map_or("unknown".into(), |ns| format!("{about}{}", units::time(ns)))
    })
}

fn has_unlike_counts(change: &Change) -> bool {
    change.a.zip(change.b).is_some_and(|(a, b)| a.count != b.count)
}

pub fn counts(change: &Change) -> String {
    let shown = [change.a.filter(|_| has_unlike_counts(change)), change.b.or(change.a)];
    Vec::from_iter(shown.into_iter().flatten().map(|time| units::count(time.count))).join(" → ")
}

/// Such as `2 new, 1 gone`. Empty if there are none.
pub fn new_and_gone(changes: &[Change]) -> String {
    let counts = [Presence::New, Presence::Gone].into_iter().filter_map(|presence| {
        let count = changes.iter().filter(|change| change.presence == presence).count();
        (count > 0).then(|| format!("{} {}", units::count(count as u64), presence.word()))
    });
    Vec::from_iter(counts).join(", ")
}

pub fn caveat(caveat: &Caveat) -> String {
    let label = if caveat.kind == CaveatKind::Note { "Note" } else { "Warning" };
    format!("{label}: {}", caveat.text)
}

fn figures_of(change: &Change) -> Vec<String> {
    let amount = match (change.presence, change.change_ns) {
        (Presence::New | Presence::Gone, _) => change.presence.word().into(),
        (_, Some(0)) => "0".into(),
        (_, Some(ns)) => {
            format!("{}{}", if ns < 0 { '-' } else { '+' }, units::time(ns.unsigned_abs()))
        }
        (_, None) => "-".into(),
    };
    let exceeds = match change.exceeds_spread {
        Some(true) => "yes",
        Some(false) => "no",
        None if change.change_ns.is_none() => "-",
        None if change.is_timed_alike() => "too few",
        None => "unlike",
    };
    vec![
        total(change.a),
        total(change.b),
        amount,
        or_dash(change.change_percent, signed_percent),
        or_dash(change.margin_ns, |ns| format!("±{}", units::time(ns))),
        exceeds.into(),
        counts(change),
    ]
}

/// The first row is the header. Columns from `first_text` on are aligned left.
pub fn table(rows: &[Vec<String>], first_text: usize) -> String {
    if rows.len() < 2 {
        return String::new();
    }
    format!("\n{}", aligned(rows, |column| column < first_text))
}

fn times_table(title: String, changes: &[Change], name: impl Fn(&str) -> String) -> String {
    let shows_means = changes.iter().any(has_unlike_counts);
    let mut header =
        ["A", "B", "Change", "By", "Spread", "Exceeds", "Count"].map(String::from).to_vec();
    header.extend(shows_means.then(|| "Mean".into()));
    header.push(title);
    let rows = changes.iter().map(|change| {
        let mut cells = figures_of(change);
        cells.extend(shows_means.then(|| or_dash(change.mean_change_percent, signed_percent)));
        cells.push(name(&change.name));
        cells
    });
    let name_column = header.len() - 1;
    table(&Vec::from_iter([header].into_iter().chain(rows)), name_column)
}

impl<'a> Layout<'a> {
    pub fn new(diff: &'a Diff, top: usize, full_names: bool) -> Self {
        let full: Vec<_> = diff.kernels.iter().map(|kernel| &*kernel.name).collect();
        let short_names = full.iter().copied().zip(names::shorten(&full)).filter(|_| !full_names);
        Self { diff, top, full_names, short_names: short_names.collect() }
    }

    pub fn name(&self, name: &str) -> String {
        match self.short_names.get(name) {
            Some(short) => short.clone(),
            None if self.full_names => name.into(),
            None => names::cut_in_middle(name, NAME_CHARS),
        }
    }

    /// What the tables are of: the steady steps, where there are any.
    pub fn shown(&self) -> &'a Diff {
        self.diff.steady.as_deref().unwrap_or(self.diff)
    }

    fn step(&self) -> String {
        let Some(step) = &self.diff.step else { return String::new() };
        let change = or_dash(step.change_percent, signed_percent);
        let spread = match (step.exceeds_spread, step.margin_ns.map(units::time)) {
            (Some(true), Some(margin)) => format!("beyond the spread of ±{margin}"),
            (Some(false), Some(margin)) => format!("within the spread of ±{margin}"),
            _ => "from too few steps to have a spread".into(),
        };
        format!(
            "\nA step takes {} in A and {} in B: {change}, {spread}.\nThe tables are totals over {} of each. \
             --whole compares the whole runs.\n",
            units::time(step.a_ns),
            units::time(step.b_ns),
            counted(step.a_steps.min(step.b_steps), "step"),
        )
    }

    pub fn text(&self, paths: [&Path; 2]) -> String {
        let (diff, few) = (self.shown(), self.top.div_ceil(2));
        let by_operator = diff.matching.basis == Basis::Operators;
        let mut totals = vec![diff.kernel_time.clone(), diff.copy_time.clone()];
        totals.retain(|total| total.presence != Presence::Neither);
        let operators = if by_operator { &diff.operators[..] } else { &[] };
        // Steady steps are as many on each side, however unlike the runs' lengths are.
        let holds =
            |own: &&Caveat| own.kind != CaveatKind::UnlikeWork || self.diff.steady.is_none();
        let notes = self
            .reading_notes()
            .into_iter()
            .chain(self.diff.caveats.iter().filter(holds).map(caveat));
        let notes: String = notes.map(|line| format!("{}\n", visible(&line))).collect();
        [
            headline("A", paths[0], &self.diff.a),
            headline("B", paths[1], &self.diff.b),
            self.step(),
            times_table("Total".into(), &totals, str::to_owned),
            self.times("Operator", operators, self.top),
            self.times("Kernel", &diff.kernels, self.top),
            self.times("Copy", &diff.copies, few),
            self.times("Range's GPU time", &diff.ranges_on_device, few),
            self.times("Range's host time", &diff.ranges, few),
            findings::metrics(self, few),
            findings::memory(self),
            if notes.is_empty() { notes } else { format!("\n{notes}") },
        ]
        .concat()
    }

    fn times(&self, noun: &str, changes: &[Change], most: usize) -> String {
        let shown = &changes[..most.min(changes.len())];
        let all = units::count(changes.len() as u64);
        let title = match new_and_gone(changes) {
            _ if shown.len() == changes.len() => noun.into(),
            unmatched if unmatched.is_empty() => format!("{noun} (top {most} of {all})"),
            unmatched => format!("{noun} (top {most} of {all}; {unmatched})"),
        };
        times_table(title, shown, |name| self.name(name))
    }

    fn reading_notes(&self) -> Vec<String> {
        let (diff, matching) = (self.shown(), &self.shown().matching);
        let mut lines = Vec::new();
        if matching.basis == Basis::Operators {
            lines.push(format!(
                "The kernels that are in both recordings account for only {} of the time. So work is matched by operator, meaning the innermost range that is in both, which accounts for {}.",
                or_dash(matching.kernels_percent, units::percent),
                or_dash(matching.operators_percent, units::percent)
            ));
        }
        if diff.kernels.is_empty() && diff.copies.is_empty() && diff.ranges.is_empty() {
            lines.push("Neither recording has kernels, copies or ranges to compare.".into());
        }
        lines
    }
}

fn headline(label: &str, path: &Path, side: &Side) -> String {
    let span = if side.imported { "from first to last event" } else { "wall" };
    let mut facts = Vec::from_iter(side.wall_ns.map(|ns| format!("{} {span}", units::time(ns))));
    facts.extend(side.devices.iter().cloned());
    let facts = if facts.is_empty() { String::new() } else { format!(" ({})", facts.join(", ")) };
    format!("{}\n", visible(&format!("{label}: {}{facts}", path.display())))
}
