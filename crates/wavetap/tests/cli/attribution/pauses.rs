//! The line that the summary blames for a GPU that waits for its host.

use wavetap_store::schema::{api_calls, kernels};

use super::job::{Job, MAIN, MS};

#[test]
fn the_line_is_that_of_the_pause_that_leaves_the_gpu_idle() {
    let mut job = Job::new();
    let [loading, forward, optimizing] =
        [5, 6, 7].map(|line| job.python(&[&format!("<module> train.py {line}")]));
    for step in (1..=30).map(|number| number * 11 * MS) {
        // Loading takes 2 ms. The optimiser's 6 ms on the host pass while the first kernel runs.
        (0..2).for_each(|ms| job.sample(loading, step + ms * MS + MS / 2));
        job.kernel(forward, "forward", step + 2 * MS, 8 * MS);
        (2..8).for_each(|ms| job.sample(optimizing, step + ms * MS + MS / 2));
        let (start_ns, end_ns) = (step + 10 * MS, step + 11 * MS - 1000);
        let update = job.launch(optimizing, "update", step + 8 * MS, 0);
        job.rows.kernels.push(kernels::Row { start_ns, end_ns, ..update });
        job.rows.api_calls.push(api_calls::Row {
            name: "cudaDeviceSynchronize",
            tid: MAIN,
            start_ns: step + 8 * MS + 1000,
            end_ns: step + 11 * MS,
            ..Default::default()
        });
    }
    let summary = job.write().json(&["summary", "rec"]);
    let advice =
        summary["advice"].as_array().unwrap().iter().find(|item| item["id"] == "host_wait");
    for item in [&summary["steady"]["idle"][0], advice.unwrap()] {
        assert_eq!(item["python"]["line"], "<module> (train.py:5)", "{item}");
    }
}
