//! XLA's, rocprof's, rpd's and `nsys stats`' files, and those that are refused by name.

use std::os::unix::fs::PermissionsExt;

use super::{import, import_text, imported, place_with, shell, small_input, write, write_database};
use crate::support::{Place, ran, repository, sample};

const TOTALS: &str = "SELECT count(*), sum(duration_ns), (SELECT count(*) FROM copies), (SELECT count(*) FROM api_calls),
    (SELECT count(*) FROM ranges), (SELECT count(*) FROM processes), (SELECT count(*) FROM devices) FROM kernels";
const IN_RANGES: &str = "SELECT kernel, name FROM kernel_ranges";

#[test]
fn one_run_reads_alike_from_rocprofs_database_rpd_and_nsys_stats() {
    for name in ["rocprof.sql", "rpd.sql", "nsys_stats"] {
        let place = imported(name);
        assert_eq!(place.numbers(TOTALS), [2, 3000, 1, 3, 1, 1, 1], "{name}");
        assert_eq!(place.rows(IN_RANGES), ["scale,step"], "{name}");
        assert_eq!(place.rows("SELECT kind, duration_ns FROM copies"), ["device_to_host,500"]);
    }
    assert_eq!(imported("rocprof.sql").rows("SELECT k.name, c.name, c.value = 4 * k.duration_ns / 1000 FROM kernels k JOIN counters c USING (process, dispatch_id)"), ["scale,SQ_WAVES,1", "sum,SQ_WAVES,1"]);
    assert_eq!(imported("rpd.sql").rows("SELECT bytes FROM copies"), ["4096"]);
    // 0.004 MB is anything from 3,500 bytes to 4,500.
    assert_eq!(imported("nsys_stats").rows("SELECT bytes, host_memory FROM copies"), [",pageable"]);
}

#[test]
fn device_work_in_other_tools_json_is_not_taken_for_ranges() {
    for (name, totals) in [
        ("rocprof.json", [1, 5280, 1, 2, 0, 1, 1]),
        ("rpd.json", [2, 3000, 1, 3, 1, 1, 1]),
        ("xla.json", [2, 60_000, 1, 0, 1, 1, 1]),
        ("xla.xplane.pb", [3, 12_000, 0, 3, 0, 1, 1]),
    ] {
        let place = place_with(name);
        import(&place, &["input"]).succeeds();
        assert_eq!(place.numbers(TOTALS), totals, "{name}");
    }
    let place = place_with("xla.json");
    import(&place, &["input"]).succeeds();
    assert_eq!(
        place.rows("SELECT kind, bytes, host_memory FROM copies"),
        ["host_to_device,4096,pageable"]
    );
    assert_eq!(
        place.rows("SELECT DISTINCT queue, grid_x, block_x, registers FROM kernels"),
        ["13,8,128,16"]
    );
}

#[test]
fn xlas_work_is_read_whatever_its_line_is_called() {
    let place = place_with("xla.json");
    let trace = std::fs::read_to_string(place.path("input")).unwrap();
    std::fs::write(place.path("input"), trace.replace("Stream #13", "Queue 13")).unwrap();
    import(&place, &["input"]).succeeds();
    assert_eq!(place.numbers(TOTALS), [2, 60_000, 1, 0, 1, 1, 1]);
}

#[test]
fn other_accelerators_work_is_read_and_a_trace_with_none_says_so() {
    let event = |category, pid| {
        format!(
            r#"{{"ph":"X","cat":"{category}","name":"e","pid":{pid},"tid":1,"ts":5,"dur":2,"args":{{"correlation":1,"Task Type":"AI_CORE"}}}}"#
        )
    };
    let ascend = r#"{"ph":"M","name":"process_name","pid":9,"args":{"name":"Ascend Hardware"}}"#;
    let place = Place::new();
    for events in [
        [event("mtia_runtime", 3), event("mtia_ccp_events", 0)],
        [event("mlu_runtime", 3), event("mlu_kernel", 0)],
        [ascend.into(), event("", 9)],
    ] {
        import_text(&place, format!("[{}]", events.join(","))).succeeds();
        assert_eq!([place.count("kernels"), place.count("ranges")], [1, 0]);
    }
    import_text(&place, format!("[{}]", event("abacus", 0)))
        .succeeds()
        .says(&["no kernel or copy was recognised"]);
}

#[needs(samples)]
#[test]
fn xlas_two_files_of_a_real_run_agree_and_count_once() {
    let place = Place::new();
    let rows = ["xla/h100_mlp.trace.json.gz", "xla/h100_mlp.xplane.pb", "xla"].map(|name| {
        import(&place, &[&sample(name)]).succeeds();
        assert_eq!(place.numbers("SELECT count(*), (SELECT count(*) FROM copies WHERE kind = 'fill') FROM kernels"), [115, 55]);
        assert!(place.numbers("SELECT sum(duration_ns) FROM kernels")[0].abs_diff(25_524_050) < 115);
        place.rows("SELECT k.name, grid_x, registers, c.name FROM kernels k JOIN api_calls c USING (correlation_id) ORDER BY k.start_ns")
    });
    assert!(rows[0].len() == 115 && rows.iter().all(|own| *own == rows[0]));
}

#[test]
fn rocprofv3s_allocations_and_scratch_are_read() {
    let place = Place::new();
    write(
        &place,
        "run/1_memory_allocation_trace.csv",
        "Kind,Operation,Agent_Id,Allocation_Size,Address,Correlation_Id,Start_Timestamp,End_Timestamp\n\
        M,MEMORY_ALLOCATION_ALLOCATE,Agent 0,1024,0x7f00,11,100,150\nM,ROCPROFILER_MEMORY_ALLOCATION_FREE,Agent 0,0,0x7f00,12,200,250\n",
    );
    write(
        &place,
        "run/1_scratch_memory_trace.csv",
        "Kind,Operation,Agent_Id,Queue_Id,Thread_Id,Alloc_Flags,Start_Timestamp,End_Timestamp\n\
        S,SCRATCH_MEMORY_ALLOC,Agent 4,1,113,0,300,390\n",
    );
    import(&place, &["run"]).succeeds();
    assert_eq!(
        place.rows("SELECT operation, address, bytes, tid, duration_ns FROM allocations"),
        ["allocate,32512,1024,,50", "free,32512,,,50", "scratch_alloc,,,113,90"]
    );
}

#[test]
fn nvprofs_database_is_refused_with_a_conversion_that_works() {
    let place = Place::new();
    write_database(&place, "old.nvvp", "CREATE TABLE CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL(start, end, deviceId, streamId, gridX, gridY, gridZ, blockX, blockY, blockZ, correlationId, name);
        CREATE TABLE StringTable(_id_, value); INSERT INTO StringTable VALUES (1, '_Z5scalePf');
        INSERT INTO CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL VALUES (1000, 3000, 0, 7, 4, 1, 1, 64, 1, 1, 1, 1);");
    let refusal = import(&place, &["old.nvvp"]).fails(&["nvprof's database"]).stderr;
    shell(&place, &refusal[refusal.find("sqlite3 ").unwrap()..].replace("FILE", "old.nvvp"));
    import(&place, &["kernels.csv"]).succeeds();
    assert_eq!(
        place.rows("SELECT name, duration_ns, grid_x FROM kernels"),
        ["scale(float*),2000,4"]
    );
    import_text(&place, r#"[{"children": [], "frame": {"name": "ROOT"}, "metrics": {}}]"#)
        .fails(&["Proton"]);
}

#[test]
fn nsights_reports_are_opened_by_their_own_tools_if_those_are_installed() {
    let place = place_with("nsys.sql");
    write(&place, "a.nsys-rep", "NVIDIA Tegra Profiler Report 2025");
    write(&place, "a.ncu-rep", "NVR\0");
    write(&place, "raw.csv", small_input("ncu_raw.csv"));
    let summary = |report| {
        ran(place
            .command(repository(crate::support::WAVETAP))
            .args(["summary", report])
            .env("PATH", place.path("bin")))
    };
    summary("a.nsys-rep").fails(&["`nsys` is not on PATH", "nsys export --type sqlite"]);
    let install = |tool, script| {
        write(&place, &format!("bin/{tool}"), format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(
            place.path(&format!("bin/{tool}")),
            PermissionsExt::from_mode(0o755),
        )
        .unwrap();
    };
    install("nsys", "echo The report is of a later version; exit 1");
    summary("a.nsys-rep").fails(&["of a later version"]);
    install("nsys", "/bin/cp input \"$5\"");
    install("ncu", "/bin/cat raw.csv");
    for report in ["a.nsys-rep", "a.ncu-rep"] {
        summary(report).succeeds().prints(&["2 kernels"]);
    }
}
