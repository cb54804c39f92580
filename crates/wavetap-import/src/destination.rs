//! The output folder, which becomes a recording only once the import has succeeded.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
use wavetap_store::Error;

use crate::{Result, Scratch};

pub struct Destination {
    folder: PathBuf,
    /// Hidden inside `folder`, so that it is on the same disk.
    draft: Option<Scratch>,
    made_folder: bool,
}

/// Fails unless an import could be made in `folder`: it is new, or has only hidden files.
pub fn check_vacant(folder: &Path) -> Result<()> {
    let is_hidden = |entry: fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let entries = || folder.read_dir().map_err(|cause| Error::write(folder, cause));
    if !folder.exists() || folder.is_dir() && entries()?.flatten().all(is_hidden) {
        return Ok(());
    }
    Err(Error::Occupied(folder.into()).into())
}

impl Destination {
    pub fn claim(folder: &Path) -> Result<Self> {
        let failed = |cause| Error::write(folder, cause);
        let made_folder = !folder.exists();
        check_vacant(folder)?;
        fs::create_dir_all(folder).map_err(failed)?;
        let draft = TempDir::with_prefix_in(".import-", folder).map_err(failed)?;
        let draft = Scratch::watch(draft, made_folder.then_some(folder));
        Ok(Self { folder: folder.into(), draft: Some(draft), made_folder })
    }

    pub fn draft(&self) -> &Path {
        self.draft.as_ref().expect("only `drop` takes it").path()
    }

    pub fn publish(self) -> Result<()> {
        let move_all = || -> io::Result<()> {
            let mut entries = self.draft().read_dir()?.collect::<io::Result<Vec<_>>>()?;
            // The manifest is the only plain file. It goes last, since it makes a folder a recording.
            entries.sort_by_key(|entry| entry.path().is_file());
            entries
                .iter()
                .try_for_each(|entry| fs::rename(entry.path(), self.folder.join(entry.file_name())))
        };
        Ok(move_all().map_err(|cause| Error::write(&self.folder, cause))?)
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        self.draft = None;
        if self.made_folder {
            // This fails, as it should, if the recording was published.
            let _ = fs::remove_dir(&self.folder);
        }
    }
}
