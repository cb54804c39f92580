//! Makes the recordings for the tests in `tests/page`, and runs those in headless Chromium.

use std::fs;

use super::report::write_oversized;
use super::written::{
    write_hosted, write_interrupted, write_sampled, write_sourceless, write_stalled_and_inspected,
    write_untimed,
};
use crate::memory::patterns;
use crate::ranks::generated::{recording_of, troubled_job, usual_ranks};
use crate::support::{Place, Running, WAVETAP, kernels, markers, ran, repository, sample};

const HOSTILE_NAME: &str = "</script><img src=x onerror=alert(1)>'\"\u{202e}&amp;";

#[track_caller]
pub fn browse(place: &Place, script: &str, variables: &[(&str, &str)]) {
    repository("node_modules/playwright-core");
    let mut node = place.command("timeout");
    node.args(["900", "node"]).arg(repository(&format!("tests/page/{script}.js")));
    node.env("WAVETAP", WAVETAP).env("HOME", place.path("")).envs(variables.iter().copied());
    ran(&mut node).succeeds().prints(&["fail 0"]);
}

fn record(place: &Place, name: &str, command: &[&str]) {
    place.wavetap(&[&["record", "-o", name, "--"], command].concat()).succeeds();
}

/// The collector is stopped while the program overflows its buffer.
fn record_with_losses(place: &Place) {
    let mut running = Running::start(
        &mut place.record(&["--buffer-size", "64K"], &[&markers(), "gated-flood", "100000"]),
    );
    assert_eq!(running.line(), "ready");
    running.stop();
    running.go_on();
    assert_eq!(running.line(), "done");
    running.signal(libc::SIGCONT);
    running.finish().succeeds();
    fs::rename(place.path("rec"), place.path("lossy")).unwrap();
}

/// A kernel and a range of that name, in a file that also has it in its own.
fn write_hostile(place: &Place) {
    let event = |cat: &str| {
        let args = serde_json::json!({ "device": 0, "stream": 7, "correlation": 1 });
        serde_json::json!({ "ph": "X", "cat": cat, "name": HOSTILE_NAME, "pid": 1, "tid": 1, "ts": 5, "dur": 9, "args": args })
    };
    let events = ["kernel", "user_annotation", "cuda_runtime"].map(event);
    fs::write(
        place.path("<b>hostile.json"),
        serde_json::json!({ "traceEvents": events }).to_string(),
    )
    .unwrap();
}

#[test]
fn the_timeline_works_in_chromium() {
    let place = Place::new();
    record(&place, "ranged", &[&kernels(), "ranged"]);
    record(&place, "features", &[&markers(), "features"]);
    record_with_losses(&place);
    write_interrupted(&place);
    fs::copy(repository("tests/fixtures/imports/rocprof.csv"), place.path("late.csv")).unwrap();
    browse(&place, "timeline", &[]);
}

#[test]
fn the_tabs_and_the_report_work_in_chromium() {
    let place = patterns();
    fs::rename(place.path("rec"), place.path("accesses")).unwrap();
    record(&place, "mixed", &[&kernels(), "mixed"]);
    record(&place, "nothing", &["true"]);
    for rank in ["0", "1"] {
        let mut record = place.command(WAVETAP);
        record.args(["record", "-o", "ranks", "--", &kernels(), "mixed"]);
        ran(record.env("WAVETAP_JOB", "job").env("RANK", rank)).succeeds();
    }
    write_hostile(&place);
    fs::rename(crate::caveats::troubled_job().path("rec"), place.path("troubled")).unwrap();
    write_oversized(&place, "oversized");
    browse(&place, "tabs", &[("HOSTILE_NAME", HOSTILE_NAME)]);
}

#[test]
fn selecting_and_searching_work_in_chromium() {
    let place = Place::new();
    write_sampled(&place);
    write_untimed(&place);
    browse(&place, "selecting", &[]);
}

#[test]
fn back_and_reload_keep_the_view_in_chromium() {
    browse(&Place::new(), "history", &[]);
}

#[test]
fn tables_and_their_links_work_in_chromium() {
    let place = Place::new();
    write_sourceless(&place, "sourceless", 10);
    write_sourceless(&place, "sourceless-before", 20);
    browse(&place, "tables", &[]);
}

#[test]
fn steps_advice_and_ranks_show_in_chromium() {
    let (place, mut interrupted) = (Place::new(), usual_ranks(6));
    interrupted[4].paused = 5..10;
    interrupted[5].unfinished = vec![(7, "spin", "running"), (7, "gemm", "queued")];
    for (name, job) in [
        ("troubled", troubled_job()),
        ("interrupted", recording_of(&interrupted)),
        ("many", recording_of(&usual_ranks(70))),
    ] {
        fs::rename(job.path("rec"), place.path(name)).unwrap();
    }
    browse(&place, "steps", &[]);
}

#[test]
fn trees_allocations_and_source_show_in_chromium() {
    let place = Place::new();
    fs::copy(repository("tests/fixtures/imports/kineto_details.json"), place.path("details.json"))
        .unwrap();
    write_hosted(&place);
    let source = place.path("gather.cu");
    fs::write(&source, "\n\nonly_on_disk();\n").unwrap();
    write_stalled_and_inspected(&place, source.to_str().unwrap());
    let twice = ["report", "stalled", "--with", "./stalled", "-o", "-"];
    place.wavetap(&twice).fails(&["is given twice"]);
    browse(&place, "attribution", &[]);
}

#[test]
fn a_light_recordings_estimates_are_marked_in_chromium() {
    let place = Place::new();
    let (python, job) =
        (repository("target/test-tools/bin").join("python"), repository("tests/page/job.py"));
    for rank in ["0", "1"] {
        let mut record = place.command(WAVETAP);
        record
            .args(["record", "--light", "--sample-every", "4", "-o", "light", "--"])
            .args([&python, &job]);
        record.env("PYTHONPATH", repository("python")).env("WAVETAP_JOB", "job").env("RANK", rank);
        ran(&mut record).succeeds();
    }
    place.wavetap(&["export", "light", "--to", "sqlite", "-o", "untimed.db"]).succeeds();
    let untime = "UPDATE kernels SET timing = 'untimed', weight = NULL, end_ns = start_ns";
    ran(place.command("sqlite3").args(["untimed.db", untime])).succeeds();
    browse(&place, "light", &[]);
}

#[needs(samples)]
#[test]
fn other_tools_real_files_show_in_chromium() {
    browse(&Place::new(), "samples", &[("WAVETAP_SAMPLES", &sample(""))]);
}
