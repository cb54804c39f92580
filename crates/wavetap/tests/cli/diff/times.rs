use serde_json::json;

use super::{column, diff, document, named, pair};
use crate::support::Place;

fn changed() -> Place {
    pair(
        &[("big", &[900; 4]), ("up", &[10; 4]), ("down", &[100; 4]), ("old", &[25; 4])],
        &[("fresh", &[50; 4]), ("down", &[60; 4]), ("big", &[900; 4]), ("up", &[90; 4])],
    )
}

#[test]
fn kernels_are_matched_by_name_and_ordered_by_change() {
    let found = document(&changed());
    let kernels = &found["kernels"];
    assert_eq!(column(kernels, "/name"), json!(["up", "fresh", "down", "old", "big"]));
    assert_eq!(column(kernels, "/presence"), json!(["both", "new", "both", "gone", "both"]));
    assert_eq!(column(kernels, "/change_ns"), json!([320_000, null, -160_000, null, 0]));
    assert_eq!(column(kernels, "/change_percent"), json!([800.0, null, -40.0, null, 0.0]));
    assert_eq!(found["kernel_time"]["change_ns"], 260_000);
}

#[test]
fn a_kernel_named_by_its_descriptor_is_the_same_kernel() {
    let found = document(&pair(
        &[("f(int) [clone .kd]", &[9]), ("g.kd", &[5])],
        &[("f(int)", &[9]), ("g", &[5])],
    ));
    assert_eq!(column(&found["kernels"], "/presence"), json!(["both", "both"]));
}

#[test]
fn a_missing_side_is_empty_and_not_zero_in_every_format() {
    let place = changed();
    assert!(named(&document(&place)["kernels"], "name", "fresh")["a"].is_null());
    let rows = ["\nkernel,fresh,new,,4,,200000,,,,50000.0,,,", "\nkernel,old,gone,4,,100000,,,,"];
    diff(&place, "--format csv").succeeds().prints(&rows);
    let table = diff(&place, "--top 2").succeeds().prints(&["(top 2 of 5; 1 new, 1 gone)"]).stdout;
    let fresh = table.lines().find(|line| line.ends_with("fresh")).unwrap();
    assert_eq!(fresh.split_whitespace().take(4).collect::<Vec<_>>(), ["-", "200", "µs", "new"]);
}

#[test]
fn a_change_exceeds_the_spread_or_does_not_or_has_too_few_launches_to_tell() {
    let place = pair(
        &[("steady", &[100, 101, 99, 100]), ("noisy", &[50, 150, 70, 130]), ("once", &[100])],
        &[("steady", &[130, 131, 129, 130]), ("noisy", &[70, 170, 90, 150]), ("once", &[110])],
    );
    assert_eq!(column(&document(&place)["kernels"], "/exceeds_spread"), json!([true, false, null]));
}

#[test]
fn work_goes_to_the_innermost_range_that_both_have_and_adds_up() {
    let place = pair(
        &[
            ("ProfilerStep#6/attention/flash/sm90", &[40]),
            ("ProfilerStep#6/linear/addmm/cutlass", &[10, 10]),
            ("ProfilerStep#6/cuda_only/fill", &[4]),
            ("stray", &[1]),
        ],
        &[
            ("ProfilerStep#9/attention/efficient/attn_fwd", &[90]),
            ("ProfilerStep#9/linear/addmm/Cijk", &[15]),
        ],
    );
    let found = document(&place);
    let operators = &found["operators"];
    assert_eq!(found["matching"]["basis"], "operators");
    let names = json!(["attention", "addmm", "ProfilerStep", "(in no shared range)"]);
    assert_eq!(column(operators, "/name"), names);
    assert_eq!(column(operators, "/a/total_ns"), json!([40_000, 20_000, 4000, 1000]));
    assert_eq!(named(&found["ranges_on_device"], "name", "ProfilerStep")["change_ns"], 41_000);
    assert_eq!(named(&found["ranges"], "name", "attention")["change_ns"], 50_000);
}

#[test]
fn a_range_of_unlike_kernels_has_the_spread_of_each_and_not_of_their_difference() {
    let place = pair(
        &[("step/long", &[1000; 4]), ("step/short", &[10; 4])],
        &[("step/long", &[1100; 4]), ("step/short", &[11; 4])],
    );
    let found = document(&place);
    assert_eq!(found["ranges_on_device"][0]["exceeds_spread"], true);
    assert_eq!(found["kernel_time"]["exceeds_spread"], true);
}

#[test]
fn patterns_choose_rows_and_one_that_matches_nothing_is_an_error() {
    let place = changed();
    let found = place.json(&["diff", "a", "b", "--kernels", "^(up|down)$"]);
    assert_eq!(column(&found["kernels"], "/name"), json!(["up", "down"]));
    assert_eq!(found["kernel_time"]["change_ns"], 160_000);
    diff(&place, "--kernels typo --fail-above 5").fails(&["no kernel's name matches `typo`"]);
    diff(&place, "--ranges typo").fails(&["no range's name matches `typo`"]);
}

#[test]
fn names_stay_text_on_a_terminal_and_in_a_spreadsheet() {
    let name = "=1+1,\"\u{1b}[2J\n";
    let place = pair(&[(name, &[10])], &[(name, &[20])]);
    let table = diff(&place, "--fail-above 5").prints(&[r"\u{1b}[2J\n"]).says(&[r"\u{1b}[2J\n"]);
    assert!(!(table.stdout + &table.stderr).contains('\u{1b}'));
    diff(&place, "--format csv").prints(&["kernel,\"'=1+1,\"\"\u{1b}[2J\n\",both"]);
    assert_eq!(document(&place)["kernels"][0]["name"], name);
}
