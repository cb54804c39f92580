//! Every reason that a difference may not be the program's.

use serde::Serialize;
use wavetap_base::units::percent;
use wavetap_base::words::{counted, listed};
use wavetap_model::capture::Extent;
use wavetap_model::{CaveatKind as Own, Loss, Model, OTHER_NAMES};
use wavetap_store::schema::{TableId, Timing, Word};

use crate::matching::{MOST, share};
use crate::{Basis, Change, Diff, Side};

/// Values of `timing` under which a kernel runs alone, but is itself unchanged.
const UNDER_COUNTERS: [Timing; 3] = [Timing::Counted, Timing::Serialized, Timing::DurationOnly];
/// Counts that differ by less are of the same amount of work.
const SAME_WORK: f64 = 0.02;

#[derive(Clone, Copy, Serialize, PartialEq, Eq, Debug)]
#[serde(rename_all = "snake_case")]
pub enum CaveatKind {
    /// A recording is not of a whole, successful run.
    Incomplete,
    /// It lacks some rows of the caveat's `table`.
    Lost,
    /// Kernels' times do not mean the same on both sides, or mean nothing.
    UnlikeTimes,
    /// Most of the time is in kernels that were launched a different number of times.
    UnlikeWork,
    /// Most of the time could not be matched.
    Unmatched,
    /// Worth knowing, but no reason to doubt the comparison.
    Note,
}

#[derive(Serialize, Debug)]
pub struct Caveat {
    pub kind: CaveatKind,
    pub table: Option<Word<TableId>>,
    /// Whole sentences.
    pub text: String,
}

impl CaveatKind {
    pub(crate) fn says(self, text: impl Into<String>) -> Caveat {
        Caveat { kind: self, table: None, text: text.into() }
    }
}

pub fn of(diff: &Diff, [a, b]: [&Model; 2]) -> Vec<Caveat> {
    let mut caveats = [of_one("A", a), of_one("B", b)].into_iter().flatten().collect::<Vec<_>>();
    caveats.extend(extents(a.capture.extent(), b.capture.extent()));
    caveats.extend((a.is_light() != b.is_light()).then(|| {
        let which = if a.is_light() { "A" } else { "B" };
        CaveatKind::UnlikeTimes.says(format!(
            "Only {which} was made with --light, which slows a program less than a full trace does. Record both in the same way."
        ))
    }));
    caveats.extend([counted_times(diff), unmatched(diff), unlike_work(diff)].into_iter().flatten());
    caveats.extend(notes(diff).into_iter().map(|text| CaveatKind::Note.says(text)));
    caveats.sort_by_key(|caveat| caveat.kind == CaveatKind::Note);
    caveats
}

/// A recording's own caveats, by what each means for a comparison.
fn of_one(label: &str, model: &Model) -> Vec<Caveat> {
    let own = model.caveats_of(label).into_iter().filter_map(|caveat| {
        let kind = match caveat.kind {
            Own::CutShort
            | Own::MissingRanks
            | Own::FailedRanks
            | Own::Damaged
            | Own::Unfinished
            | Own::Failed => CaveatKind::Incomplete,
            Own::InstrumentedTimes | Own::Untimed | Own::UnknownTimes => CaveatKind::UnlikeTimes,
            // These are listed below, a table at a time.
            Own::Lost => return None,
            // Whether the first three mislead depends on the other side, and is said apart.
            Own::Paused
            | Own::CountedTimes
            | Own::NoStarts
            | Own::SampleGaps
            | Own::Waited
            | Own::UnmatchedPasses
            | Own::Clocks
            | Own::Selected
            | Own::Estimated
            | Own::Imported => CaveatKind::Note,
            // These do not name their recording.
            Own::UnseenAccesses | Own::SomeBlocks | Own::Warning | Own::Note => {
                return Some(CaveatKind::Note.says(format!("In {label}: {}", caveat.text)));
            }
        };
        Some(kind.says(caveat.text))
    });
    let losses = model.losses().into_iter().map(|loss| {
        let is_compared = !loss.kind.is_any(&[TableId::ApiCalls, TableId::Samples]);
        let kind = if is_compared { CaveatKind::Lost } else { CaveatKind::Note };
        Caveat { table: Some(loss.kind), ..kind.says(Loss::caveat(&[loss], label).text) }
    });
    let inspected = model.inspects_memory().then(|| {
        let text =
            format!("{label} was recorded with --memory, so its times are not the program's.");
        CaveatKind::UnlikeTimes.says(text)
    });
    inspected.into_iter().chain(own).chain(losses).collect()
}

fn extents(a: Extent, b: Extent) -> Option<Caveat> {
    let words = |extent| match extent {
        Extent::Whole => "its whole run".into(),
        Extent::Windows(count) => format!("{} of its run", counted(count, "window")),
        Extent::Period => "a part of its run".into(),
    };
    match a {
        Extent::Whole if a == b => None,
        Extent::Windows(_) if a == b => Some(CaveatKind::Note.says(format!("Each holds {}.", words(a)))),
        _ => Some(CaveatKind::Incomplete.says(format!(
            "A holds {} and B holds {}, so the totals may not cover the same work. Compare the means, or \
             capture the same ranges in both.",
            words(a),
            words(b)
        ))),
    }
}

fn counted_times(diff: &Diff) -> Option<Caveat> {
    let is_counted = |side: &Side| UNDER_COUNTERS.iter().any(|one| side.timings.contains_key(one));
    let effect = "under counter collection, which slows and serialises kernels";
    let unlike = |which: &str| {
        CaveatKind::UnlikeTimes.says(format!(
            "{which} timed {effect}, so the times are not alike. Record both in the same way."
        ))
    };
    match (is_counted(&diff.a), is_counted(&diff.b)) {
        (false, false) => None,
        (true, false) => Some(unlike("Only A was")),
        (false, true) => Some(unlike("Only B was")),
        _ if diff.kernels.iter().all(Change::is_timed_alike) => {
            Some(CaveatKind::Note.says(format!("Both were timed {effect}.")))
        }
        _ => Some(unlike("A and B differ in which kernels were")),
    }
}

fn unmatched(diff: &Diff) -> Option<Caveat> {
    let text = match (diff.kernel_time.a, diff.kernel_time.b, diff.matching.kernels_percent) {
        (None, None, _) => return None,
        (None, ..) => "A has no kernels.".into(),
        (_, None, _) => "B has no kernels.".into(),
        (.., Some(matched)) if diff.matching.basis == Basis::Nothing => format!(
            "The kernels that are in both recordings account for {} of the time, and no shared ranges cover the rest. If these \
             are runs of one program, mark its steps with NVTX or ROCTx ranges.",
            percent(matched)
        ),
        _ => return None,
    };
    Some(CaveatKind::Unmatched.says(text))
}

/// Whether most of the time is in rows whose counts differ.
pub(crate) fn is_unlike_work(rows: &[Change]) -> bool {
    let differs = |row: &Change| {
        let counts = row.a.zip(row.b).map(|(a, b)| (a.count, b.count));
        counts.is_some_and(|(a, b)| a.abs_diff(b) as f64 > a as f64 * SAME_WORK)
    };
    share(rows, |row| row.a, differs) > Some(MOST)
}

fn unlike_work(diff: &Diff) -> Option<Caveat> {
    let text = "Most of the time is in kernels that A and B launched a different number of times. If \
                the runs are of different lengths, compare the means and not the totals.";
    is_unlike_work(&diff.kernels).then(|| CaveatKind::UnlikeWork.says(text))
}

fn notes(diff: &Diff) -> Vec<String> {
    let (a, b, mut notes) = (&diff.a, &diff.b, Vec::new());
    if a.devices != b.devices && !a.devices.is_empty() && !b.devices.is_empty() {
        notes.push(format!("A ran on {}, and B on {}.", listed(&a.devices), listed(&b.devices)));
    }
    if a.processes != b.processes && a.processes.min(b.processes) > 0 {
        let (a, b) = (a.processes, b.processes);
        notes.push(format!("Totals are over all processes: {a} in A, and {b} in B."));
    }
    if a.imported != b.imported {
        notes.push("Only one of the two was recorded by wavetap. Profilers differ in their overhead, which may explain some of the change.".into());
    }
    if diff.kernels.iter().chain(&diff.ranges).any(|row| row.name == OTHER_NAMES) {
        notes.push(format!("There are so many names that the later ones share {OTHER_NAMES}."));
    }
    for (label, side, other) in [("A", a, b), ("B", b, a)] {
        if side.has_counters && !other.has_counters {
            notes.push(format!("Only {label} has counters, so no metrics are compared."));
        }
    }
    notes
}
