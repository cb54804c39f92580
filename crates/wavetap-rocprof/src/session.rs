//! One use of the tool: its jobs are recorded together, and then their files are written.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

use tempfile::TempDir;
use wavetap_base::terminal::message;
use wavetap_collect::Capture;
use wavetap_export::Selection;
use wavetap_record::counters::{Request, Vendor};
use wavetap_record::{Counters, Mode, Plan, Recorded, Tracing};
use wavetap_store::Recording;
use wavetap_wire::{Obeyed, OnFull};

use crate::dialect::Dialect;
use crate::input::Input;
use crate::job::Job;
use crate::layout::{self, Layout, Output};
use crate::traced::Traced;
use crate::variables::Variables;
use crate::writing::Writing;
use crate::{CommandLine, Error, Result, counting};

/// What wavetap offers beyond AMD's tools.
pub struct Extras {
    /// Where to keep the recording, which is otherwise removed.
    pub recording: Option<PathBuf>,
    /// All but the counters' names, which each job has.
    pub counters: Request,
    pub has_plugins: bool,
    pub plugin_folder: Option<PathBuf>,
}

pub struct Session {
    jobs: Vec<Job>,
    outputs: Vec<Output>,
    plugin_folder: Option<PathBuf>,
    scratch: TempDir,
    recording: PathBuf,
    /// By the clock of the output's disk.
    started: SystemTime,
}

impl Session {
    pub fn record(line: &CommandLine, extras: &Extras) -> Result<(Self, Recorded)> {
        let flags = &line.flags;
        if flags.command.is_empty() {
            return Err(Error::Usage(
                "there is no command to run. Give one after the flags and `--`".into(),
            ));
        }
        let mut input = Input::default();
        let variables = Variables::read(&mut input)?;
        flags.input.iter().try_for_each(|file| input.add_file(file))?;
        let dialect = Dialect::choose(line, &input)?;
        let mut jobs = Job::all(line, &input, &variables, dialect)?;
        let choice = counting::choice(&mut jobs)?;
        let planned = counting::plan(&extras.counters, &mut jobs)?;

        let layout = Layout { dialect, flags, extras, input: &input, variables: &variables };
        let outputs = layout.outputs(&jobs)?;
        let plugin_folder = extras.has_plugins.then(|| layout.plugin_folder(&jobs)).transpose()?;
        let folders = outputs.iter().filter_map(|output| output.folder.as_ref());
        let scratch = make_folders(folders.chain(&plugin_folder))?;
        let started = scratch.path().metadata()?.modified()?;
        let recording = extras.recording.clone().unwrap_or(scratch.path().into());

        let is_delegated = planned.as_ref().is_some_and(|planned| planned.vendor == Vendor::Amd);
        let starts_paused = jobs.iter().any(Job::waits_for_program);
        if starts_paused && planned.is_some() {
            message("warning: --trace-start off has no effect on a run with counters");
        }
        let counters = planned.map(|planned| Mode::Counters(Counters::Planned(planned)));
        let plan = Plan {
            command: flags.command.clone(),
            output: Some(recording.clone()),
            tracing: tracing(&jobs, &variables, is_delegated),
            modes: vec![counters.unwrap_or_else(|| capture(starts_paused))],
            choice,
            prints_results: plugin_folder.is_some()
                || outputs.iter().any(|output| output.folder.is_none()),
            ..Plan::default()
        };
        Ok((Self { jobs, outputs, plugin_folder, scratch, recording, started }, plan.record()?))
    }

    pub fn wants_summary(&self) -> bool {
        self.jobs.iter().any(|job| job.flags.v3.summary)
    }

    /// If anything fails, the recording is kept.
    pub fn write<E: From<Error>>(
        mut self,
        run_plugins: impl FnOnce(&Recording, &Path, Selection) -> Result<(), E>,
    ) -> Result<(), E> {
        // A scheduler's signal may have reached the command first. Only a further one stops the writing.
        wavetap_export::forget_stops();
        let write_all = || {
            let mut writing = Writing::new(&self.recording, self.started)?;
            writing.write_all(self.outputs)?;
            let Some(folder) = &self.plugin_folder else { return Ok(()) };
            run_plugins(&writing.recording, folder, writing.resolve(layout::combined(&self.jobs)))
        };
        let written = write_all();
        let is_in_scratch = self.recording == self.scratch.path();
        if written.is_err() || !is_in_scratch {
            self.scratch.disable_cleanup(is_in_scratch);
            let recording = self.recording.display();
            message(&format!("the whole run is in {recording}, which `wavetap export` reads"));
        }
        written
    }
}

/// Finds out before the run whether its files can be written. Gives a new folder beside the first.
fn make_folders<'a>(folders: impl Iterator<Item = &'a PathBuf>) -> Result<TempDir> {
    let try_out = |folder: &Path| {
        let made = fs::create_dir_all(folder)
            .and_then(|()| TempDir::with_prefix_in("wavetap-rocprof-", folder));
        made.map_err(|cause| Error::Unwritable { folder: folder.into(), cause })
    };
    let made = folders.map(|folder| try_out(folder)).collect::<Result<Vec<_>>>()?;
    made.into_iter().next().map_or_else(|| try_out(&env::temp_dir()), Ok)
}

/// AMD's tools always obey the program's pauses.
fn capture(starts_paused: bool) -> Mode {
    let mut capture = Capture { starts_paused, ..Capture::default() };
    capture.triggers.obeyed = if starts_paused { Obeyed::All } else { Obeyed::Pauses };
    capture.triggers.expects_pauses = starts_paused;
    Mode::Capture(capture)
}

/// Where AMD's counters are read, rocprofv3 itself traces the run, and cannot be tuned.
fn tracing(jobs: &[Job], variables: &Variables, is_delegated: bool) -> Tracing {
    let mut traced = Traced::default();
    jobs.iter().for_each(|job| traced.add(&job.traced));
    if is_delegated && !traced.is_narrowed() {
        return Tracing { hsa: traced.has_hsa(), no_stacks: true, ..Tracing::default() };
    }
    Tracing {
        api: [traced.api(), vec!["none".into()]].concat(),
        buffer_bytes: variables.buffer_bytes,
        // AMD's tools lose nothing, however small their buffer.
        on_full: Some(OnFull::Wait),
        hsa: false,
        no_stacks: true,
    }
}
