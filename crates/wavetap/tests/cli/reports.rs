use crate::support::{Place, kernels, markers, ran};

#[test]
fn the_summary_at_exit_is_the_one_from_the_files() {
    let place = Place::new();
    let live = ran(&mut place.record(
        &[],
        &["sh", "-c", "\"$0\" ranged; \"$0\" mixed; \"$0\" threads 20000", &kernels()],
    ))
    .succeeds();
    let stored = place.wavetap(&["summary", "rec"]).succeeds();
    place.wavetap(&["summary", "rec", "--top", "8"]).succeeds().prints(&[
        "Device",
        "Kernel",
        "Copy",
        "API call",
        "Range",
        "Idle for",
        "Nothing was lost.",
    ]);
    assert_eq!(live.stdout, "");
    assert!(live.stderr.contains(&stored.stdout), "{}\n{}", live.stderr, stored.stdout);
    assert!(stored.stdout.lines().count() <= 40);
}

#[test]
fn the_summarys_figures_are_those_of_sql() {
    let place = Place::with(&[&kernels(), "ticks", "200"]);
    let summary = place.json(&["summary", "rec"]);
    let figures = |row: &serde_json::Value, keys: &[&str]| {
        keys.iter().map(|key| row[key].as_i64().unwrap()).collect::<Vec<_>>()
    };
    let durations = place.numbers("SELECT end_ns - start_ns FROM kernels ORDER BY 1");
    let total = durations.iter().sum();
    assert_eq!(
        figures(
            &summary["kernels"][0],
            &["count", "total_ns", "min_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns"]
        ),
        [200, total, durations[0], durations[99], durations[179], durations[197], durations[199]]
    );
    let gaps = "SELECT start_ns - lag(end_ns) OVER (ORDER BY start_ns) AS gap FROM kernels";
    assert_eq!(
        figures(&summary["gaps"][0], &["length_ns"]),
        place.numbers(&format!("SELECT max(gap) FROM ({gaps})"))
    );
    let overlap = place.numbers(&format!("SELECT sum(max(-gap, 0)) FROM ({gaps})"))[0];
    assert_eq!(figures(&summary["devices"][0], &["busy_ns"]), [total - overlap]);
    place
        .wavetap(&["summary", "--format", "csv", "rec"])
        .succeeds()
        .prints(&["section,name,count,total_ns,", &format!("\nkernel,tick,200,{total},")]);
}

#[test]
fn each_format_has_a_header_and_its_own_null() {
    let place = Place::with(&[&markers(), "leaf", "1"]);
    let print =
        |format, sql| place.wavetap(&["query", "rec", "--format", format, sql]).succeeds().stdout;
    let sql = "SELECT name, depth, domain, -1.5 AS depth FROM ranges";
    assert_eq!(print("csv", sql), "name,depth,domain,depth\nleaf,0,,-1.5\n");
    assert_eq!(print("table", sql), "name  depth  domain  depth\nleaf      0    NULL   -1.5\n");
    assert_eq!(
        print("json", sql),
        "[\n  {\"name\": \"leaf\", \"depth\": 0, \"domain\": null, \"depth:2\": -1.5}\n]\n"
    );
    assert_eq!(
        ["csv", "table", "json"].map(|format| print(format, "SELECT name FROM counters")),
        ["name\n", "name\n", "[]\n"]
    );
    assert_eq!(
        print("csv", "SELECT '@a' AS \"=b\", ' +c', '-1', '-1+d'"),
        "'=b,' +c','-1','-1+d'\n'@a,' +c,-1,'-1+d\n"
    );
}

#[test]
fn a_query_can_change_nothing() {
    let place = Place::with(&[&markers(), "leaf", "1"]);
    for sql in [
        "DELETE FROM ranges",
        "DROP TABLE ranges",
        "ATTACH 'made' AS other",
        "VACUUM INTO 'made'",
        "SELECT 1; SELECT 2",
    ] {
        place.wavetap(&["query", "rec", sql]).fails(&["one SELECT statement"]);
    }
    assert!(!place.path("made").exists() && place.count("ranges") == 1);
}

#[test]
fn a_mistake_in_sql_is_named() {
    let place = Place::with(&[&markers(), "leaf", "1"]);
    place
        .wavetap(&["query", "rec", "SELECT \"nmae\" FROM ranges"])
        .fails(&["nmae", "query --help"]);
    place.wavetap(&["query", "rec", "SELECT * FROM kernel"]).fails(&["no such table: kernel"]);
    place.wavetap(&["query", "rec", ""]).fails(&["empty"]);
    place.wavetap(&["query", "--help"]).succeeds().prints(&["kernels: dispatch_id, process"]);
}

#[test]
fn joins_agree_with_sqlites_own_tables() {
    let place = Place::with(&[&markers(), "numbered", "1000"]);
    for condition in [
        "a.name = b.name",
        "a.range_id = b.name",
        "a.name = b.range_id + 0.0",
        "a.range_id = b.range_id * 1.0 AND a.process = b.process",
        "a.domain = b.domain",
        "a.range_id = b.range_id + 1 OR a.name = b.name",
        "a.kind = upper(b.kind) COLLATE NOCASE AND a.range_id < 5",
    ] {
        let join = |table: &str| {
            format!(
                "SELECT count(*), count(b.name), total(a.range_id * b.range_id) FROM {table} a LEFT JOIN {table} b ON {condition}"
            )
        };
        assert_eq!(
            place.rows(&join("ranges")),
            place.rows(&format!("WITH own AS MATERIALIZED (SELECT * FROM ranges) {}", join("own"))),
            "{condition}"
        );
    }
}

#[test]
fn a_reader_that_stops_early_is_no_error() {
    let place = Place::with(&[&markers(), "leaf", "100000"]);
    let piped = ran(&mut place.shell(
        r#"set -o pipefail; "$0" query rec --format csv 'SELECT * FROM ranges' | head -1"#,
        &[],
    ))
    .succeeds();
    assert_eq!(piped.stderr, "");
}
