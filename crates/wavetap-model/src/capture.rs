//! The times that a recording holds, when capture was paused or a flight recorder let go of its past.

use std::collections::BTreeMap;

pub use wavetap_store::Span;
use wavetap_store::column::Nullable;
use wavetap_store::schema::{PauseReason, WindowCause, pauses, windows};
use wavetap_store::{Selection, merged};

/// `spans` are merged.
#[inline(always)]
pub fn touches(spans: &[Span], (start, end): Span) -> bool {
    spans[..spans.partition_point(|span| span.0 < end)].last().is_some_and(|span| span.1 > start)
}

#[derive(Default)]
struct ProcessCapture {
    windows: Vec<Span>,
    /// Merged.
    pauses: Vec<Span>,
    /// It was captured only in its windows, if it has any.
    was_paused: bool,
    discarded_until: Option<i64>,
}

/// Which part of its run a recording holds.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Extent {
    Whole,
    /// This many windows, chosen by the program's ranges or calls.
    Windows(usize),
    /// Chosen by time or by hand. A slower program does less in the same time, and has the same total.
    Period,
}

#[derive(Default)]
pub struct Capture {
    processes: BTreeMap<i64, ProcessCapture>,
    is_period: bool,
    /// What it was before any selection.
    unselected: Option<Extent>,
}

impl Capture {
    pub(crate) fn add_windows(&mut self, table: windows::Columns) {
        use WindowCause::{End, Program, Range, Start};
        let causes = [table.opened_by(), table.closed_by()];
        for row in 0..table.0.num_rows() {
            let span = (table.start_ns().value(row), table.end_ns().get(row).unwrap_or(i64::MAX));
            self.processes.entry(table.process().value(row)).or_default().windows.push(span);
            // These fall at the same point of a program in every run.
            let mut causes = causes.iter().filter_map(|cause| cause.get(row));
            self.is_period |= causes.any(|cause| !cause.is_any(&[Start, End, Range, Program]));
        }
    }

    pub(crate) fn add_pauses(&mut self, table: pauses::Columns) {
        let reasons = table.reason();
        for row in 0..table.0.num_rows() {
            let process = self.processes.entry(table.process().value(row)).or_default();
            let end = table.end_ns().get(row).unwrap_or(i64::MAX);
            process.pauses.push((table.start_ns().value(row), end));
            self.is_period |= reasons.value(row) != PauseReason::Paused;
            if reasons.value(row) == PauseReason::Discarded {
                process.discarded_until = process.discarded_until.max(Some(end));
            } else {
                process.was_paused = true;
            }
        }
        for id in table.process().values().chunk_by(|a, b| a == b) {
            let pauses = &mut self.processes.entry(id[0]).or_default().pauses;
            *pauses = merged(std::mem::take(pauses));
        }
    }

    /// From here on, it is as if only the selected times had been captured.
    pub(crate) fn narrow(&mut self, selection: &Selection, processes: impl Iterator<Item = i64>) {
        self.unselected = Some(self.extent());
        for id in processes {
            let (process, chosen) =
                (self.processes.entry(id).or_default(), &selection.spans(id).on_device);
            let edges = chosen.iter().flat_map(|span| [span.0, span.1]);
            let edges = Vec::from_iter([i64::MIN].into_iter().chain(edges).chain([i64::MAX]));
            process.pauses.extend(edges.chunks(2).map(|pair| (pair[0], pair[1])));
            process.pauses = merged(std::mem::take(&mut process.pauses));
            process.windows =
                process.pauses.windows(2).map(|pair| (pair[0].1, pair[1].0)).collect();
            process.was_paused = true;
        }
    }

    pub fn extent(&self) -> Extent {
        if let Some(extent) = self.unselected {
            return extent;
        }
        match self.processes.values().map(|process| process.windows.len()).sum() {
            _ if self.is_period => Extent::Period,
            _ if self.processes.is_empty() => Extent::Whole,
            windows => Extent::Windows(windows),
        }
    }

    pub fn pauses(&self, process: i64) -> &[Span] {
        self.processes.get(&process).map_or(&[], |process| &process.pauses)
    }

    /// Until when a flight recorder has let go of the process's past.
    pub fn discarded_until(&self, process: i64) -> Option<i64> {
        self.processes.get(&process)?.discarded_until
    }

    pub fn paused_processes(&self) -> impl Iterator<Item = i64> {
        self.processes.iter().filter(|(_, process)| !process.pauses.is_empty()).map(|(&id, _)| id)
    }

    /// The part of `wall` in which any of `processes` was captured. `None` if none of them has pauses.
    pub fn captured_ns(&self, processes: impl Iterator<Item = i64>, wall: Span) -> Option<u64> {
        let (whole, mut spans, mut any_paused) = (ProcessCapture::default(), Vec::new(), false);
        for process in processes.map(|id| self.processes.get(&id).unwrap_or(&whole)) {
            any_paused |= !process.pauses.is_empty();
            let kept_from = wall.0.max(process.discarded_until.unwrap_or(wall.0));
            let open = if process.was_paused { &process.windows[..] } else { &[wall] };
            spans.extend(open.iter().map(|span| (span.0.max(kept_from), span.1.min(wall.1))));
        }
        spans.retain(|span| span.0 < span.1);
        any_paused.then(|| merged(spans).iter().map(|span| span.1.abs_diff(span.0)).sum())
    }
}
