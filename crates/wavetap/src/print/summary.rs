//! The summary as one screen of text.

mod ranks;
mod steps;

use std::collections::HashMap;

use textwrap::core::display_width;
use wavetap_base::names::{self, NAME_CHARS};
use wavetap_base::words::counted;
use wavetap_base::{text, units};
use wavetap_summary::light::Sampling;
use wavetap_summary::summary::Timed;
use wavetap_summary::{Statistics, Summary};

pub use self::steps::NO_STEPS;
use super::{DEFAULT_TOP, aligned, visible};

const COLUMNS: usize = 100;
/// `record` adds a line before and a line after.
const LINES: usize = 38;
/// Columns that are left out, in this order, where a table is too wide.
const SPARE_COLUMNS: [&str; 6] = ["p90", "p50", "p99", "In all", "Mean", "Queue"];

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub full_names: bool,
    /// Kernels and ranges to show. Calls and gaps get fewer. `None` shows what fits a screen.
    pub top: Option<usize>,
    /// Leaves out what is about steps.
    pub is_whole_run: bool,
    /// Elsewhere, each warning stays on one line, where a search of a log finds it.
    pub is_for_terminal: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Block {
    Unfinished,
    Advice,
    Ranks,
    Kernels,
    Devices,
    Copies,
    Calls,
    Ranges,
    Gaps,
    Sampled,
}

/// Until the text fits, each of these blocks in turn is cut to so many rows.
const CUTS: [(Block, usize); 24] = {
    use Block::*;
    [
        (Gaps, 2),
        (Calls, 3),
        (Ranges, 5),
        (Gaps, 0),
        (Kernels, 6),
        (Sampled, 4),
        (Ranks, 4),
        (Devices, 4),
        (Calls, 0),
        (Ranges, 3),
        (Copies, 3),
        (Kernels, 5),
        (Unfinished, 4),
        (Sampled, 2),
        (Copies, 0),
        (Ranges, 0),
        (Devices, 1),
        (Kernels, 3),
        (Sampled, 1),
        (Ranks, 2),
        (Devices, 0),
        (Sampled, 0),
        (Advice, 2),
        (Unfinished, 2),
    ]
};

impl Style {
    fn fit(self, name: &str, chars: usize) -> String {
        if self.full_names { name.into() } else { text::cut(name, chars) }
    }
}

/// Lines of a paragraph. `indent` is for those after the first.
fn wrapped(paragraph: &str, indent: &str) -> String {
    let options = textwrap::Options::new(COLUMNS).subsequent_indent(indent);
    textwrap::fill(
        &visible(paragraph),
        options.word_splitter(textwrap::WordSplitter::NoHyphenation),
    ) + "\n"
}

fn or_dash(value: Option<u64>, format: impl Fn(u64) -> String) -> String {
    value.map_or("-".into(), format)
}

fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{share:.1}%"))
}

fn times(time: &Statistics) -> Vec<String> {
    let spread =
        [time.mean_ns, time.p50_ns, time.p90_ns, time.p99_ns].map(|ns| or_dash(ns, units::time));
    [units::count(time.count), or_dash(time.mean_ns.and(time.total_ns), units::time)]
        .into_iter()
        .chain(spread)
        .collect()
}

/// What goes before a time that is an estimate.
fn about(is_estimate: bool) -> &'static str {
    if is_estimate { "≈ " } else { "" }
}

/// An estimate's 95% interval, as a part of it.
fn margin(total_ns: Option<u64>, sampling: Option<Sampling>) -> String {
    match total_ns.zip(sampling.and_then(|sampling| sampling.margin_ns)) {
        Some((_, 0)) => "exact".into(),
        Some((total, margin)) => format!("±{:.1}%", margin as f64 * 100.0 / total.max(1) as f64),
        None => "-".into(),
    }
}

/// The count, the total and the mean, with how well those are known in a light recording.
fn totals(time: &Statistics, sampling: Option<Sampling>) -> Vec<String> {
    let mut cells = times(time)[..3].to_vec();
    if let Some(Sampling { timed, .. }) = sampling {
        cells[1].insert_str(0, about(timed < time.count && time.total_ns.is_some()));
        cells.extend([margin(time.total_ns, sampling), units::count(timed)]);
    }
    cells
}

fn totals_header(summary: &Summary, rest: &[&'static str]) -> Vec<&'static str> {
    [&["Count", "Total", "Mean", "Margin", "Timed"][..if summary.is_light() { 5 } else { 3 }], rest]
        .concat()
}

/// Number columns, then the name. Empty if there are no rows.
pub(super) fn section(
    header: &[&str],
    noun: &str,
    shown: usize,
    rows: impl ExactSizeIterator<Item = Vec<String>>,
) -> String {
    let title = if rows.len() > shown {
        format!("{noun} (top {shown} of {})", units::count(rows.len() as u64))
    } else {
        noun.into()
    };
    let header: Vec<_> = header.iter().map(|name| name.to_string()).chain([title]).collect();
    let mut rows = Vec::from_iter(std::iter::once(header).chain(rows.take(shown)));
    if rows.len() == 1 {
        return String::new();
    }
    let table = |rows: &[Vec<String>]| aligned(rows, |column| column + 1 < rows[0].len());
    // Whole names fit no width.
    let has_short_names =
        rows.iter().all(|row| display_width(&row[row.len() - 1]) <= NAME_CHARS + 20);
    for spare in SPARE_COLUMNS {
        let is_wide =
            has_short_names && table(&rows).lines().any(|line| display_width(line) > COLUMNS);
        if let Some(column) = rows[0].iter().position(|name| name == spare).filter(|_| is_wide) {
            rows.iter_mut().for_each(|row| drop(row.remove(column)));
        }
    }
    format!("\n{}", table(&rows))
}

fn headline(summary: &Summary, style: Style) -> String {
    let span = if summary.imported { "from first to last event" } else { "wall" };
    let mut facts = Vec::from_iter(summary.wall_ns.map(|ns| format!("{} {span}", units::time(ns))));
    facts.extend(summary.captured_ns.map(|ns| format!("{} of it captured", units::time(ns))));
    facts.extend(summary.exit_code.map(|code| format!("exit code {code}")));
    facts.extend(summary.signal.map(|signal| format!("killed by signal {signal}")));
    let ranks = summary.job.ranks.len();
    let (count, noun) = if ranks > 1 { (ranks, "ranks") } else { (summary.runs, "runs") };
    facts.extend((count > 1).then(|| format!("{} {noun}", units::count(count as u64))));
    let kernels = summary.kernels.iter().map(|kernel| kernel.time.count).sum();
    for (count, noun) in
        [(summary.processes, "process"), (kernels, "kernel"), (summary.marks, "mark")]
    {
        facts.extend((count > 0 || noun == "kernel").then(|| counted(count, noun)));
    }
    format!("{}\n{}", style.fit(&visible(&summary.command), COLUMNS), facts.join(", ") + "\n")
}

fn since_start(summary: &Summary, ns: i64) -> String {
    format!("{:.3} s", ns.saturating_sub(summary.start_ns) as f64 / 1e9)
}

fn unfinished(summary: &Summary, style: Style, shown: usize) -> String {
    let number = |number: Option<i64>| number.map_or("-".into(), |number| number.to_string());
    let has_ranks = summary.unfinished.iter().any(|launch| launch.rank.is_some());
    let rows = summary.unfinished.iter().map(|launch| {
        let name = launch.name.as_deref().unwrap_or("unknown");
        let name = if style.full_names { name.into() } else { names::short(name) };
        let ranges =
            launch.range_names.iter().map(|names| format!(" in {}", style.fit(names, NAME_CHARS)));
        vec![
            number(if has_ranks { launch.rank } else { Some(launch.process) }),
            launch.device.map_or("-".into(), |device| summary.device_label(device)),
            number(launch.queue),
            units::count(launch.count),
            launch.launched_ns.map_or("-".into(), |ns| since_start(summary, ns)),
            launch.state.to_string(),
            style.fit(&name, NAME_CHARS) + &String::from_iter(ranges),
        ]
    });
    let owner = if has_ranks { "Rank" } else { "Process" };
    let header = [owner, "Device", "Queue", "Never finished", "Launched", "State"];
    section(&header, "Stuck at", shown, rows)
}

fn devices(summary: &Summary, style: Style, noun: &str, shown: usize) -> String {
    let is_estimate = summary.is_light();
    let rows = summary.devices.iter().map(|device| {
        let is_known = device.busy_ns > 0 || !is_estimate;
        let share = |whole: Option<u64>| {
            let whole = whole.filter(|&whole| {
                whole > 0 && is_known && (device.idle_ns.is_some() || is_estimate)
            });
            let share = whole.map(|whole| device.busy_ns as f64 / whole as f64 * 100.0);
            about(is_estimate && share.is_some()).to_owned()
                + &percent(share.map(|share| if is_estimate { share } else { share.min(100.0) }))
        };
        let mark =
            if device.busy_is_lower_bound && !is_estimate { "≥ " } else { about(is_estimate) };
        let busy =
            or_dash(is_known.then_some(device.busy_ns), |ns| mark.to_owned() + &units::time(ns));
        let idle = (!is_estimate).then(|| or_dash(device.idle_ns, units::time));
        let rest = [
            share(device.captured_ns.or(summary.wall_ns)),
            share(device.active_ns),
            style.fit(
                &format!("{}: {}", device.label, device.name.as_deref().unwrap_or("unknown")),
                40,
            ),
        ];
        [busy].into_iter().chain(idle).chain(rest).collect()
    });
    // A light recording does not show which work overlapped, so its sum is not the busy time.
    let header: &[&str] = if is_estimate {
        &["Sum of work", "Of the run", "Once started"]
    } else {
        &["Busy", "Idle", "Share busy", "Share busy once started"]
    };
    section(header, noun, shown, rows)
}

fn copies(summary: &Summary, noun: &str, shown: usize) -> String {
    let rows = summary.copies.iter().map(|row| {
        let bandwidth = or_dash(row.bytes_per_second, |rate| units::bytes(rate) + "/s");
        [
            &totals(&row.time, row.sampling)[..],
            &[or_dash(row.bytes, units::bytes), bandwidth, row.kind.replace('_', " ")],
        ]
        .concat()
    });
    section(&totals_header(summary, &["Size", "Bandwidth"]), noun, shown, rows)
}

fn ranges(summary: &Summary, style: Style, noun: &str, shown: usize) -> String {
    let rows = summary.ranges.iter().map(|row| {
        let unfinished = (row.unfinished > 0)
            .then(|| format!(" ({} never ended)", units::count(row.unfinished)));
        let unfinished = unfinished.unwrap_or_default();
        let name = style.fit(&row.name, NAME_CHARS - 6 - unfinished.len().min(30)) + &unfinished;
        let device_ns = or_dash(Some(row.device_ns).filter(|ns| *ns > 0), |ns| {
            about(summary.is_light()).to_owned() + &units::time(ns)
        });
        [&times(&row.time)[..3], &[units::count(row.kernels), device_ns, name]].concat()
    });
    section(&["Count", "Host time", "Mean", "Kernels", "GPU time"], noun, shown, rows)
}

pub fn text(summary: &Summary, style: Style) -> String {
    const TIMES: [&str; 7] = ["Count", "Total", "Mean", "p50", "p90", "p99", "Share"];
    let full: Vec<&str> = summary.kernels.iter().map(|kernel| &*kernel.name).collect();
    let short: HashMap<_, _> =
        full.iter().copied().zip(names::shorten(&full)).filter(|_| !style.full_names).collect();
    let kernel_name = |name: &str| short.get(name).map_or(name, String::as_str).to_owned();
    let timed = |rows: &[Timed], noun: &str, shown, name: &dyn Fn(&str) -> String| {
        let row = |row: &Timed| {
            [times(&row.time), vec![percent(row.share_percent), name(&row.name)]].concat()
        };
        section(&TIMES, noun, shown, rows.iter().map(row))
    };
    let (verdict, top) = (&summary.verdict, style.top.unwrap_or(DEFAULT_TOP));
    let steady = verdict.steady.as_ref().filter(|_| !style.is_whole_run);
    let in_all = |noun: &str| format!("{noun}{}", if steady.is_some() { ", in all" } else { "" });
    let block = |block, shown: usize| match block {
        _ if shown == 0 => String::new(),
        Block::Unfinished => unfinished(summary, style, shown),
        Block::Advice if style.is_whole_run => String::new(),
        Block::Advice => steps::text(summary) + &steps::advice(verdict, shown),
        Block::Ranks => ranks::text(&summary.job, shown),
        Block::Kernels => match steady {
            Some(steady) => steps::kernels(summary, steady, shown, &kernel_name),
            None if summary.is_light() => {
                let row = |row: &Timed| {
                    [
                        totals(&row.time, row.sampling),
                        vec![percent(row.share_percent), kernel_name(&row.name)],
                    ]
                    .concat()
                };
                section(
                    &totals_header(summary, &["Share"]),
                    "Kernel",
                    shown,
                    summary.kernels.iter().map(row),
                )
            }
            None => timed(&summary.kernels, "Kernel", shown, &kernel_name),
        },
        Block::Devices => devices(summary, style, &in_all("Device"), shown),
        Block::Copies if summary.is_light() => {
            copies(summary, &in_all("Copy, with any staging"), shown)
        }
        Block::Copies => copies(summary, &in_all("Copy"), shown),
        Block::Calls => {
            timed(&summary.calls, &in_all("API call"), shown, &|name| style.fit(name, NAME_CHARS))
        }
        Block::Ranges => ranges(summary, style, &in_all("Range"), shown),
        Block::Gaps => {
            let rows = summary.gaps.iter().take(shown).map(|gap| {
                let (from, device) =
                    (since_start(summary, gap.start_ns), summary.device_label(gap.device));
                vec![units::time(gap.length_ns), from, device, kernel_name(&gap.next)]
            });
            section(&["Idle for", "From", "Device"], "Before", shown, rows)
        }
        Block::Sampled => {
            super::sampled::text(summary, shown, &kernel_name, &|name| style.fit(name, NAME_CHARS))
        }
    };
    let wanted = [
        (Block::Unfinished, top),
        (Block::Advice, style.top.unwrap_or(0).max(3)),
        (Block::Ranks, top),
        (Block::Kernels, top),
        (Block::Devices, top.max(DEFAULT_TOP)),
        (Block::Copies, usize::MAX),
        (Block::Calls, top.div_ceil(2)),
        (Block::Ranges, top),
        (Block::Gaps, top.div_ceil(3)),
        (Block::Sampled, top),
    ];
    let mut blocks = wanted.map(|(which, shown)| (which, shown, block(which, shown)));

    let start = headline(summary, style);
    let caveats = Vec::from_iter(summary.caveats.iter().map(ToString::to_string));
    let whole = if summary.is_whole {
        "
Nothing was lost.
"
    } else {
        "
"
    };
    let end = caveats.iter().fold(whole.to_owned(), |end, caveat| end + &wrapped(caveat, "  "));
    for (cut, most) in CUTS.into_iter().filter(|_| style.top.is_none()) {
        let all = blocks.iter().map(|(.., text)| text).chain([&start, &end]);
        if all.map(|text| text.lines().count()).sum::<usize>() <= LINES {
            break;
        }
        for (_, shown, text) in
            blocks.iter_mut().filter(|(which, shown, _)| *which == cut && *shown > most)
        {
            (*shown, *text) = (most, block(cut, most));
        }
    }
    let unwrapped =
        || caveats.iter().fold(whole.to_owned(), |end, caveat| end + &visible(caveat) + "\n");
    let end = if style.is_for_terminal { end } else { unwrapped() };
    start + &String::from_iter(blocks.map(|(.., text)| text)) + &end
}
