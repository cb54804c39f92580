//! Decides when trouble calls for a snapshot, and keeps such snapshots few.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::time::Duration;
use std::{fs, io};

use super::{Capture, Errand};

/// Between snapshots of one kind, unless a flight recorder's length says otherwise.
const USUAL_REST: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alarm {
    Crash,
    Hang,
    Overrun,
}

impl Alarm {
    pub const ALL: [Self; 3] = [Self::Crash, Self::Hang, Self::Overrun];

    fn word(self) -> &'static str {
        match self {
            Self::Crash => "crash",
            Self::Hang => "hang",
            Self::Overrun => "overrun",
        }
    }
}

/// Where a snapshot is while it is being made or removed, so that a kill leaves no half of one in sight.
pub fn hidden(folder: &Path) -> PathBuf {
    folder.with_file_name(format!(".{}", folder.file_name().unwrap_or_default().display()))
}

#[derive(Default)]
struct Kind {
    /// The first trouble that is in no snapshot yet.
    reason: Option<String>,
    is_asked_for: bool,
    last_ns: Option<i64>,
    taken: u64,
    kept: VecDeque<PathBuf>,
}

#[derive(Default)]
pub struct Watch {
    errands: Option<Sender<Errand>>,
    rest_ns: i64,
    most_kept: usize,
    kinds: [Kind; 3],
    /// The latest snapshot that could not be written.
    pub failure: Option<String>,
}

impl Watch {
    pub fn new(capture: &Capture, errands: Sender<Errand>) -> Self {
        // Trouble that comes during a rest is still there when the rest ends.
        let rest = match capture.keep.map(|keep| (keep.time, keep.bytes)) {
            Some((Some(time), None)) => time / 2,
            Some((Some(time), Some(_))) => USUAL_REST.min(time / 2),
            _ => USUAL_REST,
        };
        let (rest_ns, most_kept) = (rest.as_nanos() as i64, capture.most_snapshots);
        Self { errands: Some(errands), rest_ns, most_kept, ..Self::default() }
    }

    pub fn raise(&mut self, alarm: Alarm, reason: String) {
        if self.most_kept > 0 {
            self.kinds[alarm as usize].reason.get_or_insert(reason);
        }
    }

    pub fn is_raised(&self, alarm: Alarm) -> bool {
        self.kinds[alarm as usize].reason.is_some()
    }

    /// Asks the director to gather what each snapshot that is due needs.
    pub fn ask_if_due(&mut self, now_ns: i64) {
        for (alarm, kind) in Alarm::ALL.into_iter().zip(&mut self.kinds) {
            let has_rested = kind.last_ns.is_none_or(|last_ns| now_ns - last_ns >= self.rest_ns);
            if kind.reason.is_some() && !kind.is_asked_for && has_rested {
                kind.is_asked_for = true;
                let _ = self.errands.as_ref().map(|errands| errands.send(Errand::Alarm(alarm)));
            }
        }
    }

    /// Where the snapshot goes and why it is taken, if the alarm has been raised.
    pub fn begin(
        &mut self,
        alarm: Alarm,
        (root, run): (&Path, u64),
        now_ns: i64,
    ) -> Option<(PathBuf, String)> {
        let kind = &mut self.kinds[alarm as usize];
        let reason = kind.reason.take()?;
        (kind.is_asked_for, kind.last_ns, kind.taken) = (false, Some(now_ns), kind.taken + 1);
        let name = format!("{}-{run}-{}", alarm.word(), kind.taken);
        Some((wavetap_store::snapshots_folder(root).join(name), reason))
    }

    /// Gives a finished snapshot its name, and removes the oldest of its kind if there are too many.
    pub fn keep(&mut self, alarm: Alarm, folder: PathBuf) -> io::Result<()> {
        fs::rename(hidden(&folder), &folder)?;
        let kept = &mut self.kinds[alarm as usize].kept;
        kept.push_back(folder);
        for oldest in kept.drain(..kept.len().saturating_sub(self.most_kept)) {
            let _ = fs::rename(&oldest, hidden(&oldest))
                .and_then(|()| fs::remove_dir_all(hidden(&oldest)));
        }
        Ok(())
    }

    pub fn note(&self) -> Option<String> {
        let kept = self.kinds.iter().flat_map(|kind| &kind.kept);
        let names: Vec<_> =
            kept.filter_map(|folder| Some(folder.file_name()?.to_string_lossy())).collect();
        (!names.is_empty())
            .then(|| format!("Snapshots of the problems that wavetap detected are in the folder `snapshots`: {}.", names.join(", ")))
    }
}
