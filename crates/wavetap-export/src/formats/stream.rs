//! A file that another thread writes, and compresses if asked to.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread::{self, JoinHandle};

use flate2::Compression;
use flate2::write::GzEncoder;

const CHUNK_BYTES: usize = 512 << 10;

type Chunk = Vec<u8>;

pub struct Stream {
    /// Append to this, and call `pass_on` now and then.
    pub out: Vec<u8>,
    /// Chunks come back, since new memory costs a fault for each page.
    emptied: Receiver<Chunk>,
    writer: Option<(SyncSender<Chunk>, JoinHandle<io::Result<()>>)>,
}

fn write_all(
    chunks: Receiver<Chunk>,
    emptied: Sender<Chunk>,
    mut file: File,
    gzip: bool,
) -> io::Result<()> {
    let copy_to = |out: &mut dyn Write| {
        chunks.iter().try_for_each(|mut chunk| {
            out.write_all(&chunk)?;
            chunk.clear();
            let _ = emptied.send(chunk);
            io::Result::Ok(())
        })
    };
    if !gzip {
        return copy_to(&mut file);
    }
    let mut encoder = GzEncoder::new(file, Compression::new(2));
    copy_to(&mut encoder)?;
    encoder.try_finish()
}

impl Stream {
    pub fn create(path: &Path, gzip: bool) -> io::Result<Self> {
        let (file, (sender, chunks)) = (File::create(path)?, mpsc::sync_channel(4));
        let (returns, emptied) = mpsc::channel();
        let thread =
            thread::Builder::new().spawn(move || write_all(chunks, returns, file, gzip))?;
        Ok(Self { out: Vec::new(), emptied, writer: Some((sender, thread)) })
    }

    pub fn pass_on(&mut self) -> io::Result<()> {
        if self.out.len() < CHUNK_BYTES || self.send() {
            return Ok(());
        }
        self.finish()
    }

    /// False if the writer has failed.
    fn send(&mut self) -> bool {
        let chunk = std::mem::replace(&mut self.out, self.emptied.try_recv().unwrap_or_default());
        self.writer.as_ref().is_some_and(|(sender, _)| sender.send(chunk).is_ok())
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.send();
        let Some((sender, thread)) = self.writer.take() else { return Ok(()) };
        drop(sender);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
