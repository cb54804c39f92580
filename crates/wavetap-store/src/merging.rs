//! Replaces several segments with one, so that any tool sees each row once at every moment, and after a kill.
//!
//! No system call changes two files. So each segment first becomes a symbolic link that leads, through one
//! shared link, to its own contents. Turning the shared link then gives the first segment all the rows and
//! the others none.

use std::fs::File;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::files;

/// `segments` are in one folder. `write` fills the merged file, whose size is returned. `empty` is a segment with no rows.
pub fn replace(
    segments: &[PathBuf],
    write: impl FnOnce(&File) -> io::Result<()>,
    empty: &[u8],
) -> io::Result<u64> {
    let stage = files::hidden_beside(&segments[0]);
    let staged = stage.join("merged");
    let prepared = fs::create_dir(&stage).and_then(|()| {
        let file = File::create_new(&staged)?;
        write(&file)?;
        Ok(file.metadata()?.len())
    });
    let bytes = prepared.inspect_err(|_| _ = fs::remove_dir_all(&stage))?;
    // On a file system with no links, the rows show twice for an instant. wavetap can tell by the names.
    let _ = switch(&stage, segments, empty);
    fs::rename(staged, &segments[0])?;
    segments[1..].iter().for_each(|segment| _ = fs::remove_file(segment));
    let _ = fs::remove_dir_all(stage);
    Ok(bytes)
}

fn switch(stage: &Path, segments: &[PathBuf], empty: &[u8]) -> io::Result<()> {
    let link = |target: &Path, path: &Path| {
        symlink(target, stage.join("link"))?;
        fs::rename(stage.join("link"), path)
    };
    let (before, after, shown) = (stage.join("before"), stage.join("after"), stage.join("shown"));
    fs::create_dir(&before)?;
    fs::create_dir(&after)?;
    fs::write(stage.join("empty"), empty)?;
    for (number, segment) in segments.iter().enumerate() {
        fs::hard_link(segment, before.join(number.to_string()))?;
        fs::hard_link(
            stage.join(if number == 0 { "merged" } else { "empty" }),
            after.join(number.to_string()),
        )?;
    }
    link("before".as_ref(), &shown)?;
    let from_folder = Path::new(stage.file_name().unwrap_or_default()).join("shown");
    for (number, segment) in segments.iter().enumerate() {
        link(&from_folder.join(number.to_string()), segment)?;
    }
    link("after".as_ref(), &shown)
}
