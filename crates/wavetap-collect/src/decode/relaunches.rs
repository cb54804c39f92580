//! Expands the short records that stand for a launch like an earlier one.

use foldhash::HashMap;
use wavetap_wire::record::{Call, Effect, Kernel, LaunchPattern, Relaunch, Work, WorkClock};

/// By thread, and then by slot.
#[derive(Default)]
pub struct Patterns(HashMap<u32, HashMap<u32, LaunchPattern>>);

impl Patterns {
    pub fn define(&mut self, tid: u32, pattern: LaunchPattern) {
        self.0.entry(tid).or_default().insert(pattern.slot, pattern);
    }

    pub fn end_thread(&mut self, tid: u32) {
        self.0.remove(&tid);
    }

    pub fn expand(&self, tid: u32, launch: Relaunch) -> Option<(Call, Kernel)> {
        let Relaunch { start, correlation, ticks, slot } = launch;
        let &LaunchPattern { kernel, function, .. } = self.0.get(&tid)?.get(&(slot as u32))?;
        let call = Call {
            start,
            end: start.checked_add(ticks)?,
            correlation,
            status: 0,
            function: function as u16,
            effect: Effect::Work as u16,
            tid,
        };
        let clock = WorkClock::Stamps as u8;
        let work = Work { start, end: start, correlation, clock, is_untimed: 1, ..kernel.work };
        Some((call, Kernel { work, ..kernel }))
    }
}
