//! Streams a recording's events to a reader: a host at a time, so that memory does not grow with the
//! number of ranks, and decoded on another thread.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use wavetap_base::threads::joined;
use wavetap_store::schema::{Table, TableId, copies, kernels};
use wavetap_store::{Error, RecordBatch, Recording, Result, Scan};

use crate::{Model, estimates};

/// Runs read side by side, which is as many as are likely to share a device.
const RUNS_TOGETHER: usize = 16;
const BATCHES_AHEAD: usize = 8;
/// Those that totals are made from.
const COLUMNS: [&str; 12] = [
    "process", "device", "name", "kind", "domain", "start_ns", "end_ns", "stack_id", "timing",
    "bytes", "tid", "depth",
];

pub enum Progress<'a> {
    /// Kernels and copies come roughly in time order.
    Rows(&'static Table, &'a RecordBatch),
    /// No more work will name the stacks that have come so far.
    RunsEnded,
    HostEnded,
}

enum Decoded {
    Rows(&'static Table, RecordBatch),
    /// A run's rows of some table end early.
    Failed(u64, Error),
    RunsEnded,
    HostEnded,
}

/// One run's rows of one table.
struct Source {
    run: u64,
    table: &'static Table,
    scan: Scan,
}

impl Iterator for Source {
    type Item = Decoded;

    fn next(&mut self) -> Option<Decoded> {
        Some(match self.scan.next()? {
            Ok(batch) => Decoded::Rows(self.table, batch),
            Err(error) => Decoded::Failed(self.run, error),
        })
    }
}

/// Interleaves kernels' and copies' batches by their first start, as adding up a device's time needs.
fn in_time_order(mut sources: Vec<Source>) -> impl Iterator<Item = Decoded> {
    let mut heads: Vec<_> = sources.iter_mut().map(Source::next).collect();
    let first_start = |decoded: &Decoded| match decoded {
        Decoded::Rows(_, batch) => kernels::Columns(batch).start_ns().values().first().copied(),
        _ => None,
    };
    std::iter::from_fn(move || {
        let starts =
            heads.iter().zip(0..).filter_map(|(head, at)| Some((first_start(head.as_ref()?), at)));
        let (_, earliest) = starts.min()?;
        std::mem::replace(&mut heads[earliest], sources[earliest].next())
    })
}

/// It stops early if nothing is listening.
fn decode(
    recording: &Recording,
    first_tables: &[&'static Table],
    more_columns: &[&str],
    sender: SyncSender<Decoded>,
) -> Result<()> {
    let send = |all: &mut dyn Iterator<Item = Decoded>| {
        all.map_while(|decoded| sender.send(decoded).ok()).for_each(drop);
    };
    let sources = |table: &'static Table| {
        let of_estimates = if recording.runs.values().any(|run| run.light) {
            &estimates::COLUMNS[..]
        } else {
            &[]
        };
        let is_wanted = |column: &str| {
            [&COLUMNS, more_columns, of_estimates].iter().any(|list| list.contains(&column))
        };
        let scans = recording.scan_by_run(table, is_wanted)?.into_iter();
        Ok::<BTreeMap<_, _>, Error>(
            scans.map(|(run, scan)| (run, Source { run, table, scan })).collect(),
        )
    };
    let mut first = first_tables.iter().map(|table| sources(table)).collect::<Result<Vec<_>>>()?;
    let mut work = [sources(&kernels::TABLE)?, sources(&copies::TABLE)?];
    let mut hosts = BTreeMap::<_, Vec<_>>::new();
    for (&number, run) in &recording.runs {
        hosts.entry(&run.host).or_default().push(number);
    }
    for runs in hosts.values() {
        for together in runs.chunks(RUNS_TOGETHER) {
            let take = |tables: &mut [BTreeMap<u64, Source>]| {
                let mut sources = Vec::new();
                for run in together {
                    sources.extend(tables.iter_mut().filter_map(|table| table.remove(run)));
                }
                sources
            };
            send(&mut take(&mut first).into_iter().flatten());
            send(&mut in_time_order(take(&mut work)).chain([Decoded::RunsEnded]));
        }
        send(&mut std::iter::once(Decoded::HostEnded));
    }
    Ok(())
}

/// Gives `reader` the `first_tables` and then the kernels and copies, and completes `model`, which is an outline.
pub fn read_events(
    recording: &Recording,
    model: &mut Model,
    first_tables: &[&'static Table],
    more_columns: &[&str],
    mut reader: impl FnMut(&Model, Progress),
) -> Result<()> {
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(BATCHES_AHEAD);
        let decoder = scope.spawn(|| decode(recording, first_tables, more_columns, sender));
        for decoded in receiver {
            match decoded {
                Decoded::Rows(table, batch) => {
                    model.add(table, &batch);
                    reader(model, Progress::Rows(table, &batch));
                }
                Decoded::Failed(run, error) => model.note_damage(recording, run, error)?,
                Decoded::RunsEnded => reader(model, Progress::RunsEnded),
                Decoded::HostEnded => reader(model, Progress::HostEnded),
            }
        }
        joined(decoder)
    })
}

/// Gives `reader` the API calls or the ranges, which depend on nothing else. Returns each damaged run's error.
pub fn read_host_events(
    recording: &Recording,
    table: &'static Table,
    mut reader: impl FnMut(Progress),
) -> Result<Vec<(u64, Error)>> {
    let is_wanted = |column: &str| match table.id {
        TableId::ApiCalls => ["name", "start_ns", "end_ns"].contains(&column),
        _ => COLUMNS.contains(&column),
    };
    let mut damage = Vec::new();
    for (run, scan) in recording.scan_by_run(table, is_wanted)? {
        for batch in scan {
            match batch {
                Ok(batch) => reader(Progress::Rows(table, &batch)),
                Err(error) => damage.push((run, error)),
            }
        }
        reader(Progress::RunsEnded);
    }
    Ok(damage)
}
