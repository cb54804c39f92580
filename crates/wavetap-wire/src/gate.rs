//! How the two sides agree on when a process is being captured.
//!
//! The collector alone knows the windows, and drops what falls outside them. The agent only knows
//! whether it may idle, which saves the cost of tracing. It must never idle inside a window, so:
//! - Either side wakes the agent, and waits for the vendor's library, before it stamps a window's start.
//! - Only the collector lets it idle, once it has read every switch and found no window open.
//!
//! All zeroes is an agent that is tracing.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::thread::futex;

use crate::Clock;

const IDLE: u32 = 1;
/// The agent is in the middle of a switch.
const SWITCHING: u32 = 2;
const GENERATION: u32 = 4;
const SWITCH_BITS: u32 = 2;

/// Something that the program did, which opens or closes a window.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Switch {
    RangeBegins,
    RangeEnds,
    Resume,
    Pause,
}

impl Switch {
    const ALL: [Self; 1 << SWITCH_BITS] =
        [Self::RangeBegins, Self::RangeEnds, Self::Resume, Self::Pause];

    pub fn opens(self) -> bool {
        matches!(self, Self::RangeBegins | Self::Resume)
    }
}

#[derive(Default)]
#[repr(C, align(64))]
pub struct GateState {
    word: AtomicU32,
    began_idle: AtomicU32,
    vendor_is_off: AtomicU32,
    switches_written: AtomicU32,
    switches_read: AtomicU32,
    /// The agent's thread sleeps on this.
    pub bell: AtomicU32,
    /// 1 if there is such a thread.
    pub has_listener: AtomicU32,
    /// Counts requests for all finished work and a list of the rest, and those that have been met.
    pub census_asked: AtomicU32,
    pub census_taken: AtomicU32,
    /// 1 if the device is taken to have hung, so that work which is still out may be given up.
    pub has_hung: AtomicU32,
    /// Ranges so far that have the trigger's name.
    pub iterations: AtomicU64,
    /// Switches that there was no room for.
    pub missed: AtomicU64,
}

impl GateState {
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.word.load(SeqCst) & IDLE != 0
    }

    /// For the agent, before it hands the region over.
    pub fn begin_idle(&self) {
        self.word.store(IDLE, SeqCst);
        self.began_idle.store(1, SeqCst);
    }

    pub fn began_idle(&self) -> bool {
        self.began_idle.load(SeqCst) != 0
    }

    fn change(&self, set: u32, clear: u32) {
        let changed = |word: u32| Some((word & !clear | set).wrapping_add(GENERATION));
        let _ = self.word.fetch_update(SeqCst, SeqCst, changed);
    }

    /// Safe in a signal handler.
    pub fn ring_bell(&self) {
        self.bell.fetch_add(1, SeqCst);
        let _ = futex::wake(&self.bell, futex::Flags::empty(), 1);
    }

    /// For the collector, which must then wait until `is_tracing`.
    pub fn wake(&self) {
        self.change(0, IDLE);
        self.ring_bell();
    }

    pub fn is_tracing(&self) -> bool {
        !self.is_idle() && self.vendor_is_off.load(SeqCst) == 0
    }

    /// The agent says so before it turns a vendor's tracing off, and then checks `is_idle` again.
    pub fn set_vendor_off(&self, is_off: bool) {
        self.vendor_is_off.store(is_off.into(), SeqCst);
    }
}

/// What the gate was before its switches were read.
#[derive(Clone, Copy)]
pub struct Seen(u32);

#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub state: &'a GateState,
    /// A circle of stamps, each with its `Switch` in the low bits. The length is a power of two.
    pub(crate) switches: &'a [AtomicU64],
}

impl Gate<'_> {
    /// Stamps the switch at `index` now, unless the other side has. So a switch that the collector has
    /// not read is always later than every record that it has.
    fn stamp(&self, index: u32, clock: Clock) -> (u64, Switch) {
        let slot = &self.switches[index as usize % self.switches.len()];
        let stamped =
            |word: u64| (word >> SWITCH_BITS == 0).then(|| word | clock.now() << SWITCH_BITS);
        let _ = slot.fetch_update(SeqCst, SeqCst, stamped);
        let word = slot.load(SeqCst);
        (word >> SWITCH_BITS, Switch::ALL[word as usize % Switch::ALL.len()])
    }

    /// For the agent, whose threads must take turns. `prepare` starts the vendor's tracing.
    /// Says whether there was room, as there always is for the end of a range that began.
    pub fn publish(&self, switch: Switch, clock: Clock, prepare: impl FnOnce()) -> bool {
        let state = self.state;
        let index = state.switches_written.load(Relaxed);
        let unread = index.wrapping_sub(state.switches_read.load(SeqCst)) as usize;
        if switch != Switch::RangeEnds && unread + 2 > self.switches.len() {
            state.missed.fetch_add(1, Relaxed);
            return false;
        }
        if switch.opens() {
            state.change(SWITCHING, IDLE);
            prepare();
        }
        self.switches[index as usize % self.switches.len()].store(switch as u64, SeqCst);
        state.switches_written.store(index.wrapping_add(1), SeqCst);
        self.stamp(index, clock);
        state.change(0, SWITCHING);
        true
    }

    /// For the collector, after it has copied the rings. Appends the new switches and their stamps.
    pub fn read(&self, clock: Clock, out: &mut Vec<(u64, Switch)>) -> Seen {
        let state = self.state;
        let seen = Seen(state.word.load(SeqCst));
        let (read, written) =
            (state.switches_read.load(SeqCst), state.switches_written.load(SeqCst));
        if read != written {
            let count = written.wrapping_sub(read).min(self.switches.len() as u32);
            out.extend((0..count).map(|offset| self.stamp(read.wrapping_add(offset), clock)));
            state.switches_read.store(written, SeqCst);
        }
        seen
    }

    /// Lets the agent idle, unless it has switched since `seen`. Says whether that changed anything.
    pub fn let_idle(&self, Seen(word): Seen) -> bool {
        word & (IDLE | SWITCHING) == 0
            && self.state.word.compare_exchange(word, word | IDLE, SeqCst, SeqCst).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLOCK: Clock = Clock::Monotonic;

    #[test]
    fn the_agent_cannot_be_left_idle_by_a_collector_that_missed_its_switch() {
        let (state, switches) = <(GateState, [AtomicU64; 4])>::default();
        let gate = Gate { state: &state, switches: &switches };
        let before = gate.read(CLOCK, &mut Vec::new());
        gate.publish(Switch::Resume, CLOCK, || {
            assert!(!gate.let_idle(gate.read(CLOCK, &mut Vec::new())))
        });
        assert!(!gate.let_idle(before) && state.is_tracing());
        assert!(gate.let_idle(gate.read(CLOCK, &mut Vec::new())) && !state.is_tracing());
    }

    #[test]
    fn a_full_circle_refuses_new_windows_but_not_the_end_of_one() {
        use Switch::*;
        let (state, switches) = <(GateState, [AtomicU64; 4])>::default();
        let gate = Gate { state: &state, switches: &switches };
        for _ in 0..3 {
            let taken = [Pause, Resume, RangeBegins, Pause, RangeEnds, RangeBegins]
                .map(|switch| gate.publish(switch, CLOCK, || {}));
            assert_eq!(taken, [true, true, true, false, true, false]);
            let mut read = Vec::new();
            gate.read(CLOCK, &mut read);
            assert!(read.is_sorted_by_key(|(stamp, _)| *stamp));
            assert!(read.iter().map(|read| read.1).eq([Pause, Resume, RangeBegins, RangeEnds]));
        }
        assert_eq!(state.missed.load(Relaxed), 6);
    }
}
