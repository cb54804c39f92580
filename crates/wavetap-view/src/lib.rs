//! The viewer: a level-of-detail index of a recording, a server that answers from it, and its page.
//!
//! The page asks questions. A report is the same page, with some of the answers built in.

mod assets;
mod index;
mod json;
mod lazy;
mod question;
mod report;
mod server;
mod tabs;
mod timeline;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use wavetap_attribution::HostLines;
use wavetap_diagnose::profile::Profile;
use wavetap_store::Recording;
use wavetap_summary::Summary;

use self::index::Index;
use self::lazy::{Lazy, LazyMap};
pub use self::server::Server;
pub use self::tabs::sql::answer_query;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] wavetap_store::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(
        "cannot write the viewer's index in {folder}: {cause}. It takes about 20 bytes an event while it is built. Give --index a path on a disk with room"
    )]
    WriteIndex { folder: PathBuf, cause: io::Error },
    #[error(
        "{0} exists and is no index of wavetap's, so it was left as it is. Choose another --index"
    )]
    NotAnIndex(PathBuf),
    #[error("the viewer's index is damaged. Run the command again, which builds a new one")]
    DamagedIndex,
    #[error(
        "cannot listen on {address}: {cause}. Give a free port, such as 8080, or an address of this host with one, such as 0.0.0.0:8080"
    )]
    Listen { address: String, cause: io::Error },
    /// The page asked something that has no answer.
    #[error("{0}")]
    Request(String),
    /// Of a tab's own analysis.
    #[error("{0}")]
    Analysis(String),
    #[error("it was cancelled")]
    Cancelled,
}

pub struct Options<'a> {
    /// What the user called the recording.
    pub title: String,
    /// Where to keep the index, in place of the recording's folder.
    pub index: Option<PathBuf>,
    /// The recording is an import that goes when the command ends.
    pub is_temporary: bool,
    /// What the diff tab compares with, and its title.
    pub baseline: Option<(String, Arc<Recording>)>,
    /// Other recordings of the same program, whose samples and findings the source view joins to this one's.
    pub companions: Vec<Arc<Recording>>,
    /// Where to find source that the recording lacks. With none, no file outside it is shown.
    pub sources: Vec<PathBuf>,
    /// The summary as the command line prints it, which is shown where a report's scripts may not run.
    pub summary_text: fn(&Summary) -> String,
    pub progress: &'a (dyn Fn(u64, u64) + Sync),
    pub warn: &'a (dyn Fn(&str) + Sync),
}

/// Set when whoever asked has stopped waiting.
#[derive(Clone, Default)]
struct Cancel(Arc<AtomicBool>);

impl Cancel {
    fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    fn check(&self) -> Result<()> {
        if self.is_set() { Err(Error::Cancelled) } else { Ok(()) }
    }
}

pub struct Viewer {
    title: String,
    recording: Arc<Recording>,
    index: Index,
    baseline: Option<(String, Arc<Recording>)>,
    companions: Vec<Arc<Recording>>,
    sources: Vec<PathBuf>,
    profile: Lazy<Profile>,
    memory: Lazy<wavetap_memory::Report>,
    comparison: Lazy<serde_json::Value>,
    steps: tabs::steps::Found,
    trees: LazyMap<tabs::tree::Choice, serde_json::Value>,
    allocations: Lazy<serde_json::Value>,
    hotspots: Lazy<serde_json::Value>,
    host_lines: Lazy<HostLines>,
}

impl Viewer {
    /// Builds the index, unless one is kept and is still that of the recording.
    pub fn open(recording: Arc<Recording>, options: Options) -> Result<Self> {
        let index = Index::of(&recording, &options)?;
        let Options { title, baseline, companions, sources, .. } = options;
        Ok(Self {
            title,
            recording,
            index,
            baseline,
            companions,
            sources,
            profile: Lazy::default(),
            memory: Lazy::default(),
            comparison: Lazy::default(),
            steps: tabs::steps::Found::default(),
            trees: LazyMap::default(),
            allocations: Lazy::default(),
            hotspots: Lazy::default(),
            host_lines: Lazy::default(),
        })
    }
}
