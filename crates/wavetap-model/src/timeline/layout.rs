//! Guesses when a light recording's untimed work ran, so that steps and idle time can be estimated.
//!
//! Each piece runs for its estimated length, once it has been launched and the work that it waits for has ended. Timed
//! work, whole graph launches and the host's waits are fixed points, which keep the error from building up.

use wavetap_store::Span;

use super::Timeline;
use super::order::Order;
use crate::{duration, median};

/// From a call's start until an idle device starts its work.
const LAUNCH_NS: i64 = 5_000;
const BETWEEN_NS: i64 = 1_000;
/// A wait that lasts this long, or work that starts this much later than it could have, was held up by earlier work.
const HELD_NS: u64 = 50_000;
/// From the end of work until a wait for it returns, where no timed work shows that, and at most.
const USUAL_WAKE_NS: u64 = 5_000;
const LONGEST_WAKE_NS: u64 = 100_000;
/// A backlog of work takes at most this many times as long as its estimate. A longer hold-up has another cause.
const MOST_STRETCH: f64 = 4.0;

/// What is known of a work's end.
#[derive(Clone, Copy)]
struct Limits {
    /// The start of the run of work that it ends, in which there is no break and no fixed point.
    backlog_from: i64,
    /// The host had waited for it by then, or work that follows it had begun.
    deadline: i64,
    /// It held something up until then.
    lasted_until: i64,
}

impl Timeline {
    pub(super) fn lay_out(&mut self, order: &Order) {
        let mut limits = self.place_early(order);
        let held = order
            .host_waits
            .iter()
            .filter(|(_, (start, end), _)| duration(*start, *end) >= HELD_NS);
        let wakes_ns = held.clone().filter_map(|(_, (start, end), places)| {
            let last =
                places.iter().map(|&place| &self.works[place]).max_by_key(|work| work.end)?;
            (last.is_timed && last.end > *start).then(|| duration(last.end, *end))
        });
        let wake_ns = median(wakes_ns).unwrap_or(USUAL_WAKE_NS).min(LONGEST_WAKE_NS);
        for (_, (_, end), places) in held {
            self.blame(places, (i64::MIN, end.saturating_sub_unsigned(wake_ns)), &mut limits);
        }
        self.settle(order, &mut limits);
    }

    /// Starts each work as soon as it can.
    fn place_early(&mut self, order: &Order) -> Vec<Limits> {
        let mut host_waits = order.host_waits.iter().peekable();
        let mut limits = Vec::<Limits>::with_capacity(self.works.len());
        for place in 0..self.works.len() {
            let ends = order
                .before(place)
                .iter()
                .map(|&at| (self.works[at].end.min(limits[at].deadline), at));
            let last = ends.max().map(|(end, at)| (end.saturating_add(BETWEEN_NS), at));
            let ready = self.works[place].launched.saturating_add(LAUNCH_NS);
            let (start, cause) = last.filter(|&(end, _)| end > ready).unzip();
            let cause = cause.filter(|&at| {
                !self.works[at].is_timed && self.works[at].end <= limits[at].deadline
            });
            let work = &mut self.works[place];
            if !work.is_timed {
                work.start = start.unwrap_or(ready);
                work.end = work.start.saturating_add_unsigned(work.length_ns);
            }
            let backlog_from = cause.map_or(work.start, |at| limits[at].backlog_from);
            limits.push(Limits { backlog_from, deadline: i64::MAX, lasted_until: i64::MIN });
            while let Some((_, (_, end), places)) = host_waits.next_if(|wait| wait.0 <= place + 1) {
                places.iter().for_each(|&at| limits[at].deadline = limits[at].deadline.min(*end));
            }
        }
        limits
    }

    /// Something waited for these works. Unless a timed one explains that, it was held up by the one that seems to end last.
    fn blame(&self, places: &[usize], (from, until): Span, limits: &mut [Limits]) {
        let is_explained = places
            .iter()
            .map(|&at| &self.works[at])
            .any(|work| work.is_timed && duration(work.end, until) < HELD_NS);
        let suspects = places
            .iter()
            .copied()
            .filter(|&at| !self.works[at].is_timed && limits[at].deadline >= until);
        let last = suspects.max_by_key(|&at| self.works[at].end);
        if let Some(last) = last.filter(|&at| !is_explained && self.works[at].end > from) {
            limits[last].lasted_until = limits[last].lasted_until.max(until);
        }
    }

    /// Has work end later where it held something up, and earlier where it must have ended sooner.
    fn settle(&mut self, order: &Order, limits: &mut [Limits]) {
        for place in (0..self.works.len()).rev() {
            let (work, Limits { backlog_from, deadline, lasted_until }) =
                (&mut self.works[place], limits[place]);
            let ready = if work.is_timed { work.launched } else { work.start };
            if !work.is_timed {
                let backlog_ns = duration(backlog_from, work.end).max(1) as f64;
                let latest_end = backlog_from.saturating_add((backlog_ns * MOST_STRETCH) as i64);
                let end = lasted_until.min(latest_end).max(work.end).min(deadline);
                // The whole backlog has overrun its estimate alike.
                let stretch = (duration(backlog_from, end) as f64 / backlog_ns).max(1.0);
                work.start =
                    end.saturating_sub((work.length_ns as f64 * stretch) as i64).max(work.launched);
                work.end = end.max(work.start);
            }
            let (launched, start) = (work.launched, work.start);
            if duration(ready, start) >= HELD_NS {
                self.blame(
                    order.before(place),
                    (launched, start.saturating_sub(BETWEEN_NS)),
                    limits,
                );
            }
            order
                .before(place)
                .iter()
                .for_each(|&at| limits[at].deadline = limits[at].deadline.min(start));
        }
    }
}
