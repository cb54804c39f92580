//! Decides whether B is too much slower than A, or that this cannot be told.

use serde::Serialize;
use wavetap_base::units;
use wavetap_store::schema::TableId;

use crate::caveats::is_unlike_work;
use crate::matching::{MOST, matched_percent};
use crate::{Basis, Caveat, CaveatKind, Change, Diff, Presence, StepChange, Time};

/// A name is judged only from this share of its list's time.
const LEAST_SHARE: f64 = 0.01;

/// What a gate can judge.
#[derive(Clone, Copy, Serialize, PartialEq, Eq, Debug)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// The time of a steady step, on the host and the device together.
    Step,
    /// All kernels together.
    Total,
    /// Each kernel, and each operator if those are the basis of the match.
    Kernels,
    /// Each kind of copy.
    Copies,
    /// Each range, on the host and on the device.
    Ranges,
}

impl Subject {
    fn table(self) -> TableId {
        match self {
            Self::Step | Self::Total | Self::Kernels => TableId::Kernels,
            Self::Copies => TableId::Copies,
            Self::Ranges => TableId::Ranges,
        }
    }
}

#[derive(Clone, Copy, Serialize, PartialEq, Eq, Debug)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    Undecided,
}

/// A total that grew by more than the limit.
#[derive(Serialize, Debug)]
pub struct Regression {
    /// `step`, `total`, `kernel`, `operator`, `copy`, `range` or `range_on_device`.
    pub section: &'static str,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Serialize, Debug)]
pub struct Gate {
    pub outcome: Outcome,
    pub fail_above_percent: f64,
    pub subjects: Vec<Subject>,
    pub regressions: Vec<Regression>,
    /// Those that may be noise, and so do not fail the gate.
    pub excused: Vec<Regression>,
    /// Why it is undecided, in sentences.
    pub obstacles: Vec<String>,
}

impl Gate {
    /// With no `subjects`, it judges the step or, with none, the total and the kernels or, if neither
    /// side has any, ranges. Where both sides have steps, it judges only steady ones.
    pub fn of(whole: &Diff, fail_above_percent: f64, subjects: &[Subject]) -> Self {
        let diff = whole.steady.as_deref().unwrap_or(whole);
        let subjects = match subjects {
            [] if diff.kernels.is_empty() && !diff.ranges.is_empty() => &[Subject::Ranges],
            [] if whole.step.is_some() && !whole.is_filtered => &[Subject::Step],
            [] => &[Subject::Total, Subject::Kernels][..],
            given => given,
        };
        let mut gate = Self {
            outcome: Outcome::Undecided,
            fail_above_percent,
            subjects: Vec::new(),
            regressions: Vec::new(),
            excused: Vec::new(),
            obstacles: Vec::new(),
        };
        for &subject in subjects {
            if !gate.subjects.contains(&subject) {
                gate.subjects.push(subject);
                gate.judge(diff, whole.step.as_ref(), subject);
            }
        }
        // What was left unjudged cannot undo a failure, but times that mislead can.
        let misleading = whole.caveats.iter().filter(|caveat| gate.is_misled_by(caveat, diff));
        let misleading: Vec<_> = misleading.map(|caveat| caveat.text.clone()).collect();
        if !misleading.is_empty() {
            gate.obstacles = misleading;
        } else if !gate.regressions.is_empty() {
            (gate.outcome, gate.obstacles) = (Outcome::Failed, Vec::new());
        } else if gate.obstacles.is_empty() {
            gate.outcome = Outcome::Passed;
        }
        gate
    }

    fn is_misled_by(&self, caveat: &Caveat, diff: &Diff) -> bool {
        let judges = |table| self.subjects.iter().any(|subject| subject.table() == table);
        match (caveat.kind, caveat.table.and_then(|table| table.known())) {
            (CaveatKind::Incomplete | CaveatKind::UnlikeTimes, _) => true,
            (CaveatKind::Lost, Some(TableId::Processes)) => true,
            (CaveatKind::Lost, Some(table)) => {
                let times_work_in_ranges =
                    judges(TableId::Ranges) && !diff.ranges_on_device.is_empty();
                judges(table)
                    || (times_work_in_ranges
                        && [TableId::Kernels, TableId::Copies].contains(&table))
            }
            _ => false,
        }
    }

    fn judge(&mut self, diff: &Diff, step: Option<&StepChange>, subject: Subject) {
        match subject {
            Subject::Step => match step {
                Some(step) => self.judge_whole("step", &step.change),
                None => self.obstruct(
                    "A and B have no steps to compare. Name the range that marks one with --step-range, or \
                     judge with --fail-on total,kernels.",
                ),
            },
            Subject::Total => self.judge_total(diff),
            Subject::Kernels => {
                if diff.matching.kernels_percent >= Some(MOST) {
                    self.judge_each("kernel", &diff.kernels);
                }
                match diff.matching.basis {
                    Basis::Operators => self.judge_each("operator", &diff.operators),
                    Basis::Nothing if diff.matching.kernels_percent.is_some() => self.obstruct(
                        "Most of the kernels' time is under names that only one recording has. To \
                         judge the total alone, add --fail-on total.",
                    ),
                    Basis::Nothing => self.judge_total(diff),
                    Basis::Kernels => {}
                }
            }
            Subject::Copies => self.judge_matched("copy", "copies", &diff.copies),
            Subject::Ranges => {
                self.judge_matched("range", "ranges", &diff.ranges);
                self.judge_each("range_on_device", &diff.ranges_on_device);
            }
        }
    }

    fn obstruct(&mut self, obstacle: &str) {
        if !self.obstacles.iter().any(|known| known == obstacle) {
            self.obstacles.push(obstacle.into());
        }
    }

    /// Growth from no time at all has no percentage, and is above any.
    fn is_above_limit(&self, row: &Change) -> bool {
        row.change_ns > Some(0) && row.change_percent.is_none_or(|by| by > self.fail_above_percent)
    }

    /// One long stall widens the spread so much that it would excuse any change.
    fn is_steadily_slower(&self, row: &Change) -> bool {
        row.is_slower(self.fail_above_percent, |time| time.steady) == Some(true)
    }

    /// Growth that may be noise neither fails nor passes: it may as well hide a slower run.
    fn judge_whole(&mut self, section: &'static str, row: &Change) {
        if !self.is_above_limit(row) {
            return;
        }
        let growth = Regression { section, change: row.clone() };
        if row.exceeds_spread != Some(false) || self.is_steadily_slower(row) {
            return self.regressions.push(growth);
        }
        self.excused.push(growth);
        self.obstruct(&format!(
            "The time of {} grew by {}, which is above the limit but within the spread of the two runs. \
             Record longer runs, or on a quieter machine.",
            row.name,
            units::percent(row.change_percent.unwrap_or(0.0)),
        ));
    }

    fn judge_total(&mut self, diff: &Diff) {
        let total = &diff.kernel_time;
        let has_time = |time: Option<Time>| time.and_then(|time| time.total_ns) > Some(0);
        match (has_time(total.a), has_time(total.b)) {
            (true, true) if self.is_above_limit(total) => self.judge_whole("total", total),
            (true, true) if diff.matching.basis == Basis::Kernels => {
                self.doubt_shorter_run(&diff.kernels)
            }
            (true, true) if diff.matching.basis == Basis::Operators => {
                self.doubt_shorter_run(&diff.operators)
            }
            (true, true) => self.doubt_shorter_run(std::slice::from_ref(total)),
            (false, true) => self.obstruct("A has no kernel time."),
            (true, false) => self.obstruct("B has no kernel time."),
            (false, false) => self.obstruct("Neither recording has any kernel time."),
        }
    }

    /// A shorter run has lower totals however slow it is.
    fn doubt_shorter_run(&mut self, rows: &[Change]) {
        let is_slower = |row: &Change| {
            let limit = self.fail_above_percent;
            (row.is_slower(limit, Time::pace).unwrap_or(row.mean_change_percent > Some(limit))
                || self.is_steadily_slower(row))
                && row.a.zip(row.b).is_some_and(|(a, b)| b.count < a.count)
        };
        if is_unlike_work(rows) && rows.iter().any(is_slower) {
            self.obstruct(
                "B has fewer launches than A but each is slower, which the totals hide. Record runs of the same length.",
            );
        }
    }

    fn judge_matched(&mut self, section: &'static str, plural: &str, rows: &[Change]) {
        if matched_percent(rows) < Some(MOST) {
            self.obstruct(&format!("A and B have too few {plural} in common."));
        }
        if rows.iter().any(|row| row.presence == Presence::Both && row.change_ns.is_none()) {
            self.obstruct(&format!("Some {plural} never ended. Choose the others with --ranges."));
        }
        self.judge_each(section, rows);
    }

    fn judge_each(&mut self, section: &'static str, rows: &[Change]) {
        self.doubt_shorter_run(rows);
        let total_in_b = |row: &Change| row.b.and_then(|time| time.total_ns).unwrap_or(0) as f64;
        let least_ns = rows.iter().map(total_in_b).sum::<f64>() * LEAST_SHARE;
        for row in rows {
            if self.is_above_limit(row) {
                let fails = total_in_b(row) >= least_ns
                    && (row.exceeds_spread != Some(false) || self.is_steadily_slower(row));
                let list = if fails { &mut self.regressions } else { &mut self.excused };
                list.push(Regression { section, change: row.clone() });
            }
        }
    }
}
