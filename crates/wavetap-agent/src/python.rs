//! The Python stack of a thread that is calling a GPU's runtime.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use wavetap_cpython::{Definition as Python, Doubt, Interpreter, Search, StackId, ThreadCache};
use wavetap_wire::definition::Definition;

use crate::backend::Watcher;
use crate::guard;
use crate::link::{self, Link};

pub const WATCHER: Watcher = Watcher {
    hook: |library| _ = MAY_HAVE_LOADED.fetch_or(library.is_named("libpython"), Relaxed),
    check: || {},
};

/// Stacks share the log with kernels' names, which must have room.
const MOST_DEFINED_BYTES: usize = 24 << 20;

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();
static MAY_HAVE_LOADED: AtomicBool = AtomicBool::new(true);
/// The process whose collector has been told of the interpreter.
static ANNOUNCED_IN: AtomicU32 = AtomicU32::new(0);
static DEFINED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// `None` if there is none, or its stacks are not to be read.
#[inline(always)]
pub fn interpreter(link: &Link) -> Option<&'static Interpreter> {
    if ANNOUNCED_IN.load(Relaxed) == link.pid {
        return INTERPRETER.get();
    }
    let may_exist = MAY_HAVE_LOADED.load(Relaxed) || INTERPRETER.get().is_some();
    (link.settings.stacks && may_exist).then(|| guard::keeping_errno(|| announce(link)))?
}

#[cold]
fn announce(link: &Link) -> Option<&'static Interpreter> {
    // A thread that finds another at it goes without a stack, since it may hold a lock of the loader's.
    static IS_BUSY_IN: AtomicU32 = AtomicU32::new(0);
    if IS_BUSY_IN.swap(link.pid, Relaxed) == link.pid {
        return None;
    }
    if let Some(inherited) = INTERPRETER.get().filter(|_| ANNOUNCED_IN.load(Relaxed) != link.pid) {
        inherited.reset_after_fork();
        DEFINED_BYTES.store(0, Relaxed);
    } else if MAY_HAVE_LOADED.swap(false, Relaxed) {
        match Interpreter::find() {
            Search::Found(interpreter) => _ = INTERPRETER.set(interpreter),
            Search::Doubt(doubt) => go_without(&doubt),
            Search::Absent => {}
        }
    }
    let found = INTERPRETER.get().inspect(|interpreter| {
        link::define_for_this_process(Definition::Interpreter(interpreter.target()));
        ANNOUNCED_IN.store(link.pid, std::sync::atomic::Ordering::SeqCst);
    });
    IS_BUSY_IN.store(0, Relaxed);
    found
}

fn go_without(doubt: &Doubt) {
    link::warn(&format!("Python stacks were not recorded: {doubt}."));
}

/// The calling thread's, or 0 if it has none.
#[inline(always)]
pub fn stack(link: &Link, cache: &mut ThreadCache) -> u32 {
    match interpreter(link) {
        Some(interpreter) if DEFINED_BYTES.load(Relaxed) < MOST_DEFINED_BYTES => {
            interpreter.known_stack(cache).unwrap_or_else(|| new_stack(interpreter, cache)).0
        }
        _ => 0,
    }
}

#[cold]
fn new_stack(interpreter: &Interpreter, cache: &mut ThreadCache) -> StackId {
    guard::keeping_errno(|| interpreter.stack(cache, define))
}

#[cold]
fn define(definition: Python) {
    if let Python::Doubt(doubt) = &definition {
        return go_without(doubt);
    }
    let bytes = link::define_for_this_process(Definition::Python(definition));
    if DEFINED_BYTES.fetch_add(bytes, Relaxed) + bytes >= MOST_DEFINED_BYTES {
        link::warn(
            "The program used more than 24 MB of distinct Python functions and stacks, so later work has no stack.",
        );
    }
}
