//! Puts each track's events in time order, in bounded memory: sorted runs spill to a nameless file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::arena::SharedFile;
use super::event::Event;

const HELD_EVENTS: usize = 1 << 20;
/// What each spilled run holds in memory while they are merged.
const READ_BYTES: u64 = 32 << 10;
const LONGEST_PACKED_BYTES: usize = 45;

#[derive(Default)]
struct Unsorted {
    held: Vec<Event>,
    spilled: Vec<Range<u64>>,
}

pub struct Sorter<'a> {
    spill: &'a SharedFile,
    tracks: Vec<Unsorted>,
    held: usize,
    most_held: usize,
}

impl<'a> Sorter<'a> {
    pub fn new(spill: &'a SharedFile) -> Self {
        Self { spill, tracks: Vec::new(), held: 0, most_held: HELD_EVENTS }
    }

    #[inline]
    pub fn push(&mut self, track: usize, event: Event) {
        if track >= self.tracks.len() {
            self.tracks.resize_with(track + 1, Unsorted::default);
        }
        self.tracks[track].held.push(event);
        self.held += 1;
    }

    pub fn spill_if_full(&mut self) -> io::Result<()> {
        if self.held < self.most_held {
            return Ok(());
        }
        let mut packed = Vec::new();
        for track in &mut self.tracks {
            // A track that has gone quiet gives its memory back.
            track.held.shrink_to(2 * track.held.len());
            if track.held.is_empty() {
                continue;
            }
            // Rows are nearly in order already, which the stable sort makes use of.
            track.held.sort_by_key(Event::order);
            packed.clear();
            let mut previous = Event::default();
            for event in track.held.drain(..) {
                event.pack(&previous, &mut packed);
                previous = event;
            }
            let offset = self.spill.append(&packed)?;
            track.spilled.push(offset..offset + packed.len() as u64);
        }
        self.held = 0;
        Ok(())
    }

    /// Gives a track's events in order, and forgets them.
    pub fn drain(
        &mut self,
        track: usize,
        mut each: impl FnMut(&Event) -> io::Result<()>,
    ) -> io::Result<()> {
        let Unsorted { mut held, spilled } = std::mem::take(&mut self.tracks[track]);
        held.sort_by_key(Event::order);
        let mut held = held.iter().peekable();
        let mut runs: Vec<_> = spilled.into_iter().map(Run::new).collect();
        let mut heads = BinaryHeap::new();
        for (number, run) in runs.iter_mut().enumerate() {
            run.advance(self.spill)?;
            heads.push(Reverse((run.head.order(), number)));
        }
        while let Some(mut first) = heads.peek_mut() {
            let Reverse((order, number)) = *first;
            while let Some(event) = held.next_if(|event| event.order() < order) {
                each(event)?;
            }
            let run = &mut runs[number];
            each(&run.head)?;
            match run.advance(self.spill)? {
                true => *first = Reverse((run.head.order(), number)),
                false => drop(PeekMut::pop(first)),
            }
        }
        held.try_for_each(each)
    }
}

/// A spilled run, being read back.
struct Run {
    unread: Range<u64>,
    buffer: Vec<u8>,
    used: usize,
    head: Event,
}

impl Run {
    fn new(unread: Range<u64>) -> Self {
        Self { unread, buffer: Vec::new(), used: 0, head: Event::default() }
    }

    /// Moves on to the next event, if there is one.
    #[inline]
    fn advance(&mut self, spill: &SharedFile) -> io::Result<bool> {
        if self.buffer.len() - self.used < LONGEST_PACKED_BYTES && !self.unread.is_empty() {
            self.buffer.drain(..std::mem::take(&mut self.used));
            let (kept, more) =
                (self.buffer.len(), READ_BYTES.min(self.unread.end - self.unread.start));
            self.buffer.resize(kept + more as usize, 0);
            spill.file.read_exact_at(&mut self.buffer[kept..], self.unread.start)?;
            self.unread.start += more;
        }
        let mut rest = &self.buffer[self.used..];
        if rest.is_empty() {
            return Ok(false);
        }
        self.head = Event::unpack(&self.head, &mut rest);
        self.used = self.buffer.len() - rest.len();
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(12))]
        #[test]
        fn spilled_or_not_each_track_comes_out_in_order(
            rows in prop::collection::vec((0..2usize, -50..50i64, 0..9i64, any::<i64>()), 9000),
            most_held in prop_oneof![20..200usize, Just(7000), Just(HELD_EVENTS)],
        ) {
            let spill = SharedFile::new(tempfile::tempfile().unwrap());
            let mut sorter = Sorter { most_held, ..Sorter::new(&spill) };
            let mut expected = [Vec::new(), Vec::new()];
            for (row, (track, start, length, link)) in (0..).zip(rows) {
                let event = Event { start, end: start + length, link, row, ..Event::default() };
                expected[track].push(event);
                sorter.push(track, event);
                sorter.spill_if_full().unwrap();
            }
            for (track, mut expected) in expected.into_iter().enumerate() {
                let mut sorted = Vec::new();
                sorter.drain(track, |event| { sorted.push(*event); Ok(()) }).unwrap();
                expected.sort_by_key(|event| (event.start, -event.end));
                prop_assert!(sorted == expected);
            }
        }
    }
}
