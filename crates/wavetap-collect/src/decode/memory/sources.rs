//! Keeps the source lines around each site, since the file may change or stay behind.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use wavetap_store::schema::memory_sources;
use wavetap_symbols::{Location, source};

use super::inspection::Inspection;
use crate::output::Rows;

const LINES_AROUND: u32 = 3;
const LONGEST_LINE: usize = 1000;

#[derive(Default)]
struct File {
    /// Empty if it could not be read.
    lines: Vec<Box<str>>,
    kept: HashSet<u32>,
}

impl File {
    fn new(text: &str) -> Self {
        let lines = source::lines(text);
        let lines = lines.map(|line| line.chars().take(LONGEST_LINE).collect::<String>().into());
        Self { lines: lines.collect(), kept: HashSet::default() }
    }
}

#[derive(Default)]
pub struct Sources(HashMap<Rc<str>, File>);

impl Sources {
    pub fn keep(&mut self, process: i64, inspection: &Inspection, rows: &mut Rows) {
        for (name, text) in &inspection.sources {
            self.0.entry(name.clone()).or_insert_with(|| File::new(text));
        }
        for location in inspection.sites.iter().filter_map(|site| site.location.as_ref()) {
            self.keep_around(process, location, rows);
        }
    }

    pub fn keep_around(&mut self, process: i64, location: &Location, rows: &mut Rows) {
        let name = &location.file;
        let read = || File::new(&source::find(&[], (**name).as_ref()).unwrap_or_default());
        let file = self.0.entry(name.clone()).or_insert_with(read);
        let first = location.line.saturating_sub(LINES_AROUND).max(1);
        for line in first..=location.line.saturating_add(LINES_AROUND) {
            if let Some(text) = file.lines.get(line as usize - 1).filter(|_| file.kept.insert(line))
            {
                let row = memory_sources::Row { process, file: name, line: line.into(), text };
                rows.memory_sources.push(row);
            }
        }
    }
}
