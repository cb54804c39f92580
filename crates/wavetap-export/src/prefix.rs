//! What the names of a process's files begin with.

use std::path::{Component, Path};

use crate::{Error, Result};

pub const PLACEHOLDERS: [&str; 3] = ["%pid%", "%hostname%", "%rank%"];

/// Checks that the files would stay inside the output folder.
pub fn check(prefix: &str) -> Result<()> {
    let leaves = |part| matches!(part, Component::RootDir | Component::ParentDir);
    match Path::new(&format!("{prefix}x")).components().any(leaves) {
        true => Err(Error::Prefix(prefix.into())),
        false => Ok(()),
    }
}

/// Replaces each of `PLACEHOLDERS`.
pub fn expand(prefix: &str, pid: &str, host: Option<&str>, rank: Option<i64>) -> String {
    // A host's name comes from the recording, and must not steer the path.
    let host = host.unwrap_or_default();
    let host = host.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
    let host = if host.trim_matches('.').is_empty() { "host" } else { &host };
    let values =
        PLACEHOLDERS.into_iter().zip([pid, host, &rank.unwrap_or(0).to_string()].map(String::from));
    values.fold(prefix.into(), |text, (placeholder, value)| text.replace(placeholder, &value))
}
