//! Turns the ranges around a launch into its `range_id`, its `stack_id` and the rows of `range_stacks`.
//! The collector and the importer both do it here, so that a trace gives the same rows either way.

use std::cell::Cell;
use std::rc::Rc;

use foldhash::HashMap;
use wavetap_base::names;

use crate::schema::range_stacks;

/// Only this many of the innermost ranges count, which bounds the work for each launch.
pub const MOST_SURROUNDING: usize = 512;
/// Past this, stacks are forgotten, and one that recurs gets a new id.
const KNOWN_BYTES: usize = 32 << 20;
/// About what a stack takes besides its names.
const STACK_BYTES: usize = 256;
/// UTF-8 has neither byte.
const END_OF_DOMAIN: u8 = 0xfe;
const END_OF_NAME: u8 = 0xff;

/// A range that was open at a launch.
pub struct Surrounding<'a> {
    pub id: i64,
    pub domain: Option<&'a str>,
    pub name: &'a str,
}

#[derive(Clone)]
pub struct Attribution {
    /// The innermost range.
    pub range_id: i64,
    pub stack: Rc<Stack>,
}

/// A list of range names, outermost first.
pub struct Stack {
    levels: Rc<[u8]>,
    /// The slice of the output that has its rows, and its id there.
    written: Cell<Option<(u64, i64)>>,
}

impl Stack {
    /// Gives it the id after `last_id` and its rows, unless this `slice` of the output has them.
    #[inline(always)]
    pub fn id(
        &self,
        process: i64,
        last_id: &mut i64,
        slice: u64,
        rows: &mut range_stacks::Builder,
    ) -> i64 {
        match self.written.get() {
            Some((written_in, id)) if written_in == slice => id,
            _ => {
                *last_id += 1;
                self.written.set(Some((slice, *last_id)));
                self.write(process, *last_id, rows);
                *last_id
            }
        }
    }

    fn write(&self, process: i64, stack_id: i64, rows: &mut range_stacks::Builder) {
        for (position, (domain, name)) in (0..).zip(self.levels()) {
            rows.push(range_stacks::Row { process, stack_id, position, name, domain });
        }
    }

    /// Each one's domain and name.
    fn levels(&self) -> impl Iterator<Item = (Option<&str>, &str)> {
        self.levels[..self.levels.len() - 1].split(|&byte| byte == END_OF_NAME).map(|level| {
            let mut texts = level.rsplit(|&byte| byte == END_OF_DOMAIN).flat_map(str::from_utf8);
            let name = texts.next().unwrap_or_default();
            (texts.next(), name)
        })
    }

    pub fn path(&self) -> String {
        Vec::from_iter(self.levels().map(|(_, name)| name)).join(" > ")
    }
}

/// Keeps one of each distinct stack of a process.
#[derive(Default)]
pub struct Stacks {
    known: HashMap<Rc<[u8]>, Rc<Stack>>,
    known_bytes: usize,
    levels: Vec<u8>,
}

impl Stacks {
    /// `ranges` are outermost first. Those that differ only in the details of a call share a stack.
    pub fn attribute<'a>(
        &mut self,
        ranges: impl Iterator<Item = Surrounding<'a>>,
    ) -> Option<Attribution> {
        let mut innermost = None;
        self.levels.clear();
        for Surrounding { id, domain, name } in ranges {
            if let Some(domain) = domain {
                self.levels.extend_from_slice(domain.as_bytes());
                self.levels.push(END_OF_DOMAIN);
            }
            self.levels.extend_from_slice(names::operator(name).as_bytes());
            self.levels.push(END_OF_NAME);
            innermost = Some(id);
        }
        let range_id = innermost?;
        let known = self.known.get(&self.levels[..]).cloned();
        Some(Attribution { range_id, stack: known.unwrap_or_else(|| self.add()) })
    }

    /// The ranges of `inner`, inside those of `outer`.
    pub fn nest(&mut self, outer: &Attribution, inner: &Attribution) -> Attribution {
        self.levels = [&outer.stack.levels[..], &inner.stack.levels].concat();
        let known = self.known.get(&self.levels[..]).cloned();
        Attribution { range_id: inner.range_id, stack: known.unwrap_or_else(|| self.add()) }
    }

    fn add(&mut self) -> Rc<Stack> {
        self.known_bytes += self.levels.len() + STACK_BYTES;
        if self.known_bytes > KNOWN_BYTES {
            self.known.clear();
            self.known_bytes = 0;
        }
        let stack = Rc::new(Stack { levels: self.levels[..].into(), written: Cell::new(None) });
        self.known.insert(stack.levels.clone(), stack.clone());
        stack
    }
}
