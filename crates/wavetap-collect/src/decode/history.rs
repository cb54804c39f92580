//! Which ranges and Python frames surrounded a call, remembered until the call's own record arrives.

use std::collections::VecDeque;

use wavetap_store::attribution::{Attribution, MOST_SURROUNDING, Stacks, Surrounding};

use super::ranges::Open;

/// A call reported later than this many changes of range gets no range, rather than a wrong one.
const HISTORY_LENGTH: usize = 128 << 10;
/// Of a thread's started ranges, only this many of the latest are considered.
const MOST_STARTED: usize = 32;

pub fn surrounding(range: &Open) -> Surrounding<'_> {
    Surrounding { id: range.id, domain: range.label.domain.as_deref(), name: &range.label.name }
}

enum Surroundings {
    Known(Option<Attribution>),
    /// Another thread may have ended one of these before the call, and not yet have been read.
    Provisional(Box<[Open]>),
}

/// What surrounded one thread's calls from each moment on.
#[derive(Default)]
pub struct History {
    ranges: VecDeque<(i64, Surroundings)>,
    /// By the agent's ids.
    python_stacks: VecDeque<(i64, u32)>,
}

impl History {
    pub fn add(&mut self, ns: i64, pushed: &[Open], started: &[Open], stacks: &mut Stacks) {
        let pushed = &pushed[pushed.len().saturating_sub(MOST_SURROUNDING)..];
        let started =
            started.iter().rev().take(MOST_STARTED).filter(|range| !range.had_ended_by(ns));
        let surroundings = if started.clone().next().is_none() {
            Surroundings::Known(stacks.attribute(pushed.iter().map(surrounding)))
        } else {
            let mut all: Box<[Open]> = pushed.iter().chain(started).cloned().collect();
            all.sort_unstable_by_key(|range| range.id);
            Surroundings::Provisional(all)
        };
        self.push(ns, surroundings);
    }

    pub fn end(&mut self, ns: i64) {
        self.push(ns, Surroundings::Known(None));
        self.add_python_stack(ns, 0);
    }

    pub fn add_python_stack(&mut self, ns: i64, stack: u32) {
        if self.python_stacks.back().map_or(0, |(_, last)| *last) != stack {
            self.python_stacks
                .drain(..(self.python_stacks.len() + 1).saturating_sub(HISTORY_LENGTH));
            self.python_stacks.push_back((ns, stack));
        }
    }

    pub fn python_stack_at(&self, ns: i64) -> u32 {
        let later = self.python_stacks.partition_point(|(since, _)| *since <= ns);
        later.checked_sub(1).map_or(0, |index| self.python_stacks[index].1)
    }

    fn push(&mut self, ns: i64, surroundings: Surroundings) {
        // Provisional entries are far larger, so fewer of them are kept.
        let limit = if matches!(surroundings, Surroundings::Known(_)) {
            HISTORY_LENGTH
        } else {
            HISTORY_LENGTH / 8
        };
        self.ranges.drain(..(self.ranges.len() + 1).saturating_sub(limit));
        self.ranges.push_back((ns, surroundings));
    }

    pub fn at(&self, ns: i64, stacks: &mut Stacks) -> Option<Attribution> {
        let index = self.ranges.partition_point(|(since, _)| *since <= ns).checked_sub(1)?;
        match &self.ranges[index].1 {
            Surroundings::Known(attribution) => attribution.clone(),
            Surroundings::Provisional(ranges) => stacks
                .attribute(ranges.iter().filter(|range| !range.had_ended_by(ns)).map(surrounding)),
        }
    }
}
