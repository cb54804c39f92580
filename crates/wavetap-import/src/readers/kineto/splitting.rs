//! Cuts events into their members on another thread. With unzipping, that is half the work of reading them.

use std::sync::mpsc::{self, SyncSender};
use std::thread;

use wavetap_base::threads::joined;

use super::events::{EVENT_KEYS, Events};
use crate::Result;
use crate::json::{Json, JsonFile, Reading, Stop};

/// Small enough to stay in the processor's cache.
const BATCH_BYTES: usize = 128 << 10;
const BATCH_EVENTS: usize = 2048;
const BATCHES_AHEAD: usize = 4;

enum Event {
    /// The length of each member.
    Members([u32; EVENT_KEYS.len()]),
    Unreadable(Vec<u8>),
}

struct Batch {
    /// Each member follows the one before.
    bytes: Vec<u8>,
    /// With their positions in the file.
    events: Vec<(u64, Event)>,
}

impl Batch {
    fn new() -> Self {
        Self {
            bytes: Vec::with_capacity(2 * BATCH_BYTES),
            events: Vec::with_capacity(BATCH_EVENTS),
        }
    }

    fn add_to(self, events: &mut Events) -> Result<()> {
        let mut rest = &self.bytes[..];
        self.events.into_iter().try_for_each(|(position, event)| match event {
            Event::Members(lengths) => {
                let next = |length| Json(rest.split_off(..length as usize).unwrap_or_default());
                events.add(lengths.map(next), position)
            }
            Event::Unreadable(text) => events.lose(&text, position),
        })
    }
}

fn split(file: &mut JsonFile, sender: SyncSender<Batch>) -> Reading {
    let mut batch = Batch::new();
    let reading = file.items(|file| {
        let position = file.position();
        let lengths = file.event_fields(EVENT_KEYS, |members| {
            members.iter().for_each(|member| batch.bytes.extend_from_slice(member.0));
            members.map(|member| member.0.len() as u32)
        })?;
        let is_unreadable = lengths.is_err();
        batch.events.push((position, lengths.map_or_else(Event::Unreadable, Event::Members)));
        if is_unreadable || batch.bytes.len() >= BATCH_BYTES || batch.events.len() == BATCH_EVENTS {
            // The receiver goes only with an error of its own, which is the one to report.
            sender.send(std::mem::replace(&mut batch, Batch::new())).or(Err(Stop::CutShort))?;
        }
        Ok(())
    });
    let _ = sender.send(batch);
    reading
}

/// Reads the list that comes next in the file.
pub fn read_events(file: &mut JsonFile, events: &mut Events) -> Reading {
    thread::scope(|scope| {
        let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
        let splitter = scope.spawn(|| split(file, sender));
        let added = batches.into_iter().try_for_each(|batch| batch.add_to(events));
        let reading = joined(splitter);
        added.map_err(Stop::Failed).and(reading)
    })
}
