//! One file of counters: a row for each dispatch (wide), or for each dispatch and counter (long).

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::files;
use super::launch::{self, Launch, Layout};
use crate::csv_file::{CsvFile, Row, key};
use crate::{Error, Inputs, Result, Skipped};

const LONG_NAME: &str = "Counter_Name";
/// Each LEVEL pass puts another quantity in this one column.
const ACCUMULATOR: &str = "SQ_ACCUM_PREV_HIRES";

/// The dispatches of one run, as positions among the file's, and the counters that it collected.
#[derive(Default)]
pub struct Pass {
    pub launches: Vec<usize>,
    pub counters: Vec<usize>,
}

#[derive(Default)]
pub struct PassFile {
    pub counters: Vec<String>,
    pub launches: Vec<Launch>,
    pub is_long: bool,
    pub skipped: Skipped,
    /// In a long file, a bit for each counter that each launch has.
    present: Vec<Vec<u64>>,
}

/// A row, the launch that it belongs to, and each of its counters with the column of its value.
pub type Visit<'a> = dyn FnMut(&PassFile, &Row, usize, &[(usize, usize)]) -> Result<()> + 'a;

fn open(path: &Path, inputs: &Inputs) -> Result<CsvFile> {
    CsvFile::open(inputs.open(path)?, |header| header.has_all(&[launch::NAME]))?.ok_or_else(|| {
        Error::file(
            path,
            "it has no column Kernel_Name. Profile again, or move this file away to do without its counters",
        )
    })
}

/// How many dispatches a wide file has, found cheaply. `None` for a long one.
pub fn wide_rows(path: &Path) -> Result<Option<usize>> {
    if PassFile::is_long(path)? {
        return Ok(None);
    }
    let (mut input, mut line, mut rows) = (Inputs::uncounted().open(path)?, Vec::new(), 0);
    while input.next_line(&mut line)? {
        rows += usize::from(line.iter().any(u8::is_ascii_alphanumeric));
    }
    Ok(Some(rows))
}

fn stored_name(name: &str, path: &Path) -> String {
    match files::level(path) {
        Some(level) if name == ACCUMULATOR => format!("{level}_ACCUM"),
        _ => name.into(),
    }
}

impl PassFile {
    pub fn is_long(path: &Path) -> Result<bool> {
        Ok(open(path, &Inputs::uncounted())?.header.has_all(&[LONG_NAME]))
    }

    /// Its dispatches and its counters' names, without the values.
    pub fn survey(path: &Path) -> Result<Self> {
        Self::read(path, &Inputs::uncounted(), &mut |_, _, _, _| Ok(()))
    }

    pub fn read(path: &Path, inputs: &Inputs, visit: &mut Visit) -> Result<Self> {
        let csv = open(path, inputs)?;
        let (layout, mut file) = (Layout::of(&csv)?, Self::default());
        file.is_long = csv.header.has_all(&[LONG_NAME]);
        file.skipped = if file.is_long {
            file.read_long(csv, layout, visit)?
        } else {
            file.read_wide(csv, layout, visit)?
        };
        Ok(file)
    }

    fn read_wide(
        &mut self,
        csv: CsvFile,
        mut layout: Layout,
        visit: &mut Visit,
    ) -> Result<Skipped> {
        let (others, mut seen) = (launch::other_columns(), HashSet::default());
        // A merge numbers the columns that its passes share: `obj_1`, `obj_2`.
        let is_counter =
            |name: &str| !others.contains(key(name).trim_end_matches(char::is_numeric));
        let mut columns: Vec<_> = csv.header.names.iter().enumerate().collect();
        columns.retain(|(_, name)| is_counter(name) && seen.insert(*name));
        // Whoever has seen a total need not read its instances.
        columns.sort_by_key(|(_, name)| name.ends_with(']'));
        self.counters = columns.iter().map(|(_, name)| stored_name(name, &csv.path)).collect();
        let cells: Vec<_> = columns.iter().map(|(column, _)| *column).enumerate().collect();
        csv.read_rows(|row| {
            self.launches.push(layout.read(row)?);
            visit(self, row, self.launches.len() - 1, &cells)
        })
    }

    fn read_long(
        &mut self,
        csv: CsvFile,
        mut layout: Layout,
        visit: &mut Visit,
    ) -> Result<Skipped> {
        let (name, value) = (csv.require(&[LONG_NAME])?, csv.require(&["Counter_Value"])?);
        let (mut launch_at, mut counter_at) = (HashMap::default(), HashMap::default());
        let path = csv.path.clone();
        csv.read_rows(|row| {
            let launch = *launch_at.entry(layout.read(row)?).or_insert_with_key(|launch| {
                self.launches.push(launch.clone());
                self.present.push(Vec::new());
                self.launches.len() - 1
            });
            let text = row.text(name);
            let counter = counter_at.get(&*text).copied().unwrap_or_else(|| {
                counter_at.insert(text.to_string(), self.counters.len());
                self.counters.push(stored_name(text.trim(), &path));
                self.counters.len() - 1
            });
            let (bits, bit) = (&mut self.present[launch], 1 << (counter % 64));
            bits.resize(bits.len().max(counter / 64 + 1), 0);
            if bits[counter / 64] & bit != 0 {
                return Err(row.damaged(name, "is given twice for one dispatch"));
            }
            bits[counter / 64] |= bit;
            visit(self, row, launch, &[(counter, value)])
        })
    }

    /// A long file may be several runs, one after another. Then an id comes again with other counters.
    pub fn passes(&self) -> Vec<Pass> {
        let mut counters_of = HashMap::default();
        let mut launches = self.launches.iter().zip(&self.present);
        if !launches.any(|(launch, bits)| *counters_of.entry(launch.id).or_insert(bits) != bits) {
            let (launches, counters) = (0..self.launches.len(), 0..self.counters.len());
            return vec![Pass { launches: launches.collect(), counters: counters.collect() }];
        }
        let mut passes = BTreeMap::<&[u64], Pass>::new();
        for (launch, bits) in self.present.iter().enumerate() {
            let has = |at: &usize| bits[at / 64] >> (at % 64) & 1 == 1;
            let counters = || (0..bits.len() * 64).filter(has).collect();
            let pass = || Pass { launches: Vec::new(), counters: counters() };
            passes.entry(bits).or_insert_with(pass).launches.push(launch);
        }
        let mut passes: Vec<_> = passes.into_values().collect();
        passes.sort_by_key(|pass| pass.launches[0]);
        passes
    }
}
