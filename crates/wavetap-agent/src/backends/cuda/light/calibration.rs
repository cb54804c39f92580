//! Measures how much longer than a kernel the time between the events around it is, on the device in hand.

use super::instruments::{Fixtures, Timer, elapsed_ns};
use super::{call, timing};

pub const TRIALS: usize = 15;
/// Like most kernels, the empty one has blocks for every multiprocessor.
const BLOCKS: u32 = 256;
const THREADS: u32 = 128;
/// What a full trace gives that kernel on an H200, so that the two agree on where a kernel starts and ends.
const EMPTY_KERNEL_NS: f64 = 640.0;

/// Each timer is around an empty kernel.
pub struct Calibration(pub Vec<Timer>);

impl Calibration {
    /// # Safety
    /// The context must be current.
    pub unsafe fn begin(fixtures: &Fixtures, timers: Vec<Timer>) -> Self {
        let Fixtures { stream, empty_kernel, .. } = *fixtures;
        // SAFETY: the caller's promise, and the kernel has no arguments.
        let launch = || unsafe {
            call!(cuLaunchKernel(empty_kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, stream, 0, 0))
        };
        launch();
        for timer in &timers {
            // SAFETY: as above.
            unsafe { timing::between_events(*timer, stream, fixtures.gates, launch) };
        }
        Self(timers)
    }

    /// `None` until the trials have run.
    ///
    /// # Safety
    /// The context must be live.
    pub unsafe fn excess_ns(&self) -> Option<f64> {
        // SAFETY: the caller's promise.
        let times = self.0.iter().rev().map(|timer| unsafe { elapsed_ns(timer.start, timer.end) });
        let mut times = times.collect::<Option<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        Some(times.get(times.len() / 2).map_or(0.0, |ns| (ns - EMPTY_KERNEL_NS).max(0.0)))
    }
}
