//! `wavetap allocations`: GPU memory over time, and who held it at the peak.

use std::path::PathBuf;

use clap::Args;
use wavetap_attribution::allocations::{Allocations, Failure, Growth, Held, Holder, Pool};
use wavetap_base::units;
use wavetap_base::words::counted;
use wavetap_store::RowSink;
use wavetap_store::schema::Allocator;

use super::frames::Frames;
use super::output::{integer, line, optional_text, print_json, print_report, start_csv, table};
use super::part::Part;
use crate::print::{self, Format};
use crate::{Result, source};

const CSV_COLUMNS: [&str; 11] = [
    "process",
    "rank",
    "device",
    "allocator",
    "peak_bytes",
    "bytes",
    "blocks",
    "line",
    "call",
    "operator",
    "range",
];
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// In the lists under a table.
const FEW_HOLDERS: usize = 3;
const MOST_OTHER_POOLS: usize = 16;

#[derive(Args)]
pub struct Arguments {
    /// A recording made with `record --allocations`, or a trace from torch.profiler or rocprofv3
    #[arg(value_name = "REC")]
    recording: PathBuf,

    /// Only this rank [default: all, with the fullest in detail]
    #[arg(long, value_name = "N")]
    rank: Option<i64>,

    /// How many holders the table shows; CSV and JSON have them all
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

    /// How to print the result
    #[arg(long, default_value = "table")]
    format: Format,

    #[command(flatten)]
    frames: Frames,

    #[command(flatten)]
    part: Part,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let source = source::open_part(&arguments.recording, &arguments.part)?;
    let report = Allocations::of(&source.recording, &arguments.frames.folding(), arguments.rank)?;
    match arguments.format {
        Format::Table => {
            return print_report(paragraphs(&report, arguments.top as usize), &report.caveats);
        }
        Format::Csv => print_csv(&report)?,
        Format::Json => print_json(&report)?,
    }
    print::caveats(&report.caveats);
    Ok(())
}

fn print_csv(report: &Allocations) -> Result<()> {
    let mut printer = start_csv(&CSV_COLUMNS)?;
    for pool in &report.pools {
        for Held { holder, bytes, blocks, .. } in &pool.holders {
            let place = [Some(pool.process), pool.rank, pool.device].map(integer);
            let allocator = [optional_text(pool.allocator.map(|allocator| allocator.word()))];
            let sizes = [Some(pool.peak_bytes), Some(*bytes), *blocks].map(integer);
            let who = [&holder.line, &holder.call, &holder.operator, &holder.range]
                .map(|it| optional_text(it.as_deref()));
            printer.row(&[&place[..], &allocator, &sizes, &who].concat())?;
        }
    }
    Ok(printer.finish()?)
}

fn bytes(bytes: i64) -> String {
    units::bytes(bytes.unsigned_abs())
}

fn time(ns: i64) -> String {
    units::time(ns.max(0).unsigned_abs())
}

fn paragraphs(report: &Allocations, top: usize) -> Vec<String> {
    let Some((pool, others)) = report.pools.split_first() else { return Vec::new() };
    let mut paragraphs = vec![
        headline(pool, &report.covers),
        timeline(pool),
        holders(&pool.holders, pool.peak_bytes, top, "Held at the peak by"),
    ];
    paragraphs.extend(pool.growth.iter().map(growth));
    let failed = report.pools.iter().filter(|pool| pool.out_of_memory_count > 0).take(FEW_HOLDERS);
    paragraphs.extend(failed.filter_map(|pool| Some(failure(pool, pool.out_of_memory.last()?))));
    let rows = others
        .iter()
        .take(MOST_OTHER_POOLS)
        .map(|pool| vec![bytes(pool.peak_bytes), units::count(pool.allocations), title(pool)]);
    let hidden = others.len().checked_sub(MOST_OTHER_POOLS).filter(|&hidden| hidden > 0);
    let hidden = hidden.map(|hidden| {
        line(format!("The table leaves out {hidden} more. Choose one rank with --rank."))
    });
    paragraphs.push(
        table(&["Peak", "Allocations", "Other memory"], 2, rows) + &hidden.unwrap_or_default(),
    );
    paragraphs
}

fn title(pool: &Pool) -> String {
    let what = match pool.allocator {
        Some(allocator) if allocator == Allocator::PyTorch => "PyTorch's tensors".into(),
        Some(allocator) => format!("Blocks of the allocator {allocator}"),
        None => "Allocations from the driver".into(),
    };
    let device = pool.device_name.clone().or(pool.device.map(|device| format!("device {device}")));
    let rank = pool.rank.map_or(String::new(), |rank| format!(", rank {rank}"));
    format!("{what} on {}{rank}", device.as_deref().unwrap_or("the host or an unknown device"))
}

fn headline(pool: &Pool, covers: &str) -> String {
    let reserved =
        pool.peak_reserved_bytes.map(|it| format!(" The allocator reserved up to {}.", bytes(it)));
    let (allocations, frees) =
        (counted(pool.allocations, "allocation"), counted(pool.frees, "free"));
    line(format!("{}, over {covers}: {allocations} and {frees}", title(pool)))
        + &line(format!(
            "Peak: {} ({} bytes), {} into the run.{}",
            bytes(pool.peak_bytes),
            units::count(pool.peak_bytes.unsigned_abs()),
            time(pool.peak_time_ns),
            reserved.unwrap_or_default()
        ))
}

fn timeline(pool: &Pool) -> String {
    let [first, second, ..] = &pool.timeline[..] else { return String::new() };
    let length_ns = (second.time_ns - first.time_ns).saturating_mul(pool.timeline.len() as i64);
    let (from, to) = (time(first.time_ns), time(first.time_ns.saturating_add(length_ns)));
    let bar = |bytes: i64| {
        let height = bytes as f64 / pool.peak_bytes.max(1) as f64 * BARS.len() as f64;
        if bytes > 0 { BARS[(height.ceil() as usize).clamp(1, BARS.len()) - 1] } else { ' ' }
    };
    let bars = String::from_iter(pool.timeline.iter().map(|moment| bar(moment.bytes)));
    line(format!("In use from {from} to {to}:")) + &line(bars)
}

fn name(holder: &Holder) -> String {
    let parts = [&holder.line, &holder.call, &holder.range, &holder.operator];
    let name = Vec::from_iter(parts.into_iter().flatten().map(String::as_str)).join(" > ");
    if name.is_empty() { "(no Python stack or range)".into() } else { name }
}

fn holders(all: &[Held], whole: i64, top: usize, heading: &str) -> String {
    let row = |size: i64, blocks: Option<i64>, name: String| {
        let blocks =
            blocks.map_or(String::new(), |blocks| units::count(blocks.max(0).unsigned_abs()));
        vec![bytes(size), units::percent(100.0 * size as f64 / whole.max(1) as f64), blocks, name]
    };
    let (shown, hidden) = all.split_at(all.len().min(top));
    let rows = shown.iter().map(|held| match held.is_from_before {
        true => row(held.bytes, None, "(allocated before the recording began)".into()),
        false => row(held.bytes, held.blocks, name(&held.holder)),
    });
    let rest = hidden.iter().map(|held| held.bytes).reduce(i64::saturating_add);
    let rest = rest.map(|size| row(size, None, format!("({} more)", hidden.len())));
    table(&["Size", "Share", "Blocks", heading], 3, rows.chain(rest))
}

fn growth(growth: &Growth) -> String {
    let (steps, [first, last]) =
        (counted(growth.steps, "step"), [growth.first_bytes, growth.last_bytes].map(bytes));
    if growth.last_bytes <= growth.first_bytes {
        return line(format!(
            "No growth over {steps} after warm-up: {last} was in use as the last step began."
        ));
    }
    let gained = growth.holders.iter().map(|held| held.bytes).fold(0, i64::saturating_add);
    line(format!(
        "Growth: {} a step, from {first} to {last} over {steps} after warm-up. It grew in {} of them.",
        bytes(growth.bytes_per_step),
        units::count(growth.growing_steps)
    )) + &holders(&growth.holders, gained, FEW_HOLDERS, "Gained by")
}

fn failure(pool: &Pool, failure: &Failure) -> String {
    let Failure { requested_bytes, allocated_bytes, reserved_bytes, .. } = *failure;
    let which = match pool.out_of_memory_count {
        1 => String::new(),
        count => format!(" (the last of {} times)", units::count(count)),
    };
    let mut text = line(format!(
        "Out of memory {} into the run{which}: {}",
        time(failure.time_ns),
        title(pool)
    ));
    let request = requested_bytes.map_or("memory".into(), bytes);
    text += &line(format!(
        "{} asked for {request}, with {} in use.",
        name(&failure.requested_by),
        bytes(allocated_bytes)
    ));
    let unused = reserved_bytes.map(|reserved| reserved.saturating_sub(allocated_bytes));
    if let Some(unused) = unused.filter(|&unused| requested_bytes.is_some_and(|it| unused >= it)) {
        text += &line(format!(
            "The allocator had {} unused, but in smaller pieces. Try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
            bytes(unused)
        ));
    }
    text + &holders(&failure.holders, allocated_bytes, FEW_HOLDERS, "Held then by")
}
