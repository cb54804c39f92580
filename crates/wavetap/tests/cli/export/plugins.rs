//! `export --output-plugin`, and the two examples.

use std::fs;

use super::awkward::{self, NAMES};
use super::{export, files, lines, probe, probe_with, real_run};
use crate::support::{Place, Ran, build, ran, repository};

fn through(place: &Place, plugin: &str, flags: &[&str]) -> Ran {
    place.wavetap(&[&["export", "rec", "-o", "out", "--output-plugin", plugin], flags].concat())
}

/// Builds the examples in `examples`, with the commands that their own comments give.
pub fn build_examples(place: &Place) {
    let source = |path: &str| repository(&format!("crates/wavetap-export/{path}"));
    fs::create_dir(place.path("examples")).unwrap();
    let mut c = place.command("cc");
    c.args(["-shared", "-fPIC", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-I"]);
    c.args([source("include"), source("examples/kernel_list.c")]);
    ran(c.args(["-o", "examples/kernel_list.so"])).succeeds();
    let mut rust = std::process::Command::new("rustc");
    rust.args(["--edition", "2024", "--crate-type", "cdylib", "--out-dir"]);
    ran(rust.arg(place.path("examples")).arg(source("examples/range_totals.rs"))).succeeds();
}

#[test]
fn both_examples_run_from_one_folder_and_no_built_in_file_is_made() {
    let place = awkward::place();
    build_examples(&place);
    through(&place, "examples", &["--plugin-option", "min_ns=100"]).succeeds();
    assert_eq!(files(&place, "out"), ["kernels.jsonl", "range_totals.txt"]);

    let parse = |line: &String| serde_json::from_str(line).unwrap();
    let rows: Vec<serde_json::Value> =
        lines(&place, "out/kernels.jsonl", r#"{"process": 1"#).iter().map(parse).collect();
    let names: Vec<_> = rows.iter().filter_map(|row| row["kernel"].as_str()).collect();
    assert_eq!(names, NAMES);
    assert_eq!(rows.iter().filter_map(|row| row["value"].as_f64()).sum::<f64>(), 84.0);
    let totals = lines(&place, "out/range_totals.txt", "");
    assert!(NAMES.iter().all(|name| totals.contains(&format!("2 1800 {name:?}"))), "{totals:?}");

    through(&place, "examples", &["--force", "--plugin-option", "min_ns=x"])
        .fails(&["kernel_list.so", "min_ns must be a whole number"]);
}

#[test]
fn a_plugin_is_given_every_row_of_every_table() {
    for place in [real_run(), awkward::place()] {
        through(&place, &probe(), &[]).succeeds();
        for table in [
            "processes",
            "threads",
            "devices",
            "losses",
            "kernels",
            "copies",
            "ranges",
            "counters",
            "samples",
            "api_calls",
        ] {
            let given =
                lines(&place, "out/probe.log", &format!("{} ", table.trim_start_matches("api_")));
            assert_eq!(given.len() as i64, place.count(table), "{table}");
        }
    }
}

#[test]
fn plugins_take_the_same_selection_and_parts_as_formats_and_run_beside_one() {
    let place = awkward::place();
    let flags =
        ["--output-plugin", &probe(), "--tables", "kernels", "--kernels", "node", "--split", "4"];
    export(&place, "perfetto", "out", &flags).succeeds();
    let logs = ["plugins/part-0001/probe.log", "plugins/part-0002/probe.log"];
    assert_eq!(files(&place, "out"), ["part-0001.pftrace", "part-0002.pftrace", logs[0], logs[1]]);
    for (log, kernels) in logs.into_iter().zip([4, 2]) {
        let count = |start| lines(&place, &format!("out/{log}"), start).len();
        assert_eq!(
            ["kernels node", "processes", "calls", "finalize"].map(count),
            [kernels, 2, 0, 1]
        );
    }
}

#[test]
fn one_that_crashes_or_hangs_is_named_and_the_others_finish() {
    for (order, phrase) in
        [("kernels=crash", "crashed in kernels()"), ("finalize=hang", "hung in finalize()")]
    {
        let place = awkward::place();
        build_examples(&place);
        let flags = [
            "--output-plugin",
            &probe(),
            "--output-plugin=examples",
            "--plugin-option",
            order,
            "--plugin-timeout=3",
        ];
        export(&place, "chrome", "out.json", &flags).fails(&["probe.so", phrase]);
        assert!(place.path("out.json").exists());
        assert_eq!(
            files(&place, "out.plugins"),
            ["kernels.jsonl", "probe.log", "probe.so.incomplete", "range_totals.txt"]
        );
    }
}

#[test]
fn what_is_not_a_usable_plugin_is_named_before_anything_is_written() {
    let place = awkward::place();
    fs::write(place.path("text.so"), "not a library").unwrap();
    fs::create_dir(place.path("empty")).unwrap();
    for (plugin, phrase) in [
        (probe_with("newer", "-DVERSION=2"), "version 2"),
        (probe_with("crasher", r#"-DAT_LOAD="crash""#), "crashed while loading"),
        (build("other_tool", "not_a_plugin.so", &["-shared", "-fPIC"]), "does not define"),
        ("text.so".into(), "cannot be loaded"),
        ("missing.so".into(), "cannot be read"),
        ("empty".into(), "holds no plugins"),
    ] {
        through(&place, &plugin, &[]).fails(&[&plugin, phrase]);
        assert!(!place.path("out").exists());
    }
    export(&place, "chrome", "-", &["--output-plugin", &probe()]).fails(&["--plugin-output"]);
}

#[test]
fn functions_beyond_the_size_that_a_plugin_states_are_not_called() {
    let place = awkward::place();
    through(&place, &probe_with("older", "-DSIZE=offsetof(wavetap_plugin,copies)"), &[]).succeeds();
    let given = |start| lines(&place, "out/probe.log", start).len() as i64;
    assert_eq!(["kernels ", "copies ", "ranges "].map(given), [place.count("kernels"), 0, 0]);
}
