//! The default report: kernels by time, each with its limiter, the evidence and what to try.

use std::collections::{BTreeMap, BTreeSet};

use wavetap_base::units;
use wavetap_base::units::{number, percent};
use wavetap_base::words;
use wavetap_base::words::listed;
use wavetap_counters::catalogue::{DURATION, Metric, SPEED_OF_LIGHT};
use wavetap_diagnose::profile::Group;
use wavetap_diagnose::{ALWAYS_SHOWN, Diagnosis, Lacking, Limiter};
use wavetap_model::patterns;

use super::labels::heading;
use super::{Analysis, WIDTH, grid};
use crate::print::{aligned, visible};

const NOTABLE_PERCENT: f64 = 2.0;
const LOADS: [&str; 2] = ["compute_throughput", "memory_throughput"];
/// Values that the report has room for, when it has no diagnosis to give.
const MOST_VALUES: usize = 12;

pub fn text(analysis: &Analysis) -> String {
    let shown = analysis.leading();
    let diagnose = |(_, group): &(_, &Group)| Diagnosis::of(&analysis.panels[group.model], group);
    let diagnoses: Vec<_> = shown.iter().map(diagnose).collect();
    let mut parts = vec![headline(analysis), kernels(analysis, &shown, &diagnoses)];
    parts.extend(slow_ways(analysis));
    let mut names = telling_values(analysis, &shown);
    for id in own_values(analysis, &shown) {
        if !names.contains(&id) {
            names.push(id);
        }
    }
    parts.extend((!names.is_empty()).then(|| grid::values(analysis, &shown, &names)));
    // A withheld diagnosis has named its own figure, and no allowance was made for it.
    let judged = shown.iter().zip(&diagnoses).filter(|(_, diagnosis)| !diagnosis.is_withheld);
    let above = above_peaks(analysis, &Vec::from_iter(judged.map(|(group, _)| *group)));
    parts.push([shares(analysis), uncounted(analysis), above, lacking(&diagnoses)].concat());
    parts.join("\n")
        + "More: --show speed-of-light, --explain METRIC, --roofline, --memory-chart, --by dispatch, --top N.\n"
}

fn headline(analysis: &Analysis) -> String {
    let (profile, groups) = (analysis.profile, &analysis.profile.groups);
    let models = BTreeSet::from_iter(groups.iter().map(|group| group.model));
    let devices: Vec<_> = models.into_iter().map(|model| profile.models[model].title()).collect();
    let launches = groups.iter().map(|group| group.launches as usize).sum();
    let counted: usize = groups.iter().map(Group::counted_launches).sum();
    let mut facts = vec![words::counted(launches, "launch")];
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
            match group.counted_launches() as u64 {
                counted if counted == group.launches || counted == 0 => {
                    units::count(group.launches)
                }
                counted => format!("{} of {}", units::count(counted), units::count(group.launches)),
            },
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
        let citations = analysis.citations(shown[at].1);
        let place = if citations.is_empty() {
            String::new()
        } else {
            wrapped("   where:", &citations.join("; "))
        };
        text += &[
            line,
            &entry("     why:", |it| &it.evidence),
            &place,
            &entry("     try:", |it| &it.advice),
        ]
        .concat();
    }
    text
}

/// A library's slow way is often spread over several kernels, none of which leads.
fn slow_ways(analysis: &Analysis) -> Option<String> {
    let groups = analysis.profile.groups.iter();
    let found = Vec::from_iter(
        groups.filter_map(|group| Some((patterns::of(&group.kernel)?, group.total_ns?))),
    );
    let lines = patterns::all().iter().filter_map(|pattern| {
        let ns = found
            .iter()
            .filter(|(own, _)| own.id == pattern.id)
            .map(|(_, ns)| *ns)
            .fold(0, u64::saturating_add);
        let share = share(analysis, ns).filter(|&share| share >= NOTABLE_PERCENT)?;
        let kernels = words::plural(2, &pattern.noun);
        Some(wrapped(
            "Also:",
            &format!("{kernels} take {share:.0}% of the kernels' time; {}.", pattern.hint),
        ))
    });
    Some(String::from_iter(lines)).filter(|lines| !lines.is_empty())
}

fn wrapped(label: &str, text: &str) -> String {
    let (first, others) = (format!("{label} "), " ".repeat(label.len() + 1));
    let options = textwrap::Options::new(WIDTH).initial_indent(&first).subsequent_indent(&others);
    textwrap::fill(&visible(text), options.word_splitter(textwrap::WordSplitter::NoHyphenation))
        + "\n"
}

/// Whoever collected too little for a diagnosis wants to see what they did collect.
fn telling_values(analysis: &Analysis, shown: &[(usize, &Group)]) -> Vec<String> {
    let Some(&(_, first)) = shown.first() else { return Vec::new() };
    let panel = &analysis.panels[first.model];
    let has_value = |id: &String| {
        let gauge = panel.gauge(id, analysis.arguments.per());
        shown.iter().any(|(_, group)| group.model == first.model && gauge.value(group).is_some())
    };
    let has_loads = |(_, group): &(_, &Group)| {
        LOADS.iter().all(|id| analysis.panels[group.model].value(id, group).is_some())
    };
    if !shown.iter().any(has_loads) {
        let mut names = panel.counted();
        names.retain(has_value);
        names.truncate(MOST_VALUES);
        names
    } else {
        // A kernel that is alone leaves room for its main figures.
        let ids = [DURATION]
            .into_iter()
            .chain(LOADS)
            .chain(["occupancy"])
            .chain(ALWAYS_SHOWN.map(|(id, _)| id));
        ids.map(String::from).filter(|id| shown.len() == 1 && has_value(id)).collect()
    }
}

/// Whoever defines a metric wants to see it.
fn own_values(analysis: &Analysis, shown: &[(usize, &Group)]) -> Vec<String> {
    let mut ids = BTreeSet::new();
    for (_, group) in shown {
        let own = analysis.panels[group.model].gauges().filter(|gauge| gauge.metric.is_own);
        ids.extend(own.filter(|gauge| gauge.was_collected()).map(|gauge| &gauge.metric.id));
    }
    ids.into_iter().take(MOST_VALUES).cloned().collect()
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
    let text = format!(
        "There are no counters for {}{}; the longest is {}.",
        words::counted(groups.len(), "kernel"),
        share(analysis, ns).map_or(String::new(), |of| format!(" ({} of the time)", percent(of))),
        analysis.labels.group(*longest)
    );
    wrapped("Note:", &text)
}

/// Each remedy once, with what it would show and of which kernels.
fn lacking(diagnoses: &[Diagnosis]) -> String {
    let mut remedies = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for (at, diagnosis) in diagnoses.iter().enumerate() {
        let Some(Lacking { remedy, gain }) = &diagnosis.lacking else { continue };
        remedies.entry(remedy).or_default().entry(gain).or_default().push(format!("#{}", at + 1));
    }
    let line = |(remedy, gains): (_, BTreeMap<&&str, Vec<_>>)| {
        let gains = gains.iter().map(|(gain, kernels)| match kernels.len() == diagnoses.len() {
            true => gain.to_string(),
            false => format!("{gain} ({})", kernels.join(", ")),
        });
        wrapped("Next:", &format!("{remedy} to see {}.", listed(gains)))
    };
    remedies.into_iter().map(line).collect()
}

/// The value that is furthest above its peak, and the names of the others.
fn above_peaks(analysis: &Analysis, shown: &[(usize, &Group)]) -> String {
    const NAMED: usize = 3;
    let mut above = Vec::new();
    for (_, group) in shown {
        // The report rests on these. Other metrics are flagged where they are shown.
        let panel = &analysis.panels[group.model];
        let main = panel.model.catalogue.expand(&[SPEED_OF_LIGHT]);
        let gauges = panel.gauges().filter(|it| it.metric.is_own || main.contains(&it.metric.id));
        for gauge in gauges.filter(|gauge| gauge.metric.peak.is_some()) {
            above.extend(gauge.read(group).above_peak().map(|both| (&gauge.metric, both)));
        }
    }
    let excess = |(_, (value, peak)): &&(_, (f64, f64))| value / peak;
    let worst = above.iter().max_by(|a, b| excess(a).total_cmp(&excess(b)));
    let Some((Metric { id, unit, description, .. }, (value, peak))) = worst else {
        return String::new();
    };
    let mut text = format!(
        "{id} is {} {unit}, above the hardware's peak of {}.",
        number(*value),
        number(*peak)
    );
    // What follows a description's first sentence says how far to trust the metric.
    text.extend(description.split_once(". ").map(|(_, caveat)| format!(" {caveat}.")));
    let others = BTreeSet::from_iter(above.iter().map(|(one, _)| &one.id).filter(|one| *one != id));
    let more = (others.len() > NAMED).then(|| format!("{} more", others.len() - NAMED));
    if !others.is_empty() {
        let named = others.into_iter().take(NAMED).cloned().chain(more);
        text += &format!(" Also above their peaks: {}.", listed(named));
    }
    wrapped("Note:", &text)
}
