//! Exact totals by name for a span. An event that crosses its edge counts for the part within.

use std::cmp::Reverse;
use std::thread;

use serde_json::{Value, json};
use wavetap_base::threads::joined;

use super::Span;
use crate::index::event::value_of;
use crate::index::tree::Part;
use crate::index::{Index, Kind, Lane, Role, Variety};
use crate::{Cancel, Result};

const MOST_ROWS: usize = 100;

#[derive(Clone, Copy, Default)]
struct Total {
    count: u64,
    ns: u64,
    longest: u64,
    untimed: u64,
    /// Some of its events have no time, or stand for others.
    is_partial: bool,
}

impl Total {
    fn known_ns(&self) -> Option<u64> {
        (!self.is_partial).then_some(self.ns)
    }
}

/// The time that something spends in the span, or `None` if it only ends or begins at the edge.
#[inline]
fn overlap(span: Span, start: i64, end: i64) -> Option<u64> {
    let (from, to) = (start.max(span.start), end.min(span.end));
    (from < to || (from == to && start == end)).then(|| to.abs_diff(from))
}

fn by_name(index: &Index, kind: Kind, span: Span, cancel: &Cancel) -> Result<Value> {
    const NODES_BETWEEN_CHECKS: u32 = 1 << 18;
    let (names, mut nodes) = (&index.table(kind).names, 0u32);
    let mut totals = vec![Total::default(); names.len()];
    for lane in index.lanes.iter().filter(|lane| lane.kind == kind) {
        let (is_untimed, adds_up) =
            (lane.key.variety == Variety::Untimed, lane.key.variety.adds_up());
        index.walk(lane, |part| match part {
            Part::Node(node) => {
                nodes = nodes.wrapping_add(1);
                if nodes.is_multiple_of(NODES_BETWEEN_CHECKS) {
                    index.limit_memory();
                }
                node.touches(span.start, span.end) && !cancel.is_set()
            }
            Part::Event(event) => {
                if let Some(ns) = overlap(span, event.start, event.end) {
                    let total = &mut totals[event.name as usize];
                    total.count += 1;
                    total.untimed += u64::from(is_untimed);
                    total.is_partial |= !adds_up;
                    (total.ns, total.longest) =
                        (total.ns.saturating_add(ns), total.longest.max(ns));
                }
                false
            }
        })?;
    }
    let mut rows: Vec<_> = names.iter().zip(totals).filter(|(_, total)| total.count > 0).collect();
    rows.sort_by_key(|(_, total)| Reverse((total.known_ns(), total.count)));
    let shown = rows.iter().take(MOST_ROWS).map(|(name, total)| {
        json!({
            "name": name.text,
            "label": name.label(),
            "count": total.count,
            "total_ns": total.known_ns(),
            "max_ns": (total.untimed < total.count).then_some(total.longest),
        })
    });
    Ok(json!({
        "kind": kind,
        "count": rows.iter().map(|(_, total)| total.count).sum::<u64>(),
        "total_ns": rows.iter().try_fold(0u64, |sum, (_, total)| Some(sum.saturating_add(total.known_ns()?))),
        "names": rows.len(),
        "rows": shown.collect::<Vec<_>>(),
    }))
}

fn counter(index: &Index, number: usize, lane: &Lane, span: Span) -> Result<Option<Value>> {
    let (mut sum, mut covered, mut links) = (0.0, 0.0, None::<(i64, i64)>);
    index.walk(lane, |part| match part {
        Part::Node(node) => node.touches(span.start, span.end),
        Part::Event(event) => {
            if let Some(ns) = overlap(span, event.start, event.end) {
                (sum, covered) = (sum + value_of(event.link) * ns as f64, covered + ns as f64);
                let (least, most) = links.unwrap_or((event.link, event.link));
                links = Some((least.min(event.link), most.max(event.link)));
            }
            false
        }
    })?;
    Ok(links.map(|(least, most)| {
        json!({ "lane": number, "least": value_of(least), "mean": sum / covered, "most": value_of(most) })
    }))
}

pub fn of(index: &Index, span: Span, cancel: &Cancel) -> Result<Value> {
    let kinds = [
        Kind::Kernels,
        Kind::Copies,
        Kind::GraphLaunches,
        Kind::Ranges,
        Kind::ApiCalls,
        Kind::HostSamples,
    ];
    let tables = thread::scope(|scope| {
        let threads = kinds.map(|kind| scope.spawn(move || by_name(index, kind, span, cancel)));
        threads.map(joined)
    });
    let (tables, mut counters) = (tables.into_iter().collect::<Result<Vec<_>>>()?, Vec::new());
    for (number, lane) in
        index.lanes.iter().enumerate().filter(|(_, lane)| lane.role == Role::Values)
    {
        cancel.check()?;
        counters.extend(counter(index, number, lane, span)?);
    }
    cancel.check().map(|()| json!({ "tables": tables, "counters": counters }))
}
