//! Each fault is planted in a simulated job, and its predicted gain is set against that of removing it.

use serde_json::Value;

use super::simulation::Job;
use super::{advice_ids, assert_fits_a_screen, assert_near, assert_parts_add_up, us};
use crate::support::{Place, kernels, ran};

const STEPS: usize = 41;
const MISALIGNED: &str =
    "void cutlass::Kernel2<cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_tn_align1>(Params)";

/// `step` is told whether the fault is there. Returns the advice, which must lead and be gone without the fault.
#[track_caller]
fn leads(id: &str, step: impl Fn(&mut Job, usize, bool)) -> Value {
    let [faulty, fixed] = [true, false].map(|is_faulty| {
        Job::of(STEPS, |job, number| job.range("step", |job| step(job, number, is_faulty)))
    });
    let (summary, truth) = (faulty.summary(), (faulty.length() - fixed.length()) / STEPS as f64);
    assert_parts_add_up(&summary["steady"]);
    assert_eq!(advice_ids(&summary).first(), Some(&id), "{:#}", summary["advice"]);
    let advice = summary["advice"][0].clone();
    match advice["gain_range_ns"].as_array() {
        Some(range) => assert!(
            (us(&range[0]) * 0.95..=us(&range[1]) * 1.05).contains(&truth),
            "{truth}: {advice}"
        ),
        None => assert_near(us(&advice["gain_ns"]), truth, 0.1),
    }
    assert!(!advice_ids(&fixed.summary()).contains(&id));
    advice
}

fn says(advice: &Value, phrase: &str) -> bool {
    advice.to_string().contains(phrase)
}

#[test]
fn a_wait_for_input_gains_only_what_the_gpu_does_not_hide() {
    let advice = leads("host_wait", |job, _, is_faulty| {
        job.work(if is_faulty { 8000.0 } else { 0.0 });
        job.copy("HtoD", 4096, 50.0, false);
        job.kernels(10, 500.0, 5.0);
    });
    assert_near(us(&advice["gain_ns"]), 3100.0, 0.05);
    assert!(says(&advice, "waits for its input"));
}

#[test]
fn a_longer_pause_that_queued_work_hides_is_not_blamed() {
    let advice = leads("host_wait", |job, _, is_faulty| {
        job.work(if is_faulty { 1500.0 } else { 0.0 });
        job.copy("HtoD", 4096, 50.0, false);
        job.kernels(10, 800.0, 5.0);
        job.work(4000.0);
        job.kernel("optimizer", 500.0);
        job.synchronize();
    });
    assert!(says(&advice, "for 1.50 ms a step before it copies a batch in"), "{advice}");
}

#[test]
fn a_hidden_pause_is_blamed_if_the_gpu_runs_out_of_work_later() {
    let advice = leads("host_wait", |job, _, is_faulty| {
        job.kernel("large", 4100.0);
        job.work(if is_faulty { 4000.0 } else { 0.0 });
        job.kernel("late", 5.0);
        job.kernels(100, 5.0, 30.0);
        job.work(if is_faulty { 1200.0 } else { 0.0 });
        job.kernel("last", 5.0);
        job.synchronize();
    });
    assert!(says(&advice, "before late"), "{advice}");
}

#[test]
fn a_loader_that_starves_once_in_a_round_of_its_workers_is_no_stall() {
    leads("host_wait", |job, number, is_faulty| {
        job.work(if is_faulty && number % 8 == 7 { 40_000.0 } else { 0.0 });
        job.copy("HtoD", 4096, 50.0, false);
        job.kernels(10, 500.0, 5.0);
        job.synchronize();
    });
}

#[test]
fn small_kernels_are_launch_bound() {
    leads("launch_bound", |job, _, is_faulty| {
        if is_faulty {
            job.kernels(200, 3.0, 15.0)
        } else {
            job.graph(200, 3.0)
        }
        job.synchronize();
    });
}

#[test]
fn a_read_in_each_step_stops_the_host_from_running_ahead() {
    let advice = leads("sync", |job, _, is_faulty| {
        job.kernels(40, 2.0, 20.0);
        job.kernel("large", 2000.0);
        if is_faulty {
            job.copy("DtoH", 4, 50.0, true);
            job.synchronize();
        }
    });
    assert!(says(&advice, "to read results back"));
}

#[test]
fn short_waits_that_starve_the_gpu_outweigh_a_long_one_that_does_not() {
    let advice = leads("sync", |job, _, is_faulty| {
        for _ in 0..10 {
            job.kernels(8, 2.0, 20.0);
            job.kernel("layer", 200.0);
            if is_faulty {
                job.copy("DtoH", 4, 50.0, true);
            }
        }
        job.kernel("backward", 8000.0);
        job.kernel("update", 10.0);
        if is_faulty {
            job.synchronize();
        }
    });
    assert!(says(&advice, "chiefly to read results back"), "{advice}");
}

#[test]
fn stalls_are_named_by_the_kernel_that_follows_or_the_call_that_they_are_in() {
    for (call, phrase) in [(None, "before victim"), (Some("cudaMalloc"), "inside cudaMalloc")] {
        let advice = leads("stall", |job, number, is_faulty| {
            job.kernels(10, 200.0, 5.0);
            job.synchronize();
            match call {
                _ if !is_faulty || number % 5 != 3 => {}
                Some(call) => job.call(call, 30_000.0),
                None => job.work(30_000.0),
            }
            job.kernel("victim", 200.0);
        });
        assert!(says(&advice, phrase) && !says(&advice, "together"), "{advice}");
    }
}

#[test]
fn the_evidence_accounts_for_stalls_in_other_places_too() {
    let advice = leads("stall", |job, number, is_faulty| {
        for (place, kernel) in [(3, "one"), (8, "another")] {
            job.kernels(10, 200.0, 5.0);
            job.synchronize();
            job.work(if is_faulty && number % 10 == place { 30_000.0 } else { 0.0 });
            job.kernel(kernel, 200.0);
        }
    });
    assert!(says(&advice, "stalls together take 6."), "{advice}");
}

#[test]
fn tiny_stalls_do_not_make_one_long_stall_recur() {
    let job = Job::of(STEPS, |job, number| {
        job.range("step", |job| {
            job.kernels(20, 500.0, 5.0);
            job.synchronize();
            job.work(match number {
                20 => 150_000.0,
                _ if number % 8 == 7 => 1200.0,
                _ => 0.0,
            });
            job.kernel("victim", 200.0);
        })
    });
    assert!(!advice_ids(&job.summary()).contains(&"stall"), "{:#}", job.summary());
}

#[test]
fn pageable_memory_is_inferred_from_a_call_that_blocks() {
    leads("pageable_copy", |job, _, is_faulty| {
        job.copy("HtoD", 64 << 20, if is_faulty { 8.0 } else { 50.0 }, is_faulty);
        job.kernels(10, 500.0, 5.0);
    });
}

#[test]
fn copies_and_collectives_that_nothing_hides_are_advised_on() {
    leads("exposed_copy", |job, _, is_faulty| {
        job.copy("HtoD", if is_faulty { 64 << 20 } else { 64 << 10 }, 50.0, false);
        job.kernels(10, 500.0, 5.0);
    });
    leads("exposed_collective", |job, _, is_faulty| {
        job.kernels(10, 500.0, 5.0);
        job.kernel(
            "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
            if is_faulty { 2000.0 } else { 10.0 },
        );
    });
}

#[test]
fn slow_kernels_are_known_by_name() {
    for (id, kernel) in [
        ("misaligned_gemm", MISALIGNED),
        ("fp32_gemm", "ampere_sgemm_128x64_nn"),
        ("layout_transposes", "void cudnn::engines_precompiled::nchwToNhwcKernel<__half>(Params)"),
    ] {
        leads(id, |job, _, is_faulty| {
            job.kernels(10, 500.0, 5.0);
            if is_faulty { job.kernel(kernel, 3000.0) } else { job.kernel("better", 500.0) }
        });
    }
}

#[test]
fn a_faster_kernel_gains_nothing_while_the_host_is_the_limit() {
    let job = Job::of(STEPS, |job, _| {
        job.kernel(MISALIGNED, 1000.0);
        job.kernels(200, 2.0, 20.0);
    });
    assert_eq!(advice_ids(&job.summary()), ["launch_bound"]);
}

#[test]
fn other_gains_are_those_that_are_left_once_a_starved_input_is_fed() {
    let advice = Job::of(STEPS, |job, _| {
        job.work(20_000.0);
        job.copy("HtoD", 4096, 50.0, false);
        job.kernel(MISALIGNED, 5000.0);
        job.kernels(5, 100.0, 5.0);
    })
    .summary();
    assert_eq!(advice_ids(&advice), ["host_wait", "misaligned_gemm"]);
    assert!(says(&advice["advice"][1], "once the input keeps up"));
}

#[test]
fn a_starved_input_comes_before_a_larger_gain_that_waits_for_it() {
    let summary = Job::of(STEPS, |job, _| {
        job.work(3000.0);
        job.copy("HtoD", 4096, 50.0, false);
        job.kernels(300, 2.0, 30.0);
    })
    .summary();
    assert_eq!(advice_ids(&summary), ["host_wait", "launch_bound"]);
    assert!(us(&summary["advice"][1]["gain_ns"]) > us(&summary["advice"][0]["gain_ns"]));
}

#[test]
fn a_light_recordings_conditional_graphs_are_advised_on_if_their_time_is_not_taken_for_idle() {
    let job = Job::of(STEPS, |job, _| {
        job.range("step", |job| {
            job.work(8000.0);
            job.copy("HtoD", 4096, 50.0, false);
            job.graph(1, 5000.0);
            job.kernel("after", 100.0);
            job.synchronize();
        })
    });
    let hidden = "UPDATE kernels SET timing = 'untimed', end_ns = start_ns, graph = 1";
    for (nodes, advice) in [(hidden, &["host_wait"][..]), ("DELETE FROM kernels", &[])] {
        let place = job.place();
        place.wavetap(&["export", "rec", "--to", "sqlite", "-o", "light.db"]).succeeds();
        let sql = format!(
            "UPDATE runs SET json = json_set(json, '$.light', json('true')); \
             INSERT INTO losses SELECT process, 'kernels', NULL, '{}' FROM processes; \
             INSERT INTO graph_launches SELECT process, device, queue, correlation_id, 1, start_ns, end_ns, NULL \
             FROM kernels WHERE name = 'kernel_0'; {nodes} WHERE name = 'kernel_0'",
            wavetap_wire::light::CONDITIONAL_NODES_LOSS.replace('\'', "''")
        );
        ran(place.command("sqlite3").args(["light.db", &sql])).succeeds();
        let summary = place.json(&["summary", "light.db"]);
        assert_eq!(advice_ids(&summary), advice, "{summary:#}");
        assert_eq!(summary["advice_withheld"].is_string(), advice.is_empty());
    }
}

#[test]
fn a_healthy_job_gets_no_advice_for_loading_its_weights() {
    let place = Job::of(STEPS, |job, number| {
        for _ in 0..if number == 0 { 100 } else { 0 } {
            job.copy("HtoD", 64 << 20, 8.0, true);
            job.kernel("cast", 20.0);
        }
        job.kernels(10, 500.0, 5.0);
    })
    .place();
    assert_eq!(advice_ids(&place.json(&["summary", "rec"])), [""; 0]);
    let screen =
        place.wavetap(&["summary", "rec"]).succeeds().prints(&["found no change that would gain"]);
    assert_fits_a_screen(&screen.stdout);
}

#[test]
fn lost_records_and_counters_withhold_advice() {
    let program = kernels();
    for flags in [&["--counters", "task-clock"][..], &["--buffer-size", "64K", "--on-full", "drop"]]
    {
        let place = Place::new();
        let count = if flags[0] == "--counters" { "50" } else { "100000" };
        ran(&mut place.record(flags, &[&program, "no-sync", count])).succeeds();
        let summary = place.json(&["summary", "rec"]);
        let is_undermined =
            flags[0] == "--counters" || place.lost("kernels") + place.lost("api_calls") > 0;
        assert_eq!(summary["advice_withheld"].is_string(), is_undermined);
        assert!(!is_undermined || advice_ids(&summary).is_empty());
    }
}

#[test]
fn a_slow_rank_costs_what_the_others_wait_for_it() {
    let place = Place::new();
    for (rank, slowness) in [0.0, 0.0, 0.0, 2000.0].into_iter().enumerate() {
        let job = Job::of(STEPS, |job, _| {
            job.kernels(10, 500.0 + slowness / 10.0, 5.0);
            job.kernel("ncclDevKernel_AllReduce", 2100.0 - slowness);
        });
        job.write(
            &place,
            &format!("rank{rank}.json"),
            &format!(r#""distributedInfo":{{"rank":{rank},"world_size":4}},"#),
        );
    }
    place
        .wavetap(&["import", "rank0.json", "rank1.json", "rank2.json", "rank3.json", "-o", "rec"])
        .succeeds();
    let summary = place.json(&["summary", "rec"]);
    assert_eq!(advice_ids(&summary)[0], "straggler");
    assert_near(us(&summary["advice"][0]["gain_range_ns"][1]), 2000.0, 0.01);
    assert!(says(&summary["advice"][0], "Rank 3"));
}

#[test]
fn a_read_in_each_step_is_not_blamed_for_stalls_that_no_queue_could_hide() {
    let job = Job::of(400, |job, number| {
        job.range("step", |job| {
            job.kernels(50, 40.0, 0.0);
            job.copy("DtoH", 4, 1.0, true);
            job.work(if number % 100 == 50 { 100_000.0 } else { 50.0 });
        })
    });
    let summary = job.summary();
    assert_eq!(advice_ids(&summary).first(), Some(&"stall"), "{:#}", summary["advice"]);
    let others = &summary["advice"].as_array().unwrap()[1..];
    assert!(others.iter().all(|advice| us(&advice["gain_ns"]) < 100.0), "{others:#?}");
}
