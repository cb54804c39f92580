//! Where output goes. It appears only when it is whole, and replaces nothing unasked.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::time::SystemTime;

use tempfile::{TempDir, TempPath};

use crate::signals::Held;
use crate::{Error, Result};

/// What to do about things that are already where the output goes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Existing {
    /// A file must be new, and a folder new or empty.
    #[default]
    Refuse,
    /// Files of the same names are replaced. No other is touched.
    Replace,
    /// Likewise, except for files written since this time, which another rank must have made.
    ReplaceOlderThan(SystemTime),
}

impl Existing {
    fn may_replace(self, file: &Metadata) -> bool {
        match self {
            Self::Refuse => false,
            Self::Replace => true,
            Self::ReplaceOlderThan(time) => file.modified().is_ok_and(|modified| modified <= time),
        }
    }
}

/// Checks that `folder` is new or empty or, if it may hold files, that it is a folder.
pub fn check_vacant(folder: &Path, may_hold_files: bool) -> Result<()> {
    if folder.symlink_metadata().is_err() {
        return Ok(());
    }
    if !folder.is_dir() {
        return Err(Error::WrongType { path: folder.into(), wanted: "folder" });
    }
    if may_hold_files || fs::read_dir(folder).map_err(Error::writing(folder))?.next().is_none() {
        Ok(())
    } else {
        Err(Error::Exists(folder.into()))
    }
}

enum Target {
    File(PathBuf),
    Folder(PathBuf),
    /// Standard output, a pipe or a device.
    Stream(Box<dyn Write>),
}

/// Output is made in a folder on the target's disk, which is removed if the export fails or is stopped.
pub struct Destination {
    target: Target,
    existing: Existing,
    staging: TempDir,
    /// Last, so that Ctrl-C ends the process only once that folder has gone.
    held: Held,
}

impl Destination {
    pub fn prepare(output: &Path, is_folder: bool, existing: Existing) -> Result<Self> {
        let failed = Error::writing(output);
        let wrong = |wanted| Err(Error::WrongType { path: output.into(), wanted });
        let target = match (is_folder, output.metadata()) {
            (true, _) if output == Path::new("-") => return wrong("folder"),
            (true, _) => {
                check_vacant(output, existing != Existing::Refuse)?;
                Target::Folder(output.into())
            }
            _ if output == Path::new("-") => Target::Stream(Box::new(io::stdout())),
            (_, Ok(found)) if found.is_dir() => return wrong("file"),
            _ if output.as_os_str().as_encoded_bytes().ends_with(b"/") => return wrong("file"),
            (_, Ok(found)) if !found.is_file() => {
                Target::Stream(Box::new(File::options().write(true).open(output).map_err(&failed)?))
            }
            _ => {
                check_free(output, existing)?;
                // A link stays a link.
                Target::File(output.canonicalize().unwrap_or(output.into()))
            }
        };
        let beside = match &target {
            Target::Stream(_) => std::env::temp_dir(),
            Target::Folder(folder) if folder.is_dir() => folder.clone(),
            Target::File(path) | Target::Folder(path) => {
                path::absolute(path).map_err(&failed)?.parent().unwrap_or(path).into()
            }
        };
        let held = Held::stops();
        let staging = fs::create_dir_all(&beside)
            .and_then(|()| TempDir::with_prefix_in("wavetap-unfinished-export-", &beside));
        Ok(Self { target, existing, staging: staging.map_err(&failed)?, held })
    }

    pub fn scratch(&self) -> &Path {
        self.staging.path()
    }

    /// The file or folder to write, which does not exist yet.
    pub fn staged(&self) -> PathBuf {
        self.scratch().join("output")
    }

    /// Moves the output into place, and lists its files.
    pub fn publish(mut self) -> Result<Vec<PathBuf>> {
        let staged = self.staged();
        let mut moves = Vec::new();
        match &mut self.target {
            Target::Stream(out) => {
                let mut file = File::open(staged)?;
                // The reader may stall for ever.
                drop((self.staging, self.held));
                io::copy(&mut file, out)?;
                return Ok(out.flush().map(|()| Vec::new())?);
            }
            Target::File(path) => moves.push((staged, path.clone())),
            Target::Folder(folder) => {
                fs::create_dir_all(&folder)?;
                list_moves(&staged, folder, &mut moves)?;
            }
        }
        moves.sort();
        let mut claims = Vec::new();
        for (_, to) in &moves {
            to.parent().map_or(Ok(()), fs::create_dir_all)?;
            if let Existing::ReplaceOlderThan(_) = self.existing {
                claims.push(claim(to, self.existing)?);
            }
            check_free(to, self.existing)?;
        }
        for (from, to) in &moves {
            fs::rename(from, to)?;
        }
        Ok(moves.into_iter().map(|(_, to)| to).collect())
    }
}

/// Keeps other ranks from a name between its check and its use, on file systems that have no locks.
fn claim(file: &Path, existing: Existing) -> Result<TempPath> {
    let marker =
        file.with_file_name(format!(".{}.claim", file.file_name().unwrap_or_default().display()));
    if marker.metadata().is_ok_and(|left_over| existing.may_replace(&left_over)) {
        let _ = fs::remove_file(&marker);
    }
    match File::create_new(&marker) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            Err(Error::Exists(file.into()))
        }
        made => Ok(made.and_then(|_| TempPath::try_from_path(marker))?),
    }
}

fn check_free(file: &Path, existing: Existing) -> Result<()> {
    match file.symlink_metadata() {
        Ok(found) if found.is_dir() => Err(Error::WrongType { path: file.into(), wanted: "file" }),
        Ok(found) if !existing.may_replace(&found) => Err(Error::Exists(file.into())),
        _ => Ok(()),
    }
}

fn list_moves(from: &Path, to: &Path, moves: &mut Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => list_moves(&entry.path(), &to.join(entry.file_name()), moves)?,
            false => moves.push((entry.path(), to.join(entry.file_name()))),
        }
    }
    Ok(())
}
