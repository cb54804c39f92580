//! Files that repeat one another, and data that their own profiler got wrong.

use serde_json::json;

use super::{import, import_text, place_with, shell, small_input, write};
use crate::export::real_run;
use crate::support::{Place, Ran, kernels, ran};

const COUNTS: &str = "SELECT count(*), sum(duration_ns), (SELECT count(*) FROM copies), (SELECT count(*) FROM api_calls) FROM kernels";

fn faulty(name: &str) -> (Place, Ran) {
    let place = place_with(&format!("faults/{name}"));
    let said = import(&place, &["input"]).succeeds();
    (place, said)
}

#[test]
fn one_run_in_several_files_counts_once() {
    let (place, _) = faulty("rpl_data_twice");
    write(&place, "input/results.json", small_input("rocprof.json"));
    for _ in 0..2 {
        assert_eq!(place.numbers(COUNTS), [1, 5280, 1, 2]);
        assert_eq!([place.count("processes"), place.count("devices")], [1, 1]);
        import(&place, &["input"]).succeeds();
    }
    write(&place, "downloads/trace.json", small_input("kineto.json"));
    shell(&place, "gzip < downloads/trace.json > 'downloads/trace (1).json.gz'");
    import(&place, &["downloads"]).succeeds();
    assert_eq!([place.count("kernels"), place.count("notes WHERE text LIKE 'skipped%'")], [2, 1]);
}

#[test]
fn all_that_wavetap_writes_reads_back_once_as_a_file_and_as_a_folder() {
    let place = real_run();
    let (all, kernels_alone) = (place.numbers(COUNTS), |counts: Vec<i64>| counts[..2].to_vec());
    let read = |path: &str| {
        let counts = place.wavetap(&["query", path, COUNTS, "--format", "csv"]).succeeds().stdout;
        Vec::from_iter(
            counts.lines().nth(1).unwrap().split(',').map(|count| count.parse::<i64>().unwrap()),
        )
    };
    for format in ["chrome", "csv", "sqlite", "text", "rocprof"] {
        let path = format!("exports/{format}/out");
        std::fs::create_dir_all(place.path(&format!("exports/{format}"))).unwrap();
        place.wavetap(&["export", "rec", "--to", format, "-o", &path]).succeeds();
        for path in [&path, &format!("exports/{format}")] {
            assert_eq!(kernels_alone(read(path)), kernels_alone(all.clone()), "{path}");
            assert!(format == "rocprof" || read(path) == all, "{path}");
        }
    }
    for (name, flags) in [
        (
            "v1",
            &[
                "--hip-trace",
                "--stats",
                "--timestamp",
                "on",
                "-d",
                "v1/raw",
                "-o",
                "v1/results.csv",
            ][..],
        ),
        ("v3", &["--kernel-trace", "--output-format", "csv", "-d", "v3/out", "--"]),
    ] {
        std::fs::create_dir(place.path(name)).unwrap();
        ran(place.command(crate::support::WAVETAP).arg("rocprof").args(flags).args([
            &kernels(),
            "ticks",
            "7",
        ]))
        .succeeds();
        for path in std::fs::read_dir(place.path(name))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .chain([place.path(name)])
        {
            let path = path.to_str().unwrap();
            assert!(
                path.contains("stats") || path.ends_with(".txt") || read(path)[0] == 7,
                "{path}"
            );
        }
    }
}

#[test]
fn a_timing_run_is_joined_to_a_counter_run() {
    let (place, _) = faulty("rocprof_v1_two_runs");
    assert_eq!(
        (place.numbers(COUNTS), place.count("devices"), place.count("unmatched")),
        (vec![3, 6000, 0, 0], 1, 0)
    );
    place
        .wavetap(&["analyze", "rec", "--architecture", "gfx90a", "--show", "dram_read_bandwidth"])
        .succeeds()
        .prints(&["512"]);
}

#[test]
fn kernels_at_time_zero_are_untimed() {
    let (place, said) = faulty("kineto_zero_ts.json");
    said.says(&["2 kernels no time"]);
    let summary = place.json(&["summary", "rec"]);
    assert_eq!(
        json!([summary["wall_ns"], summary["timings"]["untimed"], summary["kernels"][0]["p50_ns"]]),
        json!([100_000, 2, 10_000])
    );
}

#[test]
fn a_kernel_cannot_run_over_its_streams_later_ones_but_may_overlap_the_next() {
    let (place, said) = faulty("kineto_overrun.json");
    said.says(&["attn", "ran over 4 later kernels"]);
    assert_eq!(place.numbers("SELECT duration_ns FROM kernels WHERE name = 'attn'"), [100_000]);
    assert!(!faulty("kineto_ties.json").1.stderr.contains("ran over"));
}

#[test]
fn graph_launches_with_no_kernels_are_a_loss() {
    let (place, said) = faulty("kineto_graph_missing.json");
    said.says(&["3 of 4 graph launches have no kernels"]);
    assert_eq!(place.rows("SELECT kind, count FROM losses"), ["kernels,"]);
}

#[test]
fn one_bad_name_is_kept_as_it_was_meant() {
    let names = |place: &Place| {
        place.json(&["query", "rec", "SELECT name FROM ranges WHERE name != 'step'"])
    };
    let (place, _) = faulty("kineto_quotes.json");
    assert_eq!(
        (names(&place), place.count("kernels")),
        (json!([{ "name": r#"{"mode": "fast"}(3): go"# }]), 2)
    );
    assert_eq!(
        names(&faulty("kineto_backslash.json").0),
        json!([{ "name": r"C:\Users\someone\train\new.py(7): fit" }, { "name": r"torch\nn\functional.py(9): relu" }])
    );
    for (written, meant) in [
        (r"train\new.py(7): fit", r"train\new.py(7): fit"),
        (r"C:\temp", r"C:\temp"),
        (r"two\nlines", "two\nlines"),
        (r"C:\\temp", r"C:\temp"),
        (r#"5" disk"#, r#"5" disk"#),
    ] {
        let text =
            small_input("faults/kineto_quotes.json").replace(r#"{"mode": "fast"}(3): go"#, written);
        import_text(&place, text).succeeds();
        assert_eq!(names(&place), json!([{ "name": meant }]));
    }
    let in_arguments =
        small_input("faults/kineto_quotes.json").replace(r#""args":{}"#, r#""args":{"a":"b"c"}"#);
    import_text(&place, in_arguments).succeeds();
    assert_eq!([place.count("kernels"), place.lost("ranges")], [2, 1]);

    let header = r#""Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp""#;
    for written in [r#"{"layer": 1, "op": "mm"}"#, r#"{""layer"": 1, ""op"": ""mm""}"#] {
        import_text(&place, format!("{header}\n\"MARKER_CORE_API\",\"{written}\",7,7,1,100,200\n"))
            .succeeds();
        assert_eq!(names(&place), json!([{ "name": r#"{"layer": 1, "op": "mm"}"# }]));
    }
}

#[test]
fn no_accumulation_registers_are_no_gap() {
    faulty("rocprof_v1_accum_vgpr.csv").0.wavetap(&["analyze", "rec", "--strict"]).succeeds();
}
