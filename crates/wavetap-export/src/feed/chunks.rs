//! Merges the sorted events on another thread, and cuts them into batches and parts.

use std::sync::mpsc::{self, SyncSender};
use std::{io, mem, panic, thread};

use super::BATCH_BYTES;
use super::sorter::Sorter;
use super::timeline::TIMELESS;
use crate::{Kind, Result};

/// Chunks are handed over this many at a time, since waking a thread costs more than merging one.
const CHUNKS_AT_ONCE: usize = 32;

/// The packed rows of one batch.
#[derive(Default)]
pub struct Chunk {
    pub starts_part: bool,
    pub bytes: Vec<u8>,
    pub rows: u64,
}

/// Gives the number of events. Without `has_kernels`, kernels only bring their counters along.
pub fn each(
    sorter: Sorter,
    part_events: u64,
    has_kernels: bool,
    take: impl FnMut(Chunk) -> Result<()>,
) -> Result<u64> {
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(2);
        let merger = scope.spawn(move || cut(sorter, part_events, has_kernels, sender));
        receiver.into_iter().flatten().try_for_each(take)?;
        merger.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

fn cut(
    sorter: Sorter,
    part_events: u64,
    has_kernels: bool,
    sender: SyncSender<Vec<Chunk>>,
) -> Result<u64> {
    // If nothing receives, the writer has failed, and its error is the one that is reported.
    let send =
        |chunks| sender.send(chunks).map_err(|_| io::Error::from(io::ErrorKind::Interrupted));
    let (mut chunks, mut chunk, mut events, mut room) = (Vec::new(), Chunk::default(), 0, 0);
    sorter.finish(|key, row| {
        let stays_with_kernel = row[0] == Kind::Counter as u8 && key != TIMELESS;
        let starts_part = room == 0 && !stays_with_kernel;
        if starts_part || chunk.bytes.len() >= BATCH_BYTES {
            let next =
                Chunk { starts_part, bytes: Vec::with_capacity(BATCH_BYTES + 1024), rows: 0 };
            chunks.extend(Some(mem::replace(&mut chunk, next)).filter(|full| full.rows > 0));
            if chunks.len() == CHUNKS_AT_ONCE {
                send(mem::take(&mut chunks))?;
            }
        }
        room = if starts_part { part_events } else { room } - u64::from(!stays_with_kernel);
        events += u64::from(row[0] != Kind::Kernel as u8 || has_kernels);
        chunk.rows += 1;
        chunk.bytes.extend_from_slice(row);
        Ok(())
    })?;
    chunks.extend(Some(chunk).filter(|last| last.rows > 0));
    send(chunks)?;
    Ok(events)
}
