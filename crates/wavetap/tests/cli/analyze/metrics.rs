//! How values are pooled, normalised, flagged and explained.

use super::text;
use crate::support::{Place, kernels};

const COUNTERS: &str = "SQ_WAVES,GRBM_GUI_ACTIVE,SQ_INSTS,TCC_HIT_sum,TCC_MISS_sum";

fn two_launches() -> Place {
    Place::with_workload(
        COUNTERS,
        &["4,k,64,64,0,1000,1,500,100,1,1", "5,k,192,64,1000,4000,3,1500,700,9,89"],
    )
}

#[test]
fn csv_begins_with_the_fixed_columns_and_metrics() {
    let csv = two_launches().analyze("--format csv").succeeds().stdout;
    let starts = Vec::from_iter(
        csv.lines().take(6).map(|line| Vec::from_iter(line.split(',').take(4)).join(",")),
    );
    assert_eq!(
        starts,
        [
            "kernel,metric,value,unit",
            "k,ipc,,instructions/cycle",
            "k,occupancy_waves,,waves",
            "k,valu_utilization,,%",
            "k,l2_hit_rate,10.0,%",
            "k,dram_read_bandwidth,,GB/s",
        ]
    );
}

#[test]
fn a_ratio_is_of_sums_in_every_grouping() {
    let place = two_launches();
    let rates = |flags| place.figures("value", &format!("--show l2_hit_rate {flags}"));
    assert_eq!(
        [rates(""), rates("--by all"), rates("--dispatch 4")],
        [[Some(10.0)], [Some(10.0)], [Some(50.0)]]
    );
    assert_eq!(rates("--by shape"), [Some(900.0 / 98.0), Some(50.0)]);
}

#[test]
fn counts_are_given_for_each_kernel_wave_cycle_or_second() {
    let place = two_launches();
    for (per, value, unit) in [
        ("kernel", 400.0, ""),
        ("wave", 200.0, "/wave"),
        ("cycle", 0.4, "/cycle"),
        ("second", 2e8, "/s"),
    ] {
        let rows = place.analysis(&format!("--show instructions,l2_hit_rate --per {per}"));
        assert_eq!(
            (rows[0]["value"].as_f64(), text(&rows[0], "unit")),
            (Some(value), &*format!("instructions{unit}"))
        );
        assert_eq!((rows[1]["value"].as_f64(), text(&rows[1], "unit")), (Some(10.0), "%"));
    }
}

#[test]
fn a_ratio_takes_its_parts_from_one_pass_where_one_has_them() {
    let place = Place::with_workload("TCC_HIT_sum", &["0,k,64,64,0,9,900"]);
    place.put_pass("SQ_LEVEL_WAVES.csv", "TCC_HIT_sum,TCC_MISS_sum", &["0,k,64,64,0,9,1,3"]);
    assert_eq!(place.by_dispatch("l2_hit_rate"), [Some(25.0)]);
}

#[test]
fn instances_are_added_up_only_if_all_are_there() {
    let place =
        Place::with_workload("TCC_HIT[0],TCC_HIT[1]", &["0,k,64,64,0,9,2,3", "1,k,64,64,9,20,2,"]);
    assert_eq!(place.by_dispatch("l2_hits"), [Some(5.0), None]);
}

#[test]
fn explain_shows_the_formula_the_inputs_and_their_passes() {
    let place = two_launches();
    place.put_pass(
        "SQ_LEVEL_WAVES.csv",
        "SQ_ACCUM_PREV_HIRES",
        &["0,k,64,64,0,1,1000", "1,k,192,64,1,2,7000"],
    );
    place.analyze("--explain occupancy_waves").succeeds().prints(&[
        "occupancy_waves = SQ_LEVEL_WAVES_ACCUM / first_pass(cycles)",
        "cycles = GRBM_GUI_ACTIVE / $num_xcd",
        "k: 4 waves (from 2 dispatches)",
        "4,000  pass 1 (SQ_LEVEL_WAVES.csv)",
        "1,000  pass 0 (pmc_perf.csv)",
    ]);
    assert_eq!(
        place.figures("pass", "--explain occupancy_waves"),
        [None, Some(1.0), Some(0.0), None]
    );
}

#[test]
fn every_blank_has_its_reason() {
    let place =
        Place::with_workload("TCC_HIT_sum,TCC_MISS_sum,TCC_REQ_sum", &["0,k,64,64,0,100,0,0,320"]);
    place.put("rec/sysinfo.csv", "gpu_model,gpu_arch,max_sclk\nToy,gfx90a,0\n");
    for (metric, reason) in [
        ("ipc", "SQ_INSTS was not collected"),
        ("l2_hit_rate", "its formula would divide by 0"),
        ("l2_throughput", "the device's max_sclk is unknown; give --constant max_sclk=VALUE"),
        ("launch_shared_bytes", "the launch's @shared_bytes was not recorded"),
    ] {
        place
            .analyze(&format!("--explain {metric}"))
            .succeeds()
            .prints(&[&format!("blank, because {reason}")]);
        let row = &place.analysis(&format!("--show {metric}"))[0];
        assert_eq!((row["value"].as_f64(), text(row, "note")), (None, reason));
    }
    place
        .analyze("--explain ipc")
        .prints(&["SQ_INSTS, SQ_BUSY_CU_CYCLES", "record --counters ipc"]);
    assert_eq!(
        place.figures("value", "--show l2_throughput --constant max_sclk=1000"),
        [Some(10.0)]
    );
}

#[test]
fn a_value_above_the_peak_is_flagged_in_every_view() {
    let place = Place::with_workload(
        "SQ_INSTS,SQ_BUSY_CU_CYCLES",
        &["0,odd,64,64,0,90,70,10", "1,sound,64,64,90,99,50,10"],
    );
    let notes = place.analysis("--show ipc");
    assert_eq!([text(&notes[0], "note"), text(&notes[1], "note")], ["above the peak of 5", ""]);
    place.analyze("").prints(&["ipc is 7 instructions/cycle, above the hardware's peak of 5"]);
    place.analyze("--show ipc").prints(&["!7  odd", " 5  sound", "! above the hardware's peak"]);
    place.analyze("--explain ipc").prints(&["odd: 7 instructions/cycle (above the peak of 5)"]);
}

#[test]
fn a_mistake_names_what_is_near_or_what_there_is() {
    let place = two_launches();
    for (flags, remedy) in [
        ("--show l2_hit_rte", "did you mean l2_hit_rate"),
        ("--explain SQ_WAVSE", "did you mean SQ_WAVES"),
        ("--show speed_of_light", "did you mean speed-of-light"),
        ("--explain lds", "lds is a set"),
        ("--constant max_slck=1", "did you mean max_sclk"),
        ("--dispatch 9", "go from 4 to 5"),
        ("--kernels gemm", "matches no chosen dispatch"),
        ("--architecture mi300", "such as gfx942"),
        ("--metrics ipc", "use --show"),
        ("--process 9", "These did: 1"),
    ] {
        assert_eq!(place.analyze(flags).fails(&[remedy]).stdout, "");
    }
}

#[test]
fn a_recording_with_no_counters_says_how_to_collect_them() {
    Place::with(&[&kernels(), "mixed"])
        .analyze("")
        .fails(&["has no counters", "--counters speed-of-light"]);
}

#[test]
fn a_kernels_name_stays_text() {
    let place = Place::with_workload(COUNTERS, &["0,\"=a,\"\"b\"\"\x1b[2J\",64,64,0,9,1,1,1,1,1"]);
    assert_eq!(place.analysis("--diagnosis")[0]["kernel"], "=a,\"b\"\x1b[2J");
    place.analyze("--format csv").prints(&["\n\"'=a,\"\"b\"\""]);
    for view in ["", "--show ipc", "--explain ipc"] {
        assert!(!place.analyze(view).succeeds().prints(&["\\u{1b}[2J"]).stdout.contains('\x1b'));
    }
}
