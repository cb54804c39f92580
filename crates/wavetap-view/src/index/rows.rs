//! Which track each table's rows go on, and as what events.

use serde::{Deserialize, Serialize};
use wavetap_base::names::operator;
use wavetap_store::RecordBatch;
use wavetap_store::column::Nullable;
use wavetap_store::schema::{
    RangeKind, SampleKind, Table, Timing, Word, api_calls, copies, graph_launches, kernels, ranges,
    samples,
};

use super::event::{Event, NO_LINK, link_of};
use super::names::Names;

/// The tables that are indexed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Debug)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Kernels,
    Copies,
    GraphLaunches,
    Ranges,
    ApiCalls,
    Samples,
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
    /// The few launches that were timed, which stand for the untimed ones too.
    Sampled,
    /// Samples of an amount, as that for each second.
    Rate,
}

impl Variety {
    fn of_work(timing: Option<Word<Timing>>) -> Self {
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
    pub const ALL: [Self; 6] = [
        Self::Kernels,
        Self::Copies,
        Self::GraphLaunches,
        Self::Ranges,
        Self::ApiCalls,
        Self::Samples,
    ];

    pub fn table(self) -> &'static Table {
        match self {
            Self::Kernels => &kernels::TABLE,
            Self::Copies => &copies::TABLE,
            Self::GraphLaunches => &graph_launches::TABLE,
            Self::Ranges => &ranges::TABLE,
            Self::ApiCalls => &api_calls::TABLE,
            Self::Samples => &samples::TABLE,
        }
    }

    pub fn needs(self, column: &str) -> bool {
        let own: &[_] = match self {
            Self::Kernels => &["device", "queue", "name", "timing"],
            Self::Copies => &["device", "queue", "kind", "timing"],
            Self::GraphLaunches => &["device", "queue", "graph"],
            Self::Ranges => &["tid", "name", "kind", "domain"],
            Self::ApiCalls => &["tid", "name"],
            Self::Samples => return true,
        };
        own.contains(&column)
            || ["process", "correlation_id", "start_ns", "end_ns"].contains(&column)
    }
}

/// Gives each row's track and event. `reach` is how far a process's recording reaches.
pub fn read(
    kind: Kind,
    batch: &RecordBatch,
    names: &mut Names,
    reach: impl Fn(i64) -> i64,
    each: impl FnMut(TrackKey, Event),
) {
    match kind {
        Kind::Kernels | Kind::Copies => read_work(kind, batch, names, each),
        Kind::GraphLaunches => read_graphs(graph_launches::Columns(batch), names, each),
        Kind::Ranges => read_ranges(ranges::Columns(batch), names, reach, each),
        Kind::ApiCalls => read_calls(api_calls::Columns(batch), names, each),
        Kind::Samples => read_samples(samples::Columns(batch), names, each),
    }
}

#[inline]
fn event(start: i64, end: i64, name: Option<u32>, link: Option<i64>) -> Event {
    let (name, link) = (name.unwrap_or(0), link.unwrap_or(NO_LINK));
    Event { start, end: end.max(start), name, link, ..Event::default() }
}

fn read_work(
    kind: Kind,
    batch: &RecordBatch,
    names: &mut Names,
    mut each: impl FnMut(TrackKey, Event),
) {
    // Copies have these columns too.
    let rows = kernels::Columns(batch);
    let texts = match kind {
        Kind::Kernels => rows.name(),
        _ => copies::Columns(batch).kind().texts,
    };
    let timing = rows.timing();
    let [process, device, queue, start, end] =
        [rows.process(), rows.device(), rows.queue(), rows.start_ns(), rows.end_ns()]
            .map(|column| column.values());
    let link = rows.correlation_id();
    for (at, name) in names.numbers(texts, |name| name).into_iter().enumerate() {
        let variety = Variety::of_work(timing.get(at));
        let (process, device) = (Some(process[at]), Some(device[at]));
        let key = TrackKey { process, device, place: queue[at], label: None, variety };
        each(key, event(start[at], end[at], name, link.get(at)));
    }
}

fn read_graphs(
    rows: graph_launches::Columns,
    names: &mut Names,
    mut each: impl FnMut(TrackKey, Event),
) {
    let [process, device, queue, link, start, end] = [
        rows.process(),
        rows.device(),
        rows.queue(),
        rows.correlation_id(),
        rows.start_ns(),
        rows.end_ns(),
    ]
    .map(|column| column.values());
    for (at, graph) in rows.graph().values().iter().enumerate() {
        let (process, device) = (Some(process[at]), Some(device[at]));
        let key = TrackKey { process, device, place: queue[at], ..TrackKey::default() };
        let name = names.number(&format!("graph {graph}"));
        each(key, event(start[at], end[at], Some(name), Some(link[at])));
    }
}

fn read_calls(rows: api_calls::Columns, names: &mut Names, mut each: impl FnMut(TrackKey, Event)) {
    let [process, tid, start, end] =
        [rows.process(), rows.tid(), rows.start_ns(), rows.end_ns()].map(|column| column.values());
    let link = rows.correlation_id();
    for (at, name) in names.numbers(rows.name(), |name| name).into_iter().enumerate() {
        let key = TrackKey { process: Some(process[at]), place: tid[at], ..TrackKey::default() };
        each(key, event(start[at], end[at], name, link.get(at)));
    }
}

fn read_ranges(
    rows: ranges::Columns,
    names: &mut Names,
    reach: impl Fn(i64) -> i64,
    mut each: impl FnMut(TrackKey, Event),
) {
    let [process, tid, start] =
        [rows.process(), rows.tid(), rows.start_ns()].map(|column| column.values());
    let (ends, kinds) = (rows.end_ns(), rows.kind());
    let domains = names.numbers(rows.domain(), |domain| domain);
    for (at, name) in names.numbers(rows.name(), operator).into_iter().enumerate() {
        let variety =
            if kinds.value(at) == RangeKind::Start { Variety::Unnested } else { Variety::Plain };
        let (process, label, end) = (process[at], domains[at], ends.get(at));
        let key = TrackKey { process: Some(process), device: None, place: tid[at], label, variety };
        let range = event(start[at], end.unwrap_or_else(|| reach(process)), name, None);
        each(key, Event { unfinished: end.is_none(), ..range });
    }
}

/// A sample is named for its counter, and a gap for its reason.
fn read_samples(rows: samples::Columns, names: &mut Names, mut each: impl FnMut(TrackKey, Event)) {
    let (device, starts, ends, kinds) =
        (rows.device(), rows.start_ns(), rows.time_ns(), rows.kind());
    let counters = names.numbers(rows.name(), |name| name);
    let reasons = names.numbers(rows.reason(), |reason| reason);
    for (at, value) in rows.value().iter().enumerate() {
        let end = ends.value(at);
        let start = starts.get(at).unwrap_or(end).min(end);
        let (variety, value) = match kinds.get(at) {
            Some(Word::Known(SampleKind::Delta)) => {
                (Variety::Rate, value.map(|value| value * 1e9 / end.abs_diff(start) as f64))
            }
            _ => (Variety::Plain, value),
        };
        let (device, label) = (Some(device.value(at)), counters[at]);
        let link = value.filter(|value| value.is_finite()).map(link_of);
        let key = TrackKey { device, label, variety, ..TrackKey::default() };
        each(key, event(start, end, reasons[at].or(label), link));
    }
}
