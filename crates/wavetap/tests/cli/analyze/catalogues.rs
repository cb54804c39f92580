//! Users' own metrics.

use super::text;
use crate::support::Place;

fn with_metrics(toml: &str) -> Place {
    let rows = ["0,k,1024,1024,0,100,10,1,3", "1,k,1024,1,100,400,30,4,4"];
    let place = Place::with_workload("SQ_WAVES,MINE[0],MINE[1]", &rows);
    place.put("mine.toml", toml);
    place
}

#[test]
fn a_users_metric_is_shown_explained_and_held_to_its_peak() {
    let place = with_metrics(
        r#"
        architectures = ["gfx9*"]
        constants.room = 0.1
        metrics.crowding = { formula = "waves / $cu_per_gpu", unit = "waves/unit", peak = "$room" }
        counts.mine = { formula = "sum(MINE)", unit = "things" }
        sets.ours.members = ["crowding", "mine"]
    "#,
    );
    let rows = place.analysis("--metrics mine.toml --show ours --per wave");
    let cells = Vec::from_iter(
        rows.iter().map(|row| (row["value"].as_f64(), text(row, "unit"), text(row, "note"))),
    );
    assert_eq!(
        cells,
        [(Some(0.2), "waves/unit", "above the peak of 0.100"), (Some(0.3), "things/wave", "")]
    );
    assert_eq!(
        place.figures("peak", "--metrics mine.toml --show crowding --constant room=2"),
        [Some(2.0)]
    );
    place.analyze("--metrics mine.toml").succeeds().prints(&["crowding", "things"]);
    place
        .analyze("--metrics mine.toml --explain crowding")
        .prints(&["$cu_per_gpu = 100 on this device"]);
}

#[test]
fn each_function_pools_as_documented() {
    for (formula, expected) in [
        ("largest(MINE) / smallest(MINE)", 3.5 / 2.5),
        ("instances(MINE)", 2.0),
        ("mean(SQ_WAVES / sum(MINE))", 3.125),
        ("weighted(SQ_WAVES)", 25.0),
        ("first(ABSENT, SQ_WAVES)", 20.0),
        ("@blocks * @block_threads", 1024.0),
        ("max(SQ_WAVES, 20)", 25.0),
        ("ceil(SQ_WAVES / 20)", 1.5),
        ("max(SQ_WAVES / sum(MINE), 3)", 20.0 / 6.0),
    ] {
        let place = with_metrics(&format!("metrics.m.formula = '{formula}'"));
        assert_eq!(
            place.figures("value", "--metrics mine.toml --show m"),
            [Some(expected)],
            "{formula}"
        );
    }
}

#[test]
fn a_replaced_metric_changes_those_built_on_it() {
    let place = with_metrics("counts.l2_hits.formula = '3'\ncounts.l2_misses.formula = '1'");
    assert_eq!(place.figures("value", "--metrics mine.toml --show l2_hit_rate"), [Some(75.0)]);
}

#[test]
fn a_file_that_cannot_work_says_why() {
    let analyze = |toml| with_metrics(toml).analyze("--metrics mine.toml --format csv");
    analyze("metrics.m.formula = 'SQ_WAVES +'").fails(&["mine.toml", "in m: expected a name"]);
    analyze("\nmetrics.m.formula = SQ_WAVES").fails(&["mine.toml", "line 2"]);
    let slip = analyze("metrics.m.formula = 'SQ_WAVSE'").succeeds().prints(&["\nk,m,,"]);
    slip.says(&["m needs SQ_WAVSE, which was not collected; did you mean SQ_WAVES"]);
    analyze("architectures = ['sm_90']").succeeds().says(&["mine.toml was not used"]);
}
