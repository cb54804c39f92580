//! Which ranges surrounded a call, remembered until the call's own record arrives.

use std::collections::VecDeque;

use foldhash::HashMap;
use wavetap_analysis::names;
use wavetap_store::schema::range_stacks;

use super::ranges::Open;
use crate::output::Rows;

/// A call reported later than this many changes of range gets no range, rather than a wrong one.
const HISTORY_LENGTH: usize = 128 << 10;
/// Past this many, stacks are forgotten, and one that recurs gets a new id.
const KNOWN_STACKS: usize = 32 << 10;
/// Of a thread's started ranges, only this many of the latest are considered.
const MOST_STARTED: usize = 32;

#[derive(Clone, Copy)]
pub struct Attribution {
    /// The innermost range.
    pub range_id: i64,
    pub stack_id: i64,
}

/// Gives each distinct list of range names an id, and rows in `range_stacks`.
#[derive(Default)]
pub struct Stacks {
    ids: HashMap<Box<[u8]>, i64>,
    last_id: i64,
    key: Vec<u8>,
}

impl Stacks {
    /// `ranges` are outermost first.
    fn attribute<'a>(
        &mut self,
        ranges: impl Iterator<Item = &'a Open> + Clone,
        process: i64,
        rows: &mut Rows,
    ) -> Option<Attribution> {
        let range_id = ranges.clone().last()?.id;
        self.key.clear();
        for range in ranges.clone() {
            self.key.extend(range.label.domain_id.to_ne_bytes());
            self.key.extend(names::operator(&range.label.name).bytes().chain([0]));
        }
        if let Some(&stack_id) = self.ids.get(&self.key[..]) {
            return Some(Attribution { range_id, stack_id });
        }
        if self.ids.len() >= KNOWN_STACKS {
            self.ids.clear();
        }
        self.last_id += 1;
        let stack_id = self.last_id;
        self.ids.insert(self.key[..].into(), stack_id);
        for (position, range) in (0..).zip(ranges) {
            let (name, domain) =
                (names::operator(&range.label.name), range.label.domain.as_deref());
            rows.range_stacks.push(range_stacks::Row { process, stack_id, position, name, domain });
        }
        Some(Attribution { range_id, stack_id })
    }
}

enum Surroundings {
    Known(Option<Attribution>),
    /// Another thread may have ended one of these before the call, and not yet have been read.
    Provisional(Box<[Open]>),
}

/// What surrounded one thread's calls from each moment on.
#[derive(Default)]
pub struct History(VecDeque<(i64, Surroundings)>);

impl History {
    pub fn add(
        &mut self,
        ns: i64,
        pushed: &[Open],
        started: &[Open],
        process: i64,
        stacks: &mut Stacks,
        rows: &mut Rows,
    ) {
        let started =
            started.iter().rev().take(MOST_STARTED).filter(|range| !range.had_ended_by(ns));
        let surroundings = if started.clone().next().is_none() {
            Surroundings::Known(stacks.attribute(pushed.iter(), process, rows))
        } else {
            let mut all: Box<[Open]> = pushed.iter().chain(started).cloned().collect();
            all.sort_unstable_by_key(|range| range.id);
            Surroundings::Provisional(all)
        };
        self.push(ns, surroundings);
    }

    pub fn end(&mut self, ns: i64) {
        self.push(ns, Surroundings::Known(None));
    }

    fn push(&mut self, ns: i64, surroundings: Surroundings) {
        // Provisional entries are far larger, so fewer of them are kept.
        let limit = if matches!(surroundings, Surroundings::Known(_)) {
            HISTORY_LENGTH
        } else {
            HISTORY_LENGTH / 8
        };
        self.0.drain(..(self.0.len() + 1).saturating_sub(limit));
        self.0.push_back((ns, surroundings));
    }

    pub fn at(
        &self,
        ns: i64,
        process: i64,
        stacks: &mut Stacks,
        rows: &mut Rows,
    ) -> Option<Attribution> {
        let index = self.0.partition_point(|(since, _)| *since <= ns).checked_sub(1)?;
        match &self.0[index].1 {
            Surroundings::Known(attribution) => *attribution,
            Surroundings::Provisional(ranges) => stacks.attribute(
                ranges.iter().filter(|range| !range.had_ended_by(ns)),
                process,
                rows,
            ),
        }
    }
}
