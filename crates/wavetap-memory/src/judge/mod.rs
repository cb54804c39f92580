//! What one wave's access costs.

use std::ops::Range;

pub use wavetap_store::schema::Space;
use wavetap_store::schema::{AccessKind, Instruction, Word};

use crate::Model;
use crate::model::Grouping;

#[cfg(test)]
mod tests;

/// The most that one instruction moves for a lane.
pub const MAX_ACCESS_BYTES: u64 = 16;

/// One execution of an instruction by one wave.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub space: Space,
    /// For each lane, from 1 to [`MAX_ACCESS_BYTES`].
    pub bytes: u64,
    /// Shared memory may serve its lanes in other groups than a store's.
    pub is_load: bool,
    /// Each lane's address, if it is active. A local address is an offset in the lane's own memory.
    pub lanes: &'a [Option<u64>],
}

impl Request<'_> {
    pub fn is_served_as_load(
        kind: Word<AccessKind>,
        instruction: Option<Word<Instruction>>,
    ) -> bool {
        kind == AccessKind::Load && instruction != Some(Instruction::Paired.into())
    }

    /// The active lanes, with their addresses.
    pub(crate) fn active(&self) -> impl Iterator<Item = (usize, u64)> {
        self.lanes.iter().enumerate().filter_map(|(lane, address)| Some((lane, (*address)?)))
    }

    pub(crate) fn span(&self, address: u64) -> Range<u64> {
        address..address.saturating_add(self.bytes)
    }
}

/// In sectors or cache lines, or in bank passes for shared memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub needed: u64,
    pub used: u64,
}

impl Cost {
    pub fn excess(self) -> u64 {
        self.used.saturating_sub(self.needed)
    }
}

impl Model {
    pub fn judge(&self, request: Request) -> Cost {
        match request.space {
            Space::Global => self.lines(request.active().map(|(_, address)| request.span(address))),
            Space::Local => self.lines(self.interleaved(request)),
            Space::Shared => self.passes(request).fold(Cost::default(), |total, group| Cost {
                needed: total.needed + group.needed,
                used: total.used + group.used,
            }),
        }
    }

    fn lines(&self, spans: impl IntoIterator<Item = Range<u64>>) -> Cost {
        let (mut bytes, mut used, mut next_line) = (0, 0, 0);
        for span in merged(spans) {
            bytes += span.end - span.start;
            let end_line = span.end.div_ceil(self.line_bytes);
            used += end_line - next_line.max(span.start / self.line_bytes);
            next_line = end_line;
        }
        Cost { needed: bytes.div_ceil(self.line_bytes), used }
    }

    /// Where local memory really lies: every lane's first word, then every lane's second, and so on.
    fn interleaved(&self, request: Request) -> Vec<Range<u64>> {
        let word_bytes = self.word_bytes;
        let mut spans = Vec::new();
        for (lane, address) in request.active() {
            let own = request.span(address);
            for word in self.words(&own) {
                let start = own.start.max(word * word_bytes);
                let bytes = (own.end - start).min(word_bytes - start % word_bytes);
                let place = word.wrapping_mul(self.lanes as u64).wrapping_add(lane as u64);
                let place = place.wrapping_mul(word_bytes) + start % word_bytes;
                spans.push(place..place.saturating_add(bytes));
            }
        }
        spans
    }

    /// The cost of each group of lanes. Lanes that want the same word share a pass.
    pub(crate) fn passes(&self, request: Request) -> impl Iterator<Item = Cost> {
        let Grouping { groups, banks, .. } = self.grouping(request);
        groups.iter().map(move |lanes| {
            let addresses = lanes.iter().filter_map(|&lane| *request.lanes.get(lane)?);
            let words = merged(addresses.map(|at| self.words(&request.span(at))));
            let mut in_bank = vec![0u64; *banks as usize];
            for word in words.into_iter().flatten() {
                in_bank[(word % *banks) as usize] += 1;
            }
            Cost {
                needed: in_bank.iter().sum::<u64>().div_ceil(*banks),
                used: in_bank.into_iter().max().unwrap_or(0),
            }
        })
    }

    fn words(&self, span: &Range<u64>) -> Range<u64> {
        span.start / self.word_bytes..span.end.div_ceil(self.word_bytes)
    }
}

/// The same numbers, as ranges in order that neither overlap nor touch.
pub(crate) fn merged(given: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let given = given.into_iter();
    let mut spans = Vec::<Range<u64>>::with_capacity(given.size_hint().1.unwrap_or(0));
    // Neighbouring lanes mostly join, which leaves little to sort.
    for next in given {
        match spans.last_mut().filter(|last| (last.start..=last.end).contains(&next.start)) {
            Some(last) => last.end = last.end.max(next.end),
            None => spans.push(next),
        }
    }
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    spans
}
