//! Finds events: under the pointer, by name, and next along a lane.

use regex::RegexBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{EventId, Span};
use crate::index::tree::Part;
use crate::index::{Index, Kind, Lane};
use crate::{Cancel, Error, Result};

/// The longest event of a lane that touches `span`.
pub fn pick(index: &Index, lane: usize, span: Span) -> Result<Option<EventId>> {
    let (lane, mut best) = (index.lane(lane)?, None::<(f32, EventId)>);
    index.walk(lane, |part| {
        let beats = |length: f32| best.is_none_or(|(longest, _)| length > longest);
        match part {
            Part::Node(node) => return node.touches(span.start, span.end) && beats(node.longest),
            Part::Event(event) if span.touches(event) && beats(event.length() as f32) => {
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
    /// Part of a name, in any case.
    text: String,
    /// With this, the search is of one lane.
    lane: Option<usize>,
    /// Without this, the names that match are given and no event is looked for.
    from: Option<EventId>,
    #[serde(default)]
    backwards: bool,
}

struct Hunt<'a> {
    index: &'a Index,
    cancel: &'a Cancel,
    lanes: Vec<&'a Lane>,
    /// By kind, and then by name.
    matches: &'a [Vec<bool>],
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
            let matches = &self.matches[lane.kind as usize];
            self.index.walk(lane, |part| match part {
                Part::Node(node) => node.touches(low, high) && !self.cancel.is_set(),
                Part::Event(event) if !matches[event.name as usize] => false,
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
    pub fn run(&self, index: &Index, cancel: &Cancel) -> Result<Value> {
        let pattern = RegexBuilder::new(&regex::escape(&self.text)).case_insensitive(true).build();
        let pattern =
            pattern.map_err(|_| Error::Request("that text is too long to search for".into()))?;
        let (mut count, mut extent) = (0, None::<(i64, i64)>);
        let matches = Kind::ALL.map(|kind| {
            let is_searched = kind != Kind::Samples || self.lane.is_some();
            let names = index.table(kind).names.iter().map(|name| {
                let is_match = is_searched && name.count > 0 && pattern.is_match(&name.text);
                if is_match {
                    count += name.count;
                    let (first, last) = extent.unwrap_or((name.first, name.last));
                    extent = Some((first.min(name.first), last.max(name.last)));
                }
                is_match
            });
            names.collect::<Vec<_>>()
        });
        let Some(from) = self.from else {
            let numbers = Kind::ALL.map(|kind| {
                let numbers = (0..).zip(&matches[kind as usize]).filter(|(_, is_match)| **is_match);
                (kind.table().name.into(), numbers.map(|(number, _): (u32, _)| number).collect())
            });
            return Ok(json!({ "count": count, "names": serde_json::Map::from_iter(numbers) }));
        };

        let has_match = matches.each_ref().map(|names| names.contains(&true));
        let lanes = match self.lane {
            Some(lane) => vec![index.lane(lane)?],
            None => index.lanes.iter().filter(|lane| has_match[lane.kind as usize]).collect(),
        };
        let hunt = Hunt { index, cancel, lanes, matches: &matches, backwards: self.backwards };
        let Some(extent) = extent else { return Ok(json!({ "found": null })) };
        let found = match hunt.nearest(Some(from), extent)? {
            None if self.lane.is_none() => hunt.nearest(None, extent)?,
            found => found,
        };
        Ok(json!({ "found": found }))
    }
}
