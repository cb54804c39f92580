//! A program that profiles itself with CUPTI, on the stand-in. `tests/gpu` has the real profilers.

use std::process::Command;

use crate::support::{Place, build, ran, repository};

const KERNELS: &str = "SELECT name, count(*) FROM kernels GROUP BY 1";

fn cupti(output: &str) -> String {
    build(
        "stand-ins/cupti",
        output,
        &["-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libcupti.so.13", "-DSECOND_VERSION"],
    )
}

/// The program, bound as it loads, and its script.
fn words(script: &str) -> Vec<String> {
    let library = cupti("shared/libcupti.so.13");
    let run_path = format!("-Wl,-z,now,-rpath,{}", library.trim_end_matches("libcupti.so.13"));
    let program = build("scripted_cuda", "self_profiling", &[&library, &run_path]);
    [program].into_iter().chain(script.split_whitespace().map(String::from)).collect()
}

/// What the profiler printed. CUPTI promises no order.
fn profile(command: &mut Command, second_cupti: &str) -> Vec<String> {
    command.env("CAPTURE", repository("tests/fixtures/captures/cupti-13.0.txt"));
    let printed = ran(command.env("SECOND_CUPTI", second_cupti)).succeeds().stdout;
    let mut lines: Vec<_> = printed.lines().map(String::from).collect();
    lines.sort();
    lines
}

/// Records the script, and checks that its profiler prints just what it does alone.
fn record_beside_profiler(flags: &[&str], script: &str) -> (Place, Vec<String>) {
    let (place, words) = (Place::new(), words(script));
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let alone = profile(Command::new(words[0]).args(&words[1..]), &cupti("shared/libcupti.so.13"));

    let mut command = place.record(flags, &words);
    // The program's CUPTI plays the driver too.
    std::os::unix::fs::symlink(cupti("shared/libcupti.so.13"), place.path("libcuda.so.1")).unwrap();
    command.env("LD_LIBRARY_PATH", place.path("")).env("WAVETAP_CLOCK", "monotonic");
    assert_eq!(profile(&mut command, &cupti("second/libcupti.so")), alone, "{script}");
    (place, alone)
}

#[test]
fn the_profiler_gets_what_it_would_alone_and_the_recording_is_whole() {
    for profiler in ["torch", "proton", "jax"] {
        let session = |kernel| {
            format!("start={profiler} kernel={kernel} query graph stop kernel=between query")
        };
        let script = format!("kernel=before {} {}", session("first"), session("second"));
        let (place, profile) = record_beside_profiler(&[], &script);
        let kernels = profile.iter().filter_map(|line| line.strip_prefix("kernel "));
        assert!(
            kernels.eq([&["first timely"][..], &["node timely"; 6], &["second timely"]].concat()),
            "{profile:?}"
        );
        assert_eq!(
            profile.iter().filter(|line| line.ends_with("timely own")).count(),
            if profiler == "torch" { 4 } else { 0 }
        );

        assert_eq!(place.rows(KERNELS), ["before,1", "between,2", "first,1", "node,6", "second,1"]);
        assert_eq!(
            place.numbers("SELECT count(*), count(tid), sum(end_ns - start_ns) FROM kernels"),
            [11, 11, 99]
        );
        assert_eq!(
            place.rows("SELECT DISTINCT name FROM api_calls ORDER BY 1"),
            ["cudaGraphLaunch", "cudaLaunchKernel"]
        );
        assert_eq!(place.count("notes WHERE severity = 'warning'"), 0);
        place.lost_nothing();
    }
}

#[test]
fn a_profiler_that_stops_during_a_call_leaves_later_launches_their_own_ids() {
    let (place, _) = record_beside_profiler(&[], "start=torch open-query stop kernel=a kernel=b");
    assert_eq!(
        place.numbers("SELECT count(*), count(DISTINCT correlation_id) FROM kernels"),
        [2, 2]
    );
}

#[test]
fn a_profiler_that_stops_while_a_kernel_runs_does_not_cost_its_time() {
    let script = "stuck=slow start=torch kernel=a finish-after=20 stop";
    let (place, _) = record_beside_profiler(&[], script);
    assert_eq!(
        place.rows("SELECT name, end_ns - start_ns FROM kernels ORDER BY 1"),
        ["a,9", "slow,9"]
    );
    place.lost_nothing();
}

#[test]
fn records_fill_as_many_of_the_profilers_buffers_as_they_need() {
    let (place, profile) = record_beside_profiler(&[], "start=proton many=1000 stop");
    assert_eq!(profile, ["stopped with 1000 of many, and 0 buffers out"]);
    assert_eq!(place.rows(KERNELS), ["many,1000"]);
}

#[test]
fn a_profiler_may_start_before_cuda_or_while_the_recording_is_paused() {
    let (place, _) = record_beside_profiler(&[], "early torch kernel=a stop kernel=b");
    assert_eq!(place.rows(KERNELS), ["a,1", "b,1"]);

    let script = "start=torch kernel=a push=step kernel=b pop kernel=c stop push=step kernel=d pop";
    let (place, profile) = record_beside_profiler(&["--capture-range", "step"], script);
    assert_eq!(profile.iter().filter(|line| line.starts_with("kernel")).count(), 3);
    assert_eq!(place.rows(KERNELS), ["b,1", "d,1"]);
}

#[test]
fn a_profiler_that_cannot_share_is_given_cupti_and_the_gap_is_a_loss() {
    let (place, profile) =
        record_beside_profiler(&[], "kernel=before start=fields kernel=during stop");
    assert!(profile.contains(&"kernel during timely".into()));
    assert_eq!(place.rows(KERNELS), ["before,1"]);
    assert_eq!(
        place.rows("SELECT kind, count, reason FROM losses"),
        ["kernels,,another profiler took CUPTI over"]
    );
}
