use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use clap::Args;
use serde_json::{Value as Json, json};
use wavetap_store::{Recording, RowSink, Value};
use wavetap_summary::Summary;
use wavetap_summary::parts::{self, Whole};
use wavetap_summary::ranks::{Job, Rank};

use super::part::Part;
use crate::Result;
use crate::print::rows::Printer;
use crate::print::summary::Style;
use crate::print::{self, Format};

/// After `section` and `name`. They are the JSON's keys too.
const CSV_COLUMNS: [&str; 19] = [
    "count",
    "total_ns",
    "mean_ns",
    "min_ns",
    "p50_ns",
    "p90_ns",
    "p99_ns",
    "max_ns",
    "share_percent",
    "bytes",
    "bytes_per_second",
    "kernels",
    "device_ns",
    "device",
    "start_ns",
    "idle_ns",
    "reason",
    "timed",
    "margin_ns",
];

#[derive(Args)]
pub struct Arguments {
    /// A recording, or another profiler's file or folder
    #[arg(value_name = "REC")]
    recording: PathBuf,

    /// Show whole names, with template arguments and parameters
    #[arg(long)]
    full_names: bool,

    /// How many kernels, ranges and ranks the table shows; CSV and JSON have them all [default: what fits a screen]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,

    /// How to print the result
    #[arg(long, default_value = "table")]
    format: Format,

    /// For `wavetap.fleet`: sum up only this one, from 0, of so many shares of the runs
    #[arg(long, hide = true, num_args = 2)]
    fleet_part: Option<Vec<usize>>,

    /// For `wavetap.fleet`: merge the list of parts on standard input
    #[arg(long, hide = true)]
    fleet_merge: bool,

    #[command(flatten)]
    part: Part,
}

pub fn run(arguments: Arguments) -> Result<()> {
    if arguments.fleet_part.is_some() || arguments.fleet_merge {
        return serve_fleet(arguments);
    }
    let summary =
        Summary::of(&crate::source::open_part(&arguments.recording, &arguments.part)?.recording)?;
    // One rank's damage is a warning, so as not to spoil the rest. Here there is no rest.
    if let Some(error) = summary.damaged.first().filter(|_| summary.damaged.len() >= summary.runs) {
        return Err(error.as_str().into());
    }
    let style = Style {
        full_names: arguments.full_names,
        top: arguments.top.map(|top| top as usize),
        is_whole_run: arguments.part.whole,
        is_for_terminal: io::stdout().is_terminal(),
    };
    match arguments.format {
        Format::Table => {
            // The text has an import's warnings too, so they are repeated only if it goes unseen.
            if summary.imported && !io::stdout().is_terminal() {
                print::caveats(summary.warnings());
            }
            return Ok(io::stdout().write_all(print::summary::text(&summary, style).as_bytes())?);
        }
        Format::Json => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&summary)?)?,
        Format::Csv => write_csv(&summary)?,
    }
    print::caveats(&summary.caveats);
    Ok(())
}

fn serve_fleet(arguments: Arguments) -> Result<()> {
    let mut recording = Recording::open(&arguments.recording)?;
    let answer = if let Some(&[part, parts]) = arguments.fleet_part.as_deref() {
        recording.keep_part(part, parts);
        serde_json::to_string(&parts::Part::of(&recording)?)?
    } else {
        serde_json::to_string(&Whole::of(
            &recording,
            serde_json::from_reader(io::stdin().lock())?,
        )?)?
    };
    Ok(writeln!(io::stdout(), "{answer}")?)
}

/// Every section in one table, with empty cells where a column does not apply.
fn write_csv(summary: &Summary) -> Result<()> {
    let mut printer = Printer::new(Format::Csv);
    printer.header(&[&["section", "name"][..], &CSV_COLUMNS].concat())?;
    let whole = json!([{ "name": summary.command, "count": summary.processes, "total_ns": summary.wall_ns, "start_ns": summary.start_ns }]);
    let Job { ranks, stragglers, collectives, missing_ranks, .. } = &summary.job;
    let ranks = json!(Vec::from_iter(ranks.iter().map(|Rank { member, times }| json!({
        "rank": member.rank, "count": times.kernels, "compute_ns": times.compute_ns, "reason": member.state,
    }))));
    let stragglers = json!(Vec::from_iter(stragglers.iter().map(|slow| json!({
        "rank": slow.rank, "excess_ns": slow.excess_ns, "reason": slow.cause,
    }))));
    let missing = json!(Vec::from_iter(missing_ranks.iter().map(|rank| json!({ "rank": rank }))));
    let collectives = json!(Vec::from_iter(collectives.iter().flat_map(|all| [
        json!({ "name": "all", "count": all.kernels, "total_ns": all.total_ns }),
        json!({ "name": "exposed", "total_ns": all.exposed_ns }),
    ])));
    let (steady, advice) = (summary.verdict.steady.as_ref(), &summary.verdict.advice);
    let step = json!(Vec::from_iter(steady.map(|steady| json!({
        "name": steady.marker, "count": steady.steps, "mean_ns": steady.step_ns, "min_ns": steady.min_ns,
        "p50_ns": steady.median_ns, "max_ns": steady.max_ns, "kernels": steady.kernels,
        "device_ns": steady.gpu_ns, "start_ns": steady.start_ns, "reason": steady.found_by,
    }))));
    let idle =
        json!(Vec::from_iter(steady.iter().flat_map(|steady| &steady.idle).map(|part| json!({
            "cause": part.cause, "mean_ns": part.ns,
        }))));
    let advice = json!(Vec::from_iter(advice.iter().map(|item| json!({
        "id": item.id, "mean_ns": item.gain_ns, "share_percent": item.gain_percent, "reason": item.remedy,
        "min_ns": item.gain_range_ns.map(|range| range[0]), "max_ns": item.gain_range_ns.map(|range| range[1]),
    }))));
    // Each section's rows, and the keys that hold their name and total.
    for (section, rows, name, total) in [
        ("run", whole, "name", "total_ns"),
        ("device", json!(summary.devices), "name", "busy_ns"),
        ("kernel", json!(summary.kernels), "name", "total_ns"),
        ("copy", json!(summary.copies), "kind", "total_ns"),
        ("call", json!(summary.calls), "name", "total_ns"),
        ("range", json!(summary.ranges), "name", "total_ns"),
        ("gap", json!(summary.gaps), "next", "length_ns"),
        ("loss", json!(summary.losses), "kind", "total_ns"),
        ("unfinished", json!(summary.unfinished), "name", "total_ns"),
        ("rank", ranks, "rank", "compute_ns"),
        ("straggler", stragglers, "rank", "excess_ns"),
        ("missing_rank", missing, "rank", "total_ns"),
        ("collectives", collectives, "name", "total_ns"),
        ("step", step, "name", "total_ns"),
        ("step_idle", idle, "cause", "total_ns"),
        ("advice", advice, "id", "total_ns"),
    ] {
        for row in rows.as_array().into_iter().flatten() {
            let keys = std::iter::once(name)
                .chain(CSV_COLUMNS.map(|column| if column == "total_ns" { total } else { column }));
            let cells = keys.map(|key| match &row[key] {
                Json::String(text) => Value::Text(text.as_bytes()),
                number => number
                    .as_i64()
                    .map(Value::Integer)
                    .or(number.as_f64().map(Value::Real))
                    .unwrap_or(Value::Null),
            });
            printer.row(
                &std::iter::once(Value::Text(section.as_bytes())).chain(cells).collect::<Vec<_>>(),
            )?;
        }
    }
    Ok(printer.finish()?)
}
