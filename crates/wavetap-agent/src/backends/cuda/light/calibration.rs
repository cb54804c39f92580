//! Measures how much longer than a kernel the time between the events around it is, on the device in hand.
//!
//! That depends on whether the launch had to wait in a long queue, which adds about 0.6 µs on an H100. So there are
//! trials of both kinds.

use std::time::{Duration, Instant};

use super::instruments::{Fixtures, Timer, elapsed_ns};
use super::{call, timing};

/// Half are of each kind.
pub const TRIALS: usize = 32;
/// Like most kernels, the empty one has blocks for every multiprocessor.
const BLOCKS: u32 = 256;
const THREADS: u32 = 128;
/// What a full trace gives that kernel on an H200, so that the two agree on where a kernel starts and ends.
const EMPTY_KERNEL_NS: f64 = 640.0;
/// Time enough for the device to finish a trial, so that the next one finds it idle.
const PAUSE: Duration = Duration::from_micros(30);
/// With this many blocks the empty kernel takes longer to run than a trial does to launch, so a queue builds up.
const BLOCKS_AHEAD: u32 = 100_000;
/// Work that has waited this long to start is like the trials in a queue.
const LONG_WAIT_NS: f64 = 200_000.0;

/// Each timer is around an empty kernel. The first half found the stream idle.
pub struct Calibration(pub Vec<Timer>);

/// What events add to the time of the work between them.
#[derive(Clone, Copy)]
pub struct Excess {
    idle_ns: f64,
    queued_ns: f64,
}

impl Calibration {
    /// # Safety
    /// The context must be current.
    pub unsafe fn begin(fixtures: &Fixtures, timers: Vec<Timer>) -> Self {
        let Fixtures { stream, empty_kernel, .. } = *fixtures;
        // SAFETY: the caller's promise, and the kernel has no arguments.
        let launch = |blocks| unsafe {
            call!(cuLaunchKernel(empty_kernel, blocks, 1, 1, THREADS, 1, 1, 0, stream, 0, 0))
        };
        // SAFETY: as above.
        let trial = |timer| unsafe {
            timing::between_events(timer, stream, fixtures.gates, || launch(BLOCKS))
        };
        launch(BLOCKS);
        let (idle, queued) = timers.split_at(timers.len() / 2);
        for &timer in idle {
            let began = Instant::now();
            while began.elapsed() < PAUSE {}
            trial(timer);
        }
        for &timer in queued {
            launch(BLOCKS_AHEAD);
            trial(timer);
        }
        Self(timers)
    }

    /// `None` until the trials have run.
    ///
    /// # Safety
    /// The context must be live.
    pub unsafe fn excess(&self) -> Option<Excess> {
        // SAFETY: the caller's promise.
        let elapsed = |timer: &Timer| unsafe { elapsed_ns(timer.start, timer.end) };
        // Asking about earlier trials while later ones run would disturb them.
        self.0.last().is_none_or(|last| elapsed(last).is_some()).then_some(())?;
        Some(Excess::of(self.0.iter().map(elapsed).collect::<Option<_>>()?))
    }
}

impl Excess {
    fn of(mut trials_ns: Vec<f64>) -> Self {
        let half = trials_ns.len() / 2;
        let (idle, queued) = trials_ns.split_at_mut(half);
        let excess_ns = |trials_ns| (mean_of_middle_half(trials_ns) - EMPTY_KERNEL_NS).max(0.0);
        Self { idle_ns: excess_ns(idle), queued_ns: excess_ns(queued) }
    }

    /// For work that started this long after it was launched.
    pub fn ns_after(self, waited_ns: f64) -> f64 {
        if waited_ns < LONG_WAIT_NS { self.idle_ns } else { self.queued_ns }
    }
}

/// A median would be as coarse as the device's clock, and another process's turn on the device would spoil a mean.
fn mean_of_middle_half(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    let middle = &values[values.len() / 4..values.len() - values.len() / 4];
    middle.iter().sum::<f64>() / middle.len().max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_in_a_long_queue_has_its_own_excess() {
        let idle = [3072.0, 2e6, 4096.0, 3072.0];
        let excess = Excess::of([idle, [4096.0; 4]].concat());
        assert_eq!(excess.ns_after(5e3) + EMPTY_KERNEL_NS, 3584.0);
        assert_eq!(excess.ns_after(9e6) + EMPTY_KERNEL_NS, 4096.0);
        assert_eq!(Excess::of(Vec::new()).ns_after(0.0), 0.0);
    }
}
