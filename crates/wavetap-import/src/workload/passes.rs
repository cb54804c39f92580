//! Reads each pass's file, and hands its counters on under the dispatches of the first.

use std::path::Path;

use foldhash::HashMap;
use wavetap_store::schema::{counters, kernels, unmatched};

use super::dispatches::Dispatches;
use super::launch::{Launch, RESOURCES};
use super::machine::Machine;
use super::pass_file::{Cell, Pass, PassFile, is_raw_counter};
use super::{Key, Receiver, files};
use crate::csv_file::Row;
use crate::{Error, Inputs, Result, Skipped};

pub struct Passes<'a, R> {
    inputs: &'a Inputs,
    out: Output<'a, R>,
    dispatches: Dispatches<'a>,
    passes: i64,
    /// The first file's times already stand for all the passes.
    has_merged_times: bool,
}

struct Output<'a, R> {
    receiver: &'a mut R,
    /// The receiver's number for each counter of the file being read, by pass, once it has been asked.
    columns: HashMap<i64, Vec<Option<Option<usize>>>>,
    bad_cells: Skipped,
}

/// A `Key` and a pass.
type Place = (Key, i64);

impl<R: Receiver> Output<'_, R> {
    fn write(
        &mut self,
        (dispatch, pass): Place,
        file: &PassFile,
        row: &Row,
        cells: &[Cell],
    ) -> Result<()> {
        self.read(pass, file, row, cells, |receiver, column, value| {
            receiver.value(column, dispatch, value)
        })
    }

    /// Gives `take` each of the cells that the receiver wants, with its number for the counter.
    fn read(
        &mut self,
        pass: i64,
        file: &PassFile,
        row: &Row,
        cells: &[Cell],
        mut take: impl FnMut(&mut R, usize, Option<f64>) -> Result<()>,
    ) -> Result<()> {
        let columns = self.columns.entry(pass).or_default();
        columns.resize(file.counters.len(), None);
        for &(counter, cell) in cells {
            let ask = || self.receiver.column(&file.counters[counter], pass);
            let Some(column) = *columns[counter].get_or_insert_with(ask) else { continue };
            let value = match row.real(cell) {
                Ok(value) => value,
                // A column of remarks has lost nothing.
                Err(Error::Record(_)) if !is_raw_counter(&file.counters[counter]) => None,
                Err(error) => {
                    self.bad_cells.absorb(Err(error), || format!("line {}", row.line))?;
                    None
                }
            };
            take(self.receiver, column, value)?;
        }
        Ok(())
    }

    /// The receiver's numbers for those of the counters that it wants.
    fn wanted(&mut self, pass: i64, file: &PassFile, counters: &[usize]) -> Vec<usize> {
        let columns = self.columns.entry(pass).or_default();
        columns.resize(file.counters.len(), None);
        let column = |&counter: &usize| {
            *columns[counter]
                .get_or_insert_with(|| self.receiver.column(&file.counters[counter], pass))
        };
        counters.iter().filter_map(column).collect()
    }
}

impl<'a, R: Receiver> Passes<'a, R> {
    pub fn new(machine: &'a Machine, inputs: &'a Inputs, receiver: &'a mut R) -> Self {
        let out = Output { receiver, columns: HashMap::default(), bad_cells: Skipped::default() };
        let dispatches = Dispatches::new(machine);
        Self { inputs, out, dispatches, passes: 0, has_merged_times: false }
    }

    pub fn add(&mut self, path: &Path) -> Result<()> {
        let is_first = self.passes == 0;
        let file = match (PassFile::is_long(path)?, is_first) {
            (true, _) => self.add_long(path)?,
            (false, true) => self.add_first(path)?,
            (false, false) => self.add_wide(path)?,
        };
        let process = self.dispatches.first_process(path)?;
        let table = if is_first && !file.is_long { &kernels::TABLE } else { &counters::TABLE };
        self.out.receiver.lose(process, table, path, &file.skipped)?;
        let bad_cells = std::mem::take(&mut self.out.bad_cells);
        self.out.receiver.lose(process, &counters::TABLE, path, &bad_cells)
    }

    fn next_pass(&mut self, path: &Path) -> i64 {
        self.out.receiver.pass(self.passes, &files::name(path).to_string());
        self.passes += 1;
        self.passes - 1
    }

    /// Most of a workload is in this file, which needs no aligning and so is never held in memory.
    fn add_first(&mut self, path: &Path) -> Result<PassFile> {
        let pass = self.next_pass(path);
        self.has_merged_times = files::is_merged(path);
        PassFile::read(path, self.inputs, &mut |file, row, launch, cells| {
            let key = self.dispatches.add(&file.launches[launch], self.out.receiver)?;
            self.out.write((key, pass), file, row, cells)
        })
    }

    /// Its values wait in memory until its dispatches are aligned, since reading takes most of the time.
    fn add_wide(&mut self, path: &Path) -> Result<PassFile> {
        let (pass, mut values) = (self.next_pass(path), Vec::new());
        let file = PassFile::read(path, self.inputs, &mut |file, row, _, cells| {
            self.out.read(pass, file, row, cells, |_, _, value| {
                values.push(value.unwrap_or(f64::NAN));
                Ok(())
            })
        })?;
        let members = file.whole();
        let columns = self.out.wanted(pass, &file, &members.counters);
        for (launch, dispatch) in self.align(path, &file, &members, pass)? {
            for (&column, &value) in columns.iter().zip(&values[launch * columns.len()..]) {
                self.out.receiver.value(
                    column,
                    dispatch,
                    Some(value).filter(|value| !value.is_nan()),
                )?;
            }
        }
        Ok(file)
    }

    /// Only the whole file shows which runs it holds, so it is read twice.
    fn add_long(&mut self, path: &Path) -> Result<PassFile> {
        let file = PassFile::survey(path)?;
        let mut places = vec![None; file.launches.len()];
        for members in file.passes() {
            let pass = self.next_pass(path);
            if pass == 0 {
                for &launch in &members.launches {
                    let key = self.dispatches.add(&file.launches[launch], self.out.receiver)?;
                    places[launch] = Some((key, pass));
                }
            } else {
                for (launch, key) in self.align(path, &file, &members, pass)? {
                    places[launch] = Some((key, pass));
                }
            }
        }
        PassFile::read(path, self.inputs, &mut |again, row, launch, cells| {
            // A file that has changed since the survey may have other dispatches in these places.
            if file.launches.get(launch) != Some(&again.launches[launch]) {
                return Err(Error::file(path, "it changed while it was being read"));
            }
            places[launch].map_or(Ok(()), |place| self.out.write(place, &file, row, cells))
        })
    }

    /// Each launch of the pass that is surely a dispatch's. The other dispatches are listed, and get nulls.
    fn align(
        &mut self,
        path: &Path,
        file: &PassFile,
        members: &Pass,
        pass: i64,
    ) -> Result<Vec<(usize, Key)>> {
        let columns = self.out.wanted(pass, file, &members.counters);
        let [ours, theirs] = self.dispatches.beside(&file.launches, &members.launches);
        let joined = ours.run.join(&theirs.run, pass);
        for row in joined.unmatched {
            let reason = &format!("{} ({})", row.reason, files::name(path));
            self.out.receiver.unmatched(unmatched::Row { reason, ..row })?;
        }
        for key in joined.blanks {
            columns.iter().try_for_each(|&column| self.out.receiver.value(column, key, None))?;
        }
        let pairs = joined.pairs.into_iter().map(|(our, their)| {
            let dispatch = &mut self.dispatches.all[ours.positions[our]];
            let launch = theirs.positions[their];
            if !self.has_merged_times && !file.launches[launch].starts_unsent {
                dispatch.add_counted_time(&file.launches[launch]);
            }
            (launch, dispatch.key)
        });
        Ok(pairs.collect())
    }

    /// From a run with no counters. A merged file usually has these times already.
    pub fn add_times(&mut self, path: &Path) -> Result<()> {
        let file = PassFile::survey(path)?;
        let [ours, theirs] = self.dispatches.beside(&file.launches, &file.whole().launches);
        let own_time = |launch: &Launch| launch.time.filter(|_| self.has_merged_times);
        let all = &mut self.dispatches.all;
        let mut unmatched = all.iter().filter(|one| own_time(&one.launch).is_none()).count();
        for (our, their) in ours.run.join(&theirs.run, 0).pairs {
            let dispatch = &mut all[ours.positions[our]];
            let own = own_time(&dispatch.launch);
            let time = file.launches[theirs.positions[their]].time;
            dispatch.plain_time = time.filter(|time| own.is_none_or(|own| own == *time));
            unmatched -= usize::from(own.is_none());
        }
        if unmatched == 0 {
            return Ok(());
        }
        self.out.receiver.warn(&format!(
            "{} does not match the counter passes, so there is no duration for {unmatched} of the dispatches",
            path.display()
        ))
    }

    pub fn finish(self) -> Result<()> {
        let (receiver, dispatches) = (self.out.receiver, self.dispatches.all);
        for (at, names) in RESOURCES.iter().enumerate() {
            let Some(column) = receiver.column(names[0], 0) else { continue };
            for dispatch in dispatches.iter().filter(|one| one.launch.resources[at].is_some()) {
                let value = dispatch.launch.resources[at].map(|value| value as f64);
                receiver.value(column, dispatch.key, value)?;
            }
        }
        dispatches.iter().try_for_each(|dispatch| receiver.kernel(dispatch.row()))
    }
}
