//! Writes a recording in other formats, and hosts output plugins.
//!
//! The feed turns tables into batches of typed entries. Built-in formats and plugins alike are
//! `Writer`s of those batches. `include/wavetap_plugin.h` is the same interface in C.

mod entries;
mod export;
mod feed;
mod field;
mod formats;
pub mod plugin;
pub mod prefix;
mod short_writes;
mod signals;

use std::io;
use std::path::{Path, PathBuf};

use entries::Batch;
pub use entries::Kind;
pub use export::{Exported, Options, export};
pub use feed::{KernelFilter, Names, Progress, Selection, Window, counter_names};
pub use formats::Format;
pub use signals::forget_stops;
use wavetap_base::output;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] wavetap_store::Error),
    /// A built-in writer's. `export` adds the path.
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
    #[error(transparent)]
    Destination(#[from] output::Error),
    #[error("the prefix {0} leads out of the output folder. Give one without .. or a leading /")]
    Prefix(String),
    #[error(
        "this recording was made with --light, and AMD's formats cannot tell an untimed launch from a timed one. \
         Export it as sqlite, or use `wavetap summary --format csv` for the estimated totals"
    )]
    Light,
    #[error("the export was interrupted")]
    Interrupted,
    #[error("the kernel filter is not a valid regular expression: {0}")]
    Filter(#[from] regex::Error),
    #[error("the plugin {path} {problem}")]
    Plugin { path: PathBuf, problem: String },
    #[error("{0} holds no plugins. Give a plugin's shared library, or a folder of them (*.so)")]
    NoPlugins(PathBuf),
}

impl Error {
    /// For `map_err`.
    fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| output::Error::writing(path)(cause).into()
    }
}

/// Makes one output that opens alone. Its first batch holds the tables that describe the run.
trait Writer {
    fn write(&mut self, batch: &Batch) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<()>;
}
