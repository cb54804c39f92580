//! Controls a run that is going on.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use wavetap_collect::control::Request;
use wavetap_record::LiveRuns;
use wavetap_store::{Recording, RowSink, Value};

use crate::Result;
use crate::print::rows::{Printer, text};
use crate::print::{self, Format};

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Start capturing. Everything launched after this returns is recorded
    Start(Target),
    /// Stop capturing. Work that was already launched is still recorded as it finishes
    Stop(Target),
    /// Keep what has been recorded so far as a recording of its own, and print its path
    Snapshot {
        #[command(flatten)]
        target: Target,
        /// A new folder, or one with other hosts' part of the snapshot [default: REC/snapshots/request-N]
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
    /// Show whether each run is capturing, and what it holds
    Status {
        #[command(flatten)]
        target: Target,
        /// How to print the result
        #[arg(long, default_value = "table")]
        format: Format,
    },
}

#[derive(Args)]
struct Target {
    /// The folder being recorded [default: that of the enclosing `record`, or the only live one here]
    #[arg(value_name = "REC")]
    recording: Option<PathBuf>,
}

pub fn run(Arguments { action }: Arguments) -> Result<()> {
    match action {
        Action::Start(target) => switch(target, &Request::Start, "capturing"),
        Action::Stop(target) => switch(target, &Request::Stop, "paused"),
        Action::Snapshot { target, output } => {
            let folder = LiveRuns::find(target.recording)?.snapshot(output)?;
            Ok(writeln!(io::stdout(), "{}", print::visible(&folder.to_string_lossy()))?)
        }
        Action::Status { target, format } => status(target, format),
    }
}

fn switch(target: Target, request: &Request, outcome: &str) -> Result<()> {
    let runs = LiveRuns::find(target.recording)?;
    runs.ask(request)?;
    print::message(&format!("{} is {outcome}", runs.root.display()));
    Ok(())
}

fn status(target: Target, format: Format) -> Result<()> {
    let runs = LiveRuns::find(target.recording)?;
    let states = runs.ask(&Request::Status)?;
    let recording = Recording::open(&runs.root)?;
    let mut printer = Printer::new(format);
    printer.header(&[
        "run",
        "rank",
        "state",
        "processes",
        "capturing",
        "windows",
        "kernels",
        "discarded_kernels",
    ])?;
    for (run_number, state) in states {
        let run = &recording.runs[&run_number];
        let written = run.rows.get("kernels").copied().unwrap_or(0);
        let discarded =
            run.discarded_rows.as_ref().and_then(|rows| rows.get("kernels")).copied().unwrap_or(0);
        let number = |number: u64| Value::Integer(number as i64);
        printer.row(&[
            number(run_number),
            run.rank.map_or(Value::Null, |rank| number(rank.into())),
            text(if state.is_capturing { "capturing" } else { "paused" }),
            number(state.processes as u64),
            number(state.capturing as u64),
            number(state.windows),
            number(written.saturating_sub(discarded)),
            number(discarded),
        ])?;
    }
    Ok(printer.finish()?)
}
