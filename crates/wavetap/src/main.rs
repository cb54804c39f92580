//! The `wavetap` command.

mod commands;
mod print;
mod sampling;
mod source;
mod values;

use std::error::Error;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use wavetap_record::counters;
use wavetap_selftest::workload;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A low-overhead GPU profiler for unmodified CUDA, HIP and OpenCL programs.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "Start with `wavetap demo`, or `wavetap record -- ./your-program`."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command, record its GPU work, and print where the time went
    #[command(args_override_self = true)]
    Record(Box<commands::record::Arguments>),
    /// Show where the time went in a recording
    Summary(commands::summary::Arguments),
    /// List a job's steps, which are found from its ranges or from the period of its launches
    Steps(commands::steps::Arguments),
    /// Show GPU time by Python line, module, operator or range
    Tree(commands::tree::Arguments),
    /// Show GPU memory over time, and who held it at the peak
    Allocations(commands::allocations::Arguments),
    /// Show each collective's bandwidth, and which ranks the others waited for
    Collectives(commands::collectives::Arguments),
    /// Run SQL over a recording's tables
    Query(commands::query::Arguments),
    /// Show what limits each kernel, from its hardware counters
    Analyze(commands::analyze::Arguments),
    /// Show a kernel's source lines, with their share of its time and why they stall
    Source(commands::source::Arguments),
    /// Name the source lines that waste memory bandwidth, from `record --memory`
    Memory(commands::memory::Arguments),
    /// Compare two recordings, largest change first
    Diff(commands::diff::Arguments),
    /// Explore a recording in a browser
    View(commands::view::Arguments),
    /// Write a recording as one HTML file to share
    Report(commands::report::Arguments),
    /// Start, stop or snapshot the capture of a run in progress
    Ctl(commands::ctl::Arguments),
    /// Watch, record or serve the counters of whole devices
    Monitor(commands::monitor::Arguments),
    /// Show the counters, metrics and sets that `record --counters` takes
    List(commands::list::Arguments),
    /// Write a recording in another format, or through a plugin
    Export(commands::export::Arguments),
    /// Make a recording from other profilers' files
    Import(commands::import::Arguments),
    /// Run a command with rocprof's or rocprofv3's flags, and write the files that their scripts read
    Rocprof(commands::rocprof::Arguments),
    /// Check what works on this machine, and say how to fix the rest
    Doctor(commands::doctor::Arguments),
    /// Record a small built-in job that has a planted fault, and show what fixing it gains
    Demo(commands::demo::Arguments),
    /// Print shell completions, or write the man pages
    Generate(commands::generate::Arguments),
    /// The process that plans `record`'s counters
    #[command(hide = true, name = counters::PLANNER_SUBCOMMAND)]
    Plan { request: String },
    /// The process that samples devices
    #[command(hide = true, name = wavetap_collect::SAMPLER_SUBCOMMAND)]
    Sampler { request: String },
    /// What `demo` and `doctor` record
    #[command(hide = true, name = workload::SUBCOMMAND)]
    Workload { words: Vec<String> },
    /// The process that an output plugin runs in
    #[command(hide = true, name = wavetap_export::plugin::HOST_SUBCOMMAND)]
    PluginHost { library: PathBuf },
}

fn main() -> ExitCode {
    wavetap_collect::serve_if_witness();
    let words = wavetap_rocprof::with_subcommand(std::env::args_os());
    let result = match Arguments::parse_from(words).command {
        Command::Record(arguments) => commands::record::run(*arguments),
        Command::Summary(arguments) => commands::summary::run(arguments),
        Command::Steps(arguments) => commands::steps::run(arguments),
        Command::Tree(arguments) => commands::tree::run(arguments),
        Command::Allocations(arguments) => commands::allocations::run(arguments),
        Command::Collectives(arguments) => commands::collectives::run(arguments),
        Command::Source(arguments) => commands::source::run(arguments),
        Command::Query(arguments) => commands::query::run(arguments),
        Command::Analyze(arguments) => commands::analyze::run(arguments),
        Command::Memory(arguments) => commands::memory::run(arguments),
        Command::Diff(arguments) => commands::diff::run(arguments),
        Command::View(arguments) => commands::view::run(arguments),
        Command::Report(arguments) => commands::report::run(arguments),
        Command::Ctl(arguments) => commands::ctl::run(arguments),
        Command::Generate(arguments) => commands::generate::run(arguments),
        Command::List(arguments) => commands::list::run(arguments),
        Command::Monitor(arguments) => commands::monitor::run(arguments),
        Command::Sampler { request } => {
            wavetap_collect::serve_sampler(&request).map_err(Into::into)
        }
        Command::Plan { request } => counters::serve_planner(&request).map_err(Into::into),
        Command::Export(arguments) => commands::export::run(arguments),
        Command::Import(arguments) => commands::import::run(arguments),
        Command::Rocprof(arguments) => commands::rocprof::run(arguments),
        Command::Doctor(arguments) => commands::doctor::run(arguments),
        Command::Demo(arguments) => commands::demo::run(arguments),
        Command::Workload { words } => workload::serve(&words),
        Command::PluginHost { library } => {
            wavetap_export::plugin::serve(&library).map_err(Into::into)
        }
    };
    result.map_or_else(|error| fail(&*error), |()| ExitCode::SUCCESS)
}

fn fail(error: &(dyn Error + 'static)) -> ExitCode {
    let causes = || std::iter::successors(Some(error), |&error| error.source());
    // Whoever was reading, such as `head`, has had enough.
    if causes().any(|cause| {
        cause.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    }) {
        return ExitCode::SUCCESS;
    }
    print::message(&format!("error: {error}"));
    // A shell's codes, so that a script sees what it would without wavetap.
    ExitCode::from(match causes().find_map(|cause| cause.downcast_ref()) {
        Some(wavetap_collect::Error::Launch { cause, .. })
            if cause.kind() == ErrorKind::NotFound =>
        {
            127
        }
        Some(wavetap_collect::Error::Launch { .. }) => 126,
        Some(wavetap_collect::Error::EncoderPanicked(status)) => wavetap_collect::end_as(*status),
        _ => 1,
    })
}
