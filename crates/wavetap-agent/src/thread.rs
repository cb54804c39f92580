//! Each thread's state, from its first record to its end.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;

use wavetap_cpython::ThreadCache;
use wavetap_wire::Table;
use wavetap_wire::record::{Body, CallBegins};

use crate::ranges::Ranges;
use crate::relaunches::Relaunches;
use crate::ring::Ring;
use crate::{guard, link, python};

/// Under `--operators`, it is run when a thread that has Python frames calls a GPU's runtime.
pub static ON_CALL_FROM_PYTHON: OnceLock<fn()> = OnceLock::new();

pub struct Thread {
    pub ring: Ring,
    pub ranges: Ranges,
    pub relaunches: Relaunches,
    python: ThreadCache,
    /// That of its last call.
    python_stack: u32,
}

impl Thread {
    /// Lets the collector note the ranges and the Python stack around a call that began at `stamp`. It then need
    /// not remember the ranges that surrounded no call.
    #[inline(always)]
    pub fn note_call(&mut self, stamp: u64) {
        let stack = python::stack(self.ring.link, &mut self.python);
        if stack != 0 && self.ring.link.settings.operators.is_some() {
            ON_CALL_FROM_PYTHON.get().inspect(|nudge| nudge());
        }
        if std::mem::take(&mut self.ranges.changed_since_call) | (stack != self.python_stack) {
            self.python_stack = stack;
            self.ring.send_essential(&CallBegins { stamp, python_stack: stack.into() }, &[]);
        }
    }
}

/// In `THREAD` while the thread's state is borrowed, as a signal handler may find it.
const BUSY: *mut Thread = ptr::without_provenance_mut(1);

// With no destructor, this stays usable from the program's own thread-local and static destructors.
thread_local!(static THREAD: Cell<*mut Thread> = const { Cell::new(ptr::null_mut()) });

/// Runs `action` on this thread's state. If that cannot be, a row of `loses` is counted as dropped.
#[inline(always)]
pub fn with<R>(loses: Option<Table>, action: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    // SAFETY: the cell lasts as long as the thread, and the reference does not leave this function.
    let slot = unsafe { &*THREAD.with(ptr::from_ref) };
    let mut thread = slot.replace(BUSY);
    // SAFETY: any pointer above `BUSY` is this thread's own box, and `BUSY` bars a second borrow.
    if thread <= BUSY || !unsafe { &*thread }.ring.link.is_usable() {
        let Some(connected) = guard::guarded(|| connect(thread, loses)).flatten() else {
            slot.set(thread);
            return None;
        };
        thread = connected;
    }
    // SAFETY: as above.
    let result = guard::guarded(|| action(unsafe { &mut *thread }));
    slot.set(thread);
    result
}

/// Like `with`, but leaves alone a thread that has recorded nothing yet.
#[inline(always)]
pub fn if_started(action: impl FnOnce(&mut Thread)) {
    if THREAD.get() > BUSY {
        with(None, action);
    }
}

/// `Ring::send`, on this thread's ring. The next two are likewise.
#[inline(always)]
pub fn send<B: Body>(table: Option<Table>, body: &B, tail: &[u8]) {
    with(table, |thread| thread.ring.send(table, body, tail));
}

pub fn send_essential<B: Body>(body: &B, tail: &[u8]) {
    with(None, |thread| thread.ring.send_essential(body, tail));
}

pub fn send_patiently<B: Body>(body: &B, tail: &[u8]) {
    with(None, |thread| thread.ring.send_patiently(body, tail));
}

#[cold]
fn connect(thread: *mut Thread, loses: Option<Table>) -> Option<*mut Thread> {
    if thread == BUSY {
        link::existing()?.count_dropped(loses?);
        return None;
    }
    let ring = Ring::open(link::get()?);
    // SAFETY: the pointer is null or this thread's own box, which nothing else is borrowing.
    if let Some(forked) = unsafe { thread.as_mut() } {
        (forked.ring, forked.python, forked.python_stack) = (ring, ThreadCache::default(), 0);
        forked.relaunches = Relaunches::default();
        forked.ranges.forget_recorded();
        return Some(thread);
    }
    set_end_rounds(END_ROUNDS);
    let (ranges, relaunches, python) = Default::default();
    Some(Box::into_raw(Box::new(Thread { ring, ranges, relaunches, python, python_stack: 0 })))
}

/// An ending thread runs key destructors for up to four rounds. Ours waits for the third, since the
/// program's may still be closing ranges.
const END_ROUNDS: usize = 3;

fn set_end_rounds(rounds: usize) {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is a valid place for the answer.
        (unsafe { libc::pthread_key_create(&mut key, Some(end_thread)) } == 0).then_some(key)
    });
    if let Some(key) = *key {
        // SAFETY: the key is ours, and its value is only ever read as a number.
        unsafe { libc::pthread_setspecific(key, ptr::without_provenance(rounds)) };
    }
}

extern "C" fn end_thread(rounds: *mut c_void) {
    if rounds.addr() > 1 {
        return set_end_rounds(rounds.addr() - 1);
    }
    let thread = THREAD.replace(ptr::null_mut());
    if thread > BUSY {
        // SAFETY: the pointer came from `Box::into_raw`, and has just been taken from its only home.
        let Thread { ring, .. } = *unsafe { Box::from_raw(thread) };
        guard::guarded(|| ring.close());
    }
}
