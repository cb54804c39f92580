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
