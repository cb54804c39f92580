//! The part of a recording that its scans give, where a user has chosen some steps or some time.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{BooleanArray, RecordBatch};

use crate::column::Nullable;
use crate::schema::{Table, TableId, Timing, kernels};

/// A start and an end.
pub type Span = (i64, i64);

/// In order, with those that overlap joined.
pub fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort();
    spans.dedup_by(|next, kept| {
        let overlaps = next.0 <= kept.1;
        kept.1 = if overlaps { kept.1.max(next.1) } else { kept.1 };
        overlaps
    });
    spans
}

fn holds(spans: &[Span], value: i64) -> bool {
    spans[..spans.partition_point(|span| span.0 <= value)].last().is_some_and(|span| value < span.1)
}

/// Each merged. A row is selected if it starts in one.
#[derive(Clone, Default, Debug)]
pub struct Spans {
    pub on_host: Vec<Span>,
    pub on_device: Vec<Span>,
}

#[derive(Clone, Default, Debug)]
pub struct Selection {
    /// What is selected, in words. `None` selects everything.
    pub label: Option<String>,
    pub by_process: BTreeMap<i64, Spans>,
    /// For processes that are not listed.
    pub others: Spans,
    /// The ids of the selected kernels, by process.
    pub dispatches: BTreeMap<i64, Vec<Span>>,
    /// The range that the user says marks a step.
    pub step_range: Option<String>,
}

/// What a table's rows are selected by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Key {
    DeviceTime,
    HostTime,
    Dispatch,
    SampleTime,
}

impl Key {
    pub fn of(table: &Table) -> Option<Self> {
        let has_dispatch = table.columns.iter().any(|column| column.name == "dispatch_id");
        match table.id {
            TableId::Kernels | TableId::Copies | TableId::GraphLaunches | TableId::PageFaults => {
                Some(Self::DeviceTime)
            }
            TableId::ApiCalls | TableId::Allocations | TableId::Ranges | TableId::Waits => {
                Some(Self::HostTime)
            }
            TableId::Samples => Some(Self::SampleTime),
            _ => has_dispatch.then_some(Self::Dispatch),
        }
    }

    pub fn column(self) -> &'static str {
        match self {
            Self::DeviceTime | Self::HostTime => "start_ns",
            Self::Dispatch => "dispatch_id",
            Self::SampleTime => "time_ns",
        }
    }
}

impl Selection {
    pub fn is_narrowed(&self) -> bool {
        self.label.is_some()
    }

    pub fn spans(&self, process: i64) -> &Spans {
        self.by_process.get(&process).unwrap_or(&self.others)
    }

    pub fn has_work(&self, process: i64, start: i64) -> bool {
        !self.is_narrowed() || holds(&self.spans(process).on_device, start)
    }

    /// When any process's work is selected.
    pub fn on_any_device(&self) -> Vec<Span> {
        let all = self.by_process.values().chain([&self.others]);
        merged(all.flat_map(|spans| &spans.on_device).copied().collect())
    }

    /// From the first selected time to the last.
    pub(crate) fn extent(&self) -> Span {
        let all = self.by_process.values().chain([&self.others]);
        let all = all.flat_map(|spans| spans.on_host.iter().chain(&spans.on_device));
        all.fold((i64::MAX, i64::MIN), |all, span| (all.0.min(span.0), all.1.max(span.1)))
    }

    /// `batch` has the key's column and, if its table has one, `process`. Rows that lack either are kept.
    pub(crate) fn keeps(&self, key: Key, batch: &RecordBatch) -> BooleanArray {
        let column = |name| batch.column_by_name(name).map(AsArray::as_primitive::<Int64Type>);
        let (processes, values) = (column("process"), column(key.column()));
        let any = if key == Key::SampleTime { self.on_any_device() } else { Vec::new() };
        let timing = batch.column_by_name("timing").map(|_| kernels::Columns(batch).timing());
        let is_untimed = |row| {
            timing.as_ref().and_then(|timing| timing.get(row)) == Some(Timing::Untimed.into())
        };
        let spans = |row| {
            let process = || processes?.get(row);
            Some(match key {
                // Untimed work has the time of its launch.
                Key::DeviceTime if is_untimed(row) => &self.spans(process()?).on_host[..],
                Key::DeviceTime => &self.spans(process()?).on_device[..],
                Key::HostTime => &self.spans(process()?).on_host,
                Key::Dispatch => self.dispatches.get(&process()?).map_or(&[][..], Vec::as_slice),
                Key::SampleTime => &any,
            })
        };
        let keeps = |row| Some(holds(spans(row)?, values?.get(row)?));
        (0..batch.num_rows()).map(|row| Some(keeps(row).unwrap_or(true))).collect()
    }
}
