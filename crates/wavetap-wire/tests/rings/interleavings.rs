use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread;

use crate::pool::{ChunkState, Counters, Pool, Priority, RingReader, RingWriter};
use crate::sync::{AtomicU32, AtomicU64};

/// Chunks that hold one two-word record each, unless `chunk_words` says otherwise.
struct Memory {
    counters: Counters,
    taken: [AtomicU64; 1],
    chunks: Vec<ChunkState>,
    words: Vec<AtomicU32>,
    budget: u32,
}

impl Memory {
    fn new(chunks: usize, chunk_words: usize, budget: u32) -> Arc<Self> {
        Arc::new(Self {
            counters: Counters::default(),
            taken: [AtomicU64::new(0)],
            chunks: (0..chunks).map(|_| ChunkState::default()).collect(),
            words: (0..chunks * chunk_words).map(|_| AtomicU32::new(0)).collect(),
            budget,
        })
    }

    fn pool(&self) -> Pool<'_> {
        Pool {
            counters: &self.counters,
            taken: &self.taken,
            chunks: &self.chunks,
            words: &self.words,
            chunk_words: self.words.len() / self.chunks.len(),
            headroom_words: 0,
            budget: self.budget,
        }
    }
}

/// Writes `count` records and returns the words of those that were accepted. The last chunk is left
/// unsealed, as by a killed process.
fn write(memory: &Memory, owner: u32, count: u32) -> Vec<u32> {
    let mut writer = RingWriter::new(memory.pool(), owner);
    let mut accepted = Vec::new();
    for value in (0..count).map(|n| owner * 100 + n) {
        if writer.write(2, Priority::Ordinary, |words| {
            words.iter().for_each(|word| word.store(value, Relaxed))
        }) {
            accepted.extend([value; 2]);
        }
    }
    accepted
}

fn check(chunks: usize, chunk_words: usize, budget: u32, records: &'static [u32]) {
    let mut model = loom::model::Builder::new();
    // With two writers, a third preemption takes minutes.
    model.preemption_bound = Some(if records.len() == 1 { 3 } else { 2 });
    model.check(move || {
        let memory = Memory::new(chunks, chunk_words, budget);
        let spawn = |(index, &count): (usize, &u32)| {
            let memory = memory.clone();
            thread::spawn(move || write(&memory, index as u32 + 1, count))
        };
        let writers: Vec<_> = records.iter().enumerate().map(spawn).collect();

        let (pool, mut reader) = (memory.pool(), RingReader::default());
        let mut read = vec![Vec::new(); records.len()];
        let mut drain = || {
            for span in reader.scan(&pool) {
                reader.copy(&pool, &span, &mut read[span.owner as usize - 1]);
            }
        };
        drain();
        let accepted: Vec<_> = writers.into_iter().map(|writer| writer.join().unwrap()).collect();
        drain();
        assert_eq!(read, accepted);
    });
}

#[test]
fn a_chunk_read_while_it_is_written_gives_whole_records_once() {
    check(2, 4, 2, &[3]);
}

#[test]
fn recycled_chunks_keep_a_threads_order() {
    check(3, 2, 3, &[4]);
}

#[test]
fn a_full_ring_loses_only_what_it_refuses() {
    check(3, 2, 1, &[4]);
}

#[test]
fn two_threads_never_share_a_chunk() {
    check(3, 2, 3, &[2, 1]);
}
