//! On AMD's real runtime, over the stand-in driver.

use super::{CAUSES, by_window, kill, words};
use crate::rocm::Rocm;
use crate::support::{Place, Running, eventually, ran};

#[each_rocm]
fn a_roctx_range_captures_exactly_its_kernels(rocm: Rocm) {
    let place = Place::new();
    ran(&mut rocm.record(
        &place,
        &words("--capture-range step --iterations 2,4-5"),
        &["steps", "6"],
    ))
    .succeeds();
    assert_eq!(by_window(&place, "tick"), [2, 4, 5]);
    assert_eq!(place.rows("SELECT DISTINCT grid_x FROM kernels"), ["2"]);
    place.lost_nothing();
}

#[each_rocm]
fn hip_profiler_calls_are_obeyed_on_request(rocm: Rocm) {
    for (flags, kernels, causes) in [("--capture-api", 5, &["program,program"][..]), ("", 11, &[])]
    {
        let place = Place::new();
        ran(&mut rocm.record(&place, &words(flags), &["profiled", "5"])).succeeds();
        assert_eq!(place.count("kernels"), kernels);
        assert_eq!(place.rows(CAUSES), causes);
        place.lost_nothing();
    }
}

#[each_rocm]
fn a_hung_stream_is_told_by_its_earlier_work(rocm: Rocm) {
    let place = Place::new();
    let mut running = Running::start(&mut rocm.record(&place, &[], &["stream-hangs", "4"]));
    running.line();
    eventually(|| (place.count("kernels"), place.count("unfinished")) == (8, 3));
    kill(running);
    let queue = &place.rows("SELECT queue FROM kernels ORDER BY correlation_id DESC")[0];
    assert_eq!(place.rows(super::UNFINISHED), [format!("{queue},tick,unknown,3")]);
}
