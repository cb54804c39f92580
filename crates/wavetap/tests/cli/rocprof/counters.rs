//! Counters: the processor's on PoCL, and AMD's through a stand-in for rocprofv3.

use std::os::unix::fs::symlink;
use std::{env, fs};

use super::{alternating, distinct, launches, mixed, only, rocprof, write};
use crate::counters::amd_definitions::install;
use crate::export::{column, files, lines};
use crate::support::{Place, WAVETAP, ran, repository};

fn values(place: &Place, file: &str, heading: &str) -> Vec<f64> {
    column(place, file, heading).iter().map(|cell| cell.parse().unwrap()).collect()
}

fn recorded(place: &Place, condition: &str) -> Vec<f64> {
    let rows =
        place.rows(&format!("SELECT value FROM counters c JOIN kernels USING (dispatch_id) WHERE {condition} ORDER BY start_ns"));
    rows.iter().map(|cell| cell.parse().unwrap()).collect()
}

#[test]
fn pmc_counts_the_chosen_launches_and_the_trace_keeps_every_kernel() {
    let place = Place::new();
    alternating(
        &place,
        "--pmc task-clock --kernel-trace --kernel-include-regex tick --kernel-iteration-range [2-3] -o run --",
    );
    assert_eq!(column(&place, "run_kernel_trace.csv", "Dispatch_Id").len(), 6);
    assert_eq!(launches(&place, "run_counter_collection.csv", "Dispatch_Id"), [2, 4]);
    let counted = values(&place, "run_counter_collection.csv", "Counter_Value");
    assert!(counted == recorded(&place, "true") && counted.iter().all(|&ns| ns > 0.0));
    ran(&mut rocprof(&place, "-L", &[])).succeeds().prints(&["task-clock", "page-faults"]);
}

#[test]
fn each_pmc_line_has_its_own_run_and_folder_or_its_own_columns() {
    let place = Place::new();
    write(
        &place,
        "in.txt",
        "pmc: task-clock page-faults\n\npmc: task-clock\ngpu:\nrange:\nkernel:\n",
    );
    mixed(&place, "-i in.txt -d out -o run --recording rec --").says(&["run 2 of 2"]);
    let names = [
        "1/run_agent_info",
        "1/run_counter_collection",
        "2/run_agent_info",
        "2/run_counter_collection",
    ];
    assert_eq!(files(&place, "out"), names.map(|name| format!("pmc_{name}.csv")));
    assert_eq!(
        distinct(&place, "out/pmc_1/run_counter_collection.csv", "Counter_Name"),
        ["page-faults", "task-clock"]
    );
    assert_eq!(
        values(&place, "out/pmc_2/run_counter_collection.csv", "Counter_Value"),
        recorded(&place, "pass = 1")
    );

    let place = Place::new();
    write(&place, "in.txt", "pmc: task-clock\npmc: page-faults\nkernel: tock\nrange: 2:");
    alternating(&place, "-i in.txt");
    assert!(lines(&place, "in.csv", "")[0].ends_with(r#""obj","task-clock","page-faults""#));
    assert_eq!(launches(&place, "in.csv", "Index"), [3, 5]);
    for name in ["task-clock", "page-faults"] {
        assert_eq!(
            values(&place, "in.csv", name),
            recorded(&place, &format!("c.name = '{name}'"))[1..]
        );
    }
}

#[test]
fn each_job_has_its_own_filters_and_files() {
    let place = Place::new();
    let jobs = "jobs:
  - pmc: [task-clock]
    kernel_include_regex: tick
    kernel_exclude_regex: ''
    kernel_iteration_range: '[1, [3-4]]'
    kernel_trace: true
  - pmc:
      - page-faults
    kernel_include_regex: tock
    output_file: second
  - hip_trace: true
    output_directory: calls
";
    write(&place, "jobs.yaml", jobs);
    alternating(&place, "-i jobs.yaml --");
    let first = only(&place, "_kernel_trace.csv");
    assert!(
        first.starts_with("pass_1/")
            && only(&place, "_hip_api_trace.csv").starts_with("calls/pass_3/")
    );
    assert_eq!(launches(&place, &first, "Dispatch_Id"), [0, 1, 2, 3, 4, 5]);
    for (file, ids, name) in [
        (&*first.replace("kernel_trace", "counter_collection"), &[0, 4][..], "task-clock"),
        ("pass_2/second_counter_collection.csv", &[1, 3, 5], "page-faults"),
    ] {
        assert_eq!(launches(&place, file, "Dispatch_Id"), ids);
        assert_eq!(distinct(&place, file, "Counter_Name"), [name]);
    }
}

#[test]
fn amds_counters_are_read_through_the_rocprofv3_that_a_link_to_wavetap_hides() {
    let place = Place::new();
    let real = repository("tests/stand-ins/rocprofv3.py");
    for (folder, tool) in [("first", WAVETAP.as_ref()), ("second", real.as_path())] {
        fs::create_dir(place.path(folder)).unwrap();
        symlink(tool, place.path(folder).join("rocprofv3")).unwrap();
    }
    let path =
        format!("{0}first:{0}second:{1}", place.path("").display(), env::var("PATH").unwrap());
    write(&place, "in.txt", "pmc: SQ_WAVES GRBM_COUNT\npmc: GRBM_COUNT TCC_HIT_sum\nrange: 1:");
    for flags in ["", "--tool-version 3 -o run"] {
        let command = ["sh", "-c", "echo launch a 5; echo launch b 6; echo launch a 7"];
        let mut counted =
            rocprof(&place, &format!("--architecture gfx942 -i in.txt {flags}"), &command);
        assert!(!ran(counted.env("PATH", &path)).succeeds().stderr.contains("had no effect"));
    }
    assert_eq!(column(&place, "in.csv", "Index"), ["1", "2"]);
    for name in ["SQ_WAVES", "GRBM_COUNT", "TCC_HIT_sum"] {
        assert_eq!(column(&place, "in.csv", name), ["6", "7"]);
    }
    let second = "pmc_2/run_counter_collection.csv";
    assert_eq!(distinct(&place, second, "Counter_Name"), ["GRBM_COUNT", "TCC_HIT_sum"]);
    assert_eq!(values(&place, second, "Counter_Value"), [6.0, 6.0, 7.0, 7.0]);
}

#[test]
fn pmc_takes_derived_counters_channels_and_devices_in_one_run_as_rocprofv3_does() {
    let place = Place::new();
    let flags = "--architecture gfx942 -o run --pmc FETCH_SIZE VALUBusy TCC_EA0_RDREQ[1] \
                 TA_TA_BUSY:device=0 SQ_WAVES:device=1 --";
    let mut command = rocprof(&place, flags, &["sh", "-c", "echo launch a 8 0; echo launch b 4 1"]);
    ran(install(&place, &mut command, "1.0.0", "gfx942")).succeeds().says(&["in 1 pass"]);
    let rows = ["Kernel_Name", "Counter_Name", "Counter_Value"]
        .map(|heading| column(&place, "run_counter_collection.csv", heading));
    let row = |at: usize| {
        format!("{} {} {}", rows[0][at], rows[1][at], rows[2][at].parse::<f64>().unwrap())
    };
    let mut rows = Vec::from_iter((0..rows[0].len()).map(row));
    rows.sort();
    let on_first = ["a FETCH_SIZE 8", "a TA_TA_BUSY 8", "a TCC_EA0_RDREQ[1] 2", "a VALUBusy 8"];
    let on_second = ["b FETCH_SIZE 4", "b SQ_WAVES 4", "b TCC_EA0_RDREQ[1] 1", "b VALUBusy 4"];
    assert_eq!(rows, [on_first, on_second].concat());
}

#[test]
fn beside_a_processors_own_graphics_the_cards_counters_are_meant() {
    let place = Place::new();
    for (node, (version, simds)) in [(0, 0), (110_000, 192), (110_003, 24)].iter().enumerate() {
        let folder = place.path(&format!("sys/class/kfd/kfd/topology/nodes/{node}"));
        fs::create_dir_all(&folder).unwrap();
        let properties = format!("simd_count {simds}\ngfx_target_version {version}\n");
        fs::write(folder.join("properties"), properties).unwrap();
    }
    let run = |flags, program| {
        let mut command = rocprof(&place, flags, program);
        command.env("WAVETAP_HOST_ROOT", place.path(""));
        ran(install(&place, &mut command, "1.0.0", "gfx1100")).succeeds()
    };
    run("-L", &[]).prints(&["GL2C_HIT", "L2CacheHit"]).says(&["the largest, a gfx1100"]);
    run("-o run --pmc L2CacheHit --", &["echo", "launch", "a", "75"]);
    assert_eq!(values(&place, "run_counter_collection.csv", "Counter_Value"), [75.0]);
}
