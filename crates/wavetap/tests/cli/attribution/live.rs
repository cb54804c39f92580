//! Stacks, host samples, allocations and collectives as `record` takes them.

use std::fs;

use crate::rocm::Rocm;
use crate::support::{Place, build, ran, repository};

const JOB: &str = "tests/programs/python_job.py";
const FRAMES: &str = "kernels JOIN python_frames USING (process, python_stack_id)";

fn line_of(comment: &str) -> usize {
    let text = fs::read_to_string(repository(JOB)).unwrap();
    1 + text.lines().position(|line| line.ends_with(&format!("# {comment}"))).unwrap()
}

fn record(python: &str, flags: &[&str], mode: &[&str]) -> Place {
    let (place, job) = (Place::new(), repository(JOB));
    ran(&mut place.record(flags, &[&[python, job.to_str().unwrap()], mode].concat())).succeeds();
    place.lost_nothing();
    place
}

fn python(minor: &str) -> String {
    repository(&format!("target/test-tools/python-3.{minor}/bin/python3")).display().to_string()
}

#[needs(pythons)]
#[test]
fn every_python_gives_each_launch_its_line_though_code_is_freed_on_several_threads() {
    for minor in ["10", "11", "12", "13", "14"] {
        let place = record(&python(minor), &[], &["churn", "300"]);
        let right = "file = 'generated' AND line = global_x AND function = 'f' || global_x";
        assert_eq!(place.count(&format!("{FRAMES} WHERE {right}")), 1200, "{minor}");
    }
}

#[needs(pythons)]
#[test]
fn a_python_whose_frames_cannot_be_read_is_traced_without_them_and_says_so() {
    let place = record(&python("14t"), &[], &["steps", "2"]);
    assert_eq!((place.count("kernels"), place.count("python_frames")), (8, 0));
    assert_eq!(place.count("notes WHERE text LIKE '%free-threaded%'"), 1);
}

#[test]
fn launches_and_idle_time_lead_to_their_lines_in_both_engines() {
    for flags in [&[][..], &["--light"]] {
        let place = record("python3", flags, &["steps", "40"]);
        assert_eq!(
            place.rows(&format!(
                "SELECT name, line, count(*) FROM {FRAMES} WHERE function = 'steps' GROUP BY 1, 2"
            )),
            [
                format!("forward,{},120", line_of("forward")),
                format!("update,{},40", line_of("update"))
            ]
        );
        let summary = place.json(&["summary", "rec"]);
        let waits = format!("steps (python_job.py:{})", line_of("waits"));
        assert_eq!(summary["steady"]["idle"][0]["python"]["line"], waits, "{flags:?}");
        assert_eq!(summary["advice"][0]["python"]["line"], waits, "{flags:?}");
        place.wavetap(&["summary", "rec"]).prints(&[&format!("other host work, at {waits}.")]);
    }
}

#[test]
fn no_stacks_leaves_python_alone() {
    let place = record("python3", &["--no-stacks"], &["steps", "3"]);
    assert_eq!(
        ["kernels", "python_frames", "host_samples"].map(|table| place.count(table)),
        [12, 0, 0]
    );
}

#[test]
fn opencls_buffers_show_the_peak_and_the_line_that_leaks() {
    let place = record("python3", &["--allocations"], &["steps", "30"]);
    let pool = &place.json(&["allocations", "rec"])["pools"][0];
    assert_eq!((&pool["allocations"], &pool["frees"]), (&60.into(), &30.into()));
    // The runtime frees a buffer when it is done with it, which is at once here.
    assert_eq!(pool["peak_bytes"], (1 << 20) + 30 * 4096);
    assert_eq!(pool["growth"]["bytes_per_step"].as_f64(), Some(4096.0));
    let leaking = format!("{FRAMES} WHERE bytes = 4096 AND function = 'steps'")
        .replace("kernels", "allocations");
    assert_eq!(
        place.numbers(&format!("SELECT DISTINCT line FROM {leaking}")),
        [line_of("leaks") as i64]
    );
}

#[each_rocm]
fn hips_allocations_are_recorded_only_on_request(rocm: Rocm) {
    let (unasked, place) = (Place::new(), Place::new());
    ran(&mut rocm.record(&unasked, &[], &["mixed"])).succeeds();
    ran(&mut rocm.record(&place, &["--allocations"], &["mixed"])).succeeds();
    assert_eq!(unasked.count("allocations"), 0);
    assert_eq!(
        place.rows(
            "SELECT operation, bytes, architecture FROM allocations JOIN devices USING (device)"
        ),
        ["allocate,1048576,gfx90a"; 2]
    );
}

#[needs(hip)]
#[test]
fn tritons_launches_on_hip_have_their_lines() {
    let (place, rocm) = (Place::new(), Rocm::SIX.executing_on("gfx90a"));
    let command = [rocm.triton("triton_jobs.py"), vec!["softmax".into()]].concat();
    let command = Vec::from_iter(command.iter().map(String::as_str));
    ran(&mut rocm.with_driver(place.record(&[], &command))).succeeds();
    assert!(
        place.count(&format!("{FRAMES} WHERE name = 'softmax' AND file LIKE '%/triton_jobs.py'"))
            > 0
    );
}

#[test]
fn a_collective_has_its_size_its_group_and_its_kernel() {
    let nccl = build("stand-ins/nccl", "libnccl.so.2", &["-shared", "-fPIC", "-lOpenCL"]);
    let place = Place::with(&[&build("collectives", "collectives", &[&nccl])]);
    assert_eq!(
        place.rows(
            "SELECT operation, bytes, element_type, group_size, rank_in_group, peer, name
             FROM collectives c LEFT JOIN kernels USING (process, correlation_id) ORDER BY c.start_ns"
        ),
        ["all_reduce,2000,bfloat16,4,1,,tick", "send,40,int64,4,1,3,tick"]
    );
}
