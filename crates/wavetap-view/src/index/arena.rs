//! Lets several writers append to one file, each knowing at once where its bytes will be.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

/// Chunks double between these sizes, so that a small index is small and a large one has few writes.
const FIRST_CHUNK_BYTES: usize = 4 << 10;
const LARGEST_CHUNK_BYTES: usize = 1 << 20;

pub struct SharedFile {
    pub file: File,
    length: AtomicU64,
}

impl SharedFile {
    pub fn new(file: File) -> Self {
        Self { file, length: AtomicU64::new(0) }
    }

    fn reserve(&self, bytes: usize) -> u64 {
        self.length.fetch_add(bytes as u64, Ordering::Relaxed)
    }

    /// Returns where the bytes are.
    pub fn append(&self, bytes: &[u8]) -> io::Result<u64> {
        let offset = self.reserve(bytes.len());
        self.file.write_all_at(bytes, offset).map(|()| offset)
    }
}

/// What is appended to one arena lies together, and so is read together.
pub struct Arena<'a> {
    shared: &'a SharedFile,
    offset: u64,
    reserved: usize,
    chunk: Vec<u8>,
}

impl<'a> Arena<'a> {
    pub fn new(shared: &'a SharedFile) -> Self {
        Self { shared, offset: 0, reserved: 0, chunk: Vec::new() }
    }

    /// Returns where the bytes will be once the arena is flushed.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        if self.chunk.len() + bytes.len() > self.reserved {
            self.flush()?;
            let doubled = (self.reserved * 2).clamp(FIRST_CHUNK_BYTES, LARGEST_CHUNK_BYTES);
            self.reserved = doubled.max(bytes.len());
            self.offset = self.shared.reserve(self.reserved);
            self.chunk.clear();
        }
        self.chunk.extend_from_slice(bytes);
        Ok(self.offset + (self.chunk.len() - bytes.len()) as u64)
    }

    pub fn flush(&self) -> io::Result<()> {
        self.shared.file.write_all_at(&self.chunk, self.offset)
    }
}
