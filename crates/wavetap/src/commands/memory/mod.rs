//! `wavetap memory`: what `record --memory` found.

mod accesses;
mod context;
mod data;
mod heatmap;
mod omniprobe;
mod remarks;
mod table;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use regex::Regex;
use wavetap_hotspots::Hotspots;
use wavetap_memory::{DispatchKey, Model, Report};
use wavetap_store::schema::memory_dispatches;

use self::context::Context;
use super::output::print_json;
use super::source::open_all;
use crate::{Result, print};

const CHOOSING: &str = "Choosing dispatches";
const VIEWS: &str = "Other views";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
    /// The JSON of omniprobe's MemoryAnalysis
    Omniprobe,
}

#[derive(Args)]
#[command(after_help = models())]
pub struct Arguments {
    /// A recording made with `record --memory`. With ordinary or PC-sampled ones too, findings are ranked by time
    #[arg(value_name = "REC", required = true)]
    recordings: Vec<PathBuf>,

    /// The GPU model to evaluate a simulated recording for [default: the recording's own]
    #[arg(long, value_name = "NAME", value_parser = Model::named)]
    model: Option<&'static Model>,

    /// How many lines or allocations a table shows; CSV and JSON have them all
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

    /// Where to look for source files that the recording lacks; may be repeated
    #[arg(long, value_name = "DIR")]
    source_path: Vec<PathBuf>,

    /// Show whole names, with template arguments and parameters
    #[arg(long)]
    full_names: bool,

    /// How to print the result
    #[arg(long, default_value = "table")]
    format: Format,

    /// Only kernels whose names match
    #[arg(long, value_name = "REGEX", help_heading = CHOOSING)]
    kernels: Option<Regex>,

    /// Only these dispatches
    #[arg(long, value_name = "ID", value_delimiter = ',', help_heading = CHOOSING)]
    dispatch: Vec<i64>,

    /// Only this process's dispatches, by its id in the table `processes`
    #[arg(long, value_name = "ID", help_heading = CHOOSING)]
    process: Option<i64>,

    /// Requests to global memory, by allocation and page
    #[arg(long, help_heading = VIEWS)]
    heatmap: bool,

    /// Each lane's address, as kept by `record --address-log N`
    #[arg(long, conflicts_with = "heatmap", help_heading = VIEWS)]
    address_log: bool,
}

fn models() -> String {
    let line = |model: &Model| {
        format!("  {:8}{}: {}\n", model.name, model.description, context::geometry(model))
    };
    format!("Models:\n{}", Model::all().iter().map(line).collect::<String>())
}

impl Arguments {
    fn chooses(&self, (process, dispatch): DispatchKey, kernel: &str) -> bool {
        self.process.is_none_or(|wanted| wanted == process)
            && (self.dispatch.is_empty() || self.dispatch.contains(&dispatch))
            && self.kernels.as_ref().is_none_or(|pattern| pattern.is_match(kernel))
    }

    fn check(&self) -> Result<()> {
        if self.format == Format::Omniprobe && (self.heatmap || self.address_log) {
            return Err("omniprobe's layout holds only findings. Use --format json".into());
        }
        match self.source_path.iter().find(|folder| !folder.is_dir()) {
            Some(path) => Err(format!("--source-path {} is not a folder", path.display()).into()),
            None => Ok(()),
        }
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    arguments.check()?;
    let sources = open_all(&arguments.recordings)?;
    let mut others = Vec::from_iter(sources.iter().map(|source| &*source.recording));
    let inspected = others.iter().position(|one| one.has_rows(&memory_dispatches::TABLE));
    let recording = others.remove(inspected.unwrap_or(0));
    let mut report =
        Report::read_some(recording, arguments.model, |key, name| arguments.chooses(key, name))?;
    report.find_sources(&arguments.source_path);
    if !others.is_empty() {
        Hotspots::rank_by_time(&mut report, &others)?;
    }
    let context = Context::read(recording, &arguments, &report)?;

    if arguments.heatmap {
        heatmap::print(recording, &arguments, &context, &report)?;
    } else if arguments.address_log {
        accesses::print(recording, arguments.format, &context, &report)?;
    } else {
        match arguments.format {
            Format::Table => return print_text(&table::lines(&arguments, &context, &report)),
            Format::Csv => data::print_csv(&report)?,
            Format::Json => print_json(&data::Document::new(&context, &report))?,
            Format::Omniprobe => print_json(&omniprobe::document(&context, &report))?,
        }
    }
    print::caveats(&context.caveats);
    Ok(())
}

fn print_text(lines: &[String]) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    lines.iter().try_for_each(|line| writeln!(out, "{}", print::visible(line.trim_end())))?;
    Ok(out.flush()?)
}
