//! The flags of rocprof and rocprofv3, spelt as those tools spell them.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{Args, Parser, ValueEnum};
use regex::Regex;
use wavetap_export::Window;
use wavetap_record::values;

use super::periods::{self, Cycle};

/// Run a command with rocprof's or rocprofv3's flags, and write the files that their scripts read
#[derive(Parser)]
#[command(
    name = "wavetap rocprof",
    bin_name = "wavetap rocprof",
    version,
    max_term_width = 100,
    args_override_self = true
)]
pub struct Flags {
    /// Whose files to write: 1 for rocprof's, 3 for rocprofv3's [default: as the other flags suggest]
    #[arg(long, value_name = "N")]
    pub tool_version: Option<Version>,

    /// A file of `pmc:` lines and filters, a YAML or JSON list of jobs, or rocprof's XML
    #[arg(short, long, value_name = "FILE")]
    pub input: Option<PathBuf>,

    /// List this device's counters
    #[arg(short = 'L', long, aliases = ["list-metrics", "list-counters", "list-basic", "list-derived"])]
    pub list_avail: bool,

    /// The command and its arguments
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,

    #[command(flatten)]
    pub job: JobFlags,
}

/// Those that a job in an input file may have too.
#[derive(Args)]
pub struct JobFlags {
    /// rocprof's CSV file, or what the names of rocprofv3's files begin with
    #[arg(short, long, value_name = "NAME")]
    pub output_file: Option<String>,

    /// The folder for rocprofv3's files, or for rocprof's text traces
    #[arg(short = 'd', long, value_name = "DIR")]
    pub output_directory: Option<String>,

    /// Trace calls to HIP, CUDA and OpenCL and, as rocprof, their kernels and copies
    #[arg(long)]
    pub hip_trace: bool,

    /// Trace calls to HSA and, as rocprof, kernels and copies
    #[arg(long)]
    pub hsa_trace: bool,

    /// Trace every API, kernels and copies and, as rocprofv3, markers
    #[arg(short, long)]
    pub sys_trace: bool,

    /// Write statistics
    #[arg(long)]
    pub stats: bool,

    #[command(flatten)]
    pub v1: RocprofFlags,

    #[command(flatten)]
    pub v3: Rocprofv3Flags,
}

#[derive(Args)]
#[group(id = Version::Rocprof.tool())]
#[command(next_help_heading = "rocprof's")]
pub struct RocprofFlags {
    /// Trace ROCTx and NVTX markers
    #[arg(long)]
    pub roctx_trace: bool,

    /// Name kernels without namespaces, template arguments or parameters [env: ROCP_TRUNCATE_NAMES]
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub basenames: Option<bool>,

    /// Give kernels their times, as statistics and tracing do too
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub timestamp: Option<bool>,

    /// With off, trace nothing until the program calls roctracer_start, or only what --trace-period covers
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub trace_start: Option<bool>,

    /// Write only these periods, such as 1s:10ms:100ms
    #[arg(long, value_name = "DELAY:LENGTH:RATE", value_parser = periods::parse_trace_period)]
    pub trace_period: Option<Window>,

    /// Has no effect: the recording reaches the disk every second
    #[arg(long, value_name = "TIME", value_parser = values::timeout)]
    flush_rate: Option<std::time::Duration>,
}

#[derive(Args)]
#[group(id = Version::Rocprofv3.tool())]
#[command(next_help_heading = "rocprofv3's")]
pub struct Rocprofv3Flags {
    /// Trace HIP's, CUDA's and OpenCL's calls, kernels, copies and markers
    #[arg(short, long)]
    pub runtime_trace: bool,

    /// Trace kernels
    #[arg(long)]
    pub kernel_trace: bool,

    /// Trace copies and fills
    #[arg(long)]
    pub memory_copy_trace: bool,

    /// Trace ROCTx and NVTX markers
    #[arg(long)]
    pub marker_trace: bool,

    /// Like --hip-trace, without the __hip calls that the compiler adds
    #[arg(long)]
    pub hip_runtime_trace: bool,

    /// Trace the __hip calls
    #[arg(long)]
    pub hip_compiler_trace: bool,

    /// Like --hsa-trace, without the hsa_amd calls
    #[arg(long)]
    pub hsa_core_trace: bool,

    /// Trace the hsa_amd calls
    #[arg(long)]
    pub hsa_amd_trace: bool,

    /// Count these for each kernel
    #[arg(long, value_name = "COUNTER", num_args = 1..)]
    pub pmc: Vec<String>,

    /// csv, pftrace or both [default: csv]
    #[arg(short = 'f', long, value_name = "FORMAT", num_args = 1.., value_delimiter = ',', value_parser = parse_format)]
    pub output_format: Vec<OutputFormat>,

    /// Print wavetap's summary
    #[arg(short = 'S', long)]
    pub summary: bool,

    /// Name kernels as the compiler did
    #[arg(short = 'M', long)]
    pub mangled_kernels: bool,

    /// Name kernels without namespaces, template arguments or parameters
    #[arg(short = 'T', long)]
    pub truncate_kernels: bool,

    /// Count only the kernels whose names match. With no counters, trace only those
    #[arg(long, value_name = "REGEX")]
    pub kernel_include_regex: Option<Regex>,

    /// Leave out the kernels whose name matches
    #[arg(long, value_name = "REGEX")]
    pub kernel_exclude_regex: Option<Regex>,

    /// Likewise, only these launches of each kernel, from 1, such as "[1, 5-8]"
    #[arg(long, value_name = "LIST", num_args = 1.., value_parser = parse_iterations)]
    pub kernel_iteration_range: Vec<Iterations>,

    /// Write only these periods, one after another. A REPEAT of 0 never ends
    #[arg(short = 'P', long, value_name = "DELAY:DURATION:REPEAT", num_args = 1.., value_parser = periods::parse_cycle)]
    pub collection_period: Vec<Cycle>,

    /// The unit of those times [default: sec]
    #[arg(long, value_name = "UNIT", value_parser = ["hour", "min", "sec", "msec", "usec", "nsec"])]
    pub collection_period_unit: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Version {
    #[value(name = "1")]
    Rocprof,
    #[value(name = "3")]
    Rocprofv3,
}

impl Version {
    pub fn tool(self) -> &'static str {
        match self {
            Self::Rocprof => "rocprof",
            Self::Rocprofv3 => "rocprofv3",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum OutputFormat {
    Csv,
    Perfetto,
}

fn parse_format(text: &str) -> Result<OutputFormat, &'static str> {
    match &*text.trim().to_lowercase() {
        "csv" => Ok(OutputFormat::Csv),
        "pftrace" => Ok(OutputFormat::Perfetto),
        _ => Err(
            "wavetap does not write that format of rocprofv3's. Give csv or pftrace, and `--` before \
             the command. For SQL or Chrome's JSON, add --recording DIR and use `wavetap export`",
        ),
    }
}

#[derive(Clone)]
pub struct Iterations(pub Vec<RangeInclusive<u64>>);

/// Brackets may nest, and mean nothing.
fn parse_iterations(text: &str) -> Result<Iterations, String> {
    let closed_up = text.split('-').map(str::trim).collect::<Vec<_>>().join("-");
    let spans = closed_up.split(|c: char| "[],".contains(c) || c.is_whitespace());
    spans
        .filter(|span| !span.is_empty())
        .map(values::launches)
        .collect::<Result<_, _>>()
        .map(Iterations)
}

/// The items of a list that has commas or spaces between them.
pub fn items(list: &str) -> impl Iterator<Item = String> {
    let items = list.split(|c: char| ",;".contains(c) || c.is_whitespace());
    items.filter(|item| !item.is_empty()).map(String::from)
}
