//! CSV, SQLite and roctracer's text.

use std::fs;

use wavetap_store::schema::{Word, pauses, unfinished};

use super::awkward::{self, BEGAN, NAMES};
use super::{column, export, files, lines, real_run};
use crate::diff::written;
use crate::support::{Place, ran, sample};

#[needs(samples)]
#[test]
fn csv_files_have_rocprofv3s_own_columns() {
    let place = awkward::place();
    export(&place, "csv", "out", &[]).succeeds();
    for (ours, theirs) in [
        ("kernel_trace", "decode_kernel_trace"),
        ("hip_api_trace", "decode_hip_api_trace"),
        ("memory_copy_trace", "docs_memory_copy_trace"),
        ("counter_collection", "stall_counter_collection"),
    ] {
        let theirs = sample(&format!("rocprofv3/{theirs}.csv"));
        let ours = format!("out/77_{ours}.csv");
        assert_eq!(lines(&place, &ours, "")[0], lines(&place, &theirs, "")[0]);
    }
}

#[test]
fn csv_rows_and_statistics_are_those_of_a_real_run() {
    let place = real_run();
    export(&place, "csv", "out", &["--prefix", "all_"])
        .succeeds()
        .says(&["processes write to the same files"]);
    let kernels = |name| column(&place, "out/all_kernel_trace.csv", name);
    for (theirs, ours) in
        [("Kernel_Name", "name"), ("End_Timestamp", "end_ns"), ("Grid_Size_X", "global_x")]
    {
        assert_eq!(
            kernels(theirs),
            place.rows(&format!("SELECT {ours} FROM kernels ORDER BY start_ns"))
        );
    }
    for (file, table) in [("hip_api", "api_calls"), ("marker_api", "ranges"), ("kernel", "kernels")]
    {
        for (theirs, ours) in
            [("Calls", "count(*)"), ("TotalDurationNs", "sum(ns)"), ("MaxNs", "max(ns)")]
        {
            let sql = format!(
                "SELECT {ours} FROM (SELECT name, end_ns - start_ns AS ns FROM {table}) GROUP BY name ORDER BY sum(ns) DESC, name"
            );
            assert_eq!(
                column(&place, &format!("out/all_{file}_stats.csv"), theirs),
                place.rows(&sql)
            );
        }
    }
}

#[test]
fn no_csv_cell_is_a_formula_and_names_are_otherwise_exact() {
    let place = awkward::place();
    export(&place, "csv", "out", &[]).succeeds().says(&["samples are left out"]);
    let guarded = |name: &str| match name.starts_with(['=', '+', '-', '@', '\t']) {
        true => format!("'{name}"),
        false => name.into(),
    };
    // The two processes have one pid.
    for pid in ["77", "77-2"] {
        let cells = |file, name| column(&place, &format!("out/{pid}_{file}.csv"), name);
        assert_eq!(cells("kernel_trace", "Kernel_Name")[..NAMES.len()], NAMES.map(guarded));
        assert_eq!(cells("marker_api_trace", "Function")[..NAMES.len()], NAMES.map(guarded));
        assert_eq!(cells("counter_collection", "Kernel_Name"), NAMES.map(guarded));
        assert_eq!(cells("counter_collection", "Counter_Value")[..2], ["1.500000", "2.500000"]);
        assert_eq!(cells("marker_api_trace", "End_Timestamp").last().unwrap(), "");
    }
    for file in files(&place, "out") {
        for row in csv::Reader::from_path(place.path(&format!("out/{file}"))).unwrap().records() {
            row.unwrap().iter().for_each(|cell| assert_eq!(guarded(cell), cell, "{file}"));
        }
    }
}

#[test]
fn rocprofs_table_has_a_row_for_each_kernel_and_a_column_for_each_counter() {
    let place = awkward::place();
    export(&place, "rocprof", "out", &[]).succeeds().says(&["ranges and samples are left out"]);
    let names =
        ["results.copy_stats.csv", "results.csv", "results.hip_stats.csv", "results.stats.csv"];
    assert_eq!(files(&place, "out"), names);
    let (start, end, name) = (BEGAN + 500, BEGAN + 3001, r#""'=SUM(1,""2"")""#);
    let rows = lines(&place, "out/results.csv", "");
    assert!(rows[0].contains(&format!(r#""obj",{name},"DispatchNs""#)), "{}", rows[0]);
    assert_eq!(rows[1], format!("0,{name},0,3,,77,77,256,64,,,,,,,,,1.5,,{start},{end},,2501"));
    let values = column(&place, "out/results.csv", &format!("'{}", NAMES[0]));
    assert_eq!((values.len(), &*values[23], &*values[24]), (30, "12.5", ""));
    assert_eq!(
        lines(&place, "out/results.hip_stats.csv", "")[..2],
        [
            r#""Name","Calls","TotalDurationNs","AverageNs","Percentage""#,
            r#""hipLaunchKernel",24,2400,100,85.71428571428571"#
        ]
    );
}

#[test]
fn a_hosts_name_cannot_lead_a_file_out_of_the_folder() {
    let place = awkward::place();
    export(&place, "csv", "out", &["--prefix", "%hostname%/", "--tables", "copies"]).succeeds();
    let mut traces = files(&place, "out");
    traces.retain(|file| file.ends_with("_trace.csv"));
    assert_eq!(traces, [".._one/memory_copy_trace.csv", "two/memory_copy_trace.csv"]);
    export(&place, "csv", "other", &["--prefix", "../x"]).fails(&["leads out"]);
}

/// By Python's SQLite, which is not the one that wrote it.
pub fn sqlite(place: &Place, file: &str, sql: &str) -> serde_json::Value {
    let script = "import json, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.row_factory = sqlite3.Row
print(json.dumps([dict(row) for row in database.execute(sys.argv[2])]))";
    let output = ran(place.command("python3").args(["-c", script, file, sql])).succeeds();
    serde_json::from_str(&output.stdout).unwrap()
}

#[test]
fn sqlite_has_every_table_as_query_shows_it() {
    for place in [awkward::place(), real_run()] {
        export(&place, "sqlite", "file:out?.db", &[]).succeeds();
        for table in wavetap_store::schema::TABLES {
            let order: Vec<_> = table.columns.iter().map(|column| column.name).collect();
            let sql = format!("SELECT * FROM {} ORDER BY {}", table.name, order.join(", "));
            assert_eq!(sqlite(&place, "./file:out?.db", &sql), place.json(&["query", "rec", &sql]));
        }
    }
}

#[test]
fn text_has_roctracers_lines_and_no_name_can_add_one() {
    let place = awkward::place();
    export(&place, "text", "out", &[]).succeeds().says(&["counters and samples are left out"]);
    let read = |file| lines(&place, &format!("out/77_{file}_trace.txt"), "");
    let (calls, work, markers) = (read("hip_api"), read("hcc_ops"), read("roctx"));
    assert_eq!(calls[0], format!("{BEGAN}:{} 77:77 hipLaunchKernel() :1", BEGAN + 100));
    assert_eq!(work[0], format!("{}:{} 0:3 {}:1:77", BEGAN + 500, BEGAN + 3001, NAMES[0]));
    assert!(work[6].ends_with(r" line\x0abreak\x0d:7:77"), "{}", work[6]);
    assert!(work.last().unwrap().ends_with(" CopyHostToDevice:101:77"));
    assert_eq!([calls.len(), work.len()], [14, 16]);

    assert_eq!(markers[1], format!(r#"{} 77:77 2:0:"""#, BEGAN + 900));
    let operation = |line: &String| line.split(' ').nth(2).unwrap()[..1].to_owned();
    let operations: String = markers.iter().map(operation).collect();
    assert_eq!(operations, "12".repeat(NAMES.len()) + "132403");
    assert_eq!(
        fs::read_to_string(place.path("out/77_begin_ts_file.txt")).unwrap().trim(),
        BEGAN.to_string()
    );
}

#[test]
fn a_format_with_no_place_for_pauses_and_unfinished_launches_says_so() {
    let (mut paused, mut hung) = (pauses::Builder::default(), unfinished::Builder::default());
    paused.push(pauses::Row { reason: Word::named("paused"), ..Default::default() });
    hung.push(unfinished::Row { state: Word::named("running"), ..Default::default() });
    let place = Place::new();
    written::write(&place, "rec", &mut [&mut paused, &mut hung]);
    export(&place, "perfetto", "out", &[]).succeeds().says(&["never finished", "like idle time"]);
    assert!(!export(&place, "sqlite", "all", &[]).succeeds().stderr.contains("warning"));
}
