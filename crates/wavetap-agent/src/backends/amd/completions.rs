//! Keeps HIP 6 out of a race that it enters only when it is traced.
//!
//! As a batch of commands completes, HIP's handler asks whether kernels are traced. If so, it reads the
//! commands' signals with no lock, while the launching thread may be reusing them, and can hang or crash.
//! That look serves only tools that hold signals back, and HIP 7.2.4 no longer has it. So the agent
//! answers no to the first question of each handler.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Listener;
use super::hip::{self, Runtime};
use crate::wrapping;

/// `hsa_amd_signal_handler`. It is called again for as long as it gives true.
type Handler = unsafe extern "C" fn(i64, usize) -> bool;

static ORIGINAL: AtomicUsize = AtomicUsize::new(0);

thread_local!(static HAS_YET_TO_ASK: Cell<bool> = const { Cell::new(false) });

pub const LISTENER: Listener = Listener {
    function: "hsa_amd_signal_async_handler",
    replacement: register as _,
    original: &ORIGINAL,
};

fn has_race(runtime: &Runtime) -> bool {
    runtime.major == Some(6)
}

/// Whether the question that the runtime is asking now is the one that leads into the race.
pub fn is_racing(runtime: &Runtime) -> bool {
    has_race(runtime) && HAS_YET_TO_ASK.replace(false)
}

unsafe extern "C" fn register(
    signal: usize,
    condition: usize,
    value: usize,
    handler: Option<Handler>,
    argument: usize,
) -> u32 {
    let register = |handler: Option<Handler>, argument: usize| {
        let arguments = [signal, condition, value, handler.map_or(0, |it| it as usize), argument];
        // SAFETY: the arguments are the caller's, or a handler and the argument that it expects.
        unsafe { wrapping::invoke(ORIGINAL.load(Relaxed), arguments) }.unwrap_or(1) as u32
    };
    let Some(theirs) = handler.filter(|_| hip::runtimes().any(has_race)) else {
        return register(handler, argument);
    };
    let theirs = Box::into_raw(Box::new((theirs, argument)));
    let status = register(Some(handle), theirs as usize);
    if status != 0 {
        // SAFETY: the runtime did not take it.
        drop(unsafe { Box::from_raw(theirs) });
    }
    status
}

unsafe extern "C" fn handle(value: i64, theirs: usize) -> bool {
    let theirs = theirs as *mut (Handler, usize);
    HAS_YET_TO_ASK.set(true);
    // SAFETY: `register` made the box, and it is freed only once the runtime has no more use for it.
    unsafe {
        let (handler, argument) = *theirs;
        let goes_on = handler(value, argument);
        HAS_YET_TO_ASK.set(false);
        if !goes_on {
            drop(Box::from_raw(theirs));
        }
        goes_on
    }
}
