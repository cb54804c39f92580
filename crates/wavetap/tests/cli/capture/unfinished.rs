use super::{KERNELS, UNFINISHED, kill, record, waiting};
use crate::support::{Place, eventually, ran};

#[test]
fn after_a_hang_and_a_kill_each_queue_shows_what_finished_and_what_did_not() {
    let place = Place::new();
    let script =
        "opencl queue=1 tock=2 finish hold tock=1 queue=0 tick=4 spin tick=3 wait=launched";
    let running = waiting(&place, "", script);
    eventually(|| {
        place.rows(UNFINISHED) == ["1,spin,running,1", "1,tick,queued,3", "2,tock,queued,1"]
    });
    kill(running);
    assert_eq!(
        place.rows("SELECT queue, name, count(*) FROM kernels GROUP BY 1, 2"),
        ["1,tick,4", "2,tock,2"]
    );
    let calls = "unfinished u JOIN api_calls a USING (process, correlation_id, tid)";
    assert_eq!(
        place.count(&format!("{calls} WHERE launched_ns = a.start_ns AND device IS NOT NULL")),
        5
    );
    place.wavetap(&["summary", "rec"]).succeeds().prints(&["spin"]);
}

#[test]
fn a_kernel_that_faults_at_once_is_named() {
    let place = Place::new();
    let run = ran(&mut record(&place, "", "opencl tick=4 finish hold fault tock=2 release finish"));
    assert!(!run.status.success());
    assert_eq!(place.rows(KERNELS), ["tick,4"]);
    assert_eq!(place.rows("SELECT queue, name FROM unfinished"), ["1,spin", "1,tock", "1,tock"]);
    assert_eq!(place.lost("kernels"), 3);
}

#[test]
fn slow_work_is_listed_only_until_it_finishes() {
    let place = Place::new();
    let running = waiting(&place, "", "opencl hold tick=3 wait=held release finish");
    eventually(|| place.count("unfinished") == 3);
    running.finish().succeeds();
    assert_eq!(
        (place.count("unfinished"), place.count("kernels"), place.count("notes")),
        (0, 3, 0)
    );
}

#[test]
fn failed_work_is_told_from_stuck_work() {
    // PoCL aborts when an event fails, traced or not.
    let place = Place::new();
    std::fs::write(place.path("oclgrind.icd"), "/usr/lib/oclgrind/liboclgrind-rt-icd.so").unwrap();
    ran(record(&place, "", "opencl gated release=-5 finish").env("OCL_ICD_VENDORS", place.path(""))).succeeds();
    assert_eq!(
        (place.rows(UNFINISHED), place.lost("kernels")),
        (vec!["1,tick,failed,1".into()], 1)
    );
}

#[test]
fn work_outside_every_window_is_neither_unfinished_nor_lost() {
    let place = Place::new();
    ran(&mut record(
        &place,
        "--capture-range step",
        "opencl hold push=step tick=2 pop tock=3 abort",
    ));
    assert_eq!(place.rows("SELECT name, count(*) FROM unfinished GROUP BY 1"), ["tick,2"]);
    assert_eq!(place.lost("kernels"), 2);
}

#[test]
fn a_light_recording_names_what_is_stuck() {
    let place = Place::new();
    let running =
        waiting(&place, "--light --hang-after 1min", "opencl tick=400 spin tick=3 wait=launched");
    eventually(|| place.rows(UNFINISHED) == ["1,spin,running,1", "1,tick,queued,3"]);
    kill(running);
}
