//! Finds events: under the pointer, by name, and next along a lane.

use serde::Deserialize;

use super::matches::{Matches, Wanted};
use super::{EventId, Span};
use crate::index::tree::Part;
use crate::index::{Index, Lane};
use crate::{Cancel, Result};

/// The longest event that a slice stands for. Its neighbours may touch its span, but are not within it.
pub fn pick(index: &Index, lane: usize, span: Span) -> Result<Option<EventId>> {
    let (lane, mut best) = (index.lane(lane)?, None::<(f32, EventId)>);
    index.walk(lane, |part| {
        let beats = |length: f32| best.is_none_or(|(longest, _)| length > longest);
        match part {
            Part::Node(node) => return node.touches(span.start, span.end) && beats(node.longest),
            Part::Event(event) if span.holds(event) && beats(event.length() as f32) => {
                best = Some((event.length() as f32, EventId::of(lane.kind, event)));
            }
            Part::Event(_) => {}
        }
        false
    })?;
    Ok(best.map(|(_, id)| id))
}

#[derive(Deserialize)]
pub struct Search {
    #[serde(flatten)]
    wanted: Wanted,
    /// With this, the search is for the next event of one lane, whatever its name.
    lane: Option<usize>,
    from: EventId,
    #[serde(default)]
    backwards: bool,
}

struct Hunt<'a> {
    index: &'a Index,
    cancel: &'a Cancel,
    lanes: Vec<&'a Lane>,
    matches: &'a Matches,
    backwards: bool,
}

impl Hunt<'_> {
    /// The nearest match beyond `from`, of those that start from `low` to `high`.
    fn nearest_within(
        &self,
        from: Option<EventId>,
        low: i64,
        high: i64,
    ) -> Result<Option<EventId>> {
        let (mut best, mut high) = (None::<EventId>, high);
        let precedes = |a: EventId, b: EventId| if self.backwards { b < a } else { a < b };
        for lane in &self.lanes {
            self.index.walk(lane, |part| match part {
                Part::Node(node) => node.touches(low, high) && !self.cancel.is_set(),
                Part::Event(event) if !self.matches.has(lane.kind, event) => false,
                Part::Event(event) => {
                    let id = EventId::of(lane.kind, event);
                    if (low..=high).contains(&id.start)
                        && from.is_none_or(|from| precedes(from, id))
                        && best.is_none_or(|best| precedes(id, best))
                    {
                        best = Some(id);
                        high = if self.backwards { high } else { id.start };
                    }
                    false
                }
            })?;
        }
        self.cancel.check().map(|()| best)
    }

    /// Looks through ever longer stretches, so that a near match costs little however many lanes lack one.
    fn nearest(&self, from: Option<EventId>, (first, last): (i64, i64)) -> Result<Option<EventId>> {
        let origin = if self.backwards { last } else { first };
        let (mut edge, mut reach) =
            (from.map_or(origin, |from| from.start.clamp(first, last)), 1024u64);
        loop {
            let (low, high) = match self.backwards {
                true => (edge.saturating_sub_unsigned(reach).max(first), edge),
                false => (edge, edge.saturating_add_unsigned(reach).min(last)),
            };
            let found = self.nearest_within(from, low, high)?;
            edge = if self.backwards { low } else { high };
            if found.is_some() || edge == if self.backwards { first } else { last } {
                return Ok(found);
            }
            reach = reach.saturating_mul(2);
        }
    }
}

impl Search {
    pub fn run(&self, index: &Index, cancel: &Cancel) -> Result<Option<EventId>> {
        let (matches, lanes) = match self.lane {
            Some(lane) => (Matches::all(index), vec![index.lane(lane)?]),
            None => {
                let matches = self.wanted.matches(index)?;
                let lanes = matches.lanes(index).collect();
                (matches, lanes)
            }
        };
        let Some(extent) = matches.extent else { return Ok(None) };
        let hunt = Hunt { index, cancel, lanes, matches: &matches, backwards: self.backwards };
        match hunt.nearest(Some(self.from), extent)? {
            None if self.lane.is_none() => hunt.nearest(None, extent),
            found => Ok(found),
        }
    }
}
