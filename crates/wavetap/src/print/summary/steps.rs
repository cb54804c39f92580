//! The part of the summary that says how long a step takes, where that goes, and what to change.

use std::collections::HashMap;

use wavetap_base::words::counted;
use wavetap_base::{text, units};
use wavetap_model::steps::FoundBy;
use wavetap_summary::steady::Steady;
use wavetap_summary::{Summary, Verdict};

use super::{about, margin, or_dash, percent, section, wrapped};
use crate::print::aligned;

pub const NO_STEPS: &str =
    "No steps were found: no range marks them, and the launches have no steady period.";
/// Causes of idle time that get a line each.
const SHOWN_CAUSES: usize = 4;
/// What is left of a screen beside a cause's time and share.
const WORDS_COLUMNS: usize = 80;

fn pace(steady: &Steady) -> String {
    let found = match (&steady.marker, steady.found_by) {
        (Some(name), _) => format!("marked by \"{}\"", text::cut(name, 30)),
        (None, FoundBy::Graph) => "found from graph launches".into(),
        (None, _) => "found from the launches' period".into(),
    };
    let rank = steady.rank.map(|rank| format!(" on rank {rank}")).unwrap_or_default();
    let [mean, min, max] = [steady.step_ns, steady.min_ns, steady.max_ns].map(units::time);
    let of = match steady.steps {
        1 => "the only one".into(),
        steps => format!("the mean of {} ({min} to {max})", units::count(steps)),
    };
    let sample = if steady.is_sample { " They are one stretch of a long run." } else { "" };
    let first = wrapped(&format!("A step takes {mean}{rank}: {of}, {found}.{sample}"), "");
    let mut left_out =
        Vec::from_iter(steady.start_up_ns.map(|ns| format!("{} of start-up", units::time(ns))));
    for (count, ns, noun) in [
        (steady.warm_up_steps, steady.warm_up_ns, "warm-up step"),
        (steady.irregular_steps, steady.irregular_ns, "step of other work"),
    ] {
        if count > 0 {
            let steps = units::count(count);
            let noun = if count == 1 { noun.into() } else { noun.replace("step", "steps") };
            left_out.push(format!("{steps} {noun} ({})", units::time(ns)));
        }
    }
    if left_out.is_empty() {
        return first;
    }
    first + &wrapped(&format!("Left out: {}.", left_out.join(", ")), "")
}

fn parts(steady: &Steady) -> String {
    let row = |ns: u64, words: String| {
        vec![
            format!("  {}{}", about(steady.is_estimate), units::time(ns)),
            percent(Some(ns as f64 * 100.0 / steady.step_ns as f64)),
            words,
        ]
    };
    let kernels = counted(steady.kernels.round() as u64, "kernel");
    let mut rows = vec![row(steady.busy_ns, format!("The GPU runs {kernels}."))];
    let notable = steady
        .idle
        .iter()
        .take(SHOWN_CAUSES)
        .take_while(|part| part.ns * 100 >= steady.step_ns)
        .count();
    // One cause is as short to name as to call other.
    let (named, others) =
        steady.idle.split_at(notable + usize::from(steady.idle.len() == notable + 1));
    for part in named {
        let place =
            part.python.as_ref().map_or(String::new(), |at| format!(", at {}", at.line.line));
        let words = format!("It {}{place}.", part.words);
        let mut lines = textwrap::wrap(&words, WORDS_COLUMNS).into_iter().map(String::from);
        rows.push(row(part.ns, lines.next().unwrap_or_default()));
        rows.extend(lines.map(|line| vec![String::new(), String::new(), line]));
    }
    let other_ns = others.iter().map(|part| part.ns).sum();
    rows.extend((other_ns > 0).then(|| row(other_ns, "It is idle for other reasons.".into())));
    aligned(&rows, |column| column < 2)
}

pub fn text(summary: &Summary) -> String {
    match &summary.verdict.steady {
        Some(steady) if steady.gpu_ns == 0 => format!("\n{}", pace(steady)),
        Some(steady) => format!("\n{}{}", pace(steady), parts(steady)),
        None if summary.verdict.has_no_period => format!("\n{NO_STEPS}\n"),
        None => String::new(),
    }
}

pub fn advice(verdict: &Verdict, shown: usize) -> String {
    let items = verdict.advice.iter().take(shown).zip(1..).map(|(item, number)| {
        wrapped(&format!("{number}. {}", item.title), "   ")
            + &wrapped(&format!("   {} {}", item.evidence, item.remedy), "   ")
    });
    match (String::from_iter(items), &verdict.advice_withheld) {
        (_, Some(reason)) => wrapped(reason, ""),
        (items, _) if !items.is_empty() => format!("\n{items}"),
        _ if verdict.steady.as_ref().is_some_and(|steady| steady.gpu_ns > 0) => {
            "wavetap found no change that would gain 2% of a step.\n".into()
        }
        _ => String::new(),
    }
}

pub fn kernels(
    summary: &Summary,
    steady: &Steady,
    shown: usize,
    name: &dyn Fn(&str) -> String,
) -> String {
    let in_all = HashMap::<_, _>::from_iter(summary.kernels.iter().map(|row| (&*row.name, row)));
    let rows = steady.by_kernel.iter().map(|kernel| {
        let all = in_all.get(&*kernel.name);
        let is_estimate =
            all.and_then(|all| Some(all.sampling?.timed < all.time.count)) == Some(true);
        let is_known = kernel.ns > 0 || all.is_none_or(|all| all.time.mean_ns.is_some());
        let ns = is_known.then_some(kernel.ns);
        let mut cells = vec![
            or_dash(ns, |ns| about(is_estimate).to_owned() + &units::time(ns)),
            percent(ns.map(|ns| ns as f64 * 100.0 / steady.gpu_ns.max(1) as f64)),
            units::number(kernel.launches),
            all.map_or("-".into(), |all| units::count(all.time.count)),
            name(&kernel.name),
        ];
        if steady.is_estimate {
            cells.insert(1, all.map_or("-".into(), |all| margin(all.time.total_ns, all.sampling)));
        }
        cells
    });
    let header = ["In a step", "Margin", "Share", "Launches", "In all"].into_iter();
    section(
        &Vec::from_iter(header.filter(|&name| steady.is_estimate || name != "Margin")),
        "Kernel",
        shown,
        rows,
    )
}
