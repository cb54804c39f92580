//! Appends one run's rows to a table, and keeps its files few.
//!
//! Each commit adds a segment. Segments are later merged: the merged file replaces the first of them
//! by rename, and the rest are then removed. Names state each segment's first row, so a reader that
//! comes between those two steps can tell which files are left over.

use std::fs;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;

use crate::schema::Table;
use crate::segment::{self, Encoder, Segment};
use crate::{Error, Result, files};

/// This many segments of one generation become one of the next.
const MERGE_WIDTH: usize = 8;
/// Files grow to about this size, which bounds the time and memory that a merge takes.
const FULL_BYTES: usize = 24 << 20;
/// Smaller merges are encoded afresh, since tiny row groups are mostly overhead.
const REENCODE_ROWS: u64 = 256 << 10;

struct Written {
    first_row: u64,
    bytes: usize,
    generation: u32,
}

pub struct TableWriter {
    root: PathBuf,
    table: &'static Table,
    run: u64,
    open: Option<(Encoder, u64)>,
    committed_rows: u64,
    mergeable: Vec<Written>,
}

impl TableWriter {
    pub(crate) fn new(root: &Path, table: &'static Table, run: u64) -> Self {
        Self { root: root.into(), table, run, open: None, committed_rows: 0, mergeable: Vec::new() }
    }

    pub fn table(&self) -> &'static Table {
        self.table
    }

    pub fn committed_rows(&self) -> u64 {
        self.committed_rows
    }

    /// Whether the rows held in memory would make a large file.
    pub fn wants_commit(&self) -> bool {
        self.open.as_ref().is_some_and(|(encoder, _)| encoder.bytes() >= FULL_BYTES / 2)
    }

    fn path(&self, first_row: u64) -> PathBuf {
        files::segment_path(&self.root, self.table, self.run, first_row)
    }

    /// On failure here or in `commit`, the rows since the last commit are gone, and writing can go on.
    pub fn append(&mut self, batch: &RecordBatch) -> Result<()> {
        let open = self.open.take().map_or_else(|| Ok((Encoder::new(self.table)?, 0)), Ok);
        let appended = open.and_then(|(mut encoder, rows)| {
            encoder.write(batch).map(|()| (encoder, rows + batch.num_rows() as u64))
        });
        self.open =
            Some(appended.map_err(|cause| Error::write(&self.path(self.committed_rows), cause))?);
        Ok(())
    }

    pub fn commit(&mut self) -> Result<()> {
        let Some((encoder, rows @ 1..)) = self.open.take() else { return Ok(()) };
        let path = self.path(self.committed_rows);
        let bytes = encoder.finish().map_err(|cause| Error::write(&path, cause))?;
        files::replace(&path, &bytes).map_err(|cause| Error::write(&path, cause))?;
        self.mergeable.push(Written {
            first_row: self.committed_rows,
            bytes: bytes.len(),
            generation: 0,
        });
        self.committed_rows += rows;
        Ok(())
    }

    /// Merges segments if it is time to. If that fails they are all still there, so nothing is lost.
    pub fn compact(&mut self) {
        if self.mergeable.iter().map(|written| written.bytes).sum::<usize>() >= FULL_BYTES {
            let _ = self.merge_from(0);
            self.mergeable.clear();
        }
        while let Some(first) = self.mergeable.len().checked_sub(MERGE_WIDTH) {
            let generation = self.mergeable[first].generation;
            if self.mergeable[first..].iter().any(|written| written.generation != generation) {
                break;
            }
            let Ok(bytes) = self.merge_from(first) else { break };
            self.mergeable.truncate(first + 1);
            self.mergeable[first] =
                Written { bytes, generation: generation + 1, ..self.mergeable[first] };
        }
    }

    fn merge_from(&self, first: usize) -> Result<usize> {
        let paths: Vec<_> =
            self.mergeable[first..].iter().map(|written| self.path(written.first_row)).collect();
        let read = |path: &PathBuf| {
            Segment::parse(
                self.table,
                path,
                fs::read(path).map_err(|cause| Error::read(path, cause))?,
            )
        };
        let segments = paths.iter().map(read).collect::<Result<Vec<_>>>()?;
        let failed = |cause| Error::write(&paths[0], cause);

        let merged = if segments.iter().map(Segment::rows).sum::<u64>() <= REENCODE_ROWS {
            let mut encoder = Encoder::new(self.table).map_err(failed)?;
            for segment in &segments {
                for batch in segment.batches(&self.table.columns.iter().collect::<Vec<_>>(), 0)? {
                    encoder
                        .write(&batch.map_err(|problem| Error::damaged(&segment.path, problem))?)
                        .map_err(failed)?;
                }
            }
            encoder.finish()
        } else {
            segment::concatenate(self.table, &segments)
        };
        let merged = merged.map_err(failed)?;
        files::replace(&paths[0], &merged).map_err(|cause| Error::write(&paths[0], cause))?;
        for path in &paths[1..] {
            let _ = fs::remove_file(path);
        }
        Ok(merged.len())
    }
}
