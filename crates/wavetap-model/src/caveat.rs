//! A reason that a recording may not be the whole truth.

use std::fmt;

use serde::{Deserialize, Serialize};
use wavetap_vocabulary::vocabulary;

vocabulary! {
    /// `docs/recording.md` lists these for users.
    CaveatKind {
        /// wavetap was killed, or is still recording.
        CutShort = "cut_short",
        MissingRanks = "missing_ranks",
        /// Some rank, of several, ended badly.
        FailedRanks = "failed_ranks",
        /// Some run's files cannot be read.
        Damaged = "damaged",
        Lost = "lost",
        /// Device counters lack values.
        SampleGaps = "sample_gaps",
        /// Launches never finished.
        Unfinished = "unfinished",
        /// Threads waited for buffer space.
        Waited = "waited",
        /// Dispatches could not be joined to a pass of counters.
        UnmatchedPasses = "unmatched_passes",
        /// `--memory` did not see every access.
        UnseenAccesses = "unseen_accesses",
        /// One that was made while recording or importing, from the table `notes`.
        Warning = "warning",
        /// The command failed, or a process was killed.
        Failed = "failed",
        /// Only part of the run was captured, or kept.
        Paused = "paused",
        /// The user chose some steps, or some time.
        Selected = "selected",
        /// Kernels were timed under counter collection.
        CountedTimes = "counted_times",
        /// Kernels were slowed by `--memory`.
        InstrumentedTimes = "instrumented_times",
        /// Kernels have durations, but no starts.
        NoStarts = "no_starts",
        Untimed = "untimed",
        /// `--light` timed only a sample.
        Estimated = "estimated",
        /// Kernels were timed in a way that this version does not know.
        UnknownTimes = "unknown_times",
        /// `--memory` inspected only some blocks.
        SomeBlocks = "some_blocks",
        /// Several hosts' clocks were aligned.
        Clocks = "clocks",
        /// It was made from other tools' files.
        Imported = "imported",
        /// What an import left out, or how far its reader can be trusted.
        Note = "note",
    }
}

impl CaveatKind {
    /// Whether something that the program did is not in the recording, against the user's wishes.
    pub fn is_lack(self) -> bool {
        use CaveatKind::*;
        matches!(self, CutShort | MissingRanks | Damaged | Lost | SampleGaps | Unfinished)
    }

    /// Whether it tells of something that went wrong. The rest follow from what the user asked for.
    pub fn is_warning(self) -> bool {
        use CaveatKind::*;
        self.is_lack()
            || matches!(self, FailedRanks | Waited | UnmatchedPasses | UnseenAccesses | Warning)
    }

    pub fn says(self, text: impl Into<String>) -> Caveat {
        Caveat { kind: self, text: text.into() }
    }
}

#[derive(Clone, Serialize, Deserialize, PartialEq, Eq, Debug)]
pub struct Caveat {
    pub kind: CaveatKind,
    /// Whole sentences.
    pub text: String,
}

impl fmt::Display for Caveat {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", if self.kind.is_warning() { "Warning" } else { "Note" }, self.text)
    }
}
