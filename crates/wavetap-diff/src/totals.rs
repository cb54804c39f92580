//! Streams two recordings into totals whose names have the same indexes.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use wavetap_model::estimates::Estimates;
use wavetap_model::helpers::each_borrowed;
use wavetap_model::{Census, Naming, Sample, Stacks, Tally as _};
use wavetap_model::{Model, NameTotals, OTHER_NAMES, Progress, Works, read_events, slot};
use wavetap_store::column::Nullable;
use wavetap_store::schema::{copies, kernels, range_stacks, ranges};
use wavetap_store::{Recording, Result};

use crate::Options;
use crate::common_names::CommonNames;
use crate::time::{Sum, Tally};

/// The operator of work that was launched outside every range that both recordings have.
pub const NO_SHARED_RANGE: &str = "(in no shared range)";
/// Past this many, parts are added to their sums and begun again.
const MOST_PARTS: usize = 200_000;

pub type Names<'a> = NameTotals<Tally, CommonNames<'a>>;

/// Of one recording.
pub struct Totals<'a> {
    pub model: Model,
    pub names: Names<'a>,
    pub work: WorkByRange,
}

/// Lists are indexed as the ranges' names are.
#[derive(Default)]
pub struct WorkByRange {
    pub operators: Vec<Sum>,
    pub ranges_on_device: Vec<Sum>,
    /// Those that work ran on.
    pub devices: BTreeSet<i64>,
    /// Each kernel's time in each range. A range's kernels differ far more than one kernel's
    /// launches do, and that difference is no noise.
    parts: HashMap<(Owner, Work), Tally>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    Operator(u32),
    Range(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Work {
    Kernel(u32),
    Copy(u32),
}

/// Says which of the ranges around a launch is its operator.
struct Operators {
    /// The ranges that have launches in both recordings.
    shared: HashSet<u32>,
    outside: u32,
}

impl Operators {
    /// Gives `names` those of both recordings' stacks.
    fn of(recordings: [&Recording; 2], names: &mut Names) -> Result<Self> {
        let outside = names.ranges.index(NO_SHARED_RANGE);
        let mut ranges_of = |recording: &Recording| -> Result<HashSet<u32>> {
            for batch in recording.scan(&range_stacks::TABLE, |column| column != "position")? {
                names.add(&range_stacks::TABLE, &batch?);
            }
            Ok(std::mem::take(&mut names.stacks).all_ranges().collect())
        };
        let mut shared = &ranges_of(recordings[0])? & &ranges_of(recordings[1])?;
        shared.retain(|&range| names.ranges.name(range) != OTHER_NAMES);
        Ok(Self { shared, outside })
    }

    fn innermost(&self, ranges: &[u32]) -> u32 {
        *ranges.iter().rfind(|range| self.shared.contains(range)).unwrap_or(&self.outside)
    }
}

impl WorkByRange {
    fn add(&mut self, works: &Works, stacks: &Stacks, operators: &Operators) {
        let columns = &works.columns;
        let (process, device, stack_id) = (columns.process(), columns.device(), columns.stack_id());
        let mut last_device = None;
        for (row, &(index, sample)) in works.rows.iter().enumerate() {
            let Some(work) = index.map(if works.are_kernels { Work::Kernel } else { Work::Copy })
            else {
                continue;
            };
            if last_device.replace(device.value(row)) != Some(device.value(row)) {
                self.devices.insert(device.value(row));
            }
            let ranges = stacks.get(process.value(row), stack_id.get(row));
            let mut add = |owner| self.parts.entry((owner, work)).or_default().add(sample);
            add(Owner::Operator(operators.innermost(ranges)));
            ranges.iter().for_each(|&range| add(Owner::Range(range)));
            if self.parts.len() > MOST_PARTS {
                self.add_up_parts();
            }
        }
    }

    /// The work of helper threads counts for the ranges that waited for it, and keeps its operator.
    fn add_borrowed(
        &mut self,
        recording: &Recording,
        census: &Census,
        names: &mut Names,
    ) -> Result<()> {
        let mut works = HashMap::<(bool, Box<str>), Option<Work>>::default();
        each_borrowed(recording, census, |borrowed| {
            let (timeline, is_kernel) = (borrowed.timeline, borrowed.work.is_kernel());
            let name = timeline.name(borrowed.work.name);
            let work = *works.entry((is_kernel, name.into())).or_insert_with(|| match is_kernel {
                true => names
                    .naming
                    .kernel(name, None)
                    .map(|name| Work::Kernel(names.kernels.index(&name))),
                false => names.naming.has_copies().then(|| Work::Copy(names.copies.index(name))),
            });
            for range in borrowed.ranges {
                let range = names.range_index(
                    range.domain.map(|domain| timeline.name(domain)),
                    timeline.name(range.name),
                );
                if let Some(part) = range.map(Owner::Range).zip(work) {
                    self.parts.entry(part).or_default().add(Sample::Ordinary(borrowed.work.ns()));
                }
            }
            if self.parts.len() > MOST_PARTS {
                self.add_up_parts();
            }
        })
    }

    fn add_up_parts(&mut self) {
        for ((owner, _), tally) in self.parts.drain() {
            let sum = match owner {
                Owner::Operator(index) => slot(&mut self.operators, index),
                Owner::Range(index) => slot(&mut self.ranges_on_device, index),
            };
            tally.time().into_iter().for_each(|time| sum.add(time));
        }
    }
}

/// B's names include A's, so no name is pooled in one and looks new in the other.
pub fn read<'a>(
    recordings: [&Recording; 2],
    censuses: &[Census; 2],
    options: &'a Options,
    progress: &dyn Fn(u64, u64),
) -> Result<[Totals<'a>; 2]> {
    let no_names = || Names::new(CommonNames::new(options, std::iter::empty()));
    let totals = read_with(no_names(), recordings, censuses, options, progress)?;
    if !totals[1].names.has_overflowed() {
        return Ok(totals);
    }
    drop(totals);
    let mut names = no_names();
    names.keep_heaviest(&recordings)?;
    read_with(names, recordings, censuses, options, progress)
}

fn read_with<'a>(
    mut names: Names<'a>,
    recordings: [&Recording; 2],
    censuses: &[Census; 2],
    options: &'a Options,
    progress: &dyn Fn(u64, u64),
) -> Result<[Totals<'a>; 2]> {
    let tables = [&kernels::TABLE, &copies::TABLE, &ranges::TABLE, &range_stacks::TABLE];
    let runs = recordings.iter().flat_map(|recording| recording.runs.values());
    let stated = runs.flat_map(|run| tables.map(|table| run.rows.get(table.name)));
    let whole = stated.flatten().copied().fold(0, u64::saturating_add);
    let mut done = 0;

    let operators = Operators::of(recordings, &mut names)?;
    let [model_a, model_b] = [Model::outline(recordings[0])?, Model::outline(recordings[1])?];
    let are_both_imported = model_a.is_imported() && model_b.is_imported();
    let mut read_one = |side: usize, mut model: Model, mut names: Names<'a>| {
        let recording = recordings[side];
        // Tools spell one C++ name in several ways, so an import's are spelt as wavetap's are.
        let respells = model.is_imported() && !are_both_imported;
        let more_columns: &[&str] = if respells { &["mangled_name"] } else { &[] };
        let mut work = WorkByRange::default();
        names.estimates = match recording.selection().is_narrowed() {
            true => Estimates::of(recording)?.map(Arc::new),
            false => censuses[side].estimates.clone(),
        };
        let first_tables = [&range_stacks::TABLE, &ranges::TABLE];
        read_events(recording, &mut model, &first_tables, more_columns, |_, event| match event {
            Progress::Rows(table, batch) => {
                if let Some(works) = names.add(table, batch) {
                    work.add(&works, &names.stacks, &operators);
                }
                done += batch.num_rows() as u64;
                progress(done, whole);
            }
            Progress::RunsEnded => names.end_runs(),
            Progress::HostEnded => {}
        })?;
        work.add_borrowed(recording, &censuses[side], &mut names)?;
        work.add_up_parts();
        Ok(Totals { model, names, work })
    };
    let a: Result<Totals> = read_one(0, model_a, names);
    let a = a?;
    // One tool spells each name in one way.
    let may_differ = a.model.is_imported() || model_b.is_imported();
    let known = a.names.kernels.iter().filter(|(_, tally)| may_differ && tally.time().is_some());
    let naming = CommonNames::new(options, known.map(|(name, _)| name));
    let b = read_one(1, model_b, a.names.emptied(naming))?;
    Ok([a, b])
}
