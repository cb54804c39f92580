//! What CUPTI is tracing: all that the agent wants, and all that the program's own profiler does.

use wavetap_vendor::cupti::{Api, Cupti, CuptiError, kind};

use super::functions::Functions;

#[derive(Clone, Copy)]
pub enum User {
    Agent,
    Guest,
}

/// For each `User`, a bit for each kind of record.
#[derive(Default)]
pub struct Switches([u128; 2]);

fn bit(kind: u32) -> u128 {
    1u128.checked_shl(kind).unwrap_or(0)
}

impl Switches {
    pub fn is_on_for(&self, user: User, kind: u32) -> bool {
        self.0[user as usize] & bit(kind) != 0
    }

    pub fn kinds(&self, user: User) -> Vec<u32> {
        (0..u128::BITS).filter(|&kind| self.is_on_for(user, kind)).collect()
    }

    /// Not for API calls.
    pub fn set(
        &mut self,
        cupti: &Cupti,
        user: User,
        kind: u32,
        on: bool,
    ) -> Result<(), CuptiError> {
        let is_on = (self.0[0] | self.0[1]) & bit(kind) != 0;
        let is_needed = on || self.0[1 - user as usize] & bit(kind) != 0;
        match (is_on, is_needed) {
            (false, true) => cupti.enable(kind)?,
            (true, false) => cupti.disable(kind)?,
            _ => {}
        }
        self.0[user as usize] = self.0[user as usize] & !bit(kind) | if on { bit(kind) } else { 0 };
        Ok(())
    }

    /// For a guest, and for good. If a function is switched off while a thread is in it, CUPTI never sees that call
    /// end, and gives all the thread's later calls and work the same correlation id.
    pub fn trace_all_functions(
        &mut self,
        cupti: &Cupti,
        own: &Functions,
        api: Api,
    ) -> Result<(), CuptiError> {
        if !self.is_on_for(User::Guest, api.kind()) {
            cupti.enable(api.kind())?;
            // CUPTI 13.2 keeps a function off, once switched off, even when its whole API is enabled again.
            trace_other_functions(cupti, own, api, true)?;
            self.0[User::Guest as usize] |= bit(api.kind());
        }
        Ok(())
    }

    /// CUPTI times kernels in only one way at a time.
    pub fn stop_serializing(&mut self, cupti: &Cupti) -> Result<(), CuptiError> {
        if self.is_on_for(User::Agent, kind::SERIAL_KERNEL) {
            self.set(cupti, User::Agent, kind::SERIAL_KERNEL, false)?;
            self.set(cupti, User::Agent, kind::CONCURRENT_KERNEL, true)?;
        }
        Ok(())
    }
}

/// Switches the API's functions that the agent does not trace. Once the API as a whole has been on, it
/// must stay so: after `cuInit`, functions that are enabled one by one give no records without it.
pub fn trace_other_functions(
    cupti: &Cupti,
    own: &Functions,
    api: Api,
    on: bool,
) -> Result<(), CuptiError> {
    let ids = cupti.function_names(api).map(|(id, _)| id);
    ids.filter(|&id| !own.is_needed(api, id)).try_for_each(|id| cupti.trace_function(api, id, on))
}
