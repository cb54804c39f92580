//! A stable sort of byte strings by key, in bounded memory: sorted runs spill to a nameless file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::{Error, Result};

pub type Key = (i64, i64);

const RUN_BYTES: usize = 24 << 20;
/// What each spilled run holds in memory while they are merged.
const READ_BYTES: usize = 32 << 10;
/// A record is its key, its length and then its bytes.
const HEADER_BYTES: usize = 20;

pub struct Sorter<'a> {
    folder: &'a Path,
    run_bytes: usize,
    records: Vec<u8>,
    /// Each record's key, and where it is in `records`.
    index: Vec<(Key, Range<u32>)>,
    spill: Option<File>,
    runs: Vec<Range<u64>>,
}

impl<'a> Sorter<'a> {
    /// It spills into `folder`. The temporary folder would not do, as it is often memory.
    pub fn new(folder: &'a Path) -> Self {
        let (records, index, spill, runs) = Default::default();
        Self { folder, run_bytes: RUN_BYTES, records, index, spill, runs }
    }

    #[inline]
    pub fn push(&mut self, key: Key, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let start = self.records.len();
        self.records.extend_from_slice([key.0.to_ne_bytes(), key.1.to_ne_bytes()].as_flattened());
        self.records.extend_from_slice(&[0; 4]);
        write(&mut self.records);
        let end = self.records.len();
        let length = ((end - start) as u32).to_ne_bytes();
        self.records[start + 16..start + HEADER_BYTES].copy_from_slice(&length);
        self.index.push((key, start as u32..end as u32));
        if end >= self.run_bytes {
            self.spill_run().map_err(Error::writing(self.folder))?;
        }
        Ok(())
    }

    fn sorted_records(&mut self) -> impl Iterator<Item = (Key, &[u8])> {
        self.index.sort_by_key(|(key, _)| *key);
        let record = |place: &Range<u32>| &self.records[place.start as usize..place.end as usize];
        self.index.iter().map(move |(key, place)| (*key, record(place)))
    }

    fn spill_run(&mut self) -> io::Result<()> {
        let mut file = self.spill.take().map_or_else(|| tempfile::tempfile_in(self.folder), Ok)?;
        let start = file.stream_position()?;
        let mut out = BufWriter::with_capacity(256 << 10, file);
        self.sorted_records().try_for_each(|(_, record)| out.write_all(record))?;
        self.spill = Some(out.into_inner()?);
        self.runs.push(start..start + self.records.len() as u64);
        self.records.clear();
        self.index.clear();
        Ok(())
    }

    /// Gives each record in order.
    pub fn finish(mut self, mut each: impl FnMut(Key, &[u8]) -> Result<()>) -> Result<()> {
        let failed = Error::writing(self.folder);
        if self.spill.is_some() {
            self.spill_run().map_err(&failed)?;
        }
        let Some(file) = self.spill.take() else {
            let mut records = self.sorted_records();
            return records.try_for_each(|(key, record)| each(key, &record[HEADER_BYTES..]));
        };
        drop((self.records, self.index));

        let mut runs: Vec<_> = self.runs.into_iter().map(Run::new).collect();
        let mut heads = BinaryHeap::new();
        for (number, run) in runs.iter_mut().enumerate() {
            heads.extend(run.advance(&file).map_err(&failed)?.map(|key| Reverse((key, number))));
        }
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((key, number)) = *head;
            let run = &mut runs[number];
            each(key, &run.buffer[run.record.start + HEADER_BYTES..run.record.end])?;
            match run.advance(&file).map_err(&failed)? {
                Some(key) => *head = Reverse((key, number)),
                None => drop(PeekMut::pop(head)),
            }
        }
        Ok(())
    }
}

/// A spilled run, being read back.
struct Run {
    unread: Range<u64>,
    buffer: Vec<u8>,
    record: Range<usize>,
}

impl Run {
    fn new(unread: Range<u64>) -> Self {
        Self { unread, buffer: Vec::new(), record: 0..0 }
    }

    /// Moves on to the next record, and gives its key.
    #[inline]
    fn advance(&mut self, file: &File) -> io::Result<Option<Key>> {
        loop {
            let rest = &self.buffer[self.record.end..];
            if let Some((key, length)) = header(rest).filter(|(_, length)| *length <= rest.len()) {
                self.record = self.record.end..self.record.end + length;
                return Ok(Some(key));
            }
            if self.unread.is_empty() {
                return Ok(None);
            }
            self.buffer.drain(..self.record.end);
            self.record = 0..0;
            let kept = self.buffer.len();
            let more = (self.unread.end - self.unread.start).min(READ_BYTES as u64);
            self.buffer.resize(kept + more as usize, 0);
            file.read_exact_at(&mut self.buffer[kept..], self.unread.start)?;
            self.unread.start += more;
        }
    }
}

#[inline]
fn header(bytes: &[u8]) -> Option<(Key, usize)> {
    let (first, bytes) = bytes.split_first_chunk()?;
    let (second, bytes) = bytes.split_first_chunk()?;
    let key = (i64::from_ne_bytes(*first), i64::from_ne_bytes(*second));
    Some((key, u32::from_ne_bytes(*bytes.first_chunk()?) as usize))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn spilled_or_not_it_is_a_stable_sort(
            records in prop::collection::vec((-3..3i64, -2..2i64, prop_oneof![9 => 0..40usize, 1 => 0..80_000usize]), 0..120),
            run_bytes in prop_oneof![1..2000usize, Just(RUN_BYTES)],
        ) {
            let folder = tempfile::tempdir().unwrap();
            let mut sorter = Sorter { run_bytes, ..Sorter::new(folder.path()) };
            let numbered = records.iter().zip(0u8..);
            let mut expected: Vec<_> = numbered.map(|(&(a, b, length), number)| ((a, b), vec![number; length])).collect();
            for (key, bytes) in &expected {
                sorter.push(*key, |out| out.extend(bytes)).unwrap();
            }
            let mut sorted = Vec::new();
            sorter.finish(|key, bytes| { sorted.push((key, bytes.to_vec())); Ok(()) }).unwrap();
            expected.sort_by_key(|(key, _)| *key);
            prop_assert!(sorted == expected);
        }
    }
}
