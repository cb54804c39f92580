//! `tree`, `allocations` and `collectives`: on real traces, and on recordings whose answers are plain.

mod allocations;
mod collectives;
mod imported;
mod job;
mod live;
mod pauses;
mod tree;

use serde_json::Value;

use crate::support::Place;

/// The folded stacks of the whole run. `flags` are split at spaces.
#[track_caller]
fn folded(place: &Place, flags: &str) -> Vec<String> {
    let words = ["tree", "rec", "--format", "folded"].into_iter().chain(flags.split_whitespace());
    let mut lines = Vec::from_iter(
        place.wavetap(&Vec::from_iter(words)).succeeds().stdout.lines().map(String::from),
    );
    lines.sort();
    lines
}

/// One key of each item of a list.
fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}
