//! A folder of files, named by process. None is held open, since processes may be very many.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use crate::entries::Batch;
use crate::formats::Setup;
use crate::formats::roster::Roster;
use crate::{Format, prefix};

const BUFFERED_BYTES: usize = 1 << 20;

/// The files that share a prefix.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Set(usize);

pub struct Files<'a> {
    pub roster: Roster,
    folder: PathBuf,
    setup: &'a Setup<'a>,
    prefixes: Vec<String>,
    sets: HashMap<i64, Set>,
    pid_uses: HashMap<i64, u32>,
    started: HashSet<(Set, &'static str)>,
    unwritten: HashMap<(Set, &'static str), Vec<u8>>,
}

impl<'a> Files<'a> {
    pub fn new(folder: &Path, setup: &'a Setup) -> Self {
        let (roster, prefixes, sets, pid_uses, started, unwritten) = Default::default();
        Self { roster, folder: folder.into(), setup, prefixes, sets, pid_uses, started, unwritten }
    }

    /// Gives the sets of the processes that the batch describes.
    pub fn note(&mut self, batch: &Batch) -> Vec<Set> {
        self.roster.note(batch);
        let mut sets: Vec<_> = batch.processes.iter().map(|row| self.set(row.process)).collect();
        sets.sort();
        sets.dedup();
        sets
    }

    pub fn is_empty(&self) -> bool {
        self.sets.is_empty()
    }

    /// A process that an imported file gave no pid has its own id instead.
    pub fn pid(&self, process: i64) -> i64 {
        self.roster.pid(process).unwrap_or(process)
    }

    #[inline]
    pub fn set(&mut self, process: i64) -> Set {
        self.sets.get(&process).copied().unwrap_or_else(|| self.add_process(process))
    }

    fn add_process(&mut self, process: i64) -> Set {
        let pid = self.pid(process);
        let uses = *self.pid_uses.entry(pid).and_modify(|uses| *uses += 1).or_insert(1);
        let pid = if uses == 1 { pid.to_string() } else { format!("{pid}-{uses}") };
        let known = self.roster.processes.get(&process);
        let (host, rank) =
            known.map(|known| (known.host.as_deref(), known.rank)).unwrap_or_default();
        let prefix = prefix::expand(&self.setup.options.prefix, &pid, host, rank);

        let shared = self.prefixes.iter().position(|other| *other == prefix);
        // The other formats have a pid in every row.
        if shared.is_some() && self.setup.options.format == Format::Csv {
            self.setup
                .omit("processes write to the same files as another process, so ids repeat. Put %pid% in the prefix");
        }
        let set = Set(shared.unwrap_or(self.prefixes.len()));
        self.prefixes.extend(shared.is_none().then_some(prefix));
        self.sets.insert(process, set);
        set
    }

    /// Where to append to a file. If it is new, `header` is called first.
    #[inline]
    pub fn file(
        &mut self,
        set: Set,
        name: &'static str,
        header: impl FnOnce(&mut Vec<u8>),
    ) -> &mut Vec<u8> {
        self.unwritten.entry((set, name)).or_insert_with(|| {
            let mut out = Vec::new();
            if self.started.insert((set, name)) {
                header(&mut out);
            }
            out
        })
    }

    pub fn write_some(&mut self) -> io::Result<()> {
        let bytes: usize = self.unwritten.values().map(Vec::len).sum();
        if bytes < BUFFERED_BYTES { Ok(()) } else { self.write_all() }
    }

    pub fn write_all(&mut self) -> io::Result<()> {
        for ((set, name), bytes) in self.unwritten.drain() {
            let path = self.folder.join(format!("{}{name}", self.prefixes[set.0]));
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::options().create(true).append(true).open(path)?.write_all(&bytes)?;
        }
        Ok(())
    }
}
