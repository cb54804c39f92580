//! The tables that timelines are read from.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use wavetap_store::schema::{
    QueueKind, Table, api_calls, copies, graph_launches, kernels, page_faults, processes, queues,
    ranges, waits,
};
use wavetap_store::{Recording, Result, Scan};

use super::order::Queue;
use crate::estimates::{self, Estimates};

/// Every table is read with its process and its times, and these columns.
const TABLES: [(&Table, &[&str]); 7] = [
    (&kernels::TABLE, &["device", "queue", "correlation_id", "stack_id", "name"]),
    (
        &copies::TABLE,
        &["device", "queue", "correlation_id", "stack_id", "kind", "bytes", "host_memory"],
    ),
    (&api_calls::TABLE, &["tid", "correlation_id", "name"]),
    (&ranges::TABLE, &["tid", "range_id", "kind", "domain", "name"]),
    (&page_faults::TABLE, &[]),
    (&graph_launches::TABLE, &["correlation_id", "graph"]),
    (&waits::TABLE, &["kind", "device", "queue", "event"]),
];

/// A recording's files, listed once for all the readers that are made from them.
pub struct Sources {
    /// By table and run.
    pub(super) scans: BTreeMap<(&'static str, u64), Scan>,
    run_of: HashMap<i64, u64>,
    /// By process. Only a light recording has any.
    pub(super) queue_kinds: HashMap<i64, HashMap<Queue, QueueKind>>,
    pub(super) estimates: Option<Arc<Estimates>>,
}

impl Sources {
    pub fn of(recording: &Recording, estimates: Option<Arc<Estimates>>) -> Result<Self> {
        let (mut scans, mut run_of) = (BTreeMap::new(), HashMap::default());
        for (table, columns) in TABLES {
            let is_wanted = |column: &str| {
                ["process", "start_ns", "end_ns"].contains(&column)
                    || columns.contains(&column)
                    || estimates.is_some() && estimates::COLUMNS.contains(&column)
            };
            let by_run = recording.scan_by_run(table, is_wanted)?.into_iter();
            scans.extend(by_run.map(|(run, scan)| ((table.name, run), scan)));
        }
        for (run, scan) in recording.scan_by_run(&processes::TABLE, |column| column == "process")? {
            for batch in scan.map_while(Result::ok) {
                let ids = processes::Columns(&batch).process().values().iter();
                run_of.extend(ids.map(|&process| (process, run)));
            }
        }
        let queue_kinds =
            if estimates.is_some() { queue_kinds(recording)? } else { HashMap::default() };
        Ok(Self { scans, run_of, queue_kinds, estimates })
    }

    pub(crate) fn run_of(&self, process: i64) -> Option<u64> {
        self.run_of.get(&process).copied()
    }
}

/// By process. Damage is left for the model to report.
fn queue_kinds(recording: &Recording) -> Result<HashMap<i64, HashMap<Queue, QueueKind>>> {
    let mut all = HashMap::<_, HashMap<_, _>>::default();
    for batch in recording.scan_past_damage(&queues::TABLE, |_| true, |_, _| {})? {
        let batch = batch?;
        let rows = queues::Columns(&batch);
        for row in 0..batch.num_rows() {
            let queue = (rows.device().value(row), rows.queue().value(row));
            let kinds = all.entry(rows.process().value(row)).or_default();
            kinds.extend(rows.kind().value(row).known().map(|kind| (queue, kind)));
        }
    }
    Ok(all)
}
