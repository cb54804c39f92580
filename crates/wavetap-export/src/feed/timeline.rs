//! Reads the events that lie in a window of time, and puts them in time order.

use std::path::Path;

use arrow_array::Int64Array;
use arrow_array::cast::AsArray;
use wavetap_store::column::Nullable;
use wavetap_store::{RecordBatch, Recording};

use super::packed::{Dictionary, Packer, Unpacker};
use super::sorter::{Key, Sorter};
use super::{Progress, Selection};
use crate::entries::Kernel;
use crate::{Kind, Result};

/// Where counters go that have no kernel to give them a time.
pub const TIMELESS: Key = (i64::MAX, i64::MAX);

/// By start, and then longest first, so that an event comes after those around it. A kernel's
/// counters come straight after it.
pub struct Timeline<'a> {
    pub sorter: Sorter<'a>,
    pub dictionary: Dictionary,
    pub rows: u64,
}

fn integers<'a>(batch: &'a RecordBatch, column: &str) -> &'a Int64Array {
    batch[column].as_primitive()
}

impl Selection {
    /// The key of an event that overlaps the window.
    fn place(&self, start: i64, end: i64) -> Option<Key> {
        let is_inside = self.start_ns.is_none_or(|from| start >= from || end > from)
            && self.end_ns.is_none_or(|until| start < until);
        is_inside.then_some((start, !end))
    }
}

impl<'a> Timeline<'a> {
    pub fn read(
        recording: &Recording,
        kinds: &[Kind],
        selection: &Selection,
        scratch: &'a Path,
        progress: Progress,
    ) -> Result<Self> {
        let joins = kinds.contains(&Kind::Counter) && has_rows(recording, Kind::Counter)?;
        let is_joined = |kind| joins && [Kind::Kernel, Kind::Counter].contains(&kind);
        let read = Kind::EVENTS.iter().copied();
        let read = read.filter(|&kind| kinds.contains(&kind) || is_joined(kind));
        let total = read.clone().map(|kind| super::stated_rows(recording, kind)).sum();

        let (sorter, dictionary) = (Sorter::new(scratch), Dictionary::default());
        let mut timeline = Self { sorter, dictionary, rows: 0 };
        let (mut by_dispatch, mut done) = (Sorter::new(scratch), 0);
        for kind in read {
            for batch in recording.scan(kind.table(), |_| true)? {
                let batch = batch?;
                if is_joined(kind) {
                    timeline.add_by_dispatch(kind, &batch, &mut by_dispatch)?;
                } else if kind != Kind::Counter {
                    timeline.add(kind, &batch, selection)?;
                }
                done += batch.num_rows() as u64;
                progress(done, done.max(total));
            }
        }
        timeline.add_joined(by_dispatch, selection)?;
        Ok(timeline)
    }

    fn add(&mut self, kind: Kind, batch: &RecordBatch, selection: &Selection) -> Result<()> {
        let times = if kind == Kind::Sample { ["time_ns"; 2] } else { ["start_ns", "end_ns"] };
        let [starts, ends] = times.map(|column| integers(batch, column));
        let mut packer = Packer::new(kind, batch, &mut self.dictionary);
        for (row, &start) in starts.values().iter().enumerate() {
            if let Some(key) = selection.place(start, ends.get(row).unwrap_or(i64::MAX)) {
                self.sorter.push(key, |out| packer.pack(row, out))?;
                self.rows += 1;
            }
        }
        Ok(())
    }

    fn add_by_dispatch(&mut self, kind: Kind, batch: &RecordBatch, to: &mut Sorter) -> Result<()> {
        let [processes, ids] = ["process", "dispatch_id"].map(|column| integers(batch, column));
        let mut packer = Packer::new(kind, batch, &mut self.dictionary);
        (0..batch.num_rows()).try_for_each(|row| {
            to.push((processes.value(row), ids.value(row)), |out| packer.pack(row, out))
        })
    }

    /// Kernels were read before counters, so each is ahead of its own.
    fn add_joined(&mut self, by_dispatch: Sorter, selection: &Selection) -> Result<()> {
        let has_window = selection.start_ns.or(selection.end_ns).is_some();
        let mut last_kernel = None;
        by_dispatch.finish(|dispatch, bytes| {
            let mut row = Unpacker { bytes, dictionary: &self.dictionary };
            if row.kind() == Some(Kind::Kernel) {
                let kernel = Kernel::unpack(&mut row);
                last_kernel = Some((dispatch, selection.place(kernel.start_ns, kernel.end_ns)));
            }
            let key = match last_kernel {
                Some((kernel, key)) if kernel == dispatch => key,
                _ => (!has_window).then_some(TIMELESS),
            };
            let Some(key) = key else { return Ok(()) };
            self.rows += 1;
            self.sorter.push(key, |out| out.extend_from_slice(bytes))
        })
    }
}

pub fn has_rows(recording: &Recording, kind: Kind) -> Result<bool> {
    Ok(recording.scan(kind.table(), |column| column == "name")?.next().transpose()?.is_some())
}
