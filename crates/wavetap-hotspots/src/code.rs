//! All that some recordings say of each instruction.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use foldhash::HashMap;
use serde::Serialize;
use wavetap_store::column::Nullable;
use wavetap_store::schema::{
    Table, code_instructions, code_locations, instruction_counts, pc_samples,
};
use wavetap_store::{RecordBatch, Recording, Result};
use wavetap_symbols::is_toolkit_file;

use crate::function_key;
use crate::stalls::{self, Samples, Weighed};

/// What an import calls a module that its files do not name.
const UNKNOWN_MODULE: &str = "unknown";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Debug)]
pub struct Place {
    pub file: String,
    pub line: i64,
}

/// Without the file's folder.
impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = Path::new(&self.file).file_name().and_then(|name| name.to_str());
        write!(out, "{}:{}", name.unwrap_or(&self.file), self.line)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub struct Counts {
    pub executions: u64,
    /// Added up over those. `None` if it was not always known.
    pub active_lanes: Option<u64>,
}

impl Counts {
    pub fn add(total: &mut Option<Self>, more: Option<Self>) {
        let sum = |(a, b): (Self, Self)| Self {
            executions: a.executions.saturating_add(b.executions),
            active_lanes: a.active_lanes.zip(b.active_lanes).map(|(a, b)| a.saturating_add(b)),
        };
        *total = total.zip(more).map(sum).or(*total).or(more);
    }

    pub fn mean_lanes(self) -> Option<f64> {
        Some(self.active_lanes.filter(|_| self.executions > 0)? as f64 / self.executions as f64)
    }
}

/// One instruction.
#[derive(Default, Debug)]
pub struct Site {
    pub text: Option<String>,
    /// By depth, from the innermost, each with the inlined function that it is in.
    pub lines: BTreeMap<i64, (Place, Option<String>)>,
    pub samples: Samples,
    /// With samples in place of executions.
    pub sampled_lanes: Option<Counts>,
    pub counts: Option<Counts>,
    pub block_offset: Option<i64>,
}

impl Site {
    /// From the innermost line that is the user's own, or else the outermost, outwards.
    pub fn own_lines(&self) -> impl Iterator<Item = &(Place, Option<String>)> {
        let own = self.lines.values().position(|(place, _)| !is_toolkit_file(&place.file));
        self.lines.values().skip(own.unwrap_or(self.lines.len().saturating_sub(1)))
    }

    pub fn place(&self) -> Option<&Place> {
        self.own_lines().next().map(|(place, _)| place)
    }
}

#[derive(Default, Debug)]
pub struct Function {
    /// As a recording has it, which is mostly mangled.
    pub name: String,
    pub module: Option<String>,
    /// By offset. One that is negative stands for an address that is not known.
    pub sites: BTreeMap<i64, Site>,
}

#[derive(Default)]
pub struct Code {
    pub functions: Vec<Function>,
    /// By `function_key`.
    positions: HashMap<String, Vec<usize>>,
    key_of_name: HashMap<String, String>,
}

pub fn each_batch(
    recording: &Recording,
    table: &'static Table,
    mut visit: impl FnMut(&RecordBatch),
) -> Result<()> {
    recording
        .scan_past_damage(table, |_| true, |_, _| {})?
        .try_for_each(|it| it.map(|it| visit(&it)))
}

fn count(stored: i64) -> u64 {
    stored.try_into().unwrap_or(0)
}

impl Code {
    pub fn read(recordings: &[&Recording]) -> Result<Self> {
        let mut this = Self::default();
        for recording in recordings {
            each_batch(recording, &pc_samples::TABLE, |batch| this.add_samples(batch))?;
        }
        for recording in recordings {
            each_batch(recording, &instruction_counts::TABLE, |batch| this.add_counts(batch))?;
        }
        for recording in recordings {
            each_batch(recording, &code_locations::TABLE, |batch| this.add_locations(batch))?;
            each_batch(recording, &code_instructions::TABLE, |batch| this.add_texts(batch))?;
        }
        Ok(this)
    }

    /// Where the module is not known, a function of that name will do, if there is only one.
    fn find(&mut self, module: Option<&str>, name: &str) -> Option<usize> {
        if !self.key_of_name.contains_key(name) {
            self.key_of_name.insert(name.into(), function_key(name));
        }
        let alike = self.positions.get(&self.key_of_name[name])?;
        let module = module.filter(|&module| module != UNKNOWN_MODULE);
        let same = alike.iter().find(|&&at| self.functions[at].module.as_deref() == module);
        same.or(alike.first().filter(|_| module.is_none() && alike.len() == 1)).copied()
    }

    /// Adds it if it is new.
    pub fn function(&mut self, module: Option<&str>, name: &str) -> usize {
        self.find(module, name).unwrap_or_else(|| {
            let module = module.filter(|&module| module != UNKNOWN_MODULE).map(String::from);
            self.positions.entry(function_key(name)).or_default().push(self.functions.len());
            self.functions.push(Function { name: name.into(), module, sites: BTreeMap::new() });
            self.functions.len() - 1
        })
    }

    /// The names of the functions that are in several modules.
    pub fn repeated_names(&self) -> BTreeSet<&str> {
        let repeated = self.positions.values().filter(|alike| alike.len() > 1);
        repeated.map(|alike| &*self.functions[alike[0]].name).collect()
    }

    fn add_samples(&mut self, batch: &RecordBatch) {
        let rows = pc_samples::Columns(batch);
        let (modules, names, offsets) =
            (rows.module(), rows.function_name(), rows.instruction_offset());
        let (reasons, periods, lanes) = (rows.reason(), rows.period_cycles(), rows.active_lanes());
        let words = Vec::from_iter(reasons.dictionary.iter().map(|reason| stalls::word(reason?)));
        for (row, samples) in rows.samples().values().iter().map(|&it| count(it)).enumerate() {
            let word = reasons.get(row).map(|_| words[reasons.keys.value(row) as usize].as_deref());
            if word == Some(None) || samples == 0 {
                continue;
            }
            let function = self.function(modules.get(row), names.value(row));
            let site = self.functions[function].sites.entry(offsets.value(row)).or_default();
            let weight = samples as f64 * periods.get(row).unwrap_or(1).max(1) as f64;
            site.samples.add(word.flatten(), Weighed { samples, weight });
            let lanes = Counts { executions: samples, active_lanes: lanes.get(row).map(count) };
            Counts::add(&mut site.sampled_lanes, Some(lanes));
        }
    }

    fn add_counts(&mut self, batch: &RecordBatch) {
        let rows = instruction_counts::Columns(batch);
        let (modules, names, offsets) =
            (rows.module(), rows.function_name(), rows.instruction_offset());
        let (mnemonics, files, lines) = (rows.mnemonic(), rows.file(), rows.line());
        let (executions, lanes, blocks) =
            (rows.executions(), rows.active_lanes(), rows.block_offset());
        for row in 0..batch.num_rows() {
            let function = self.function(modules.get(row), names.get(row).unwrap_or("(unnamed)"));
            let site = self.functions[function].sites.entry(offsets.value(row)).or_default();
            let counts = Counts {
                executions: count(executions.value(row)),
                active_lanes: lanes.get(row).map(count),
            };
            Counts::add(&mut site.counts, Some(counts));
            site.block_offset = blocks.get(row);
            site.text = site.text.take().or_else(|| mnemonics.get(row).map(String::from));
            if let Some((file, line)) = files.get(row).zip(lines.get(row)) {
                site.lines.entry(0).or_insert_with(|| (Place { file: file.into(), line }, None));
            }
        }
    }

    fn add_locations(&mut self, batch: &RecordBatch) {
        let rows = code_locations::Columns(batch);
        let (modules, names, offsets) =
            (rows.module(), rows.function_name(), rows.instruction_offset());
        let (depths, files, lines, inlined) =
            (rows.depth(), rows.file(), rows.line(), rows.inlined_function());
        for row in 0..batch.num_rows() {
            let Some(function) = self.find(modules.get(row), names.value(row)) else { continue };
            let site = self.functions[function].sites.entry(offsets.value(row)).or_default();
            let place = Place { file: files.value(row).into(), line: lines.value(row) };
            site.lines.insert(depths.value(row), (place, inlined.get(row).map(String::from)));
        }
    }

    fn add_texts(&mut self, batch: &RecordBatch) {
        let rows = code_instructions::Columns(batch);
        let (modules, names, offsets, texts) =
            (rows.module(), rows.function_name(), rows.instruction_offset(), rows.text());
        for row in 0..batch.num_rows() {
            let Some(function) = self.find(modules.get(row), names.value(row)) else { continue };
            let site = self.functions[function].sites.entry(offsets.value(row)).or_default();
            site.text = Some(texts.value(row).into());
        }
    }
}
