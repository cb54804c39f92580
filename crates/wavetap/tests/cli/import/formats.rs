//! One run, as each tool would tell it.

use super::{
    KERNELS, SPANS, import, import_text, imported, place_with, shell, small_input, write_database,
};
use crate::support::Place;

const TRACES: [&str; 6] =
    ["kineto.json", "rocprofv3", "rocprofv3.json", "rocpd.sql", "roctracer.txt", "nsys.sql"];
const TABLES: [&str; 3] = ["rocprof.csv", "ncu_raw.csv", "ncu_details.csv"];

#[test]
fn every_trace_gives_exact_times_and_joins_kernels_to_calls_and_ranges() {
    for name in TRACES {
        let place = imported(name);
        assert_eq!(place.rows(SPANS), KERNELS, "{name}");
        let launches = "SELECT pid, k.tid, queue, c.start_ns, r.name, s.name FROM kernels k
            JOIN processes USING (process) JOIN api_calls c USING (process, correlation_id)
            LEFT JOIN ranges r USING (process, range_id) LEFT JOIN range_stacks s USING (process, stack_id)";
        let expected = ["100,101,3,9007199254740101,step,step", "100,101,3,9007199254741001,,"];
        assert_eq!(place.rows(launches), expected, "{name}");
        let bytes = if name == "rocprofv3" { "" } else { "4096" };
        assert_eq!(
            place.rows("SELECT kind, bytes, end_ns - start_ns, correlation_id, device FROM copies"),
            [format!("device_to_host,{bytes},600,9,0")],
            "{name}"
        );
        assert_eq!(
            ["api_calls", "ranges", "processes", "devices", "losses"]
                .map(|table| place.count(table)),
            [3, 1, 1, 1, 0],
            "{name}"
        );
    }
}

#[test]
fn every_format_gives_shapes_in_blocks_and_keeps_its_ids_gzipped_or_not() {
    for name in TRACES.into_iter().chain(TABLES) {
        let place = place_with(name);
        let id = if ["kineto.json", "roctracer.txt"].contains(&name) { 1 } else { 11 };
        for _ in 0..2 {
            import(&place, &["input"]).succeeds();
            assert_eq!(
                place.rows(
                    "SELECT dispatch_id, end_ns - start_ns, grid_x, block_x, global_x FROM kernels"
                ),
                [format!("{id},1007,4,64,256"), format!("{},499,1,32,32", id + 1)],
                "{name}"
            );
            shell(&place, r#"find input -type f -exec sh -c 'gzip "$0" && mv "$0.gz" "$0"' {} \;"#);
        }
    }
}

#[test]
fn devices_are_described_as_far_as_the_files_do() {
    for (names, device) in [
        (&["kineto.json", "nsys.sql", "ncu_raw.csv"][..], "Test GPU,sm_90,8"),
        (&["rocprofv3", "rocprofv3.json", "rocpd.sql"], "Test GPU,gfx942,8"),
        (&["ncu_details.csv"], ",sm_90,"),
        (&["rocprof.csv", "roctracer.txt"], ",,"),
    ] {
        for name in names {
            assert_eq!(
                imported(name).rows("SELECT name, architecture, compute_units FROM devices"),
                [device],
                "{name}"
            );
        }
    }
}

#[test]
fn amds_counters_are_summed_over_instances_and_mark_their_kernels() {
    for name in ["rocprofv3", "rocprofv3.json", "rocpd.sql", "rocprof.csv"] {
        let sql = "SELECT c.name, value, pass, timing FROM counters c JOIN kernels USING (process, dispatch_id) WHERE dispatch_id = 11";
        assert_eq!(imported(name).rows(sql), ["SQ_WAVES,1234.5,0,counted"], "{name}");
    }
}

#[test]
fn nsight_computes_values_are_in_base_units_and_a_missing_one_is_null() {
    for (name, duration) in [
        ("ncu_raw.csv", "gpu__time_duration.sum"),
        ("ncu_details.csv", "GPU Speed Of Light Throughput/Duration"),
    ] {
        let place = imported(name);
        let values = |name| {
            place.rows(&format!(
                "SELECT dispatch_id, CAST(value AS INTEGER) FROM counters WHERE name = '{name}'"
            ))
        };
        assert_eq!(values("dram__bytes_read.sum"), ["11,1234500", "12,"]);
        assert_eq!(values(duration), ["11,1007", "12,499"]);
        assert_eq!(place.count("counters"), 4);
    }
    let constant = "device_constants WHERE name = 'multiprocessor_count' AND value = 8";
    assert_eq!(imported("ncu_raw.csv").count(constant), 1);
}

#[test]
fn rocprofs_own_metrics_are_read_and_any_other_column_is_named() {
    let place = Place::new();
    let text = "KernelName,gpu-id,obj,tcc_hit_SUM,MyMetric,DispatchNs,Rating\n'=k,0,0x0,1,2,9,5\n";
    import_text(&place, text).succeeds().says(&["`Rating` was not read"]);
    let sql = "SELECT k.name = '=k', c.name, value FROM counters c JOIN kernels k USING (process, dispatch_id)";
    assert_eq!(place.rows(sql), ["1,TCC_HIT_sum,1.0", "1,MyMetric,2.0"]);
}

#[test]
fn json_reads_alike_with_its_keys_in_any_order() {
    for (name, counters) in [("kineto.json", 0), ("rocprofv3.json", 1)] {
        let place = place_with(name);
        let text = small_input(name).replace("90071992547", "");
        let json: serde_json::Value = serde_json::from_str(&text).unwrap();
        import_text(&place, json.to_string()).succeeds();
        assert_eq!(place.rows(SPANS), KERNELS.map(|row| row.replace("90071992547", "")));
        assert_eq!(
            ["ranges", "counters", "losses"].map(|table| place.count(table)),
            [1, counters, 0]
        );
    }
}

#[test]
fn a_bare_list_of_begin_and_end_events_gives_nested_ranges() {
    let place = Place::new();
    let events = r#"[{"ph":"B","name":"outer","pid":1,"tid":"worker","ts":1}, {"ph":"B","name":"inner","pid":1,"tid":"worker","ts":2e0},
        {"ph":"E","pid":1,"tid":"worker","ts":"3.5"}, {"ph":"C","name":"memory","pid":1,"ts":4}]"#;
    import_text(&place, events).succeeds().says(&["1 phase C events"]);
    assert_eq!(
        place.rows("SELECT r.name, depth, start_ns, end_ns, t.name FROM ranges r JOIN threads t USING (process, tid)"),
        ["outer,0,1000,,worker", "inner,1,2000,3500,worker"]
    );
}

#[test]
fn another_schema_of_rocpd_is_named() {
    let place = place_with("rocpd.sql");
    write_database(&place, "input", "UPDATE rocpd_metadata_a1 SET value = '4'");
    import(&place, &["input"]).succeeds().says(&["Warning", "schema 4"]);
}

#[test]
fn nsight_systems_says_when_graphs_hide_kernels() {
    let place = place_with("nsys.sql");
    write_database(
        &place,
        "input",
        "CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE AS SELECT 1 AS start",
    );
    import(&place, &["input"]).succeeds().says(&["1 graph launches", "--cuda-graph-trace=node"]);
    assert_eq!(place.rows("SELECT kind, count FROM losses"), ["kernels,"]);
}

#[test]
fn a_database_with_a_log_is_read_whole_and_left_as_it_was() {
    let place = place_with("nsys.sql");
    shell(
        &place,
        r#"mkdir in && mv input in/db && python3 -c "import os, sqlite3
database = sqlite3.connect('in/db')
database.executescript('PRAGMA journal_mode = WAL; DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE gridId = 12')
os._exit(0)""#,
    );
    let state = || shell(&place, "sha256sum in/*; stat -c '%n %y' in in/*").stdout;
    let before = state();
    import(&place, &["in"]).succeeds();
    assert!(before.contains("db-wal"));
    assert_eq!((place.rows(SPANS), state()), (vec![KERNELS[0].into()], before));
}
