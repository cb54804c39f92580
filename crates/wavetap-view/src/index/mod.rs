//! The level-of-detail index: one file, made from a recording and never needed to read it.
//!
//! The file is a signature, the lanes' trees, a catalogue in JSON, and the catalogue's place and
//! checksum. It is no stable format: each build of wavetap makes its own.

mod arena;
mod build;
pub mod event;
mod histogram;
mod keeping;
pub mod names;
mod rows;
mod track;
pub mod tree;
mod typical;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::{env, thread};

use memmap2::{Advice, Mmap, UncheckedAdvice};
use serde::{Deserialize, Serialize};
use wavetap_base::threads::joined;
use wavetap_store::schema::Table;
use wavetap_store::{Recording, Span};
use wavetap_summary::Summary;

use self::arena::SharedFile;
use self::build::Builder;
use self::names::Name;
pub use self::track::{Kind, TrackKey, Variety};
use self::tree::{Node, Part};
use crate::{Error, Options, Result};

const SIGNATURE: &[u8] = b"wavetap view index\n";
/// Hidden, so that readers of the recording pass over it.
const FILE_NAME: &str = ".view-index";
/// Fewer are indexed in the time that a browser takes to open, so their index is not kept.
const LEAST_KEPT_EVENTS: u64 = 250_000;
/// Mapped pages count as the server's memory, so they are let go when it has this much.
const MOST_MAPPED_KB: u64 = 512 << 10;
const BLOCK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Events that do not overlap.
    Slices,
    /// Those that found no lane free.
    Crowded,
    Values,
    /// Samples that have no value.
    Gaps,
}

/// One row of a track.
#[derive(Serialize, Deserialize)]
pub struct Lane {
    pub kind: Kind,
    pub key: TrackKey,
    pub role: Role,
    pub root: Node,
}

#[derive(Serialize, Deserialize)]
pub struct TableIndex {
    pub names: Vec<Name>,
    lanes: Vec<Lane>,
    /// Each run, and the number of its first row.
    first_rows: Vec<(u64, u64)>,
}

impl TableIndex {
    /// The run that a row is of, and the row's place among that run's.
    pub fn run_of(&self, row: u64) -> Option<(u64, u64)> {
        let (run, first) = self.first_rows.iter().rfind(|(_, first)| *first <= row)?;
        Some((*run, row - first))
    }
}

#[derive(Serialize, Deserialize)]
struct Catalogue {
    fingerprint: u64,
    /// In the order of `Kind::ALL`.
    tables: Vec<TableIndex>,
    summary: serde_json::Value,
    summary_text: String,
    typical_step: Option<Span>,
}

pub struct Index {
    file: Mmap,
    /// For each block of the file, whether it has been asked for.
    is_fetched: Box<[AtomicBool]>,
    kept_at: Option<PathBuf>,
    tables: Vec<TableIndex>,
    /// A lane's number is its position here. Those of a track are together, top first.
    pub lanes: Vec<Lane>,
    pub summary: serde_json::Value,
    pub summary_text: String,
    /// The steady step of median length.
    pub typical_step: Option<Span>,
}

/// The rows that the runs say a table has, less those that a flight recorder has let go.
pub fn rows_in(recording: &Recording, table: &Table) -> u64 {
    let kept = recording.runs.values().map(|run| {
        let discarded = run.discarded_rows.as_ref().and_then(|rows| rows.get(table.name));
        run.rows.get(table.name).unwrap_or(&0).saturating_sub(*discarded.unwrap_or(&0))
    });
    kept.fold(0, u64::saturating_add)
}

fn events_in(recording: &Recording) -> u64 {
    Kind::ALL.iter().map(|kind| rows_in(recording, kind.table())).fold(0, u64::saturating_add)
}

/// Whether `path` is free, or holds an index.
fn may_replace(path: &Path) -> bool {
    let mut start = [0; SIGNATURE.len()];
    let has_signature = |mut file: File| file.read_exact(&mut start).is_ok() && start == SIGNATURE;
    path.symlink_metadata().is_err()
        || (path.is_file() && File::open(path).is_ok_and(has_signature))
}

impl Index {
    /// Opens the index that is kept, or builds one if that is missing, stale or damaged.
    pub fn of(recording: &Recording, options: &Options) -> Result<Self> {
        let fingerprint = keeping::fingerprint(recording);
        let is_worth_keeping = !options.is_temporary && events_in(recording) >= LEAST_KEPT_EVENTS;
        let own_place = is_worth_keeping.then(|| recording.root().join(FILE_NAME));
        if let Some(path) = options.index.as_ref().filter(|path| !may_replace(path)) {
            return Err(Error::NotAnIndex(path.clone()));
        }
        let build_in = |folder: &Path| {
            Self::build(recording, options, fingerprint, folder).map_err(|error| match error {
                Error::Io(cause) => Error::WriteIndex { folder: folder.into(), cause },
                error => error,
            })
        };
        if let Some(path) = options.index.clone().or(own_place) {
            let kept = path.is_file().then(|| File::open(&path).ok()).flatten();
            if let Some(index) = kept.and_then(|file| Self::load(&file, fingerprint)) {
                return Ok(Self { kept_at: Some(path), ..index });
            }
            match build_in(keeping::folder_of(&path)) {
                Ok(file) => {
                    let index = Self::load(&file, fingerprint).ok_or(Error::DamagedIndex)?;
                    let published = keeping::publish(&file, &path).inspect_err(|cause| {
                        (options.warn)(&format!(
                            "cannot keep the index as {}: {cause}",
                            path.display()
                        ))
                    });
                    return Ok(Self { kept_at: published.is_ok().then_some(path), ..index });
                }
                Err(Error::WriteIndex { folder, cause }) if options.index.is_none() => {
                    (options.warn)(&format!(
                        "cannot keep an index in {}: {cause}. It is built afresh each time, unless --index gives it a place",
                        folder.display()
                    ));
                }
                Err(error) => return Err(error),
            }
        }
        Self::load(&build_in(&env::temp_dir())?, fingerprint).ok_or(Error::DamagedIndex)
    }

    fn build(
        recording: &Recording,
        options: &Options,
        fingerprint: u64,
        folder: &Path,
    ) -> Result<File> {
        let output = SharedFile::new(tempfile::tempfile_in(folder)?);
        output.append(SIGNATURE)?;
        let (done, all) = (AtomicU64::new(0), events_in(recording).saturating_mul(2));
        let advance =
            |work| (options.progress)(done.fetch_add(work, Ordering::Relaxed) + work, all);
        let builder = &Builder { recording, output: &output, folder, advance: &advance };
        let (summary, tables) = thread::scope(|scope| {
            let threads = Kind::ALL.map(|kind| scope.spawn(move || builder.index(kind)));
            let summary = Summary::of(recording)
                .and_then(|summary| Ok((typical::step(recording, &summary)?, summary)));
            (summary, threads.map(joined))
        });
        let (typical_step, summary) = summary?;
        let tables = tables.into_iter().collect::<Result<_>>()?;
        let summary_text = (options.summary_text)(&summary);
        let summary = serde_json::json!(summary);
        let catalogue = Catalogue { fingerprint, tables, summary, summary_text, typical_step };
        let catalogue = serde_json::to_vec(&catalogue).expect("a catalogue has only text keys");
        let footer = [output.append(&catalogue)?, crc32fast::hash(&catalogue).into()];
        output.append(footer.map(u64::to_le_bytes).as_flattened())?;
        Ok(output.file)
    }

    fn load(file: &File, fingerprint: u64) -> Option<Self> {
        // SAFETY: an index is never written once it has a name. A new one replaces it by rename.
        let file = unsafe { Mmap::map(file) }.ok()?;
        let (rest, checksum) = file.split_last_chunk()?;
        let (rest, offset) = rest.split_last_chunk()?;
        let json = rest.get(u64::from_le_bytes(*offset) as usize..)?;
        if u64::from(crc32fast::hash(json)) != u64::from_le_bytes(*checksum) {
            return None;
        }
        let catalogue: Catalogue = serde_json::from_slice(json).ok()?;
        if catalogue.fingerprint != fingerprint {
            return None;
        }
        // Otherwise each node that is read from disk would bring megabytes of its neighbours.
        let _ = file.advise(Advice::Random);
        let Catalogue { mut tables, summary, summary_text, typical_step, .. } = catalogue;
        let lanes = tables.iter_mut().flat_map(|table| std::mem::take(&mut table.lanes)).collect();
        let is_fetched =
            (0..file.len().div_ceil(BLOCK_BYTES)).map(|_| AtomicBool::new(false)).collect();
        Some(Self {
            file,
            is_fetched,
            kept_at: None,
            tables,
            lanes,
            summary,
            summary_text,
            typical_step,
        })
    }

    pub fn table(&self, kind: Kind) -> &TableIndex {
        &self.tables[kind as usize]
    }

    pub fn name(&self, kind: Kind, number: u32) -> &Name {
        &self.table(kind).names[number as usize]
    }

    pub fn lane(&self, number: usize) -> Result<&Lane> {
        self.lanes.get(number).ok_or_else(|| Error::Request(format!("there is no lane {number}")))
    }

    /// Those of a process's kernels.
    pub fn kernel_lanes(&self, process: i64) -> impl Iterator<Item = &Lane> {
        let is_own =
            move |lane: &&Lane| lane.kind == Kind::Kernels && lane.key.process == Some(process);
        self.lanes.iter().filter(is_own)
    }

    /// The first start and the last end, if there are any events.
    pub fn extent(&self) -> Option<(i64, i64)> {
        let spans = self.lanes.iter().map(|lane| (lane.root.start, lane.root.end));
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    /// See `tree::walk`. An index that proves damaged is removed, so that the next run builds another.
    pub fn walk(&self, lane: &Lane, mut visit: impl FnMut(Part) -> bool) -> Result<()> {
        let mut visit = |part: Part| {
            let children = if let Part::Node(node) = part { Some(node.offset) } else { None };
            let goes_below = visit(part);
            children.filter(|_| goes_below).inspect(|&offset| self.fetch_around(offset as usize));
            goes_below
        };
        tree::walk(&self.file, &lane.root, &mut visit).inspect_err(|_| {
            self.kept_at.iter().for_each(|path| drop(fs::remove_file(path)));
        })
    }

    /// A view needs a node's neighbours too, and a disk gives a block about as quickly as one page.
    #[inline]
    fn fetch_around(&self, offset: usize) {
        let (block, start) = (offset / BLOCK_BYTES, offset - offset % BLOCK_BYTES);
        if let Some(is_fetched) =
            self.is_fetched.get(block).filter(|flag| !flag.load(Ordering::Relaxed))
        {
            is_fetched.store(true, Ordering::Relaxed);
            let _ = self.file.advise_range(
                Advice::WillNeed,
                start,
                BLOCK_BYTES.min(self.file.len() - start),
            );
        }
    }

    /// For work that reads much of the file in order.
    pub fn reading_ahead<T>(&self, work: impl FnOnce() -> T) -> T {
        let _ = self.file.advise(Advice::Normal);
        let result = work();
        let _ = self.file.advise(Advice::Random);
        result
    }

    pub fn limit_memory(&self) {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mapped = status.split_whitespace().skip_while(|word| *word != "RssFile:").nth(1);
        if mapped.and_then(|kb| kb.parse().ok()).is_some_and(|kb: u64| kb > MOST_MAPPED_KB) {
            // SAFETY: the mapping is read-only and of a file, so its pages come back as they were.
            let _ = unsafe { self.file.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}
