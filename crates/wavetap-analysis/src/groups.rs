//! Totals by name, in bounded memory.

use foldhash::HashMap;
use wavetap_store::column::Texts;

/// A program that numbers its ranges has no end of names. Those past the limit share one row.
const MOST_NAMES: usize = 20_000;
const OTHERS: &str = "(all other names)";

#[derive(Default)]
pub struct Groups<T> {
    index_of: HashMap<Box<str>, u32>,
    pub all: Vec<(Box<str>, T)>,
}

impl<T: Default> Groups<T> {
    pub fn index(&mut self, name: &str) -> u32 {
        if let Some(&index) = self.index_of.get(name) {
            return index;
        }
        if self.all.len() >= MOST_NAMES && name != OTHERS {
            return self.index(OTHERS);
        }
        self.index_of.insert(name.into(), self.all.len() as u32);
        self.all.push((name.into(), T::default()));
        self.all.len() as u32 - 1
    }

    /// Each row's group. A name is looked up once for the batch, not once for each row.
    pub fn indexes(&mut self, names: Texts) -> Vec<u32> {
        let mut by_key = vec![None; arrow_array::Array::len(names.dictionary)];
        let keys = names.keys.values().iter().map(|&key| key as usize);
        keys.map(|key| *by_key[key].get_or_insert_with(|| self.index(names.dictionary.value(key))))
            .collect()
    }

    pub fn get(&mut self, index: u32) -> &mut T {
        &mut self.all[index as usize].1
    }

    pub fn name(&self, index: u32) -> &str {
        &self.all[index as usize].0
    }
}
