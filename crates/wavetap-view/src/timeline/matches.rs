//! The events that a search matches: how many there are, where they are, and which one of them an event is.

use regex::RegexBuilder;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{EventId, Span};
use crate::index::event::Event;
use crate::index::names::Name;
use crate::index::tree::Part;
use crate::index::{Index, Kind, Lane};
use crate::{Cancel, Error, Result};

#[derive(Deserialize)]
pub struct Wanted {
    /// Part of a name in any case or, between double quotes, a whole name. A kernel's short name counts too.
    #[serde(default)]
    text: String,
    /// The only table to look in.
    kind: Option<Kind>,
}

pub struct Matches {
    /// By kind, and then by name.
    names: [Vec<bool>; Kind::ALL.len()],
    count: u64,
    /// The first and the last start.
    pub extent: Option<(i64, i64)>,
}

impl Wanted {
    pub fn matches(&self, index: &Index) -> Result<Matches> {
        let is_searched = |kind: Kind| self.kind.map_or(!kind.has_values(), |only| only == kind);
        let of_names = |fits: &dyn Fn(&str) -> bool| {
            Matches::of(index, |kind, name| {
                is_searched(kind)
                    && (fits(&name.text) || (name.kernel.is_some() && fits(name.label())))
            })
        };
        if let Some(whole) = self.text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            return Ok(of_names(&|name| name == whole));
        }
        let pattern = RegexBuilder::new(&regex::escape(&self.text)).case_insensitive(true).build();
        let pattern =
            pattern.map_err(|_| Error::Request("that text is too long to search for".into()))?;
        Ok(of_names(&|name| pattern.is_match(name)))
    }
}

impl Matches {
    fn of(index: &Index, is_wanted: impl Fn(Kind, &Name) -> bool) -> Self {
        let (mut count, mut extent) = (0, None::<(i64, i64)>);
        let names = Kind::ALL.map(|kind| {
            Vec::from_iter(index.table(kind).names.iter().map(|name| {
                let is_match = name.count > 0 && is_wanted(kind, name);
                if is_match {
                    count += name.count;
                    let (first, last) = extent.unwrap_or((name.first, name.last));
                    extent = Some((first.min(name.first), last.max(name.last)));
                }
                is_match
            }))
        });
        Self { names, count, extent }
    }

    pub fn all(index: &Index) -> Self {
        Self::of(index, |_, _| true)
    }

    #[inline]
    pub fn has(&self, kind: Kind, event: &Event) -> bool {
        self.names[kind as usize][event.name as usize]
    }

    fn has_any(&self, kind: Kind) -> bool {
        self.names[kind as usize].contains(&true)
    }

    /// Those that may hold a match.
    pub fn lanes<'a>(&self, index: &'a Index) -> impl Iterator<Item = &'a Lane> + use<'a> {
        let has_any = Kind::ALL.map(|kind| self.has_any(kind));
        index.lanes.iter().filter(move |lane| has_any[lane.kind as usize])
    }

    /// How many events match, and the numbers of their names in each table.
    pub fn described(&self) -> Value {
        let numbers = Kind::ALL.map(|kind| {
            let numbers = (0..).zip(&self.names[kind as usize]).filter(|(_, is_match)| **is_match);
            (kind.table().name.into(), numbers.map(|(number, _): (u32, _)| number).collect())
        });
        json!({ "count": self.count, "names": Map::from_iter(numbers) })
    }

    /// For each lane, which of `cells` equal parts of `span` a match starts in.
    ///
    /// A merged slice goes by its longest event, so only this shows the matches among short ones.
    pub fn cells(
        &self,
        index: &Index,
        span: Span,
        cells: u32,
        lanes: &[usize],
        cancel: &Cancel,
    ) -> Result<Vec<Vec<u32>>> {
        let (first, last) = self.extent.unwrap_or((i64::MAX, i64::MIN));
        let (first, last) = (first.max(span.start), last.min(span.end));
        let cell_ns = span.end.abs_diff(span.start).max(1) as f64 / f64::from(cells.max(1));
        let cell_of = |time: i64| (time.abs_diff(span.start) as f64 / cell_ns) as u32;
        let of_lane = |number: &usize| {
            let (lane, mut found) = (index.lane(*number)?, Vec::new());
            if !self.has_any(lane.kind) {
                return Ok(found);
            }
            index.walk(lane, |part| match part {
                // Nothing more is to be learnt of a cell that has a match.
                Part::Node(node) => {
                    node.touches(first, last)
                        && found.last() != Some(&cell_of(node.end))
                        && !cancel.is_set()
                }
                Part::Event(event) => {
                    let is_hit =
                        self.has(lane.kind, event) && (first..=last).contains(&event.start);
                    if is_hit && found.last() != Some(&cell_of(event.start)) {
                        found.push(cell_of(event.start));
                    }
                    false
                }
            })?;
            index.limit_memory();
            cancel.check().map(|()| found)
        };
        lanes.iter().map(of_lane).collect()
    }

    /// Its place among the matches in time order, from 1. `None` if it is no match.
    pub fn place_of(&self, index: &Index, id: EventId, cancel: &Cancel) -> Result<Option<u64>> {
        let Some((first, _)) = self.extent else { return Ok(None) };
        let (mut earlier, mut is_match) = (0, false);
        for lane in self.lanes(index) {
            index.walk(lane, |part| match part {
                Part::Node(node) => node.touches(first, id.start) && !cancel.is_set(),
                Part::Event(event) if self.has(lane.kind, event) => {
                    let own = EventId::of(lane.kind, event);
                    earlier += u64::from(own < id);
                    is_match |= own == id;
                    false
                }
                Part::Event(_) => false,
            })?;
            index.limit_memory();
        }
        cancel.check().map(|()| is_match.then_some(earlier + 1))
    }
}
