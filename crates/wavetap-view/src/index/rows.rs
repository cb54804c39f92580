//! Which track each table's rows go on, and as what events.

use foldhash::HashMap;
use wavetap_attribution::HostLines;
use wavetap_base::names::operator;
use wavetap_store::RecordBatch;
use wavetap_store::column::Nullable;
use wavetap_store::schema::{
    RangeKind, SampleKind, Word, allocations, api_calls, copies, graph_launches, host_samples,
    kernels, ranges, samples,
};

use super::event::{Event, NO_LINK, link_of};
use super::names::Names;
use super::track::{Kind, TrackKey, Variety};

/// Python's threads are sampled every 10 ms or so. A sample is drawn until the next, unless that is later than this.
const LONGEST_HOST_SAMPLE_NS: i64 = 20_000_000;
const NO_FRAMES: &str = "(no Python frames)";

/// What some tables' rows need beside themselves.
pub struct Context<'a> {
    /// How far a process's recording reaches.
    pub reach: &'a dyn Fn(i64) -> i64,
    /// For `host_samples`.
    pub lines: Option<HostLines>,
}

/// Gives each row that is drawn: its place in the batch, its track and its event.
pub fn read(
    kind: Kind,
    batch: &RecordBatch,
    names: &mut Names,
    Context { reach, lines }: &Context,
    each: impl FnMut(usize, TrackKey, Event),
) {
    match kind {
        Kind::Kernels | Kind::Copies => read_work(kind, batch, names, each),
        Kind::GraphLaunches => read_graphs(graph_launches::Columns(batch), names, each),
        Kind::Ranges => read_ranges(ranges::Columns(batch), names, reach, each),
        Kind::ApiCalls => read_calls(api_calls::Columns(batch), names, each),
        Kind::HostSamples => {
            read_host_samples(host_samples::Columns(batch), names, lines.as_ref(), each)
        }
        Kind::Samples => read_samples(samples::Columns(batch), names, each),
        Kind::Allocations => read_allocations(allocations::Columns(batch), names, reach, each),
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
    mut each: impl FnMut(usize, TrackKey, Event),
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
        each(at, key, event(start[at], end[at], name, link.get(at)));
    }
}

fn read_graphs(
    rows: graph_launches::Columns,
    names: &mut Names,
    mut each: impl FnMut(usize, TrackKey, Event),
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
        each(at, key, event(start[at], end[at], Some(name), Some(link[at])));
    }
}

fn read_calls(
    rows: api_calls::Columns,
    names: &mut Names,
    mut each: impl FnMut(usize, TrackKey, Event),
) {
    let [process, tid, start, end] =
        [rows.process(), rows.tid(), rows.start_ns(), rows.end_ns()].map(|column| column.values());
    let link = rows.correlation_id();
    for (at, name) in names.numbers(rows.name(), |name| name).into_iter().enumerate() {
        let key = TrackKey { process: Some(process[at]), place: tid[at], ..TrackKey::default() };
        each(at, key, event(start[at], end[at], name, link.get(at)));
    }
}

fn read_ranges(
    rows: ranges::Columns,
    names: &mut Names,
    reach: impl Fn(i64) -> i64,
    mut each: impl FnMut(usize, TrackKey, Event),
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
        each(at, key, Event { unfinished: end.is_none(), ..range });
    }
}

/// A sample is named for its counter, and a gap for its reason.
fn read_samples(
    rows: samples::Columns,
    names: &mut Names,
    mut each: impl FnMut(usize, TrackKey, Event),
) {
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
        each(at, key, event(start, end, reasons[at].or(label), link));
    }
}

/// A sample is named for the line of the user's code that its thread was at.
fn read_host_samples(
    rows: host_samples::Columns,
    names: &mut Names,
    lines: Option<&HostLines>,
    mut each: impl FnMut(usize, TrackKey, Event),
) {
    let [process, tid, start] =
        [rows.process(), rows.tid(), rows.time_ns()].map(|column| column.values());
    let (stacks, durations) = (rows.python_stack_id(), rows.duration_ns());
    let mut by_stack = HashMap::default();
    for (at, &start) in start.iter().enumerate() {
        let name = *by_stack.entry((process[at], stacks.get(at))).or_insert_with(|| {
            let line =
                lines.zip(stacks.get(at)).and_then(|(all, id)| all.of_stack(process[at], id));
            names.number(&line.map_or(NO_FRAMES.into(), |line| line.to_string()))
        });
        let (variety, ns) = match durations.get(at) {
            Some(ns) => (Variety::Plain, ns),
            None => (Variety::Sampled, LONGEST_HOST_SAMPLE_NS),
        };
        let (process, place) = (Some(process[at]), tid[at]);
        let key = TrackKey { process, place, variety, ..TrackKey::default() };
        each(at, key, event(start, start.saturating_add(ns), Some(name), None));
    }
}

/// What an allocator says that it has handed out. Other rows tell that only once they are all replayed.
fn read_allocations(
    rows: allocations::Columns,
    names: &mut Names,
    reach: impl Fn(i64) -> i64,
    mut each: impl FnMut(usize, TrackKey, Event),
) {
    let [process, start] = [rows.process(), rows.start_ns()].map(|column| column.values());
    let (devices, in_use) = (rows.device(), rows.allocated_bytes());
    for (at, label) in names.numbers(rows.allocator().texts, |name| name).into_iter().enumerate() {
        let Some(bytes) = in_use.get(at).filter(|_| label.is_some()) else { continue };
        let (process, device) = (process[at], devices.get(at));
        let key = TrackKey { process: Some(process), device, label, ..TrackKey::default() };
        each(at, key, event(start[at], reach(process), label, Some(link_of(bytes as f64))));
    }
}
