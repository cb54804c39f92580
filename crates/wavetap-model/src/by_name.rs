//! Values by name, in bounded memory.

use foldhash::HashMap;

/// A program that numbers its ranges has no end of names. Those past the limit share this one.
pub const OTHER_NAMES: &str = "(all other names)";

/// Each name has an index, which lists that are kept beside this one can share.
#[derive(Clone)]
pub struct ByName<T> {
    most_names: usize,
    index_of: HashMap<Box<str>, u32>,
    all: Vec<(Box<str>, T)>,
}

impl<T: Default> ByName<T> {
    pub fn new(most_names: usize) -> Self {
        Self { most_names, index_of: HashMap::default(), all: Vec::new() }
    }

    /// With the same names at the same indexes, and no values.
    pub fn emptied<U: Default>(&self) -> ByName<U> {
        let all = self.all.iter().map(|(name, _)| (name.clone(), U::default())).collect();
        ByName { most_names: self.most_names, index_of: self.index_of.clone(), all }
    }

    /// Gives each of `other`'s names its value there. Indexes stay as they are here.
    pub fn take_values(&mut self, other: Self) {
        for (name, value) in other.all {
            let index = self.index(&name);
            *self.at(index) = value;
        }
    }

    pub fn index(&mut self, name: &str) -> u32 {
        if let Some(index) = self.find(name) {
            return index;
        }
        if self.all.len() >= self.most_names && name != OTHER_NAMES {
            return self.index(OTHER_NAMES);
        }
        self.index_of.insert(name.into(), self.all.len() as u32);
        self.all.push((name.into(), T::default()));
        self.all.len() as u32 - 1
    }

    pub fn find(&self, name: &str) -> Option<u32> {
        self.index_of.get(name).copied()
    }

    #[inline]
    pub fn at(&mut self, index: u32) -> &mut T {
        &mut self.all[index as usize].1
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        self.all.get(index).map(|(_, value)| value)
    }

    pub fn name(&self, index: u32) -> &str {
        &self.all[index as usize].0
    }

    /// In the order of their indexes.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &T)> {
        self.all.iter().map(|(name, value)| (&**name, value))
    }
}

/// The entry for a name's index, in a list that grows to have it.
#[inline]
pub fn slot<T: Default>(list: &mut Vec<T>, index: u32) -> &mut T {
    if list.len() <= index as usize {
        list.resize_with(index as usize + 1, T::default);
    }
    &mut list[index as usize]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_past_the_limit_share_a_row_and_earlier_ones_keep_theirs() {
        let mut table = ByName::<()>::new(20);
        (0..29).for_each(|step| _ = table.index(&format!("step {step}")));
        let [early, late] = ["step 7", "late"].map(|name| table.index(name));
        assert_eq!([table.name(early), table.name(late)], ["step 7", OTHER_NAMES]);
        assert_eq!(table.iter().len(), 21);
    }
}
