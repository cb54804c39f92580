//! Streams a recording's events to a reader: a host at a time, so that memory does not grow with the
//! number of ranks, and decoded on another thread.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use wavetap_store::schema::{Table, api_calls, copies, kernels, range_stacks, ranges};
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
    /// Stacks come before the work that names them, and kernels and copies roughly in time order.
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
fn decode(recording: &Recording, more_columns: &[&str], sender: SyncSender<Decoded>) -> Result<()> {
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
    let mut named = [sources(&range_stacks::TABLE)?, sources(&ranges::TABLE)?];
    let mut work = [sources(&kernels::TABLE)?, sources(&copies::TABLE)?];
    let mut hosts = BTreeMap::<_, Vec<_>>::new();
    for (&number, run) in &recording.runs {
        hosts.entry(&run.host).or_default().push(number);
    }
    for runs in hosts.values() {
        for together in runs.chunks(RUNS_TOGETHER) {
            let take = |[first, second]: &mut [BTreeMap<u64, Source>; 2]| {
                let sources =
                    together.iter().flat_map(|run| [first.remove(run), second.remove(run)]);
                sources.flatten().collect::<Vec<_>>()
            };
            send(&mut take(&mut named).into_iter().flatten());
            send(&mut in_time_order(take(&mut work)).chain([Decoded::RunsEnded]));
        }
        send(&mut std::iter::once(Decoded::HostEnded));
    }
    Ok(())
}

/// Gives `reader` the stacks, ranges, kernels and copies, and completes `model`, which is an outline.
pub fn read_events(
    recording: &Recording,
    model: &mut Model,
    more_columns: &[&str],
    mut reader: impl FnMut(&Model, Progress),
) -> Result<()> {
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(BATCHES_AHEAD);
        let decoder = scope.spawn(|| decode(recording, more_columns, sender));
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

/// Gives `reader` the API calls, which depend on nothing else. Returns each damaged run's error.
pub fn read_calls(
    recording: &Recording,
    mut reader: impl FnMut(&RecordBatch),
) -> Result<Vec<(u64, Error)>> {
    let is_wanted = |column: &str| ["name", "start_ns", "end_ns"].contains(&column);
    let mut damage = Vec::new();
    let note = |run, error| damage.push((run, error));
    for batch in recording.scan_past_damage(&api_calls::TABLE, is_wanted, note)? {
        reader(&batch?);
    }
    Ok(damage)
}

pub fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
