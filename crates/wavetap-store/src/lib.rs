//! The recording: a folder of JSON manifests and Parquet segments. `docs/recording.md` describes it.

pub mod attribution;
mod checksum;
pub mod column;
mod error;
mod files;
mod job;
mod manifest;
mod merging;
mod reader;
mod root;
mod scan;
pub mod schema;
mod segment;
mod selection;
mod sql;
mod table;
mod table_writer;
mod writer;

pub use arrow_array::RecordBatch;
pub use error::{Error, Result};
pub use files::{own_run, snapshots_folder};
pub use job::Job;
pub use manifest::{FORMAT_VERSION, Manifest, Run};
pub use reader::Recording;
pub use scan::Scan;
pub use selection::{Selection, Span, Spans, merged};
pub use sql::{Derived, Insert, QueryError, RowSink, Value, query};
pub use table_writer::TableWriter;
pub use writer::RecordingWriter;
