//! The table on the device that one launch's patches fill. patches.cu has the same layout.

use std::mem::offset_of;
use std::ops::RangeInclusive;

use bytemuck::{Pod, Zeroable};
use wavetap_wire::record::{AccessKind, Instruction, LoggedAccess, Space};

use super::{Failure, Sanitizer};

pub const SITE_SLOTS: usize = 8192;
pub const PAGE_SLOTS: usize = 8192;
const SHARDS: usize = 8;
const LIMITS_BLOCKS: u64 = 0x40;
/// A key holds this many bits of its instruction's address.
const ADDRESS_MASK: u64 = (1 << 28) - 1;
/// Reading across this many empty slots is cheaper than another copy.
const LONGEST_GAP: usize = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    first_block: u64,
    last_block: u64,
    log_slots: u64,
    padding: [u64; 13],
    requests_without_site: u64,
    requests_without_page: u64,
    logged: u64,
    more_padding: [u64; 13],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    key: u32,
    worst: u32,
    lock: u32,
    example_lanes: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Page {
    key: u64,
    /// Any within the page.
    pub address: u64,
    pub loads: u64,
    pub stores: u64,
}

/// Requests, lanes, needed and used.
type Tallies = [u64; 4];

/// The log follows it.
#[repr(C)]
struct Layout {
    header: Header,
    entries: [Entry; SITE_SLOTS],
    pages: [Page; PAGE_SLOTS],
    tallies: [[Tallies; SHARDS]; SITE_SLOTS],
    examples: [[u64; 32]; SITE_SLOTS],
}

const _: () = assert!(size_of::<Layout>() == 4_587_776, "patches.cu asserts this size too");

pub struct Site {
    pub slot: u32,
    key: u32,
    pub tallies: Tallies,
    pub example_lanes: u32,
    pub example: [u64; 32],
}

impl Site {
    /// Its instruction's place in some code, if it is there.
    pub fn offset_in(&self, (start, size): (u64, u64)) -> Option<u64> {
        let address = u64::from(self.key >> 8) * 16;
        Some(address.wrapping_sub(start) & ADDRESS_MASK).filter(|&offset| offset < size)
    }

    pub fn route(&self) -> (Space, Instruction) {
        match self.key >> 5 & 7 {
            1 => (Space::Global, Instruction::Plain),
            2 => (Space::Shared, Instruction::Plain),
            3 => (Space::Local, Instruction::Plain),
            4 => (Space::Global, Instruction::AsyncCopy),
            5 => (Space::Shared, Instruction::AsyncCopy),
            _ => (Space::Shared, Instruction::Matrix),
        }
    }

    pub fn bytes(&self) -> u8 {
        1 << (self.key >> 2 & 7)
    }

    pub fn kind(&self) -> AccessKind {
        match self.key & 3 {
            2 => AccessKind::Store,
            3 => AccessKind::Atomic,
            _ => AccessKind::Load,
        }
    }
}

pub struct Contents {
    pub sites: Vec<Site>,
    pub pages: Vec<Page>,
    pub log: Vec<LoggedAccess>,
    pub requests_without_site: u64,
    pub requests_without_page: u64,
}

pub struct Table {
    address: u64,
    log_slots: u32,
}

impl Table {
    pub fn allocate(
        sanitizer: &Sanitizer,
        context: usize,
        log_slots: u32,
    ) -> Result<Self, Failure> {
        // The address's low byte is needed for options.
        let bytes = 0xff + size_of::<Layout>() + log_slots as usize * size_of::<LoggedAccess>();
        Ok(Self { address: sanitizer.allocate(context, bytes)?.next_multiple_of(0x100), log_slots })
    }

    /// Empties it, in the stream's order, and gives what the patches are to be passed.
    pub fn prepare(
        &self,
        sanitizer: &Sanitizer,
        stream: usize,
        blocks: Option<&RangeInclusive<u64>>,
        page_shift: u32,
    ) -> Result<u64, Failure> {
        sanitizer.clear(self.address, offset_of!(Layout, examples), stream)?;
        if blocks.is_some() || self.log_slots > 0 {
            let (first_block, last_block) = blocks.cloned().unwrap_or(0..=u64::MAX).into_inner();
            let header = Header {
                first_block,
                last_block,
                log_slots: self.log_slots.into(),
                ..Header::zeroed()
            };
            sanitizer.write(self.address, bytemuck::bytes_of(&header), stream)?;
        }
        Ok(self.address | u64::from(page_shift) | if blocks.is_some() { LIMITS_BLOCKS } else { 0 })
    }

    /// Its launch must have finished.
    pub fn read(&self, sanitizer: &Sanitizer, stream: usize) -> Result<Contents, Failure> {
        let at = |offset: usize| self.address + offset as u64;
        let header: Header = sanitizer.read(self.address, 1, stream)?[0];
        let entries: Vec<Entry> =
            sanitizer.read(at(offset_of!(Layout, entries)), SITE_SLOTS, stream)?;
        let used: Vec<_> = (0..SITE_SLOTS).filter(|&slot| entries[slot].key != 0).collect();

        let mut sites = Vec::new();
        for run in used.chunk_by(|slot, next| next - slot <= LONGEST_GAP) {
            let (first, count) = (run[0], run[run.len() - 1] - run[0] + 1);
            let tallies = offset_of!(Layout, tallies) + first * size_of::<[Tallies; SHARDS]>();
            let tallies: Vec<[Tallies; SHARDS]> = sanitizer.read(at(tallies), count, stream)?;
            let examples = offset_of!(Layout, examples) + first * size_of::<[u64; 32]>();
            let examples: Vec<[u64; 32]> = sanitizer.read(at(examples), count, stream)?;
            sites.extend(run.iter().map(|&slot| Site {
                slot: slot as u32,
                key: entries[slot].key,
                tallies: std::array::from_fn(|tally| {
                    tallies[slot - first].iter().map(|shard| shard[tally]).sum()
                }),
                example_lanes: entries[slot].example_lanes,
                example: examples[slot - first],
            }));
        }

        let mut pages: Vec<Page> =
            sanitizer.read(at(offset_of!(Layout, pages)), PAGE_SLOTS, stream)?;
        pages.retain(|page| page.key != 0);
        pages.sort_by_key(|page| page.address);
        let logged = header.logged.min(self.log_slots.into()) as usize;
        Ok(Contents {
            sites,
            pages,
            log: sanitizer.read(at(size_of::<Layout>()), logged, stream)?,
            requests_without_site: header.requests_without_site,
            requests_without_page: header.requests_without_page,
        })
    }
}
