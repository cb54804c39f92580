//! All that is known of one event: its row, its place, and the launch or the work that it joins to.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use wavetap_attribution::{HostLines, PythonLine};
use wavetap_base::sort::Record;
use wavetap_store::schema::range_stacks;

use super::EventId;
use crate::index::event::{Event, NO_LINK};
use crate::index::tree::Part;
use crate::index::{Index, Kind, Lane};
use crate::json::{self, Row};
use crate::{Cancel, Error, Result, Viewer};

/// A graph launch may have thousands of kernels, which `linked_spans` then stands for.
const MOST_LINKS: usize = 12;

fn numbered_lanes(index: &Index) -> impl Iterator<Item = (usize, &Lane)> {
    index.lanes.iter().enumerate()
}

fn locate(index: &Index, id: EventId) -> Result<(usize, Event)> {
    for (number, lane) in numbered_lanes(index).filter(|(_, lane)| lane.kind == id.kind) {
        let mut found = None;
        index.walk(lane, |part| match part {
            Part::Node(node) => found.is_none() && node.touches(id.start, id.start),
            Part::Event(event) => {
                found = found.or((EventId::of(id.kind, event) == id).then_some(*event));
                false
            }
        })?;
        if let Some(event) = found {
            return Ok((number, event));
        }
    }
    Err(Error::Request(format!("this recording has no event {}", String::from(id))))
}

fn placed(index: &Index, lane: usize, event: &Event) -> Value {
    let kind = index.lanes[lane].kind;
    json!({
        "id": EventId::of(kind, event),
        "kind": kind,
        "lane": lane,
        "label": index.name(kind, event.name).label(),
        "start": event.start,
        "end": event.end,
        "unfinished": event.unfinished,
    })
}

/// The events of the same process that have its correlation id, on the other side of the launch.
fn linked(index: &Index, own: &Lane, link: i64, cancel: &Cancel) -> Result<Vec<(usize, Event)>> {
    let kinds: &[_] = match own.kind {
        _ if link == NO_LINK => &[],
        Kind::Kernels | Kind::Copies | Kind::GraphLaunches => &[Kind::ApiCalls],
        Kind::ApiCalls => &[Kind::Kernels, Kind::Copies, Kind::GraphLaunches],
        Kind::Ranges | Kind::HostSamples | Kind::Samples | Kind::Allocations => &[],
    };
    let is_candidate =
        |lane: &Lane| kinds.contains(&lane.kind) && lane.key.process == own.key.process;
    let mut found = Vec::new();
    for (number, lane) in numbered_lanes(index).filter(|(_, lane)| is_candidate(lane)) {
        // Ids mostly grow with time, so few nodes span this one.
        index.walk(lane, |part| match part {
            Part::Node(node) => {
                (node.least_link..=node.most_link).contains(&link) && !cancel.is_set()
            }
            Part::Event(event) => {
                found.extend((event.link == link).then_some((number, *event)));
                false
            }
        })?;
    }
    found.sort_by_key(|(_, event)| event.order());
    cancel.check().map(|()| found)
}

/// For each lane, from the start of the first of these events to the end of the last.
fn spans_by_lane(events: &[(usize, Event)]) -> Value {
    let mut spans = BTreeMap::new();
    for (lane, event) in events {
        let (_, end) = spans.entry(*lane).or_insert((event.start, event.end));
        *end = event.end.max(*end);
    }
    let described = |(lane, (start, end))| json!({ "lane": lane, "start": start, "end": end });
    spans.into_iter().map(described).collect()
}

fn stored_row(viewer: &Viewer, id: EventId) -> Result<Row> {
    let table = id.kind.table();
    let mut scans = viewer.recording.scan_by_run(table, |_| true)?;
    let scan = viewer.index.table(id.kind).run_of(id.row).and_then(|(run, place)| {
        let discarded = viewer.recording.runs.get(&run)?.discarded_rows.as_ref();
        let discarded = discarded.and_then(|rows| rows.get(table.name)).unwrap_or(&0);
        Some(scans.remove(&run)?.starting_at(discarded.saturating_add(place)))
    });
    let batch = scan.and_then(|mut scan| scan.next()).transpose()?;
    let row = batch.filter(|batch| batch.num_rows() > 0).map(|batch| json::row(table, &batch, 0));
    let start = if id.kind == Kind::HostSamples { "time_ns" } else { "start_ns" };
    row.filter(|row| id.kind == Kind::Samples || row[start] == id.start).ok_or_else(|| {
        Error::Request(
            "the recording has changed since it was opened. Run `wavetap view` again or, for a flight recording that is going on, view a `wavetap ctl snapshot` of it".into(),
        )
    })
}

/// The ranges that were open at a launch, outermost first.
fn ranges_around(viewer: &Viewer, row: &Row) -> Result<Vec<String>> {
    let number = |column| row.get(column).and_then(Value::as_i64);
    let Some(wanted) = number("process").zip(number("stack_id")) else { return Ok(Vec::new()) };
    let mut ranges = Vec::new();
    for batch in json::batches(&viewer.recording, &range_stacks::TABLE)? {
        let batch = batch?;
        let rows = range_stacks::Columns(&batch);
        let keys = rows.process().values().iter().zip(rows.stack_id().values());
        for (at, _) in
            keys.enumerate().filter(|(_, (process, stack))| (**process, **stack) == wanted)
        {
            ranges.push((rows.position().value(at), rows.name().value(at).to_owned()));
        }
    }
    ranges.sort();
    Ok(ranges.into_iter().map(|(_, name)| name).collect())
}

/// The line of the user's Python code that made it, and the library's function that the line called.
fn python_line(viewer: &Viewer, row: &Row) -> Result<Option<PythonLine>> {
    let number = |column| row.get(column).and_then(Value::as_i64);
    let Some((process, stack)) = number("process").zip(number("python_stack_id")) else {
        return Ok(None);
    };
    Ok(viewer.host_lines.get(|| HostLines::of(&viewer.recording))?.of_stack(process, stack))
}

pub fn of(viewer: &Viewer, id: EventId, cancel: &Cancel) -> Result<Value> {
    let index = &viewer.index;
    let (lane, event) = locate(index, id)?;
    let links = linked(index, &index.lanes[lane], event.link, cancel)?;
    let row = stored_row(viewer, id)?;
    let mut details = placed(index, lane, &event);
    details["link_count"] = links.len().into();
    details["links"] =
        links.iter().take(MOST_LINKS).map(|(lane, event)| placed(index, *lane, event)).collect();
    details["linked_spans"] = spans_by_lane(&links);
    details["ranges"] = ranges_around(viewer, &row)?.into();
    details["python"] = json!(python_line(viewer, &row)?);
    details["row"] = row.into();
    Ok(details)
}
