//! `record --pc-sampling` and `--instruction-counts` with no GPU. A stand-in on NVIDIA's headers hands the agent
//! what an H200 gave for `tests/gpu/programs/divergent.cu`.

use std::fs;

use crate::support::{Place, Ran, build, build_on_cupti, ran, repository};

/// Those of the loop's body, and of the branch around the loop.
const BODY: i64 = 10;
const BRANCH: i64 = 7;

fn captured(name: &str) -> std::path::PathBuf {
    repository(&format!("tests/fixtures/captures/{name}"))
}

fn record(flags: &[&str], variables: &[(&str, &str)]) -> (Place, Ran) {
    let place = Place::new();
    let mut command =
        place.record(flags, &[&build("replay", "replay", &["-lOpenCL"]), "one-kernel"]);
    let stand_in = build_on_cupti("stand-ins/instructions", "instructions/libcupti.so.13", &[]);
    command.env("OWN_CUPTI", stand_in).env("CAPTURE", captured("cupti-13.0.txt"));
    command
        .env("INSTRUCTIONS", captured("divergent.txt"))
        .env("MODULE", captured("divergent.cubin"));
    let output =
        ran(command.env("WAVETAP_CLOCK", "monotonic").envs(variables.iter().copied())).succeeds();
    (place, output)
}

fn has_all(place: &Place, word: &str, columns_and_table: &str) {
    let text = fs::read_to_string(captured("divergent.txt")).unwrap();
    let rows = text.lines().filter_map(|line| line.strip_prefix(word));
    let sql = format!("SELECT instruction_offset, {columns_and_table} ORDER BY 1, 2");
    assert_eq!(place.rows(&sql), Vec::from_iter(rows.map(|row| row.trim().replace(' ', ","))));
}

#[test]
fn samples_and_counts_are_decoded_and_joined_at_their_lines() {
    let (sampled, counted) =
        (record(&["--pc-sampling"], &[]).0, record(&["--instruction-counts"], &[]).0);
    has_all(&sampled, "sample", "reason, samples FROM pc_samples");
    has_all(&counted, "count", "executions, active_lanes FROM instruction_counts");
    sampled.lost_nothing();

    let source = sampled.json(&["source", "rec", counted.path("rec").to_str().unwrap()]);
    let kernel = &source["kernels"][0];
    let top = &kernel["lines"][0];
    assert_eq!(
        (top["line"].as_i64(), top["active_lanes"].as_f64()),
        (Some(BODY), Some(8.0)),
        "{top}"
    );
    assert_eq!(top["stalls"][0]["reason"], "mio_throttle");
    assert_eq!(kernel["divergent_branches"][0]["line"], BRANCH);
}

#[test]
fn an_overflow_is_reported_with_the_samples_that_were_read() {
    let (place, _) = record(&["--pc-sampling=4096"], &[("OVERFLOW", "1")]);
    assert_eq!(place.rows("SELECT DISTINCT period_cycles FROM pc_samples"), ["4096"]);
    place.wavetap(&["source", "rec"]).succeeds().prints(&["overflowed", "divergent.cu:10"]);
}

#[test]
fn where_warps_cannot_be_sampled_the_trace_is_still_made() {
    for (variable, status) in [("DENIED", "35"), ("DENIED", "27"), ("AVAILABILITY", "26")] {
        let (place, output) = record(&["--pc-sampling"], &[(variable, status)]);
        output.says(&["their warps were not sampled", &format!("CUPTI error {status}")]);
        assert_eq!(
            (place.count("pc_samples"), place.count("kernels WHERE name = 'divergent'")),
            (0, 1)
        );
    }
    record(&["--pc-sampling", "--instruction-counts"], &[]).1.says(&["cannot share a run"]);
}
