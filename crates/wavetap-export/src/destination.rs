//! Where output goes. It appears only when it is whole, and replaces nothing unasked.

use std::fs;
use std::path::Path;

use crate::{Error, Result};

/// Checks that `folder` is new or empty or, if files in it may be replaced, that it is a folder.
pub fn check_vacant(folder: &Path, may_replace: bool) -> Result<()> {
    if folder.symlink_metadata().is_err() {
        return Ok(());
    }
    if !folder.is_dir() {
        return Err(Error::WrongType { path: folder.into(), wanted: "folder" });
    }
    if may_replace || fs::read_dir(folder).map_err(Error::writing(folder))?.next().is_none() {
        Ok(())
    } else {
        Err(Error::Exists(folder.into()))
    }
}
