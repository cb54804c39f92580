//! The default report: kernels by time, each with its limiter, the evidence and what to try.

use std::collections::{BTreeMap, BTreeSet};

use wavetap_counters::catalogue::DURATION;
use wavetap_diagnose::figures::percent;
use wavetap_diagnose::profile::Group;
use wavetap_diagnose::{ALWAYS_SHOWN, Diagnosis, Limiter};

use super::labels::{amount, heading};
use super::{Analysis, grid};
use crate::print::{aligned, visible};
use crate::units;

const WIDTH: usize = 100;
/// With the five that every device has, these are shown for a kernel that is alone.
const LOADS: [&str; 4] = [DURATION, "compute_throughput", "memory_throughput", "occupancy"];
/// Values that the report has room for, when it has no diagnosis to give.
const MOST_VALUES: usize = 16;

pub fn text(analysis: &Analysis) -> String {
    let shown = analysis.leading();
    let diagnose = |(_, group): &(_, &Group)| Diagnosis::of(&analysis.panels[group.model], group);
    let diagnoses: Vec<_> = shown.iter().map(diagnose).collect();
    let mut parts = vec![headline(analysis), kernels(analysis, &shown, &diagnoses)];
    let names = telling_values(analysis, &shown, &diagnoses);
    parts.extend((!names.is_empty()).then(|| grid::values(analysis, &shown, &names)));
    parts.push([shares(analysis), uncounted(analysis), above_peaks(analysis, &shown)].concat());
    parts.join("\n") + "More: --show SET, --explain METRIC, --roofline, --by dispatch.\n"
}

fn headline(analysis: &Analysis) -> String {
    let (profile, groups) = (analysis.profile, &analysis.profile.groups);
    let models = BTreeSet::from_iter(groups.iter().map(|group| group.model));
    let devices: Vec<_> = models.into_iter().map(|model| profile.models[model].title()).collect();
    let launches = groups.iter().map(|group| group.launches as usize).sum();
    let counted: usize = groups.iter().map(Group::counted_launches).sum();
    let mut facts = vec![amount(launches, "launch", "launches")];
    facts.extend(
        (counted < launches).then(|| format!("{} with counters", units::count(counted as u64))),
    );
    if profile.total_ns() > 0 {
        let caveat =
            if profile.has_counted_times { " (timed under counter collection)" } else { "" };
        facts.push(format!("{} in kernels{caveat}", units::time(profile.total_ns())));
    }
    format!("{}: {}\n", visible(&devices.join(", ")), facts.join(", "))
}

fn share(analysis: &Analysis, ns: u64) -> Option<f64> {
    let all = analysis.profile.total_ns();
    (all > 0).then(|| 100.0 * ns as f64 / all as f64)
}

fn kernels(analysis: &Analysis, shown: &[(usize, &Group)], diagnoses: &[Diagnosis]) -> String {
    let header = ["#", "Total", "Share", "Count", "Limiter"].map(String::from).into_iter();
    let mut rows = vec![header.chain([heading(shown.len(), analysis.counted().count())]).collect()];
    for (at, (&(position, group), diagnosis)) in shown.iter().zip(diagnoses).enumerate() {
        let share = group.total_ns.and_then(|ns| share(analysis, ns));
        rows.push(vec![
            (at + 1).to_string(),
            group.total_ns.map_or("-".into(), units::time),
            share.map_or("-".into(), |share| format!("{share:.1}%")),
            units::count(group.launches),
            diagnosis.limiter.word().into(),
            analysis.labels.group(position),
        ]);
    }
    let table = aligned(&rows, |column| column < 4);
    let mut lines = table.split_inclusive('\n');
    let mut text = lines.next().unwrap_or_default().to_owned();
    for (at, (line, diagnosis)) in lines.zip(diagnoses).enumerate() {
        // What has been said of a longer kernel is not said again.
        let entry = |label, part: fn(&Diagnosis) -> &Vec<String>| match diagnoses[..at]
            .iter()
            .position(|other| part(other) == part(diagnosis))
        {
            _ if part(diagnosis).is_empty() => String::new(),
            Some(earlier) => wrapped(label, &format!("as for {}", earlier + 1)),
            None => wrapped(label, &part(diagnosis).join("; ")),
        };
        text +=
            &[line, &entry("why:", |it| &it.evidence), &entry("try:", |it| &it.advice)].concat();
    }
    text
}

fn wrapped(label: &str, text: &str) -> String {
    let mut lines = vec![format!("     {label}")];
    for word in visible(text).split(' ') {
        if lines[lines.len() - 1].chars().count() + 1 + word.chars().count() > WIDTH {
            lines.push(" ".repeat(5 + label.len()));
        }
        lines.last_mut().into_iter().for_each(|line| *line += &format!(" {word}"));
    }
    lines.join("\n") + "\n"
}

/// Whoever collected too little for a diagnosis wants to see what they did collect.
fn telling_values(
    analysis: &Analysis,
    shown: &[(usize, &Group)],
    diagnoses: &[Diagnosis],
) -> Vec<String> {
    let Some(&(_, first)) = shown.first() else { return Vec::new() };
    let panel = &analysis.panels[first.model];
    let has_value = |id: &String| {
        let gauge = panel.gauge(id, analysis.arguments.per());
        shown.iter().any(|(_, group)| group.model == first.model && gauge.value(group).is_some())
    };
    if diagnoses.iter().all(|diagnosis| diagnosis.limiter == Limiter::Unknown) {
        let mut names = panel.counted();
        names.retain(has_value);
        names.truncate(MOST_VALUES);
        names
    } else {
        let ids = LOADS.into_iter().chain(ALWAYS_SHOWN.map(|(id, _)| id));
        ids.map(String::from).filter(|id| shown.len() == 1 && has_value(id)).collect()
    }
}

fn shares(analysis: &Analysis) -> String {
    let mut times = BTreeMap::<Limiter, u64>::new();
    for (_, group) in analysis.counted() {
        let time = times.entry(Limiter::of(&analysis.panels[group.model], group)).or_default();
        *time = time.saturating_add(group.total_ns.unwrap_or(0));
    }
    let mut times = Vec::from_iter(times);
    times.sort_by_key(|(_, ns)| std::cmp::Reverse(*ns));
    let shares = times.iter().filter_map(|(limiter, ns)| {
        Some(format!("{} {}", limiter.word(), percent(share(analysis, *ns)?)))
    });
    match shares.collect::<Vec<_>>() {
        shares if shares.len() > 1 => format!("Kernel time by limiter: {}.\n", shares.join(", ")),
        _ => String::new(),
    }
}

fn uncounted(analysis: &Analysis) -> String {
    let groups = analysis.profile.groups.iter().enumerate();
    let groups: Vec<_> = groups.filter(|(_, group)| group.counted_launches() == 0).collect();
    let Some((longest, _)) = groups.first().filter(|_| analysis.counted().next().is_some()) else {
        return String::new();
    };
    let ns = groups.iter().filter_map(|(_, group)| group.total_ns).fold(0, u64::saturating_add);
    format!(
        "{} no counters{}; the longest is {}.\n",
        amount(groups.len(), "kernel has", "kernels have"),
        share(analysis, ns).map_or(String::new(), |of| format!(" ({} of the time)", percent(of))),
        visible(&analysis.labels.group(*longest))
    )
}

fn above_peaks(analysis: &Analysis, shown: &[(usize, &Group)]) -> String {
    const NAMED: usize = 4;
    let mut ids = BTreeSet::new();
    for (_, group) in shown {
        let gauges = analysis.panels[group.model].gauges();
        let above = gauges.filter(|gauge| gauge.metric.peak.is_some());
        let above = above.filter(|gauge| gauge.read(group).is_above_peak());
        ids.extend(above.map(|gauge| &*gauge.metric.id));
    }
    let named: Vec<_> = ids.iter().copied().take(NAMED).collect();
    let more = ids.len().checked_sub(NAMED + 1).map(|more| format!(" and {} more", more + 1));
    match ids.is_empty() {
        true => String::new(),
        false => format!(
            "Above the hardware's peak, so not to be trusted: {}{}. See --explain.\n",
            visible(&named.join(", ")),
            more.unwrap_or_default()
        ),
    }
}
