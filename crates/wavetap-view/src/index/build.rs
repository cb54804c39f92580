//! Indexes one table: reads its rows, sorts each track's, and deals them into lanes.

use std::io;
use std::path::Path;

use foldhash::HashMap;
use wavetap_attribution::HostLines;
use wavetap_base::sort::Sorter;
use wavetap_store::Recording;
use wavetap_store::schema::processes;

use super::arena::SharedFile;
use super::event::{Event, NO_LINK, value_of};
use super::names::{Name, Names};
use super::rows::{self, Context};
use super::track::{Kind, TrackKey, Variety};
use super::tree::{Levels, TreeWriter};
use super::{Lane, Role, TableIndex};
use crate::{Result, json};

/// What overlaps more deeply shares the last.
const MOST_LANES: usize = 48;

pub struct Builder<'a> {
    pub recording: &'a Recording,
    pub output: &'a SharedFile,
    /// Where the sort spills.
    pub folder: &'a Path,
    /// Told of work as it is done. Each row counts twice: when read, and when written.
    pub advance: &'a (dyn Fn(u64) + Sync),
}

impl Builder<'_> {
    pub fn index(&self, kind: Kind) -> Result<TableIndex> {
        let (ends, last) =
            (self.process_ends()?, self.recording.runs.values().map(|run| run.end_ns).max());
        let reach = |process| ends.get(&process).copied().or(last).unwrap_or(0);
        let needs_lines = kind == Kind::HostSamples && self.recording.has_rows(kind.table());
        let lines = needs_lines.then(|| HostLines::of(self.recording)).transpose()?;
        let context = Context { reach: &reach, lines };
        let (mut sorter, mut names) = (Sorter::new(self.folder), Names::default());
        let mut tracks = HashMap::<TrackKey, usize>::default();
        let (mut first_rows, mut row, mut recent) = (Vec::new(), 0, None);
        for (run, scan) in self.recording.scan_by_run(kind.table(), |column| kind.needs(column))? {
            first_rows.push((run, row));
            for batch in scan {
                let batch = match batch {
                    // One rank's damaged file does not hide the others'. The summary names it.
                    Err(_) if self.recording.is_shared() => break,
                    batch => batch?,
                };
                rows::read(kind, &batch, &mut names, &context, |at, key, event| {
                    // Most rows are on the track of the row before, which spares hashing.
                    let track = match recent {
                        Some((known, track)) if known == key => track,
                        _ => {
                            let next = tracks.len();
                            recent.insert((key, *tracks.entry(key).or_insert(next))).1
                        }
                    };
                    sorter.push(track, Event { row: row + at as u64, ..event });
                });
                row += batch.num_rows() as u64;
                sorter.spill_if_full()?;
                (self.advance)(batch.num_rows() as u64);
            }
        }

        let mut tracks = Vec::from_iter(tracks);
        tracks.sort_unstable();
        let (mut names, mut lanes) = (names.finish(kind == Kind::Kernels), Vec::new());
        let mut levels = Levels::new(self.output);
        for (key, track) in tracks {
            lanes.extend(self.deal(kind, key, &mut names, &mut levels, &mut sorter, track)?);
        }
        levels.flush()?;
        Ok(TableIndex { names, lanes, first_rows })
    }

    fn process_ends(&self) -> Result<HashMap<i64, i64>> {
        let rows = json::rows(self.recording, &processes::TABLE, usize::MAX)?;
        Ok(rows
            .iter()
            .filter_map(|row| row["process"].as_i64().zip(row["end_ns"].as_i64()))
            .collect())
    }

    /// Each event takes the first lane that is free, which puts a range just below its parent.
    fn deal(
        &self,
        kind: Kind,
        key: TrackKey,
        names: &mut [Name],
        levels: &mut Levels,
        sorter: &mut Sorter<Event>,
        track: usize,
    ) -> io::Result<Vec<Lane>> {
        const REPORT_EVERY: u64 = 1 << 16;
        let (mut writers, mut busy_until) = (Vec::<TreeWriter>::new(), [i64::MIN; MOST_LANES - 1]);
        let mut dealt = 0u64;
        let mut place = |event: &Event| {
            names[event.name as usize].note(event, key.variety != Variety::Untimed);
            let length = event.length() as f64;
            let (depth, weight) = match kind.has_values() {
                false => (take_lane(&mut busy_until, event), length),
                true if event.link == NO_LINK => (1, length),
                true => (0, value_of(event.link) * length),
            };
            if depth >= writers.len() {
                writers.resize_with(depth + 1, TreeWriter::default);
            }
            dealt += 1;
            if dealt.is_multiple_of(REPORT_EVERY) {
                (self.advance)(REPORT_EVERY);
            }
            writers[depth].push(event, weight, levels)
        };
        if kind.is_of_states() {
            let mut open = None::<Event>;
            sorter.drain(track, |next, _| match open.replace(*next) {
                Some(state) => place(&Event { end: state.end.min(next.start), ..state }),
                None => Ok(()),
            })?;
            open.iter().try_for_each(place)?;
        } else {
            sorter.drain(track, |event, _| place(event))?;
        }
        (self.advance)(dealt % REPORT_EVERY);

        let mut lanes = Vec::new();
        for (depth, writer) in writers.into_iter().enumerate() {
            let role = match (kind.has_values(), depth) {
                (true, 0) => Role::Values,
                (true, _) => Role::Gaps,
                _ if depth == busy_until.len() => Role::Crowded,
                _ => Role::Slices,
            };
            lanes.extend(writer.finish(levels)?.map(|root| Lane { kind, key, role, root }));
        }
        Ok(lanes)
    }
}

#[inline]
fn take_lane(busy_until: &mut [i64], event: &Event) -> usize {
    let Some(depth) = busy_until.iter().position(|&end| end <= event.start) else {
        return busy_until.len();
    };
    busy_until[depth] = event.end;
    depth
}
