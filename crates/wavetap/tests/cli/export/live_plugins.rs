//! `record --output-plugin`.

use super::plugins::build_examples;
use super::{lines, probe, probe_with};
use crate::support::{Place, Running, eventually, kernels, markers, ran};

const LOG: &str = "rec/plugins/probe.log";

#[test]
fn a_live_plugin_is_given_every_row_once_and_then_finalised() {
    let place = Place::new();
    let flags = ["--output-plugin", &probe(), "--plugin-option", "finalize=print"];
    let run = ran(&mut place.record(&flags, &[&kernels(), "mixed", "20"])).succeeds();
    assert!(!run.stdout.contains("chatter") && !run.stderr.contains("left processes"));
    run.says(&["chatter"]);
    for (function, table) in [("kernels", "kernels"), ("calls", "api_calls"), ("copies", "copies")]
    {
        assert!(place.count(table) > 0);
        assert_eq!(lines(&place, LOG, function).len() as i64, place.count(table));
    }
    let log = lines(&place, LOG, "");
    assert!(log[0].ends_with("/probe finalize=print live=1"), "{}", log[0]);
    assert_eq!(log.last().unwrap(), "finalize");
    assert!(lines(&place, LOG, "processes").last().unwrap().starts_with("processes exit"));
    assert!(!place.path("rec/plugins/probe.so.incomplete").exists());
}

#[test]
fn rows_reach_a_live_plugin_while_the_command_runs_and_ctrl_c_spares_it() {
    let place = Place::new();
    let command = ["sh", "-c", r#""$0" leaf 7; read line"#, &markers()];
    let running = Running::start(&mut place.record(&["--output-plugin", &probe()], &command));
    eventually(|| lines(&place, LOG, "ranges").len() == 7);
    running.signal_group(libc::SIGINT);
    running.finish();
    assert_eq!(lines(&place, LOG, "ranges").len(), 7);
    assert_eq!(lines(&place, LOG, "finalize").len(), 1);
}

#[test]
fn the_recording_and_the_exit_status_survive_a_plugin_that_misbehaves() {
    for (order, phrase) in [
        ("initialize=fail", "failed in initialize(): out of ink"),
        ("ranges=crash", "crashed in ranges()"),
        ("ranges=hang", "hung in ranges()"),
        ("finalize=exit", "exited in finalize()"),
    ] {
        let place = Place::new();
        let flags = ["--output-plugin", &probe(), "--plugin-option", order, "--plugin-timeout=1"];
        let command = ["sh", "-c", r#""$0" leaf 50; exit 3"#, &markers()];
        let run = ran(&mut place.record(&flags, &command)).says(&["probe.so", phrase]);
        assert_eq!((run.status.code(), place.count("ranges")), (Some(3), 50));
        assert!(lines(&place, "rec/plugins/probe.so.incomplete", "")[0].contains(phrase));
    }
}

#[test]
fn an_unusable_plugin_is_refused_before_the_command_runs() {
    let place = Place::new();
    let flags = ["--output-plugin", &probe_with("newer", "-DVERSION=2")];
    ran(&mut place.record(&flags, &["touch", "ran"])).fails(&["newer.so", "version 2"]);
    assert!(!place.path("ran").exists() && !place.path("rec").exists());
}

#[test]
fn each_rank_gives_its_plugin_its_own_rows() {
    let place = Place::new();
    for count in ["3", "5"] {
        let mut record = place.record(&["--output-plugin", &probe()], &[&markers(), "leaf", count]);
        ran(record.env("WAVETAP_JOB", "shared")).succeeds();
    }
    let ranges = |run| lines(&place, &format!("rec/plugins/run-{run}/probe.log"), "ranges").len();
    assert_eq!([0, 1].map(ranges), [3, 5]);
}

#[test]
fn both_examples_run_live() {
    let place = Place::new();
    build_examples(&place);
    let flags = ["--output-plugin", "examples", "--plugin-output", "out"];
    ran(&mut place.record(&flags, &[&kernels(), "ranged"])).succeeds();
    assert_eq!(lines(&place, "out/kernels.jsonl", "").len() as i64, place.count("kernels"));
    let sql = "SELECT count(*) || ' ' || sum(end_ns - start_ns) FROM ranges WHERE name = 'step'";
    let step = format!(r#"{} "step""#, place.rows(sql)[0]);
    assert!(lines(&place, "out/range_totals.txt", "").contains(&step));
}

#[test]
fn counters_from_reruns_reach_a_live_plugin_and_the_reruns_own_rows_do_not() {
    let place = Place::new();
    let flags =
        ["--output-plugin", &probe(), "--counters=task-clock,page-faults", "--max-per-pass=1"];
    ran(&mut place.record(&flags, &[&kernels(), "ticks", "7"])).succeeds().says(&["run 2 of 2"]);
    let recorded = place.rows("SELECT 'counters ' || name || ' ' || pass FROM counters");
    assert_eq!((lines(&place, LOG, "counters"), 14), (recorded.clone(), recorded.len()));
    assert_eq!(
        ["kernels", "initialize", "finalize"].map(|start| lines(&place, LOG, start).len()),
        [7, 1, 1]
    );
}
