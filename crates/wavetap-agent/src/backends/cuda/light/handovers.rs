//! Which streams last ran a copy.
//!
//! An event that follows a copy is recorded by the copy engine. The time from there to a kernel's end includes the
//! stream's hand-over to the compute engine: about 5 µs, and hundreds if another process is using the GPU.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wavetap_vendor::cuda_direct::PER_THREAD_STREAM;

/// A bit for each stream, by its hash. Streams that share one make a few samples too long, and nothing worse.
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
