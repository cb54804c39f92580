use serde_json::json;
use wavetap_store::schema::{AllocationOperation, Allocator, allocations};

use super::each;
use super::job::{Job, MAIN, MS, Under};

impl Job {
    /// `bytes` is `None` for a free.
    fn change(
        &mut self,
        under: Under,
        start_ns: i64,
        address: i64,
        bytes: Option<i64>,
        allocator: Option<Allocator>,
    ) {
        let operation =
            if bytes.is_some() { AllocationOperation::Allocate } else { AllocationOperation::Free };
        self.rows.allocations.push(allocations::Row {
            device: bytes.and(Some(0)),
            tid: Some(under.tid),
            operation: operation.into(),
            address: Some(address),
            bytes,
            start_ns,
            end_ns: start_ns,
            allocator: allocator.map(Into::into),
            python_stack_id: under.python,
            ..Default::default()
        });
    }
}

const TENSOR: Option<Allocator> = Some(Allocator::PyTorch);

#[test]
fn the_peak_is_found_in_time_order_and_tensors_are_kept_apart_from_the_drivers_blocks() {
    let mut job = Job::new();
    let [first, second] = [1, 2].map(|line| job.python(&[&format!("<module> train.py {line}")]));
    job.change(first, MS, 0x1000, Some(9000), None);
    job.change(first, 2 * MS, 0x1000, Some(100), TENSOR);
    job.change(second, 3 * MS, 0x2000, Some(700), TENSOR);
    job.change(first, 5 * MS, 0x3000, Some(600), TENSOR);
    // Another thread's rows reach the table later.
    job.change(Under::default(), 4 * MS, 0x2000, None, TENSOR);
    job.change(Under::default(), 6 * MS, 0x7777, None, TENSOR);
    let place = job.write();
    let report = place.json(&["allocations", "rec"]);
    assert_eq!(
        (&report["peak_bytes"], each(&report["pools"], "peak_bytes")),
        (&json!(800), json!([800, 9000]))
    );
    let pool = &report["pools"][0];
    assert_eq!(pool["peak_time_ns"], 3 * MS);
    assert_eq!(
        each(&pool["holders"], "line"),
        json!(["<module> (train.py:2)", "<module> (train.py:1)"])
    );
    assert_eq!(each(&pool["holders"], "bytes"), json!([700, 100]));

    let later = place.json(&["allocations", "rec", "--from", "4.5ms"]);
    assert_eq!(each(&later["pools"][0]["holders"], "blocks"), json!([2]));
    assert_eq!(later["peak_bytes"], 700);
    place
        .wavetap(&["allocations", "rec", "--format", "csv"])
        .prints(&["0,,0,pytorch,800,700,1,<module> (train.py:2)"]);
}

#[test]
fn a_leak_is_told_from_what_each_step_frees() {
    let mut job = Job::new();
    let [passing, leaking] = [4, 8].map(|line| job.python(&[&format!("<module> train.py {line}")]));
    for step in 1..=12 {
        let (start, under) = (step * MS, job.ranges(MAIN, step * MS, &["step"]));
        (0..5).for_each(|at| job.kernel(under, &format!("k{at}"), start + at * 2000, 1000));
        job.change(passing, start + 10, 1, Some(50_000), TENSOR);
        job.change(leaking, start + 20, 100 + step, Some(2000), TENSOR);
        job.change(passing, start + 30, 1, None, TENSOR);
    }
    let place = job.write();
    let growth = &place.json(&["allocations", "rec"])["pools"][0]["growth"];
    assert_eq!(
        (&growth["bytes_per_step"], &growth["growing_steps"]),
        (&json!(2000), &growth["steps"])
    );
    assert_eq!(each(&growth["holders"], "line"), json!(["<module> (train.py:8)"]));
    place.wavetap(&["allocations", "rec"]).prints(&["Growth: 2.00 kB a step", "to 12.0 ms:"]);
}

#[test]
fn a_free_that_was_not_recorded_is_warned_of() {
    let mut job = Job::new();
    (1..=2).for_each(|at| job.change(Under::default(), at * MS, 0x10, Some(500), None));
    job.write()
        .wavetap(&["allocations", "rec"])
        .prints(&["(500 bytes)", "1 allocation had the address"]);
}
