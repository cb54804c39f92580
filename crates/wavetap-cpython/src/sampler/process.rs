//! Copies memory out of another process.

use std::cell::Cell;
use std::{fmt, io};

#[derive(Debug)]
pub enum SampleError {
    /// The system does not let this process read that one, or has no way to.
    Forbidden,
    /// The process has ended, or has run another program.
    Gone,
    /// Another tool has replaced the destructor of code objects, so a reused address cannot be noticed.
    Displaced,
    Other(io::Error),
}

impl fmt::Display for SampleError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Forbidden => write!(formatter, "the system forbids reading the process's memory"),
            Self::Gone => write!(formatter, "the process has ended or has run another program"),
            Self::Displaced => write!(formatter, "another tool has hooked Python's code objects"),
            Self::Other(error) => write!(formatter, "cannot read the process's memory: {error}"),
        }
    }
}

impl std::error::Error for SampleError {}

pub struct Process {
    pid: libc::pid_t,
    /// A bad address only means a torn read. Any other failure is kept here.
    error: Cell<Option<SampleError>>,
}

impl Process {
    pub fn new(pid: u32) -> Self {
        Self { pid: pid as libc::pid_t, error: Cell::new(None) }
    }

    pub fn fail(&self, error: SampleError) {
        self.error.set(Some(error));
    }

    pub fn take_error(&self) -> Option<SampleError> {
        self.error.take()
    }

    /// Fills each buffer from its address, in one system call.
    pub fn read_all<const N: usize>(&self, parts: [(u64, &mut [u8]); N]) -> Option<()> {
        let from = parts.each_ref().map(|(address, into)| span(*address, into.len()));
        let into = parts.map(|(_, into)| span(into.as_mut_ptr() as u64, into.len()));
        let wanted = into.iter().map(|part| part.iov_len).sum();
        // SAFETY: `into` describes buffers that are borrowed mutably for this call.
        (unsafe { self.copy(&from, &into) } == wanted).then_some(())
    }

    /// Copies the spans one after another, up to the first bad address, and says how many bytes that was.
    pub fn gather(&self, from: &[libc::iovec], into: &mut [u8]) -> usize {
        let from = &from[..from.len().min(libc::UIO_MAXIOV as usize)];
        // SAFETY: the span is a buffer that is borrowed mutably for this call.
        unsafe { self.copy(from, &[span(into.as_mut_ptr() as u64, into.len())]) }
    }

    /// # Safety
    /// `into` must describe memory that may be overwritten.
    unsafe fn copy(&self, from: &[libc::iovec], into: &[libc::iovec]) -> usize {
        let (into_count, from_count) = (into.len() as _, from.len() as _);
        // SAFETY: the caller vouches for `into`, and the kernel checks `from`.
        let copied = unsafe {
            libc::process_vm_readv(
                self.pid,
                into.as_ptr(),
                into_count,
                from.as_ptr(),
                from_count,
                0,
            )
        };
        usize::try_from(copied).unwrap_or_else(|_| {
            let error = io::Error::last_os_error();
            match error.raw_os_error() {
                Some(libc::EFAULT) => {}
                Some(libc::ESRCH) => self.fail(SampleError::Gone),
                Some(libc::EPERM | libc::EACCES | libc::ENOSYS) => {
                    self.fail(SampleError::Forbidden)
                }
                _ => self.fail(SampleError::Other(error)),
            }
            0
        })
    }
}

pub fn span(address: u64, length: usize) -> libc::iovec {
    libc::iovec { iov_base: address as *mut _, iov_len: length }
}
