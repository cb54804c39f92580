//! Jobs with several streams or GPUs in one process, and when a light recording takes their work to have run.

use serde_json::{Value, json};

use super::simulation::{Job, Queue};
use super::{advice_ids, assert_near, number, us};
use crate::support::{Place, ran};

const STEPS: usize = 60;
const MAIN: Queue = (0, 7);
const SIDE: Queue = (0, 8);
const DEFAULT: Queue = (0, 5);
const BLOCKING: Queue = (0, 6);
const GPUS: [Queue; 4] = [(0, 10), (1, 11), (2, 12), (3, 13)];

fn synchronize_all(job: &mut Job) {
    GPUS.into_iter().for_each(|gpu| job.on(gpu).synchronize_device());
}

fn one_thread_for_all_gpus(job: &mut Job) {
    GPUS.into_iter().for_each(|gpu| job.on(gpu).kernels(3, 200.0, 0.0));
    synchronize_all(job);
}

fn layers_split_over_gpus(job: &mut Job) {
    job.on(GPUS[0]).kernel("embed", 10.0);
    for gpu in GPUS {
        let before = job.queue;
        job.on(gpu).after(before);
        (0..4).for_each(|_| job.kernels(5, 60.0, 0.0));
    }
    job.kernel("head", 50.0);
    job.synchronize();
}

/// Only the second GPU's launches show where the step ends.
fn gpus_take_turns_until_a_read(job: &mut Job) {
    for _ in 0..2 {
        job.on(GPUS[0]).after(GPUS[1]).kernel("produce", 300.0);
        job.on(GPUS[1]).after(GPUS[0]).kernel("consume", 200.0);
    }
    job.copy("DtoH", 4096, 10.0, true);
}

fn assert_steps_are_whole(job: &Job, kernels: f64) {
    let place = job.place();
    let steady = &place.json(&["summary", "rec"])["steady"];
    assert_near(us(&steady["step_ns"]), job.length() / STEPS as f64, 0.01);
    assert_near(number(&steady["kernels"]), kernels, 0.01);
    assert_eq!(place.count("steps"), STEPS as i64);
}

#[test]
fn a_step_covers_every_gpu_that_a_loop_visits() {
    let job = Job::of(STEPS, |job, _| one_thread_for_all_gpus(job));
    assert_steps_are_whole(&job, 12.0);
    assert_eq!(job.place().numbers("SELECT DISTINCT kernels FROM steps"), [12]);
    assert_steps_are_whole(&Job::of(STEPS, |job, _| layers_split_over_gpus(job)), 82.0);
    assert_steps_are_whole(&Job::of(STEPS, |job, _| gpus_take_turns_until_a_read(job)), 4.0);
}

#[test]
fn steps_are_found_however_the_gpus_threads_take_turns() {
    let mut seed = 1u64;
    let job = Job::of(STEPS, |job, _| {
        let mut launched = [0; GPUS.len()];
        while launched != [30; GPUS.len()] {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let gpu = (seed >> 62) as usize;
            if launched[gpu] < 30 {
                let name = format!("kernel_{}", launched[gpu]);
                job.on(GPUS[gpu]).on_thread(2 + gpu as u64, |job| job.kernel(&name, 60.0));
                launched[gpu] += 1;
            }
        }
        synchronize_all(job);
    });
    assert_steps_are_whole(&job, 120.0);
}

/// Of what `--light` would have recorded of `rec`, had it timed no copy, and only the kernels that `timed` picks.
fn light_summary(job: &Job, place: &Place, timed: &str) -> Value {
    place.wavetap(&["export", "rec", "--to", "sqlite", "-o", "light.db"]).succeeds();
    let sql = format!(
        "UPDATE runs SET json = json_set(json, '$.light', json('true')); \
         UPDATE copies SET timing = 'untimed', start_ns = call.start_ns, end_ns = call.start_ns \
         FROM api_calls call WHERE call.correlation_id = copies.correlation_id; \
         UPDATE kernels SET timing = 'sampled', weight = 1; \
         UPDATE kernels SET timing = 'untimed', weight = NULL, start_ns = call.start_ns, end_ns = call.start_ns \
         FROM api_calls call WHERE call.correlation_id = kernels.correlation_id AND NOT ({timed}); \
         INSERT INTO queues SELECT process, 0, {}, 'default' FROM processes; \
         INSERT INTO queues SELECT process, 0, {}, 'blocking' FROM processes; {}",
        DEFAULT.1,
        BLOCKING.1,
        job.waits_as_sql()
    );
    std::fs::write(place.path("thin.sql"), sql).unwrap();
    ran(place.command("sqlite3").args(["-bail", "light.db", ".read thin.sql"])).succeeds();
    place.json(&["summary", "light.db"])
}

#[test]
fn a_light_recording_shows_as_much_idle_time_as_a_full_trace() {
    let waits_for_one_stream_of_two: fn(&mut Job) = |job| {
        job.on(SIDE).kernel("edges", 50.0);
        job.on(MAIN).kernel("interior", 900.0);
        job.on(SIDE).synchronize();
        job.work(600.0);
        job.kernel("unpack", 20.0);
        job.synchronize_device();
    };
    let waits_for_an_unused_stream = |job: &mut Job| {
        job.on(MAIN).kernels(4, 500.0, 0.0);
        job.on(SIDE).synchronize();
        job.synchronize_device();
    };
    let waits_for_each_stream = |job: &mut Job| {
        (1..5).for_each(|stream| {
            job.on((0, stream)).kernel(&format!("k{stream}"), 300.0 * stream as f64)
        });
        (1..5).for_each(|stream| job.on((0, stream)).synchronize());
    };
    let streams_take_turns = |job: &mut Job| {
        for _ in 0..3 {
            job.on(MAIN).after(SIDE).kernel("produce", 300.0);
            job.on(SIDE).after(MAIN).kernel("consume", 200.0);
        }
        job.synchronize();
        job.work(400.0);
    };
    let streams_end_before_the_wait = |job: &mut Job| {
        job.on(MAIN).kernel("one", 900.0);
        job.on(SIDE).kernel("other", 900.0);
        job.work(1200.0);
        job.synchronize_device();
    };
    let streams_take_turns_while_the_host_works = |job: &mut Job| {
        job.on(MAIN).kernel("produce", 900.0);
        job.on(SIDE).after(MAIN).kernel("consume", 900.0);
        job.work(1850.0);
        job.synchronize_device();
    };
    let streams_take_turns_unasked = |job: &mut Job| {
        job.on(BLOCKING).kernel("produce", 600.0);
        job.on(DEFAULT).implicitly_after(BLOCKING).kernel("exchange", 600.0);
        job.on(BLOCKING).implicitly_after(DEFAULT).kernel("consume", 600.0);
        job.work(1850.0);
        job.synchronize_device();
    };
    let steps = [
        streams_take_turns_while_the_host_works,
        streams_take_turns_unasked,
        waits_for_one_stream_of_two,
        waits_for_an_unused_stream,
        waits_for_each_stream,
        streams_take_turns,
        streams_end_before_the_wait,
        one_thread_for_all_gpus,
        layers_split_over_gpus,
        gpus_take_turns_until_a_read,
    ];
    for (index, step) in steps.into_iter().enumerate() {
        let job = Job::of(STEPS, |job, _| job.range("step", step));
        let place = job.place();
        let timed = "dispatch_id % 97 = 0 OR dispatch_id IN (SELECT min(dispatch_id) FROM kernels GROUP BY name, device)";
        let (full, light) = (place.json(&["summary", "rec"]), light_summary(&job, &place, timed));
        assert_eq!(advice_ids(&light), advice_ids(&full), "job {index}");
        assert_near(us(&light["steady"]["busy_ns"]), us(&full["steady"]["busy_ns"]), 0.02);
    }
}

#[test]
fn steps_that_differ_from_their_estimate_keep_their_lengths_and_get_no_advice() {
    let job = Job::of(STEPS, |job, number| {
        job.kernels(20, [500.0, 200.0, 800.0][number % 3], 0.0);
        job.synchronize();
    });
    let place = job.place();
    let (full, light) =
        (place.json(&["summary", "rec"]), light_summary(&job, &place, "dispatch_id <= 60"));
    assert_eq!(light["advice"], json!([]));
    for key in ["min_ns", "max_ns", "busy_ns"] {
        assert_near(us(&light["steady"][key]), us(&full["steady"][key]), 0.02);
    }
}

#[test]
fn work_that_overlaps_is_not_called_busy_time() {
    let job = Job::of(STEPS, |job, _| {
        job.on(MAIN).kernel("one", 400.0);
        job.on(SIDE).kernel("other", 400.0);
        job.synchronize_device();
        job.work(86.0);
    });
    let place = job.place();
    light_summary(&job, &place, "dispatch_id <= 8");
    let said =
        place.wavetap(&["summary", "light.db"]).succeeds().prints(&["Sum of work", "≈ 161.1%"]);
    assert!(!said.stdout.contains("Share busy"), "{}", said.stdout);
}

#[test]
fn kernels_that_were_never_timed_are_not_taken_for_idle_time() {
    let job = Job::of(STEPS, |job, _| one_thread_for_all_gpus(job));
    let place = job.place();
    let summary = light_summary(&job, &place, "false");
    assert_eq!(summary["advice"], json!([]));
    let said = place
        .wavetap(&["summary", "light.db"])
        .succeeds()
        .prints(&["most kernels were never timed"]);
    assert!(!said.stdout.contains("≈ 0 ns"), "{}", said.stdout);
}
