//! Numbers the names of both recordings, in bounded memory.

use foldhash::HashMap;
use wavetap_store::column::Texts;

/// A program that numbers its ranges has no end of names. Those past the limit share one row.
const MOST_NAMES: usize = 50_000;
pub const OTHER_NAMES: &str = "(all other names)";

/// One table serves both recordings, so no name is pooled in one and looks new in the other.
#[derive(Default)]
pub struct NameTable {
    index_of: HashMap<Box<str>, u32>,
    names: Vec<Box<str>>,
}

impl NameTable {
    pub fn index(&mut self, name: &str) -> u32 {
        let is_pooled = self.names.len() >= MOST_NAMES && !self.index_of.contains_key(name);
        let name = if is_pooled { OTHER_NAMES } else { name };
        self.index_of.get(name).copied().unwrap_or_else(|| {
            let index = self.names.len() as u32;
            self.index_of.insert(name.into(), index);
            self.names.push(name.into());
            index
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| &**name)
    }

    pub fn name(&self, index: u32) -> &str {
        &self.names[index as usize]
    }
}

/// The entry for a name's index, which the list grows to have.
#[inline]
pub fn slot<T: Default>(list: &mut Vec<T>, index: u32) -> &mut T {
    if list.len() <= index as usize {
        list.resize_with(index as usize + 1, T::default);
    }
    &mut list[index as usize]
}

/// Works something out once for each text in a batch's column, and not once for each row.
pub struct PerText<'a, T> {
    column: Texts<'a>,
    /// With the key in a second column that it was worked out for.
    known: Vec<Option<(Option<i32>, T)>>,
}

impl<'a, T: Copy> PerText<'a, T> {
    pub fn new(column: Texts<'a>) -> Self {
        Self { column, known: vec![None; column.dictionary.value_offsets().len()] }
    }

    #[inline]
    pub fn get(&mut self, row: usize, second: Option<i32>, work: impl FnOnce(&str) -> T) -> T {
        match &mut self.known[self.column.keys.value(row) as usize] {
            Some((known_for, value)) if *known_for == second => *value,
            entry => entry.insert((second, work(self.column.value(row)))).1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_past_the_limit_share_a_row_and_earlier_ones_keep_theirs() {
        let mut table = NameTable::default();
        (0..MOST_NAMES + 9).for_each(|step| _ = table.index(&format!("step {step}")));
        let [early, late] = ["step 7", "late"].map(|name| table.index(name));
        assert_eq!([table.name(early), table.name(late)], ["step 7", OTHER_NAMES]);
        assert_eq!(table.all().count(), MOST_NAMES + 1);
    }
}
