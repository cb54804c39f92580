//! A short, seeded fuzz run of every reader, on changed copies of the files in `tests/fixtures/imports`.
//! `WAVETAP_FUZZ_CASES` makes it longer.

use std::path::{Path, PathBuf};
use std::{env, fs};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use wavetap_store::Recording;
use wavetap_store::schema::{TABLES, kernels};
use wavetap_summary::Summary;

use crate::input::tests::gzip;
use crate::survey::Survey;
use crate::{Error, Inputs, Sink};

const CASES: usize = 150;
const NUMBERS: [&str; 10] = [
    "0",
    "-1",
    "1",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551616",
    "1e308",
    "0.5",
    "null",
    "4294967296",
];
const PIECES: [&[u8]; 16] = [
    b"\"",
    b",",
    b";",
    b"\n",
    b"\r",
    b"{",
    b"}",
    b"[",
    b"]",
    b":",
    b"\\",
    b"\\ud800",
    b"\xff",
    b"\0",
    b"(",
    "é".as_bytes(),
];

#[derive(Clone, Debug)]
enum Change {
    Number(&'static str),
    Insert(&'static [u8]),
    Remove(usize),
    RepeatLine,
    Cut,
}

fn changes() -> impl Strategy<Value = Vec<(Index, Change)>> {
    let change = prop_oneof![
        8 => select(&NUMBERS[..]).prop_map(Change::Number),
        3 => select(&PIECES[..]).prop_map(Change::Insert),
        2 => (1..30usize).prop_map(Change::Remove),
        2 => Just(Change::RepeatLine),
        1 => Just(Change::Cut),
    ];
    prop::collection::vec((any::<Index>(), change), 1..5)
}

fn apply(bytes: &mut Vec<u8>, (at, change): &(Index, Change)) {
    let at = at.index(bytes.len() + 1);
    let around = |at: usize, is_inside: fn(&u8) -> bool| {
        at - bytes[..at].iter().rev().take_while(|byte| is_inside(byte)).count()
            ..at + bytes[at..].iter().take_while(|byte| is_inside(byte)).count()
    };
    let (place, new) = match *change {
        Change::Number(number) => {
            let digit = around(at, |byte| !byte.is_ascii_digit()).end;
            (around(digit, |byte| byte.is_ascii_digit() || *byte == b'.'), number.into())
        }
        Change::Insert(piece) => (at..at, piece.into()),
        Change::Remove(length) => (at..bytes.len().min(at + length), Vec::new()),
        Change::RepeatLine => {
            let line = around(at, |byte| *byte != b'\n');
            (line.start..line.start, [&bytes[line], b"\n"].concat())
        }
        Change::Cut => (at..bytes.len(), Vec::new()),
    };
    bytes.splice(place, new);
}

/// Statements that a change has broken are left out.
fn database(path: &Path, sql: &[u8]) -> Vec<u8> {
    let _ = fs::remove_file(path);
    let connection = rusqlite::Connection::open(path).unwrap();
    connection.execute_batch("PRAGMA page_size = 1024; PRAGMA synchronous = OFF; BEGIN").unwrap();
    String::from_utf8_lossy(sql).lines().for_each(|line| drop(connection.execute_batch(line)));
    connection.execute_batch("COMMIT").unwrap();
    fs::read(path).unwrap()
}

/// Every case must be imported or refused for a stated cause, and what was imported must be sound.
fn fuzz(name: &str) {
    let original = PathBuf::from(format!(
        "{}/../../tests/fixtures/imports/{name}",
        env!("CARGO_MANIFEST_DIR")
    ));
    let mut paths: Vec<_> = original
        .read_dir()
        .map_or(vec![original], |entries| entries.map(|entry| entry.unwrap().path()).collect());
    paths.sort();
    let (scratch, mut runner) = (tempfile::tempdir().unwrap(), TestRunner::deterministic());
    let copies: Vec<_> =
        paths.iter().map(|path| scratch.path().join(path.file_name().unwrap())).collect();
    let mut sink = Sink::create(&scratch.path().join("rec"), Inputs::uncounted()).unwrap();
    let (cases, mut accepted) =
        (env::var("WAVETAP_FUZZ_CASES").map_or(CASES, |cases| cases.parse().unwrap()), 0);
    for case in 0..cases {
        let changes = changes().new_tree(&mut runner).unwrap().current();
        for (at, (path, copy)) in paths.iter().zip(&copies).enumerate() {
            let mut bytes = fs::read(path).unwrap();
            changes
                .iter()
                .filter(|_| at == case % paths.len())
                .for_each(|change| apply(&mut bytes, change));
            if name.ends_with(".sql") {
                bytes = database(copy, &bytes);
            }
            if case % 7 == 0 {
                bytes = gzip(&bytes);
            }
            if case % 11 == 0 {
                apply(&mut bytes, &changes[0]);
            }
            fs::write(copy, bytes).unwrap();
        }
        match Survey::of(&copies)
            .and_then(|survey| crate::read(&survey, &crate::Origin::default(), &mut sink))
        {
            Ok(()) => accepted += 1,
            Err(error) => assert!(
                matches!(error, Error::File { .. } | Error::Read { .. }),
                "case {case}: {error}"
            ),
        }
    }
    // Most changes to a binary file spoil its lengths.
    assert!(
        accepted > cases / if name.ends_with(".pb") { 20 } else { 4 },
        "only {accepted} cases reached the writer"
    );
    sink.finish(String::new()).unwrap();

    let recording = Recording::open(&scratch.path().join("rec")).unwrap();
    assert!(!Summary::of(&recording).unwrap().kernels.is_empty());
    TABLES
        .iter()
        .flat_map(|table| recording.scan(table, |_| true).unwrap())
        .for_each(|batch| drop(batch.unwrap()));
    let mut ids = std::collections::HashSet::new();
    for batch in recording.scan(&kernels::TABLE, |_| true).unwrap().map(Result::unwrap) {
        let kernels = kernels::Columns(&batch);
        for row in 0..batch.num_rows() {
            assert!(kernels.start_ns().value(row) <= kernels.end_ns().value(row));
            let id = (kernels.process().value(row), kernels.dispatch_id().value(row));
            // An export's ids are copied as they are.
            assert!(ids.insert(id) || name == "export.sql");
        }
    }
}

macro_rules! fuzz_tests {
    ($($test:ident: $name:literal,)*) => {
        $(#[test]
        fn $test() {
            fuzz($name);
        })*
    };
}

fuzz_tests! {
    kineto: "kineto.json",
    kineto_details: "kineto_details.json",
    pc_sampling: "pc_sampling",
    rocprofv3_csv: "rocprofv3",
    rocprofv3_json: "rocprofv3.json",
    rocpd: "rocpd.sql",
    own_export: "export.sql",
    rocprof: "rocprof.csv",
    roctracer: "roctracer.txt",
    rocprof_json: "rocprof.json",
    rocprof_database: "rocprof.sql",
    rpd: "rpd.sql",
    rpd_json: "rpd.json",
    xla_json: "xla.json",
    xplane: "xla.xplane.pb",
    nsight_systems_csv: "nsys_stats",
    nsight_systems: "nsys.sql",
    nsight_compute_raw: "ncu_raw.csv",
    nsight_compute_details: "ncu_details.csv",
}
