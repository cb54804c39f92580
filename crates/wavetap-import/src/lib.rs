//! Reads other profilers' files into a recording. `docs/import.md` describes what each gives.

pub mod csv_file;
mod destination;
mod error;
pub mod input;
pub mod number;
mod sink;
pub mod workload;

use std::path::{Path, PathBuf};

pub use error::{Error, Result, Skipped};
pub use input::Inputs;
pub use sink::Sink;
use wavetap_analysis::names;

use crate::destination::Destination;

/// Makes a recording in `folder`, which must be new or empty, and returns its warnings. If this
/// fails, `folder` is as it was. `progress` is given the bytes read so far and their total.
pub fn import(
    paths: &[PathBuf],
    folder: &Path,
    progress: impl Fn(u64, u64) + Send + Sync + 'static,
) -> Result<Vec<String>> {
    let destination = Destination::claim(folder)?;
    let files = paths.iter().flat_map(|path| path.read_dir()).flatten().flatten();
    let total = files.flat_map(|file| file.metadata()).map(|file| file.len()).sum();
    let mut sink = Sink::create(destination.draft(), Inputs::new(total, progress))?;
    for path in paths {
        if !workload::is_workload(path) {
            return Err(Error::file(
                path,
                "it is not a recording, nor in a format that wavetap reads",
            ));
        }
        workload::import(path, &mut sink)?;
    }
    let warnings = sink.finish(names::command_line(
        paths.iter().map(|path| path.as_os_str().as_encoded_bytes()),
    ))?;
    destination.publish()?;
    Ok(warnings)
}
