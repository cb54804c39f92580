//! Measures how much longer than a kernel the time between the events around it is, on the device in hand.

use super::instruments::{Fixtures, Timer, elapsed_ns};
use super::{call, timing};

pub const TRIALS: usize = 8;
/// What a full trace gives an empty kernel, so that the two agree on where a kernel starts and ends.
const EMPTY_KERNEL_NS: f64 = 800.0;

/// Each timer is around an empty kernel.
pub struct Calibration(pub Vec<Timer>);

impl Calibration {
    /// # Safety
    /// The context must be current.
    pub unsafe fn begin(fixtures: &Fixtures, timers: Vec<Timer>) -> Self {
        let Fixtures { stream, empty_kernel, .. } = *fixtures;
        // SAFETY: the caller's promise, and the kernel has no arguments.
        let launch =
            || unsafe { call!(cuLaunchKernel(empty_kernel, 1, 1, 1, 1, 1, 1, 0, stream, 0, 0)) };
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
        // A low one, since other work may get in the way.
        Some(times.get(times.len() / 3).map_or(0.0, |ns| (ns - EMPTY_KERNEL_NS).max(0.0)))
    }
}
