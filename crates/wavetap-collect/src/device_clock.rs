//! Fits a device's clock to the host's.
//!
//! Each command bounds the fit: the device read QUEUED during the call that enqueued it, and the
//! command had ended when the agent saw that it had. The fit moves only as far as a bound forces it,
//! so work never starts before its call, and the error is at most the length of the quickest calls.

/// The tightest bound in each stretch of this length is a point for measuring drift.
const STRETCH_NS: i64 = 250_000_000;
/// No oscillator is this far out, so the clock must have been set.
const IMPLAUSIBLE_DRIFT: f64 = 2e-3;

/// One command's times: `queued`, `start` and `end` by the device, the others by the host.
#[derive(Clone, Copy)]
pub struct Observed {
    pub queued: i64,
    pub start: i64,
    pub end: i64,
    pub before: i64,
    pub after: i64,
    pub seen: i64,
}

#[derive(Clone, Copy)]
struct Point {
    device: i64,
    host: i64,
    uncertainty: i64,
}

#[derive(Default)]
pub struct DeviceClock {
    /// A device time, and the host time taken for it.
    anchor: Option<(i64, i64)>,
    /// Extra host nanoseconds for each device nanosecond. It stays 0 until it exceeds its own
    /// uncertainty, so that durations are otherwise exactly the device's.
    drift: f64,
    drift_error: f64,
    reference: Option<Point>,
    /// When this stretch began, and its best point so far.
    stretch: Option<(i64, Point)>,
}

impl DeviceClock {
    fn scaled(&self, from: i64, to: i64) -> i64 {
        let elapsed = to.wrapping_sub(from);
        elapsed.saturating_add((elapsed as f64 * self.drift) as i64)
    }

    /// The command's start and end on the host's clock.
    pub fn place(&mut self, mut command: Observed) -> (i64, i64) {
        // Some drivers leave QUEUED unset. Then the start is known only to follow the call.
        if command.queued <= 0 || command.queued > command.start {
            (command.queued, command.after) = (command.start, command.seen);
        }
        let Observed { queued, start, end, before, after, seen } = command;
        self.measure_drift(Point {
            device: queued,
            host: before.midpoint(after),
            uncertainty: after.saturating_sub(before) / 2,
        });

        let latest = after.min(seen.saturating_sub(self.scaled(queued, end))).max(before);
        let predicted = self
            .anchor
            .map_or(before, |(device, host)| host.saturating_add(self.scaled(device, queued)));
        let host = predicted.clamp(before, latest);
        self.anchor = Some((queued, host));
        (
            host.saturating_add(self.scaled(queued, start)),
            host.saturating_add(self.scaled(queued, end.max(start))),
        )
    }

    fn measure_drift(&mut self, point: Point) {
        let (began, best) = self.stretch.get_or_insert((point.host, point));
        if point.host.saturating_sub(*began) < STRETCH_NS {
            *best = if point.uncertainty < best.uncertainty { point } else { *best };
            return;
        }
        let best = *best;
        self.stretch = Some((point.host, point));
        let reference = *self.reference.get_or_insert(best);
        let span = best.device.wrapping_sub(reference.device) as f64;
        let gained = best.host.wrapping_sub(reference.host) as f64 - span;
        let uncertainty = reference.uncertainty.saturating_add(best.uncertainty) as f64;
        if best.uncertainty < reference.uncertainty / 4
            || gained.abs() > uncertainty + span * IMPLAUSIBLE_DRIFT
        {
            self.reference = Some(best);
        } else if gained.abs() > 4.0 * uncertainty && span > 0.0 {
            let (drift, error) = (gained / span, uncertainty / span);
            // A rougher measure replaces a finer one only if they cannot both be right.
            if error <= self.drift_error || (drift - self.drift).abs() > error + self.drift_error {
                (self.drift, self.drift_error) = (drift, error);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A command every 50 ms that waits two seconds to run, each with its true start.
    fn commands(offset: i64, ppm: i64, calls: &[(i64, i64)]) -> Vec<(Observed, i64)> {
        let device = |host: i64| offset + host + host * ppm / 1_000_000;
        let command = |(number, &(lead, lag)): (i64, &(i64, i64))| {
            let (moment, start) = (number * 50_000_000, number * 50_000_000 + 2_000_000_000);
            let (before, after, seen) = (moment - lead, moment + lag, start + 60_000_000);
            (
                Observed {
                    queued: device(moment),
                    start: device(start),
                    end: device(start + 1_000_000),
                    before,
                    after,
                    seen,
                },
                start,
            )
        };
        (1..).zip(calls).map(command).collect()
    }

    proptest! {
        #[test]
        fn any_offset_and_drift_are_fitted(
            offset in 1..1i64 << 61,
            ppm in -200..200i64,
            calls in prop::collection::vec((100..3000i64, 100..3000i64), 400),
        ) {
            let mut clock = DeviceClock::default();
            for (number, (command, true_start)) in commands(offset, ppm, &calls).into_iter().enumerate() {
                let (start, end) = clock.place(command);
                prop_assert!(command.before <= start && start <= end && end <= command.seen);
                prop_assert!(number < 300 || (start - true_start).abs() < 20_000, "{start} for {true_start}");
                prop_assert!(ppm != 0 || end - start == 1_000_000);
            }
        }
    }

    #[test]
    fn a_clock_that_is_set_is_followed_at_once() {
        let mut clock = DeviceClock::default();
        let (early, late) =
            (commands(1 << 60, 0, &[(500, 500); 40]), commands(1 << 40, 0, &[(500, 500); 80]));
        for &(command, true_start) in early.iter().chain(&late[40..]) {
            assert!((clock.place(command).0 - true_start).abs() <= 500);
        }
    }
}
