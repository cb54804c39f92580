//! `wavetap diff`: compares two recordings, and can fail if the second is slower.

mod csv;
mod findings;
mod text;
mod verdict;

use std::io::ErrorKind::BrokenPipe;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use regex::Regex;
use serde::Serialize;
use wavetap_diff::{Diff, Gate, Options, Outcome, Subject};

use self::text::Layout;
use super::part::Part;
use crate::print::progress::progress;
use crate::print::{self, DEFAULT_TOP, Format};
use crate::{Result, source};

/// 1 is a failure of wavetap's own, and 2 a mistake in the command line.
const SLOWER: i32 = 3;
const UNDECIDED: i32 = 4;
const GATE: &str = "As a gate";

#[derive(Clone, Copy, ValueEnum)]
enum Judged {
    /// A steady step, host time included
    Step,
    /// All kernels together
    Total,
    /// Each kernel, and each operator where kernels' names differ
    Kernels,
    /// Each kind of copy
    Copies,
    /// Each range, on the host and on the GPU
    Ranges,
}

#[derive(Args)]
#[command(
    after_help = "With --fail-above, the exit status is 3 if B is too much slower, and 4 if that cannot be told, \
as when a recording is empty, lost kernels or was cut short. 1 and 2 are wavetap's own failures."
)]
pub struct Arguments {
    /// The baseline: a recording, or another profiler's file or folder
    a: PathBuf,

    /// What to compare with it
    b: PathBuf,

    /// Only kernels whose names match, and no copies
    #[arg(long, value_name = "REGEX")]
    kernels: Option<Regex>,

    /// Only ranges whose names match
    #[arg(long, value_name = "REGEX")]
    ranges: Option<Regex>,

    /// How many rows a table shows; CSV and JSON have them all
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TOP as u32, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

    /// Show whole names, with template arguments and parameters
    #[arg(long)]
    full_names: bool,

    /// How to print the result
    #[arg(long, default_value = "table")]
    format: Format,

    /// Exit with status 3 if B is more than this much slower than A. --fail-on says which times are judged
    #[arg(long, value_name = "PERCENT", value_parser = percent, allow_negative_numbers = true, help_heading = GATE)]
    fail_above: Option<f64>,

    /// Which times to judge [default: step; with no steps, total,kernels; with no kernels, ranges]
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "fail_above", help_heading = GATE)]
    fail_on: Vec<Judged>,

    #[command(flatten)]
    part: Part,
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    diff: &'a Diff,
    gate: Option<&'a Gate>,
}

fn percent(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text.trim().strip_suffix('%').unwrap_or(text).trim().parse().ok();
    let number = number.filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or("give a percentage of 0 or more, such as 5 or 2.5")
}

pub fn run(arguments: Arguments) -> Result<()> {
    let diff = compare(&arguments)?;
    let subjects = arguments.fail_on.iter().map(|judged| match judged {
        Judged::Step => Subject::Step,
        Judged::Total => Subject::Total,
        Judged::Kernels => Subject::Kernels,
        Judged::Copies => Subject::Copies,
        Judged::Ranges => Subject::Ranges,
    });
    let gate = arguments.fail_above.map(|limit| Gate::of(&diff, limit, &Vec::from_iter(subjects)));
    let layout = Layout::new(&diff, arguments.top as usize, arguments.full_names);
    let printed = show(&arguments, &layout, gate.as_ref());
    let Some(gate) = gate else { return Ok(printed?) };

    // A reader that has had enough must not turn a failed gate into a success.
    verdict::lines(&gate, &layout).iter().for_each(|line| print::message(line));
    let status = match gate.outcome {
        Outcome::Passed => return Ok(printed?),
        Outcome::Failed => SLOWER,
        Outcome::Undecided => UNDECIDED,
    };
    if let Some(error) = printed.as_ref().err().filter(|error| error.kind() != BrokenPipe) {
        print::message(&format!("error: {error}"));
    }
    std::process::exit(status)
}

/// Temporary imports are gone by the time that this returns. Their warnings are among the caveats.
fn compare(arguments: &Arguments) -> Result<Diff> {
    let part = &arguments.part;
    let (a, b) = (source::open_part(&arguments.a, part)?, source::open_part(&arguments.b, part)?);
    let options = Options {
        kernels: arguments.kernels.clone(),
        ranges: arguments.ranges.clone(),
        ignores_steps: part.whole,
    };
    let diff = Diff::of(&a.recording, &b.recording, &options, progress("Comparing"))?;
    for (noun, pattern, found) in
        [("kernel", &options.kernels, &diff.kernels), ("range", &options.ranges, &diff.ranges)]
    {
        if let Some(pattern) = pattern.as_ref().filter(|_| found.is_empty()) {
            return Err(format!(
                "no {noun}'s name matches `{pattern}` in either recording. To list the names, leave \
                 out --{noun}s and add --format csv"
            )
            .into());
        }
    }
    Ok(diff)
}

fn show(arguments: &Arguments, layout: &Layout, gate: Option<&Gate>) -> io::Result<()> {
    let diff = layout.diff;
    match arguments.format {
        Format::Table => {
            return io::stdout().write_all(layout.text([&arguments.a, &arguments.b]).as_bytes());
        }
        Format::Json => {
            writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&Document { diff, gate })?)?;
        }
        Format::Csv => csv::write(diff)?,
    }
    diff.caveats.iter().for_each(|caveat| print::message(&text::caveat(caveat)));
    Ok(())
}
