//! What `view` and `report` both take: a recording, and what to show with it.

use std::path::{Path, PathBuf};

use clap::Args;
use wavetap_summary::Summary;
use wavetap_view::{Options, Viewer};

use crate::Result;
use crate::commands::part::Part;
use crate::print::progress::progress;
use crate::print::{self, summary::Style};
use crate::source::{self, Source};

#[derive(Args)]
pub struct Subject {
    /// A recording, or another profiler's file or folder
    #[arg(value_name = "REC")]
    pub recording: PathBuf,

    /// An earlier recording to compare with, in the Diff tab
    #[arg(long, value_name = "REC")]
    pub baseline: Option<PathBuf>,

    /// Another recording of the same program, made with --pc-sampling or --memory, to join in the Source and Memory tabs; may be repeated
    #[arg(long, value_name = "REC")]
    pub with: Vec<PathBuf>,

    /// Show the kernels' source that the recording names but lacks, looking in this folder first
    #[arg(long, visible_alias = "source-path", value_name = "DIR")]
    source: Vec<PathBuf>,

    /// Keep the index in this file [default: in the recording's folder, if it is large]
    #[arg(long, value_name = "FILE")]
    index: Option<PathBuf>,

    #[command(flatten)]
    part: Part,
}

fn summary_text(summary: &Summary) -> String {
    print::summary::text(summary, Style::default())
}

fn title(path: &Path) -> String {
    path.display().to_string()
}

impl Subject {
    /// The viewer can read its recordings for as long as the sources are kept.
    pub fn open(&self) -> Result<(Viewer, Vec<Source>)> {
        if let Some(folder) = self.source.iter().find(|folder| !folder.is_dir()) {
            return Err(format!("{} is not a folder. Give --source one", folder.display()).into());
        }
        let own = source::open_part(&self.recording, &self.part)?;
        let baseline =
            self.baseline.as_deref().map(|path| source::open_part(path, &self.part)).transpose()?;
        let mut joined = Vec::from_iter(self.recording.canonicalize());
        for path in self.with.iter().filter_map(|path| path.canonicalize().ok()) {
            if joined.contains(&path) {
                let path = path.display();
                return Err(format!("{path} is given twice, so its samples would count twice. Name each recording once").into());
            }
            joined.push(path);
        }
        let companions =
            self.with.iter().map(|path| source::open(path)).collect::<Result<Vec<_>>>()?;
        let titled = self.baseline.as_deref().map(title).zip(baseline.as_ref());
        let options = Options {
            title: title(&self.recording),
            index: self.index.clone(),
            is_temporary: own.recording.root() != self.recording || self.part.is_narrowed(),
            baseline: titled.map(|(title, source)| (title, source.recording.clone())),
            companions: companions.iter().map(|source| source.recording.clone()).collect(),
            sources: self.source.clone(),
            summary_text,
            progress: &progress("Indexing"),
            warn: &|warning| print::message(&format!("warning: {warning}")),
        };
        let viewer = Viewer::open(own.recording.clone(), options)?;
        Ok((viewer, baseline.into_iter().chain([own]).chain(companions).collect()))
    }
}
