//! A private view of the device's memory. Pages are read when first needed, and stores stay here.

use foldhash::HashMap;

use crate::memory::{Memory, UNKNOWN};

/// The smallest unit in which memory is mapped, so that a page is wholly readable or not at all.
pub const PAGE_BYTES: usize = 4096;
/// The mark of a byte that is still to be read from the device.
const UNREAD: u8 = 2;
/// In instructions' worth. Reading a page is a round trip to the device.
const WORK_TO_KEEP: u64 = 50;
const WORK_TO_READ: u64 = 300;

/// Reads the page that holds an address, and says whether it could.
pub type ReadPage<'a> = &'a mut dyn FnMut(u64, &mut [u8; PAGE_BYTES]) -> bool;

struct Page {
    bytes: [u8; PAGE_BYTES],
    marks: [u8; PAGE_BYTES],
    is_read: bool,
}

pub struct Overlay<'a> {
    read_page: ReadPage<'a>,
    #[allow(clippy::vec_box, reason = "growing the list must not copy the pages")]
    pages: Vec<Box<Page>>,
    /// By a page's number, its place in `pages`.
    places: HashMap<u64, usize>,
    /// The number and place of the last one used, which is mostly the next one too.
    latest: Option<(u64, usize)>,
    work: u64,
    pub met_unreadable_page: bool,
}

/// Where a run of bytes is in its page, if it is in only one.
#[inline(always)]
fn within_page(address: u64, bytes: usize) -> Option<std::ops::Range<usize>> {
    let offset = address as usize % PAGE_BYTES;
    (offset + bytes <= PAGE_BYTES).then_some(offset..offset + bytes)
}

/// The number of bytes from `address` to the next page, and that page's address.
fn next_page(address: u64) -> (usize, u64) {
    let rest = PAGE_BYTES - address as usize % PAGE_BYTES;
    (rest, address.wrapping_add(rest as u64))
}

impl<'a> Overlay<'a> {
    pub fn new(read_page: ReadPage<'a>) -> Self {
        let (pages, places, latest) = Default::default();
        Self { read_page, pages, places, latest, work: 0, met_unreadable_page: false }
    }

    /// For a page that is not the device's.
    pub fn forget_rest_of_page(&mut self, address: u64) {
        let page = self.page(address, false);
        page.is_read = true;
        page.marks = page.marks.map(|mark| mark.min(UNKNOWN));
    }

    #[inline(always)]
    fn page(&mut self, address: u64, must_be_read: bool) -> &mut Page {
        let number = address / PAGE_BYTES as u64;
        let place = match self.latest {
            Some((latest, place)) if latest == number => place,
            _ => self.find(number),
        };
        if must_be_read && !self.pages[place].is_read {
            self.read(address, place);
        }
        &mut self.pages[place]
    }

    #[cold]
    fn load_across_pages(&mut self, address: u64, bytes: &mut [u8], marks: &mut [u8]) {
        let (rest, next) = next_page(address);
        self.load(address, &mut bytes[..rest], &mut marks[..rest]);
        self.load(next, &mut bytes[rest..], &mut marks[rest..]);
    }

    #[cold]
    fn store_across_pages(&mut self, address: u64, bytes: &[u8], marks: &[u8]) {
        let (rest, next) = next_page(address);
        self.store(address, &bytes[..rest], &marks[..rest]);
        self.store(next, &bytes[rest..], &marks[rest..]);
    }

    #[inline(never)]
    fn find(&mut self, number: u64) -> usize {
        let place = *self.places.entry(number).or_insert_with(|| {
            self.work += WORK_TO_KEEP;
            self.pages.push(Box::new(Page {
                bytes: [0; PAGE_BYTES],
                marks: [UNREAD; PAGE_BYTES],
                is_read: false,
            }));
            self.pages.len() - 1
        });
        self.latest = Some((number, place));
        place
    }

    #[cold]
    fn read(&mut self, address: u64, place: usize) {
        let mut device = [0; PAGE_BYTES];
        let is_readable = (self.read_page)(address, &mut device);
        self.met_unreadable_page |= !is_readable;
        self.work += WORK_TO_READ;
        let (page, fresh) = (&mut self.pages[place], if is_readable { 0 } else { UNKNOWN });
        page.is_read = true;
        for ((byte, mark), &theirs) in page.bytes.iter_mut().zip(&mut page.marks).zip(&device) {
            (*byte, *mark) = if *mark == UNREAD { (theirs, fresh) } else { (*byte, *mark) };
        }
    }
}

impl Memory for Overlay<'_> {
    #[inline(always)]
    fn load(&mut self, address: u64, bytes: &mut [u8], marks: &mut [u8]) {
        let Some(own) = within_page(address, bytes.len()) else {
            return self.load_across_pages(address, bytes, marks);
        };
        let page = self.page(address, true);
        bytes.copy_from_slice(&page.bytes[own.clone()]);
        marks.copy_from_slice(&page.marks[own]);
    }

    #[inline(always)]
    fn store(&mut self, address: u64, bytes: &[u8], marks: &[u8]) {
        let Some(own) = within_page(address, bytes.len()) else {
            return self.store_across_pages(address, bytes, marks);
        };
        let page = self.page(address, false);
        page.bytes[own.clone()].copy_from_slice(bytes);
        page.marks[own].copy_from_slice(marks);
    }

    fn work(&self) -> u64 {
        self.work
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_hides_the_devices_bytes_and_an_unreadable_page_is_unknown() {
        let mut reads = Vec::new();
        let mut read_page = |address, page: &mut [u8; PAGE_BYTES]| {
            reads.push(address);
            page.fill(7);
            address < 4096
        };
        let mut overlay = Overlay::new(&mut read_page);
        overlay.store(4095, &[1, 2], &[0, 0]);
        let (mut bytes, mut marks) = ([0; 4], [0; 4]);
        for _ in 0..2 {
            overlay.load(4094, &mut bytes, &mut marks);
        }
        assert_eq!((&bytes[..3], marks), (&[7, 1, 2][..], [0, 0, 0, UNKNOWN]));
        assert!(overlay.met_unreadable_page);
        assert_eq!(reads, [4094, 4096]);
    }
}
