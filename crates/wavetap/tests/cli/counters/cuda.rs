//! The real CUPTI plans, and a stand-in plays the GPU. `tests/gpu/run.py` does the like on a real one.

use std::process::Command;

use crate::support::{Place, build, build_on_cupti, ran, real_cupti, repository};

const BLOCKS: &str = "sm__ctas_launched.sum";

fn count(place: &Place, flags: &[&str], mode: &[&str]) -> Command {
    let flags = [&["--architecture", "sm_90", "--counters", BLOCKS], flags].concat();
    let program = build("counted_cuda", "counted_cuda", &[]);
    let mut command = place.record(&flags, &[&[program.as_str()], mode].concat());
    let stand_in = build_on_cupti("stand-ins/range_profiler", "counting/libcupti.so.13", &[]);
    command.env("OWN_CUPTI", stand_in).env("WAVETAP_CUPTI", real_cupti());
    command.env("CAPTURE", repository("tests/fixtures/captures/cupti-13.0.txt"));
    command.env("WAVETAP_CLOCK", "monotonic");
    command
}

/// How many dispatches have a value, and how many of those have their own.
fn values(place: &Place) -> Vec<i64> {
    place.numbers(&format!(
        "SELECT count(value), coalesce(sum(value = grid_x), 0) FROM counters c \
         JOIN kernels USING (process, dispatch_id) WHERE c.name = '{BLOCKS}'"
    ))
}

#[track_caller]
fn lost_only_the_graph(place: &Place) {
    assert_eq!(place.rows("SELECT kind, reason LIKE '%node by node%' FROM losses"), ["kernels,1"]);
}

#[test]
fn every_launch_gets_its_own_values_even_if_the_program_is_killed() {
    for mode in ["varied", "killed"] {
        let place = Place::new();
        ran(&mut count(&place, &[], &[mode, "150"]))
            .says(&["so they can be neither counted nor traced"]);
        assert_eq!(values(&place), [150, 150]);
        assert_eq!(
            place.rows("SELECT name, timing, count(*) FROM kernels GROUP BY 1, 2"),
            ["add,counted,150", "ncclDevKernel,serialized,15"]
        );
        lost_only_the_graph(&place);
    }
}

#[test]
fn a_replayed_kernel_is_one_dispatch_timed_by_its_counter() {
    let place = Place::new();
    ran(count(&place, &["--replay", "--counters", "stalls"], &["varied", "150"]).env("PASSES", "4"))
        .succeeds()
        .says(&["passes by replay"]);
    assert_eq!(values(&place), [150, 150]);
    let placed = "kernels k JOIN api_calls a USING (process, correlation_id) \
                  WHERE timing = 'counted' AND k.start_ns = a.start_ns AND k.end_ns - k.start_ns = 1000 * grid_x";
    assert_eq!((place.count(placed), place.count("kernels")), (150, 165));
    lost_only_the_graph(&place);
}

#[test]
fn reruns_join_as_they_do_on_a_processor() {
    let place = Place::new();
    ran(&mut count(&place, &["--counters", "stalls"], &["varied", "20"])).succeeds();
    let all = "counters JOIN kernels USING (process, dispatch_id)";
    assert!(place.count(&format!("{all} WHERE pass > 0")) >= 20);
    assert_eq!(place.count(&format!("{all} WHERE value IS NOT grid_x")), 0);
}

#[test]
fn a_range_that_no_launch_explains_nulls_its_batch() {
    let place = Place::new();
    ran(&mut count(&place, &[], &["surprised", "3"])).says(&["a different number of kernels"]);
    assert_eq!((values(&place), place.count("unmatched")), (vec![0, 0], 3));
}

#[test]
fn what_stops_counting_is_named_and_tracing_goes_on() {
    for (variable, phrase) in [
        ("DENY", "NVreg_RestrictProfilingToAdminUsers"),
        ("PASSES", "needs 2 passes"),
        ("MUTE", "gave no values"),
    ] {
        let place = Place::new();
        ran(count(&place, &[], &["varied", "10"]).env(variable, "2"))
            .succeeds()
            .says(&["traced but not counted", phrase]);
        assert_eq!((values(&place), place.count("kernels")), (vec![0, 0], 11));
        lost_only_the_graph(&place);
    }
}

#[test]
fn zeroes_are_questioned_only_in_a_pass_whose_counters_any_kernel_moves() {
    let place = Place::new();
    let flags = ["--counters", "diagnosis,roofline"];
    ran(count(&place, &flags, &["varied", "3"]).env("ZERO", "_op_")).succeeds();
    assert!(place.count("(SELECT 1 FROM counters GROUP BY pass HAVING max(value) = 0)") > 0);
    assert_eq!(place.count("notes WHERE text LIKE '%read 0%'"), 0);

    let place = Place::new();
    ran(count(&place, &[], &["varied", "3"]).env("ZERO", "__"))
        .succeeds()
        .says(&["Every counter read 0", "dcgmi"]);
}

#[test]
fn a_launch_function_that_is_newer_than_the_driver_does_not_stop_counting() {
    const CU_STREAM_END_CAPTURE: &str = "497";
    let place = Place::new();
    ran(count(&place, &[], &["varied", "3"]).env("NEWER_THAN_DRIVER", CU_STREAM_END_CAPTURE))
        .succeeds();
    assert_eq!(values(&place), [3, 3]);
}
