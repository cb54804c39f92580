//! A copy of the parts of another process's memory that a reader touches.
//!
//! Following pointers would take a system call for each. But a stack mostly lies where it did last time,
//! so the blocks that were touched then are fetched together, and only the others one by one.

use super::process::{Process, span};
use crate::Map;
use crate::memory::Memory;

/// This divides a page, so a block is either wholly readable or not at all.
const BLOCK: usize = 512;
/// The kernel pins the pages of each span apart, which costs more than copying a few unwanted blocks.
const LONGEST_BRIDGE: u64 = 2048;

#[derive(Default)]
pub struct Snapshot {
    bytes: Vec<u8>,
    /// By each block's address in the process.
    blocks: Map<u64, Block>,
    wanted: Vec<u64>,
    spans: Vec<Span>,
}

struct Block {
    place: usize,
    is_touched: bool,
}

struct Span {
    start: u64,
    end: u64,
}

impl Snapshot {
    /// Discards the copy, and fetches again whatever was read from it.
    pub fn retake<'a>(&'a mut self, process: &'a Process) -> impl Memory + 'a {
        let touched = self.blocks.drain().filter(|(_, block)| block.is_touched);
        self.wanted.clear();
        self.wanted.extend(touched.map(|(address, _)| address));
        self.wanted.sort_unstable();

        self.spans.clear();
        let mut length = 0;
        for &start in &self.wanted {
            let end = start + BLOCK as u64;
            match self.spans.last_mut() {
                Some(last) if start - last.end <= LONGEST_BRIDGE => {
                    length += (end - last.end) as usize;
                    last.end = end;
                }
                _ => {
                    length += BLOCK;
                    self.spans.push(Span { start, end });
                }
            }
            self.blocks.insert(start, Block { place: length - BLOCK, is_touched: false });
        }
        self.bytes.resize(length, 0);
        if length > 0 {
            let spans = self.spans.iter().map(|it| span(it.start, (it.end - it.start) as usize));
            let copied = process.gather(&Vec::from_iter(spans), &mut self.bytes);
            self.blocks.retain(|_, block| block.place + BLOCK <= copied);
        }
        Reader { snapshot: self, process, latest: None }
    }
}

struct Reader<'a> {
    snapshot: &'a mut Snapshot,
    process: &'a Process,
    /// The address and place of the block that was read last, which usually has the next field too.
    latest: Option<(u64, usize)>,
}

impl Reader<'_> {
    fn place_of(&mut self, address: u64) -> Option<usize> {
        let Snapshot { bytes, blocks, .. } = self.snapshot;
        if let Some(block) = blocks.get_mut(&address) {
            block.is_touched = true;
            return Some(block.place);
        }
        let place = bytes.len();
        bytes.resize(place + BLOCK, 0);
        self.process.read_all([(address, &mut bytes[place..])])?;
        blocks.insert(address, Block { place, is_touched: true });
        Some(place)
    }
}

impl Memory for Reader<'_> {
    #[inline(always)]
    fn read(&mut self, address: u64, into: &mut [u8]) -> Option<()> {
        let within = address as usize % BLOCK;
        if within + into.len() > BLOCK {
            // No aligned field crosses a block, so this is text or a line table, and is read only once.
            return self.process.read_all([(address, into)]);
        }
        let block = address - within as u64;
        let place = match self.latest {
            Some((latest, place)) if latest == block => place,
            _ => self.place_of(block)?,
        };
        self.latest = Some((block, place));
        into.copy_from_slice(&self.snapshot.bytes[place + within..][..into.len()]);
        Some(())
    }
}
