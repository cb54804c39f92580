//! The short path, for a launch or a copy that is like an earlier one and is not timed. Most are.

use std::sync::atomic::Ordering::Relaxed;

use wavetap_vendor::cuda_direct::PER_THREAD_STREAM;
use wavetap_wire::Table;
use wavetap_wire::record::Relaunch;

use super::launches::Calling;
use super::{ask, known};
use crate::relaunches::Key;
use crate::thread;

/// What tells apart the work that one function issues to one stream.
pub type Description = [u64; 4];

#[inline(always)]
pub fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// Why a launch is described in full.
#[derive(Clone, Copy)]
pub enum Unusual {
    /// Streams are being captured or watched, so that every launch is.
    Watched,
    /// It is to be remembered by this.
    New(Key),
    /// It is to be timed, with this weight.
    Drawn(f32),
}

impl Calling<'_> {
    /// Makes the call and records it, or else does nothing. Kernels and copies share one copy of this code, which so
    /// stays in the processor's caches. An error also says whether the launch is of a kernel that follows a copy.
    ///
    /// # Safety
    /// Here and below, the arguments must be those of a call of the hook's function.
    #[inline(never)]
    pub unsafe fn repeat(
        &self,
        table: Table,
        stream: usize,
        work: &Description,
    ) -> Result<i32, (Unusual, bool)> {
        // SAFETY: it has no preconditions.
        let current = || unsafe { ask!(cuCtxGetCurrent(_)) };
        // A default stream is that of the current context.
        let context = (stream <= PER_THREAD_STREAM).then(current).flatten().unwrap_or(0);
        let follows_copy = self
            .engine
            .handovers
            .note(self.stream_handle(stream) ^ context, table == Table::Copies);
        let key = self.key(stream, context, work).ok_or((Unusual::Watched, follows_copy))?;
        let found = thread::with(None, |thread| thread.relaunches.find(&key)).flatten();
        let (slot, group) = found.ok_or((Unusual::New(key), follows_copy))?;
        match group.draw(self.engine.light) {
            // SAFETY: the caller's promise.
            None => Ok(unsafe { self.relaunch(table, slot) }),
            Some(weight) => Err((Unusual::Drawn(weight), follows_copy)),
        }
    }

    /// `None` if more is to be done for a launch than to record it.
    #[inline(always)]
    fn key(&self, stream: usize, context: usize, &[a, b, c, d]: &Description) -> Option<Key> {
        (!self.engine.watches_queues && self.engine.captures.load(Relaxed) == 0).then_some(())?;
        let function = pair(known::generation(), self.hook.index.into());
        Some([a, b, c, d, stream as u64, context as u64, function])
    }

    #[inline(always)]
    unsafe fn relaunch(&self, table: Table, slot: u32) -> i32 {
        // SAFETY: the caller's promise.
        let status = unsafe { self.hook.call(self.arguments) };
        if status != 0 {
            return self.no_work(status);
        }
        let (start, correlation) = (self.start, self.next_correlation());
        let is_sent = thread::with(Some(table), |thread| {
            let ticks = thread.ring.clock.now().saturating_sub(start);
            thread.note_call(start);
            thread.ring.send(
                Some(table),
                &Relaunch { start, correlation, ticks, slot: slot.into() },
                &[],
            )
        });
        if is_sent != Some(true) && self.engine.shown[usize::from(self.hook.index)] {
            self.engine.link.count_dropped(Table::ApiCalls);
        }
        0
    }
}
