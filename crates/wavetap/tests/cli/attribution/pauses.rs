//! The line that the summary blames for a GPU that waits for its host.

use wavetap_store::schema::{api_calls, kernels};

use super::job::{Job, MS, Under};

fn synchronize(job: &mut Job, under: Under, start_ns: i64, end_ns: i64) {
    job.rows.api_calls.push(api_calls::Row {
        name: "cudaDeviceSynchronize",
        tid: under.tid,
        start_ns,
        end_ns,
        python_stack_id: under.python,
        ..Default::default()
    });
}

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
        synchronize(&mut job, optimizing, step + 8 * MS + 1000, step + 11 * MS);
    }
    let summary = job.write().json(&["summary", "rec"]);
    let advice =
        summary["advice"].as_array().unwrap().iter().find(|item| item["id"] == "host_wait");
    for item in [&summary["steady"]["idle"][0], advice.unwrap()] {
        assert_eq!(item["python"]["line"], "<module> (train.py:5)", "{item}");
    }
}

#[test]
fn the_line_is_that_of_the_waits_that_leave_the_gpu_idle() {
    let mut job = Job::new();
    let [in_layer, at_end] = [5, 9].map(|line| job.python(&[&format!("<module> train.py {line}")]));
    for step in (1..=30).map(|number| number * 13 * MS) {
        // Each layer is waited for, and the GPU is then idle for half a millisecond.
        for layer in (0..4).map(|number| step + number * MS) {
            job.kernel(in_layer, "layer", layer, MS / 2);
            synchronize(&mut job, in_layer, layer + 1000, layer + MS / 2 + 1000);
        }
        job.kernel(at_end, "backward", step + 4 * MS, 9 * MS - 20_000);
        synchronize(&mut job, at_end, step + 4 * MS + 1000, step + 13 * MS - 19_000);
        (5..13).for_each(|ms| job.sample(at_end, step + ms * MS));
    }
    let summary = job.write().json(&["summary", "rec"]);
    let advice = summary["advice"].as_array().unwrap().iter().find(|item| item["id"] == "sync");
    assert_eq!(advice.unwrap()["python"]["line"], "<module> (train.py:5)", "{summary:#}");
}
