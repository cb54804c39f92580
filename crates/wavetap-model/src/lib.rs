//! A typed view of a recording, which every report starts from. Nothing here knows a vendor.
//!
//! A [`Model`] says what was recorded and what is missing, as [`Caveat`]s. [`NameTotals`] adds up the
//! events. Both are fed batches of rows: by the collector as it writes them, or by [`read_events`].

mod by_name;
pub mod capture;
mod caveat;
mod caveats;
mod census;
pub mod estimates;
mod heaviest;
pub mod helpers;
mod inspections;
mod model;
mod nesting;
pub mod patterns;
pub mod ranks;
mod reading;
pub mod selecting;
pub mod sql;
mod stacks;
pub mod steps;
pub mod timeline;
mod totals;
mod unfinished;

pub use by_name::{ByName, OTHER_NAMES, slot};
pub use caveat::{Caveat, CaveatKind};
pub use census::Census;
pub use inspections::{Inspection, Inspections};
pub use model::{Device, Loss, Model, Note, Timings};
pub use reading::{Progress, read_events, read_host_events};
pub use stacks::{BatchStacks, Stacks};
pub use totals::{AsRecorded, NameTotals, Naming, Sample, Tally, Works, alike, duration, overlap};
pub use unfinished::Unfinished;

/// The lower one, of an even number.
pub fn median<T: Ord + Copy>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = Vec::from_iter(values);
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable(middle).1)
}
