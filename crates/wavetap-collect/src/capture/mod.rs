//! When a run is captured, and how much of it is kept.
//!
//! The `Director` works beside the drain and opens and closes windows. `Retention` and `Watch` work
//! beside the encoder: one discards the past, and the other decides when it must be kept.

pub mod control;
mod director;
mod keeper;
mod retention;
mod watch;

use std::time::Duration;

use wavetap_wire::Triggers;

pub use self::director::{Director, Errand, Snapshot};
pub use self::keeper::{Cause, Edge, Keeper};
pub use self::retention::Retention;
pub use self::watch::{Alarm, Watch, hidden};

/// The default is to capture everything and keep it.
#[derive(Clone, Default, PartialEq)]
pub struct Capture {
    /// Whether anything must happen before the first window opens.
    pub starts_paused: bool,
    pub triggers: Triggers,
    pub schedule: Option<Schedule>,
    pub keep: Option<Keep>,
    /// Patterns for the names of ranges, and how long each may take.
    pub range_limits: Vec<(String, Duration)>,
    /// How long a queue may finish nothing before a snapshot is kept.
    pub hang_after: Option<Duration>,
    /// Of each kind of automatic snapshot.
    pub most_snapshots: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Schedule {
    pub delay: Duration,
    /// `None` goes on to the end.
    pub duration: Option<Duration>,
    pub period: Option<Duration>,
}

/// What a flight recorder keeps. With both limits, whichever is less.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Keep {
    pub time: Option<Duration>,
    pub bytes: Option<u64>,
}
