//! How long each kernel ran, from the recordings whose times can be trusted.

use foldhash::HashMap;
use wavetap_model::estimates::{self, Estimates};
use wavetap_model::{ByName, duration};
use wavetap_store::column::Nullable;
use wavetap_store::schema::{Timing, devices, instruction_counts, kernels};
use wavetap_store::{Recording, Result};

use crate::code::each_batch;
use crate::function_key;

const MOST_NAMES: usize = 100_000;

#[derive(Clone, Copy, Default)]
pub struct Time {
    pub launches: u64,
    pub ns: f64,
    /// Of the fastest device in its recording.
    pub clock_hz: Option<i64>,
    /// Taken under counter collection, which is second best.
    is_counted: bool,
}

/// By `function_key`.
#[derive(Default)]
pub struct Times(HashMap<String, Time>);

impl Times {
    /// A kernel's time is from the first recording that has the best kind of time for it.
    pub fn read(recordings: &[&Recording]) -> Result<Self> {
        let mut all = HashMap::<String, Time>::default();
        for recording in recordings {
            for (name, time) in read(recording)?.iter().filter(|(_, time)| time.ns > 0.0) {
                let known = all.entry(function_key(name)).or_insert(*time);
                *known = if known.is_counted && !time.is_counted { *time } else { *known };
            }
        }
        Ok(Self(all))
    }

    pub fn of(&self, function: &str) -> Option<Time> {
        self.0.get(&function_key(function)).copied()
    }
}

fn read(recording: &Recording) -> Result<ByName<Time>> {
    let mut times = ByName::<Time>::new(MOST_NAMES);
    // Counting instructions and inspecting accesses slow a kernel many times over.
    if recording.has_rows(&instruction_counts::TABLE) {
        return Ok(times);
    }
    let mut clock_hz = None;
    each_batch(recording, &devices::TABLE, |batch| {
        let rates = devices::Columns(batch).clock_hz();
        clock_hz = (0..batch.num_rows()).filter_map(|row| rates.get(row)).chain(clock_hz).max();
    })?;
    let estimates = Estimates::of(recording)?;
    let is_wanted = |column: &str| {
        ["mangled_name", "start_ns", "end_ns", "timing"].contains(&column)
            || (estimates.is_some() && estimates::COLUMNS.contains(&column))
    };
    for batch in recording.scan_past_damage(&kernels::TABLE, is_wanted, |_, _| {})? {
        let batch = batch?;
        let rows = kernels::Columns(&batch);
        let (names, starts, ends, timings) =
            (rows.mangled_name(), rows.start_ns(), rows.end_ns(), rows.timing());
        let indexes = Vec::from_iter(
            names.dictionary.iter().map(|name| times.index(name.unwrap_or_default())),
        );
        let mut lengths = estimates.as_ref().map(|estimates| estimates.lengths(&batch, true));
        for row in 0..batch.num_rows() {
            let estimate = lengths.as_mut().and_then(Iterator::next).flatten();
            let (time, timing) =
                (times.at(indexes[names.keys.value(row) as usize]), timings.get(row));
            time.launches += 1;
            time.clock_hz = clock_hz;
            time.is_counted |=
                timing.is_some_and(|it| it.is_any(&[Timing::Counted, Timing::Serialized]));
            if timing != Some(Timing::Instrumented.into()) {
                time.ns += estimate
                    .map_or(duration(starts.value(row), ends.value(row)) as f64, |it| it.ns);
            }
        }
    }
    Ok(times)
}
