//! Each distinct text of a trace, kept once.

use std::num::NonZeroU32;
use std::ops::Index;
use std::rc::Rc;

use foldhash::HashMap;

/// By default, the empty text.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(NonZeroU32);

impl Default for Name {
    fn default() -> Self {
        Self(NonZeroU32::MAX)
    }
}

impl Name {
    pub(super) fn number(self) -> i64 {
        self.0.get().into()
    }

    pub(super) fn from_number(number: i64) -> Self {
        NonZeroU32::new(number as u32).map(Self).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Names {
    ids: HashMap<Rc<str>, Name>,
    texts: Vec<Rc<str>>,
}

impl Names {
    pub fn add(&mut self, text: &str) -> Name {
        self.ids.get(text).copied().unwrap_or_else(|| {
            let name = Name(NonZeroU32::MIN.saturating_add(self.texts.len() as u32));
            let text: Rc<str> = text.into();
            self.texts.push(text.clone());
            self.ids.insert(text, name);
            name
        })
    }

    pub fn find(&self, text: &str) -> Option<Name> {
        self.ids.get(text).copied()
    }

    /// The name of another text that `derive` makes of this one.
    pub fn derive(&mut self, name: Name, derive: impl FnOnce(&str) -> String) -> Name {
        let derived = derive(&self[name]);
        self.add(&derived)
    }
}

impl Index<Name> for Names {
    type Output = str;

    fn index(&self, name: Name) -> &str {
        self.texts.get(name.0.get() as usize - 1).map_or("", |text| text)
    }
}
