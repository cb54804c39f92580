//! The limiter, its evidence and the default report.

use serde_json::Value;

use super::text;
use crate::support::Place;

/// A device whose metrics are given as they are. Each launch is its nanoseconds and `ID=VALUE`s.
fn measured(launches: &[(u64, &str)]) -> Place {
    let pairs =
        |text| Vec::from_iter(str::split(text, ' ').map(|pair| pair.split_once('=').unwrap()));
    let ids = Vec::from_iter(pairs(launches[0].1).into_iter().map(|(id, _)| match id {
        "compute" | "memory" | "dram" | "l2" | "shared" => format!("{id}_throughput"),
        id => id.into(),
    }));
    let row = |(id, (ns, values)): (usize, &(u64, _))| {
        let values = Vec::from_iter(pairs(*values).into_iter().map(|(_, value)| value));
        format!("{id},k,64,64,0,{ns},{}", values.join(","))
    };
    let rows = Vec::from_iter(launches.iter().enumerate().map(row));
    let place = Place::with_workload(
        &ids.join(",").to_uppercase(),
        &Vec::from_iter(rows.iter().map(|row| &**row)),
    );
    let metric =
        |id: &String| format!("metrics.{id}.formula = 'weighted({})'\n", id.to_uppercase());
    place.put("m.toml", &String::from_iter(ids.iter().map(metric)));
    place
}

/// The limiter, the evidence and the advice.
fn verdict(row: &Value) -> String {
    ["limiter", "evidence", "advice"].map(|column| text(row, column)).join(" | ")
}

#[track_caller]
pub fn is_diagnosed(row: &Value, limiter: &str, phrases: &[&str]) {
    let verdict = verdict(row);
    assert!(
        row["limiter"] == limiter && phrases.iter().all(|one| verdict.contains(one)),
        "{}: {verdict}",
        row["kernel"]
    );
}

#[test]
fn each_rule_gives_its_limiter_evidence_and_advice() {
    for (values, limiter, phrases) in [
        ("compute=10 memory=90 dram=90", "memory", ["DRAM at 90%", "move fewer bytes"]),
        (
            "compute=5 memory=90 dram=90 load_efficiency=12",
            "memory",
            ["use 12%", "neighbouring addresses"],
        ),
        (
            "compute=9 memory=55 shared=55 shared_conflict_share=89",
            "memory",
            ["take 89%", "pad or swizzle"],
        ),
        ("compute=82 memory=80 dram=80", "memory", ["compute at 82%", "only one of the two"]),
        ("compute=90 memory=9 lane_utilization=25", "compute", ["25% of lanes", "lanes together"]),
        (
            "compute=93 memory=95 shared=95 matrix_utilization=93",
            "compute",
            ["matrix cores 93%", "little is left"],
        ),
        (
            "compute=55 memory=30 matrix_utilization=55 occupancy=12",
            "compute",
            ["cores 55%", "feed the matrix"],
        ),
        (
            "compute=65 memory=92 dram=92 matrix_utilization=65",
            "memory",
            ["DRAM at 92%", "matrix cores 65%"],
        ),
        (
            "compute=20 memory=30 occupancy=80 stall_barrier=60 stall_memory=9",
            "latency",
            ["60% of their time at barriers", "fewer barriers"],
        ),
        (
            "compute=20 memory=30 occupancy=12 theoretical_occupancy=13 occupancy_by_registers=13",
            "occupancy",
            ["12% of a possible 13%", "use fewer registers"],
        ),
        (
            "compute=20 memory=30 occupancy=12 theoretical_occupancy=13 occupancy_by_shared=13",
            "occupancy",
            ["64 threads a block", "use less shared memory"],
        ),
        (
            "compute=9 memory=9 occupancy=15 theoretical_occupancy=100",
            "occupancy",
            ["15% of a possible 100%", "even out"],
        ),
        (
            "compute=2 memory=3 device_fill=1",
            "too small",
            ["1 block, 1% of what", "launch more blocks"],
        ),
        ("dram=70", "memory", ["DRAM at 70%", "--counters speed-of-light"]),
        ("l2=70", "unknown", ["L2 at 70%", "--counters speed-of-light"]),
    ] {
        let place = measured(&[(1_000_000, values)]);
        is_diagnosed(&place.analysis("--metrics m.toml --diagnosis")[0], limiter, &phrases);
    }
}

#[test]
fn a_kernel_is_judged_by_the_launches_where_its_time_goes() {
    let diagnose = |short: usize, long| {
        let launches = [vec![(2_000, "compute=1 memory=2"); short], vec![long]].concat();
        measured(&launches).analysis("--metrics m.toml --diagnosis").remove(0)
    };
    is_diagnosed(
        &diagnose(20, (2_000, "compute=1 memory=2")),
        "too small",
        &["runs for 2 µs", "fuse it"],
    );
    is_diagnosed(&diagnose(20, (160_000, "compute=20 memory=30")), "latency", &[]);
    let mixed = diagnose(30, (140_000, "compute=9 memory=95"));
    is_diagnosed(
        &mixed,
        "memory",
        &["launches differ, with 30% of the time in \"too small\" ones"],
    );
}

#[needs(samples)]
#[test]
fn mixbench_turns_from_memory_to_compute_as_its_arithmetic_grows() {
    let place = Place::with_sample_workload("mi200_mixbench");
    let rows = place.analysis("--diagnosis --kernels func<(double|float),");
    assert_eq!(rows.len(), 66);
    for row in rows {
        let (name, _) = text(&row, "kernel").split_once("u>(").unwrap();
        match name.rsplit(' ').next().unwrap().parse().unwrap() {
            0..=20 => is_diagnosed(&row, "memory", &["DRAM at"]),
            64.. => is_diagnosed(&row, "compute", &["vector units", "roof"]),
            _ => assert!(["memory", "compute"].contains(&text(&row, "limiter"))),
        }
    }
}

#[needs(samples)]
#[test]
fn cycles_counted_around_a_short_kernel_do_not_pass_for_low_occupancy() {
    let place = Place::with_sample_workload("mi300x_vcopy");
    is_diagnosed(
        &place.analysis("--diagnosis")[0],
        "latency",
        &["waiting for memory", "only 20 instructions"],
    );
    place.analyze("").prints(&["clock_rate is 21.1 GHz, above the hardware's peak of 2.10"]);
}

#[needs(samples)]
#[test]
fn the_report_is_one_screen_and_tells_its_kernels_apart() {
    for (workload, first) in
        [("mi100_vcopy", "memory"), ("mi200_mixbench", "compute"), ("mi300x_vcopy", "latency")]
    {
        let place = Place::with_sample_workload(workload);
        let report = place.analyze("").succeeds().prints(&["why:", "try:"]).stdout;
        assert!(report.lines().nth(3).unwrap().contains(first), "{report}");
        assert!(
            report.lines().count() <= 35 && report.lines().all(|line| line.chars().count() <= 100),
            "{report}"
        );
    }
    let name =
        |size| format!("{size},\"void f<{}, {size}>(int)\",64,64,0,9,1", "long_type_".repeat(9));
    let alike = Place::with_workload("A", &[&name(1), &name(2).replace("2>(int", "1>(int, int")]);
    let report = alike.analyze("").succeeds().stdout;
    let names = report.lines().filter_map(|line| line.split_once("  f<")).map(|(_, name)| name);
    assert_eq!(std::collections::BTreeSet::from_iter(names).len(), 2, "{report}");
}

#[test]
fn a_librarys_kernel_is_not_to_be_rewritten_and_transposes_call_for_channels_last() {
    let place = Place::with_workload(
        "A",
        &[
            "1,\"void at::native::batch_norm_backward_kernel<float>(int)\",64,64,0,850,1",
            "2,\"void cudnn::engines_precompiled::nchwToNhwcKernel<float>(int)\",64,64,0,150,1",
        ],
    );
    place.analyze("--top 1").succeeds().prints(&[
        "it is a library kernel",
        "transposes take 15%",
        "channels_last",
    ]);
}
