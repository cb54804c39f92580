//! Turns flags into a plan, and prints what was recorded.

mod capture;
pub mod counters;
mod detail;
mod light;
mod memory;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use wavetap_base::text;
use wavetap_collect::WaitFor;
use wavetap_record::values::buffer_size;
use wavetap_record::{Plan, Tracing};
use wavetap_summary::Summary;
use wavetap_wire::OnFull;

use super::export::plugins;
use crate::print::{self, summary::Style};
use crate::values::one_of;
use crate::{Result, sampling};

const POLICIES: &[(&str, OnFull, &str)] = &[
    ("drop", OnFull::Drop, "Drop records and count them; the program never stalls"),
    ("wait", OnFull::Wait, "Wait for room and record the time waited; nothing is lost"),
];
const LEFTOVERS: &[(&str, WaitFor, &str)] = &[
    (
        "active",
        WaitFor::Active,
        "Until they have recorded nothing for 10 s, or 2 s if they never used a GPU",
    ),
    ("all", WaitFor::All, "Until all of them have ended"),
    ("none", WaitFor::Nothing, "None of them"),
];

#[derive(Args)]
#[command(group(ArgGroup::new("chooses").multiple(true)))]
pub struct Arguments {
    /// The folder to write, which must be new or empty [default: wavetap-PROGRAM-N]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// The API calls to record: names, patterns with *, `default`, `all` or `none`
    ///
    /// The default is every OpenCL call, and the CUDA, HIP and HSA calls that launch, copy, allocate or wait. Names
    /// alone narrow that, and `default,NAME` widens it. Kernels and copies are recorded regardless.
    /// [env: WAVETAP_API]
    #[arg(long, value_name = "NAME,...")]
    api: Vec<String>,

    /// Also trace AMD's HSA runtime: its calls and asynchronous copies. Naming `hsa_` calls implies this
    #[arg(long)]
    hsa: bool,

    /// Size of each process's buffer for records that are not yet written [default: 32M] [env: WAVETAP_BUFFER_SIZE]
    #[arg(long, value_name = "SIZE", value_parser = buffer_size, allow_negative_numbers = true)]
    buffer_size: Option<u64>,

    /// What a thread does when the buffer is full [default: drop] [env: WAVETAP_ON_FULL]
    #[arg(long, value_name = "POLICY", value_parser = one_of(POLICIES))]
    on_full: Option<OnFull>,

    /// How long to wait for processes that the command leaves running
    #[arg(long, value_name = "WHICH", default_value = "active", value_parser = one_of(LEFTOVERS))]
    wait_for: WaitFor,

    /// Show whole names in the summary
    #[arg(long)]
    full_names: bool,

    /// Print no summary, only losses and warnings
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    plugins: plugins::Arguments,

    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    #[command(flatten)]
    detail: detail::Arguments,

    #[command(flatten)]
    light: light::Arguments,

    #[command(flatten)]
    capture: capture::Arguments,

    #[command(flatten)]
    counters: counters::Arguments,

    #[command(flatten)]
    memory: memory::Arguments,

    #[command(flatten)]
    sampling: sampling::Arguments,
}

impl Arguments {
    fn plan(self) -> Result<Plan> {
        let modes = [
            self.capture.mode()?,
            self.counters.mode()?,
            self.memory.mode(),
            self.sampling.mode(),
            self.plugins.mode(),
        ];
        let Self { command, output, api, hsa, buffer_size, on_full, wait_for, .. } = self;
        Ok(Plan {
            command,
            output,
            tracing: Tracing {
                api,
                hsa,
                no_stacks: self.detail.no_stacks,
                buffer_bytes: buffer_size,
                on_full,
            },
            modes: self
                .light
                .modes()
                .into_iter()
                .chain(self.detail.modes())
                .chain(modes)
                .flatten()
                .collect(),
            choice: self.counters.choice(),
            wait_for,
            ..Plan::default()
        })
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { quiet, full_names, .. } = arguments;
    let inspects = arguments.memory.memory;
    let plan = arguments.plan()?;
    let words: Vec<_> = std::env::args_os().collect();
    plan.hand_over(&words[1..words.len() - plan.command.len()])?;
    let recorded = plan.record()?;
    report(&recorded.summary, quiet, full_names);
    if !quiet {
        let _ = write!(io::stderr(), "{}", next_steps(&recorded.output));
    }
    if inspects && !quiet {
        let output = as_argument(&recorded.output);
        let _ = writeln!(io::stderr(), "See the findings with `wavetap memory {output}`.");
    }
    recorded.end()
}

/// On stderr, since stdout is the command's.
pub fn report(summary: &Summary, only_warnings: bool, full_names: bool) {
    if only_warnings {
        print::caveats(summary.warnings());
    } else {
        let style =
            Style { full_names, is_for_terminal: io::stderr().is_terminal(), ..Style::default() };
        let _ = write!(io::stderr(), "\n{}", print::summary::text(summary, style));
    }
}

fn as_argument(path: &Path) -> String {
    print::visible(&text::command_line([path.as_os_str().as_encoded_bytes()])).to_string()
}

pub fn next_steps(output: &Path) -> String {
    let output = as_argument(output);
    format!("Recorded in {output}. See more with `wavetap view {output}`.\n")
}
