//! A file that another thread writes, and compresses if asked to.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use flate2::Compression;
use flate2::write::GzEncoder;

const CHUNK_BYTES: usize = 512 << 10;

type Chunk = Vec<u8>;

pub struct Stream {
    /// Append to this, and call `pass_on` now and then.
    pub out: Vec<u8>,
    writer: Option<(SyncSender<Chunk>, JoinHandle<io::Result<()>>)>,
}

fn write_all(chunks: Receiver<Chunk>, mut file: File, gzip: bool) -> io::Result<()> {
    if !gzip {
        return chunks.iter().try_for_each(|chunk| file.write_all(&chunk));
    }
    let mut encoder = GzEncoder::new(file, Compression::new(2));
    chunks.iter().try_for_each(|chunk| encoder.write_all(&chunk))?;
    encoder.try_finish()
}

impl Stream {
    pub fn create(path: &Path, gzip: bool) -> io::Result<Self> {
        let (file, (sender, chunks)) = (File::create(path)?, mpsc::sync_channel(4));
        let thread = thread::Builder::new().spawn(move || write_all(chunks, file, gzip))?;
        Ok(Self { out: Vec::new(), writer: Some((sender, thread)) })
    }

    pub fn pass_on(&mut self) -> io::Result<()> {
        if self.out.len() < CHUNK_BYTES || self.send(Vec::with_capacity(2 * CHUNK_BYTES)) {
            return Ok(());
        }
        self.finish()
    }

    /// False if the writer has failed.
    fn send(&mut self, next: Vec<u8>) -> bool {
        let chunk = std::mem::replace(&mut self.out, next);
        self.writer.as_ref().is_some_and(|(sender, _)| sender.send(chunk).is_ok())
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.send(Vec::new());
        let Some((sender, thread)) = self.writer.take() else { return Ok(()) };
        drop(sender);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
