//! What makes a process start and stop its own capture, and whether it begins paused.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Which of a program's calls to pause and resume are obeyed. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Debug, Default, Serialize, Deserialize)]
pub enum Obeyed {
    #[default]
    None,
    /// ROCTx's and roctracer's, which AMD's own tools always obey.
    Pauses,
    /// `cudaProfilerStart` and its like too.
    All,
}

#[derive(Clone, PartialEq, Eq, Debug, Default, Serialize, Deserialize)]
pub struct Triggers {
    pub obeyed: Obeyed,
    /// The run was asked to pause, so it is worth being ready to switch a vendor's tracing off.
    pub expects_pauses: bool,
    /// A graph is traced as one piece of work.
    pub whole_graphs: bool,
    /// Device times are kept where they can still be read after a fault.
    pub outlives_faults: bool,
    /// A queue that hangs must be noticed, even where most of its work is not timed.
    pub watches_queues: bool,
    /// The name of the ranges to capture, in which `*` stands for any text.
    pub range: Option<String>,
    /// Which of those ranges, from 1. Empty for all.
    pub iterations: Vec<RangeInclusive<u64>>,
}

/// This file exists while the run is paused. It only spares a new process from starting to trace:
/// the collector decides.
pub fn paused_marker(folder: &Path) -> PathBuf {
    folder.join("paused")
}
