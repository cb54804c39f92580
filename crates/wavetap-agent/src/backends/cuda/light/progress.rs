//! Follows how far each stream has got, so that a hang can be put down to a few launches.

use std::time::Instant;

use foldhash::HashMap;
use wavetap_vendor::cuda_direct::{NOT_READY, PER_THREAD_STREAM};
use wavetap_wire::record::Work;

use super::known::{self, Stream};
use super::pending::{Pending, Subject, tell_progress};
use super::timing::Timed;
use super::{Engine, call, driver};
use crate::backend::{Census, STALLED_AFTER};

/// An event follows at least one launch in this many.
const MARK_EVERY: u32 = 16;

/// The launches on a stream that no event follows yet.
struct Tail {
    stream: usize,
    launches: u32,
    last_correlation: u64,
    /// When the housekeeper first found no launch after that one.
    quiet_since: Option<Instant>,
}

/// By queue.
#[derive(Default)]
pub struct Tails(HashMap<u64, Tail>);

/// Notes a launch, which an event follows already if it `is_timed`.
///
/// # Safety
/// The stream must be live.
#[inline(never)]
pub unsafe fn note_launch(engine: &Engine, stream: Stream, correlation: u64, is_timed: bool) {
    let mut state = stream.context.state();
    let new = Tail { stream: stream.handle, launches: 0, last_correlation: 0, quiet_since: None };
    let tail = state.tails.0.entry(stream.queue).or_insert(new);
    (tail.last_correlation, tail.quiet_since) = (correlation, None);
    tail.launches = if is_timed { 0 } else { tail.launches + 1 };
    if tail.launches >= MARK_EVERY {
        drop(state);
        // SAFETY: the caller's promise.
        unsafe { mark(engine, stream) };
    }
}

/// # Safety
/// The stream must be live, and not being captured.
#[inline(never)]
pub unsafe fn note_untimed_launch(engine: &Engine, handle: usize, correlation: u64) {
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(stream) = known::with(|known| known.stream(engine, handle)) {
            note_launch(engine, stream, correlation, false);
        }
    }
}

/// Has an event follow the stream's launches, if none does.
///
/// # Safety
/// The stream must be live.
pub unsafe fn mark(engine: &Engine, stream: Stream) {
    let mut state = stream.context.state();
    let tail =
        state.tails.0.get_mut(&stream.queue).filter(|tail| tail.launches > 0 && engine.may_time());
    let Some(tail) = tail else { return };
    tail.launches = 0;
    let marker = Subject::Marker(Work { correlation: tail.last_correlation, ..stream.work() });
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(timer) = stream.context.take_timer(engine, &mut state) {
            call!(cuEventRecord(timer.marker, stream.handle));
            state.pending.push_back(Pending::new(Timed { timer, slack_ns: 0 }, marker, 0));
        }
    }
}

impl Tails {
    pub fn forget(&mut self, stream: usize) {
        self.0.retain(|_, tail| tail.stream != stream);
    }

    /// Asks about streams that have gone quiet. An event here could hold up other streams, if this were the
    /// default one. A thread's own default stream is marked as the thread waits, since no other can name it.
    ///
    /// # Safety
    /// The context must be current, and none of its streams being captured.
    pub unsafe fn check(&mut self, census: Census) {
        let unfollowed = self
            .0
            .iter_mut()
            .filter(|(_, tail)| tail.launches > 0 && tail.stream != PER_THREAD_STREAM);
        for (&queue, tail) in unfollowed {
            if census == Census::Routine
                && tail.quiet_since.get_or_insert_with(Instant::now).elapsed() < STALLED_AFTER
            {
                continue;
            }
            // SAFETY: the caller's promise. A stream leaves the list before it is destroyed.
            let has_finished =
                unsafe { (driver::functions().cuStreamQuery)(tail.stream) } != NOT_READY;
            tell_progress(queue, tail.last_correlation, has_finished);
            tail.launches = if has_finished { 0 } else { tail.launches };
        }
    }
}
