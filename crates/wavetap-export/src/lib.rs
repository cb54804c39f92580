//! Writes a recording in other formats, and hosts output plugins.
//!
//! The feed turns tables into batches of typed entries. Built-in formats and plugins alike are
//! `Writer`s of those batches. `include/wavetap_plugin.h` is the same interface in C.

mod destination;
mod entries;
mod feed;
mod field;
pub mod plugin;
mod varint;

use std::io;
use std::path::{Path, PathBuf};

pub use destination::check_vacant;
pub use entries::{Batch, Entry, Kind};
pub use feed::{Fed, Progress, Selection};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] wavetap_store::Error),
    #[error("{0} already exists, and was left as it is. Choose another path, or use --force")]
    Exists(PathBuf),
    #[error("{path} is not a {wanted}, and was left as it is. Choose another path")]
    WrongType { path: PathBuf, wanted: &'static str },
    #[error("the plugin {path} {problem}")]
    Plugin { path: PathBuf, problem: String },
    #[error("{0} holds no plugins. Give a plugin's shared library, or a folder of them (*.so)")]
    NoPlugins(PathBuf),
}

impl Error {
    /// For `map_err`.
    fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| wavetap_store::Error::Write { path: path.into(), cause }.into()
    }
}

/// Makes one output that opens alone. Its first batch holds the tables that describe the run.
trait Writer {
    fn write(&mut self, batch: &Batch) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<()>;
}
