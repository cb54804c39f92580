//! Takes rows to the recording and to the running totals, and counts any that cannot be written.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub use wavetap_store::schema::Rows;
use wavetap_store::schema::{TABLES, Table, TableId, kernels};
use wavetap_store::{RecordBatch, RecordingWriter, Result, TableWriter};
use wavetap_summary::Totals;

const BATCH_ROWS: usize = 16 << 10;
const BATCH_TEXT_BYTES: usize = 4 << 20;

/// Sees each batch of rows as it is written.
pub type Observer = Arc<dyn Fn(&Table, &RecordBatch) + Send + Sync>;

struct Destination {
    writer: TableWriter,
    /// Rows since the last commit, by process.
    uncommitted: BTreeMap<i64, u64>,
}

pub struct Output {
    /// Of the tables that only grow.
    pub rows: Rows,
    pub totals: Totals,
    pub observer: Option<Observer>,
    destinations: Vec<Destination>,
    /// Rows that could not be written, by process and table.
    pub unwritten: BTreeMap<(i64, TableId), u64>,
    pub first_failure: Option<String>,
    /// Counts seals. Rows must not refer to a stack from before the last, which may be discarded.
    pub slice: u64,
}

impl Output {
    pub fn new(writer: &RecordingWriter) -> Self {
        let mut tables = Vec::from_iter(TABLES.iter().filter(|table| !table.role.is_rewritten()));
        tables.sort_by_key(|table| table.role);
        let destinations = tables.into_iter().map(|table| Destination {
            writer: writer.table_writer(table),
            uncommitted: BTreeMap::new(),
        });
        Self {
            rows: Rows::default(),
            totals: Totals::for_live_run(),
            observer: None,
            destinations: destinations.collect(),
            unwritten: BTreeMap::new(),
            first_failure: None,
            slice: 0,
        }
    }

    pub fn flush_if_full(&mut self) {
        let is_full = |destination: &Destination| {
            let rows = self.rows.builder(destination.writer.table().id);
            rows.rows() >= BATCH_ROWS || rows.text_bytes() >= BATCH_TEXT_BYTES
        };
        if self.destinations.iter().any(is_full) {
            self.flush();
        }
    }

    /// Whether enough is held in memory that it should be committed before its time.
    pub fn wants_commit(&self) -> bool {
        self.writers().any(TableWriter::wants_commit)
    }

    fn flush(&mut self) {
        for index in 0..self.destinations.len() {
            let rows = self.rows.builder(self.destinations[index].writer.table().id);
            if rows.rows() == 0 {
                continue;
            }
            let (table, batch, destination) =
                (rows.table(), rows.finish(), &mut self.destinations[index]);
            self.totals.add(table, &batch);
            self.observer.iter().for_each(|observe| observe(table, &batch));
            // Rows of no process count as those of process 0, which is what a null holds.
            let mut count = |process, rows: usize| {
                *destination.uncommitted.entry(process).or_default() += rows as u64;
            };
            if batch.column_by_name("process").is_some() {
                let processes = kernels::Columns(&batch).process().values();
                processes.chunk_by(|a, b| a == b).for_each(|run| count(run[0], run.len()));
            } else {
                count(0, batch.num_rows());
            }
            let appended = destination.writer.append(&batch);
            self.count_if_failed(index, appended);
        }
    }

    pub fn commit(&mut self) {
        self.flush();
        debug_assert!(
            TABLES.iter().all(|table| self.rows.builder(table.id).rows() == 0),
            "rows of a rewritten table belong in `small_tables`"
        );
        for index in 0..self.destinations.len() {
            let committed = self.destinations[index].writer.commit();
            self.count_if_failed(index, committed);
            self.destinations[index].uncommitted.clear();
        }
    }

    pub fn compact(&mut self) {
        self.destinations.iter_mut().for_each(|destination| destination.writer.compact());
    }

    fn writers(&self) -> impl Iterator<Item = &TableWriter> {
        self.destinations.iter().map(|destination| &destination.writer)
    }

    pub fn uncommitted_bytes(&self) -> u64 {
        self.writers().map(TableWriter::uncommitted_bytes).sum()
    }

    pub fn unsealed_bytes(&self) -> u64 {
        self.writers().map(TableWriter::unsealed_bytes).sum()
    }

    pub fn seal(&mut self) {
        self.slice += 1;
        self.destinations.iter_mut().for_each(|destination| destination.writer.seal());
    }

    /// `rows` are each table's at some seal.
    pub fn discard_before(&mut self, rows: &BTreeMap<String, u64>) {
        for Destination { writer, .. } in &mut self.destinations {
            writer.discard_before(rows[writer.table().name]);
        }
    }

    /// Puts the committed rows, and then `extra`, in the recording at `root`. Gives each table's count.
    pub fn share_with(&self, root: &Path, mut extra: Rows) -> Result<BTreeMap<String, u64>> {
        let share = |writer: &TableWriter| {
            let extra = extra.builder(writer.table().id);
            let mut copy = writer.share_with(root)?;
            if extra.rows() > 0 {
                copy.append(&extra.finish())?;
                copy.commit()?;
            }
            Ok((copy.table().name.into(), copy.committed_rows()))
        };
        self.writers().map(share).collect()
    }

    pub fn committed_rows(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.writers().map(|writer| (writer.table().name, writer.committed_rows()))
    }

    fn count_if_failed(&mut self, index: usize, result: Result<()>) {
        if !self.succeeded(result) {
            let destination = &mut self.destinations[index];
            for (process, rows) in std::mem::take(&mut destination.uncommitted) {
                *self.unwritten.entry((process, destination.writer.table().id)).or_default() +=
                    rows;
            }
        }
    }

    /// Reports the first failure at once, since the user may be able to make room.
    pub fn succeeded(&mut self, result: Result<()>) -> bool {
        if let (Err(error), None) = (&result, &self.first_failure) {
            crate::tell(&format!("{error}. The command runs on."));
            self.first_failure = Some(format!("The recording is incomplete: {error}."));
        }
        result.is_ok()
    }
}
