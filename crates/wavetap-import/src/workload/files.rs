//! Which of a workload's files hold its passes, and in what order.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use super::pass_file::PassFile;
use crate::{Error, Result};

const MERGED: &str = "pmc_perf";
const EXTENSIONS: [&str; 2] = [".csv", ".csv.gz"];

pub struct Files {
    /// The first one's dispatches are the workload's.
    pub passes: Vec<PathBuf>,
    /// From a run with no counters.
    pub timestamps: Option<PathBuf>,
    /// rocprofiler-compute's own join of the numbered passes.
    merged: Option<PathBuf>,
    numbered: usize,
}

pub fn table(folder: &Path, stem: &str) -> Option<PathBuf> {
    let paths = EXTENSIONS.iter().map(|extension| folder.join(format!("{stem}{extension}")));
    paths.into_iter().find(|path| path.is_file())
}

fn stem(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    let stem = EXTENSIONS.iter().find_map(|extension| name.strip_suffix(extension))?;
    Some(stem.strip_prefix("results_").unwrap_or(stem))
}

pub fn name(path: &Path) -> std::ffi::os_str::Display<'_> {
    path.file_name().unwrap_or_default().display()
}

pub fn is_merged(path: &Path) -> bool {
    stem(path) == Some(MERGED)
}

fn number(path: &Path) -> Option<u32> {
    stem(path)?.strip_prefix("pmc_perf_")?.parse().ok()
}

/// The counter whose level this pass adds up, such as `SQ_LEVEL_WAVES`.
pub fn level(path: &Path) -> Option<&str> {
    let stem = stem(path)?;
    let name = stem.strip_prefix("pmc_perf_").unwrap_or(stem);
    let is_counter = name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    (is_counter && name.starts_with("SQ")).then(|| name.strip_suffix("_ACCUM").unwrap_or(name))
}

fn list_the_same(passes: &[PathBuf]) -> Result<bool> {
    let mut first = None;
    for path in passes {
        let fingerprint = PassFile::survey(path)?.fingerprint();
        if *first.get_or_insert(fingerprint) != fingerprint {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Files {
    pub fn find(folder: &Path) -> Result<Self> {
        let entries = folder.read_dir().map_err(|cause| Error::read(folder, cause))?;
        let mut passes: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        passes.retain(|path| number(path).is_some() || level(path).is_some());
        passes.sort_by_cached_key(|path| (number(path).unwrap_or(u32::MAX), path.clone()));
        passes.dedup_by(|later, earlier| stem(later) == stem(earlier));
        let merged = table(folder, MERGED);
        if passes.is_empty() && merged.is_none() {
            return Err(Error::file(
                folder,
                "it has no pmc_perf.csv and no pmc_perf_N.csv. Give the folder that `rocprof-compute profile` wrote, once that has finished",
            ));
        }
        let numbered = passes.iter().filter(|path| number(path).is_some()).count();
        Ok(Self { passes, timestamps: table(folder, "timestamps"), merged, numbered })
    }

    /// Settles whether the merged file or the numbered ones are read. Returns any warning.
    pub fn choose_passes(&mut self) -> Result<Vec<String>> {
        let numbered = &self.passes[..self.numbered];
        let counts =
            numbered.iter().map(|path| PassFile::count(path)).collect::<Result<Vec<_>>>()?;
        let agreeing = |at: &usize| counts.iter().filter(|other| **other == counts[*at]).count();
        let usual = (0..counts.len()).min_by_key(|at| Reverse((agreeing(at), counts[*at])));
        let differ = usual.is_some_and(|usual| agreeing(&usual) < counts.len())
            || (self.merged.is_some() && !list_the_same(numbered)?);
        if let Some(merged) = self.merged.clone().filter(|_| !differ) {
            self.passes.splice(..self.numbered, [merged]);
            return Ok(Vec::new());
        }
        // A pass that lost or gained a dispatch would make every other one look wrong.
        self.passes[..=usual.unwrap_or(0)].rotate_right(1);
        let warning = |merged: &PathBuf| {
            format!(
                "{} was made from passes whose dispatches differ, so it was left aside and they were joined again",
                merged.display()
            )
        };
        Ok(self.merged.iter().map(warning).collect())
    }
}
