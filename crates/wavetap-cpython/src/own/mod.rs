//! The calling thread's own stack.
//!
//! A thread's frames cannot change while it is in here, and they keep their code objects alive, whichever
//! thread holds the GIL. That is why they can be read in place. It relies on Python's rule that a thread
//! state is run only by the thread that it belongs to.

mod cache;
mod checks;
mod definition;
mod interner;
mod library;
mod memory;
mod tid;

use std::sync::atomic::{AtomicU8, Ordering, fence};

pub use cache::ThreadCache;
pub use checks::Doubt;
pub use definition::{CodeId, Definition, Frame, Stack, StackId};
use interner::SharedInterner;
use library::Library;
use memory::{CarefulMemory, DirectMemory};

use crate::deaths::{self, Watch};
use crate::frames;
use crate::layout::{TYPE_DESTRUCTOR, Version};
use crate::memory::Memory;
use crate::sampler::Target;

pub enum Search {
    /// No CPython is loaded. Look again if the program loads a library.
    Absent,
    Doubt(Doubt),
    Found(Interpreter),
}

/// How much of the layout has been checked against a running thread. The stage only ever rises.
mod stage {
    pub const UNCHECKED: u8 = 0;
    pub const THREAD_CHECKED: u8 = 1;
    pub const FRAMES_CHECKED: u8 = 2;
    pub const DOUBTED: u8 = 3;
}

/// The process's CPython. Keep one, and share it between threads.
pub struct Interpreter {
    library: Library,
    version: Version,
    watch: Watch,
    stage: AtomicU8,
    interner: SharedInterner,
}

impl Interpreter {
    /// Python need only be loaded: it may be initialised later. This takes the dynamic loader's lock, and
    /// may change `errno`. If it finds an interpreter, the library that called it must never be unloaded.
    pub fn find() -> Search {
        let Some(library) = Library::find() else {
            return Search::Absent;
        };
        let version = match checks::check_build(&library) {
            Ok(version) => version,
            Err(doubt) => return Search::Doubt(doubt),
        };
        // SAFETY: the checks found the code type to be laid out as expected, and `Library` keeps it loaded.
        let watch = unsafe { Watch::start(library.code_type + TYPE_DESTRUCTOR) };
        let stage = AtomicU8::new(stage::UNCHECKED);
        Search::Found(Self { library, version, watch, stage, interner: SharedInterner::new() })
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// What a [`Sampler`](crate::Sampler) needs. It also holds for the child of a fork.
    pub fn target(&self) -> Target {
        Target {
            version: self.version,
            runtime: self.library.runtime,
            code_type: self.library.code_type,
            death_counts: deaths::counts_address(),
            destructor: self.watch.wrapper,
            tid_in_pthread: tid::offset_in_pthread(),
        }
    }

    /// Call this in the child of a fork, before it starts a thread. Ids start again from 1, and are defined anew.
    pub fn reset_after_fork(&self) {
        self.interner.abandon();
    }

    /// What [`Self::stack`] would give, if that takes no lock, allocation or system call. This is on the path of
    /// every launch, where each cache line that it touches counts.
    pub fn known_stack(&self, cache: &ThreadCache) -> Option<StackId> {
        let Some(thread) = self.library.own_thread_state() else { return Some(StackId::NONE) };
        (self.stage.load(Ordering::Relaxed) == stage::FRAMES_CHECKED).then_some(())?;
        let Some(frame) = self.innermost_frame(thread) else { return Some(StackId::NONE) };
        // SAFETY: the layout has been checked, and only this thread's frames are read.
        let mut memory = unsafe { DirectMemory::new() };
        let digest = frames::digest(&mut memory, &self.version.layout().frame, frame)?;
        cache.find_quickly(&digest, self.interner.generation()).filter(|_| self.watch.is_counting())
    }

    /// The calling thread's stack, or [`StackId::NONE`] if it has no Python frames.
    ///
    /// `define` is told of what is new, under a lock, so that no thread gets an id before its definition has
    /// been sent. Neither `define` nor a signal handler may call this function while it runs.
    pub fn stack(&self, cache: &mut ThreadCache, mut define: impl FnMut(Definition)) -> StackId {
        let known = self.known_stack(cache);
        known.or_else(|| self.try_stack(cache, &mut define)).unwrap_or(StackId::NONE)
    }

    fn try_stack(
        &self,
        cache: &mut ThreadCache,
        define: &mut dyn FnMut(Definition),
    ) -> Option<StackId> {
        let thread = self.library.own_thread_state()?;
        if self.stage.load(Ordering::Relaxed) != stage::FRAMES_CHECKED {
            self.check_running(thread, define)?;
        }
        let frame = self.innermost_frame(thread)?;
        // SAFETY: the layout has been checked, and only this thread's frames and their code are read.
        let mut memory = unsafe { DirectMemory::new() };
        let digest = frames::digest(&mut memory, &self.version.layout().frame, frame)?;
        cache.current.walk(&mut memory, &self.version.layout().frame, frame)?;

        let is_counting = self.watch.is_counting();
        cache.follow(self.interner.generation());
        if is_counting && let Some(id) = cache.find_current(&digest) {
            return Some(id);
        }
        let mut interner = self.interner.lock();
        if !is_counting {
            interner.forget_addresses();
        }
        let read_code = |address| {
            let layout = self.version.layout();
            self.is_alive(thread).then_some(())?;
            let code = crate::Code::read(&mut memory, layout, self.library.code_type, address);
            // The last step of shutting down frees names even if they are in use.
            code.filter(|_| self.is_alive(thread))
        };
        let id = interner.intern(&cache.current, read_code, define)?;
        drop(interner);
        cache.remember_current(digest, id);
        Some(id)
    }

    /// Shutting down frees the other threads' states under them, just after it sets `finalizing`, but leaves
    /// their frames. So a pointer from the state is followed only if the state was alive after it was read.
    #[inline(always)]
    fn innermost_frame(&self, thread: u64) -> Option<u64> {
        let layout = &self.version.layout().thread;
        // SAFETY: this is the thread's own state, and its layout has been checked.
        let mut memory = unsafe { DirectMemory::new() };
        self.is_alive(thread).then_some(())?;
        let holder = frames::holder(&mut memory, layout, thread)?;
        self.is_alive(thread).then_some(())?;
        let frame = memory.word(holder, layout.innermost_frame)?;
        (frame != 0 && self.is_alive(thread)).then_some(frame)
    }

    #[inline(always)]
    fn is_alive(&self, thread: u64) -> bool {
        fence(Ordering::Acquire);
        let finalizing = self.library.runtime_word(self.version.layout().runtime.finalizing);
        finalizing == 0 || finalizing == thread
    }

    /// Makes the checks that need a running thread, and gives `Some` once its frames may be read in place.
    #[cold]
    fn check_running(&self, thread: u64, define: &mut dyn FnMut(Definition)) -> Option<()> {
        let mut pass = |next, check: &dyn Fn(&mut CarefulMemory) -> Result<(), Doubt>| {
            if self.stage.load(Ordering::Relaxed) >= next {
                return Some(());
            }
            // With no descriptor to spare, the check is left for the next call.
            let outcome = check(&mut CarefulMemory::open().ok()?);
            self.is_alive(thread).then_some(())?;
            let reached = if outcome.is_ok() { next } else { stage::DOUBTED };
            let before = self.stage.fetch_max(reached, Ordering::Relaxed);
            if let Err(doubt) = outcome
                && before != stage::DOUBTED
            {
                define(Definition::Doubt(doubt));
            }
            Some(())
        };
        let is_trusted = || (self.stage.load(Ordering::Relaxed) != stage::DOUBTED).then_some(());

        self.is_alive(thread).then_some(())?;
        pass(stage::THREAD_CHECKED, &|memory| {
            checks::check_thread(memory, &self.library, self.version, thread)
        })?;
        is_trusted()?;
        let frame = self.innermost_frame(thread)?;
        pass(stage::FRAMES_CHECKED, &|memory| {
            checks::check_frames(memory, &self.library, self.version, frame)
        })?;
        is_trusted()
    }
}
