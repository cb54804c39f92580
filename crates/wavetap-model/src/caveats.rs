//! Whether a recording is whole, in words. Every command, the viewer and the report show these.

use wavetap_base::units;
use wavetap_base::words::{counted, listed, plural, spans};
use wavetap_store::schema::{Severity, TableId};

use crate::CaveatKind::{self, *};
use crate::capture::Extent;
use crate::ranks::{Roster, State};
use crate::{Caveat, Loss, Model};

const SHOWN_NOTES: usize = 4;
/// Of a job's warnings and damaged files, since each of a thousand ranks may have its own.
const SHOWN_OF_JOB: usize = 8;

impl Loss {
    /// Of losses that have one reason, and whose counts are all known or all unknown.
    pub fn caveat(losses: &[Self], subject: &str) -> Caveat {
        let amounts = listed(losses.iter().map(|loss| match (loss.count, loss.noun()) {
            (Some(count), noun) => counted(count, &noun),
            (None, noun) => plural(0, &noun),
        }));
        let unknown = if losses[0].count.is_none() { "an unknown number of " } else { "" };
        Lost.says(format!("{subject} lost {unknown}{amounts}: {}.", losses[0].reason))
    }

    /// What one of the lost rows is called.
    fn noun(&self) -> String {
        match self.kind.known() {
            Some(TableId::Kernels) => "kernel".into(),
            Some(TableId::Copies) => "copy".into(),
            Some(TableId::ApiCalls) => "API call".into(),
            Some(TableId::Ranges) => "range".into(),
            Some(TableId::Samples) => "sample".into(),
            Some(TableId::Counters) => "counter value".into(),
            Some(TableId::Processes) => "process".into(),
            Some(TableId::Windows) => "window".into(),
            _ => format!("{} row", self.kind),
        }
    }
}

impl Model {
    /// Whether something was recorded, to its end, with no loss. Imported files cannot show that.
    pub fn is_whole(&self) -> bool {
        !self.is_imported()
            && self.process_count() > 0
            && !self.caveats().iter().any(|caveat| caveat.kind.is_lack())
    }

    /// Every reason that the recording may not be the whole truth, warnings first.
    pub fn caveats(&self) -> Vec<Caveat> {
        self.caveats_of("The recording")
    }

    /// With another name for the recording, for where there are two.
    pub fn caveats_of(&self, subject: &str) -> Vec<Caveat> {
        let roster = self.roster();
        let losses = self.losses();
        let is_alike =
            |a: &Loss, b: &Loss| a.reason == b.reason && a.count.is_some() == b.count.is_some();
        let mut all = Vec::from_iter(self.cut_short(subject));
        all.extend(ranks(&roster, subject));
        all.extend(self.damage());
        all.extend(losses.chunk_by(is_alike).map(|alike| Loss::caveat(alike, subject)));
        all.extend(self.gaps(subject));
        all.extend(self.inspections.caveats());
        all.extend(
            self.failure(subject).filter(|_| !all.iter().any(|one| one.kind == FailedRanks)),
        );
        let was_paused = match self.selected {
            Some(_) => self.capture.extent() != Extent::Whole,
            None => self.capture.paused_processes().next().is_some(),
        };
        all.extend(
            self.selected
                .iter()
                .map(|part| Selected.says(format!("{subject} is shown only for {part}."))),
        );
        all.extend(was_paused.then(|| {
            Paused.says(format!("{subject} holds only part of its run: see the table `pauses`."))
        }));
        all.extend(self.times(subject));
        all.extend(self.clocks());
        all.extend(self.recorded_notes());
        all.extend(self.is_imported().then(|| {
            Imported.says(format!(
                "{subject} was imported. Its files need not hold every event of the run."
            ))
        }));
        all.sort_by_key(|caveat| !caveat.kind.is_warning());
        all
    }

    fn cut_short(&self, subject: &str) -> Option<Caveat> {
        let which = match (self.runs_cut_short(), self.run_count()) {
            (0, 1..) => return None,
            (_, 0 | 1) => String::new(),
            (cut, all) => format!(" in {cut} of {all} runs"),
        };
        Some(CutShort.says(format!(
            "{subject} was cut short{which}: wavetap was killed, or is still recording. What came later is missing."
        )))
    }

    fn damage(&self) -> Vec<Caveat> {
        let each =
            self.damaged.values().map(|error| format!("Some rows are left out, since {error}."));
        at_most(Damaged, SHOWN_OF_JOB, each, |more| format!("{more} more runs are damaged."))
    }

    fn gaps(&self, subject: &str) -> Vec<Caveat> {
        let mut all = Vec::from_iter(self.sample_gaps.iter().map(|(reason, &count)| {
            let gaps = counted(count, "gap");
            SampleGaps.says(format!("{subject} has {gaps} in its device counters: {reason}."))
        }));
        let unfinished = self.unfinished.count();
        all.extend((unfinished > 0).then(|| {
            Unfinished.says(format!(
                "{subject} has {} that never finished: see the table `unfinished`.",
                counted(unfinished, "launch")
            ))
        }));
        all.extend((self.waited_ns > 0).then(|| {
            Waited.says(format!(
                "{subject}'s threads waited {} for buffer space, which skews the timing. Raise --buffer-size.",
                units::time(self.waited_ns)
            ))
        }));
        all.extend(self.has_unmatched.then(|| {
            UnmatchedPasses.says(format!(
                "{subject} has dispatches that could not be joined to every pass of counters. \
                 `wavetap analyze --unmatched` lists them."
            ))
        }));
        all
    }

    fn failure(&self, subject: &str) -> Option<Caveat> {
        let killed = self.killed_processes();
        let ending = self.telling_run().map(|run| (run.signal, run.exit_code));
        Some(Failed.says(match ending {
            Some((Some(signal), _)) => {
                format!("{subject} is of a command that was killed by signal {signal}.")
            }
            Some((_, Some(code))) if code != 0 => {
                format!("{subject} is of a command that exited with {code}.")
            }
            _ if killed > 0 => format!("{subject} had {killed} of its processes killed."),
            _ => return None,
        }))
    }

    fn times(&self, subject: &str) -> Vec<Caveat> {
        let timings = self.timings;
        let why_untimed = match self.is_imported() {
            true => "the files give none",
            false => "--memory takes none on CUDA",
        };
        let each = [
            (
                CountedTimes,
                timings.counted,
                "timed under counter collection, which slows and serialises kernels".into(),
            ),
            (
                InstrumentedTimes,
                timings.instrumented,
                "timed under --memory, which slows a kernel many times over or holds up its launch"
                    .into(),
            ),
            (
                NoStarts,
                timings.duration_only,
                "with a duration but no start time, so idle time is not known".into(),
            ),
            (
                Untimed,
                if self.is_light() { 0 } else { timings.untimed },
                format!("with no time, since {why_untimed}"),
            ),
            (
                UnknownTimes,
                timings.unknown,
                "timed by a method that only a newer wavetap understands".into(),
            ),
        ];
        let present = each.into_iter().filter(|(_, count, _)| *count > 0);
        let caveat = |(kind, count, how): (CaveatKind, u64, String)| {
            kind.says(format!("{subject} has {} {how}.", counted(count, "kernel")))
        };
        let estimated = self.is_light().then(|| {
            Estimated.says(format!(
                "{subject} was made with --light. Counts are exact, but times on the GPU are estimated from a sample \
                 of launches, and so are idle time and gains."
            ))
        });
        present.map(caveat).chain(estimated).collect()
    }

    fn clocks(&self) -> Option<Caveat> {
        let bound = match self.clock_error_ns() {
            Some(ns) => format!("to within {}", units::time(ns)),
            None => {
                "with an unknown error, because not all of their clocks were known to be synchronised".into()
            }
        };
        let hosts = counted(self.host_count(), "host");
        (self.host_count() > 1).then(|| {
            Clocks.says(format!("The times of {hosts} are aligned by wall clock, {bound}."))
        })
    }

    fn recorded_notes(&self) -> Vec<Caveat> {
        let texts = |is_info: bool| {
            let notes =
                self.notes.iter().filter(move |note| (note.severity == Severity::Info) == is_info);
            notes.map(|note| note.text.clone())
        };
        let rest = |more| format!("The table `notes` has {more} more.");
        let shown = if self.run_count() > 1 { SHOWN_OF_JOB } else { usize::MAX };
        let mut all = at_most(Warning, shown, texts(false), rest);
        if self.is_imported() {
            all.extend(at_most(Note, SHOWN_NOTES, texts(true), rest));
        }
        all
    }
}

fn ranks(roster: &Roster, subject: &str) -> Vec<Caveat> {
    let mut all = Vec::new();
    for (noun, missing) in
        [("rank", &roster.missing_ranks), ("launcher task", &roster.missing_tasks)]
    {
        all.extend((!missing.is_empty()).then(|| {
            MissingRanks.says(format!("{subject} has nothing of {}.", spans(noun, missing)))
        }));
    }
    let endings = [State::Killed, State::Failed, State::CutShort];
    for state in endings.into_iter().filter(|_| roster.members.len() > 1) {
        let members = roster.members.iter().filter(|member| member.state == state);
        let numbers = Vec::from_iter(members.map(|member| member.rank));
        all.extend((!numbers.is_empty()).then(|| {
            FailedRanks.says(format!(
                "{subject} has {} only in part ({state}). The figures cover what ran until then.",
                spans("rank", &numbers)
            ))
        }));
    }
    all
}

/// The first few, and one that says how many were left out.
fn at_most(
    kind: CaveatKind,
    shown: usize,
    mut all: impl Iterator<Item = String>,
    rest: impl Fn(usize) -> String,
) -> Vec<Caveat> {
    let mut texts = Vec::from_iter(all.by_ref().take(shown));
    texts.extend(Some(all.count()).filter(|&more| more > 0).map(rest));
    texts.into_iter().map(|text| kind.says(text)).collect()
}
