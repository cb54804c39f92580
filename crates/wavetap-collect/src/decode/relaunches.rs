//! Expands the short records that stand for a launch like an earlier one.

use foldhash::HashMap;
use wavetap_wire::record::{Call, Effect, Kernel, Relaunch, Transfer, Work, WorkClock};

#[derive(Clone, Copy)]
pub enum Launched {
    Kernel(Kernel),
    Transfer(Transfer),
}

/// By thread, and then by slot. Each has the function that launches it.
#[derive(Default)]
pub struct Patterns(HashMap<u32, HashMap<u32, (Launched, u32)>>);

impl Patterns {
    pub fn define(&mut self, tid: u32, slot: u32, launched: Launched, function: u32) {
        self.0.entry(tid).or_default().insert(slot, (launched, function));
    }

    pub fn end_thread(&mut self, tid: u32) {
        self.0.remove(&tid);
    }

    pub fn expand(&self, tid: u32, launch: Relaunch) -> Option<(Call, Launched)> {
        let Relaunch { start, correlation, ticks, slot } = launch;
        let (mut launched, function) = *self.0.get(&tid)?.get(&(slot as u32))?;
        let call = Call {
            start,
            end: start.checked_add(ticks)?,
            correlation,
            status: 0,
            function: function as u16,
            effect: Effect::Work as u16,
            tid,
        };
        let (Launched::Kernel(Kernel { work, .. }) | Launched::Transfer(Transfer { work, .. })) =
            &mut launched;
        let clock = WorkClock::Stamps as u8;
        *work = Work { start, end: start, correlation, clock, is_untimed: 1, ..*work };
        Some((call, launched))
    }
}
