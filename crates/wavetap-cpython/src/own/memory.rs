//! Two ways to read this process's own memory.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsRawFd;

use crate::memory::Memory;

/// Plain loads.
pub struct DirectMemory(());

impl DirectMemory {
    /// # Safety
    /// Every address that is then read must be null or mapped.
    #[inline(always)]
    pub unsafe fn new() -> Self {
        Self(())
    }
}

/// No object is in the first page, so an address there is a field of a null pointer.
const FIRST_PAGE_END: u64 = 4096;

impl Memory for DirectMemory {
    #[inline(always)]
    fn read(&mut self, address: u64, into: &mut [u8]) -> Option<()> {
        // SAFETY: whoever made `self` vouched for the address, and `into` is not Python's memory.
        (address >= FIRST_PAGE_END).then(|| unsafe {
            into.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, into.len());
        })
    }
}

/// Reads through a pipe, so that a bad address is an error and not a crash. Sandboxes allow pipes, whereas
/// some kill a process that calls `process_vm_readv`.
pub struct CarefulMemory {
    reader: PipeReader,
    writer: PipeWriter,
}

impl CarefulMemory {
    pub fn open() -> io::Result<Self> {
        io::pipe().map(|(reader, writer)| Self { reader, writer })
    }
}

impl Memory for CarefulMemory {
    fn read(&mut self, mut address: u64, into: &mut [u8]) -> Option<()> {
        // Any empty pipe takes this much without blocking.
        for part in into.chunks_mut(libc::PIPE_BUF) {
            // SAFETY: the kernel checks the address, and only reads from it.
            let written = unsafe { libc::write(self.writer.as_raw_fd(), address as _, part.len()) };
            let written = usize::try_from(written).ok()?;
            self.reader.read_exact(&mut part[..written]).ok()?;
            (written == part.len()).then_some(())?;
            address += written as u64;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn careful_read_survives_a_bad_address() {
        let mut memory = CarefulMemory::open().unwrap();
        let large = Vec::from_iter((0..200_000).map(|index| index as u8));
        assert_eq!(memory.word(8, 0), None);
        assert_eq!(memory.word(u64::MAX - 3, 0), None);
        assert_eq!(memory.bytes(large.as_ptr() as u64, 0, 200_000), Some(large));
    }
}
