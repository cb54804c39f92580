//! Hardware memory models, and findings by source line. `docs/memory.md` says what the numbers mean.
//!
//! A [`Model`] judges one wave's access. A [`Report`] gathers a recording's judged accesses by source
//! line, and [`heatmap`] gathers them by page.

mod advice;
mod dispatches;
mod findings;
mod heatmap;
mod judge;
mod model;
mod pattern;
mod report;
mod sources;

pub use dispatches::Dispatch;
pub use findings::{Counts, Finding, Instruction};
pub use heatmap::{Allocation, Page, heatmap};
pub use judge::{Cost, MAX_ACCESS_BYTES, Request, Space};
pub use model::Model;
pub use pattern::Pattern;
pub use report::{Report, Site};
pub use sources::SourceLine;

/// A dispatch's `process` and `dispatch_id`.
pub type DispatchKey = (i64, i64);

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no memory model `{0}`. The models are {names}", names = Model::names())]
    UnknownModel(String),
    #[error(
        "this recording cannot be analysed with the model `{wanted}`: its kernels ran on a GPU and were analysed with `{recorded}`, and their addresses were not kept. Leave out --model. Only OpenCL kernels \
         recorded on Oclgrind can be analysed with any model"
    )]
    NotSimulated { wanted: String, recorded: String },
    #[error(
        "this recording has kernels from two kinds of GPU, `{0}` and `{1}`, whose counts cannot be added. Choose \
         those of one kind with --process or --dispatch; the table memory_dispatches has each one's model"
    )]
    SeveralModels(String, String),
    #[error(
        "this recording was made before wavetap had the model `{0}`. Record it again, or choose another model"
    )]
    NewerModel(String),
    #[error(transparent)]
    Store(#[from] wavetap_store::Error),
}

/// A count from a recording, which only a damaged one has below zero.
fn count(stored: i64) -> u64 {
    stored.try_into().unwrap_or(0)
}
