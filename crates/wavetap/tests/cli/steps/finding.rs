//! How steps are found, and what is set apart.

use serde_json::json;

use super::simulation::Job;
use super::{assert_fits_a_screen, assert_near, assert_parts_add_up, us};
use crate::support::{Place, kernels, ran};

fn step(job: &mut Job) {
    job.kernels(10, 99.0, 0.0);
    job.synchronize();
}

#[test]
fn a_step_runs_to_the_next_ones_start_and_warm_up_is_set_apart() {
    let job = Job::of(30, |job, number| {
        job.work(2000.0);
        job.range(&format!("ProfilerStep#{number}"), |job| {
            job.work(if number < 2 { 500_000.0 } else { 0.0 });
            step(job);
        });
    });
    let steady = &job.summary()["steady"];
    assert_eq!(
        json!([
            steady["found_by"],
            steady["warm_up_steps"],
            steady["steps"],
            steady["kernels"],
            steady["gpu_ns"]
        ]),
        json!(["marker", 2, 27, 10.0, 990_000])
    );
    assert_near(us(&steady["step_ns"]), 3007.0, 0.002);
    assert_near(us(&steady["warm_up_ns"]), 1_006_000.0, 0.002);
    assert_parts_add_up(steady);
}

#[test]
fn a_host_that_runs_ahead_does_not_shorten_steps() {
    let job = Job::of(20, |job, _| job.range("step", |job| job.kernels(10, 999.0, 0.0)));
    assert_near(us(&job.summary()["steady"]["step_ns"]), 10_000.0, 0.001);
}

#[test]
fn the_step_is_chosen_among_epochs_micro_batches_layers_and_checkpoints() {
    let job = Job::of(4, |job, _| {
        job.range("epoch", |job| {
            for _ in 0..6 {
                job.range("update", |job| {
                    for _ in 0..3 {
                        (0..5).for_each(|layer| {
                            job.range(&format!("layer{layer}"), |job| job.kernels(4, 50.0, 0.0))
                        });
                        job.kernel("loss", 10.0);
                    }
                    job.kernel("optimizer", 10.0);
                });
            }
            job.range("save", |job| job.work(100.0));
        })
    });
    let place = job.place();
    assert_eq!(place.json(&["summary", "rec"])["steady"]["marker"], "update");
    let by_epoch = place.json(&["summary", "rec", "--step-range", "epoch"]);
    assert_eq!(by_epoch["steady"]["kernels"], 6.0 * 64.0);
    place
        .wavetap(&["steps", "rec", "--step-range", "stpe"])
        .fails(&["no range or mark is called 'stpe'"]);
}

#[test]
fn validation_is_left_out_of_the_mean() {
    for is_marked in [true, false] {
        let train = |job: &mut Job| {
            (0..10).for_each(|_| job.kernel("backward", 100.0));
            step(job);
        };
        let job = Job::of(60, |job, number| {
            if is_marked {
                job.range("step", train)
            } else {
                train(job)
            }
            (0..if number % 15 == 14 { 5 } else { 0 }).for_each(|_| step(job));
        });
        let steady = &job.summary()["steady"];
        assert_eq!(
            json!([steady["kernels"], steady["irregular_steps"]]),
            json!([20.0, 3]),
            "{steady:#}"
        );
    }
}

#[test]
fn graph_launches_are_steps() {
    let steady = &Job::of(20, |job, _| job.graph(30, 9.0)).summary()["steady"];
    assert_eq!(json!([steady["found_by"], steady["kernels"]]), json!(["graph", 30.0]));
    assert_near(us(&steady["step_ns"]), 300.0, 0.001);
}

#[test]
fn a_job_with_no_period_is_given_none() {
    let place = Job::of(300, |job, number| {
        job.kernel(&format!("kernel_{}", number.pow(3) % 1009 % 17), 50.0)
    })
    .place();
    assert!(place.json(&["summary", "rec"])["steady"].is_null());
    place.wavetap(&["summary", "rec"]).succeeds().prints(&["No steps were found"]);
    place.wavetap(&["steps", "rec"]).succeeds().says(&["No steps were found"]);
    place.wavetap(&["summary", "rec", "--steps", "2"]).fails(&["--step-range", "--from"]);
}

#[test]
fn every_step_of_a_run_that_is_read_in_stretches_is_listed_once() {
    for is_marked in [true, false] {
        let step = |job: &mut Job| {
            job.graph(100, 9.0);
            job.kernels(5, 9.0, 0.0);
            job.synchronize();
        };
        let place =
            Job::of(2100, |job, _| if is_marked { job.range("step", step) } else { step(job) })
                .place();
        let all = "SELECT count(*), max(step), min(kernels), max(kernels), count(DISTINCT start_ns) FROM steps";
        assert_eq!(place.numbers(all), [2100, 2100, 105, 105, 2100]);
        let steady = &place.json(&["summary", "rec"])["steady"];
        assert_eq!(json!([steady["is_sample"], steady["kernels"]]), json!([true, 105.0]));
        let late = place.json(&["summary", "rec", "--steps", "2090-2099"]);
        assert_eq!(json!([late["steady"]["steps"], late["kernels"][0]["count"]]), json!([10, 20]));
    }
}

#[test]
fn record_ends_with_the_screen_that_summary_prints() {
    let place = Place::new();
    let recorded = ran(&mut place.record(&[], &[&kernels(), "ticks", "200"]))
        .succeeds()
        .says(&["A step takes"]);
    assert_fits_a_screen(&recorded.stderr);
    assert!(recorded.stderr.contains(&place.wavetap(&["summary", "rec"]).succeeds().stdout));
}

#[test]
fn ranges_alone_make_steps_however_many_there_are() {
    let place = Job::of(20_000, |job, _| {
        job.range("iteration", |job| (0..19).for_each(|_| job.range("part", |_| {})))
    })
    .place();
    assert_eq!(place.json(&["summary", "rec"])["steady"]["step_ns"], 20_000);
    assert_eq!(place.numbers("SELECT count(*), count(DISTINCT start_ns) FROM steps"), [20_000; 2]);
}

#[test]
fn a_flight_recorders_first_steps_are_warm_up_only_if_none_before_them_was_discarded() {
    let job = Job::of(40, |job, number| {
        job.range("step", |job| {
            job.work(if number < 10 { 3000.0 } else { 1000.0 });
            step(job);
        })
    });
    for (ns_before_first_step, warm_up_steps) in [(1000, 0), (1_000_000_000, 10)] {
        let place = job.place();
        place.wavetap(&["export", "rec", "--to", "sqlite", "-o", "flight.db"]).succeeds();
        let discard = format!(
            "INSERT INTO pauses (process, start_ns, end_ns, reason) \
             SELECT process, -5000000000, min(start_ns) - {ns_before_first_step}, 'discarded' FROM ranges"
        );
        ran(place.command("sqlite3").args(["flight.db", &discard])).succeeds();
        let steady = &place.json(&["summary", "flight.db"])["steady"];
        assert_eq!(
            json!([steady["warm_up_steps"], steady["start_up_ns"]]),
            json!([warm_up_steps, null])
        );
    }
}
