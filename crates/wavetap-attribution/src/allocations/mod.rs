//! GPU memory over time: the peak and who held it, growth from step to step, and failed allocations.

mod events;
mod holders;
mod ledger;
mod replay;

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::path::PathBuf;

use rustix::fs::{Access, access};
use serde::Serialize;
use wavetap_base::words::counted;
use wavetap_model::steps::{Finder, Role};
use wavetap_model::{Caveat, CaveatKind, Census, Model};
use wavetap_store::Recording;
use wavetap_store::schema::{Allocator, Word};

use self::events::Events;
pub use self::holders::Holder;
use self::holders::Holders;
use self::replay::Replay;
use crate::coverage::{Coverage, has_host_time};
use crate::{Error, Folding, Result};

#[derive(Serialize, Debug)]
pub struct Allocations {
    /// That of the first pool.
    pub peak_bytes: Option<i64>,
    /// The part of the run, in words.
    pub covers: String,
    /// Those inside an allocator come first, and among each kind the one with the highest peak.
    pub pools: Vec<Pool>,
    pub caveats: Vec<Caveat>,
}

/// What one process has of one device's memory, from the driver or within one allocator.
#[derive(Serialize, Debug)]
pub struct Pool {
    pub process: i64,
    pub rank: Option<i64>,
    pub device: Option<i64>,
    pub device_name: Option<String>,
    pub allocator: Option<Word<Allocator>>,
    pub peak_bytes: i64,
    /// Times are from the start of the run.
    pub peak_time_ns: i64,
    /// The most that the allocator held from the driver.
    pub peak_reserved_bytes: Option<i64>,
    pub allocations: u64,
    pub frees: u64,
    /// At the peak, largest first.
    pub holders: Vec<Held>,
    pub timeline: Vec<Moment>,
    pub growth: Option<Growth>,
    pub out_of_memory_count: u64,
    /// The first few, and the last.
    pub out_of_memory: Vec<Failure>,
}

#[derive(Serialize, Debug)]
pub struct Held {
    #[serde(flatten)]
    pub holder: Holder,
    /// It was allocated before the recording began.
    pub is_from_before: bool,
    pub bytes: i64,
    pub blocks: Option<i64>,
}

/// The most that was in use from this time until the next.
#[derive(Serialize, Debug)]
pub struct Moment {
    pub time_ns: i64,
    pub bytes: i64,
}

/// Compares what is in use as each step after warm-up begins.
#[derive(Serialize, Debug)]
pub struct Growth {
    pub steps: u64,
    pub growing_steps: u64,
    pub first_bytes: i64,
    pub last_bytes: i64,
    pub bytes_per_step: i64,
    /// What each gained over all those steps.
    pub holders: Vec<Held>,
}

#[derive(Serialize, Debug)]
pub struct Failure {
    pub time_ns: i64,
    pub requested_bytes: Option<i64>,
    pub requested_by: Holder,
    pub allocated_bytes: i64,
    pub reserved_bytes: Option<i64>,
    pub holders: Vec<Held>,
}

/// The temporary folder is often memory, so it is only for a recording that cannot be written to.
fn sorting_folder(recording: &Recording) -> PathBuf {
    let is_writable = access(recording.root(), Access::WRITE_OK).is_ok();
    if is_writable { recording.root().into() } else { std::env::temp_dir() }
}

impl Allocations {
    /// Of all ranks, or of one.
    pub fn of(recording: &Recording, folding: &Folding, rank: Option<i64>) -> Result<Self> {
        let (model, census) = (Model::of(recording)?, Census::of(recording)?);
        let is_chosen = |process| rank.is_none() || model.rank_of(process) == rank;
        let (mut holders, folder) = (Holders::read(recording, folding)?, sorting_folder(recording));
        let mut events = Events::read(recording, &mut holders, is_chosen, &folder)?;
        if let Some(rank) =
            rank.filter(|_| events.extents.is_empty() && !census.processes().any(is_chosen))
        {
            return Err(Error::NoSuchRank(rank));
        }
        let (allocators, extents) =
            (events.allocators.clone(), std::mem::take(&mut events.extents));
        let (finder, selection) = (Finder::new(recording, &model, &census)?, recording.selection());

        let (mut pools, mut missed_frees) = (Vec::new(), 0);
        let mut finish = |mut replay: Replay| {
            replay.advance_to(i64::MAX);
            missed_frees += replay.missed_frees;
            pools.extend(pools_of(&replay, &allocators, &holders.all, &model));
        };
        let mut current = None::<Replay>;
        events.drain(|process, time, event| {
            let Some(&extent) = extents.get(&process) else { return Ok(()) };
            current.take_if(|replay| replay.process != process).map(&mut finish);
            let replay = match &mut current {
                Some(replay) => replay,
                none => {
                    let mut starts = VecDeque::new();
                    finder.each_step(process, |_, step| {
                        let is_wanted = step.role != Role::WarmUp
                            && has_host_time(selection, process, step.host_start);
                        starts.extend(is_wanted.then_some(step.host_start));
                        true
                    })?;
                    none.insert(Replay::new(process, extent, starts))
                }
            };
            replay.apply(time, &event, has_host_time(selection, process, time));
            Ok(())
        })?;
        current.map(finish);
        pools.sort_by_key(|pool| {
            (pool.allocator.is_none(), pool.device.is_none(), Reverse(pool.peak_bytes))
        });

        let mut caveats = own_caveats(&pools, missed_frees, model.is_imported());
        caveats.extend(model.caveats());
        let (peak_bytes, covers) =
            (pools.first().map(|it| it.peak_bytes), Coverage::as_selected(recording).words);
        Ok(Self { peak_bytes, covers, pools, caveats })
    }
}

fn pools_of(
    replay: &Replay,
    allocators: &[Option<Word<Allocator>>],
    holders: &[Holder],
    model: &Model,
) -> Vec<Pool> {
    let zero = model.start_ns();
    let pools = replay.ledgers.iter().filter_map(|(&(allocator, device), ledger)| {
        let peak = ledger.peak.as_ref()?;
        Some(Pool {
            process: replay.process,
            rank: model.rank_of(replay.process),
            device,
            device_name: device.and_then(|device| model.device_name(device)),
            allocator: allocators[allocator],
            peak_bytes: peak.bytes,
            peak_time_ns: peak.time.saturating_sub(zero),
            peak_reserved_bytes: ledger.most_reserved_bytes,
            allocations: ledger.allocations,
            frees: ledger.frees,
            holders: peak.holders(holders),
            timeline: ledger.timeline(zero),
            growth: ledger.growth(holders),
            out_of_memory_count: ledger.failure_count,
            out_of_memory: ledger.failures(zero, holders),
        })
    });
    pools.collect()
}

fn own_caveats(pools: &[Pool], missed_frees: u64, is_imported: bool) -> Vec<Caveat> {
    let mut caveats = Vec::new();
    if pools.is_empty() {
        caveats.push(CaveatKind::Warning.says(
            "There are no allocations here. Record them with `wavetap record --allocations`, or with \
             torch.profiler's profile_memory=True.",
        ));
    }
    if missed_frees > 0 {
        caveats.push(CaveatKind::Warning.says(format!(
            "{} had the address of a block whose free is not in the recording. Such a block counts as \
             in use until then, so the figures may be too high.",
            counted(missed_frees, "allocation")
        )));
    }
    if is_imported && pools.iter().flat_map(|pool| &pool.holders).any(|it| it.holder.line.is_some())
    {
        caveats.push(crate::python::lines_of_imports());
    }
    caveats
}
