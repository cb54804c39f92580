//! `wavetap rocprof`, on PoCL and on AMD's HIP runtime.

mod counters;
mod endings;
mod roctracer;
mod v1;
mod v3;

use std::collections::BTreeSet;
use std::process::Command;

use crate::export::{column, files};
use crate::support::{Place, Ran, WAVETAP, kernels, ran};

/// `flags` has spaces between its words.
fn rocprof(place: &Place, flags: &str, command: &[&str]) -> Command {
    let mut rocprof = place.command(WAVETAP);
    rocprof.arg("rocprof").args(flags.split_whitespace()).args(command);
    rocprof
}

/// Three kernels, which are `stage`, `tick` and `tock`, and seven copies.
#[track_caller]
fn mixed(place: &Place, flags: &str) -> Ran {
    ran(&mut rocprof(place, flags, &[&kernels(), "mixed"])).succeeds()
}

/// Six launches, of `tick` and `tock` in turn. The recording is kept, as `rec`.
#[track_caller]
fn alternating(place: &Place, flags: &str) {
    let _ = std::fs::remove_dir_all(place.path("rec"));
    ran(&mut rocprof(place, &format!("--recording rec {flags}"), &[&kernels(), "renamed", "6"]))
        .succeeds();
}

/// Which of the kernels in `rec` a file's rows are, counted from 0 as they ran.
#[track_caller]
fn launches(place: &Place, file: &str, heading: &str) -> Vec<usize> {
    let ids = place.rows(&format!(
        "SELECT dispatch_id - {} FROM kernels ORDER BY start_ns",
        heading == "Index"
    ));
    let position = |id: &String| ids.iter().position(|other| other == id).unwrap();
    column(place, file, heading).iter().map(position).collect()
}

/// The path of the one file whose name ends so.
#[track_caller]
fn only(place: &Place, ending: &str) -> String {
    let all = files(place, "");
    let found: Vec<_> = all.iter().filter(|file| file.ends_with(ending)).collect();
    assert_eq!(found.len(), 1, "{ending} in {all:?}");
    found[0].clone()
}

#[track_caller]
fn distinct(place: &Place, file: &str, heading: &str) -> Vec<String> {
    BTreeSet::from_iter(column(place, file, heading)).into_iter().collect()
}

fn write(place: &Place, file: &str, text: &str) {
    std::fs::write(place.path(file), text).unwrap();
}
