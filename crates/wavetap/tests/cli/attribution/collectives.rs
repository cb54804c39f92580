use serde_json::{Value, json};
use wavetap_store::Run;
use wavetap_store::schema::{Collective, Rows, api_calls, collectives, kernels, processes};

use super::each;
use super::job::MS;
use crate::support::Place;

/// Each rank has a kernel of this many microseconds for each of its calls, which all move 1 MB in a group of four.
fn report(operation: Collective, lengths: &[&[i64]]) -> (Place, Value) {
    let (place, mut rows) = (Place::new(), Rows::default());
    for (process, lengths) in (0..).zip(lengths) {
        rows.processes.push(processes::Row { process, rank: Some(process), ..Default::default() });
        for (id, length) in (1..).zip(*lengths) {
            // The ranks' clocks are far apart.
            let (start_ns, correlation_id) = (id * MS + process * 777 * MS, Some(id));
            let call = collectives::Row {
                process,
                start_ns,
                end_ns: start_ns + 50,
                operation: operation.into(),
                ..Default::default()
            };
            let group = collectives::Row {
                group_id: Some("a1"),
                group_size: Some(4),
                rank_in_group: Some(process),
                ..call
            };
            rows.collectives.push(collectives::Row { bytes: Some(1_000_000), ..group });
            let (start_ns, name) = (start_ns + 20, "cuLaunchKernelEx");
            rows.api_calls.push(api_calls::Row {
                process,
                name,
                correlation_id,
                start_ns,
                end_ns: start_ns,
                ..Default::default()
            });
            let (end_ns, name) = (start_ns + length * 1000, "ncclDevKernel_Generic");
            rows.kernels.push(kernels::Row {
                process,
                dispatch_id: id,
                correlation_id,
                name,
                start_ns,
                end_ns,
                ..Default::default()
            });
        }
    }
    crate::written::write(&place, "rec", rows, Run::default());
    let report = place.json(&["collectives", "rec", "--whole"]);
    (place, report)
}

#[test]
fn the_rank_with_the_shortest_kernel_came_last_and_gives_the_bandwidth() {
    let (place, report) =
        report(Collective::AllReduce, &[&[40, 70], &[40, 70], &[10, 10], &[40, 70]]);
    let exchange = &report["exchanges"][0];
    assert_eq!(
        json!([exchange["calls"], exchange["transfer_ns"], exchange["wait_ns"]]),
        json!([8, 10_000, 270_000])
    );
    assert_eq!(
        json!([exchange["bytes_per_second"], exchange["bus_bytes_per_second"]]),
        json!([100e9, 150e9])
    );
    assert_eq!(each(&report["ranks"], "rank"), json!([2, 0, 1, 3]));
    assert_eq!(each(&report["ranks"], "times_last"), json!([2, 0, 0, 0]));
    assert_eq!(each(&report["ranks"], "caused_wait_ns"), json!([90_000, 0, 0, 0]));
    place.wavetap(&["collectives", "rec", "--whole"]).prints(&[
        " 150 GB/s",
        "all_reduce among 4 ranks (group a1)",
        "2 of 2",
    ]);
    place
        .wavetap(&["collectives", "rec", "--whole", "--format", "csv"])
        .prints(&["all_reduce,,a1,4,1000000,8,8,"]);
}

#[test]
fn with_a_rank_missing_no_one_is_blamed_and_the_bandwidth_is_a_bound() {
    let (place, report) = report(Collective::AllGather, &[&[40], &[40], &[10]]);
    assert_eq!(report["ranks"], json!([]));
    let exchange = &report["exchanges"][0];
    assert_eq!(
        json!([exchange["bytes"], exchange["wait_ns"], exchange["bus_bytes_per_second"]]),
        json!([4_000_000, null, 75e9])
    );
    place.wavetap(&["collectives", "rec", "--whole"]).prints(&["≥75 GB/s", "lower bound"]);
}
