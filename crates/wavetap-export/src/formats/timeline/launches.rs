//! Remembers recent calls, so that work can be given an arrow from the one that launched it.

use foldhash::HashMap;

/// Neighbouring ids share a page, which keeps the map small and its use in the cache.
const PAGE_IDS: i64 = 16;
/// Two generations are kept, of 16 MB each.
const GENERATION_PAGES: usize = 64 << 10;

#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub enum Launch {
    #[default]
    Unknown,
    Call {
        track: u32,
        start: i64,
        has_arrow: bool,
    },
    /// An arrow could not be drawn from it.
    Unusable,
    /// This much of its work has come first, and time's arrow runs the other way.
    Late(u32),
}

#[derive(Default)]
struct Generation {
    index: HashMap<(i64, i64), u32>,
    pages: Vec<[Launch; PAGE_IDS as usize]>,
}

#[derive(Default)]
pub struct Launches {
    young: Generation,
    old: Generation,
    /// Each process's highest page that has been dropped.
    forgotten: HashMap<i64, i64>,
}

impl Launches {
    #[inline]
    pub fn entry(&mut self, process: i64, correlation_id: i64) -> &mut Launch {
        let key = (process, correlation_id.div_euclid(PAGE_IDS));
        let page = self.young.index.get(&key).copied().unwrap_or_else(|| self.add_page(key));
        &mut self.young.pages[page as usize][correlation_id.rem_euclid(PAGE_IDS) as usize]
    }

    /// Whether a call that is not known may have been seen.
    pub fn may_have_forgotten(&self, process: i64, correlation_id: i64) -> bool {
        let page = correlation_id.div_euclid(PAGE_IDS);
        self.forgotten.get(&process).is_some_and(|&highest| page <= highest)
    }

    fn add_page(&mut self, key: (i64, i64)) -> u32 {
        let page = self.old.index.remove(&key).map(|page| self.old.pages[page as usize]);
        if self.young.pages.len() == GENERATION_PAGES {
            for ((process, page), _) in self.old.index.drain() {
                let highest = self.forgotten.entry(process).or_insert(page);
                *highest = page.max(*highest);
            }
            self.old.pages.clear();
            std::mem::swap(&mut self.young, &mut self.old);
        }
        let number = self.young.pages.len() as u32;
        self.young.pages.push(page.unwrap_or_default());
        self.young.index.insert(key, number);
        number
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_calls_are_remembered_and_older_ones_are_known_to_be_forgotten() {
        let (mut launches, calls) = (Launches::default(), 3 << 20);
        let call = |start| Launch::Call { track: 0, start, has_arrow: false };
        (0..calls).for_each(|id| *launches.entry(1, id) = call(id));
        let recent = calls - 1_000_000;
        assert_eq!(*launches.entry(1, recent), call(recent));
        assert_eq!(*launches.entry(2, recent), Launch::Unknown);
        assert_eq!(*launches.entry(1, 5), Launch::Unknown);
        assert!(launches.may_have_forgotten(1, 5) && !launches.may_have_forgotten(1, calls));
    }
}
