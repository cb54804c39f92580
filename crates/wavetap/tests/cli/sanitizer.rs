//! `record --memory` on CUDA, over a stand-in for the Sanitizer library and a module that nvcc built.
//! `tests/gpu/memory.py` runs the device code itself.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Place, build, ran, repository};

fn inspect(place: &Place, flags: &[&str], mode: &[&str]) -> Command {
    let driver = build(
        "stand-ins/sanitizer",
        "sanitizer/libcuda.so.1",
        &["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"],
    );
    let program = build("inspected_cuda", "inspected_cuda", &[&driver]);
    let mut command =
        place.record(&[&["--memory"], flags].concat(), &[&[program.as_str()], mode].concat());
    command
        .env("LD_LIBRARY_PATH", Path::new(&driver).parent().unwrap())
        .env("WAVETAP_SANITIZER", &driver);
    command.env("MODULE", repository("tests/fixtures/captures/module.cubin"));
    command
}

/// How many dispatches have findings, and how many of those have their own.
fn findings(place: &Place) -> Vec<i64> {
    place.numbers(
        "SELECT count(*), coalesce(sum(requests = grid_x), 0) FROM memory_sites \
         JOIN kernels USING (process, dispatch_id) WHERE kind = 'load'",
    )
}

fn coverage(place: &Place) -> Vec<String> {
    place.rows("SELECT kernel, coverage, count(*) FROM memory_dispatches GROUP BY 1, 2")
}

#[test]
fn sites_are_at_the_users_own_lines() {
    let place = Place::new();
    ran(&mut inspect(&place, &["--launches", "5"], &["plain", "5"]))
        .succeeds()
        .says(&["wavetap memory"]);
    // The atomic is inlined from one of CUDA's headers, and the load is in a function of its own.
    assert_eq!(
        place.rows(
            "SELECT dispatch_id, file, line, instruction_offset, space, kind, requests, needed, used, lanes, \
             access_bytes, json_array_length(example) FROM memory_sites ORDER BY line"
        ),
        [
            "5,/tmp/module/module.cu,5,64,global,load,5,20,160,160,4,32",
            "5,/tmp/module/module.cu,10,176,global,atomic,5,20,20,160,4,32"
        ]
    );
    assert_eq!(
        place.rows(
            "SELECT allocation, allocation_bytes, start, bytes, loads, stores FROM memory_pages"
        ),
        ["1,1048576,4096,512,5,5"]
    );
    assert_eq!(
        place.rows("SELECT DISTINCT d.name, architecture, timing FROM kernels JOIN devices d USING (device)"),
        ["Stand-in GPU,sm_90,untimed"]
    );
    assert_eq!(
        place.rows("SELECT function_name FROM memory_sites ORDER BY line"),
        ["fetch", "gather"]
    );
    place.lost_nothing();
}

#[test]
fn only_the_first_launches_are_slowed_by_default() {
    let place = Place::new();
    let slowed = ran(&mut inspect(&place, &[], &["plain", "500"])).succeeds().numbers()[0];
    assert_eq!((findings(&place), place.count("kernels"), slowed), (vec![3, 3], 500, 7));
}

#[test]
fn launches_in_flight_on_several_streams_and_threads_keep_their_own_findings() {
    for (launches, chosen) in [("all", 200), ("2,40-49,100,199-", 14)] {
        let place = Place::new();
        ran(&mut inspect(&place, &["--launches", launches], &["threads", "50"])).succeeds();
        assert_eq!(findings(&place), [chosen, chosen]);
        assert_eq!(
            place.numbers(
                "SELECT count(*), count(DISTINCT queue), count(DISTINCT tid) FROM kernels"
            ),
            [200, 8, 4]
        );
        place.lost_nothing();
    }
}

#[test]
fn a_chosen_launch_is_inspected_though_another_threads_launch_loads_its_module() {
    let place = Place::new();
    ran(&mut inspect(&place, &["--launches", "1"], &["overtaken", "1"])).succeeds();
    assert_eq!((coverage(&place), place.count("kernels")), (vec!["gather,full,1".into()], 2));
}

#[test]
fn a_driver_that_cannot_name_a_kernel_in_time_costs_only_its_first_launch() {
    let place = Place::new();
    ran(inspect(&place, &[], &["plain", "20"]).env("FAIL", "name"))
        .succeeds()
        .says(&["patched in time"]);
    assert_eq!(coverage(&place), ["gather,full,2", "gather,none,1"]);
}

#[test]
fn blocks_and_the_address_log_are_limited() {
    let place = Place::new();
    let flags = ["--launches", "9", "--blocks", "2-4", "--address-log", "100"];
    ran(&mut inspect(&place, &flags, &["plain", "9"])).succeeds();
    assert_eq!(place.rows("SELECT DISTINCT requests FROM memory_sites"), ["3"]);
    assert_eq!(place.rows("SELECT first_block, last_block FROM memory_dispatches"), ["2,4"]);
    assert_eq!(
        place
            .rows("SELECT kind, count(*), min(block), max(thread) FROM memory_accesses GROUP BY 1"),
        ["atomic,4,2,3", "load,96,2,31"]
    );
}

#[test]
fn what_cannot_be_seen_is_never_clean() {
    let place = Place::new();
    ran(&mut inspect(&place, &[], &["bulk", "1"])).succeeds().says(&["(TMA) are not covered"]);
    assert_eq!(coverage(&place), ["bulk,partial,1", "gather,full,1", "textured,partial,1"]);

    let place = Place::new();
    ran(&mut inspect(&place, &["--blocks", "2-"], &["plain", "3"]))
        .succeeds()
        .says(&["chose none"]);
    assert_eq!(coverage(&place), ["gather,full,1", "gather,none,2"]);

    let place = Place::new();
    ran(&mut inspect(&place, &[], &["graphs", "2"]))
        .succeeds()
        .says(&["so --memory cannot inspect them"]);
    assert_eq!((findings(&place), place.count("losses")), (vec![3, 3], 1));

    let place = Place::new();
    ran(&mut inspect(&place, &[], &["killed", "2"])).says(&["ended before"]);
    assert_eq!(coverage(&place), ["gather,full,2", "gather,none,1"]);
}

#[test]
fn each_failure_is_named_and_the_program_runs_on() {
    for (failure, covered, phrase) in [
        ("sites", "partial", "sites was full"),
        ("patch", "none", "cannot be patched, since sanitizerPatchModule gave STAND_IN_ERROR (14)"),
        ("allocate", "none", "could not allocate its table"),
        ("copy", "none", "table could not be read"),
        ("kernel", "none", "failed on the device"),
    ] {
        let place = Place::new();
        ran(inspect(&place, &[], &["plain", "9"]).env("FAIL", failure)).succeeds().says(&[phrase]);
        assert_eq!(
            (coverage(&place), place.count("kernels")),
            (vec![format!("gather,{covered},3")], 9)
        );
    }
    let place = Place::new();
    ran(inspect(&place, &[], &["plain", "1"]).env("WAVETAP_SANITIZER", "/missing.so"))
        .succeeds()
        .says(&["/missing.so", "pip install nvidia-cuda-sanitizer-api"]);
}

#[test]
fn a_damaged_module_loses_only_its_lines() {
    let image = fs::read(repository("tests/fixtures/captures/module.cubin")).unwrap();
    let place = Place::new();
    fs::write(place.path("cut.cubin"), &image[..image.len() / 2]).unwrap();
    ran(inspect(&place, &[], &["plain", "1"]).env("MODULE", place.path("cut.cubin")))
        .succeeds()
        .says(&["could not be read"]);
    assert_eq!((findings(&place), place.count("memory_sites WHERE line IS NULL")), (vec![1, 1], 2));
}

#[test]
fn flags_that_cannot_work_are_refused() {
    for (flags, phrase) in [
        (&["--memory", "--counters", "ipc"][..], "cannot share a run"),
        (&["--kernels", "x"], "--memory"),
        (&["--blocks", "1"], "--memory"),
        (&["--memory", "--blocks", "9-2"], "rising span"),
        (&["--memory", "--address-log", "0"], "1..=1000000"),
    ] {
        ran(&mut Place::new().record(flags, &["true"])).fails(&[phrase]);
    }
}

#[test]
fn the_device_code_was_built_from_its_source() {
    let mut check = Command::new("sha256sum");
    check
        .args(["--check", "patches.sha256"])
        .current_dir(repository("crates/wavetap-vendor/src/sanitizer"));
    ran(&mut check).prints(&["patches.cu: OK", "patches.fatbin: OK"]);
}
