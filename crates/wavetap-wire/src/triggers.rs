//! What makes a process start and stop its own capture, and whether it begins paused.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::counting::{parse_span, span_text};

const FILE: &str = "triggers";

/// Which of a program's calls to pause and resume are obeyed. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Debug, Default)]
pub enum Obeyed {
    #[default]
    None,
    /// ROCTx's and roctracer's, which AMD's own tools always obey.
    Pauses,
    /// `cudaProfilerStart` and its like too.
    All,
}

#[derive(Clone, PartialEq, Eq, Debug, Default)]
pub struct Triggers {
    pub obeyed: Obeyed,
    /// The run was asked to pause, so it is worth being ready to switch a vendor's tracing off.
    pub expects_pauses: bool,
    /// A graph is traced as one piece of work.
    pub whole_graphs: bool,
    /// Device times are kept where they can still be read after a fault.
    pub outlives_faults: bool,
    /// The name of the ranges to capture, in which `*` stands for any text.
    pub range: Option<String>,
    /// Which of those ranges, from 1. Empty for all.
    pub iterations: Vec<RangeInclusive<u64>>,
}

impl Triggers {
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let Self { obeyed, expects_pauses, whole_graphs, outlives_faults, range, iterations } =
            self;
        let spans = iterations.iter().map(span_text).collect::<Vec<_>>().join(",");
        let range = range.as_deref().unwrap_or_default();
        fs::write(
            folder.join(FILE),
            format!(
                "{obeyed:?}\n{expects_pauses}\n{whole_graphs}\n{outlives_faults}\n{spans}\n{range}"
            ),
        )
    }

    pub fn read(folder: &Path) -> io::Result<Self> {
        let text = fs::read_to_string(folder.join(FILE))?;
        let [obeyed, expects_pauses, whole_graphs, outlives_faults, spans, range] =
            text.splitn(6, '\n').collect::<Vec<_>>()[..]
        else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        Ok(Self {
            obeyed: match obeyed {
                "All" => Obeyed::All,
                "Pauses" => Obeyed::Pauses,
                _ => Obeyed::None,
            },
            expects_pauses: expects_pauses == "true",
            whole_graphs: whole_graphs == "true",
            outlives_faults: outlives_faults == "true",
            range: (!range.is_empty()).then(|| range.into()),
            iterations: spans.split(',').filter_map(parse_span).collect(),
        })
    }
}

/// This file exists while the run is paused. It only spares a new process from starting to trace:
/// the collector decides.
pub fn paused_marker(folder: &Path) -> PathBuf {
    folder.join("paused")
}
