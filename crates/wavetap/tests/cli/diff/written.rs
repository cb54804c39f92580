//! Recordings whose tables are written here, for what would otherwise need a GPU or a race.

use serde_json::json;
use wavetap_store::schema::{
    BatchBuilder, Word, kernels, memory_dispatches, memory_sites, memory_sources, pauses,
    unfinished, windows,
};
use wavetap_store::{Manifest, RecordingWriter, Run};

use super::{column, diff, document, exits};
use crate::support::Place;

/// A recording of one kernel, and these tables.
pub fn write(place: &Place, name: &str, tables: &mut [&mut dyn BatchBuilder]) {
    let (manifest, mut run) =
        (Manifest::new(None, "boot".into(), 0), Run { finished: true, ..Run::default() });
    let writer = RecordingWriter::create(&place.path(name), manifest, None, &run).unwrap();
    writer.prepare().unwrap();
    let mut kernel = kernels::Builder::default();
    kernel.push(kernels::Row { name: "k", end_ns: 1000, ..Default::default() });
    writer.replace_table(&kernels::TABLE, &kernel.finish()).unwrap();
    for table in tables {
        run.rows.insert(table.table().name.into(), table.rows() as u64);
        writer.replace_table(table.table(), &table.finish()).unwrap();
    }
    writer.replace_run(&run).unwrap();
}

fn opened_by(causes: &[&str]) -> windows::Builder {
    let mut rows = windows::Builder::default();
    for opened_by in causes {
        rows.push(windows::Row {
            opened_by: Word::named(opened_by),
            closed_by: Some(Word::named("end")),
            ..Default::default()
        });
    }
    rows
}

#[test]
fn partial_captures_pass_only_if_both_hold_the_same_steps() {
    for (a, b, code, phrase) in [
        (&["range"][..], &["range"][..], 0, "Each holds 1 window"),
        (&["range", "range"], &["range"], 4, "A holds 2 windows of its run and B holds 1 window"),
        (&[], &["program"], 4, "A holds its whole run"),
        (&["schedule"], &["schedule"], 4, "a part of its run"),
    ] {
        let place = Place::new();
        write(&place, "a", &mut [&mut opened_by(a)]);
        write(&place, "b", &mut [&mut opened_by(b)]);
        exits(diff(&place, "--fail-above 5"), code).prints(&[phrase]);
    }
}

#[test]
fn a_discarded_past_and_unfinished_launches_leave_the_gate_undecided() {
    let (place, mut past, mut hung) =
        (Place::new(), pauses::Builder::default(), unfinished::Builder::default());
    past.push(pauses::Row { reason: Word::named("discarded"), ..Default::default() });
    hung.push(unfinished::Row { state: Word::named("running"), ..Default::default() });
    write(&place, "a", &mut [&mut past]);
    write(&place, "b", &mut [&mut hung]);
    let phrases = ["A holds a part", "B has 1 launch that never finished"];
    exits(diff(&place, "--fail-above 5"), 4).says(&phrases);
}

/// Each line has its kernel, its text, and the sectors that a launch used where it needed 4.
pub fn inspect(place: &Place, name: &str, model: &str, launches: i64, lines: &[(&str, &str, i64)]) {
    let (mut sites, mut sources) =
        (memory_sites::Builder::default(), memory_sources::Builder::default());
    let (mut dispatches, file) = (memory_dispatches::Builder::default(), format!("/{name}/k.cu"));
    for (line, &(kernel, text, used)) in (1..).zip(lines) {
        sources.push(memory_sources::Row { process: 0, file: &file, line, text });
        for launch in 0..launches {
            let dispatch_id = launch * 1000 + i64::from(kernel.as_bytes()[0]);
            let (coverage, space, kind) =
                (Word::named("full"), Word::named("global"), Word::named("load"));
            dispatches.push(memory_dispatches::Row {
                dispatch_id,
                kernel,
                model,
                coverage,
                ..Default::default()
            });
            let (file, line, requests, needed) = (Some(&*file), Some(line), 1, 4);
            sites.push(memory_sites::Row {
                dispatch_id,
                kernel,
                file,
                line,
                space,
                kind,
                requests,
                needed,
                used,
                ..Default::default()
            });
        }
    }
    write(place, name, &mut [&mut sites, &mut sources, &mut dispatches]);
}

#[test]
fn memory_findings_are_of_one_launch_and_follow_their_line() {
    let place = Place::new();
    let before =
        [("k", "x[8 * i]", 32), ("k", "y[2 * i]", 8), ("k", "z[i]", 4), ("other", "w[9 * i]", 32)];
    let after = [("k", "x[i]", 4), ("k", "v[3 * i]", 12), ("k", "y[2 * i]", 8), ("k", "z[i]", 4)];
    inspect(&place, "a", "nvidia", 1, &before);
    inspect(&place, "b", "nvidia", 3, &after);
    let memory = &document(&place)["memory"];
    assert_eq!(column(memory, "/a/excess"), json!([28.0, null, 4.0]));
    assert_eq!(column(memory, "/b/excess"), json!([0.0, 8.0, 4.0]));
    assert_eq!(column(memory, "/b/place"), json!(["/b/k.cu:1", "/b/k.cu:2", "/b/k.cu:3"]));
    diff(&place, "").succeeds().prints(&[
        "-100%",
        "global load at k.cu:1 in k",
        "only one side inspected (1)",
    ]);
    diff(&place, "--format csv").prints(&["global_load_excess,sector,,8.0,,/b/k.cu:2"]);
}

#[test]
fn memory_findings_of_unlike_hardware_or_one_side_are_not_compared() {
    let (place, lines) = (Place::new(), [("k", "x[8 * i]", 32)]);
    inspect(&place, "a", "nvidia", 1, &lines);
    inspect(&place, "b", "gfx942", 1, &lines);
    write(&place, "plain", &mut []);
    assert_eq!(document(&place)["memory"], json!([]));
    exits(diff(&place, "--fail-above 5"), 4).says(&["A was recorded with --memory"]);
    diff(&place, "").prints(&["Memory findings are not compared", "gfx942"]);
    place.wavetap(&["diff", "a", "plain"]).prints(&["Only A has memory findings"]);
}
