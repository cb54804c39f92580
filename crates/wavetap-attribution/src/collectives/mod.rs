//! Exchanges between ranks: each one's bandwidth, who arrived last, and how long the others waited.
//!
//! A collective's kernels all end together, so the rank that arrived last has the shortest, and the
//! rest of each other's time was waiting. Only lengths are compared, so hosts' clocks need not agree.

mod calls;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use wavetap_base::units;
use wavetap_base::words::counted;
use wavetap_model::{Caveat, CaveatKind, Census, Model};
use wavetap_store::schema::{Collective, TableId, Word};
use wavetap_store::{Recording, Result};

use self::calls::{Call, Calls, GroupKey};
use crate::coverage::Coverage;

#[derive(Serialize, Debug)]
pub struct Collectives {
    /// The part of the run, in words.
    pub covers: String,
    /// Longest first.
    pub exchanges: Vec<Exchange>,
    /// Those that were compared with others. The one that others waited for longest is first.
    pub ranks: Vec<Arrivals>,
    pub caveats: Vec<Caveat>,
}

/// The calls of one operation, size and type in one group, on all ranks.
#[derive(Serialize, Debug)]
pub struct Exchange {
    pub operation: Word<Collective>,
    /// The whole buffer, as nccl-tests counts it.
    pub bytes: Option<i64>,
    pub element_type: Option<String>,
    pub group_id: Option<String>,
    pub group_size: Option<i64>,
    pub calls: u64,
    /// The calls that have a kernel to themselves, with a time. The rest is of these.
    pub timed_calls: u64,
    pub total_ns: u64,
    /// The part of that spent waiting for the last rank. `None` if ranks could not be compared.
    pub wait_ns: Option<u64>,
    /// The median time of a call, without its wait where that is known.
    pub transfer_ns: Option<u64>,
    pub bytes_per_second: Option<f64>,
    pub bus_bytes_per_second: Option<f64>,
}

#[derive(Serialize, Default, Debug)]
pub struct Arrivals {
    pub process: i64,
    pub rank: Option<i64>,
    /// The collectives in which it was compared with the other ranks.
    pub compared: u64,
    pub times_last: u64,
    /// What it waited for others.
    pub wait_ns: u64,
    /// What each of the others waited on average when it was last, added up.
    pub caused_wait_ns: u64,
}

#[derive(Default)]
struct Times {
    calls: u64,
    kernel_ns: Vec<u64>,
    /// Of the calls that were compared across ranks.
    transfer_ns: Vec<u64>,
    wait_ns: u64,
}

type ExchangeKey = (Word<Collective>, Option<i64>, Option<u32>, GroupKey);

fn key_of(call: &Call) -> ExchangeKey {
    (call.operation, call.bytes, call.element_type, call.group_key())
}

/// How many times a call's `bytes` the whole buffer is, and how many times that crosses each link.
fn factors(operation: Collective, ranks: i64) -> (i64, f64) {
    let of_others = (ranks as f64 - 1.0) / ranks as f64;
    match operation {
        Collective::AllReduce => (1, 2.0 * of_others),
        Collective::AllGather
        | Collective::ReduceScatter
        | Collective::AllToAll
        | Collective::Gather
        | Collective::Scatter => (ranks, of_others),
        Collective::Broadcast | Collective::Reduce | Collective::Send | Collective::Receive => {
            (1, 1.0)
        }
    }
}

/// No rank can finish it until all have begun.
fn is_rendezvous(call: &Call) -> bool {
    use Collective::*;
    call.operation.is_any(&[AllReduce, AllGather, ReduceScatter, AllToAll])
}

impl Collectives {
    /// Of the steady steps, unless a part is selected or `is_whole_run`.
    pub fn of(recording: &Recording, is_whole_run: bool) -> Result<Self> {
        let (model, census) = (Model::of(recording)?, Census::of(recording)?);
        let coverage = match is_whole_run {
            true => Coverage::as_selected(recording),
            false => Coverage::steady(recording, &model, &census)?,
        };
        let mut calls = Calls::read(&coverage.recording, census.processes().count())?;
        calls.by_process.values_mut().for_each(|calls| disown_shared_kernels(calls));

        let mut times = BTreeMap::<ExchangeKey, Times>::new();
        let mut meetings = BTreeMap::<(GroupKey, u64), Vec<(i64, &Call)>>::new();
        // Ranks' calls are paired by counting them, which a gap in one rank's would upset.
        let can_compare = model.capture.paused_processes().next().is_none()
            && model.losses().iter().all(|loss| loss.kind != TableId::Collectives);
        for (&process, call) in
            calls.by_process.iter().flat_map(|(it, calls)| calls.iter().map(move |call| (it, call)))
        {
            let own = times.entry(key_of(call)).or_default();
            own.calls += 1;
            own.kernel_ns.extend(call.kernel_ns);
            if can_compare && is_rendezvous(call) && call.kernel_ns.is_some() {
                meetings.entry((call.group_key(), call.ordinal)).or_default().push((process, call));
            }
        }
        let mut ranks = BTreeMap::new();
        meetings
            .values()
            .filter(|it| is_whole(it))
            .for_each(|it| compare(it, &mut times, &mut ranks));
        let ranks = ranks.into_iter().map(|(process, it)| Arrivals {
            process,
            rank: model.rank_of(process),
            ..it
        });
        let mut ranks = Vec::from_iter(ranks);
        ranks.sort_by_key(|rank| Reverse(rank.caused_wait_ns));
        let mut exchanges =
            Vec::from_iter(times.into_iter().map(|(key, times)| exchange(key, times, &calls)));
        exchanges.sort_by_key(|exchange| Reverse((exchange.total_ns, exchange.calls)));

        let mut caveats = own_caveats(&exchanges, calls.is_cut);
        caveats.extend(model.caveats());
        Ok(Self { covers: coverage.words, exchanges, ranks, caveats })
    }
}

/// Calls that were grouped share one kernel, whose time cannot be divided among them.
fn disown_shared_kernels(calls: &mut [Call]) {
    let mut uses = BTreeMap::<_, u32>::new();
    calls.iter().for_each(|call| *uses.entry(call.correlation_id).or_default() += 1);
    calls
        .iter_mut()
        .filter(|call| uses[&call.correlation_id] > 1)
        .for_each(|call| call.kernel_ns = None);
}

/// Whether these are the calls of all of a group's ranks, and agree on what they do.
fn is_whole(meeting: &[(i64, &Call)]) -> bool {
    let first = meeting[0].1;
    let mut places = Vec::from_iter(meeting.iter().filter_map(|(_, call)| call.rank_in_group));
    places.sort();
    let sizes_may_differ = first.operation == Collective::AllToAll;
    meeting.len() > 1
        && first.group_size == Some(meeting.len() as i64)
        && places.is_sorted_by(|a, b| a < b)
        && meeting.iter().all(|(_, it)| {
            it.operation == first.operation && (sizes_may_differ || it.bytes == first.bytes)
        })
}

fn compare(
    meeting: &[(i64, &Call)],
    times: &mut BTreeMap<ExchangeKey, Times>,
    ranks: &mut BTreeMap<i64, Arrivals>,
) {
    let lengths = meeting.iter().map(|&(process, call)| (call.kernel_ns.unwrap_or(0), process));
    let Some((shortest, last)) = lengths.min() else { return };
    let mut all_waits = 0u64;
    for &(process, call) in meeting {
        let wait_ns = call.kernel_ns.unwrap_or(0) - shortest;
        let (own, rank) =
            (times.entry(key_of(call)).or_default(), ranks.entry(process).or_default());
        own.transfer_ns.push(shortest);
        own.wait_ns = own.wait_ns.saturating_add(wait_ns);
        rank.compared += 1;
        rank.wait_ns = rank.wait_ns.saturating_add(wait_ns);
        all_waits = all_waits.saturating_add(wait_ns);
    }
    let last = ranks.entry(last).or_default();
    last.times_last += 1;
    last.caused_wait_ns =
        last.caused_wait_ns.saturating_add(all_waits / (meeting.len() as u64 - 1));
}

fn exchange(
    (operation, bytes, element_type, (group, group_size)): ExchangeKey,
    times: Times,
    calls: &Calls,
) -> Exchange {
    let factors = operation
        .known()
        .zip(group_size.filter(|&size| size > 0))
        .map(|(it, size)| factors(it, size));
    let bytes = bytes.map(|bytes| bytes.saturating_mul(factors.map_or(1, |factors| factors.0)));
    let is_compared = !times.transfer_ns.is_empty();
    let transfer_ns =
        wavetap_model::median(if is_compared { &times.transfer_ns } else { &times.kernel_ns })
            .copied();
    let rate = bytes
        .zip(transfer_ns.filter(|&ns| ns > 0))
        .map(|(bytes, ns)| bytes as f64 * 1e9 / ns as f64);
    Exchange {
        operation,
        bytes,
        element_type: element_type.map(|text| calls.texts.name(text).into()),
        group_id: group.map(|text| calls.texts.name(text).into()),
        group_size,
        calls: times.calls,
        timed_calls: times.kernel_ns.len() as u64,
        total_ns: times.kernel_ns.iter().copied().fold(0, u64::saturating_add),
        wait_ns: is_compared.then_some(times.wait_ns),
        transfer_ns,
        bytes_per_second: rate,
        bus_bytes_per_second: rate.zip(factors).map(|(rate, (_, factor))| rate * factor),
    }
}

fn own_caveats(exchanges: &[Exchange], is_cut: bool) -> Vec<Caveat> {
    let mut caveats = Vec::new();
    if exchanges.is_empty() {
        caveats.push(CaveatKind::Warning.says(
            "There are no calls of collectives here. `wavetap record` takes them from NCCL, and \
             torch.profiler when it traces the CPU's activity too.",
        ));
    }
    let [all, timed] = [|it: &Exchange| it.calls, |it: &Exchange| it.timed_calls]
        .map(|count| exchanges.iter().map(count).sum::<u64>());
    if timed < all {
        caveats.push(CaveatKind::Note.says(format!(
            "{} of {} have no time. They shared a kernel with other calls, ran in a graph or in a group \
             of one rank, or were not timed.",
            units::count(all - timed),
            counted(all, "call")
        )));
    }
    if exchanges.iter().any(|exchange| exchange.timed_calls > 0 && exchange.wait_ns.is_none()) {
        caveats.push(CaveatKind::Note.says(
            "Where no wait is given, the time includes waiting for other ranks, so the bandwidth is a \
             lower bound. Waits are known for all_reduce, all_gather, reduce_scatter and all_to_all, \
             when every rank of the group was recorded without a pause.",
        ));
    }
    if is_cut {
        caveats.push(CaveatKind::Warning.says(
            "There are too many calls to compare, so only each rank's first ones are counted. Choose \
             fewer steps with --steps.",
        ));
    }
    caveats
}
