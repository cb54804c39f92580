//! On a stand-in CUPTI, which holds records back as the real one was seen to.

use std::process::Command;

use super::{KERNELS, UNFINISHED, by_window, ctl, kill, snapshot, words};
use crate::support::{Place, Running, build, eventually, ran, repository};

pub fn record(place: &Place, flags: &str, script: &str) -> Command {
    let library = ["-shared", "-fPIC"];
    let cupti = build("stand-ins/cupti", "switched/libcupti.so.13", &library);
    let program = build("scripted_cuda", "scripted_cuda", &[&cupti]);
    let mut command =
        place.record(&words(flags), &[vec![program.as_str()], words(script)].concat());
    command
        .env("CAPTURE", repository("tests/fixtures/captures/cupti-13.0.txt"))
        .env("WAVETAP_CLOCK", "monotonic");
    command
}

#[test]
fn cupti_is_attached_at_the_first_window_and_switched_off_between_them() {
    let place = Place::new();
    let script = "state kernel=early push=step state kernel=a graph pop kernel=late until-off state \
                  kernel=late push=step kernel=a kernel=a pop";
    let run = ran(&mut record(&place, "--capture-range step", script)).succeeds();
    assert_eq!(run.stdout, "detached\non\noff\n");
    assert_eq!(place.rows(KERNELS), ["a,3", "node,3"]);
    assert_eq!((by_window(&place, "a"), place.count("api_calls")), (vec![1, 2], 4));
    place.lost_nothing();
}

#[test]
fn ctl_start_returns_only_once_cupti_is_tracing() {
    let place = Place::new();
    let script = "wait=paused state kernel=a wait=on kernel=late until-off";
    let mut running = Running::start(&mut record(&place, "--start-paused", script));
    running.line();
    ctl(&place, "start").succeeds();
    running.go_on();
    assert_eq!([running.line(), running.line()], ["on", "on"]);
    ctl(&place, "stop").succeeds();
    running.finish().succeeds();
    assert_eq!(place.rows(KERNELS), ["a,1"]);
}

#[test]
fn cuda_profiler_calls_are_obeyed_on_request() {
    let script = "kernel=a profile=1 kernel=b profile=0 kernel=c profile=1 kernel=b";
    for (flags, kernels) in [("--capture-api", &["b,2"][..]), ("", &["a,1", "b,2", "c,1"])] {
        let place = Place::new();
        ran(&mut record(&place, flags, script)).succeeds();
        assert_eq!(place.rows(KERNELS), kernels);
        place.lost_nothing();
    }
}

#[test]
fn at_graph_level_a_graphs_launch_is_one_kernel() {
    let place = Place::new();
    ran(&mut record(&place, "--graph-level", "push=step graph graph kernel=a pop")).succeeds();
    assert_eq!(
        place.rows(
            "SELECT name, graph, graph_node, grid_x, end_ns - start_ns, range_id FROM kernels"
        ),
        ["(graph 2),2,,,27,1", "(graph 2),2,,,27,1", "a,,,,9,1"]
    );
}

#[test]
fn a_kernel_that_began_long_before_its_launch_is_lost_rather_than_believed() {
    let place = Place::new();
    ran(&mut record(&place, "", "kernel=a kernel=stale kernel=a"))
        .succeeds()
        .says(&["impossible times"]);
    assert_eq!((place.rows(KERNELS), place.lost("kernels")), (vec!["a,2".into()], 1));
}

const STALL: &str =
    "push=step kernel=a kernel=a stuck=b stuck=c stream=8 kernel=d wait=stalled finish";

#[test]
fn a_stall_is_looked_into_and_nothing_is_lost_if_it_ends() {
    let place = Place::new();
    let mut running = Running::start(&mut record(&place, "", STALL));
    running.line();
    eventually(|| place.rows(UNFINISHED) == ["7,b,unknown,1", "7,c,unknown,1", "8,d,unknown,1"]);
    eventually(|| place.rows(KERNELS) == ["a,2"]);
    assert_eq!(place.count("unfinished WHERE range_names = 'step'"), 3);
    running.finish().succeeds();
    assert_eq!(place.rows(KERNELS), ["a,2", "b,1", "c,1", "d,1"]);
    assert_eq!((place.count("api_calls"), place.count("unfinished")), (5, 0));
    place.lost_nothing();
}

#[test]
fn a_hang_gets_the_finished_work_of_other_streams_out_of_cupti() {
    let place = Place::new();
    let mut running = Running::start(&mut record(&place, "--hang-after 1s", STALL));
    running.line();
    let copy = snapshot(&place, "hang-0-1");
    kill(running);
    assert_eq!(copy.rows(KERNELS), ["a,2", "d,1"]);
    assert_eq!(copy.rows(UNFINISHED), ["7,b,pending,1", "7,c,pending,1"]);
    assert_eq!(copy.lost("kernels"), 2);
}
