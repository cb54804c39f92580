//! The timeline's questions, answered from the index.

pub mod details;
pub mod matches;
pub mod search;
pub mod slices;
pub mod statistics;
pub mod tracks;

use serde::de::value::StrDeserializer;
use serde::{Deserialize, Serialize};

use crate::index::Kind;
use crate::index::event::Event;
use crate::json;

/// Both ends are included.
#[derive(Clone, Copy, Deserialize)]
pub struct Span {
    #[serde(deserialize_with = "json::exact")]
    pub start: i64,
    #[serde(deserialize_with = "json::exact")]
    pub end: i64,
}

impl Span {
    pub fn holds(self, event: &Event) -> bool {
        self.start <= event.start && event.end <= self.end
    }
}

/// Written `kernels.ROW.START`. It is the same in every index of a recording, and sorts by time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct EventId {
    pub start: i64,
    pub kind: Kind,
    pub row: u64,
}

impl EventId {
    pub fn of(kind: Kind, event: &Event) -> Self {
        Self { start: event.start, kind, row: event.row }
    }
}

impl From<EventId> for String {
    fn from(id: EventId) -> Self {
        format!("{}.{}.{}", id.kind.table().name, id.row, id.start)
    }
}

impl TryFrom<String> for EventId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = || {
            let [kind, row, start] = *text.split('.').collect::<Vec<_>>() else { return None };
            let kind = Kind::deserialize(StrDeserializer::<serde_json::Error>::new(kind)).ok()?;
            Some(Self { kind, row: row.parse().ok()?, start: start.parse().ok()? })
        };
        parse().ok_or_else(|| format!("{text} names no event"))
    }
}
