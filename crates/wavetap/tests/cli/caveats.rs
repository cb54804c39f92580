//! Every front gives every kind of caveat, in the same words.

use std::collections::BTreeSet;
use std::fs;

use wavetap_model::CaveatKind;
use wavetap_store::schema::{
    BatchBuilder, Coverage, Ending, PauseReason, Severity, TableId, Timing, Word, counters,
    devices, kernels, losses, memory_dispatches, notes, pauses, processes, samples, unfinished,
    unmatched,
};
use wavetap_store::{Job, Manifest, RecordingWriter, Run};

use crate::support::{Place, ran};

/// A run with a row of everything that a caveat is made from.
fn write_troubled_run(place: &Place, mut run: Run) {
    let job = Job { id: "job".into(), chosen: false };
    let manifest = Manifest::new(Some(&job), "boot".into(), 0);
    let writer = RecordingWriter::create(&place.path("rec"), manifest, Some(&job), &run).unwrap();
    writer.prepare().unwrap();
    let process = writer.first_process_id();
    macro_rules! write_rows {
        ($table:ident $({ $($field:ident: $value:expr),* })+) => {{
            let mut rows = $table::Builder::default();
            #[allow(clippy::needless_update)]
            { $(rows.push($table::Row { $($field: $value,)* ..Default::default() });)+ }
            let rows = rows.finish();
            run.rows.insert($table::TABLE.name.into(), rows.num_rows() as u64);
            writer.replace_table(&$table::TABLE, &rows).unwrap();
        }};
    }
    let timed = |timing: Timing| Some(timing.into());
    write_rows!(kernels
        { process: process, dispatch_id: 1, name: "k", end_ns: 9, timing: timed(Timing::Counted) }
        { process: process, dispatch_id: 2, name: "k", end_ns: 9, timing: timed(Timing::Instrumented) }
        { process: process, dispatch_id: 3, name: "k", end_ns: 9, timing: timed(Timing::DurationOnly) }
        { process: process, dispatch_id: 4, name: "k", timing: timed(Timing::Untimed) }
        { process: process, dispatch_id: 5, name: "k", timing: Some(Word::named("guessed")) });
    write_rows!(processes {
        process: process,
        rank: run.rank.map(i64::from),
        ending: Ending::Exit.into(),
        waited_ns: Some(5000)
    });
    write_rows!(counters { process: process, dispatch_id: 1, name: "SQ_WAVES", value: Some(4.0) });
    write_rows!(unmatched { pass: 1, kernel: "k", reason: "only that pass has it" });
    write_rows!(samples { name: "power", time_ns: 5, reason: Some("the sensor failed") });
    write_rows!(pauses { process: process, end_ns: Some(3), reason: PauseReason::Paused.into() });
    write_rows!(unfinished { process: process, name: Some("hang") });
    write_rows!(losses {
        process: process,
        kind: TableId::Copies.into(),
        count: Some(7),
        reason: "the buffer was full"
    });
    write_rows!(notes
        { severity: Severity::Warning.into(), text: "Another tool had the counters." }
        { severity: Severity::Info.into(), text: "Flows were left out." });
    write_rows!(memory_dispatches {
        process: process,
        dispatch_id: 2,
        kernel: "k",
        model: "nvidia",
        coverage: Coverage::Partial.into(),
        reason: Some("bulk copies"),
        first_block: Some(0),
        last_block: Some(0)
    });
    let mut device = devices::Builder::default();
    device.push(devices::Row { architecture: Some("gfx942"), ..Default::default() });
    writer.replace_device(0, &device.finish()).unwrap();
    writer.replace_run(&run).unwrap();
}

/// Of three ranks on two hosts, the first is cut short, the second is killed and the third is missing.
pub fn troubled_job() -> Place {
    let place = Place::new();
    for (rank, signal) in [(0, None), (1, Some(9))] {
        let (host, finished) = (format!("node{rank}"), signal.is_some());
        let run =
            Run { host, rank: Some(rank), world_size: Some(3), finished, signal, ..Run::default() };
        write_troubled_run(&place, Run { end_ns: 100, ..run });
    }
    place
}

/// The kind and the text of each.
fn caveats(place: &Place, recording: &str) -> Vec<(String, String)> {
    let summary = place.json(&["summary", recording]);
    let text = |caveat: &serde_json::Value, key| caveat[key].as_str().unwrap().to_owned();
    let all = summary["caveats"].as_array().unwrap().iter();
    all.map(|caveat| (text(caveat, "kind"), text(caveat, "text"))).collect()
}

fn output(place: &Place, command: &str) -> String {
    let ran = place.wavetap(&Vec::from_iter(command.split(' '))).succeeds();
    ran.stdout + &ran.stderr
}

#[test]
fn every_front_gives_every_kind_of_caveat() {
    let failed_import = Place::new();
    let run =
        Run { imported: true, finished: true, exit_code: Some(7), end_ns: 100, ..Run::default() };
    write_troubled_run(&failed_import, run);
    let mut seen = BTreeSet::new();
    for place in [troubled_job(), failed_import] {
        let expected = caveats(&place, "rec");
        for command in [
            "summary rec",
            "summary rec --format csv",
            "query rec VALUES(1)",
            "export rec --to perfetto -o trace",
            "analyze rec",
            "memory rec",
            "memory rec --format json",
            "report rec -o -",
            "diff rec rec",
        ] {
            let output = output(&place, command);
            for (kind, text) in &expected {
                let text = match command.split(' ').next() {
                    Some("diff") => text.replace("The recording", "B"),
                    // It goes on to name the dispatches.
                    Some("analyze") if kind == "unmatched_passes" => "Unmatched in pass 1".into(),
                    _ => text.clone(),
                };
                assert!(output.contains(&text), "`{command}` does not say: {text}");
            }
        }
        seen.extend(expected.into_iter().map(|(kind, _)| kind));
    }

    let damaged = troubled_job();
    fs::write(damaged.path("rec/copies/1-000000000000.parquet"), "").unwrap();
    let (kind, text) =
        caveats(&damaged, "rec").into_iter().find(|(kind, _)| kind == "damaged").unwrap();
    for command in ["summary rec", "report rec -o -"] {
        assert!(output(&damaged, command).contains(&text), "`{command}` does not say: {text}");
    }
    for command in [
        "query rec VALUES((SELECT(count(*))FROM(copies)))",
        "export rec --to chrome -o out",
        "diff rec rec",
    ] {
        damaged.wavetap(&Vec::from_iter(command.split(' '))).fails(&["damaged", "1-000000000000"]);
    }
    seen.insert(kind);

    let timed = Place::with(&[&crate::support::kernels(), "ticks", "5"]);
    for command in ["summary rec", "steps rec", "report rec -o -", "diff rec rec"] {
        let output = output(&timed, &format!("{command} --from 1ms"));
        assert!(output.contains("is shown only for the time from 1.00 ms"), "{command}");
    }
    seen.insert("selected".into());

    let light = Place::new();
    ran(&mut light.record(&["--light"], &[&crate::support::kernels(), "ticks", "5"])).succeeds();
    let (kind, text) = caveats(&light, "rec").remove(0);
    for command in ["query rec VALUES(1)", "export rec --to perfetto -o trace", "report rec -o -"] {
        assert!(output(&light, command).contains(&text), "`{command}` does not say: {text}");
    }
    seen.insert(kind);

    assert_eq!(seen, CaveatKind::ALL.iter().map(ToString::to_string).collect());
    let manual = fs::read_to_string(crate::support::repository("docs/recording.md")).unwrap();
    seen.iter().for_each(|kind| assert!(manual.contains(&format!("| `{kind}` |")), "{kind}"));
}

#[test]
fn an_export_to_sqlite_keeps_every_caveat() {
    let place = troubled_job();
    output(&place, "export rec --to sqlite -o rec.db");
    let kinds =
        |recording| BTreeSet::from_iter(caveats(&place, recording).into_iter().map(|one| one.0));
    assert_eq!(Vec::from_iter(&kinds("rec") - &kinds("rec.db")), [""; 0]);
}

#[test]
fn a_gate_is_undecided_on_a_job_that_lacks_a_rank_and_was_recorded_around_its_launcher() {
    let script = r#"for rank in $1; do RANK=$rank WORLD_SIZE=3 "$0" ticks 20; done"#;
    let job = |ranks| Place::with(&["sh", "-c", script, &crate::support::kernels(), ranks]);
    let (whole, lacking) = (job("0 1 2"), job("0 1"));
    let baseline = whole.path("rec");
    let gate =
        lacking.wavetap(&["diff", baseline.to_str().unwrap(), "rec", "--fail-above", "100000"]);
    assert_eq!(gate.says(&["undecided", "B has nothing of rank 2"]).status.code(), Some(4));
}
