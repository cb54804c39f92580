//! Facts of a device that cannot be true, and figures that its hardware cannot reach.

use serde_json::Value;

use super::diagnoses::is_diagnosed;
use crate::support::{Place, repository};

const COUNTERS: &str = "GRBM_GUI_ACTIVE,SQ_ACTIVE_INST_VALU,SQ_ACTIVE_INST_SCA,SQ_VALU_MFMA_BUSY_CYCLES,\
                        SQ_LDS_IDX_ACTIVE,TCP_TOTAL_CACHE_ACCESSES_sum,TCC_REQ_sum,FETCH_SIZE,WRITE_SIZE";

/// A kernel of 1 ms at 2 GHz on a device that truly has these, which keeps its vector units and its
/// fabric this busy.
fn kernel([units, dies]: [f64; 2], valu_percent: f64, gb_per_second: f64) -> String {
    let (valu, read) = (2e4 * units * valu_percent, gb_per_second * 1e6 / 1024.0);
    format!("0,k,64,64,0,1000000,{},{valu},0,0,0,0,0,{read},0", 2e6 * dies)
}

/// `facts` are the compute units, the dies, L2's channels, the clock and memory's bandwidth.
fn described(architecture: &str, facts: &str, kernel: &str) -> Place {
    let place = Place::with_workload(COUNTERS, &[kernel]);
    let header = "gpu_model,gpu_arch,cu_per_gpu,num_xcd,total_l2_chan,max_sclk,hbm_bw";
    place.put("rec/sysinfo.csv", &format!("{header}\nToy,{architecture},{facts}\n"));
    place
}

fn diagnosis(place: &Place, flags: &str) -> Value {
    place.analysis(&format!("--diagnosis {flags}")).remove(0)
}

#[test]
fn a_whole_mi300_that_is_described_as_one_die_is_read_as_eight() {
    let place = Place::new();
    let workload = repository("tests/fixtures/imports/faults/compute_one_xcd");
    let workload = workload.to_str().unwrap();
    place.wavetap(&["import", workload, "-o", "rec"]).succeeds();
    for source in [workload, "rec"] {
        let shown = ["analyze", source, "--show", "dram_peak_bandwidth"];
        place.wavetap(&shown).succeeds().says(&["num_xcd 1 was read as 8"]).prints(&["6,144"]);
    }
}

#[test]
fn what_the_chip_settles_is_corrected_and_said() {
    for (architecture, facts, truth, said) in [
        ("gfx942", "304,1,16,2100,665.6", [304.0, 8.0], "total_l2_chan 16 was read as 128"),
        ("gfx942", "228,8,128,2100,5324.8", [228.0, 6.0], "num_xcd 8 was read as 6"),
        ("gfx942", "80,1,16,2100,665.6", [80.0, 4.0], "num_xcd 1 was read as 4"),
        ("gfx950", "256,1,16,2200,1024", [256.0, 8.0], "hbm_bw 1,024 and"),
        ("gfx90a", "104,2,64,2000,3276.8", [104.0, 1.0], "num_xcd 2 was read as 1"),
    ] {
        let place = described(architecture, facts, &kernel(truth, 70.0, 600.0));
        is_diagnosed(&diagnosis(&place, ""), "compute", &["vector units 70% busy"]);
        place.analyze("--format csv").says(&["cannot be true of Toy", said]);
    }
}

#[test]
fn an_impossible_fact_that_nothing_settles_is_unknown() {
    let place = described("gfx942", "300,1,16,2100,5324.8", &kernel([300.0, 8.0], 70.0, 600.0));
    is_diagnosed(&diagnosis(&place, ""), "unknown", &["num_xcd", "--constant"]);
    is_diagnosed(&diagnosis(&place, "--constant num_xcd=8"), "compute", &["70% busy"]);

    // An idle clock, taken for the highest, would make the vector units seem fifteen times as busy.
    let place = described("gfx942", "304,8,128,132,5324.8", &kernel([304.0, 8.0], 5.0, 4000.0));
    is_diagnosed(&diagnosis(&place, ""), "memory", &["DRAM at 75%", "vector units 5% busy"]);
    place.analyze("").prints(&["max_sclk 132", "not used"]);
}

#[test]
fn a_partition_is_not_held_against_the_whole_chips_memory() {
    let place = described("gfx942", "38,8,128,2100,5324.8", &kernel([38.0, 1.0], 10.0, 600.0));
    is_diagnosed(
        &diagnosis(&place, ""),
        "unknown",
        &["10% busy", "DRAM at 600 GB/s", "hbm_bw=VALUE"],
    );
    place.analyze("").prints(&["num_xcd 8 was read as 1", "a partition of Toy"]);
    is_diagnosed(&diagnosis(&place, "--constant hbm_bw=667"), "memory", &["DRAM at 90%"]);
}

#[test]
fn a_figure_beyond_the_hardware_withholds_the_limiter() {
    for (kernel, finding) in [
        (kernel([100.0, 1.0], 10.0, 1880.0), "dram_throughput is 188% of its peak"),
        (kernel([100.0, 1.0], 150.0, 10.0), "valu_utilization is 150% of its peak"),
        (kernel([100.0, 8.0], 70.0, 10.0), "clock_rate is 16 GHz, with a peak of 2"),
    ] {
        let place = described("gfx90a", "100,1,32,2000,1000", &kernel);
        is_diagnosed(&diagnosis(&place, ""), "unknown", &[finding, "correct them with --constant"]);
        assert!(!place.analyze("").succeeds().stdout.contains("allows for that"));
    }
}

#[test]
fn what_the_hardware_can_pass_is_no_fault() {
    let place = described("gfx942", "304,8,128,2100,5000", &kernel([304.0, 8.0], 10.0, 9000.0));
    is_diagnosed(&diagnosis(&place, ""), "memory", &["DRAM at 180%", "the cache in front of it"]);
    let place = described("gfx950", "256,8,128,2200,8000", &kernel([256.0, 8.0], 150.0, 10.0));
    is_diagnosed(&diagnosis(&place, ""), "compute", &["vector units 150% busy"]);
}

#[test]
fn a_constant_in_the_wrong_unit_is_refused() {
    let place = described("gfx90a", "100,1,32,0,1000", &kernel([100.0, 1.0], 70.0, 10.0));
    for value in ["0", "1.7", "1700000000"] {
        let problem = format!("--constant max_sclk={value} cannot be true");
        place.analyze(&format!("--constant max_sclk={value}")).fails(&[&problem, "500 and 3,000"]);
    }
}

/// Its counters have 64 channels of L2, and its sysinfo.csv 128.
#[needs(samples)]
#[test]
fn facts_that_disagree_withhold_the_limiter_until_they_are_given() {
    let place = Place::with_sample_workload("mi350_vcopy");
    let likely = "--constant num_xcd=4,total_l2_chan=64";
    is_diagnosed(&diagnosis(&place, ""), "unknown", &["facts disagree", likely]);
    place.analyze("--show ipc").says(&["contradict num_xcd 8 and total_l2_chan 128"]);
    is_diagnosed(
        &diagnosis(&place, &format!("{likely},hbm_bw=4096")),
        "latency",
        &["memory at 24%"],
    );
}
