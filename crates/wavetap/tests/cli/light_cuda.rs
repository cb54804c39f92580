//! `record --light` on CUDA, over a stand-in driver with two GPUs, which gives all work a known length.
//! `tests/gpu/light.py` runs it on a real GPU.

use std::path::Path;
use std::process::Command;

use crate::light::last_waits;
use crate::support::{Place, Running, build, eventually, ran};

/// A sample can be a little long if the program's thread is kept waiting as it launches.
const LENGTHS: &str = "SELECT device, name, count(*), \
    CAST(round(median(duration_ns) FILTER (WHERE timing = 'sampled') / 100) AS INT) * 100 FROM kernels GROUP BY 1, 2 ORDER BY 1, 2";

fn command(place: &Place, flags: &[&str], mode: &str, rounds: &str) -> Command {
    let driver = build(
        "stand-ins/cuda_driver",
        "driver/libcuda.so.1",
        &["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"],
    );
    let program = build("two_gpus_cuda", "two_gpus_cuda", &[&driver]);
    let mut command = place.record(&[&["--light"], flags].concat(), &[&program, mode, rounds]);
    command.env("LD_LIBRARY_PATH", Path::new(&driver).parent().unwrap());
    command
}

fn record(mode: &str, rounds: &str) -> Place {
    let place = Place::new();
    ran(&mut command(&place, &["--sample-every", "4"], mode, rounds)).succeeds();
    place.lost_nothing();
    place
}

#[test]
fn each_gpu_has_its_own_launches_and_its_own_calibration() {
    for mode in ["turns", "others-streams", "threads", "looked-up", "reset"] {
        let place = record(mode, "400");
        assert_eq!(place.rows(LENGTHS), ["0,short,400,20000", "1,short,400,40000"], "{mode}");
        assert_eq!(
            place.rows("SELECT device, name FROM devices ORDER BY 1"),
            ["0,Stand-in GPU 0", "1,Stand-in GPU 1"]
        );
    }
}

#[test]
fn a_gpu_is_timed_again_after_its_reset() {
    let timed_queues = "SELECT count(DISTINCT queue) FROM kernels WHERE timing = 'sampled' GROUP BY device ORDER BY device";
    assert_eq!(record("reset", "400").numbers(timed_queues), [1, 2]);
}

#[test]
fn copies_between_gpus_are_peer_copies() {
    let copies = "SELECT device, kind, bytes, count(*), count(weight) > 0 FROM copies GROUP BY 1, 2, 3 ORDER BY 1";
    assert_eq!(
        record("exchange", "200").rows(copies),
        ["0,peer_to_peer,50000,200,1", "1,peer_to_peer,50000,200,1"]
    );
}

#[test]
fn waits_are_recorded_with_their_queues_and_events() {
    let place = record("waits", "50");
    assert_eq!(
        last_waits(&place, 5),
        [
            "event_recorded,0,short,1",
            "queue_for_event,1,short,1",
            "host_for_event,,,1",
            "host_for_queue,1,short,",
            "host_for_device,0,,"
        ]
    );
    assert_eq!(place.count("waits"), 5 * 50);
    let kinds = "SELECT DISTINCT device, kind, name FROM queues LEFT JOIN kernels USING (device, queue) ORDER BY 1";
    assert_eq!(place.rows(kinds), ["0,default,", "1,blocking,short"]);
}

#[test]
fn a_flight_recorder_keeps_the_kinds_of_queues_when_it_discards_their_first_work() {
    let place = Place::new();
    ran(&mut command(&place, &["--keep-last", "1s"], "waits", "3000")).succeeds();
    assert!((1..5 * 3000).contains(&place.count("waits")));
    assert_eq!(place.rows("SELECT DISTINCT kind FROM queues ORDER BY 1"), ["blocking", "default"]);
}

#[test]
fn each_gpus_graph_has_a_twin() {
    assert_eq!(
        record("graphs", "200").rows(LENGTHS),
        ["0,long,200,50000", "0,short,200,20000", "1,long,200,100000", "1,short,200,40000"]
    );
}

#[test]
fn a_graph_across_gpus_is_timed_whole_and_its_kernels_are_counted_where_they_ran() {
    let place = record("spanning-graph", "200");
    assert_eq!(place.rows(LENGTHS), ["0,short,200,", "1,long,200,"]);
    assert_eq!(place.count("graph_launches WHERE end_ns - start_ns > 119000"), 200);
    place.wavetap(&["summary", "rec"]).succeeds().prints(&["its kernels run in several contexts"]);
}

#[test]
fn a_launch_that_blocks_behind_its_gate_is_freed_and_given_no_time() {
    assert_eq!(record("blocked", "10").rows(LENGTHS), ["0,blocking,10,", "1,blocking,10,"]);
}

#[test]
fn a_hang_is_put_down_to_its_own_gpu() {
    let place = Place::new();
    let running = Running::start(&mut command(&place, &["--hang-after", "1s"], "hang", "50"));
    eventually(|| place.path("rec/snapshots/hang-0-1").exists());
    running.finish().succeeds();
    assert_eq!(
        place.rows("SELECT device, name FROM unfinished ORDER BY launched_ns LIMIT 1"),
        ["1,stuck"]
    );
}
