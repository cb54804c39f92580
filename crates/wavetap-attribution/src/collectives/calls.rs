//! The calls of collectives, each joined to the kernel that carried it out.

use std::collections::BTreeMap;

use foldhash::HashMap;
use wavetap_model::{ByName, duration};
use wavetap_store::column::Nullable;
use wavetap_store::schema::{Collective, Timing, Word, api_calls, collectives, kernels};
use wavetap_store::{Recording, Result};

use crate::coverage::has_host_time;
use crate::each_batch;

/// Shared out among the processes.
const MOST_CALLS: usize = 1_000_000;
/// Between `ncclGroupStart` and `ncclGroupEnd`, a call returns before its kernel is launched.
const GROUP_REACH_NS: i64 = 10_000_000;

pub struct Call {
    pub tid: i64,
    pub start: i64,
    pub end: i64,
    pub operation: Word<Collective>,
    pub bytes: Option<i64>,
    /// These two are indexes among `Calls::texts`.
    pub element_type: Option<u32>,
    pub group: Option<u32>,
    pub group_size: Option<i64>,
    pub rank_in_group: Option<i64>,
    /// How many calls the process had made in this group before.
    pub ordinal: u64,
    pub correlation_id: Option<i64>,
    pub kernel_ns: Option<u64>,
}

/// A group's id or, where that is not known, its size.
pub type GroupKey = (Option<u32>, Option<i64>);

impl Call {
    pub fn group_key(&self) -> GroupKey {
        (self.group, self.group_size)
    }

    /// Every rank of the group takes part in it.
    pub fn is_of_whole_group(&self) -> bool {
        !self.operation.is_any(&[Collective::Send, Collective::Receive])
    }
}

pub struct Calls {
    /// The selected ones, in the order that they were made.
    pub by_process: BTreeMap<i64, Vec<Call>>,
    pub texts: ByName<()>,
    pub is_cut: bool,
}

impl Calls {
    pub fn read(recording: &Recording, processes: usize) -> Result<Self> {
        let mut this =
            Self { by_process: BTreeMap::new(), texts: ByName::new(100_000), is_cut: false };
        this.read_calls(recording, MOST_CALLS / processes.max(1))?;
        if !this.by_process.is_empty() {
            this.join_kernels(&recording.whole())?;
        }
        Ok(this)
    }

    fn read_calls(&mut self, recording: &Recording, most: usize) -> Result<()> {
        let mut counts = HashMap::<(i64, GroupKey), u64>::default();
        each_batch(&recording.whole(), &collectives::TABLE, &[], |batch| {
            let rows = collectives::Columns(batch);
            let (processes, threads, starts, ends) =
                (rows.process(), rows.tid(), rows.start_ns(), rows.end_ns());
            let (operations, texts) = (rows.operation(), [rows.element_type(), rows.group_id()]);
            let numbers =
                [rows.bytes(), rows.group_size(), rows.rank_in_group(), rows.correlation_id()];
            for row in 0..batch.num_rows() {
                let [element_type, group] =
                    texts.map(|it| it.get(row).map(|text| self.texts.index(text)));
                let [bytes, group_size, rank_in_group, correlation_id] =
                    numbers.map(|it| it.get(row));
                let process = processes.value(row);
                let count = counts.entry((process, (group, group_size))).or_default();
                let call = Call {
                    tid: threads.value(row),
                    start: starts.value(row),
                    end: ends.value(row),
                    operation: operations.value(row),
                    bytes,
                    element_type,
                    group,
                    group_size,
                    rank_in_group,
                    ordinal: *count,
                    correlation_id,
                    kernel_ns: None,
                };
                *count += u64::from(call.is_of_whole_group());
                if has_host_time(recording.selection(), process, call.start) {
                    let calls = self.by_process.entry(process).or_default();
                    self.is_cut |= calls.len() == most;
                    calls.extend((calls.len() < most).then_some(call));
                }
            }
        })?;
        // One group's calls may come from several threads, whose rows reach the table in turns.
        for calls in self.by_process.values_mut() {
            let mut next = HashMap::<GroupKey, Vec<u64>>::default();
            for call in calls.iter().rev().filter(|call| call.is_of_whole_group()) {
                next.entry(call.group_key()).or_default().push(call.ordinal);
            }
            calls.sort_by_key(|call| call.start);
            for call in calls.iter_mut().filter(|call| call.is_of_whole_group()) {
                call.ordinal =
                    next.get_mut(&call.group_key()).and_then(Vec::pop).unwrap_or(call.ordinal);
            }
        }
        Ok(())
    }

    fn join_kernels(&mut self, recording: &Recording) -> Result<()> {
        let times = self.kernel_times(recording)?;
        let mut launches = HashMap::<(i64, i64), Vec<(i64, i64)>>::default();
        if self.by_process.values().flatten().any(|call| call.correlation_id.is_none()) {
            each_batch(
                recording,
                &api_calls::TABLE,
                &["process", "tid", "correlation_id", "start_ns"],
                |batch| {
                    let rows = api_calls::Columns(batch);
                    let (processes, threads, starts) =
                        (rows.process(), rows.tid(), rows.start_ns());
                    for (row, id) in rows.correlation_id().iter().enumerate() {
                        let process = processes.value(row);
                        if let Some(id) = id.filter(|&id| times.contains_key(&(process, id))) {
                            launches
                                .entry((process, threads.value(row)))
                                .or_default()
                                .push((starts.value(row), id));
                        }
                    }
                },
            )?;
            launches.values_mut().for_each(|launches| launches.sort());
        }
        for (&process, calls) in &mut self.by_process {
            // A group of one rank launches no such kernel, so the next one is another call's.
            for call in calls.iter_mut().filter(|call| call.group_size != Some(1)) {
                let next_launch = || {
                    let own = launches.get(&(process, call.tid))?;
                    let &(time, id) =
                        own.get(own.partition_point(|&(time, _)| time < call.start))?;
                    (time.saturating_sub(call.end) <= GROUP_REACH_NS).then_some(id)
                };
                call.correlation_id = call.correlation_id.or_else(next_launch);
                call.kernel_ns = call.correlation_id.and_then(|id| *times.get(&(process, id))?);
            }
        }
        Ok(())
    }

    /// By process and correlation id, of the communication library's kernels near the calls. A
    /// graph's kernels share one id, and so cannot be told apart.
    fn kernel_times(&self, recording: &Recording) -> Result<HashMap<(i64, i64), Option<u64>>> {
        let (mut times, mut counts) = (HashMap::default(), HashMap::<i64, usize>::default());
        let columns =
            ["process", "correlation_id", "name", "start_ns", "end_ns", "timing", "graph"];
        each_batch(recording, &kernels::TABLE, &columns, |batch| {
            let rows = kernels::Columns(batch);
            let (processes, ids, starts, ends) =
                (rows.process(), rows.correlation_id(), rows.start_ns(), rows.end_ns());
            let (names, timings, graphs) = (rows.name(), rows.timing(), rows.graph());
            let is_library =
                |name: &str| ["nccl", "rccl", "msccl"].iter().any(|it| name.contains(it));
            let is_library =
                Vec::from_iter(names.dictionary.iter().map(|name| name.is_some_and(is_library)));
            for row in
                (0..batch.num_rows()).filter(|&row| is_library[names.keys.value(row) as usize])
            {
                let (process, start) = (processes.value(row), starts.value(row));
                let calls = self.by_process.get(&process).filter(|_| graphs.get(row).is_none());
                let Some((calls, id)) = calls.zip(ids.get(row)) else { continue };
                let count = counts.entry(process).or_default();
                if calls.first().is_some_and(|first| first.start <= start)
                    && *count < 2 * calls.len() + 1000
                {
                    *count += 1;
                    let is_timed = timings.get(row) != Some(Timing::Untimed.into());
                    times.insert((process, id), is_timed.then(|| duration(start, ends.value(row))));
                }
            }
        })?;
        Ok(times)
    }
}
