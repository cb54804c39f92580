use std::fs;

use serde_json::json;

use super::generated::{STEPS, partly_captured_job, recording_of, troubled_job, usual_ranks};
use super::of_each;
use crate::support::ran;

#[test]
fn stragglers_are_the_ranks_that_the_others_wait_for() {
    let place = troubled_job();
    assert_eq!(
        place.json(&["summary", "rec"])["stragglers"],
        json!([
            { "rank": 6, "cause": "idle", "excess_ns": 800 * (STEPS - 1), "median_ns": 1000 * STEPS },
            { "rank": 1, "cause": "compute", "excess_ns": 500 * STEPS, "median_ns": 1000 * STEPS },
        ])
    );
    place.wavetap(&["summary", "rec"]).succeeds().prints(&[
        "9 ranks",
        "1 on node0, straggler: +10.0 µs (+50.0%) in compute",
        "Slower than the median: ranks 1, 6.",
    ]);
    place.wavetap(&["summary", "rec", "--format", "csv"]).succeeds().prints(&[
        "\nrank,1,60,30000,",
        "\nstraggler,6,,15200,",
        "\nmissing_rank,11,",
    ]);
}

#[test]
fn only_the_collective_time_with_no_compute_beside_it_is_exposed() {
    let place = recording_of(&usual_ranks(2));
    let summary = place.json(&["summary", "rec"]);
    assert_eq!(
        summary["ranks"][1],
        json!({
            "rank": 1, "host": "node0", "state": "whole", "kernels": 3 * STEPS, "active_ns": 2000 * STEPS,
            "compute_ns": 1000 * STEPS, "collective_ns": 1100 * STEPS, "exposed_ns": 1000 * STEPS,
            "was_paused": false, "is_approximate": false,
        })
    );
    assert_eq!(
        (&summary["collectives"]["kernels"], &summary["stragglers"]),
        (&json!(2 * STEPS), &json!([]))
    );
    place.wavetap(&["summary", "rec"]).succeeds().prints(&[
        "Collectives ran for 44.0 µs, of which 40.0 µs (90.9%) was not hidden behind compute.",
        "Nothing was lost.",
    ]);
}

#[test]
fn missing_killed_and_damaged_ranks_are_named_and_the_rest_are_summed() {
    let place = troubled_job();
    fs::write(place.path("rec/kernels/4-000000000030.parquet"), "").unwrap();
    let summary = place.json(&["summary", "rec"]);
    assert_eq!(summary["missing_ranks"], json!([8, 9, 11]));
    assert_eq!(of_each(&summary["ranks"], "kernels"), json!([60, 60, 60, 15, 30, 60, 60, 60, 60]));
    assert_eq!(of_each(&summary["stragglers"], "rank"), json!([6, 1]));
    let text = place.wavetap(&["summary", "rec", "--top", "8"]).succeeds().prints(&[
        "has nothing of ranks 8-9, 11.",
        "has rank 3 only in part (killed)",
        "4 on node1, damaged",
        "4-000000000030.parquet",
    ]);
    assert!(!text.stdout.contains("Nothing was lost"));
}

#[test]
fn a_run_file_that_a_crash_emptied_costs_only_its_own_rank() {
    let place = recording_of(&usual_ranks(2));
    fs::write(place.path("rec/runs/0.json"), "").unwrap();
    let summary = place.json(&["summary", "rec"]);
    let ranks = ["state", "kernels"].map(|key| of_each(&summary["ranks"], key));
    assert_eq!(json!(ranks), json!([["damaged", "whole"], [0, 60]]));
    assert_eq!((&summary["runs"], &summary["missing_ranks"]), (&json!(2), &json!([])));
    place.wavetap(&["summary", "rec"]).prints(&["rows are left out", "runs/0.json"]);
    place.wavetap(&["report", "rec", "-o", "report.html"]).succeeds();
    place.wavetap(&["query", "rec", "SELECT count(*) FROM kernels"]).fails(&["runs/0.json"]);

    // The manual's remedy.
    ran(&mut place.shell("cp -al rec sound && rm sound/runs/0.json sound/*/0-*.parquet", &[]))
        .succeeds();
    let count = place.json(&["query", "sound", "SELECT count(*) AS n FROM kernels"]);
    assert_eq!(count, json!([{ "n": 60 }]));

    fs::write(place.path("rec/runs/1.json"), "{").unwrap();
    place.wavetap(&["summary", "rec"]).fails(&["damaged", "runs/0.json"]);
}

#[test]
fn one_ranks_snapshot_does_not_call_the_others_missing() {
    let mut ranks = usual_ranks(3);
    ranks[2].run.snapshot = Some("overrun".into());
    assert_eq!(recording_of(&ranks[2..]).json(&["summary", "rec"])["missing_ranks"], json!([]));
}

#[test]
fn damage_to_every_rank_is_an_error() {
    let place = recording_of(&usual_ranks(2));
    fs::remove_dir_all(place.path("rec/kernels")).unwrap();
    place.wavetap(&["summary", "rec"]).fails(&["damaged", "0-000000000000.parquet"]);
}

#[test]
fn a_rank_that_ended_early_makes_no_straggler_of_the_others() {
    let mut ranks = usual_ranks(2);
    (ranks[0].steps, ranks[0].run.finished) = (5, false);
    assert_eq!(recording_of(&ranks).json(&["summary", "rec"])["stragglers"], json!([]));
}

#[test]
fn a_job_that_was_killed_whole_still_shows_its_straggler() {
    let mut ranks = usual_ranks(3);
    ranks.iter_mut().for_each(|rank| rank.run.finished = false);
    ranks[2].compute_ns = 1200;
    let summary = recording_of(&ranks).json(&["summary", "rec"]);
    assert_eq!(of_each(&summary["stragglers"], "rank"), json!([2]));
}

#[test]
fn the_clocks_uncertainty_is_that_of_the_two_worst_hosts_or_is_unknown() {
    let mut ranks = usual_ranks(12);
    for (rank, at) in ranks.iter_mut().zip(0..) {
        rank.run.clock_error_ns = Some(at * 1000);
    }
    let aligned = "The times of 3 hosts are aligned by wall clock";
    recording_of(&ranks).wavetap(&["summary", "rec"]).prints(&[aligned, "to within 18.0 µs"]);
    ranks[5].run.clock_error_ns = None;
    let place = recording_of(&ranks);
    place.wavetap(&["summary", "rec"]).prints(&[aligned, "an unknown error"]);
    assert_eq!(place.json(&["summary", "rec"])["clock_error_ns"], json!(null));
}

#[test]
fn time_that_was_not_captured_is_not_idle() {
    let mut ranks = usual_ranks(1);
    (ranks[0].idle_ns, ranks[0].paused, ranks[0].discarded) = (500, 10..15, 5);
    let place = recording_of(&ranks);
    let summary = place.json(&["summary", "rec"]);
    let device =
        ["captured_ns", "busy_ns", "idle_ns", "active_ns"].map(|key| &summary["devices"][0][key]);
    assert_eq!(json!(device), json!([20_000, 15_000, 5_000, 19_000]));
    assert_eq!(of_each(&summary["gaps"], "length_ns"), json!(vec![500; 8]));
    place.wavetap(&["summary", "rec"]).prints(&[
        "40.0 µs wall, 20.0 µs of it captured",
        "Share busy",
        "75.0%",
    ]);
}

#[test]
fn a_rank_that_was_captured_for_longer_is_no_straggler() {
    assert_eq!(
        partly_captured_job().json(&["summary", "rec"])["stragglers"],
        json!([{ "rank": 2, "cause": "compute", "excess_ns": 3000, "median_ns": 10_000 }])
    );
}

#[test]
fn each_queue_shows_the_launch_that_it_is_stuck_at() {
    let mut ranks = usual_ranks(2);
    ranks[1].unfinished = vec![
        (3, "wait", "queued"),
        (7, "early", "unknown"),
        (7, "hang", "running"),
        (7, "next", "queued"),
        (3, "late", "queued"),
    ];
    let place = recording_of(&ranks);
    let queues = &place.json(&["summary", "rec"])["unfinished"];
    assert_eq!(
        json!(["rank", "queue", "name", "count"].map(|key| of_each(queues, key))),
        json!([[1, 1], [7, 3], ["hang", "wait"], [3, 2]])
    );
    place.wavetap(&["summary", "rec"]).prints(&["running  hang", "5 launches that never finished"]);
}
