//! Reads other profilers' files into a recording. `docs/import.md` describes what each gives.

mod convert;
pub mod csv_file;
mod database;
mod error;
mod format;
#[cfg(test)]
mod fuzz;
pub mod input;
mod json;
pub mod number;
mod passes;
mod readers;
mod sink;
mod survey;
mod trace;
pub mod workload;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub use error::{Error, Result, Skipped};
pub use input::Inputs;
pub use sink::Sink;
use wavetap_base::output::{self, Destination, Existing};
use wavetap_base::text;
use wavetap_base::words::some_listed;

use crate::format::Format;
use crate::passes::Passes;
use crate::readers::rocprofv3::csv::Table;
use crate::survey::{File, Survey};
use crate::trace::{Fingerprint, Seen};

const NAMES_TO_SHOW: usize = 12;

/// Makes a recording in `folder`, which must be new or empty, and returns its warnings. If this
/// fails, `folder` is as it was. `progress` is given the bytes read so far and their total.
pub fn import(
    paths: &[PathBuf],
    folder: &Path,
    progress: impl Fn(u64, u64) + Send + Sync + 'static,
) -> Result<Vec<String>> {
    let command = text::command_line(paths.iter().map(|path| path.as_os_str().as_encoded_bytes()));
    import_as(Origin { command, ..Origin::default() }, paths, folder, progress)
}

/// Fails unless an import could be made in `folder`.
pub fn check_vacant(folder: &Path) -> Result<()> {
    Ok(output::check_vacant(folder, false)?)
}

/// What is known of a run besides its files.
#[derive(Default)]
pub struct Origin {
    pub command: String,
    pub warnings: Vec<String>,
    /// Those that the tool was asked for. A warning names any that its files lack.
    pub counters: Vec<String>,
    /// The launches of each kernel whose counters are wanted, from 1, if the tool counted more.
    pub launches: Vec<RangeInclusive<u64>>,
}

pub fn import_as(
    origin: Origin,
    paths: &[PathBuf],
    folder: &Path,
    progress: impl Fn(u64, u64) + Send + Sync + 'static,
) -> Result<Vec<String>> {
    let mut survey = Survey::of(paths)?;
    survey.warnings.extend(origin.warnings.iter().cloned());
    survey.paths().for_each(|path| output::protect(&path));
    let destination = Destination::folder(folder, Existing::Refuse)?;
    let mut sink = Sink::create(&destination.staged(), Inputs::new(survey.bytes(), progress))?;
    read(&survey, &origin, &mut sink)?;
    let warnings = sink.finish(origin.command)?;
    destination.publish()?;
    Ok(warnings)
}

fn read(survey: &Survey, origin: &Origin, sink: &mut Sink) -> Result<()> {
    survey.warnings.iter().try_for_each(|warning| sink.warn(warning))?;
    for folder in &survey.workloads {
        workload::import(folder, sink)?;
    }
    let may_be_counted = |file: &File| {
        matches!(
            file.format,
            Format::Rocprof | Format::RocprofDatabase | Format::Rocprofv3Csv(Table::Counters)
        )
    };
    let awaits_counters = survey.runs.iter().flatten().any(may_be_counted);
    let (mut passes, mut seen) = (Passes::keeping(&origin.launches), Seen::default());
    for run in &survey.runs {
        let format = run[0].format;
        for trace in readers::read(run, sink)? {
            let print = (survey.runs.len() > 1).then(|| {
                let mut print = Fingerprint::of(&trace, format.name());
                print.owner = run[0].owner();
                print
            });
            match print.and_then(|print| seen.original_of(&print, &trace.label())) {
                Some(original) => {
                    trace.paths.iter().for_each(|path| _ = sink.inputs.take_if_cut_short(path));
                    sink.inform(&format!(
                        "skipped {}, which has the same events as {original}.",
                        trace.label()
                    ))?
                }
                None => passes.add(
                    trace,
                    format.is_rocprofv3(),
                    awaits_counters && format.is_amds(),
                    sink,
                )?,
            }
        }
    }
    let absent = Vec::from_iter(origin.counters.iter().filter(|name| !passes.has_counter(name)));
    if !absent.is_empty() {
        sink.warn(&format!(
            "rocprofv3 gave no values of {}. It skips any counter that the GPU lacks, and `wavetap list --kind counter` shows those that it has.",
            some_listed(absent, NAMES_TO_SHOW)
        ))?;
    }
    passes.write(sink)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn progress_rises_to_the_size_of_the_files() {
        let inputs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/imports");
        let paths = ["kineto.json", "ncu_raw.csv"].map(|name| inputs.join(name));
        let [first, second] = paths.each_ref().map(|path| path.metadata().unwrap().len());
        let (folder, (sender, reports)) = (tempfile::tempdir().unwrap(), mpsc::channel());
        import(&paths, folder.path(), move |done, total| sender.send((done, total)).unwrap())
            .unwrap();
        let (reports, total) = (Vec::from_iter(reports), first + second);
        assert!(reports.is_sorted() && reports.contains(&(first, total)));
        assert_eq!(reports.last(), Some(&(total, total)));
    }
}
