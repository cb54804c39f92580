//! Calls of collectives, each held until it is known which launch carried it out.

use std::collections::VecDeque;

use foldhash::HashMap;
use wavetap_store::schema::collectives;
use wavetap_wire::record::{Collective, CollectiveCall};

use super::devices::known;
use super::windows::Windows;
use crate::host_clock::HostClock;
use crate::output::Rows;

/// By `ncclDataType_t`, with the bytes in an element.
const TYPES: [(&str, u64); 12] = [
    ("int8", 1),
    ("uint8", 1),
    ("int32", 4),
    ("uint32", 4),
    ("int64", 8),
    ("uint64", 8),
    ("float16", 2),
    ("float32", 4),
    ("float64", 8),
    ("bfloat16", 2),
    ("float8_e4m3", 1),
    ("float8_e5m2", 1),
];
/// CUPTI reports a launch only once the work around it has finished.
const PATIENCE_NS: i64 = 10_000_000_000;

struct Held {
    call: CollectiveCall,
    operation: Collective,
    start_ns: i64,
    end_ns: i64,
    launched_by_ns: i64,
    /// Of the last launch within it, since a first call may set things up before its kernel.
    correlation: Option<u64>,
    /// Its thread has been seen to launch later work.
    is_settled: bool,
}

/// By thread, in order.
#[derive(Default)]
pub struct Collectives(HashMap<u32, VecDeque<Held>>);

impl Collectives {
    /// `None` if it makes no sense.
    pub fn add(
        &mut self,
        tid: u32,
        call: CollectiveCall,
        windows: &Windows,
        clock: &HostClock,
    ) -> Option<()> {
        let [start_ns, end_ns, launched_by_ns] =
            [call.start, call.end, call.launched_by].map(|stamp| clock.ns(stamp));
        let held = Held {
            call,
            operation: Collective::from_code(call.operation)?,
            start_ns,
            end_ns,
            launched_by_ns,
            correlation: None,
            is_settled: false,
        };
        self.0.entry(tid).or_default().extend(windows.overlap(start_ns, end_ns).then_some(held));
        Some(())
    }

    #[inline(always)]
    pub fn note_launch(&mut self, tid: u32, ns: i64, correlation: u64) {
        let Some(calls) = (!self.0.is_empty()).then(|| self.0.get_mut(&tid)).flatten() else {
            return;
        };
        let (first, last) = (
            calls.partition_point(|held| held.is_settled),
            calls.partition_point(|held| held.start_ns <= ns),
        );
        for held in calls.range_mut(first.min(last)..last) {
            held.is_settled = ns > held.launched_by_ns;
            held.correlation = if held.is_settled { held.correlation } else { Some(correlation) };
        }
    }

    pub fn write_ready(&mut self, process: i64, now_ns: i64, rows: &mut Rows) {
        self.0.retain(|&tid, calls| {
            let ready = calls
                .iter()
                .take_while(|held| {
                    held.is_settled || now_ns.saturating_sub(held.launched_by_ns) > PATIENCE_NS
                })
                .count();
            for Held { call, operation, start_ns, end_ns, correlation, .. } in calls.drain(..ready)
            {
                let (element, group) = (
                    TYPES.get(call.element_type as usize),
                    (call.group != 0).then(|| format!("{:016x}", call.group)),
                );
                let [group_size, rank_in_group] = [call.group_size, call.rank]
                    .map(|number| (number >= 0).then_some(number.into()));
                rows.collectives.push(collectives::Row {
                    process,
                    tid: tid.into(),
                    correlation_id: correlation.map(|id| id as i64),
                    start_ns,
                    end_ns,
                    operation: operation.into(),
                    bytes: element.map(|(_, bytes)| call.elements.saturating_mul(*bytes) as i64),
                    element_type: element.map(|(name, _)| *name),
                    group_id: group.as_deref(),
                    group_size,
                    rank_in_group,
                    peer: known(call.peer),
                });
            }
            !calls.is_empty()
        });
    }
}
