//! Opens a command's `REC` argument: a recording, or another profiler's files.

use std::path::Path;
use std::sync::Arc;

use wavetap_import::Scratch;
use wavetap_store::{Error, Recording};

use crate::Result;
use crate::print::{self, progress::progress};

/// The recording can be read for as long as this is kept.
pub struct Source {
    pub recording: Arc<Recording>,
    _imported: Option<Scratch>,
}

pub fn open(path: &Path) -> Result<Source> {
    let (source, warnings) = open_quietly(path)?;
    warn(&warnings);
    Ok(source)
}

/// Also returns the warnings of an import, which are in the recording's notes and losses too.
pub fn open_quietly(path: &Path) -> Result<(Source, Vec<String>)> {
    let (recording, _imported, warnings) = match Recording::open(path) {
        // With `runs`, it is a recording that has lost its manifest.
        Err(Error::NotARecording(_)) if !path.join("runs/0.json").exists() => {
            let folder = Scratch::new().map_err(|cause| {
                format!(
                    "cannot make a temporary folder: {cause}. Set TMPDIR, or use `wavetap import`"
                )
            })?;
            let warnings =
                wavetap_import::import(&[path.into()], folder.path(), progress("Importing"))?;
            (Recording::open(folder.path())?, Some(folder), warnings)
        }
        recording => (recording?, None, Vec::new()),
    };
    Ok((Source { recording: Arc::new(recording), _imported }, warnings))
}

pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| print::message(&format!("warning: {warning}")));
}
