//! What a recording is of, and what it lacks, from its runs and its small tables.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use wavetap_store::column::Nullable;
use wavetap_store::schema::{
    Ending, Severity, Table, TableId, Timing, Word, counters, devices, kernels, losses,
    memory_dispatches, notes, pauses, processes, samples, unfinished, unmatched, windows,
};
use wavetap_store::{Error, RecordBatch, Recording, Result, Run};

use crate::capture::{Capture, Span};
use crate::ranks::State;
use crate::unfinished::Queues;
use crate::{Inspections, Unfinished};

type AddRows = fn(&mut Model, &RecordBatch);

/// The tables that a model reads whole, each with the method that takes its rows.
const OUTLINE: [(&Table, AddRows); 10] = [
    (&processes::TABLE, Model::add_processes),
    (&devices::TABLE, Model::add_devices),
    (&losses::TABLE, Model::add_losses),
    (&notes::TABLE, Model::add_notes),
    (&samples::TABLE, Model::add_samples),
    (&windows::TABLE, |model, batch| model.capture.add_windows(windows::Columns(batch))),
    (&pauses::TABLE, |model, batch| model.capture.add_pauses(pauses::Columns(batch))),
    (&unfinished::TABLE, |model, batch| model.unfinished.add(unfinished::Columns(batch))),
    (&memory_dispatches::TABLE, |model, batch| model.inspections.add_rows(batch)),
    (&unmatched::TABLE, |model, batch| model.has_unmatched |= batch.num_rows() > 0),
];

#[derive(Default)]
pub struct Model {
    pub runs: BTreeMap<u64, Run>,
    /// The job may have runs other than `runs`, as when one rank sums up its own.
    pub is_one_of_job: bool,
    /// Why some of a run's files could not be read, by run.
    pub damaged: BTreeMap<u64, String>,
    pub devices: BTreeMap<i64, Device>,
    pub capture: Capture,
    /// The part that the user chose, in words.
    pub selected: Option<String>,
    pub inspections: Inspections,
    pub timings: Timings,
    pub waited_ns: u64,
    /// Each once.
    pub notes: Vec<Note>,
    /// Runs whose own file is damaged.
    pub(crate) unreadable_runs: Vec<u64>,
    pub(crate) processes: BTreeMap<i64, Process>,
    /// The processes that launched kernels, and those that lost some.
    pub(crate) launching: BTreeSet<i64>,
    pub(crate) lacking_kernels: BTreeSet<i64>,
    pub(crate) unfinished: Queues,
    /// How many values of device counters are missing, by reason.
    pub sample_gaps: BTreeMap<String, u64>,
    pub(crate) has_unmatched: bool,
    /// By reason and table. `None` if any of the counts is unknown.
    losses: BTreeMap<(String, Word<TableId>), Option<u64>>,
}

pub(crate) struct Process {
    pub rank: Option<i64>,
    pub host: Option<String>,
    pub state: State,
}

#[derive(Clone, Serialize, Debug)]
pub struct Device {
    pub device: i64,
    pub name: Option<String>,
    pub architecture: Option<String>,
}

/// How many kernels have each value of the column `timing`.
#[derive(Clone, Copy, Serialize, Default, Debug)]
pub struct Timings {
    pub counted: u64,
    pub instrumented: u64,
    pub duration_only: u64,
    pub untimed: u64,
    pub sampled: u64,
    /// The part of `counted` that only ran alone.
    #[serde(skip)]
    pub serialized: u64,
    /// Those with a value from a later version.
    #[serde(skip)]
    pub unknown: u64,
}

#[derive(Clone, Serialize, Debug)]
pub struct Loss {
    /// The table that lacks rows.
    pub kind: Word<TableId>,
    pub count: Option<u64>,
    pub reason: String,
}

impl Loss {
    pub fn is_within_timed_graphs(&self) -> bool {
        self.reason == wavetap_vocabulary::CONDITIONAL_NODES_LOSS
    }
}

#[derive(Clone, Serialize, PartialEq, Debug)]
pub struct Note {
    pub severity: Word<Severity>,
    pub text: String,
}

impl Model {
    /// Reads what its caveats need, which for most recordings is none of the events.
    pub fn of(recording: &Recording) -> Result<Self> {
        let mut model = Self::outline(recording)?;
        let may_have_odd_times = model.is_imported()
            || model.inspects_memory()
            || model.has_unmatched
            || recording.has_rows(&counters::TABLE);
        let ended_badly =
            |process: &Process| process.rank.is_some() && process.state != State::Whole;
        if may_have_odd_times || model.processes.values().any(ended_badly) {
            model.read(recording, &kernels::TABLE, |column| {
                ["process", "timing"].contains(&column)
            })?;
        }
        Ok(model)
    }

    /// Without what only the kernels show, for a reader that goes on to `add` those.
    pub fn outline(recording: &Recording) -> Result<Self> {
        let mut model = Self::of_runs(recording);
        for (table, _) in OUTLINE {
            let is_samples = table.id == TableId::Samples;
            model.read(recording, table, |column| {
                !is_samples || column == "reason" || column == "value"
            })?;
        }
        if recording.selection().is_narrowed() {
            model.selected = recording.selection().label.clone();
            model.capture.narrow(recording.selection(), model.processes.keys().copied());
        }
        // The recording is not whole even if the command has no use for the table.
        for (run, error) in recording.missing_files()? {
            model.damaged.entry(run).or_insert_with(|| error.to_string());
        }
        Ok(model)
    }

    /// With none of its tables read.
    pub fn of_runs(recording: &Recording) -> Self {
        let unreadable_runs = recording.unreadable_runs.keys().copied().collect();
        Self { runs: recording.runs.clone(), unreadable_runs, ..Self::default() }
    }

    /// Adds the `wanted` columns of a table.
    pub fn read(
        &mut self,
        recording: &Recording,
        table: &'static Table,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<()> {
        for (run, scan) in recording.scan_by_run(table, wanted)? {
            for batch in scan {
                match batch {
                    Ok(batch) => self.add(table, &batch),
                    Err(error) => self.note_damage(recording, run, error)?,
                }
            }
        }
        Ok(())
    }

    /// Where several runs share the recording, one's damaged file is noted and the rest are read.
    pub fn note_damage(&mut self, recording: &Recording, run: u64, error: Error) -> Result<()> {
        if !recording.is_shared() {
            return Err(error);
        }
        self.damaged.entry(run).or_insert_with(|| error.to_string());
        Ok(())
    }

    /// Takes rows of any table, in any order.
    pub fn add(&mut self, table: &Table, batch: &RecordBatch) {
        if table.id == TableId::Kernels {
            self.add_kernels(batch);
        } else if let Some((_, add)) = OUTLINE.iter().find(|(own, _)| own.id == table.id) {
            add(self, batch);
        }
    }

    fn add_kernels(&mut self, batch: &RecordBatch) {
        let rows = kernels::Columns(batch);
        self.launching.extend(rows.process().values().chunk_by(|a, b| a == b).map(|run| run[0]));
        let timing = rows.timing();
        if timing.is_all_null() {
            return;
        }
        let all = &mut self.timings;
        for timing in (0..batch.num_rows()).filter_map(|row| timing.get(row)) {
            all.serialized += u64::from(timing == Timing::Serialized);
            *match timing.known() {
                Some(Timing::Counted | Timing::Serialized) => &mut all.counted,
                Some(Timing::Instrumented) => &mut all.instrumented,
                Some(Timing::DurationOnly) => &mut all.duration_only,
                Some(Timing::Untimed) => &mut all.untimed,
                Some(Timing::Sampled) => &mut all.sampled,
                None => &mut all.unknown,
            } += 1;
        }
    }

    fn add_processes(&mut self, batch: &RecordBatch) {
        let rows = processes::Columns(batch);
        let endings = rows.ending();
        for row in 0..batch.num_rows() {
            let ending = endings.value(row);
            let is_killed = ending.is_any(&[Ending::Signal, Ending::Killed]);
            let process = Process {
                rank: rows.rank().get(row),
                host: rows.host().get(row).map(String::from),
                state: State::of_ending(
                    rows.exit_code().get(row),
                    is_killed,
                    ending == Ending::Running,
                ),
            };
            self.processes.insert(rows.process().value(row), process);
            self.waited_ns =
                self.waited_ns.saturating_add_signed(rows.waited_ns().get(row).unwrap_or(0));
        }
    }

    fn add_devices(&mut self, batch: &RecordBatch) {
        let rows = devices::Columns(batch);
        for (row, &device) in rows.device().values().iter().enumerate() {
            let name = rows.name().get(row).map(String::from);
            let architecture = rows.architecture().get(row).map(String::from);
            self.devices.insert(device, Device { device, name, architecture });
        }
    }

    fn add_losses(&mut self, batch: &RecordBatch) {
        let rows = losses::Columns(batch);
        let tables = rows.kind();
        for (row, count) in rows.count().iter().enumerate() {
            if tables.value(row) == TableId::Kernels {
                self.lacking_kernels.insert(rows.process().value(row));
            }
            self.add_loss(tables.value(row), count, rows.reason().value(row));
        }
    }

    pub fn add_loss(&mut self, table: Word<TableId>, count: Option<i64>, reason: &str) {
        let total = self.losses.entry((reason.into(), table)).or_insert(Some(0));
        *total = total.zip(count).map(|(total, count)| total.saturating_add_signed(count));
    }

    fn add_notes(&mut self, batch: &RecordBatch) {
        let rows = notes::Columns(batch);
        let severity = rows.severity();
        (0..batch.num_rows())
            .for_each(|row| self.add_note(severity.value(row), rows.text().value(row)));
    }

    pub fn add_note(&mut self, severity: Word<Severity>, text: &str) {
        let note = Note { severity, text: text.into() };
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    fn add_samples(&mut self, batch: &RecordBatch) {
        let rows = samples::Columns(batch);
        let reasons = rows.reason();
        for (row, _) in rows.value().iter().enumerate().filter(|(_, value)| value.is_none()) {
            let reason = reasons.get(row).unwrap_or("no reason was recorded");
            *self.sample_gaps.entry(reason.into()).or_default() += 1;
        }
    }

    /// Those of one reason are together.
    pub fn losses(&self) -> Vec<Loss> {
        let loss = |((reason, kind), &count): (&(String, _), _)| Loss {
            kind: *kind,
            count,
            reason: reason.clone(),
        };
        self.losses.iter().map(loss).collect()
    }

    /// Where each queue with unfinished launches had got to, the most telling first.
    pub fn unfinished(&self) -> Vec<Unfinished> {
        self.unfinished.list(|process| self.rank_of(process))
    }

    pub fn rank_of(&self, process: i64) -> Option<i64> {
        self.processes.get(&process)?.rank
    }

    pub fn device_name(&self, device: i64) -> Option<String> {
        self.devices.get(&device)?.name.clone()
    }

    pub fn process_count(&self) -> u64 {
        self.processes.len() as u64
    }

    pub(crate) fn killed_processes(&self) -> usize {
        self.processes.values().filter(|process| process.state == State::Killed).count()
    }

    /// Those that cannot be read count too.
    pub fn run_count(&self) -> usize {
        self.runs.len() + self.unreadable_runs.len()
    }

    /// Runs that are still going, or whose collector was killed.
    pub fn runs_cut_short(&self) -> usize {
        self.runs.values().filter(|run| !run.finished).count()
    }

    /// The first that failed, or else the first.
    pub fn telling_run(&self) -> Option<&Run> {
        let has_failed =
            |run: &&Run| run.signal.is_some() || run.exit_code.is_some_and(|code| code != 0);
        self.runs.values().find(has_failed).or(self.runs.values().next())
    }

    /// For an import, its files.
    pub fn command(&self) -> String {
        self.runs.values().next().map(|run| run.command.clone()).unwrap_or_default()
    }

    pub fn is_imported(&self) -> bool {
        self.runs.values().any(|run| run.imported)
    }

    /// Whether most of its work has no times, so that totals are estimates.
    pub fn is_light(&self) -> bool {
        self.runs.values().any(|run| run.light)
    }

    pub fn inspects_memory(&self) -> bool {
        self.runs.values().any(|run| run.inspects_memory) || !self.inspections.is_empty()
    }

    pub fn start_ns(&self) -> i64 {
        self.runs.values().map(|run| run.start_ns).min().unwrap_or(0)
    }

    /// For an import, from its first record to its last. `None` if that has no start times.
    pub fn wall(&self) -> Option<Span> {
        let start = self.start_ns();
        let end = self.runs.values().map(|run| run.end_ns).fold(start, i64::max);
        (end > start || !self.is_imported()).then_some((start, end))
    }

    /// Whether it is known when kernels started, or for a light recording when they were launched.
    pub fn has_starts(&self) -> bool {
        (self.is_light() || self.timings.duration_only + self.timings.untimed == 0)
            && self.wall().is_some()
    }

    pub fn host_count(&self) -> usize {
        BTreeSet::from_iter(self.runs.values().map(|run| &run.host)).len()
    }

    /// How far apart two hosts' times may be: the two largest of their clocks' errors together.
    /// `None` for one host, and if a host could not tell.
    pub fn clock_error_ns(&self) -> Option<u64> {
        let mut by_host = BTreeMap::new();
        for run in self.runs.values() {
            let known = by_host.entry(&run.host).or_insert(0);
            *known = run.clock_error_ns?.unsigned_abs().max(*known);
        }
        let mut errors = Vec::from_iter(by_host.into_values());
        errors.sort_unstable();
        errors.last_chunk().map(|&[next, largest]| largest.saturating_add(next))
    }
}
