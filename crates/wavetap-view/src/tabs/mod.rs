//! What each tab but the timeline is told.

pub mod allocations;
pub mod counters;
pub mod diff;
pub mod kernels;
pub mod memory;
pub mod overview;
pub mod source;
pub mod sql;
pub mod steps;
pub mod tree;

use serde_json::Value;
use wavetap_model::Caveat;

use crate::Viewer;

/// An analysis's caveats, without those of the recording, which every tab shows.
fn own_caveats(viewer: &Viewer, caveats: &[Caveat]) -> Value {
    let shown = viewer.index.summary["caveats"].as_array().map_or(&[][..], Vec::as_slice);
    let is_own = |caveat: &&Caveat| shown.iter().all(|other| other["text"] != caveat.text);
    caveats.iter().filter(is_own).map(ToString::to_string).collect()
}
