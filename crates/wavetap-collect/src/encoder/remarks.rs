//! Tells the reader what part of the run a recording holds, and which triggers never fired.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use wavetap_base::words::some_listed;
use wavetap_store::schema::Severity;
use wavetap_wire::{Obeyed, Unrecorded};

use super::Encoder;

const NAMED_PROGRAMS: usize = 5;

/// The count and the reason of each loss, which names the programs.
pub(super) fn lost_processes(
    unrecorded: Vec<Unrecorded>,
    doubts: Vec<String>,
) -> Vec<(Option<i64>, String)> {
    let mut by_cause = BTreeMap::<String, (i64, BTreeSet<String>)>::new();
    for Unrecorded { name, why } in unrecorded {
        let (count, names) = by_cause.entry(why).or_default();
        *count += 1;
        names.insert(format!("`{name}`"));
    }
    let counted = by_cause.into_iter().map(|(why, (count, names))| {
        let each = if names.len() > 1 { "each of " } else { "" };
        (Some(count), format!("{each}{} {why}", some_listed(names, NAMED_PROGRAMS)))
    });
    counted.chain(doubts.into_iter().map(|doubt| (None, doubt))).collect()
}

impl Encoder {
    /// The run's own, and its processes'.
    pub fn all_warnings(&self) -> impl Iterator<Item = &str> {
        let notes = self.processes.iter().flat_map(|facts| facts.note_rows());
        let theirs = notes.filter(|note| note.severity == Severity::Warning).map(|note| note.text);
        self.warnings.iter().map(String::as_str).chain(theirs)
    }

    /// These hold at any moment, so that a recording which is cut short has them too.
    pub(super) fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        if let Some(until_ns) = self.discarded_until() {
            let time = Duration::from_nanos((until_ns - self.run.start_ns).max(0) as u64);
            remarks.push(format!(
                "The flight recorder has discarded the run's first {time:.1?}, and totals are for the rest."
            ));
        }
        remarks.extend(match &self.run.snapshot {
            Some(reason) => Some(format!("This is a snapshot, taken because {reason}.")),
            None => self.watch.note(),
        });
        remarks.extend(self.watch.failure.clone());
        remarks
    }

    fn most_windows(&self) -> usize {
        self.processes.iter().map(|facts| facts.windows.count()).max().unwrap_or(0)
    }

    pub(super) fn unfired_triggers(&self) -> Vec<String> {
        if self.processes.is_empty() {
            return Vec::new();
        }
        let (capture, watch) = (&self.capture, &self.shared.range_watch);
        let (triggers, nothing) = (&capture.triggers, self.most_windows() == 0);
        let iterations =
            self.processes.iter().map(|facts| facts.counts.iterations).max().unwrap_or(0);
        let missed = triggers
            .iterations
            .iter()
            .map(|span| *span.start())
            .filter(|&first| first > iterations);
        let cause = match (&triggers.range, missed.min(), capture.schedule) {
            (Some(range), ..) if iterations == 0 => Some(format!("no range matched --capture-range {range}")),
            (Some(range), Some(first), _) => Some(format!(
                "--iterations asks for number {first}, and no process had more than {iterations} of the range {range}"
            )),
            _ if !nothing || !capture.starts_paused => None,
            (.., Some(schedule)) => {
                Some(format!("no traced process was running during a capture window. The first window was due after {:?}", schedule.delay))
            }
            _ if triggers.obeyed == Obeyed::All => Some(
                "the program never called cudaProfilerStart, hipProfilerStart, roctxProfilerResume or roctracer_start".into(),
            ),
            _ => Some("the run began paused, and `wavetap ctl start` never came".into()),
        };
        let effect = if nothing { "Nothing was captured" } else { "A trigger never fired" };
        let limits =
            watch.unmatched_limits().map(|name| format!("No range matched --range-limit {name}"));
        let problems = cause.map(|cause| format!("{effect}: {cause}")).into_iter().chain(limits);
        problems.map(|problem| format!("{problem}. {}", watch.ranges_seen())).collect()
    }
}
