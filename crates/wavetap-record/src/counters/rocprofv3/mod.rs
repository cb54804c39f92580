//! AMD's counters: runs the command under rocprofv3 for each pass, and imports what that wrote.

mod choice;
mod definitions;
mod tool;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use wavetap_base::progress::progress;
use wavetap_base::terminal::message;
use wavetap_base::text;
use wavetap_collect::Options;
use wavetap_counters::plan::amd::{Definitions, Name};
use wavetap_import::Origin;
use wavetap_store::Recording;
use wavetap_summary::Summary;

use self::choice::Chosen;
use self::tool::Tool;
pub use self::tool::find;
use super::Planned;
use crate::reruns::Runs;
use crate::{Error, Result, Tracing};

/// Within the recording's folder, so that a job that is killed leaves its files to be found.
const RAW_FOLDER: &str = ".rocprofv3";
const TRACES: [&str; 3] = ["--hip-runtime-trace", "--memory-copy-trace", "--marker-trace"];

fn claim(output: &Path) -> Result<PathBuf> {
    wavetap_import::check_vacant(output)?;
    // The program may change its folder.
    let raw = std::path::absolute(output.join(RAW_FOLDER))?;
    if raw.exists() {
        return Err(wavetap_store::Error::Occupied(output.into()).into());
    }
    let made = fs::create_dir_all(output).and_then(|()| fs::create_dir(&raw));
    made.map_err(|cause| wavetap_store::Error::write(output, cause))?;
    Ok(raw)
}

/// What this machine's rocprofv3 can count on an architecture, if it has one.
pub(super) fn definitions(architecture: &str) -> Definitions {
    definitions::read(find().ok().as_deref(), architecture)
}

/// Whether any JSON file there has the key that begins a record of counters.
fn holds_counters(path: &Path) -> bool {
    if let Ok(entries) = path.read_dir() {
        return entries.flatten().any(|entry| holds_counters(&entry.path()));
    }
    File::open(path).is_ok_and(|file| {
        BufReader::new(file).split(b'"').map_while(Result::ok).any(|it| it == b"dispatch_data")
    })
}

pub(crate) fn record(
    planned: &Planned,
    options: &Options,
    tracing: &Tracing,
) -> Result<(ExitStatus, Summary)> {
    let tool = Tool::find(&planned.architecture)?;
    let Chosen { flags, launches_to_keep } =
        Chosen::of(&options.choice).map_err(Error::counters)?;
    let raw = claim(&options.output)?;
    let traces =
        TRACES.into_iter().chain(options.settings.hsa.then_some("--hsa-trace")).map(String::from);
    let first_flags: Vec<_> = flags.iter().cloned().chain(traces).collect();
    message(&format!(
        "counting through {}. Collectives are skipped, because a collective that is serialised would wait for its peers for ever.",
        tool.path.display()
    ));
    if !launches_to_keep.is_empty() {
        message(
            "rocprofv3 cannot be given so many launches, so it counts them all, and only those chosen are kept.",
        );
    }
    let is_tuned =
        !tracing.api.is_empty() || tracing.buffer_bytes.is_some() || tracing.on_full.is_some();
    let unused = "rocprofv3 traced this run, so --api, --buffer-size and --on-full had no effect.";
    let mut warnings = Vec::from_iter(is_tuned.then(|| unused.into()));
    let mut runs = Runs::new(planned.plan.runs.len())?;
    let mut first_status = None;
    let mut expected = BTreeSet::new();
    for (ordinal, counters) in (1..).zip(&planned.plan.runs) {
        let folder = raw.join(format!("pmc_{ordinal}"));
        fs::create_dir(&folder)?;
        let flags = if ordinal == 1 { &first_flags } else { &flags };
        let mut command = tool.pass(counters, flags, &folder, &options.command)?;
        // The first run has printed the command's output.
        command.stdout(if ordinal == 1 { Stdio::inherit() } else { Stdio::null() });
        let status = wavetap_collect::run_untraced(&mut command, &runs.signals)?;
        first_status.get_or_insert(status);
        let has_counters = holds_counters(&folder);
        if has_counters {
            expected.extend(counters.iter().filter_map(|name| Some(Name::parse(name)?.recorded)));
        } else {
            warnings.push(format!(
                "In run {ordinal} rocprofv3 wrote no counters. Either no kernel was chosen, or it refused one of {}.",
                counters.join(" ")
            ));
        }
        runs.note_end(status, has_counters);
        if !runs.begin_next() {
            break;
        }
    }
    warnings.extend(runs.warning());
    let status = first_status.unwrap_or_default();

    let command = text::command_line(options.command.iter().map(|word| word.as_encoded_bytes()));
    let counters = expected.into_iter().map(Into::into).collect();
    let origin = Origin { command, warnings, counters, launches: launches_to_keep };
    let paths = std::slice::from_ref(&raw);
    wavetap_import::import_as(origin, paths, &options.output, progress("Importing")).map_err(|error| {
        Error::Counters(format!(
            "rocprofv3 ended ({status}) with nothing that can be read; see its messages above. Its files are in {}, and reading them failed: {error}",
            raw.display()
        ))
    })?;
    let _ = fs::remove_dir_all(raw);
    Ok((status, Summary::of(&Recording::open(&options.output)?)?))
}
