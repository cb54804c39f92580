//! Commands that fail, files that cannot be written, and ranks that want the same file.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use super::{only, rocprof};
use crate::export::{column, files};
use crate::support::{Place, Running, kernels, ran};

/// Launches `count` kernels, says so, and waits for a line.
fn waiting(place: &Place, flags: &str, count: &str, rank: &str) -> Running {
    let command = ["sh", "-c", r#""$0" ticks $1; echo done; read line"#, &kernels(), count];
    let mut running = Running::start(rocprof(place, flags, &command).env("RANK", rank));
    assert_eq!(running.line(), "done");
    running
}

fn rows(place: &Place, file: &str) -> usize {
    column(place, file, "Index").len()
}

#[test]
fn the_files_are_written_however_the_command_ends() {
    let place = Place::new();
    let failed =
        ran(&mut rocprof(&place, "", &["sh", "-c", r#""$0" ticks 2; exit 3"#, &kernels()]));
    assert_eq!((failed.status.code(), rows(&place, "results.csv")), (Some(3), 2));
    for (signal, count) in [(libc::SIGINT, 3), (libc::SIGTERM, 4)] {
        let running = waiting(&place, "", &count.to_string(), "0");
        running.signal_group(signal);
        assert_eq!(
            (running.finish().status.signal(), rows(&place, "results.csv")),
            (Some(signal), count)
        );
    }
    assert_eq!(ran(&mut rocprof(&place, "", &["no-such-program"])).status.code(), Some(127));
    assert_eq!(place.path("").read_dir().unwrap().count(), 1);
}

#[test]
fn the_recording_is_kept_if_a_file_cannot_be_written() {
    let place = Place::new();
    fs::create_dir(place.path("results.csv")).unwrap();
    let run = ran(&mut rocprof(&place, "", &[&kernels(), "ticks", "5"]));
    let kept = only(&place, "/manifest.json").replace("/manifest.json", "");
    run.fails(&["results.csv is not a file", &kept]);
    place.wavetap(&["export", &kept, "--to", "rocprof", "-o", "out"]).succeeds();
    assert_eq!(rows(&place, "out/results.csv"), 5);
}

#[test]
fn ranks_do_not_overwrite_one_another() {
    let place = Place::new();
    let [mut first, mut second] =
        [("2", "0"), ("5", "1")].map(|(count, rank)| waiting(&place, "--stats", count, rank));
    first.go_on();
    first.finish().succeeds();
    second.go_on();
    second.finish().succeeds().says(&["another process has just written"]);
    let names = ["results-rank1", "results"]
        .map(|name| ["csv", "json", "stats.csv"].map(|ending| format!("{name}.{ending}")));
    assert_eq!(files(&place, ""), names.concat());
    assert_eq!([rows(&place, "results.csv"), rows(&place, "results-rank1.csv")], [2, 5]);
}
