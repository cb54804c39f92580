//! Writing, merging and reading segments, through every state that a kill can leave them in.

use std::fs;
use std::path::{Path, PathBuf};

use wavetap_store::schema::{BatchBuilder, ranges};
use wavetap_store::{Manifest, Recording, RecordingWriter, Result, Run, TableWriter};

fn start(root: &Path) -> TableWriter {
    let writer =
        RecordingWriter::create(root, Manifest::new(None, "boot".into(), 0), None, &Run::default())
            .unwrap();
    writer.prepare().unwrap();
    writer.table_writer(&ranges::TABLE)
}

/// Commits `count` rows whose ids go on from the last.
fn commit(table: &mut TableWriter, count: i64) {
    let (mut rows, first) = (ranges::Builder::default(), table.committed_rows() as i64);
    for range_id in first..first + count {
        let end_ns = (range_id % 3 != 0).then_some(range_id * range_id);
        rows.push(ranges::Row {
            range_id,
            end_ns,
            name: ["even", "odd"][range_id as usize % 2],
            ..Default::default()
        });
    }
    table.append(&rows.finish()).unwrap();
    table.commit().unwrap();
}

/// How many rows there are, having checked that they are the right ones in the right order.
fn checked_rows(batches: impl Iterator<Item = Result<wavetap_store::RecordBatch>>) -> Result<i64> {
    let mut next = 0;
    for batch in batches {
        let batch = batch?;
        let columns = ranges::Columns(&batch);
        let (ids, names) = (columns.range_id(), columns.name());
        for (row, end_ns) in columns.end_ns().iter().enumerate() {
            assert_eq!(
                (ids.value(row), names.value(row)),
                (next, ["even", "odd"][next as usize % 2])
            );
            assert!(
                end_ns.is_none_or(|end_ns| end_ns == next * next)
                    && end_ns.is_none() == (next % 3 == 0)
            );
            next += 1;
        }
    }
    Ok(next)
}

fn read(root: &Path) -> Result<i64> {
    checked_rows(Recording::open(root)?.scan(&ranges::TABLE, |_| true)?)
}

fn files(root: &Path) -> Vec<PathBuf> {
    root.join("ranges").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn many_commits_leave_few_files_and_every_row() {
    // Small segments are encoded again, and large ones are copied.
    for (commits, rows, most_files) in [(1000, 7, 22), (17, 40_000, 3)] {
        let root = tempfile::tempdir().unwrap();
        let mut table = start(root.path());
        for _ in 0..commits {
            commit(&mut table, rows);
            table.compact();
        }
        assert!(files(root.path()).len() <= most_files);
        assert_eq!(read(root.path()).unwrap(), commits * rows);
    }
}

#[test]
fn a_merge_does_not_hide_damage_under_a_new_checksum() {
    for rows in [7, 40_000] {
        let root = tempfile::tempdir().unwrap();
        let mut table = start(root.path());
        (0..8).for_each(|_| commit(&mut table, rows));
        let path = &files(root.path())[0];
        let mut bytes = fs::read(path).unwrap();
        bytes[40] ^= 1;
        fs::write(path, bytes).unwrap();
        table.compact();
        assert_eq!(files(root.path()).len(), 8);
        assert!(read(root.path()).unwrap_err().to_string().contains("checksum"));
    }
}

#[test]
fn files_left_by_a_kill_during_a_merge_are_not_read_twice() {
    let root = tempfile::tempdir().unwrap();
    let mut table = start(root.path());
    (0..8).for_each(|_| commit(&mut table, 10));
    let before: Vec<_> =
        files(root.path()).into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect();
    table.compact();
    commit(&mut table, 5);
    assert_eq!(files(root.path()).len(), 2);
    for (bytes, path) in before.iter().filter(|(_, path)| !path.exists()) {
        fs::write(path, bytes).unwrap();
        assert_eq!(read(root.path()).unwrap(), 85);
    }
}

#[test]
fn a_merge_during_a_scan_neither_loses_nor_repeats_rows() {
    let root = tempfile::tempdir().unwrap();
    let mut table = start(root.path());
    (0..8).for_each(|_| commit(&mut table, 10));
    let mut scan = Recording::open(root.path()).unwrap().scan(&ranges::TABLE, |_| true).unwrap();
    let early: Vec<_> = scan.by_ref().take(3).collect();
    table.compact();
    assert_eq!(checked_rows(early.into_iter().chain(scan)).unwrap(), 80);
}

#[test]
fn no_flipped_bit_gives_a_wrong_row_or_a_panic() {
    let root = tempfile::tempdir().unwrap();
    commit(&mut start(root.path()), 50);
    let path = files(root.path()).remove(0);
    let whole = fs::read(&path).unwrap();
    for bit in 0..whole.len() * 8 {
        let mut damaged = whole.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        fs::write(&path, damaged).unwrap();
        assert!(read(root.path()).ok().is_none_or(|rows| rows == 50), "bit {bit}");
    }
}
