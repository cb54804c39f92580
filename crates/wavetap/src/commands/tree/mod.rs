//! `wavetap tree`: GPU time by Python line, module, operator or range.

mod data;
mod table;

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use regex::Regex;
use wavetap_attribution::tree::{Level, Options, Tree};
use wavetap_base::names;
use wavetap_store::schema::Vocabulary;

use super::frames::Frames;
use super::output::{print_json, print_report};
use super::part::Part;
use crate::{Result, print, source};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    /// A line for each stack, with its nanoseconds, for flame graphs
    Folded,
    Csv,
    Json,
}

#[derive(Args)]
pub struct Arguments {
    /// A recording, or another profiler's file or folder
    #[arg(value_name = "REC")]
    recording: PathBuf,

    /// Group GPU time by these levels; a list nests them, as in module,operator [default: the first that the recording has]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = level())]
    by: Vec<Level>,

    /// Only kernels whose names match
    #[arg(long, value_name = "REGEX")]
    kernels: Option<Regex>,

    /// Only this rank [default: all, added up]
    #[arg(long, value_name = "N")]
    rank: Option<i64>,

    /// Split every operator by its input shapes. Matrix products are always split
    #[arg(long)]
    shapes: bool,

    /// Hide nodes with less than this share of the time; the other formats have every node
    #[arg(long, value_name = "PERCENT", default_value_t = 2.0, value_parser = percent)]
    min_percent: f64,

    /// How many matrix products the table shows
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,

    /// Show whole names, with template arguments and parameters
    #[arg(long)]
    full_names: bool,

    /// How to print the result
    #[arg(long, default_value = "table")]
    format: Format,

    #[command(flatten)]
    frames: Frames,

    #[command(flatten)]
    part: Part,
}

fn level() -> impl TypedValueParser<Value = Level> {
    PossibleValuesParser::new(Level::ALL.map(Level::word))
        .map(|word| Level::named(&word).unwrap_or_default())
}

fn percent(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number
        .filter(|number| (0.0..=100.0).contains(number))
        .ok_or("give a number from 0 to 100, such as 0.5")
}

impl Arguments {
    fn kernel_name(&self, name: &str) -> String {
        if self.full_names { name.into() } else { names::short(name) }
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let source = source::open_part(&arguments.recording, &arguments.part)?;
    let options = Options {
        by: arguments.by.clone(),
        folding: arguments.frames.folding(),
        is_whole_run: arguments.part.whole,
        kernels: arguments.kernels.clone(),
        rank: arguments.rank,
        shows_shapes: arguments.shapes,
    };
    let tree = Tree::of(&source.recording, &options)?;
    if let Some(pattern) = arguments.kernels.as_ref().filter(|_| tree.root.launches == 0) {
        let (path, covers) = (arguments.recording.display(), &tree.covers);
        return Err(format!(
            "--kernels `{pattern}` matches no kernel in {covers}. `wavetap summary {path} --whole --full-names` lists the kernels"
        )
        .into());
    }
    match arguments.format {
        Format::Table => return print_report(table::paragraphs(&arguments, &tree), &tree.caveats),
        Format::Folded => data::print_folded(&arguments, &tree)?,
        Format::Csv => data::print_csv(&tree)?,
        Format::Json => print_json(&tree)?,
    }
    print::caveats(&tree.caveats);
    Ok(())
}
