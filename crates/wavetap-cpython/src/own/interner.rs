//! Gives ids to code objects and stacks by their contents, so that all threads agree on them.

use std::hash::Hash;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{CodeId, Definition, Frame, Stack, StackId};
use crate::code::{Code, Instructions};
use crate::frames::RawStack;
use crate::{Map, deaths};

/// A table starts again when its contents take this many bytes.
const TABLE_BYTES: usize = 8 << 20;
const MOST_ADDRESSES: usize = 1 << 14;

#[derive(Default)]
pub struct Interner {
    by_address: Map<u64, KnownCode>,
    codes: Ids<Code>,
    stacks: Ids<Stack>,
}

#[derive(Clone, Copy)]
struct KnownCode {
    id: CodeId,
    instructions: Instructions,
    nearby_deaths: u32,
}

impl Interner {
    #[cold]
    pub fn intern(
        &mut self,
        raw: &RawStack,
        mut read_code: impl FnMut(u64) -> Option<(Code, Instructions)>,
        define: &mut dyn FnMut(Definition),
    ) -> Option<StackId> {
        let (frames, gap_after) = raw.resolve(|frame| {
            let known = self.code_at(frame.code(), &mut read_code, define)?;
            Some(known.instructions.offset(frame)?.map(|offset| Frame { code: known.id, offset }))
        })?;
        if frames.is_empty() {
            return Some(StackId::NONE);
        }
        let weight = 96 + frames.capacity() * size_of::<Frame>();
        let define = |id, stack| define(Definition::Stack(StackId(id), stack));
        self.stacks.id(Stack { frames, gap_after }, weight, define).map(StackId)
    }

    pub fn forget_addresses(&mut self) {
        self.by_address.clear();
    }

    fn code_at(
        &mut self,
        address: u64,
        read_code: &mut impl FnMut(u64) -> Option<(Code, Instructions)>,
        define: &mut dyn FnMut(Definition),
    ) -> Option<KnownCode> {
        let nearby_deaths = deaths::near(address);
        if let Some(&known) = self.by_address.get(&address)
            && known.nearby_deaths == nearby_deaths
        {
            return Some(known);
        }
        let (code, instructions) = read_code(address)?;
        let weight = code.weight();
        let id = self.codes.id(code, weight, |id, code| define(Definition::Code(CodeId(id), code)));
        let known = KnownCode { id: CodeId(id?), instructions, nearby_deaths };
        if self.by_address.len() >= MOST_ADDRESSES {
            self.forget_addresses();
        }
        self.by_address.insert(address, known);
        Some(known)
    }
}

struct Ids<T> {
    known: Map<T, u32>,
    bytes: usize,
    last: u32,
}

impl<T> Default for Ids<T> {
    fn default() -> Self {
        Self { known: Map::default(), bytes: 0, last: 0 }
    }
}

impl<T: Clone + Eq + Hash> Ids<T> {
    /// Gives `None` once the ids have run out.
    fn id(&mut self, value: T, bytes: usize, define: impl FnOnce(u32, T)) -> Option<u32> {
        if let Some(&id) = self.known.get(&value) {
            return Some(id);
        }
        if self.bytes >= TABLE_BYTES {
            self.known.clear();
            self.bytes = 0;
        }
        self.last = self.last.checked_add(1)?;
        define(self.last, value.clone());
        self.known.insert(value, self.last);
        self.bytes += bytes;
        Some(self.last)
    }
}

/// An interner that a fork's child can replace, even if a thread that it did not inherit holds the lock.
pub struct SharedInterner {
    current: AtomicPtr<Mutex<Interner>>,
    generation: AtomicU64,
}

impl SharedInterner {
    pub fn new() -> Self {
        Self { current: AtomicPtr::new(Box::into_raw(Box::default())), generation: 0.into() }
    }

    pub fn lock(&self) -> MutexGuard<'_, Interner> {
        // SAFETY: the pointer is always from a box that is never freed.
        let interner = unsafe { &*self.current.load(Ordering::Acquire) };
        interner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The old one is leaked, since it may be half way through a change.
    pub fn abandon(&self) {
        self.current.store(Box::into_raw(Box::default()), Ordering::Release);
        self.generation.fetch_add(1, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }
}
