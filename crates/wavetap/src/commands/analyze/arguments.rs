//! The command's options.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{ArgGroup, Args, ValueEnum};
use regex::Regex;
use wavetap_counters::catalogue::{CHANNELS, Library};
use wavetap_diagnose::Per;
use wavetap_diagnose::profile::{Grouping, Request};
use wavetap_diagnose::roofline::LEVELS;

use crate::Result;
use crate::print::Format;

const CHOOSING: &str = "Choosing dispatches";
const VIEWS: &str = "Views";
const EXTENDING: &str = "Extending the catalogue";

#[derive(Clone, Copy, ValueEnum)]
enum By {
    Kernel,
    /// A kernel's launches of one size
    Shape,
    Dispatch,
    All,
}

#[derive(Clone, Copy, ValueEnum)]
enum Each {
    Kernel,
    Wave,
    Cycle,
    Second,
}

#[derive(Args)]
#[command(
    group(ArgGroup::new("view").args(["show", "explain", "diagnosis", "unmatched", "roofline", "memory_chart", "channels"])),
    after_help = "With no view, the table is each kernel's limiter, the evidence and what to try, and CSV and JSON \
have every metric that was collected. `wavetap list` describes the metrics and sets."
)]
pub struct Arguments {
    /// A recording with counters, a rocprofiler-compute workload, or rocprofv3's or Nsight Compute's CSV
    #[arg(value_name = "REC")]
    pub recording: PathBuf,

    /// Recordings of the same program with PC samples or memory findings, so that diagnoses cite lines
    #[arg(value_name = "MORE")]
    pub more_recordings: Vec<PathBuf>,

    /// Fail if a chosen dispatch could not be joined to a pass, or if kernels or counters were lost
    #[arg(long)]
    pub strict: bool,

    /// How many kernels a table shows; CSV and JSON have them all [default: 6, or 1 for --memory-chart and --channels]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,

    /// Show whole names, with template arguments and parameters
    #[arg(long)]
    pub full_names: bool,

    /// How to print the result
    #[arg(long, default_value = "table")]
    pub format: Format,

    /// Only kernels whose names match
    #[arg(long, value_name = "REGEX", help_heading = CHOOSING)]
    pub kernels: Option<Regex>,

    /// Only these dispatches, with a result for each
    #[arg(long, value_name = "ID", value_delimiter = ',', help_heading = CHOOSING)]
    pub dispatch: Vec<i64>,

    /// Only this process's dispatches, by its id in the table `processes`
    #[arg(long, value_name = "ID", help_heading = CHOOSING)]
    pub process: Option<i64>,

    /// How to group launches into one result [default: kernel]
    #[arg(long, value_name = "GROUP", help_heading = CHOOSING)]
    by: Option<By>,

    /// Values of these metrics, sets or counters; `*` stands for any text
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = name, help_heading = VIEWS)]
    pub show: Vec<String>,

    /// Show counts per kernel launch, wave, cycle or second [default: kernel]
    #[arg(long, value_name = "UNIT", help_heading = VIEWS, conflicts_with_all = ["diagnosis", "unmatched", "roofline"])]
    per: Option<Each>,

    /// A metric's formula, inputs and passes, and why a value is blank
    #[arg(long, value_name = "METRIC", value_parser = name, help_heading = VIEWS)]
    pub explain: Option<String>,

    /// Limiters, evidence and advice, in CSV and JSON too
    #[arg(long, help_heading = VIEWS)]
    pub diagnosis: bool,

    /// Every dispatch that could not be joined to a pass
    #[arg(long, help_heading = VIEWS)]
    pub unmatched: bool,

    /// Each kernel's arithmetic rate and intensity, against the device's roofs
    #[arg(long, help_heading = VIEWS)]
    pub roofline: bool,

    /// A drawing of a kernel's traffic through each level of memory
    #[arg(long, help_heading = VIEWS)]
    pub memory_chart: bool,

    /// L2's requests, hits and latencies in each of its channels (AMD)
    #[arg(long, help_heading = VIEWS)]
    pub channels: bool,

    /// Write the roofline to this file too or, with --memory-chart, that chart
    #[arg(long, value_name = "FILE", help_heading = VIEWS, conflicts_with_all = ["show", "explain", "diagnosis", "unmatched", "channels"])]
    pub svg: Option<PathBuf>,

    /// Replace the file of --svg if it exists
    #[arg(long, requires = "svg", help_heading = VIEWS)]
    pub force: bool,

    /// The memory whose bytes the roofline counts
    #[arg(long, default_value = LEVELS[0], value_parser = PossibleValuesParser::new(LEVELS), help_heading = VIEWS)]
    pub level: String,

    /// A TOML file of your own metrics
    #[arg(long, value_name = "FILE", help_heading = EXTENDING)]
    pub metrics: Vec<PathBuf>,

    /// Set or override a property of the device, such as max_sclk=2200
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = constant, help_heading = EXTENDING)]
    pub constant: Vec<(String, f64)>,

    /// Set or override the device's architecture, such as gfx942 or sm_90
    #[arg(long, value_name = "NAME", help_heading = EXTENDING)]
    pub architecture: Option<String>,

    #[command(flatten)]
    pub part: crate::commands::part::Part,
}

fn name(text: &str) -> std::result::Result<String, &'static str> {
    Some(text.trim()).filter(|name| !name.is_empty()).map(Into::into).ok_or("a name is empty")
}

fn constant(text: &str) -> std::result::Result<(String, f64), &'static str> {
    let parsed = text.split_once('=').and_then(|(name, value)| {
        let value = value.trim().parse().ok().filter(|value: &f64| value.is_finite())?;
        Some((name.trim().trim_start_matches('$').to_owned(), value))
    });
    parsed.ok_or("give a name and a number, such as max_sclk=2200")
}

impl Arguments {
    pub fn request(&self) -> Result<Request> {
        if let Some(path) = self.metrics.iter().find(|path| !path.exists()) {
            let path = path.display();
            return Err(format!("there is no file {path}. To choose metrics, use --show").into());
        }
        if self.per.is_some() && self.svg.is_some() && !self.memory_chart {
            return Err(
                "--per has no meaning for the roofline. Leave it out, or add --memory-chart".into(),
            );
        }
        let channels = self.channels.then(|| CHANNELS.into());
        Ok(Request {
            library: Library::load(&self.metrics)?,
            kernels: self.kernels.clone(),
            dispatches: self.dispatch.clone(),
            process: self.process,
            grouping: match self.by {
                None if self.dispatch.is_empty() => Grouping::Kernel,
                None | Some(By::Dispatch) => Grouping::Dispatch,
                Some(By::Kernel) => Grouping::Kernel,
                Some(By::Shape) => Grouping::Shape,
                Some(By::All) => Grouping::All,
            },
            names: self.show.iter().chain(&self.explain).cloned().chain(channels).collect(),
            architecture: self.architecture.as_ref().map(|name| name.trim().to_lowercase()),
            constants: self.constant.clone(),
        })
    }

    pub fn per(&self) -> Per {
        match self.per {
            None | Some(Each::Kernel) => Per::Kernel,
            Some(Each::Wave) => Per::Wave,
            Some(Each::Cycle) => Per::Cycle,
            Some(Each::Second) => Per::Second,
        }
    }

    /// What `per` says, for a heading.
    pub fn each(&self) -> &'static str {
        match self.per() {
            Per::Kernel => "for one launch",
            Per::Wave => "for each wave",
            Per::Cycle => "for each cycle",
            Per::Second => "for each second",
        }
    }

    pub fn top(&self) -> usize {
        let fills_a_screen = self.memory_chart || self.channels;
        self.top.unwrap_or(if fills_a_screen { 1 } else { 6 }) as usize
    }

    /// Whether a table is of values, and not the diagnosis, which has no counts to divide.
    pub fn shows_values(&self) -> bool {
        !self.show.is_empty() || self.per.is_some()
    }
}
