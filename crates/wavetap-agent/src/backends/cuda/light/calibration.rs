//! Measures how much longer than a kernel the time between the events around it is, on the device in hand.
//!
//! Events around one empty kernel give that kernel and the excess. Events around a run of them give what each
//! further kernel takes.

use super::instruments::{Fixtures, Timer, elapsed_ns};
use super::{call, timing};

pub const TRIALS: usize = 12;
const RUN: usize = 9;

/// Trials alternate between one kernel and a run.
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
        for (timer, kernels) in timers.iter().zip([1, RUN].into_iter().cycle()) {
            // SAFETY: as above.
            unsafe {
                timing::between_events(*timer, stream, fixtures.gates, || {
                    (0..kernels).all(|_| launch())
                })
            };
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
        times.reverse();
        // The second least, since the program's own work may get in the way.
        let [one, run] = [0, 1].map(|first| {
            let mut alike = Vec::from_iter(times.iter().copied().skip(first).step_by(2));
            alike.sort_by(f64::total_cmp);
            alike.get(1).copied().unwrap_or(0.0)
        });
        Some((one - (run - one) / (RUN - 1) as f64).clamp(0.0, one))
    }
}
