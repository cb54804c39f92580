//! Gives each pass's counters to the dispatches of the first.

use std::path::Path;

use foldhash::HashMap;
use wavetap_counters::align::ONLY_IN_PASS;
use wavetap_store::schema::{counters, kernels, unmatched};

use super::dispatches::Dispatches;
use super::launch::RESOURCES;
use super::machine::Machine;
use super::pass_file::{PassFile, is_raw_counter};
use super::{Key, Receiver, files};
use crate::csv_file::Row;
use crate::{Error, Inputs, Result, Skipped};

pub struct Join<'a, R> {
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

impl<R: Receiver> Output<'_, R> {
    fn write(
        &mut self,
        (dispatch, pass): (Key, i64),
        file: &PassFile,
        row: Option<&Row>,
        cells: &[(usize, usize)],
    ) -> Result<()> {
        let columns = self.columns.entry(pass).or_default();
        columns.resize(file.counters.len(), None);
        for &(counter, cell) in cells {
            let ask = || self.receiver.column(&file.counters[counter], pass);
            let Some(column) = *columns[counter].get_or_insert_with(ask) else { continue };
            let value = match row.map(|row| (row.real(cell), row.line)) {
                Some((Ok(value), _)) => value,
                // A column of remarks has lost nothing.
                Some((Err(Error::Record(_)), _)) if !is_raw_counter(&file.counters[counter]) => {
                    None
                }
                Some((Err(error), line)) => {
                    self.bad_cells.absorb(Err(error), || format!("line {line}"))?;
                    None
                }
                None => None,
            };
            self.receiver.value(column, dispatch, value)?;
        }
        Ok(())
    }
}

impl<'a, R: Receiver> Join<'a, R> {
    pub fn new(machine: &'a Machine, inputs: &'a Inputs, receiver: &'a mut R) -> Self {
        let out = Output { receiver, columns: HashMap::default(), bad_cells: Skipped::default() };
        let dispatches = Dispatches::new(machine);
        Self { inputs, out, dispatches, passes: 0, has_merged_times: false }
    }

    pub fn add_passes(&mut self, path: &Path) -> Result<()> {
        let is_first = self.passes == 0;
        let file = if is_first && !PassFile::is_long(path)? {
            self.has_merged_times = files::is_merged(path);
            self.add_first(path)?
        } else {
            self.add_aligned(path)?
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

    /// Most of a workload is in this file, which needs no aligning and so is read only once.
    fn add_first(&mut self, path: &Path) -> Result<PassFile> {
        self.next_pass(path);
        PassFile::read(path, self.inputs, &mut |file, row, launch, cells| {
            let key = self.dispatches.add(&file.launches[launch], self.out.receiver)?;
            self.out.write((key, 0), file, Some(row), cells)
        })
    }

    fn add_aligned(&mut self, path: &Path) -> Result<PassFile> {
        let file = PassFile::survey(path)?;
        let mut places = vec![None; file.launches.len()];
        for members in file.passes() {
            let pass = self.next_pass(path);
            if pass == 0 {
                for &launch in &members.launches {
                    let key = self.dispatches.add(&file.launches[launch], self.out.receiver)?;
                    places[launch] = Some((key, pass));
                }
                continue;
            }
            let report = |receiver: &mut R, key: Option<Key>, kernel: &str, reason| {
                let (process, dispatch_id) = key.unzip();
                let reason = &format!("{reason} ({})", files::name(path));
                receiver.unmatched(unmatched::Row { process, dispatch_id, pass, kernel, reason })
            };
            let cells: Vec<_> = members.counters.iter().map(|&counter| (counter, 0)).collect();
            let (matches, extra) = self.dispatches.find_in(&file.launches, &members.launches);
            for (dispatch, found) in self.dispatches.all.iter_mut().zip(matches) {
                match found {
                    Ok(launch) => {
                        places[launch] = Some((dispatch.key, pass));
                        if !self.has_merged_times {
                            dispatch.add_counted_time(&file.launches[launch]);
                        }
                    }
                    Err(reason) => {
                        report(self.out.receiver, Some(dispatch.key), &dispatch.name, reason)?;
                        self.out.write((dispatch.key, pass), &file, None, &cells)?;
                    }
                }
            }
            for launch in extra {
                let name = self.dispatches.name_of(&file.launches[launch]);
                report(self.out.receiver, None, &name, ONLY_IN_PASS)?;
            }
        }
        PassFile::read(path, self.inputs, &mut |again, row, launch, cells| {
            // A file that has changed since the survey may have other dispatches in these places.
            if file.launches.get(launch) != Some(&again.launches[launch]) {
                return Err(Error::file(path, "it changed while it was being read"));
            }
            places[launch].map_or(Ok(()), |place| self.out.write(place, &file, Some(row), cells))
        })
    }

    /// From a run with no counters. A merged file usually has these times already.
    pub fn add_times(&mut self, path: &Path) -> Result<()> {
        let file = PassFile::survey(path)?;
        let all: Vec<_> = (0..file.launches.len()).collect();
        let (matches, _) = self.dispatches.find_in(&file.launches, &all);
        let mut unmatched = 0;
        for (dispatch, found) in self.dispatches.all.iter_mut().zip(matches) {
            let time = found.ok().and_then(|launch| file.launches[launch].time);
            let own = dispatch.launch.time.filter(|_| self.has_merged_times);
            dispatch.plain_time = time.filter(|time| own.is_none_or(|own| own == *time));
            unmatched += usize::from(found.is_err() && own.is_none());
        }
        if unmatched == 0 {
            return Ok(());
        }
        self.out.receiver.warn(&format!(
            "{} differs from the passes, so it gave no time to {unmatched} of the dispatches",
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
