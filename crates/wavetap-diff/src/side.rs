//! What one recording is of.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use wavetap_store::Recording;
use wavetap_store::schema::{Timing, counters};

use crate::totals::Totals;

#[derive(Serialize, Debug)]
pub struct Side {
    /// For an import, its files.
    pub command: String,
    pub imported: bool,
    /// For an import, from its first record to its last.
    pub wall_ns: Option<u64>,
    pub processes: u64,
    /// The names of those that work ran on, each once.
    pub devices: BTreeSet<String>,
    /// How many kernels have each value of the column `timing`.
    pub timings: BTreeMap<Timing, u64>,
    #[serde(skip)]
    pub(crate) has_counters: bool,
    #[serde(skip)]
    pub(crate) inspects_memory: bool,
}

impl Side {
    pub(crate) fn of(recording: &Recording, Totals { model, work, .. }: &Totals) -> Self {
        let timings = [
            (Timing::Counted, model.timings.counted - model.timings.serialized),
            (Timing::Serialized, model.timings.serialized),
            (Timing::Instrumented, model.timings.instrumented),
            (Timing::DurationOnly, model.timings.duration_only),
            (Timing::Untimed, model.timings.untimed),
            (Timing::Sampled, model.timings.sampled),
        ];
        Self {
            command: model.command(),
            imported: model.is_imported(),
            wall_ns: model.wall().map(|(start, end)| end.abs_diff(start)),
            processes: model.process_count(),
            devices: work.devices.iter().filter_map(|&device| model.device_name(device)).collect(),
            timings: timings.into_iter().filter(|(_, count)| *count > 0).collect(),
            has_counters: recording.has_rows(&counters::TABLE),
            inspects_memory: model.inspects_memory(),
        }
    }
}
