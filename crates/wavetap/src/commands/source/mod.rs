//! `wavetap source`: a kernel's source lines, with their share of samples and their stalls.

mod table;

use std::path::PathBuf;

use clap::Args;
use regex::Regex;
use wavetap_hotspots::{Hotspots, Kernel, Options, Place, Stall};
use wavetap_store::{RowSink, Value};

use super::output::{integer, optional_text, print_json, print_report, real, start_csv};
use crate::Result;
use crate::print::rows::text;
use crate::print::{self, Format};
use crate::source::Source;

const CSV_COLUMNS: [&str; 11] = [
    "kernel",
    "file",
    "line",
    "offset",
    "text",
    "samples",
    "percent",
    "top_stall",
    "top_stall_percent",
    "executions",
    "active_lanes",
];

#[derive(Args)]
pub struct Arguments {
    /// Recordings of one program, made with --pc-sampling, --memory or neither; or rocprofv3's PC samples
    #[arg(value_name = "REC", required = true)]
    recordings: Vec<PathBuf>,

    /// Only kernels whose names match
    #[arg(long, value_name = "REGEX")]
    kernels: Option<Regex>,

    /// How many kernels the table shows; CSV and JSON have them all
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

    /// How many of a kernel's lines the table shows
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u32).range(1..))]
    lines: u32,

    /// List every instruction, in order
    #[arg(long)]
    instructions: bool,

    /// Where to look for source files that the recordings lack; may be repeated
    #[arg(long, value_name = "DIR", value_parser = folder)]
    source_path: Vec<PathBuf>,

    /// Show whole names, with template arguments and parameters
    #[arg(long)]
    full_names: bool,

    /// How to print the result
    #[arg(long, default_value = "table")]
    format: Format,
}

fn folder(path: &str) -> std::result::Result<PathBuf, &'static str> {
    Some(PathBuf::from(path)).filter(|path| path.is_dir()).ok_or("it is not a folder")
}

/// Opens recordings that are to be joined. One that is named twice would count twice.
pub fn open_all(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let real_paths =
        Vec::from_iter(paths.iter().map(|path| path.canonicalize().unwrap_or(path.clone())));
    match (1..paths.len()).find(|&at| real_paths[..at].contains(&real_paths[at])) {
        Some(at) => {
            Err(format!("{} is given twice. Name each recording once", paths[at].display()).into())
        }
        None => paths.iter().map(|path| crate::source::open(path)).collect(),
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let sources = open_all(&arguments.recordings)?;
    let recordings = Vec::from_iter(sources.iter().map(|source| &*source.recording));
    let options = Options {
        kernels: arguments.kernels.clone(),
        source_folders: arguments.source_path.clone(),
    };
    let mut hotspots = Hotspots::of(&recordings, &options)?;
    if hotspots.kernels.is_empty() {
        // One of them may be the cause.
        print::caveats(&hotspots.caveats);
        return Err(match &arguments.kernels {
            Some(pattern) if recordings.iter().any(|recording| Hotspots::are_in(recording)) => format!(
                "--kernels `{pattern}` matches no kernel that was sampled, counted or found wasteful. Leave it out to see those that were"
            ),
            _ => "there are no PC samples, instruction counts or wasteful memory accesses to show. Record with \
                  `wavetap record --pc-sampling -- COMMAND`"
                .into(),
        }
        .into());
    }
    if !arguments.instructions {
        for kernel in &mut hotspots.kernels {
            kernel
                .instructions
                .retain(|it| it.samples > 0 || it.executions.is_some_and(|count| count > 0));
        }
    }
    match arguments.format {
        Format::Table => {
            return print_report(table::paragraphs(&arguments, &hotspots), &hotspots.caveats);
        }
        Format::Csv => print_csv(&hotspots.kernels, arguments.instructions)?,
        Format::Json => print_json(&hotspots)?,
    }
    print::caveats(&hotspots.caveats);
    Ok(())
}

/// What a line and an instruction both have.
struct Entry<'a> {
    place: Option<&'a Place>,
    offset: Option<i64>,
    text: Option<&'a str>,
    samples: u64,
    percent: f64,
    stalls: &'a [Stall],
    waits_for: &'a [wavetap_hotspots::Load],
    executions: Option<u64>,
    active_lanes: Option<f64>,
}

fn lines(kernel: &Kernel) -> impl Iterator<Item = Entry<'_>> {
    kernel.lines.iter().map(|line| Entry {
        place: Some(&line.place),
        offset: None,
        text: line.text.as_deref(),
        samples: line.samples,
        percent: line.percent,
        stalls: &line.stalls,
        waits_for: &line.waits_for,
        executions: line.executions,
        active_lanes: line.active_lanes,
    })
}

fn instructions(kernel: &Kernel) -> impl Iterator<Item = Entry<'_>> {
    kernel.instructions.iter().map(|it| Entry {
        place: it.place.as_ref(),
        offset: it.offset,
        text: it.text.as_deref(),
        samples: it.samples,
        percent: it.percent,
        stalls: &it.stalls,
        waits_for: &it.waits_for,
        executions: it.executions,
        active_lanes: it.active_lanes,
    })
}

/// A row for each line or, where those are not known or not wanted, for each instruction.
fn print_csv(kernels: &[Kernel], by_instruction: bool) -> Result<()> {
    let mut printer = start_csv(&CSV_COLUMNS)?;
    for kernel in kernels {
        let by_instruction = by_instruction || kernel.lines.is_empty();
        let entries: Vec<_> =
            if by_instruction { instructions(kernel).collect() } else { lines(kernel).collect() };
        for entry in entries {
            printer.row(&[
                text(&kernel.name),
                optional_text(entry.place.map(|place| &*place.file)),
                integer(entry.place.map(|place| place.line)),
                integer(entry.offset),
                optional_text(entry.text.map(str::trim)),
                integer(Some(entry.samples)),
                Value::Real(entry.percent),
                optional_text(entry.stalls.first().map(|stall| &*stall.id)),
                real(entry.stalls.first().map(|stall| stall.percent)),
                integer(entry.executions),
                real(entry.active_lanes),
            ])?;
        }
    }
    Ok(printer.finish()?)
}
