//! Feeds a recording to writers, as batches of entries.

mod live;
mod packed;
mod sorter;
mod timeline;

use std::path::Path;

pub use live::Follower;
pub use packed::Unpacker;
use packed::{Dictionary, Packer};
use serde::{Deserialize, Serialize};
use timeline::{TIMELESS, Timeline};
use wavetap_store::{RecordBatch, Recording};

use crate::entries::Batch;
use crate::{Kind, Result, Writer};

/// Small enough that a batch's entries stay in the processor's cache.
const BATCH_BYTES: usize = 32 << 10;

/// Is told the work done so far, and the whole.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// Which events to write, and how many to a part.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Selection {
    /// A window on the recording's clock. Events that overlap it are written whole.
    pub start_ns: Option<i64>,
    pub end_ns: Option<i64>,
    /// Each event goes to one part, by its start. A kernel's counters go with it, and do not count.
    pub part_events: Option<u64>,
}

/// What a writer is opened for.
pub struct Part {
    /// `None` unless the export is split.
    pub name: Option<String>,
}

#[derive(Default)]
pub struct Fed {
    pub events: u64,
    pub parts: u64,
}

/// As the runs' files state it, which is enough for a progress bar.
fn stated_rows(recording: &Recording, kind: Kind) -> u64 {
    let rows = recording.runs.values().filter_map(|run| run.rows.get(kind.table().name));
    rows.fold(0, |sum, &rows| rows.saturating_add(sum)).min(u64::MAX >> 8)
}

fn pack_batch(kind: Kind, batch: &RecordBatch, dictionary: &mut Dictionary) -> Vec<u8> {
    let (mut packer, mut bytes) = (Packer::new(kind, batch, dictionary), Vec::new());
    (0..batch.num_rows()).for_each(|row| packer.pack(row, &mut bytes));
    bytes
}

fn pack_table(recording: &Recording, kind: Kind, dictionary: &mut Dictionary) -> Result<Vec<u8>> {
    let batches = recording.scan(kind.table(), |_| true)?;
    let packed = batches.map(|batch| Ok(pack_batch(kind, &batch?, dictionary)));
    Ok(packed.collect::<Result<Vec<_>>>()?.concat())
}

/// Writes the rows in `pending` as a batch, and clears it.
fn deliver(pending: &mut Vec<u8>, dictionary: &Dictionary, writer: &mut dyn Writer) -> Result<()> {
    writer.write(&Batch::unpack(Unpacker { bytes: pending, dictionary }))?;
    pending.clear();
    Ok(())
}

/// Feeds the selected events of `kinds`, in time order, to a writer for each part.
pub fn in_order<'w>(
    recording: &Recording,
    kinds: &[Kind],
    selection: &Selection,
    scratch: &Path,
    progress: Progress,
    open: &mut dyn FnMut(Part) -> Result<Box<dyn Writer + 'w>>,
) -> Result<Fed> {
    let Timeline { sorter, mut dictionary, rows } =
        Timeline::read(recording, kinds, selection, scratch, &|done, all| progress(done, 2 * all))?;
    let tables = Kind::DESCRIPTIONS.iter();
    let tables = tables.map(|&kind| pack_table(recording, kind, &mut dictionary));
    let description = tables.collect::<Result<Vec<_>>>()?.concat();
    let description = Batch::unpack(Unpacker { bytes: &description, dictionary: &dictionary });

    let mut parts = 0;
    let mut next_part = || {
        parts += 1;
        let name = selection.part_events.map(|_| format!("part-{parts:04}"));
        let mut writer = open(Part { name })?;
        writer.write(&description).map(|()| writer)
    };
    let (mut current, mut pending) = (None::<Box<dyn Writer + 'w>>, Vec::new());
    let (mut done, mut events, mut room) = (0, 0, 0);
    sorter.finish(|key, row| {
        let stays_with_kernel = row[0] == Kind::Counter as u8 && key != TIMELESS;
        if !stays_with_kernel {
            if room == 0 || pending.len() >= BATCH_BYTES {
                if let Some(writer) = current.as_deref_mut() {
                    deliver(&mut pending, &dictionary, writer)?;
                }
                progress(rows + done, 2 * rows);
            }
            if room == 0 {
                current.take().map_or(Ok(()), Writer::finish)?;
                current = Some(next_part()?);
                room = selection.part_events.unwrap_or(u64::MAX).max(1);
            }
            room -= 1;
            events += 1;
        }
        done += 1;
        pending.extend_from_slice(row);
        Ok(())
    })?;
    let mut last = current.map_or_else(next_part, Ok)?;
    deliver(&mut pending, &dictionary, &mut *last)?;
    last.finish()?;
    Ok(Fed { events, parts })
}
