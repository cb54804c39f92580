//! Running totals over batches of rows. The collector feeds them as it writes, so that its summary
//! is ready at once; `summary` feeds them the same rows from the files.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use arrow_array::Int64Array;
use foldhash::HashMap;
use wavetap_store::column::Nullable;
use wavetap_store::schema::{
    Table, api_calls, copies, devices, kernels, losses, notes, processes, range_stacks, ranges,
};
use wavetap_store::{RecordBatch, Recording, Result, Scan};

use crate::busy::Busy;
use crate::durations::Durations;
use crate::groups::Groups;
use crate::names;
use crate::summary::Timings;

const BUSY_WINDOW: usize = 256 << 10;
const RECENT_STACKS: usize = 256 << 10;
/// The columns that totals are made from, in whichever table has them.
const COLUMNS: [&str; 15] = [
    "process",
    "device",
    "name",
    "kind",
    "domain",
    "start_ns",
    "end_ns",
    "bytes",
    "stack_id",
    "count",
    "reason",
    "severity",
    "text",
    "waited_ns",
    "timing",
];

#[derive(Clone, Copy)]
pub enum WorkName {
    Kernel(u32),
    Copy(u32),
}

#[derive(Default)]
pub struct CopyTotals {
    pub durations: Durations,
    pub bytes: Option<u64>,
    /// The time of the copies whose size is known.
    pub sized_ns: u64,
}

#[derive(Default)]
pub struct RangeTotals {
    pub durations: Durations,
    pub unfinished: u64,
    pub kernels: u64,
    pub device_ns: u64,
}

#[derive(Default)]
pub struct Totals {
    pub(crate) kernels: Groups<Durations>,
    pub(crate) copies: Groups<CopyTotals>,
    pub(crate) calls: Groups<Durations>,
    pub(crate) ranges: Groups<RangeTotals>,
    pub(crate) marks: u64,
    pub(crate) busy: BTreeMap<i64, Busy<WorkName>>,
    pub(crate) timings: Timings,
    /// Devices with a kernel whose start is not known.
    pub(crate) without_starts: BTreeSet<i64>,
    pub(crate) device_names: HashMap<i64, String>,
    pub(crate) processes: u64,
    pub(crate) waited_ns: u64,
    /// By reason and table. `None` if any of the counts is unknown.
    pub(crate) losses: BTreeMap<(String, String), Option<u64>>,
    /// Severity and text, each once.
    pub(crate) notes: Vec<(String, String)>,
    /// The range groups in each stack, by process and stack id.
    stacks: HashMap<(i64, i64), Vec<u32>>,
    /// `None` keeps every stack.
    stack_order: Option<VecDeque<(i64, i64)>>,
}

fn durations<'a>(start: &'a Int64Array, end: &'a Int64Array) -> impl Iterator<Item = u64> + 'a {
    start
        .values()
        .iter()
        .zip(end.values())
        .map(|(start, end)| end.saturating_sub(*start).max(0) as u64)
}

pub(crate) fn device_names(recording: &Recording) -> Result<HashMap<i64, String>> {
    let mut totals = Totals::default();
    for batch in recording.scan(&devices::TABLE, |_| true)? {
        totals.add(&devices::TABLE, &batch?);
    }
    Ok(totals.device_names)
}

pub(crate) fn range_group<T: Default>(
    groups: &mut Groups<T>,
    domain: Option<&str>,
    name: &str,
) -> u32 {
    match domain {
        Some(domain) => groups.index(&format!("{domain}:{}", names::operator(name))),
        None => groups.index(names::operator(name)),
    }
}

impl Totals {
    /// For rows fed as they are made, when a stack comes shortly before its use and can be forgotten.
    pub fn for_live_run() -> Self {
        Self { stack_order: Some(VecDeque::new()), ..Self::default() }
    }

    pub fn of(recording: &Recording) -> Result<Self> {
        let mut totals = Self::default();
        let wanted = |column: &str| COLUMNS.contains(&column);
        for table in [
            &range_stacks::TABLE,
            &ranges::TABLE,
            &api_calls::TABLE,
            &processes::TABLE,
            &devices::TABLE,
            &losses::TABLE,
            &notes::TABLE,
        ] {
            for batch in recording.scan(table, wanted)? {
                totals.add(table, &batch?);
            }
        }
        let mut sources = Vec::new();
        for table in [&kernels::TABLE, &copies::TABLE] {
            sources.extend(
                recording
                    .scan_by_run(table, wanted)?
                    .into_iter()
                    .map(|(run, scan)| (run, table, scan)),
            );
        }
        // A few runs at a time, which is as many as are likely to share a device.
        sources.sort_by_key(|(run, ..)| (&recording.runs[run].host, *run));
        for together in sources.chunks_mut(16) {
            totals.add_in_time_order(together)?;
        }
        Ok(totals)
    }

    /// Interleaves the sources' batches by their first start, as `Busy` needs.
    fn add_in_time_order(&mut self, sources: &mut [(u64, &Table, Scan)]) -> Result<()> {
        let mut heads = sources
            .iter_mut()
            .map(|(.., scan)| scan.next().transpose())
            .collect::<Result<Vec<_>>>()?;
        let first_start =
            |batch: &RecordBatch| kernels::Columns(batch).start_ns().values().first().copied();
        while let Some((_, earliest)) = heads
            .iter()
            .zip(0..)
            .filter_map(|(head, index)| Some((first_start(head.as_ref()?), index)))
            .min()
        {
            let (_, table, scan) = &mut sources[earliest];
            if let Some(batch) = std::mem::replace(&mut heads[earliest], scan.next().transpose()?) {
                self.add(table, &batch);
            }
        }
        Ok(())
    }

    /// A stack's rows must come before the work that names it.
    pub fn add(&mut self, table: &Table, batch: &RecordBatch) {
        let rows = 0..batch.num_rows();
        match table.name {
            "kernels" => self.add_kernels(kernels::Columns(batch)),
            "copies" => self.add_copies(copies::Columns(batch)),
            "ranges" => self.add_ranges(ranges::Columns(batch)),
            "range_stacks" => self.add_stacks(range_stacks::Columns(batch)),
            "losses" => self.add_losses(losses::Columns(batch)),
            "api_calls" => {
                let calls = api_calls::Columns(batch);
                for (group, duration) in self
                    .calls
                    .indexes(calls.name())
                    .into_iter()
                    .zip(durations(calls.start_ns(), calls.end_ns()))
                {
                    self.calls.get(group).add(duration);
                }
            }
            "processes" => {
                self.processes += batch.num_rows() as u64;
                let waits = processes::Columns(batch).waited_ns().iter().flatten();
                self.waited_ns = waits.fold(self.waited_ns, u64::saturating_add_signed);
            }
            "devices" => {
                let (id, name) = (devices::Columns(batch).device(), devices::Columns(batch).name());
                self.device_names.extend(
                    rows.filter_map(|row| Some((id.value(row), name.get(row)?.to_owned()))),
                );
            }
            "notes" => {
                let (severity, text) =
                    (notes::Columns(batch).severity(), notes::Columns(batch).text());
                for note in
                    rows.map(|row| (severity.value(row).to_owned(), text.value(row).to_owned()))
                {
                    if !self.notes.contains(&note) {
                        self.notes.push(note);
                    }
                }
            }
            _ => {}
        }
    }

    fn add_kernels(&mut self, kernels: kernels::Columns) {
        let groups = self.kernels.indexes(kernels.name());
        let (timing, device) = (kernels.timing(), kernels.device());
        for (row, duration) in durations(kernels.start_ns(), kernels.end_ns()).enumerate() {
            let (totals, timing) = (self.kernels.get(groups[row]), timing.get(row));
            match timing {
                Some("counted" | "serialized") => self.timings.counted += 1,
                Some("duration_only") => {
                    self.timings.duration_only += 1;
                    self.without_starts.insert(device.value(row));
                }
                Some("untimed") => {
                    self.timings.untimed += 1;
                    totals.untimed += 1;
                    self.without_starts.insert(device.value(row));
                    self.busy_of(device.value(row)).is_lower_bound = true;
                    continue;
                }
                _ => {}
            }
            totals.add(duration);
        }
        self.add_device_time(kernels.0, groups.into_iter().map(WorkName::Kernel));
    }

    fn add_copies(&mut self, copies: copies::Columns) {
        let groups = self.copies.indexes(copies.kind());
        for ((&group, duration), bytes) in
            groups.iter().zip(durations(copies.start_ns(), copies.end_ns())).zip(copies.bytes())
        {
            let totals = self.copies.get(group);
            totals.durations.add(duration);
            if let Some(bytes) = bytes {
                totals.bytes = Some(totals.bytes.unwrap_or(0).saturating_add_signed(bytes));
                totals.sized_ns = totals.sized_ns.saturating_add(duration);
            }
        }
        self.add_device_time(copies.0, groups.into_iter().map(WorkName::Copy));
    }

    fn busy_of(&mut self, device: i64) -> &mut Busy<WorkName> {
        self.busy.entry(device).or_insert_with(|| Busy::new(BUSY_WINDOW))
    }

    /// Kernels and copies have these columns alike.
    fn add_device_time(&mut self, batch: &RecordBatch, names: impl Iterator<Item = WorkName>) {
        let work = kernels::Columns(batch);
        let (process, device, stack, start, end) =
            (work.process(), work.device(), work.stack_id(), work.start_ns(), work.end_ns());
        for (row, (name, duration)) in names.zip(durations(start, end)).enumerate() {
            self.busy_of(device.value(row)).add(start.value(row), end.value(row), name);
            for &group in stack
                .get(row)
                .and_then(|stack| self.stacks.get(&(process.value(row), stack)))
                .into_iter()
                .flatten()
            {
                let range = self.ranges.get(group);
                range.device_ns = range.device_ns.saturating_add(duration);
                range.kernels += u64::from(matches!(name, WorkName::Kernel(_)));
            }
        }
    }

    fn add_ranges(&mut self, ranges: ranges::Columns) {
        let (name, domain, kind, start, end) =
            (ranges.name(), ranges.domain(), ranges.kind(), ranges.start_ns(), ranges.end_ns());
        let mark_key =
            kind.dictionary.iter().position(|kind| kind == Some("mark")).map(|key| key as i32);
        let mut known = vec![None; arrow_array::Array::len(name.dictionary)];
        for (row, (domain_key, duration)) in
            domain.keys.iter().zip(durations(start, end)).enumerate()
        {
            if Some(kind.keys.value(row)) == mark_key {
                self.marks += 1;
                continue;
            }
            let known = &mut known[name.keys.value(row) as usize];
            let group = match *known {
                Some((known_domain, group)) if known_domain == domain_key => group,
                _ => {
                    known
                        .insert((
                            domain_key,
                            range_group(&mut self.ranges, domain.get(row), name.value(row)),
                        ))
                        .1
                }
            };
            match end.get(row) {
                Some(_) => self.ranges.get(group).durations.add(duration),
                None => self.ranges.get(group).unfinished += 1,
            }
        }
    }

    fn add_stacks(&mut self, stacks: range_stacks::Columns) {
        let (process, id, name, domain) =
            (stacks.process(), stacks.stack_id(), stacks.name(), stacks.domain());
        for row in 0..stacks.0.num_rows() {
            let (key, group) = (
                (process.value(row), id.value(row)),
                range_group(&mut self.ranges, domain.get(row), name.value(row)),
            );
            let groups = self.stacks.entry(key).or_default();
            let is_new = groups.is_empty();
            // A range inside another of the same name must not count its work twice.
            if !groups.contains(&group) {
                groups.push(group);
            }
            if let Some(order) = self.stack_order.as_mut().filter(|_| is_new) {
                order.push_back(key);
                if order.len() > RECENT_STACKS {
                    order.pop_front().and_then(|oldest| self.stacks.remove(&oldest));
                }
            }
        }
    }

    fn add_losses(&mut self, losses: losses::Columns) {
        for (row, count) in losses.count().iter().enumerate() {
            let total = self
                .losses
                .entry((losses.reason().value(row).into(), losses.kind().value(row).into()))
                .or_insert(Some(0));
            *total = total.zip(count).map(|(total, count)| total.saturating_add_signed(count));
        }
    }
}
