//! A dispatch gets its own values from each pass, or none: never a neighbour's.

use std::fs;

use super::{LAUNCH, is_close, text};
use crate::support::{Place, ran};

const THREE: [&str; 3] = ["0,a,64,64,0,100,1", "1,b,64,64,100,200,2", "2,c,64,64,200,300,3"];

/// The `dispatch_id` and `pass` of everything that is listed.
fn unmatched(place: &Place) -> Vec<(Option<i64>, i64)> {
    let rows = place.analysis("--unmatched");
    rows.iter().map(|row| (row["dispatch_id"].as_i64(), row["pass"].as_i64().unwrap())).collect()
}

#[needs(samples)]
#[test]
fn a_dispatch_that_a_pass_lacks_is_blank_and_listed_and_the_others_are_right() {
    let place = Place::with_sample_workload("mi200_mixbench");
    let (mut occupancy, ipc) = (place.by_dispatch("occupancy_waves"), place.by_dispatch("ipc"));
    assert!(is_close(occupancy[82].unwrap(), 2246.72));
    place.analyze("--strict").succeeds();
    occupancy[80] = None;

    place.edit_sheet("SQ_LEVEL_WAVES.csv", |sheet| drop(sheet.rows.remove(80)));
    let is_right = |place: &Place| {
        assert_eq!(place.by_dispatch("occupancy_waves"), occupancy);
        assert_eq!(place.by_dispatch("ipc"), ipc);
        assert_eq!(unmatched(place), [(Some(80), 5)]);
        place.analyze("").succeeds().prints(&["dispatch 80", "SQ_LEVEL_WAVES.csv"]);
        place.analyze("--format csv").succeeds().says(&["dispatch 80"]);
        place.analyze("--strict").fails(&["--strict: 1 dispatch could not be joined"]);
    };
    is_right(&place);
    let why = "blank, because SQ_LEVEL_WAVES_ACCUM has no value in pass 5: the pass lacks it";
    place.analyze("--dispatch 80 --explain occupancy_waves").succeeds().prints(&[why]);
    place.analyze("--dispatch 82 --strict").succeeds();
    place
        .analyze("--by all --show occupancy_waves")
        .succeeds()
        .prints(&["from 166 of 167 dispatches"]);

    // A run that never made the launch numbers the later ones differently too.
    place.edit_sheet("SQ_LEVEL_WAVES.csv", |sheet| {
        sheet.rows.iter_mut().enumerate().for_each(|(id, row)| row[0] = id.to_string());
    });
    is_right(&place);
    fs::rename(place.path("rec"), place.path("workload")).unwrap();
    place.wavetap(&["import", "workload", "-o", "rec"]).succeeds();
    is_right(&place);
}

#[needs(samples)]
#[test]
fn a_loop_with_one_launch_missing_gets_nothing_from_that_pass() {
    let place = Place::with_sample_workload("mi100_vcopy");
    place.edit_sheet("SQ_LEVEL_WAVES.csv", |sheet| drop(sheet.rows.remove(1)));
    assert_eq!(place.by_dispatch("occupancy_waves"), [None; 3]);
    assert_eq!(unmatched(&place), [0, 1, 2].map(|id| (Some(id), 5)));
    place.analyze("--strict").fails(&["3 dispatches"]).prints(&["several of them could be"]);
}

#[test]
fn a_pass_may_have_other_ids_another_order_and_more_dispatches() {
    let place = Place::with_workload("A", &THREE);
    let rows = ["7,c,64,64,0,1,30", "8,new,64,64,1,2,99", "9,a,64,64,2,3,10", "10,b,64,64,3,4,20"];
    place.put_pass("SQ_LEVEL_WAVES.csv", "B", &rows);
    assert_eq!(place.by_dispatch("B"), [10.0, 20.0, 30.0].map(Some));
    assert_eq!(unmatched(&place), [(None, 1)]);
    place.analyze("--strict").fails(&["1 dispatch"]).prints(&["(new)", "only this pass has it"]);
}

#[test]
fn a_launch_of_another_shape_is_another_dispatch() {
    let place = Place::with_workload("A", &["0,k,64,64,0,100,1", "1,k,128,64,100,200,2"]);
    place.put_pass("SQ_LEVEL_WAVES.csv", "B", &["0,k,128,64,0,100,20"]);
    assert_eq!(place.by_dispatch("B"), [None, Some(20.0)]);
}

#[test]
fn a_merged_file_is_left_aside_if_its_passes_differ() {
    // Joined by position, as the merged file is here, each would have a neighbour's B.
    let merged = ["0,a,64,64,0,100,1,20", "1,b,64,64,100,200,2,30", "2,c,64,64,200,300,3,99"];
    let place = Place::with_workload("A,B", &merged);
    place.put_pass("pmc_perf_0.csv", "A", &THREE);
    place.put_pass(
        "pmc_perf_1.csv",
        "B",
        &["0,b,64,64,0,1,20", "1,c,64,64,1,2,30", "2,d,64,64,2,3,99"],
    );
    assert_eq!(place.by_dispatch("B"), [None, Some(20.0), Some(30.0)]);
    place.analyze("--strict").fails(&["2 dispatches"]).prints(&["joined again"]);
}

#[test]
fn the_first_pass_may_be_the_one_that_lacks_a_dispatch() {
    let place = Place::with_workload("A", &[]);
    fs::remove_file(place.path("rec/pmc_perf.csv")).unwrap();
    place.put_pass("pmc_perf_0.csv", "A", &THREE[1..]);
    place.put_pass("pmc_perf_1.csv", "B", &THREE);
    assert_eq!(place.by_dispatch("A"), [None, Some(2.0), Some(3.0)]);
    assert_eq!(unmatched(&place), [(Some(0), 1)]);
}

#[test]
fn cells_that_another_tools_join_left_empty_are_listed() {
    let place = Place::with_workload(
        "TCC_HIT_sum,TCC_MISS_sum",
        &["0,k,64,64,0,9,1,3", "1,k,64,64,9,20,1000,"],
    );
    let row = &place.analysis("--show l2_hit_rate")[0];
    assert_eq!((row["value"].as_f64(), text(row, "note")), (Some(25.0), "from 1 of 2 dispatches"));
    place
        .analyze("--strict")
        .fails(&["1 dispatch"])
        .prints(&["dispatch 1", "it lacks TCC_MISS_sum"]);
}

#[test]
fn a_row_missing_from_a_long_file_of_several_runs_blanks_only_its_value() {
    let place = Place::with_workload(
        "Counter_Name,Counter_Value",
        &[
            "0,a,64,64,0,9,A,1",
            "1,b,64,64,9,20,A,2",
            "1,b,64,64,9,20,B,20",
            "0,a,64,64,50,59,C,100",
            "1,b,64,64,59,70,C,200",
        ],
    );
    let values = ["A", "B", "C"].map(|counter| place.by_dispatch(counter));
    assert_eq!(values, [[Some(1.0), Some(2.0)], [None, Some(20.0)], [Some(100.0), Some(200.0)]]);
    assert_eq!(unmatched(&place), [(Some(0), 0)]);
}

#[test]
fn a_pass_that_was_cut_short_keeps_its_whole_rows_and_fails_strictly() {
    let place = Place::with_workload("A", &THREE);
    place.put("rec/SQ_LEVEL_WAVES.csv", &format!("{LAUNCH},B\n{}\n{}\n2,c,6", THREE[0], THREE[1]));
    assert_eq!(place.by_dispatch("B"), [Some(1.0), Some(2.0), None]);
    place.analyze("--strict").fails(&["--strict"]).prints(&["lost 1 counter value"]);
}

#[test]
fn a_closed_pipe_does_not_hide_a_strict_failure() {
    let place = Place::with_workload("A", &THREE);
    place.put_pass("SQ_LEVEL_WAVES.csv", "B", &THREE[1..]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    ran(place.shell("exec $0 analyze rec --strict", &[]).stdout(writer)).fails(&["--strict"]);
}

#[test]
fn processes_are_paired_whatever_their_pids() {
    let place = Place::with_workload("PID,A", &["0,a,64,64,0,9,500,1", "0,b,64,64,0,8,501,2"]);
    place.put_pass("SQ_LEVEL_WAVES.csv", "PID,B", &["0,b,64,64,0,9,77,20", "0,a,64,64,0,9,78,10"]);
    assert_eq!(place.figures("value", "--strict --show A,B"), [1.0, 10.0, 2.0, 20.0].map(Some));
}
