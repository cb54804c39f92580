//! What each device was doing, and for which process, from work that arrives only roughly in order,
//! in bounded memory.

use std::collections::BTreeMap;

use wavetap_model::capture::Capture;

use crate::busy::{Busy, Cover};

/// A device's work may be out of order by up to half as many kernels and copies.
const WINDOW: usize = 256 << 10;
/// What all devices together may hold back. Past it, those that have been quiet longest hold a tail.
const MOST_HELD: usize = 32 * WINDOW;
const TAIL: usize = 512;

/// With its name's place among the kernels' or the copies'.
#[derive(Clone, Copy)]
pub enum Work {
    Compute(u32),
    Collective(u32),
    Copy(u32),
}

#[derive(Clone, Copy)]
struct Stretch {
    start: i64,
    end: i64,
    work: Work,
    lane: u32,
}

/// One process's kernels on one device.
#[derive(Default)]
pub struct Lane {
    pub process: i64,
    pub kernels: u64,
    pub collective_kernels: u64,
    pub compute: Cover,
    pub collective: Cover,
    pub either: Cover,
}

impl Lane {
    /// Time with a collective running and no other kernel.
    pub fn exposed_ns(&self) -> u64 {
        self.either.ns.saturating_sub(self.compute.ns).min(self.collective.ns)
    }

    pub fn is_approximate(&self) -> bool {
        [self.compute, self.collective, self.either].iter().any(|cover| cover.is_lower_bound)
    }
}

#[derive(Default)]
pub struct Device {
    pub busy: Busy<Work>,
    pub lanes: Vec<Lane>,
    /// Some kernel's start is not known, or some pause was told of too late.
    pub lacks_starts: bool,
    /// Kernels, and then copies. Each comes nearly in order, so they are quicker to sort apart.
    held: [Vec<Stretch>; 2],
    last_turn: u64,
}

impl Device {
    fn add(&mut self, process: i64, work: impl Iterator<Item = (i64, i64, Work)>) {
        let lane =
            self.lanes.iter().rposition(|lane| lane.process == process).unwrap_or_else(|| {
                self.lanes.push(Lane { process, ..Lane::default() });
                self.lanes.len() - 1
            }) as u32;
        for (start, end, work) in work {
            let held = &mut self.held[usize::from(matches!(work, Work::Copy(_)))];
            held.push(Stretch { start, end: end.max(start), work, lane });
        }
    }

    fn held(&self) -> usize {
        self.held.iter().map(Vec::len).sum()
    }

    fn add_up_if_full(&mut self, window: usize, capture: &Capture) {
        if self.held() >= window {
            self.add_up(window / 2, capture);
        }
    }

    fn add_up(&mut self, keep: usize, capture: &Capture) {
        let pauses: Vec<_> = self.lanes.iter().map(|lane| capture.pauses(lane.process)).collect();
        let ready = self.held().saturating_sub(keep);
        self.held.iter_mut().for_each(|held| held.sort_by_key(|stretch| stretch.start));
        let mut taken = [0; 2];
        for _ in 0..ready {
            let next = |list: usize| self.held[list].get(taken[list]);
            let is_copy =
                next(1).is_some_and(|copy| next(0).is_none_or(|kernel| copy.start < kernel.start));
            let list = usize::from(is_copy);
            let Stretch { start, end, work, lane } = self.held[list][taken[list]];
            taken[list] += 1;
            let (lane, pauses) = (&mut self.lanes[lane as usize], pauses[lane as usize]);
            self.busy.add(start, end, work, pauses);
            match work {
                Work::Compute(_) => lane.compute.add(start, end),
                Work::Collective(_) => {
                    lane.collective_kernels += 1;
                    lane.collective.add(start, end);
                }
                Work::Copy(_) => continue,
            }
            lane.kernels += 1;
            lane.either.idles_until(start, pauses);
            lane.either.add(start, end);
        }
        self.held.iter_mut().zip(taken).for_each(|(held, taken)| drop(held.drain(..taken)));
    }

    fn release(&mut self, keep: usize, capture: &Capture) {
        self.add_up(keep, capture);
        self.held.iter_mut().for_each(Vec::shrink_to_fit);
    }
}

#[derive(Default)]
pub struct DeviceTime {
    pub devices: BTreeMap<i64, Device>,
    held: usize,
    turn: u64,
    /// Room that the last host's devices had. Fresh memory for each of a thousand ranks is slow to come by.
    spare: Vec<[Vec<Stretch>; 2]>,
}

impl DeviceTime {
    /// `work` gives starts and ends.
    pub fn add(
        &mut self,
        device: i64,
        process: i64,
        work: impl Iterator<Item = (i64, i64, Work)>,
        capture: &Capture,
    ) {
        self.turn += 1;
        let device = self.devices.entry(device).or_default();
        if device.last_turn == 0 {
            device.held = self.spare.pop().unwrap_or_default();
        }
        device.last_turn = self.turn;
        self.held -= device.held();
        device.add(process, work);
        device.add_up_if_full(WINDOW, capture);
        self.held += device.held();

        while self.held > MOST_HELD {
            let holding = self.devices.values_mut().filter(|device| device.held() > TAIL);
            let Some(quietest) = holding.min_by_key(|device| device.last_turn) else { break };
            self.held -= quietest.held() - TAIL;
            quietest.release(TAIL, capture);
        }
    }

    /// Pauses should come before the work. If not, idle time cannot be told from them.
    pub fn note_late_pauses(&mut self) {
        for device in self.devices.values_mut() {
            device.lacks_starts |= device.busy.cover.span.is_some();
        }
    }

    /// Adds up all that is held back, for when no earlier work will come.
    pub fn settle(&mut self, capture: &Capture) {
        self.spare.clear();
        for device in self.devices.values_mut().filter(|device| device.held() > 0) {
            device.add_up(0, capture);
            self.spare.push(std::mem::take(&mut device.held));
        }
        self.held = 0;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Start, end, and whether it is a collective.
    type Kernel = (i64, i64, bool);

    fn kernels() -> impl Strategy<Value = Vec<Kernel>> {
        let kernel = (0..2000i64, 1..30i64, any::<bool>())
            .prop_map(|(start, length, collective)| (start, start + length, collective));
        prop::collection::vec(kernel, 1..200)
    }

    fn add_all(window: usize, kernels: &[Kernel]) -> Device {
        let mut device = Device::default();
        for &(start, end, collective) in kernels {
            let work = if collective { Work::Collective(0) } else { Work::Compute(0) };
            device.add(1, std::iter::once((start, end, work)));
            device.add_up_if_full(window, &Capture::default());
        }
        device.release(0, &Capture::default());
        device
    }

    /// For each nanosecond, whether compute ran and whether a collective did.
    fn paint(kernels: &[Kernel]) -> Vec<[bool; 2]> {
        let mut painted = vec![[false; 2]; 2030];
        for &(start, end, collective) in kernels {
            (start..end).for_each(|at| painted[at as usize][usize::from(collective)] = true);
        }
        painted
    }

    fn count(painted: &[[bool; 2]], test: impl Fn([bool; 2]) -> bool) -> u64 {
        painted.iter().filter(|&&running| test(running)).count() as u64
    }

    proptest! {
        #[test]
        fn work_in_order_is_exact_through_any_window(mut kernels in kernels(), window in 2..300usize) {
            kernels.sort_unstable();
            let (Device { busy, lanes, .. }, painted) = (add_all(window, &kernels), paint(&kernels));
            prop_assert!(!busy.cover.is_lower_bound);
            prop_assert_eq!(busy.cover.ns, count(&painted, |running| running != [false; 2]));
            let (first, last) = busy.cover.span.unwrap();
            let longest = painted[first as usize..last as usize].split(|&running| running != [false; 2]).map(<[_]>::len).max();
            prop_assert_eq!(busy.gaps.first().map_or(0, |gap| gap.length as usize), longest.unwrap());

            prop_assert_eq!(lanes[0].compute.ns, count(&painted, |running| running[0]));
            prop_assert_eq!(lanes[0].collective.ns, count(&painted, |running| running[1]));
            prop_assert_eq!(lanes[0].exposed_ns(), count(&painted, |running| running == [false, true]));
        }

        #[test]
        fn work_out_of_order_is_exact_or_says_that_it_is_not(kernels in kernels(), window in 2..300usize) {
            let (Busy { cover, gaps }, painted) = (add_all(window, &kernels).busy, paint(&kernels));
            let truth = count(&painted, |running| running != [false; 2]);
            prop_assert!(cover.ns == truth || (cover.is_lower_bound && cover.ns < truth));
            prop_assert!(!cover.is_lower_bound || kernels.len() >= window);
            for gap in gaps {
                prop_assert_eq!(count(&painted[gap.start as usize..gap.end() as usize], |running| running != [false; 2]), 0);
            }
        }
    }

    #[test]
    fn many_devices_hold_back_a_bounded_amount_and_stay_exact() {
        let (mut time, each) = (DeviceTime::default(), WINDOW as i64 - 1);
        for device in 0..40 {
            time.add(
                device,
                device,
                (0..each).map(|at| (at * 3, at * 3 + 2, Work::Compute(0))),
                &Capture::default(),
            );
            assert!(time.devices.values().map(|device| device.held()).sum::<usize>() <= MOST_HELD);
        }
        time.settle(&Capture::default());
        for Device { busy, .. } in time.devices.values() {
            assert_eq!((busy.cover.ns, busy.cover.is_lower_bound), (2 * each as u64, false));
        }
    }
}
