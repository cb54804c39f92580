//! The text of source lines: from the recordings, or else from this machine.

use std::collections::BTreeSet;
use std::path::PathBuf;

use foldhash::HashMap;
use wavetap_store::schema::memory_sources;
use wavetap_store::{Recording, Result};
use wavetap_symbols::source;

use crate::code::{Place, each_batch};

pub struct Sources<'a> {
    recorded: HashMap<String, HashMap<i64, String>>,
    on_disk: HashMap<String, Vec<String>>,
    folders: &'a [PathBuf],
    /// The files of the lines that were asked for and not found.
    pub missing: BTreeSet<String>,
}

impl<'a> Sources<'a> {
    pub fn read(recordings: &[&Recording], folders: &'a [PathBuf]) -> Result<Self> {
        let mut recorded = HashMap::<String, HashMap<i64, String>>::default();
        for recording in recordings {
            each_batch(recording, &memory_sources::TABLE, |batch| {
                let rows = memory_sources::Columns(batch);
                let (files, lines, texts) = (rows.file(), rows.line(), rows.text());
                for row in 0..batch.num_rows() {
                    let file = recorded.entry(files.value(row).into()).or_default();
                    file.entry(lines.value(row)).or_insert_with(|| texts.value(row).into());
                }
            })?;
        }
        Ok(Self { recorded, on_disk: HashMap::default(), folders, missing: BTreeSet::new() })
    }

    pub fn text(&mut self, Place { file, line }: &Place) -> Option<String> {
        if let Some(text) = self.recorded.get(file).and_then(|lines| lines.get(line)) {
            return Some(text.clone());
        }
        let lines = self.on_disk.entry(file.clone()).or_insert_with(|| {
            let text = source::find(self.folders, file.as_ref()).unwrap_or_default();
            source::lines(&text).map(String::from).collect()
        });
        let text = usize::try_from(*line).ok().and_then(|line| lines.get(line.checked_sub(1)?));
        self.missing.extend(text.is_none().then(|| file.clone()));
        text.cloned()
    }
}
