//! Keeps a stream's hand-over between the compute and copy engines out of a timed launch.
//!
//! An event is recorded by the engine that ran the work before it. If the next work needs the other engine, the time
//! to its end includes the hand-over: about 5 µs, and hundreds if another process is using the GPU. So a tiny piece
//! of work of the same kind goes before the event.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wavetap_vendor::cuda_direct::PER_THREAD_STREAM;

use super::call;
use super::instruments::Fixtures;

#[derive(Clone, Copy)]
pub enum LeadIn {
    Kernel,
    CopyToHost,
}

impl LeadIn {
    /// # Safety
    /// The stream must be a live one of the fixtures' context.
    pub unsafe fn issue(self, fixtures: &Fixtures, stream: usize) {
        let Fixtures { empty_kernel, spare_words: (on_device, on_host), .. } = *fixtures;
        // SAFETY: the caller's promise. The kernel has no arguments, and the words are the agent's own.
        unsafe {
            match self {
                Self::Kernel => {
                    call!(cuLaunchKernel(empty_kernel, 1, 1, 1, 1, 1, 1, 0, stream, 0, 0))
                }
                Self::CopyToHost => {
                    call!(cuMemcpyDtoHAsync_v2(on_host, on_device, size_of::<u64>(), stream))
                }
            };
        }
    }
}

/// Which streams last ran a copy: a bit for each, by its hash. Streams that share one make a few samples too long, and nothing worse.
#[derive(Default)]
pub struct Handovers(AtomicU64);

impl Handovers {
    /// Notes a stream's next piece of work, and says whether it is a kernel or a graph that follows a copy.
    #[inline(always)]
    pub fn note(&self, stream: usize, context: usize, is_copy: bool) -> bool {
        let stream = if stream <= PER_THREAD_STREAM { stream ^ context } else { stream };
        let hash = (stream as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bit = 1 << (hash >> (u64::BITS - u64::BITS.ilog2()));
        let was_copy = self.0.load(Relaxed) & bit != 0;
        if was_copy != is_copy {
            self.0.fetch_xor(bit, Relaxed);
        }
        was_copy && !is_copy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_kernel_after_its_own_streams_copy_is_handed_over() {
        let (handovers, one, other) = (Handovers::default(), 0x5000, 0x6000);
        let work = [(one, true), (one, true), (other, false), (one, false), (one, false)];
        let handed = work.map(|(stream, is_copy)| handovers.note(stream, 0, is_copy));
        assert_eq!(handed, [false, false, false, true, false]);
    }
}
