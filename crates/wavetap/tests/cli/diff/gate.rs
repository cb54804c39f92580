use std::fs;
use std::io::pipe;

use serde_json::{Value, json};

use super::{Launches, column, diff, exits, pair, recorded, trace};
use crate::support::{Ran, WAVETAP, kernels, ran};

const SLOWER: i32 = 3;
const UNDECIDED: i32 = 4;

#[track_caller]
fn gate(a: &[Launches], b: &[Launches], flags: &str, code: i32) -> Ran {
    exits(diff(&pair(a, b), &format!("--fail-above {flags}")), code)
}

#[test]
fn growth_above_the_limit_fails_and_growth_up_to_it_passes() {
    let (a, b) = ([("k", &[100; 4][..])], [("k", &[110; 4][..])]);
    gate(&a, &b, "9.9", SLOWER).says(&["failed", "kernel k: 400 µs → 440 µs, +10.0%"]);
    gate(&a, &b, "10%", 0).says(&["passed"]);
    gate(&b, &a, "0", 0);
    gate(&a, &a, "0", 0);
    exits(diff(&pair(&a, &b), ""), 0);
}

#[test]
fn one_slower_kernel_fails_though_the_total_hides_it() {
    let a = [("big", &[9000; 4][..]), ("small", &[100; 4])];
    let b = [("big", &[8000; 4][..]), ("small", &[200; 4])];
    let found = gate(&a, &b, "5 --format json", SLOWER).stdout;
    let found = &serde_json::from_str::<Value>(&found).unwrap()["gate"];
    assert_eq!(found["outcome"], "failed");
    assert_eq!(column(&found["regressions"], "/name"), json!(["small"]));
    gate(&a, &b, "5 --fail-on total", 0);
}

#[test]
fn noise_excuses_a_kernel_aloud_and_leaves_the_total_undecided() {
    let (before, after) = (("noisy", &[50, 150, 70, 130][..]), ("noisy", &[70, 170, 90, 150][..]));
    let big = ("big", &[9000; 4][..]);
    gate(&[big, before], &[big, after], "5", 0).says(&["may be noise", "kernel noisy"]);
    gate(&[before], &[after], "5", UNDECIDED).says(&["all kernels", "within the spread"]);
}

#[test]
fn a_slow_first_step_does_not_excuse_the_others() {
    let steps = |first, us| [[first].as_slice(), &[us; 11]].concat();
    let (before, slower, stalled) = (steps(9000, 900), steps(9000, 1400), steps(15_000, 900));
    let (a, flags) = ([("step/k", &before[..])], "5 --fail-on ranges");
    gate(&a, &[("step/k", &slower)], flags, SLOWER).says(&["range step", "without its stalls"]);
    gate(&a, &[("step/k", &stalled)], flags, 0).says(&["may be noise"]);
}

#[test]
fn a_single_launch_fails_only_if_it_is_a_hundredth_of_the_time() {
    let big = ("big", &[9000][..]);
    gate(&[big, ("once", &[2])], &[big, ("once", &[4])], "5", 0).says(&["too few"]);
    gate(&[big, ("once", &[100])], &[big, ("once", &[200])], "5", SLOWER);
}

#[test]
fn new_kernels_count_in_the_total_and_a_pass_names_what_was_not_matched() {
    let (a, b) = ([("k", &[100; 4][..])], [("k", &[100; 4][..]), ("extra", &[50])]);
    gate(&a, &b, "5", SLOWER).says(&["all kernels"]);
    gate(&b, &a, "5", 0).says(&["1 gone"]);
}

#[test]
fn unmatched_recordings_never_pass_unless_only_the_total_is_asked_for() {
    let (a, b) = ([("one", &[100; 4][..])], [("other", &[50; 4][..])]);
    gate(&a, &b, "5", UNDECIDED).says(&["undecided", "--fail-on total"]);
    gate(&a, &b, "5 --fail-on total", 0)
        .prints(&["Warning: The kernels that are in both recordings account for 0%"]);
    gate(&b, &a, "5", SLOWER);
    gate(&a, &a, "5 --fail-on ranges", UNDECIDED).says(&["too few ranges in common"]);
    gate(&a, &a, "5 --fail-on copies", UNDECIDED).says(&["too few copies in common"]);
}

#[test]
fn operators_are_judged_where_kernels_have_other_names() {
    let a = [("mm/nvidia", &[900; 4][..]), ("gelu/nvidia2", &[10; 4])];
    let b = [("mm/amd", &[800; 4][..]), ("gelu/amd2", &[30; 4])];
    gate(&a, &b, "5 --whole", SLOWER).says(&["operator gelu"]);
    gate(&a, &b, "250 --whole", 0);
    gate(&a, &b, "5 --whole --fail-on ranges", SLOWER)
        .says(&["range gelu", "GPU time of range gelu"]);
    gate(&a, &b, "5 --fail-on ranges --ranges mm", 0);
}

#[test]
fn a_shorter_run_cannot_hide_slower_launches() {
    let a = [("k", &[100; 20][..])];
    gate(&a, &[("k", &[200; 5])], "5", UNDECIDED).says(&["but each is slower"]);
    gate(&a, &[("renamed", &[200; 5])], "5 --fail-on total", UNDECIDED)
        .says(&["but each is slower"]);
    gate(&a, &[("k", &[100; 5])], "5", 0).prints(&["a different number of times"]);
}

#[test]
fn a_trace_that_is_cut_short_is_undecided() {
    let (place, whole) = (pair(&[("k", &[100; 9])], &[]), trace(&[("k", &[100; 9])]));
    fs::write(place.path("b"), &whole[..whole.len() / 2]).unwrap();
    exits(diff(&place, "--fail-above 5"), UNDECIDED).says(&["B lost an unknown number of kernels"]);
}

#[test]
fn empty_failed_and_unfinished_runs_are_undecided() {
    let (program, limit) = (kernels(), "--fail-above 1e9");
    let failing = ["sh", "-c", r#""$0" ticks 3; exit 7"#, &program];
    let place = recorded([(&[], &[&program, "ticks", "3"]), (&[], &failing)]);
    exits(diff(&place, limit), UNDECIDED).says(&["B is of a command that exited with 7"]);

    let run = place.path("b/runs/0.json");
    let mut facts: Value = serde_json::from_slice(&fs::read(&run).unwrap()).unwrap();
    facts["exit_code"] = 0.into();
    for (key, value, phrase) in [
        ("finished", json!(false), "B was cut short"),
        ("world_size", json!(4), "B has nothing of ranks"),
    ] {
        let mut facts = facts.clone();
        facts[key] = value;
        fs::write(&run, facts.to_string()).unwrap();
        exits(diff(&place, limit), UNDECIDED).says(&[phrase]);
    }

    ran(&mut place.record(&[], &["true"])).succeeds();
    for (a, b, phrase) in
        [("a", "rec", "B has no"), ("rec", "a", "A has no"), ("rec", "rec", "Neither")]
    {
        exits(place.wavetap(&["diff", a, b, "--fail-above", "5"]), UNDECIDED).says(&[phrase]);
    }
}

#[test]
fn a_closed_pipe_does_not_turn_a_failure_into_a_pass() {
    let (place, (reader, writer)) = (pair(&[("k", &[10])], &[("k", &[20])]), pipe().unwrap());
    drop(reader);
    let mut command = place.command(WAVETAP);
    let gated =
        exits(ran(command.args(["diff", "a", "b", "--fail-above", "5"]).stdout(writer)), SLOWER);
    assert!(!gated.stderr.contains("error"), "{}", gated.stderr);
    assert_eq!(fs::read_dir(place.path("")).unwrap().count(), 2, "an import was left behind");
}

#[test]
fn wavetaps_own_failures_have_other_statuses() {
    let place = pair(&[("k", &[10])], &[("k", &[20])]);
    exits(place.wavetap(&["diff", "a", "absent", "--fail-above", "5"]), 1).says(&["absent"]);
    for limit in ["nan", "inf", "-5", "five", "2,5"] {
        exits(diff(&place, &format!("--fail-above {limit}")), 2).says(&["give a percentage"]);
    }
    exits(diff(&place, "--fail-on total"), 2).says(&["--fail-above"]);
}
