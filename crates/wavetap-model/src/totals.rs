//! Kernels, copies, calls and ranges, added up by name.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use wavetap_base::names;
use wavetap_store::RecordBatch;
use wavetap_store::Span;
use wavetap_store::column::{Nullable, Texts};
use wavetap_store::schema::{
    RangeKind, Table, TableId, Timing, Word, api_calls, copies, kernels, range_stacks, ranges,
};

use crate::estimates::{Estimates, Length};
use crate::nesting::Nesting;
use crate::{ByName, OTHER_NAMES, Stacks};

/// One event's length, and how far that can be trusted.
#[derive(Clone, Copy)]
pub enum Sample {
    Ordinary(u64),
    /// Taken under counter collection or instrumentation, or laid out by an import.
    Disturbed(u64),
    /// It was not timed, and others like it were.
    Estimated(Length),
    /// A kernel that was not timed, or a range that never ended.
    Untimed,
}

impl Sample {
    #[inline]
    pub fn ns(self) -> Option<u64> {
        match self {
            Self::Ordinary(ns) | Self::Disturbed(ns) => Some(ns),
            Self::Estimated(length) => Some(length.ns.round() as u64),
            Self::Untimed => None,
        }
    }
}

/// What is kept of one name's events.
pub trait Tally: Default {
    fn add(&mut self, sample: Sample);

    /// Takes from the total the time of ranges that are inside another of their name, which has it already.
    fn discount(&mut self, _ns: u64) {}
}

/// For a reader that wants only the names.
impl Tally for () {
    fn add(&mut self, _: Sample) {}
}

/// Their number.
impl Tally for u64 {
    fn add(&mut self, _: Sample) {
        *self += 1;
    }
}

/// What a report calls things. `None` leaves one out.
pub trait Naming {
    /// Past this many in a table, names share a row.
    const MOST_NAMES: usize = 20_000;

    /// `mangled` is given if that column was read.
    fn kernel<'a>(&self, name: &'a str, _mangled: Option<&'a str>) -> Option<Cow<'a, str>> {
        Some(name.into())
    }

    fn has_copies(&self) -> bool {
        true
    }

    fn range<'a>(&self, domain: Option<&str>, name: &'a str) -> Option<Cow<'a, str>> {
        let name = names::operator(name);
        Some(domain.map_or(name.into(), |domain| format!("{domain}:{name}").into()))
    }
}

#[derive(Default)]
pub struct AsRecorded;

impl Naming for AsRecorded {}

pub struct NameTotals<T, N = AsRecorded> {
    pub naming: N,
    pub kernels: ByName<T>,
    /// By kind.
    pub copies: ByName<T>,
    pub calls: ByName<T>,
    /// On the host.
    pub ranges: ByName<T>,
    pub marks: u64,
    pub stacks: Stacks,
    /// With these, batches of work must have `estimates::COLUMNS`.
    pub estimates: Option<Arc<Estimates>>,
    nesting: Nesting,
}

/// A batch of kernels or of copies that has been added up, for a reader that wants more of it.
pub struct Works<'a> {
    /// Copies have the columns of place and time too.
    pub columns: kernels::Columns<'a>,
    pub are_kernels: bool,
    /// Each row's name's index, unless it was left out, and its length.
    pub rows: Vec<(Option<u32>, Sample)>,
}

#[inline]
pub fn duration(start: i64, end: i64) -> u64 {
    end.saturating_sub(start).max(0) as u64
}

/// How much of a span is in `spans`, which are merged.
pub fn overlap(spans: &[Span], (start, end): Span) -> u64 {
    let near = spans[spans.partition_point(|span| span.1 <= start)..].iter();
    let near = near.take_while(|span| span.0 < end);
    near.map(|span| duration(span.0.max(start), span.1.min(end))).sum()
}

/// Neighbouring rows that have the same key, which then needs looking up only once.
pub fn alike<K: PartialEq>(
    rows: usize,
    key_of: impl Fn(usize) -> K,
) -> impl Iterator<Item = (K, Range<usize>)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (first, key) = (next, (next < rows).then(|| key_of(next))?);
        next = (first + 1..rows).find(|&row| key_of(row) != key).unwrap_or(rows);
        Some((key, first..next))
    })
}

/// Works out a name's index once for each text in a batch's column, and not once for each row.
pub(crate) struct PerText<'a> {
    column: Texts<'a>,
    /// With the key in a second column that it was worked out for.
    known: Vec<Option<(Option<i32>, Option<u32>)>>,
}

impl<'a> PerText<'a> {
    pub fn new(column: Texts<'a>) -> Self {
        Self { column, known: vec![None; column.dictionary.value_offsets().len()] }
    }

    /// Adds a row under its text as it is, and gives that name's index.
    #[inline(always)]
    fn add<T: Tally>(&mut self, row: usize, sample: Sample, totals: &mut ByName<T>) -> Option<u32> {
        let index = self.index(row, None, |name| Some(totals.index(name)))?;
        totals.at(index).add(sample);
        Some(index)
    }

    #[inline(always)]
    pub fn index(
        &mut self,
        row: usize,
        second: Option<i32>,
        look_up: impl FnOnce(&str) -> Option<u32>,
    ) -> Option<u32> {
        match &mut self.known[self.column.keys.value(row) as usize] {
            Some((known_for, index)) if *known_for == second => *index,
            entry => entry.insert((second, rarely(|| look_up(self.column.value(row))))).1,
        }
    }
}

/// Keeps `work` out of a loop over rows.
#[cold]
#[inline(never)]
fn rarely<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Of a batch of any table of events.
fn durations(batch: &RecordBatch) -> impl Iterator<Item = u64> {
    let columns = kernels::Columns(batch);
    let times = columns.start_ns().values().iter().zip(columns.end_ns().values());
    times.map(|(&start, &end)| duration(start, end))
}

impl<T: Tally> Default for NameTotals<T> {
    fn default() -> Self {
        Self::new(AsRecorded)
    }
}

impl<T: Tally, N: Naming> NameTotals<T, N> {
    pub fn new(naming: N) -> Self {
        let [kernels, copies, calls, ranges] = [N::MOST_NAMES; 4].map(ByName::new);
        Self {
            naming,
            kernels,
            copies,
            calls,
            ranges,
            marks: 0,
            stacks: Stacks::default(),
            estimates: None,
            nesting: Nesting::default(),
        }
    }

    /// For another recording, whose names will then have the same indexes as these.
    pub fn emptied(&self, naming: N) -> Self {
        let [kernels, copies, calls, ranges] =
            [&self.kernels, &self.copies, &self.calls, &self.ranges].map(ByName::emptied);
        Self { kernels, copies, calls, ranges, ..Self::new(naming) }
    }

    /// Whether any name had to share a row.
    pub fn has_overflowed(&self) -> bool {
        [&self.kernels, &self.calls, &self.ranges]
            .iter()
            .any(|list| list.find(OTHER_NAMES).is_some())
    }

    /// Forgets what it kept about the runs whose rows have all come.
    pub fn end_runs(&mut self) {
        self.stacks.clear();
        self.nesting = Nesting::default();
    }

    /// Takes rows of any table. Stacks must come before the work that names them.
    pub fn add<'a>(&mut self, table: &Table, batch: &'a RecordBatch) -> Option<Works<'a>> {
        let rows = match table.id {
            TableId::Kernels => self.add_kernels(batch),
            TableId::Copies if self.naming.has_copies() => self.add_copies(batch),
            other => {
                match other {
                    TableId::ApiCalls => self.add_calls(batch),
                    TableId::Ranges => self.add_ranges(batch),
                    TableId::RangeStacks => self.add_stacks(batch),
                    _ => {}
                }
                return None;
            }
        };
        let are_kernels = table.id == TableId::Kernels;
        Some(Works { columns: kernels::Columns(batch), are_kernels, rows })
    }

    /// The rows of a batch of kernels or of copies, before their names are looked up.
    fn samples(&self, batch: &RecordBatch, are_kernels: bool) -> Vec<(Option<u32>, Sample)> {
        let mut rows = Vec::from_iter(durations(batch).map(|ns| (None, Sample::Ordinary(ns))));
        let timing = batch.column_by_name("timing").map(|_| kernels::Columns(batch).timing());
        let Some(timing) = timing.filter(|timing| !timing.is_all_null()) else { return rows };
        let mut lengths =
            self.estimates.as_ref().map(|estimates| estimates.lengths(batch, are_kernels));
        for (row, ((_, sample), ns)) in rows.iter_mut().zip(durations(batch)).enumerate() {
            let length = lengths.as_mut().and_then(|lengths| lengths.next()?);
            *sample = match timing.get(row) {
                None | Some(Word::Known(Timing::Sampled)) => continue,
                Some(Word::Known(Timing::Untimed)) => {
                    length.map_or(Sample::Untimed, Sample::Estimated)
                }
                Some(_) => Sample::Disturbed(ns),
            };
        }
        rows
    }

    fn add_kernels(&mut self, batch: &RecordBatch) -> Vec<(Option<u32>, Sample)> {
        let (columns, mut rows) = (kernels::Columns(batch), self.samples(batch, true));
        let mut names = PerText::new(columns.name());
        let mangled = batch.column_by_name("mangled_name").map(|_| columns.mangled_name());
        for (row, (index, sample)) in rows.iter_mut().enumerate() {
            *index = names.index(row, None, |name| {
                let name = self.naming.kernel(name, mangled.map(|names| names.value(row)))?;
                Some(self.kernels.index(&name))
            });
            index.iter().for_each(|&index| self.kernels.at(index).add(*sample));
        }
        rows
    }

    fn add_copies(&mut self, batch: &RecordBatch) -> Vec<(Option<u32>, Sample)> {
        let mut rows = self.samples(batch, false);
        let mut kinds = PerText::new(copies::Columns(batch).kind().texts);
        for (row, (index, sample)) in rows.iter_mut().enumerate() {
            *index = kinds.add(row, *sample, &mut self.copies);
        }
        rows
    }

    fn add_calls(&mut self, batch: &RecordBatch) {
        let mut names = PerText::new(api_calls::Columns(batch).name());
        for (row, ns) in durations(batch).enumerate() {
            names.add(row, Sample::Ordinary(ns), &mut self.calls);
        }
    }

    pub fn range_index(&mut self, domain: Option<&str>, name: &str) -> Option<u32> {
        self.naming.range(domain, name).map(|name| self.ranges.index(&name))
    }

    fn add_ranges(&mut self, batch: &RecordBatch) {
        let rows = ranges::Columns(batch);
        let (kind, domain, end) = (rows.kind(), rows.domain(), rows.end_ns());
        let [process, tid, depth, start] =
            [rows.process(), rows.tid(), rows.depth(), rows.start_ns()]
                .map(|column| &column.values()[..]);
        let pooled = self.ranges.find(OTHER_NAMES);
        let mut names = PerText::new(rows.name());
        for (row, (domain_key, ns)) in domain.keys.iter().zip(durations(batch)).enumerate() {
            if kind.value(row) == RangeKind::Mark {
                self.marks += 1;
            } else if let Some(index) =
                names.index(row, domain_key, |name| self.range_index(domain.get(row), name))
            {
                let tally = self.ranges.at(index);
                tally.add(end.get(row).map_or(Sample::Untimed, |_| Sample::Ordinary(ns)));
                if kind.value(row) == RangeKind::Push
                    && end.get(row).is_some()
                    && Some(index) != pooled
                {
                    let (thread, span) = ((process[row], tid[row]), (start[row], end.value(row)));
                    tally.discount(self.nesting.repeated_ns(thread, index, depth[row], span));
                }
            }
        }
    }

    fn add_stacks(&mut self, batch: &RecordBatch) {
        let rows = range_stacks::Columns(batch);
        let (process, id, domain) = (rows.process(), rows.stack_id(), rows.domain());
        let mut names = PerText::new(rows.name());
        for (row, domain_key) in domain.keys.iter().enumerate() {
            if let Some(range) =
                names.index(row, domain_key, |name| self.range_index(domain.get(row), name))
            {
                self.stacks.push((process.value(row), id.value(row)), range);
            }
        }
    }
}
