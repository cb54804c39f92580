//! Puts a workload in a recording.

use std::path::Path;

use wavetap_store::schema::{Table, counters, devices, kernels, processes, unmatched};

use super::{Key, Receiver};
use crate::{Result, Sink, Skipped};

pub struct Recorded<'a> {
    folder: &'a Path,
    sink: &'a mut Sink,
    devices: usize,
    columns: Vec<(String, i64)>,
}

impl<'a> Recorded<'a> {
    pub fn new(folder: &'a Path, sink: &'a mut Sink) -> Self {
        Self { folder, sink, devices: 0, columns: Vec::new() }
    }
}

impl Receiver for Recorded<'_> {
    fn process(&mut self, row: processes::Row) -> Result<i64> {
        self.sink.add_process(row)
    }

    fn device(&mut self, row: devices::Row, constants: &[(&str, f64)]) -> Result<i64> {
        self.devices += 1;
        self.sink.add_device(&format!("{} {}", self.folder.display(), self.devices), row, constants)
    }

    fn column(&mut self, name: &str, pass: i64) -> Option<usize> {
        self.columns.push((name.into(), pass));
        Some(self.columns.len() - 1)
    }

    fn value(&mut self, column: usize, dispatch: Key, value: Option<f64>) -> Result<()> {
        let ((process, dispatch_id), (name, pass)) = (dispatch, &self.columns[column]);
        self.sink.push(counters::Row { process, dispatch_id, name, value, pass: *pass })
    }

    fn unmatched(&mut self, row: unmatched::Row) -> Result<()> {
        self.sink.push(row)
    }

    fn kernel(&mut self, row: kernels::Row) -> Result<()> {
        self.sink.push(row)
    }

    fn warn(&mut self, text: &str) -> Result<()> {
        self.sink.warn(text)
    }

    fn lose(&mut self, process: i64, table: &Table, path: &Path, skipped: &Skipped) -> Result<()> {
        self.sink.lose(process, table, path, skipped)
    }
}
