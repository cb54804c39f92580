//! What is chosen, and where it goes.

use std::fs;

use super::awkward::{self, BEGAN, NAMES, STEP};
use super::tables::sqlite;
use super::{FORMATS, column, export, files};
use crate::support::{Place, kernels, ran, sample};

#[test]
fn a_window_keeps_what_overlaps_it_whole_with_its_counters() {
    let place = awkward::place();
    let (start, end) = ((BEGAN + 4 * STEP).to_string(), (BEGAN + 6 * STEP).to_string());
    for (file, flags) in [
        ("relative", ["--start", "4us", "--end", "0.006ms"]),
        ("absolute", ["--start-ns", &start, "--end-ns", &end]),
    ] {
        export(&place, "sqlite", file, &flags).succeeds();
        let ids = |table| {
            let sql =
                format!("SELECT group_concat(dispatch_id) AS ids FROM {table} WHERE process = 1");
            sqlite(&place, file, &sql)[0]["ids"].clone()
        };
        assert_eq!([ids("kernels"), ids("counters")], ["2,3,4,5,6"; 2]);
        let sql = "SELECT count(*) AS n, min(end_ns - start_ns) AS ns FROM ranges";
        assert_eq!(sqlite(&place, file, sql).to_string(), r#"[{"n":4,"ns":900}]"#);
    }
    export(&place, "csv", "out", &["--start", "2s", "--end", "1s"])
        .fails(&["window of time is empty"]);
    export(&place, "csv", "out", &["--start", "5"]).fails(&["with its unit"]);
    export(&place, "csv", "out", &["--end-ns", "5"]).succeeds().says(&["no event was written"]);
}

#[test]
fn counters_can_be_had_without_their_kernels_and_for_some_kernels() {
    let place = awkward::place();
    export(&place, "csv", "out", &["--tables", "counters", "--kernels", "slash"]).succeeds();
    assert_eq!(column(&place, "out/77_counter_collection.csv", "Kernel_Name"), [NAMES[5]]);
    assert!(!files(&place, "out").iter().any(|file| file.ends_with("_trace.csv")));
}

#[test]
fn nothing_is_replaced_unasked_and_the_recording_never() {
    let place = awkward::place();
    fs::write(place.path("file"), "mine").unwrap();
    fs::create_dir(place.path("folder")).unwrap();
    fs::write(place.path("folder/notes"), "mine").unwrap();
    export(&place, "perfetto", "file", &[]).fails(&["already exists", "--force"]);
    export(&place, "csv", "folder", &[]).fails(&["already exists", "--force"]);
    export(&place, "csv", "file", &["--force"]).fails(&["not a folder"]);
    export(&place, "chrome", "folder", &["--force"]).fails(&["not a file"]);
    export(&place, "csv", "folder", &["--force"]).succeeds();
    for file in ["file", "folder/notes"] {
        assert_eq!(fs::read_to_string(place.path(file)).unwrap(), "mine");
    }
    export(&place, "chrome", "file", &["--force"]).succeeds();
    assert!(fs::read_to_string(place.path("file")).unwrap().contains("traceEvents"));
    for inside in ["rec", "rec/manifest.json", "rec/kernels/x"] {
        export(&place, "chrome", inside, &["--force"]).fails(&["is what is being read"]);
    }
}

#[test]
fn a_damaged_recording_leaves_no_output() {
    let place = awkward::place();
    let before = files(&place, "");
    fs::write(place.path("rec/ranges/0-000000000000.parquet"), "PAR1").unwrap();
    for format in FORMATS {
        export(&place, format, "out", &[]).fails(&["ranges/0-000000000000.parquet"]);
        assert_eq!(files(&place, ""), before);
    }
}

#[needs(namespaces)]
#[test]
fn a_full_disk_is_an_error_and_leaves_no_output() {
    let place = Place::with(&[&kernels(), "ticks", "3000"]);
    fs::create_dir(place.path("small")).unwrap();
    let script = r#"unshare --map-root-user --mount sh -c 'mount -t tmpfs -o size=64k none small
        "$0" export rec --to $1 -o small/out; status=$?; ls -A small; exit $status' "$0" "$1""#;
    for format in FORMATS {
        let run = ran(&mut place.shell(script, &[format])).fails(&["small/out", "space"]);
        assert_eq!(run.stdout, "", "{format}");
    }
}

#[test]
fn a_run_that_used_no_gpu_exports_in_every_format() {
    let place = Place::with(&["true"]);
    for format in FORMATS {
        export(&place, format, format, &[]).succeeds().says(&["no event was written"]);
        assert!(place.path(format).exists());
    }
}

#[test]
fn parts_that_outlive_a_forced_export_are_pointed_out() {
    let place = awkward::place();
    export(&place, "chrome", "out", &["--split", "40"]).succeeds();
    export(&place, "chrome", "out", &["--split", "60", "--force"])
        .succeeds()
        .says(&["in 2 parts", "out/part-0003.json and the parts after it are left over"]);
}

#[needs(samples)]
#[test]
fn kernels_are_named_in_full_in_short_or_as_mangled_and_chosen_by_either() {
    let trace = sample("nsys/h100_2gpu.sqlite");
    let place = Place::new();
    place.wavetap(&["import", &trace, "-o", "rec"]).succeeds();
    let sql = "SELECT name, mangled_name FROM kernels WHERE mangled_name GLOB '_Z*' AND name LIKE '%<%' LIMIT 1";
    let kernel = place.json(&["query", "rec", sql]);
    let [full, mangled] = ["name", "mangled_name"].map(|key| kernel[0][key].as_str().unwrap());
    let launches = place.count(&format!("kernels WHERE mangled_name = '{mangled}'")) as usize;
    let [as_full, as_mangled, as_short] = ["full", "mangled", "short"].map(|form| {
        let flags = ["--names", form, "--kernels", &format!("^{mangled}$"), "--tables", "kernels"];
        export(&place, "rocprof", form, &flags).succeeds();
        column(&place, &format!("{form}/results.csv"), "KernelName")
    });
    assert_eq!([as_full, as_mangled], [vec![full; launches], vec![mangled; launches]]);
    // The timelines read mangled names only when they need them.
    for (flags, name) in [(["--names", "mangled"], mangled), (["--kernels", mangled], full)] {
        let trace = export(&place, "chrome", "-", &flags).succeeds().stdout;
        assert_eq!(trace.matches(&format!(r#""name":"{name}""#)).count(), launches);
    }
    assert!(full.contains(&format!("{}<", as_short[0])) && !as_short[0].contains(['<', '(', ':']));
}
