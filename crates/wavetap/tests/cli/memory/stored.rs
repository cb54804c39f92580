//! Recordings that Oclgrind cannot make, from SQLite exports that were edited.

use super::*;

/// A place with the known patterns in `edited`, after `script` has been run on them.
fn edited(script: &str) -> Place {
    let place = patterns();
    place.wavetap(&["export", "rec", "--to", "sqlite", "-o", "edited"]).succeeds();
    let python = "import sqlite3, sys; sqlite3.connect('edited').executescript(sys.argv[1])";
    ran(place.command("python3").args(["-c", python, script])).succeeds();
    place
}

const ON_HARDWARE: &str =
    "UPDATE memory_dispatches SET simulator = NULL; DELETE FROM memory_alternates;";

#[test]
fn a_recording_from_hardware_is_refused_under_another_model() {
    let place = edited(ON_HARDWARE);
    place.wavetap(&["memory", "edited", "--model", "nvidia"]).succeeds().prints(&["[32] to [33]"]);
    place.wavetap(&["memory", "edited", "--model", "gfx942"]).fails(&["addresses were not kept"]);
}

#[test]
fn with_no_line_table_function_and_offset_are_shown() {
    let place = edited(&format!(
        "{ON_HARDWARE} UPDATE memory_sites SET file = NULL, line = NULL, instruction_offset = 160;"
    ));
    place.wavetap(&["memory", "edited"]).succeeds().prints(&["1. transpose+0xa0:", "-lineinfo"]);
}

#[test]
fn sites_with_no_line_are_one_finding_for_each_kernel_and_pattern() {
    let unplaced =
        "UPDATE memory_sites SET file = NULL, line = NULL, instruction_offset = 16 * rowid;";
    let unrolled = "CREATE TEMP TABLE again AS SELECT * FROM memory_sites;
        UPDATE again SET instruction_offset = instruction_offset + 8; INSERT INTO memory_sites SELECT * FROM again;";
    let [once, twice] =
        ["", unrolled].map(|more| edited(&format!("{ON_HARDWARE} {unplaced} {more}")));
    let wastes = |place: &Place| {
        let report = place.json(&["memory", "edited"]);
        let waste =
            |it: &serde_json::Value| it["used"].as_i64().unwrap() - it["needed"].as_i64().unwrap();
        Vec::from_iter(
            report["findings"].as_array().unwrap().iter().map(waste).filter(|&it| it > 0),
        )
    };
    assert_eq!(Vec::from_iter(wastes(&once).iter().map(|waste| 2 * waste)), wastes(&twice));
    twice.wavetap(&["memory", "edited"]).prints(&["Sites:   2 instructions with this pattern"]);
}

#[test]
fn source_that_was_not_kept_is_looked_for_on_disk() {
    let place = edited(
        "DELETE FROM memory_sources; UPDATE memory_sites SET file = '/gone/programs/accesses.cl'",
    );
    place
        .wavetap(&["memory", "edited"])
        .succeeds()
        .prints(&["accesses.cl is not in", "--source-path"]);
    let tests = repository("tests");
    let found = place.wavetap(&["memory", "edited", "--source-path", tests.to_str().unwrap()]);
    assert!(!found.succeeds().prints(&["= tile[x][y];"]).stdout.contains("Warning"));
    place.wavetap(&["memory", "edited", "--source-path", "absent"]).fails(&["not a folder"]);
}

#[test]
fn awkward_text_stays_text_in_every_format() {
    let name = "=k\"\\,\u{1b}[2J\n";
    let place = edited(&format!(
        "UPDATE memory_sites SET kernel = '{name}'; UPDATE memory_dispatches SET kernel = '{name}';
         UPDATE memory_sources SET text = '{name}'"
    ));
    let table = place.wavetap(&["memory", "edited", "--full-names"]).succeeds();
    assert!(!table.stdout.contains('\u{1b}'));
    assert_eq!(place.json(&["memory", "edited"])["findings"][0]["kernel"], name);
    let theirs = place.wavetap(&["memory", "edited", "--format", "omniprobe"]).succeeds().stdout;
    let theirs: serde_json::Value = serde_json::from_str(&theirs).unwrap();
    assert_eq!(theirs[0]["kernel_analysis"]["kernel_info"]["name"], name);
    let csv = place.wavetap(&["memory", "edited", "--format", "csv"]).succeeds().stdout;
    let first = csv::Reader::from_reader(csv.as_bytes()).records().next().unwrap().unwrap();
    assert_eq!(first[0], format!("'{name}"));
}

#[test]
fn absurd_rows_are_shown_without_a_crash() {
    let place = edited(
        "UPDATE memory_sites SET example = CASE rowid % 4 WHEN 0 THEN '[1,' WHEN 1 THEN '[]'
           WHEN 2 THEN '[18446744073709551615,0,null,9223372036854775808]' ELSE example END,
           access_bytes = rowid % 20 - 1, used = 9223372036854775807, needed = -rowid % 2,
           line = 9223372036854775807, space = CASE rowid % 7 WHEN 0 THEN 'new' ELSE space END;
         UPDATE memory_pages SET start = -start, bytes = rowid % 3 - 1, loads = 9223372036854775807",
    );
    for view in [&[][..], &["--heatmap"]] {
        for format in ["table", "csv", "json"] {
            let arguments = ["memory", "edited", "--top", "99", "--format", format];
            place.wavetap(&[&arguments[..], view].concat()).succeeds();
        }
    }
}

#[test]
fn a_recording_without_findings_says_how_to_get_them() {
    let old = repository("tests/fixtures/recordings/format-1");
    let table = Place::new().wavetap(&["memory", old.to_str().unwrap()]);
    table.succeeds().prints(&["Inspected 0 of", "record --memory"]);
}
