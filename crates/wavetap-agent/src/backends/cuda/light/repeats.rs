//! The short path, for a launch or a copy that is like an earlier one and is not timed. Most are.

use std::sync::atomic::Ordering::Relaxed;

use wavetap_vendor::cuda_direct::PER_THREAD_STREAM;
use wavetap_wire::Table;
use wavetap_wire::record::Relaunch;

use super::launches::Calling;
use super::{ENGINE, ask, known, progress};
use crate::hooks::{Arguments, Hook, Memo, Next};
use crate::relaunches::Key;
use crate::{guard, thread};

/// What tells apart the work that one function issues to one stream.
pub type Description = [u64; 4];

#[inline(always)]
pub fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// Why a launch is described in full.
#[derive(Clone, Copy)]
pub enum Unusual {
    /// Some stream is being captured, so that every launch is.
    MayBeCaptured,
    /// It is to be remembered by this.
    New(Key),
    /// It is to be timed, with this weight.
    Drawn(f32),
}

impl Calling<'_> {
    /// Has the call made and recorded, or else leaves that to its caller. Kernels and copies share one copy of this code, which so
    /// stays in the processor's caches. An error also says whether the launch is of a kernel that follows a copy.
    #[inline(never)]
    pub fn repeat(
        &self,
        table: Table,
        stream: usize,
        &[a, b, c, d]: &Description,
    ) -> Result<Next, (Unusual, bool)> {
        let (stream, is_copy) = (self.stream_handle(stream), table == Table::Copies);
        // SAFETY: it has no preconditions.
        let current = || unsafe { ask!(cuCtxGetCurrent(_)) };
        // A default stream is that of the current context.
        let context = (stream <= PER_THREAD_STREAM).then(current).flatten().unwrap_or(0);
        let follows_copy = self.engine.handovers.note(stream, context, is_copy);
        if self.engine.captures.load(Relaxed) > 0 {
            return Err((Unusual::MayBeCaptured, follows_copy));
        }
        let function = pair(known::generation(), self.hook.index.into());
        let key = [a, b, c, d, stream as u64, context as u64, function];
        let found = thread::with(None, |thread| {
            // Python's frames are quicker to read now than once the driver's code has run.
            thread.note_call(self.start);
            thread.relaunches.find(&key)
        });
        let (slot, group) = found.flatten().ok_or((Unusual::New(key), follows_copy))?;
        match group.draw(self.engine.light) {
            None => {
                Ok(Next::CallThen(finish, [self.start, stream as u64, pair(slot, is_copy.into())]))
            }
            Some(weight) => Err((Unusual::Drawn(weight), follows_copy)),
        }
    }
}

fn finish(
    hook: &Hook,
    arguments: &Arguments,
    &[start, stream, slot_and_is_copy]: &Memo,
    status: i32,
) {
    let Some(engine) = ENGINE.get() else { return };
    let calling = Calling { engine, hook, arguments, default_stream: stream as usize, start };
    if status != 0 {
        calling.no_work(status);
        return;
    }
    let (slot, correlation) = (u64::from(slot_and_is_copy as u32), calling.next_correlation());
    let table = Some(if slot == slot_and_is_copy { Table::Kernels } else { Table::Copies });
    let is_sent = thread::with(
        table,
        #[inline(always)]
        |thread| {
            let ticks = thread.ring.clock.now().saturating_sub(start);
            thread.ring.send(table, &Relaunch { start, correlation, ticks, slot }, &[])
        },
    );
    if is_sent != Some(true) && engine.shown[usize::from(hook.index)] {
        engine.link.count_dropped(Table::ApiCalls);
    }
    if engine.watches_queues {
        // SAFETY: the driver has just accepted work for the stream.
        guard::guarded(|| unsafe {
            progress::note_untimed_launch(engine, stream as usize, correlation)
        });
    }
}
