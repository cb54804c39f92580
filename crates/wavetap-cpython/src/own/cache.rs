//! The stacks that one thread has seen, by the addresses in their frames.

use super::StackId;
use crate::frames::{Digest, RawStack};
use crate::{Map, deaths};

/// The cache starts again when it holds this many stacks, which take about 3 MB.
const CAPACITY: usize = 50_000;

/// Each thread keeps one for [`Interpreter::stack`](crate::Interpreter::stack). It allocates nothing
/// until the thread has Python frames.
#[derive(Default)]
pub struct ThreadCache {
    pub(super) current: RawStack,
    /// By digest, since reading a stored stack back costs a launch several cache misses.
    seen: Map<Digest, Entry>,
    generation: u64,
}

struct Entry {
    id: StackId,
    /// While no code object at all has died, the frames need not be looked at one by one.
    total_deaths: u64,
    /// Counts only grow, so their sum is the same only if each one is.
    nearby_deaths: u64,
}

fn nearby_deaths(stack: &RawStack) -> u64 {
    stack.frames.iter().map(|frame| u64::from(deaths::near(frame.code()))).sum()
}

impl ThreadCache {
    /// The stack's id, if nothing has happened that could have made it wrong.
    #[inline(always)]
    pub(super) fn find_quickly(&self, digest: &Digest, generation: u64) -> Option<StackId> {
        let entry = self.seen.get(digest).filter(|_| self.generation == generation)?;
        (entry.total_deaths == deaths::total()).then_some(entry.id)
    }

    /// Forgets ids that were given out before a fork.
    pub(super) fn follow(&mut self, generation: u64) {
        if self.generation != generation {
            self.generation = generation;
            self.seen.clear();
        }
    }

    pub(super) fn find_current(&mut self, digest: &Digest) -> Option<StackId> {
        let entry = self.seen.get_mut(digest)?;
        let total_deaths = deaths::total();
        if entry.total_deaths != total_deaths {
            if entry.nearby_deaths != nearby_deaths(&self.current) {
                return None;
            }
            entry.total_deaths = total_deaths;
        }
        Some(entry.id)
    }

    pub(super) fn remember_current(&mut self, digest: Digest, id: StackId) {
        if self.seen.len() >= CAPACITY {
            self.seen.clear();
        }
        let total_deaths = deaths::total();
        let entry = Entry { id, total_deaths, nearby_deaths: nearby_deaths(&self.current) };
        self.seen.insert(digest, entry);
    }
}
