//! Opens a command's `REC` argument.

use std::path::Path;
use std::sync::Arc;

use wavetap_store::Recording;

use crate::Result;

/// The recording can be read for as long as this is kept.
pub struct Source {
    pub recording: Arc<Recording>,
}

pub fn open(path: &Path) -> Result<Source> {
    Ok(Source { recording: Arc::new(Recording::open(path)?) })
}
