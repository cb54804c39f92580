//! Stands in for rocprof, rocprofv3 and roctracer: records the command, and then writes their files.

mod command_line;
mod counting;
mod dialect;
mod flags;
mod input;
mod job;
mod layout;
mod periods;
pub mod placeholders;
mod traced;
mod variables;
mod writing;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

use clap::Args;
use tempfile::TempDir;
use wavetap_collect::Outcome;
use wavetap_export::plugin::Plugins;

use self::command_line::CommandLine;
pub use self::command_line::with_subcommand;
use self::dialect::Dialect;
use self::input::Input;
use self::job::Job;
use self::layout::{Layout, Output};
use self::traced::Traced;
use self::variables::Variables;
use self::writing::Writing;
use super::ctl;
use super::export::plugins;
use super::record::{self, FullPolicy};
use crate::Result;
use crate::counters::device::Vendor;
use crate::print::{self, summary::Style};

#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Arguments {
    /// The flags, which `wavetap rocprof --help` lists, and then the command
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

pub fn run(Arguments { words }: Arguments) -> Result<()> {
    let line = CommandLine::parse(words)?;
    let flags = &line.flags;
    if flags.list_avail {
        return super::list::counters_of(flags.device.clone());
    } else if flags.command.is_empty() {
        return Err("there is no command to run. Give one after the flags and `--`".into());
    }
    let mut input = Input::default();
    let variables = Variables::read(&mut input)?;
    flags.input.iter().try_for_each(|file| input.add_file(file))?;
    let dialect = Dialect::choose(&line, &input)?;
    let mut jobs = Job::all(&line, &input, &variables, dialect)?;

    let plugins = flags.plugins.load(true)?;
    let counters = counting::arguments(flags, &mut jobs)?;
    let planned = counting::plan(&counters, &mut jobs)?;
    let layout = Layout { dialect, flags, input: &input, variables: &variables };
    let outputs = layout.outputs(&jobs)?;
    let has_plugins = !flags.plugins.output_plugin.is_empty();
    let plugin_folder = has_plugins.then(|| layout.plugin_folder(&jobs)).transpose()?;
    let mut scratch = make_folders(
        outputs.iter().filter_map(|output| output.folder.as_ref()).chain(&plugin_folder),
    )?;
    let started = scratch.path().metadata()?.modified()?;

    let output = Some(flags.recording.clone().unwrap_or(scratch.path().into()));
    let is_delegated = planned.as_ref().is_some_and(|planned| planned.vendor == Vendor::Amd);
    let (command, tracing) = (flags.command.clone(), tracing(&jobs, &variables, is_delegated));
    let capture = match (jobs.iter().any(Job::waits_for_program), &planned) {
        (starts_paused, None) => ctl::flags::Arguments::by_program(starts_paused),
        (true, Some(_)) => {
            print::message("warning: --trace-start off has no effect on a run with counters");
            Default::default()
        }
        (false, Some(_)) => Default::default(),
    };
    let arguments = record::Arguments { output, counters, command, capture, ..tracing };
    let (recording, outcome) = record::record_planned(arguments, planned)?;
    report(&outcome, &jobs);
    // A scheduler's signal may have reached the command first. Only a further one stops the writing.
    wavetap_export::forget_stops();
    let written =
        write(&recording, started, outputs, &jobs, plugin_folder.map(|folder| (plugins, folder)));

    if written.is_err() || flags.recording.is_some() {
        scratch.disable_cleanup(flags.recording.is_none());
        print::message(&format!(
            "the whole run is in {}, which `wavetap export` reads",
            recording.display()
        ));
    }
    drop(scratch);
    match written {
        Err(error) if outcome.status.success() => return Err(error),
        Err(error) => print::message(&format!("error: {error}")),
        Ok(()) => {}
    }
    wavetap_collect::end_as(outcome.status)
}

/// Finds out before the run whether its files can be written. Gives a new folder beside the first.
fn make_folders<'a>(folders: impl Iterator<Item = &'a PathBuf>) -> Result<TempDir> {
    let try_out = |folder: &Path| {
        let made = fs::create_dir_all(folder)
            .and_then(|()| TempDir::with_prefix_in("wavetap-rocprof-", folder));
        made.map_err(|cause| {
            format!(
                "cannot write in {}: {cause}. Choose another place with -d or -o",
                folder.display()
            )
        })
    };
    let made = folders.map(|folder| try_out(folder)).collect::<std::result::Result<Vec<_>, _>>()?;
    Ok(made.into_iter().next().map_or_else(|| try_out(&env::temp_dir()), Ok)?)
}

/// Where AMD's counters are read, rocprofv3 itself traces the run, and cannot be tuned.
fn tracing(jobs: &[Job], variables: &Variables, is_delegated: bool) -> record::Arguments {
    let mut traced = Traced::default();
    jobs.iter().for_each(|job| traced.add(&job.traced));
    if is_delegated && !traced.is_narrowed() {
        return record::Arguments { hsa: traced.has_hsa(), ..Default::default() };
    }
    record::Arguments {
        api: [traced.api(), vec!["none".into()]].concat(),
        buffer_size: variables.buffer_bytes,
        // AMD's tools lose nothing, however small their buffer.
        on_full: Some(FullPolicy::Wait),
        ..Default::default()
    }
}

fn report(Outcome { summary, .. }: &Outcome, jobs: &[Job]) {
    if jobs.iter().any(|job| job.flags.v3.summary) {
        let style = Style { full_names: false, top: super::summary::DEFAULT_TOP };
        let _ = write!(io::stderr(), "\n{}", print::summary::text(summary, style));
    } else {
        print::summary::caveats(summary).iter().for_each(|line| print::message(line));
    }
}

fn write(
    recording: &Path,
    started: SystemTime,
    outputs: Vec<Output>,
    jobs: &[Job],
    plugins: Option<(Plugins, PathBuf)>,
) -> Result<()> {
    let mut writing = Writing::new(recording, started)?;
    writing.write_all(outputs)?;
    let Some((plugins, folder)) = plugins else { return Ok(()) };
    plugins::export(plugins, &writing.recording, &folder, writing.resolve(layout::combined(jobs)))
}
