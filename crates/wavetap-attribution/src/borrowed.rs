//! The ranges that a helper thread's work is in by way of the thread that waits for it.

use foldhash::HashMap;
use wavetap_model::Census;
use wavetap_model::helpers::{Borrowed, each_borrowed};
use wavetap_store::{Recording, Result};

use crate::operators::OperatorNames;
use crate::range_stacks::Kind;
use crate::trie::{Path, Trie};
use crate::work::Work;

/// Work that follows on one queue, within one range of the waiting thread.
struct Turn {
    /// Correlation ids, which rise within a thread.
    first_call: i64,
    last_call: i64,
    range_id: i64,
    ranges: Path,
}

#[derive(Default)]
pub struct BorrowedRanges {
    pub names: Trie<String>,
    /// By process, thread and queue.
    turns: HashMap<(i64, i64, i64), Vec<Turn>>,
}

impl BorrowedRanges {
    pub fn read(recording: &Recording, census: &Census, operators: &OperatorNames) -> Result<Self> {
        let mut this = Self::default();
        each_borrowed(recording, census, |Borrowed { timeline, work, ranges }| {
            let plain = Vec::from_iter(ranges.iter().filter(|range| {
                let domain = range.domain.map(|domain| timeline.name(domain));
                Kind::of(timeline.name(range.name), domain, operators).0 == Kind::Range
            }));
            let Some((innermost, call)) = plain.last().zip(timeline.call_of(work)) else { return };
            let Some(id) = work.correlation else { return };
            let turns = this.turns.entry((timeline.process, call.thread, work.queue)).or_default();
            match turns.last_mut().filter(|turn| turn.range_id == innermost.id) {
                Some(turn) => {
                    turn.first_call = turn.first_call.min(id);
                    turn.last_call = turn.last_call.max(id);
                }
                None => turns.push(Turn {
                    first_call: id,
                    last_call: id,
                    range_id: innermost.id,
                    ranges: this.names.add(plain.iter().map(|range| {
                        Kind::of(timeline.name(range.name), None, operators).1.into()
                    })),
                }),
            }
        })?;
        this.turns.values_mut().for_each(|turns| turns.sort_by_key(|turn| turn.first_call));
        Ok(this)
    }

    pub fn of(&self, work: &Work) -> Option<Path> {
        let turns = self.turns.get(&(work.process, work.tid?, work.queue))?;
        let id = work.correlation_id?;
        let turn = turns[..turns.partition_point(|turn| turn.first_call <= id)].last()?;
        (id <= turn.last_call).then_some(turn.ranges)
    }
}
