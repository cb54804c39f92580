//! Appends one run's rows to a table, and keeps its files few.
//!
//! Each commit adds a segment. Segments are later merged: the merged file replaces the first of them,
//! and the rest are removed. Names state each segment's first row, so a reader that a merge overtakes
//! can tell where to go on.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;

use crate::root::Root;
use crate::scan::conform;
use crate::schema::Table;
use crate::segment::{self, Encoder, Segment};
use crate::{Error, Result, files, merging};

/// This many segments of one generation become one of the next.
const MERGE_WIDTH: usize = 8;
/// Files grow to about this size, which bounds the time that a merge takes, and the memory that a reader does.
const FULL_BYTES: usize = 24 << 20;
/// Smaller merges are encoded afresh, since tiny row groups are mostly overhead.
const REENCODE_ROWS: u64 = 256 << 10;

struct Written {
    first_row: u64,
    bytes: usize,
    generation: u32,
}

pub struct TableWriter {
    root: Root,
    table: &'static Table,
    run: u64,
    open: Option<(Encoder, u64)>,
    committed_rows: u64,
    /// The files from before the last `seal`, and those since.
    sealed: Vec<Written>,
    mergeable: Vec<Written>,
    /// How many of `mergeable` are too large to merge again.
    full_files: usize,
}

impl TableWriter {
    pub(crate) fn new(root: Root, table: &'static Table, run: u64) -> Self {
        let (sealed, mergeable) = Default::default();
        Self { root, table, run, open: None, committed_rows: 0, sealed, mergeable, full_files: 0 }
    }

    pub fn table(&self) -> &'static Table {
        self.table
    }

    pub fn committed_rows(&self) -> u64 {
        self.committed_rows
    }

    /// Whether the rows held in memory would make a large file.
    pub fn wants_commit(&self) -> bool {
        self.uncommitted_bytes() >= FULL_BYTES as u64 / 2
    }

    /// About how large a file the rows held in memory would make.
    pub fn uncommitted_bytes(&self) -> u64 {
        self.open.as_ref().map_or(0, |(encoder, _)| encoder.bytes() as u64)
    }

    /// The size of the files written since the last `seal`.
    pub fn unsealed_bytes(&self) -> u64 {
        self.mergeable.iter().map(|written| written.bytes as u64).sum()
    }

    /// Keeps the committed rows in other files than later ones, so that they can be discarded alone.
    pub fn seal(&mut self) {
        self.sealed.append(&mut self.mergeable);
        self.full_files = 0;
    }

    /// Removes the rows before `row`, which is how many were committed at some `seal`.
    pub fn discard_before(&mut self, row: u64) {
        let count = self.sealed.partition_point(|written| written.first_row < row);
        for written in Vec::from_iter(self.sealed.drain(..count)) {
            let _ = self.path(written.first_row).map(fs::remove_file);
        }
        // Other tools need a file to find the columns in. The next commit replaces it.
        if let (1.., Ok(empty)) = (count, self.empty_segment())
            && row == self.committed_rows
        {
            let _ = self.path(row).map(|path| files::replace(&path, &empty));
        }
    }

    fn empty_segment(&self) -> Result<Vec<u8>> {
        segment::encode(self.table, &RecordBatch::new_empty(self.table.arrow_schema()))
            .map_err(|cause| self.failed(cause))
    }

    /// Puts the committed rows in the recording at `root` too, and gives the writer that follows on there.
    pub fn share_with(&self, root: &Path) -> Result<Self> {
        for written in self.sealed.iter().chain(&self.mergeable) {
            let path = files::segment_path(root, self.table, self.run, written.first_row);
            files::share(&self.path(written.first_row)?, &path)
                .map_err(|cause| Error::write(&path, cause))?;
        }
        Ok(Self {
            committed_rows: self.committed_rows,
            ..Self::new(Root::hold(root)?, self.table, self.run)
        })
    }

    fn path(&self, first_row: u64) -> Result<PathBuf> {
        Ok(files::segment_path(&self.root.path()?, self.table, self.run, first_row))
    }

    fn failed(&self, cause: impl Into<std::io::Error>) -> Error {
        self.path(self.committed_rows)
            .map_or_else(|removed| removed, |path| Error::write(&path, cause))
    }

    /// On failure here or in `commit`, the rows since the last commit are gone, and writing can go on.
    pub fn append(&mut self, batch: &RecordBatch) -> Result<()> {
        let open = self.open.take().map_or_else(|| Ok((Encoder::new(self.table)?, 0)), Ok);
        let appended = open.and_then(|(mut encoder, rows)| {
            encoder.write(batch).map(|()| (encoder, rows + batch.num_rows() as u64))
        });
        self.open = Some(appended.map_err(|cause| self.failed(cause))?);
        Ok(())
    }

    pub fn commit(&mut self) -> Result<()> {
        let Some((encoder, rows @ 1..)) = self.open.take() else { return Ok(()) };
        let bytes = encoder.finish().map_err(|cause| self.failed(cause))?;
        files::replace(&self.path(self.committed_rows)?, &bytes)
            .map_err(|cause| self.failed(cause))?;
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
        let small = &self.mergeable[self.full_files..];
        if small.iter().map(|written| written.bytes).sum::<usize>() >= FULL_BYTES {
            let _ = self.merge_into(self.full_files);
            self.full_files = self.mergeable.len();
        }
        while self.mergeable.len() >= self.full_files + MERGE_WIDTH {
            let first = self.mergeable.len() - MERGE_WIDTH;
            let generation = self.mergeable[first].generation;
            if self.mergeable[first..].iter().any(|written| written.generation != generation)
                || self.merge_into(first).is_err()
            {
                break;
            }
        }
    }

    fn merge_into(&mut self, first: usize) -> Result<()> {
        let bytes = self.merge_from(first)?;
        self.mergeable.truncate(first + 1);
        let merged = &mut self.mergeable[first];
        (merged.bytes, merged.generation) = (bytes, merged.generation + 1);
        Ok(())
    }

    fn merge_from(&self, first: usize) -> Result<usize> {
        let list = || {
            let paths = self.mergeable[first..].iter().map(|written| self.path(written.first_row));
            paths.collect::<Result<Vec<_>>>()
        };
        let is_small = self.committed_rows - self.mergeable[first].first_row <= REENCODE_ROWS;
        let encoded = is_small.then(|| self.encode_afresh(&list()?)).transpose()?;
        let paths = list()?;
        let write = |mut merged: &File| match encoded {
            Some(bytes) => merged.write_all(&bytes),
            None => Ok(segment::concatenate(self.table, &paths, merged)?),
        };
        let bytes = merging::replace(&paths, write, &self.empty_segment()?);
        Ok(bytes.map_err(|cause| Error::write(&paths[0], cause))? as usize)
    }

    fn encode_afresh(&self, paths: &[PathBuf]) -> Result<Vec<u8>> {
        let failed = |cause| Error::write(&paths[0], cause);
        let mut encoder = Encoder::new(self.table).map_err(failed)?;
        let (columns, schema) = (Vec::from_iter(self.table.columns), self.table.arrow_schema());
        for path in paths {
            let bytes = fs::read(path).map_err(|cause| Error::read(path, cause))?;
            let segment = Segment::parse(self.table, path, bytes)?;
            for batch in segment.batches_near(&columns, 0, (i64::MIN, i64::MAX))?.0 {
                let batch = batch.and_then(|batch| conform(&batch, &schema));
                encoder
                    .write(&batch.map_err(|problem| Error::damaged(path, problem))?)
                    .map_err(failed)?;
            }
        }
        encoder.finish().map_err(failed)
    }
}
