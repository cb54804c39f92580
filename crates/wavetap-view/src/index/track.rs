//! The tables that are indexed, and what tells one of their tracks from another.

use serde::{Deserialize, Serialize};
use wavetap_store::schema::{
    Table, Timing, Word, allocations, api_calls, copies, graph_launches, host_samples, kernels,
    ranges, samples,
};

/// The tables that are indexed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Debug)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Kernels,
    Copies,
    GraphLaunches,
    Ranges,
    ApiCalls,
    HostSamples,
    Samples,
    Allocations,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Variety {
    #[default]
    Plain,
    /// Ranges that may end on any thread, and so do not nest.
    Unnested,
    /// Kernels whose file gave no starts.
    DurationOnly,
    /// Work of which only the launch is known.
    Untimed,
    /// The few launches that were timed, or the moments at which a thread was looked at. They stand for the rest too.
    Sampled,
    /// Samples of an amount, as that for each second.
    Rate,
}

impl Variety {
    pub fn of_work(timing: Option<Word<Timing>>) -> Self {
        match timing.and_then(|timing| timing.known()) {
            Some(Timing::DurationOnly) => Self::DurationOnly,
            Some(Timing::Untimed) => Self::Untimed,
            Some(Timing::Sampled) => Self::Sampled,
            _ => Self::Plain,
        }
    }

    /// Whether adding up its events' lengths gives the time that such work took.
    pub fn adds_up(self) -> bool {
        !matches!(self, Self::Untimed | Self::Sampled)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize)]
pub struct TrackKey {
    pub process: Option<i64>,
    pub device: Option<i64>,
    /// The queue or the thread.
    pub place: i64,
    /// The number among the table's names of the ranges' domain, or of the counter.
    pub label: Option<u32>,
    pub variety: Variety,
}

impl Kind {
    pub const ALL: [Self; 8] = [
        Self::Kernels,
        Self::Copies,
        Self::GraphLaunches,
        Self::Ranges,
        Self::ApiCalls,
        Self::HostSamples,
        Self::Samples,
        Self::Allocations,
    ];

    pub fn table(self) -> &'static Table {
        match self {
            Self::Kernels => &kernels::TABLE,
            Self::Copies => &copies::TABLE,
            Self::GraphLaunches => &graph_launches::TABLE,
            Self::Ranges => &ranges::TABLE,
            Self::ApiCalls => &api_calls::TABLE,
            Self::HostSamples => &host_samples::TABLE,
            Self::Samples => &samples::TABLE,
            Self::Allocations => &allocations::TABLE,
        }
    }

    /// Whether its events are values over time, and not things that have names.
    pub fn has_values(self) -> bool {
        matches!(self, Self::Samples | Self::Allocations)
    }

    /// Whether each of its rows is a state, which ends where its track's next begins.
    pub fn is_of_states(self) -> bool {
        matches!(self, Self::HostSamples | Self::Allocations)
    }

    pub fn needs(self, column: &str) -> bool {
        let own: &[_] = match self {
            Self::Kernels => &["device", "queue", "name", "timing"],
            Self::Copies => &["device", "queue", "kind", "timing"],
            Self::GraphLaunches => &["device", "queue", "graph"],
            Self::Ranges => &["tid", "name", "kind", "domain"],
            Self::ApiCalls => &["tid", "name"],
            Self::Allocations => &["device", "allocator", "allocated_bytes"],
            Self::HostSamples | Self::Samples => return true,
        };
        own.contains(&column)
            || ["process", "correlation_id", "start_ns", "end_ns"].contains(&column)
    }
}
