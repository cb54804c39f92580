//! A table of stacks, such as `python_frames`, with each distinct stack kept once.

use std::hash::Hash;

use foldhash::HashMap;

use crate::trie::{Path, Trie};

/// Ids count upwards, so a list for each stretch of them takes 4 bytes for a stack.
const STRETCH: i64 = 256;

pub struct StackTable<T> {
    pub trie: Trie<T>,
    /// By process and stretch of ids.
    paths: HashMap<(i64, i64), Box<[Path; STRETCH as usize]>>,
    /// The process and id of the stack whose rows are being read, and those with their positions.
    reading: ((i64, i64), Vec<(i64, T)>),
}

impl<T> Default for StackTable<T> {
    fn default() -> Self {
        Self { trie: Trie::default(), paths: HashMap::default(), reading: Default::default() }
    }
}

impl<T: Clone + Eq + Hash> StackTable<T> {
    /// A stack's rows must be together. Call `finish_stack` after the last.
    pub fn add_row(&mut self, process: i64, id: i64, position: i64, item: T) {
        if self.reading.0 != (process, id) {
            self.finish_stack();
            self.reading.0 = (process, id);
        }
        self.reading.1.push((position, item));
    }

    pub fn finish_stack(&mut self) {
        let ((process, id), rows) = &mut self.reading;
        if rows.is_empty() {
            return;
        }
        rows.sort_by_key(|(position, _)| *position);
        let stretch = self.paths.entry((*process, id.div_euclid(STRETCH)));
        let stretch = stretch.or_insert_with(|| Box::new([Path::EMPTY; STRETCH as usize]));
        stretch[id.rem_euclid(STRETCH) as usize] = self.trie.add(rows.drain(..).map(|row| row.1));
    }

    /// Empty for an id that is null or unknown.
    pub fn path(&self, process: i64, id: Option<i64>) -> Path {
        let find = |id: i64| {
            let stretch = self.paths.get(&(process, id.div_euclid(STRETCH)))?;
            Some(stretch[id.rem_euclid(STRETCH) as usize])
        };
        id.and_then(find).unwrap_or_default()
    }

    /// Each stack, with its process.
    pub fn all(&self) -> impl Iterator<Item = (i64, Path)> {
        let stretches = self.paths.iter();
        let all = stretches.flat_map(|(key, paths)| paths.iter().map(|&path| (key.0, path)));
        all.filter(|(_, path)| *path != Path::EMPTY)
    }
}
