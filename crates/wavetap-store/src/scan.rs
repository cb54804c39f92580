//! Reads one table's rows from its segments, in order.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray, new_null_array};
use arrow_schema::{Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use wavetap_base::secrets;

use crate::column::Column;
use crate::reader::list_segments;
use crate::schema::Table;
use crate::segment::Segment;
use crate::selection::Key;
use crate::{Error, Result, Selection, Span, files};

const MOST_LISTINGS: u32 = 3;
const ALL_TIME: Span = (i64::MIN, i64::MAX);

/// What the scans of one recording share.
pub(crate) struct Folder {
    pub root: PathBuf,
    /// Of the segments that have been read: their size, their rows and the extent of their starts.
    seen: Mutex<HashMap<PathBuf, (u64, u64, Span)>>,
}

impl Folder {
    pub fn new(root: &Path) -> Arc<Self> {
        Arc::new(Self { root: root.into(), seen: Mutex::default() })
    }

    /// The rows of a segment that is known to have none that start within `span`.
    fn rows_outside(&self, path: &Path, span: Span) -> Option<u64> {
        let (bytes, rows, starts) = *self.seen.lock().ok()?.get(path)?;
        let is_outside = starts.1 < span.0 || starts.0 >= span.1;
        (is_outside && fs::metadata(path).ok()?.len() == bytes).then_some(rows)
    }

    fn read(&self, table: &Table, path: &Path, bytes: Vec<u8>) -> Result<Segment> {
        let length = bytes.len() as u64;
        let segment = Segment::parse(table, path, bytes)?;
        if let Ok(mut seen) = self.seen.lock() {
            seen.insert(path.into(), (length, segment.rows(), segment.starts()));
        }
        Ok(segment)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Series {
    pub number: u64,
    /// Segments not yet read.
    pub first_rows: BTreeSet<u64>,
    pub next_row: u64,
    pub least_rows: u64,
    /// It has a file even if it has no rows, and that has not been read yet.
    pub needs_file: bool,
    /// A flight recorder may have removed its oldest files since its run's file was written.
    pub is_discarding: bool,
    /// Why its run's file cannot be read, without which rows could go missing unnoticed.
    pub run_problem: Option<String>,
}

impl Series {
    pub fn lacks_first_file(&self) -> bool {
        let has_rows = self.least_rows > self.next_row && !self.is_discarding;
        (has_rows || self.needs_file) && self.first_rows.range(..=self.next_row).next().is_none()
    }

    pub fn missing(&self, root: &Path, table: &Table) -> Error {
        Error::damaged(
            &files::segment_path(root, table, self.number, self.next_row),
            "it is missing",
        )
    }

    /// The segment that holds the next row, and how many of its rows were already read.
    /// It may pass over those that have nothing in `span`.
    fn next_segment(
        &mut self,
        folder: &Folder,
        table: &Table,
        span: Span,
    ) -> Result<Option<(Segment, u64)>> {
        let root = &folder.root;
        if let Some(problem) = &self.run_problem {
            return Err(Error::damaged(&files::run_path(root, self.number), problem));
        }
        let mut listed_again = 0;
        'segments: loop {
            // Files that start before the next row were merged into one that has been read.
            let later = self.first_rows.split_off(&self.next_row.saturating_add(1));
            for first_row in std::mem::replace(&mut self.first_rows, later).into_iter().rev() {
                let path = files::segment_path(root, table, self.number, first_row);
                let outside =
                    (span != ALL_TIME).then(|| folder.rows_outside(&path, span)).flatten();
                if let Some(rows) = outside.filter(|&rows| rows > self.next_row - first_row) {
                    (self.next_row, self.needs_file) = (first_row.saturating_add(rows), false);
                    continue 'segments;
                }
                let segment = match fs::read(&path) {
                    Ok(bytes) => folder.read(table, &path, bytes)?,
                    Err(cause) if cause.kind() == io::ErrorKind::NotFound => break,
                    Err(cause) => return Err(Error::read(&path, cause)),
                };
                self.needs_file = false;
                let skip = self.next_row - first_row;
                if segment.rows() > skip {
                    self.next_row = first_row.saturating_add(segment.rows());
                    return Ok(Some((segment, skip)));
                }
                // A merge that is under way has moved an empty file's rows to an earlier one.
                if segment.rows() > 0 {
                    break;
                }
            }
            if self.first_rows.is_empty() && self.next_row >= self.least_rows && !self.needs_file {
                return Ok(None);
            }
            // The run may be going on, and have merged the file away since the folder was listed.
            if listed_again == MOST_LISTINGS {
                return Err(self.missing(root, table));
            }
            listed_again += 1;
            self.first_rows = list_segments(root, table)?.remove(&self.number).unwrap_or_default();
            if self.is_discarding {
                let oldest = self.first_rows.first().copied();
                self.next_row = self.next_row.max(oldest.unwrap_or(self.least_rows));
            }
        }
    }
}

/// Batches of a table, in the order in which they were written. It ends at its first error.
pub struct Scan {
    folder: Arc<Folder>,
    table: &'static Table,
    columns: Vec<&'static Column>,
    schema: SchemaRef,
    pub(crate) series: VecDeque<Series>,
    /// Rows that start outside this may be passed over.
    span: Span,
    selection: Option<(Arc<Selection>, Key)>,
    current: Option<(PathBuf, ParquetRecordBatchReader, u64)>,
}

impl Scan {
    pub(crate) fn new(
        folder: &Arc<Folder>,
        table: &'static Table,
        wanted: impl Fn(&str) -> bool,
        selection: &Arc<Selection>,
    ) -> Self {
        let key = Key::of(table).filter(|_| selection.is_narrowed());
        let selects_by =
            |name: &str| key.is_some_and(|key| [key.column(), "process", "timing"].contains(&name));
        let fields = table.columns.iter().filter(|column| wanted(column.name)).map(Column::field);
        let has_starts = matches!(key, Some(Key::DeviceTime | Key::HostTime));
        Self {
            folder: folder.clone(),
            table,
            columns: table
                .columns
                .iter()
                .filter(|column| wanted(column.name) || selects_by(column.name))
                .collect(),
            schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            series: VecDeque::new(),
            span: if has_starts { selection.extent() } else { ALL_TIME },
            selection: key.map(|key| (selection.clone(), key)),
            current: None,
        }
    }

    /// Another scan of the rows that this one has not begun, which may pass over those that start outside `span`.
    pub fn near(&self, span: Span) -> Self {
        Self {
            folder: self.folder.clone(),
            table: self.table,
            columns: self.columns.clone(),
            schema: self.schema.clone(),
            series: self.series.clone(),
            span,
            selection: self.selection.clone(),
            current: None,
        }
    }

    /// From here on, it may pass over rows that start at `time` or later.
    pub fn end_before(&mut self, time: i64) {
        self.span.1 = time;
    }

    /// Leaves out each run's rows before `row`.
    pub fn starting_at(mut self, row: u64) -> Self {
        self.series.iter_mut().for_each(|series| series.next_row = row.max(series.next_row));
        self
    }

    fn advance(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some((path, batches, rows_left)) = &mut self.current {
                match batches.next() {
                    Some(batch) => {
                        let batch = batch.map_err(|problem| Error::damaged(path, problem))?;
                        *rows_left = rows_left.wrapping_sub(batch.num_rows() as u64);
                        let selected = match &self.selection {
                            Some((selection, key)) => {
                                filter_record_batch(&batch, &selection.keeps(*key, &batch))
                            }
                            None => Ok(batch),
                        };
                        let batch = selected.and_then(|batch| conform(&batch, &self.schema));
                        let batch = batch.map_err(|problem| Error::damaged(path, problem))?;
                        if batch.num_rows() > 0 || self.selection.is_none() {
                            return Ok(Some(batch));
                        }
                        continue;
                    }
                    None if *rows_left != 0 => {
                        return Err(Error::damaged(
                            path,
                            "its footer states another number of rows",
                        ));
                    }
                    None => self.current = None,
                }
            }
            let Some(series) = self.series.front_mut() else { return Ok(None) };
            match series.next_segment(&self.folder, self.table, self.span)? {
                Some((segment, skip)) => {
                    let (batches, rows) = segment.batches_near(&self.columns, skip, self.span)?;
                    self.current = Some((segment.path, batches, rows));
                }
                None => drop(self.series.pop_front()),
            }
        }
    }
}

/// Puts columns in the schema's order. One that is newer than the file, or has no values in it, is null.
pub(crate) fn conform(
    batch: &RecordBatch,
    schema: &SchemaRef,
) -> std::result::Result<RecordBatch, arrow_schema::ArrowError> {
    let columns =
        schema.fields().iter().map(|field| {
            batch
                .column_by_name(field.name())
                .map(|column| {
                    if field.name() == "command" { without_secrets(column) } else { column.clone() }
                })
                .unwrap_or_else(|| new_null_array(field.data_type(), batch.num_rows()))
        });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns.collect(), &options)
}

/// Recordings from before secrets were masked hold them still.
fn without_secrets(commands: &ArrayRef) -> ArrayRef {
    let Some(commands) = commands.as_dictionary_opt::<Int32Type>() else { return commands.clone() };
    let masked =
        commands.values().as_string::<i32>().iter().map(|command| command.map(secrets::masked));
    Arc::new(commands.with_values(Arc::new(StringArray::from_iter(masked))))
}

impl Iterator for Scan {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.advance();
        if next.is_err() {
            (self.series, self.current) = (VecDeque::new(), None);
        }
        next.transpose()
    }
}
