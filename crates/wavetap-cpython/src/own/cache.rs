//! The stacks that one thread has seen, by the addresses in their frames.

use super::StackId;
use crate::frames::RawStack;
use crate::{Map, deaths};

/// The cache starts again when it holds this many stacks, which take about 3 MB.
const CAPACITY: usize = 50_000;

/// Each thread keeps one for [`Interpreter::stack`](crate::Interpreter::stack). It allocates nothing
/// until the thread has Python frames.
#[derive(Default)]
pub struct ThreadCache {
    pub(super) current: RawStack,
    /// By digest, since reading a stored stack back costs a launch several cache misses.
    seen: Map<[u64; 2], Entry>,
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
    /// Forgets ids that were given out before a fork.
    #[inline(always)]
    pub(super) fn follow(&mut self, generation: u64) {
        if self.generation != generation {
            self.generation = generation;
            self.seen.clear();
        }
    }

    #[inline(always)]
    pub(super) fn find_current(&mut self) -> Option<StackId> {
        let entry = self.seen.get_mut(&self.current.digest())?;
        let total_deaths = deaths::total();
        if entry.total_deaths != total_deaths {
            if entry.nearby_deaths != nearby_deaths(&self.current) {
                return None;
            }
            entry.total_deaths = total_deaths;
        }
        Some(entry.id)
    }

    pub(super) fn remember_current(&mut self, id: StackId) {
        if self.seen.len() >= CAPACITY {
            self.seen.clear();
        }
        let total_deaths = deaths::total();
        let entry = Entry { id, total_deaths, nearby_deaths: nearby_deaths(&self.current) };
        self.seen.insert(self.current.digest(), entry);
    }
}
