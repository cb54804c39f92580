//! Controls a run that is going on.

pub mod flags;
mod runs;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, thread};

use clap::{Args, Subcommand};
use wavetap_collect::control::{self, Request, State};
use wavetap_store::{Error, Recording, RowSink, Value};

use self::runs::Live;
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
    /// Open a window. Whatever is launched after this returns is captured
    Start(Target),
    /// Close the window. Work that was launched in it is still recorded as it finishes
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
        Action::Snapshot { target, output } => snapshot(target, output),
        Action::Status { target, format } => status(target, format),
    }
}

/// Asks all at once, so that ranks act together.
fn ask(runs: &[Live], request: &Request) -> Result<Vec<State>> {
    let ask_one = |Live { socket, run }: &Live| match control::ask(socket, request) {
        Ok((_, answer)) if runs.len() == 1 => answer,
        Ok((_, answer)) => answer.map_err(|problem| format!("run {run}: {problem}")),
        Err(error) => Err(format!("run {run} {}", runs::why_not(&error))),
    };
    let answers: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = runs.iter().map(|live| scope.spawn(|| ask_one(live))).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
    });
    let problems: Vec<_> =
        answers.iter().filter_map(|answer| answer.as_ref().err().cloned()).collect();
    if problems.is_empty() {
        Ok(answers.into_iter().flatten().collect())
    } else {
        Err(problems.join("; ").into())
    }
}

fn switch(target: Target, request: &Request, outcome: &str) -> Result<()> {
    let (root, runs) = runs::find(target.recording)?;
    ask(&runs, request)?;
    print::message(&format!("{} is {outcome}", root.display()));
    Ok(())
}

fn snapshot(target: Target, output: Option<PathBuf>) -> Result<()> {
    let (root, runs) = runs::find(target.recording)?;
    let folder = output.map_or_else(|| unused_snapshot_folder(&root), Ok)?;
    let taken = ask(&runs, &Request::Snapshot(std::path::absolute(&folder)?.into()));
    taken.inspect_err(|_| drop(fs::remove_dir(&folder)))?;
    Ok(writeln!(io::stdout(), "{}", print::visible(&folder.to_string_lossy()))?)
}

fn unused_snapshot_folder(root: &Path) -> Result<PathBuf> {
    let parent = wavetap_store::snapshots_folder(root);
    fs::create_dir_all(&parent).map_err(|cause| Error::write(&parent, cause))?;
    let mut number = 0;
    loop {
        number += 1;
        let folder = parent.join(format!("request-{number}"));
        match fs::create_dir(&folder) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
            Err(cause) => return Err(Error::write(&folder, cause).into()),
            Ok(()) => return Ok(folder),
        }
    }
}

fn status(target: Target, format: Format) -> Result<()> {
    let (root, runs) = runs::find(target.recording)?;
    let (states, recording) = (ask(&runs, &Request::Status)?, Recording::open(&root)?);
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
    for (live, state) in runs.iter().zip(states) {
        let run = &recording.runs[&live.run];
        let written = run.rows.get("kernels").copied().unwrap_or(0);
        let discarded =
            run.discarded_rows.as_ref().and_then(|rows| rows.get("kernels")).copied().unwrap_or(0);
        let number = |number: u64| Value::Integer(number as i64);
        printer.row(&[
            number(live.run),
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
