//! AMD's counters, against a stand-in for rocprofv3.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Place, Running, ran, repository};

pub const THREE: &str = "echo launch a 1; echo launch b 2; echo launch a 3";
/// One more than a pass holds.
const TWO_PASSES: &str = "TA_TA_BUSY_sum,TA_FLAT_WAVEFRONTS_sum,TA_BUFFER_WAVEFRONTS_sum";

pub fn count(place: &Place, counters: &str, flags: &[&str], script: &str) -> Command {
    let flags = [&["--architecture", "gfx942", "--counters", counters], flags].concat();
    let mut command = place.record(&flags, &["sh", "-c", script]);
    command.env("ROCPROF", repository("tests/stand-ins/rocprofv3.py"));
    command
}

pub fn calls(place: &Place) -> Vec<Value> {
    let log = fs::read_to_string(place.path("calls")).unwrap_or_default();
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each dispatch's distinct values over all passes.
fn values(place: &Place) -> Vec<String> {
    place.rows(
        "SELECT k.name, min(value), max(value), sum(value IS NULL) FROM counters \
         JOIN kernels k USING (process, dispatch_id) GROUP BY dispatch_id",
    )
}

#[test]
fn each_pass_is_a_run_of_rocprofv3_and_all_join_into_one_recording() {
    let place = Place::new();
    let recorded = ran(&mut count(&place, "speed-of-light", &[], THREE)).succeeds();
    let calls = calls(&place);
    assert_eq!(recorded.stdout.lines().count(), 3);
    recorded.says(&[&format!("The command runs {} times", calls.len())]);
    assert_eq!(values(&place), ["a,1.0,1.0,0", "b,2.0,2.0,0", "a,3.0,3.0,0"]);
    assert_eq!(place.numbers("SELECT count(DISTINCT pass) FROM counters"), [calls.len() as i64]);
    assert_eq!(place.count("kernels WHERE timing = 'counted'"), 3);
    assert_eq!(calls.iter().filter(|call| call["hip_runtime_trace"] == true).count(), 1);
    assert!(!place.path("rec/.rocprofv3").exists());
    assert!(place.json(&["summary", "rec"])["command"].as_str().unwrap().starts_with("sh -c"));
    place.wavetap(&["analyze", "--strict", "rec"]).succeeds().prints(&["gfx942"]);
}

#[test]
fn the_choice_of_kernels_is_passed_on_and_collectives_are_left_out() {
    let script = format!("{THREE}; echo launch ncclDevKernel 4");
    for (flags, expected) in [
        (&[][..], &["a,1.0,1.0,0", "b,2.0,2.0,0", "a,3.0,3.0,0"][..]),
        (&["--kernels=-|^a", "--launches", "2-5"], &["a,3.0,3.0,0"]),
        (&["--exclude-kernels", "a"], &["b,2.0,2.0,0"]),
    ] {
        let place = Place::new();
        ran(&mut count(&place, TWO_PASSES, flags, &script))
            .succeeds()
            .says(&["Collectives are skipped"]);
        assert_eq!(values(&place), expected);
        assert_eq!(place.count("kernels"), 4);
    }
}

#[test]
fn a_level_is_accumulated_in_the_words_of_each_version() {
    let (name, formula) = ("SQ_LEVEL_WAVES_ACCUM", "accumulate(SQ_LEVEL_WAVES, HIGH_RES)");
    for (version, pointer) in [
        ("0.6.0", "/SQ_LEVEL_WAVES_ACCUM/architectures/gfx942/expression"),
        ("1.0.0", "/rocprofiler-sdk/counters/0/definitions/0/expression"),
    ] {
        let place = Place::new();
        ran(count(&place, name, &[], THREE).env("VERSION", version)).succeeds();
        assert_eq!(calls(&place)[0]["E"].pointer(pointer), Some(&json!(formula)));
    }
}

#[test]
fn a_dispatch_that_a_pass_lacks_gets_nulls() {
    let place = Place::new();
    let script = "echo launch a 1; test -e seen || echo launch b 2; echo launch c 3; touch seen";
    ran(&mut count(&place, TWO_PASSES, &[], script)).succeeds().says(&["unmatched"]);
    assert_eq!(values(&place), ["a,1.0,1.0,0", "b,2.0,2.0,1", "c,3.0,3.0,0"]);
    place.wavetap(&["analyze", "--strict", "rec"]).fails(&[]);
}

#[test]
fn rocprof_may_hold_a_name_or_a_path_and_is_not_needed() {
    let stand_in = repository("tests/stand-ins/rocprofv3.py");
    for (link, named) in [
        ("bin/mine", "mine"),
        ("bin/mine", "./bin/mine"),
        ("bin/rocprofv3", ""),
        ("rocm/bin/rocprofv3", ""),
    ] {
        let place = Place::new();
        fs::create_dir_all(place.path(link).parent().unwrap()).unwrap();
        symlink(&stand_in, place.path(link)).unwrap();
        let search = format!("{}:{}", place.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = count(&place, "SQ_WAVES", &[], THREE);
        command.env("ROCPROF", named).env("PATH", search).env("ROCM_PATH", place.path("rocm"));
        ran(&mut command).succeeds();
        assert_eq!(place.count("counters"), 3);
    }
}

#[test]
fn what_cannot_be_done_is_refused_before_any_run() {
    for (flags, rocprof, phrase) in [
        (&["--range", "step"][..], None, "cannot choose kernels by marker range"),
        (&["--kernels", "(?i)gemm"], None, "C++ regular expression, which has no `(?i`"),
        (&["--replay"], None, "--replay is for NVIDIA"),
        (&[], Some("/no/such/rocprofv3"), "ROCPROF is /no/such/rocprofv3"),
    ] {
        let place = Place::new();
        ran(count(&place, "SQ_WAVES", flags, THREE).envs(rocprof.map(|path| ("ROCPROF", path))))
            .fails(&[phrase]);
        assert!(calls(&place).is_empty() && !place.path("rec").exists());
    }
    let place = Place::new();
    ran(&mut count(&place, "SQ_WAVES", &[], THREE)).succeeds();
    ran(&mut count(&place, "SQ_WAVES", &[], THREE)).fails(&["Choose another -o"]);
    assert_eq!((calls(&place).len(), place.count("counters")), (1, 3));
}

#[test]
fn a_failing_run_is_the_last_and_what_it_wrote_is_kept() {
    let place = Place::new();
    let failed = ran(&mut count(&place, TWO_PASSES, &[], &format!("{THREE}; exit 3")));
    assert_eq!((failed.status.code(), calls(&place).len()), (Some(3), 1));
    assert_eq!(place.count("notes WHERE text LIKE 'Only 1 of 2 runs%'"), 1);
    assert_eq!(place.count("counters"), 6);
}

#[test]
fn a_counter_that_rocprofv3_passes_over_is_named_in_the_recording() {
    for (list, note, values) in [
        ("SQ_NO_SUCH_COUNTER", "In run 1 rocprofv3 wrote no counters%", 0),
        ("SQ_NO_SUCH_COUNTER,SQ_WAVES", "rocprofv3 gave no values of SQ_NO_SUCH_COUNTER.%", 3),
    ] {
        let place = Place::new();
        ran(&mut count(&place, list, &[], THREE))
            .succeeds()
            .says(&["passed to rocprofv3 unchecked"]);
        assert_eq!(place.count(&format!("notes WHERE text LIKE '{note}'")), 1);
        assert_eq!((place.count("counters"), place.count("kernels")), (values, 3));
    }
}

#[test]
fn collectives_are_told_in_either_case_and_not_inside_words() {
    let place = Place::new();
    let names = ["c10d::SymmetricMemory::barrier", "my_NCCL_send", "asyncClear", "asyncclear"];
    let script = names.map(|name| format!("echo launch {name} 1")).join(";");
    ran(&mut count(&place, "SQ_WAVES", &[], &script)).succeeds();
    assert_eq!(values(&place), ["asyncClear,1.0,1.0,0", "asyncclear,1.0,1.0,0"]);
}

#[test]
fn a_span_too_long_for_rocprofv3_to_list_is_chosen_afterwards() {
    for span in ["2-", "2-4000000000"] {
        let place = Place::new();
        ran(&mut count(&place, TWO_PASSES, &["--launches", span], THREE)).succeeds();
        assert_eq!(calls(&place)[0]["kernel_iteration_range"], json!([]));
        assert_eq!(values(&place), ["a,3.0,3.0,0"]);
        assert_eq!(place.count("kernels WHERE timing = 'counted'"), 3);
    }
}

#[test]
fn dynamic_lds_and_the_sizes_of_copies_are_recorded() {
    let place = Place::new();
    ran(&mut count(&place, "SQ_WAVES", &[], "echo copy 12345; echo launch a 1")).succeeds();
    assert_eq!(place.numbers("SELECT shared_bytes FROM kernels"), [4096]);
    assert_eq!(place.numbers("SELECT bytes FROM copies"), [12345]);
}

#[test]
fn l2s_channels_are_recorded_apart_and_together() {
    let place = Place::new();
    ran(&mut count(&place, "l2-channels", &[], "echo launch a 400")).succeeds();
    let shown = "channel_imbalance,channel_reads,l2_requests";
    let rows = place.json(&["analyze", "rec", "--strict", "--show", shown]);
    let values = Vec::from_iter(rows.as_array().unwrap().iter().map(|row| &row["value"]));
    assert_eq!(values, [2.0, 200.0, 100.0, 100.0, 0.0, 400.0]);
}

#[test]
fn a_signal_reaches_rocprofv3_and_ends_the_passes() {
    let place = Place::new();
    // The second run cannot end by itself before the signal has been passed on.
    let outlast_rocprofv3 = "while kill -0 $PPID 2>/dev/null; do sleep 0.02; done";
    let script =
        format!("{THREE}; test -e seen && touch second && {outlast_rocprofv3}; touch seen");
    let running = Running::start(&mut count(&place, "speed-of-light", &[], &script));
    crate::support::eventually(|| place.path("second").exists());
    running.signal(libc::SIGTERM);
    running.finish().succeeds().says(&["Only 2 of 6 runs were made"]);
    assert_eq!((calls(&place).len(), place.count("kernels")), (2, 3));
}
