//! From GPU work back to what asked for it. `docs/attribution.md` says what the numbers mean.
//!
//! [`tree::Tree`] adds up GPU time by Python line, module, operator or range. [`products::Products`]
//! rates matrix products, convolutions and attention. [`allocations::Allocations`] follows GPU memory,
//! and [`collectives::Collectives`] the exchanges between ranks. [`HostLines`] names the line that a
//! thread was at. All read a recording's events as streams, and keep only a bounded part of them.

pub mod allocations;
mod backward;
mod borrowed;
pub mod collectives;
mod coverage;
mod host;
mod operators;
pub mod products;
mod python;
mod range_stacks;
mod stack_table;
pub mod tree;
mod trie;
mod work;

pub use host::{HostLines, TimeAtLine};
pub use python::{Folding, PythonLine};
use wavetap_store::schema::Table;
use wavetap_store::{RecordBatch, Recording};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] wavetap_store::Error),
    #[error(
        "cannot sort the allocations on disk: {0}. Free some space, or set TMPDIR to a folder that has some"
    )]
    Sorting(#[from] std::io::Error),
    #[error("the recording has no rank {0}. The table `processes` lists the ranks that it has")]
    NoSuchRank(i64),
}

/// Visits these columns of a table, or all if none is named. Damage is left for the model to report.
fn each_batch(
    recording: &Recording,
    table: &'static Table,
    columns: &[&str],
    mut visit: impl FnMut(&RecordBatch),
) -> wavetap_store::Result<()> {
    let is_wanted = |column: &str| columns.is_empty() || columns.contains(&column);
    for batch in recording.scan_past_damage(table, is_wanted, |_, _| {})? {
        visit(&batch?);
    }
    Ok(())
}
