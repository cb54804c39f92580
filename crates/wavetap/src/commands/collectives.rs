//! `wavetap collectives`: each exchange's bandwidth, and the ranks that the others waited for.

use std::path::PathBuf;

use clap::Args;
use wavetap_attribution::collectives::{Arrivals, Collectives, Exchange};
use wavetap_base::units;
use wavetap_base::words::counted;
use wavetap_store::RowSink;

use super::output::{
    integer, line, optional_text, print_json, print_report, rate, real, start_csv, table,
};
use super::part::Part;
use crate::print::{self, Format};
use crate::{Result, source};

const CSV_COLUMNS: [&str; 12] = [
    "operation",
    "element_type",
    "group_id",
    "group_size",
    "bytes",
    "calls",
    "timed_calls",
    "total_ns",
    "wait_ns",
    "transfer_ns",
    "bytes_per_second",
    "bus_bytes_per_second",
];

#[derive(Args)]
pub struct Arguments {
    /// A recording, or a folder of torch.profiler's traces with one for each rank
    #[arg(value_name = "REC")]
    recording: PathBuf,

    /// How many collectives and ranks the table shows; CSV and JSON have them all
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

    /// How to print the result
    #[arg(long, default_value = "table")]
    format: Format,

    #[command(flatten)]
    part: Part,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let source = source::open_part(&arguments.recording, &arguments.part)?;
    let report = Collectives::of(&source.recording, arguments.part.whole)?;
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

fn print_csv(report: &Collectives) -> Result<()> {
    let mut printer = start_csv(&CSV_COLUMNS)?;
    for it in &report.exchanges {
        let what = [Some(it.operation.word()), it.element_type.as_deref(), it.group_id.as_deref()]
            .map(optional_text);
        let sizes = [it.group_size, it.bytes].map(integer);
        let times =
            [Some(it.calls), Some(it.timed_calls), Some(it.total_ns), it.wait_ns, it.transfer_ns]
                .map(integer);
        printer.row(
            &[&what[..], &sizes, &times, &[it.bytes_per_second, it.bus_bytes_per_second].map(real)]
                .concat(),
        )?;
    }
    Ok(printer.finish()?)
}

fn paragraphs(report: &Collectives, top: usize) -> Vec<String> {
    if report.exchanges.is_empty() {
        return Vec::new();
    }
    let calls: u64 = report.exchanges.iter().map(|exchange| exchange.calls).sum();
    let heading = |noun: &str, all: usize| {
        if all > top { format!("{noun} ({top} of {all})") } else { noun.into() }
    };
    let exchanges = [
        "Total",
        "Waiting",
        "Calls",
        "Size",
        "Transfer",
        "Bus bandwidth",
        &heading("Collective", report.exchanges.len()),
    ];
    let ranks =
        ["Arrived last", "Others waited", "It waited", &heading("Rank", report.ranks.len())];
    vec![
        line(format!(
            "Collectives over {}: {}, added up over the ranks",
            report.covers,
            counted(calls, "call")
        )),
        table(&exchanges, 6, report.exchanges.iter().take(top).map(exchange)),
        table(&ranks, 3, report.ranks.iter().take(top).map(rank)),
    ]
}

fn exchange(exchange: &Exchange) -> Vec<String> {
    let bound = if exchange.wait_ns.is_some() { "" } else { "≥" };
    let of_type = exchange.element_type.iter().map(|name| format!(" of {name}"));
    let among = exchange.group_size.iter().map(|&size| format!(" among {}", counted(size, "rank")));
    let group = exchange.group_id.iter().map(|id| format!(" (group {id})"));
    vec![
        if exchange.timed_calls > 0 { units::time(exchange.total_ns) } else { "-".into() },
        exchange.wait_ns.map(units::time).unwrap_or_default(),
        units::count(exchange.calls),
        exchange.bytes.map(|bytes| units::bytes(bytes.unsigned_abs())).unwrap_or_default(),
        exchange.transfer_ns.map(units::time).unwrap_or_default(),
        exchange
            .bus_bytes_per_second
            .map(|it| format!("{bound}{}", rate(it, "B")))
            .unwrap_or_default(),
        [exchange.operation.to_string()]
            .into_iter()
            .chain(of_type)
            .chain(among)
            .chain(group)
            .collect(),
    ]
}

fn rank(rank: &Arrivals) -> Vec<String> {
    vec![
        format!("{} of {}", units::count(rank.times_last), units::count(rank.compared)),
        units::time(rank.caused_wait_ns),
        units::time(rank.wait_ns),
        rank.rank.map_or(format!("process {}", rank.process), |rank| rank.to_string()),
    ]
}
