//! Lists that share their beginnings, such as stacks, each known by one number.

use std::hash::Hash;

use foldhash::HashMap;

/// A program that numbers its ranges has no end of stacks.
const MOST_PATHS: usize = 500_000;

/// A list in some trie. By default, the empty one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Path(pub u32);

impl Path {
    pub const EMPTY: Self = Self(0);
}

pub struct Trie<T> {
    items: Vec<T>,
    index_of: HashMap<T, u32>,
    /// For each path but the empty one: the path without its last item, and that item.
    links: Vec<(Path, u32)>,
    longer: HashMap<(Path, u32), Path>,
    /// Some path lacks items that there was no room for.
    pub has_overflowed: bool,
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        let (items, index_of, links, longer) = Default::default();
        Self { items, index_of, links, longer, has_overflowed: false }
    }
}

impl<T: Clone + Eq + Hash> Trie<T> {
    /// `path` with `item` added or, if there is no room for that, `path` itself.
    pub fn push(&mut self, path: Path, item: T) -> Path {
        let index = self.index_of.get(&item).copied();
        if let Some(&known) = index.and_then(|index| self.longer.get(&(path, index))) {
            return known;
        }
        if self.links.len() == MOST_PATHS {
            self.has_overflowed = true;
            return path;
        }
        let index = index.unwrap_or_else(|| {
            self.index_of.insert(item.clone(), self.items.len() as u32);
            self.items.push(item);
            self.items.len() as u32 - 1
        });
        self.links.push((path, index));
        self.longer.insert((path, index), Path(self.links.len() as u32));
        Path(self.links.len() as u32)
    }

    pub fn add(&mut self, items: impl IntoIterator<Item = T>) -> Path {
        items.into_iter().fold(Path::EMPTY, |path, item| self.push(path, item))
    }

    /// The last item, and the path before it.
    pub fn split_last(&self, path: Path) -> Option<(&T, Path)> {
        let (before, index) = self.links[path.0.checked_sub(1)? as usize];
        Some((&self.items[index as usize], before))
    }

    /// From the last item to the first, each with the path before it.
    pub fn backwards(&self, path: Path) -> impl Iterator<Item = (&T, Path)> {
        std::iter::successors(self.split_last(path), |&(_, before)| self.split_last(before))
    }

    pub fn list(&self, path: Path) -> Vec<&T> {
        let mut items = Vec::from_iter(self.backwards(path).map(|(item, _)| item));
        items.reverse();
        items
    }

    /// Each distinct item.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// Every path, each after the shorter ones that it begins with.
    pub fn paths(&self) -> impl DoubleEndedIterator<Item = Path> + use<T> {
        (0..=self.links.len() as u32).map(Path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_trie_keeps_its_paths_and_cuts_new_ones_short() {
        let mut trie = Trie::default();
        let first = trie.add([0, 1]);
        (2..MOST_PATHS).for_each(|item| _ = trie.add([0, item]));
        assert_eq!((trie.add([0, 1]), trie.has_overflowed), (first, false));
        let late = trie.add([0, 1, 2]);
        assert_eq!((trie.list(late), trie.has_overflowed), (vec![&0, &1], true));
    }
}
