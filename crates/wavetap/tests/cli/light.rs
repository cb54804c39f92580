//! `record --light`, on PoCL and on AMD's runtimes, and the reading of what it records on CUDA.

use wavetap_store::Run;
use wavetap_store::schema::{Rows, Timing, kernels, processes, python_frames};

use crate::rocm::Rocm;
use crate::support::{Place, build, kernels, ran};

const BY_NAME: &str = "SELECT name, global_x, count(*) FROM kernels GROUP BY 1, 2";

fn light(flags: &[&str], command: &[&str]) -> Place {
    let place = Place::new();
    ran(&mut place.record(&[&["--light"], flags].concat(), command)).succeeds();
    place
}

fn timed(place: &Place) -> i64 {
    place.count("kernels WHERE timing = 'sampled'")
}

#[test]
fn every_launch_and_copy_is_counted_as_in_a_full_trace() {
    let facts = [
        BY_NAME,
        "SELECT kind, bytes FROM copies ORDER BY 1, 2",
        "SELECT s.name, count(*) FROM kernels JOIN range_stacks s USING (process, stack_id) GROUP BY 1",
        "SELECT * FROM losses",
    ];
    for mode in ["mixed", "ranged", "threads", "renamed", "no-sync", "_exit", "exec", "fork"] {
        let command = [&kernels(), mode, "300"];
        let (full, place) = (Place::with(&command), light(&["--sample-every", "3"], &command));
        assert_eq!(facts.map(|sql| place.rows(sql)), facts.map(|sql| full.rows(sql)), "{mode}");
    }
}

#[test]
fn the_program_cannot_tell() {
    let place = Place::new();
    let alone = ran(place.command(kernels()).arg("observant")).succeeds();
    let flags = ["--light", "--sample-every", "2"];
    assert_eq!(ran(&mut place.record(&flags, &[&kernels(), "observant"])).stdout, alone.stdout);
}

#[test]
fn few_launches_are_timed_and_the_others_have_no_time() {
    let place = light(&["--sample-every", "20"], &[&kernels(), "ticks", "20000"]);
    assert!((800..1200).contains(&timed(&place)), "{}", timed(&place));
    // The first two are always timed.
    assert_eq!(place.count("kernels WHERE timing = 'sampled' AND weight = 20"), timed(&place) - 2);
    let untimed = "kernels WHERE timing = 'untimed' AND end_ns = start_ns AND weight IS NULL";
    assert_eq!(place.count(untimed), 20_000 - timed(&place));

    let kernel = &place.json(&["summary", "rec"])["kernels"][0];
    assert_eq!((&kernel["count"], &kernel["timed"]), (&20_000.into(), &timed(&place).into()));
    assert!(kernel["margin_ns"].as_u64() > Some(0), "{kernel}");
    let budgeted = light(&[], &[&kernels(), "ticks", "100000"]);
    assert!((8..10_000).contains(&timed(&budgeted)), "{}", timed(&budgeted));
}

/// The stand-in gives each kernel a length that follows from its grid, so the truth is known.
#[each_rocm]
fn hips_totals_are_estimated_from_the_launches_that_were_timed(rocm: Rocm) {
    for mode in ["rounds", "threads", "graph", "no-sync"] {
        let (full, place) = (Place::new(), Place::new());
        ran(&mut rocm.record(&full, &[], &[mode, "500"])).succeeds();
        ran(&mut rocm.record(&place, &["--light", "--sample-every", "4"], &[mode, "500"]))
            .succeeds();
        assert_eq!(place.rows(BY_NAME), full.rows(BY_NAME), "{mode}");
        place.lost_nothing();
        // A kernel is timed until HIP has first reported it, and a graph always is.
        assert!(mode != "rounds" || timed(&place) < place.count("kernels") * 3 / 4, "{mode}");
        let [exact, estimate] =
            [full, place].map(|place| place.json(&["summary", "rec"])["kernels"][0].clone());
        let [truth, total, margin] =
            [&exact["total_ns"], &estimate["total_ns"], &estimate["margin_ns"]]
                .map(|ns| ns.as_f64().unwrap_or(0.0));
        // HIP times a sample as it does any launch, so a margin has nothing but luck in it.
        assert!(mode != "graph" || margin == 0.0, "{estimate}");
        assert!(
            (total - truth).abs() <= 3.0 * margin + truth / 100.0,
            "{mode}: {estimate} for {exact}"
        );
    }
}

/// The last `count` waits, each with the work on its queue, and with 1 if it has the last event that was recorded.
pub fn last_waits(place: &Place, count: usize) -> Vec<String> {
    place.rows(&format!(
        "SELECT kind, device, (SELECT min(name) FROM kernels k WHERE (k.device, k.queue) = (w.device, w.queue)), \
         event = (SELECT event FROM waits WHERE kind = 'event_recorded' ORDER BY start_ns DESC) \
         FROM (SELECT * FROM waits ORDER BY start_ns DESC LIMIT {count}) w ORDER BY start_ns"
    ))
}

#[test]
fn opencls_waits_are_recorded_with_their_queues_and_events() {
    let scripted = build("scripted", "scripted", &["-lOpenCL"]);
    let script = [
        &scripted, "opencl", "tick=3", "signal", "queue=1", "follow", "barrier", "await", "finish",
    ];
    assert_eq!(
        last_waits(&light(&[], &script), 100),
        [
            "event_recorded,0,tick,1",
            "queue_for_event,0,tock,1",
            "queue_for_event,0,tock,1",
            "host_for_event,,,1",
            "host_for_queue,0,tock,"
        ]
    );
    assert_eq!(Place::with(&script).count("waits"), 0);
}

#[each_rocm]
fn hips_waits_are_recorded_with_their_queues_and_events(rocm: Rocm) {
    let place = Place::new();
    ran(&mut rocm.record(&place, &["--light"], &["waits", "100"])).succeeds();
    assert_eq!(
        last_waits(&place, 5),
        [
            "event_recorded,0,,1",
            "queue_for_event,0,tick,1",
            "host_for_event,,,1",
            "host_for_queue,0,tick,",
            "host_for_device,0,,"
        ]
    );
    assert_eq!(
        place.count(
            "waits WHERE kind = 'event_recorded' AND queue NOT IN (SELECT queue FROM copies)"
        ),
        0
    );
    let kinds = "SELECT DISTINCT kind, global_x FROM queues LEFT JOIN kernels USING (device, queue) ORDER BY 1";
    assert_eq!(place.rows(kinds), ["blocking,64", "default,128"]);
}

const LAUNCHES: i64 = 50_000;

/// A kernel on a stream and one in a graph, each of which always takes as long.
fn write_cuda(place: &Place, name: &str, light: bool, [on_stream_ns, in_graph_ns]: [i64; 2]) {
    let mut rows = Rows::default();
    rows.processes.push(processes::Row::default());
    for dispatch_id in 0..2 * LAUNCHES {
        let (name, ns, graph) = match dispatch_id % 2 {
            0 => ("add", on_stream_ns, None),
            _ => ("gemm", in_graph_ns, Some(1)),
        };
        let (is_timed, start_ns) = (!light || dispatch_id % 20 < 2, dispatch_id * 50_000);
        rows.kernels.push(kernels::Row {
            dispatch_id,
            name,
            start_ns,
            end_ns: start_ns + if is_timed { ns } else { 0 },
            graph,
            timing: light.then(|| if is_timed { Timing::Sampled } else { Timing::Untimed }.into()),
            weight: (light && is_timed).then_some(10.0),
            ..Default::default()
        });
    }
    crate::written::write(place, name, rows, Run { light, ..Run::default() });
}

#[test]
fn cudas_margins_cover_the_error_of_its_timing_however_many_samples_there_are() {
    let place = Place::new();
    // An H100 has given these lengths under a full trace and under `--light`.
    write_cuda(&place, "full", false, [1530, 34_780]);
    write_cuda(&place, "light", true, [1290, 38_400]);
    let summary = place.json(&["summary", "light"]);
    let margin_ns = |kernel: usize| summary["kernels"][kernel]["margin_ns"].as_i64().unwrap();
    assert_eq!([1, 0].map(|kernel| margin_ns(kernel) / LAUNCHES), [500, 4000]);

    let exceeds = |a: &str, b: &str| {
        let kernels = place.json(&["diff", a, b, "--whole"])["kernels"].clone();
        [0, 1].map(|kernel| kernels[kernel]["exceeds_spread"].as_bool().unwrap())
    };
    assert_eq!(exceeds("full", "light"), [false; 2]);
    // Two light recordings err alike, so between them a change of that size is real.
    write_cuda(&place, "faster", true, [1050, 34_780]);
    assert_eq!(exceeds("faster", "light"), [true; 2]);
}

#[test]
fn lines_that_launch_one_kernel_in_one_shape_each_get_their_own_time() {
    let mut rows = Rows::default();
    rows.processes.push(processes::Row::default());
    for (python_stack_id, function) in [(1, "narrow"), (2, "wide")] {
        let line = Some(python_stack_id);
        rows.python_frames.push(python_frames::Row {
            python_stack_id,
            function,
            file: "model.py",
            line,
            ..Default::default()
        });
    }
    for dispatch_id in 0..4000 {
        let (is_wide, is_in_graph) = (dispatch_id % 2, dispatch_id % 4 >= 2);
        // By bad luck the wide launches were timed twice as often. The twin ran once.
        let is_timed =
            if is_in_graph { dispatch_id < 4 } else { dispatch_id / 4 % (100 >> is_wide) == 0 };
        let start_ns = dispatch_id * 100_000;
        rows.kernels.push(kernels::Row {
            dispatch_id,
            name: "gemm",
            start_ns,
            end_ns: start_ns + if is_timed { 10_000 + 30_000 * is_wide } else { 0 },
            graph: is_in_graph.then_some(1),
            graph_node: is_in_graph.then_some(1 + is_wide),
            python_stack_id: Some(1 + is_wide),
            timing: Some(if is_timed { Timing::Sampled } else { Timing::Untimed }.into()),
            weight: is_timed.then_some(75.0),
            ..Default::default()
        });
    }
    let place = Place::new();
    crate::written::write(&place, "rec", rows, Run { light: true, ..Run::default() });
    let folded = place.wavetap(&["tree", "rec", "--whole", "--format", "folded"]).succeeds().stdout;
    assert_eq!(folded, "wide (model.py:2);gemm 80000000\nnarrow (model.py:1);gemm 20000000\n");
    assert_eq!(place.json(&["summary", "rec"])["kernels"][0]["total_ns"], 100_000_000);
}

#[test]
fn every_command_marks_estimates_and_none_invents_a_time() {
    let command = [&kernels(), "ticks", "400"];
    let (place, full) = (light(&["--sample-every", "4"], &command), Place::with(&command));
    for command in ["summary rec", "steps rec", "tree rec", "diff rec rec", "report rec -o -"] {
        let said = place.wavetap(&Vec::from_iter(command.split(' '))).succeeds();
        assert!((said.stdout + &said.stderr).contains("made with --light"), "{command}");
    }
    let trace = place.wavetap(&["export", "rec", "--to", "chrome", "-o", "-"]).succeeds();
    let trace: serde_json::Value = serde_json::from_str(&trace.stdout).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    assert_eq!(events.filter(|event| event["name"] == "tick").count() as i64, timed(&place));

    place.wavetap(&["export", "rec", "--to", "sqlite", "-o", "rec.db"]).succeeds();
    let kernels = |recording| place.json(&["summary", recording])["kernels"].clone();
    assert_eq!(kernels("rec.db"), kernels("rec"));
    let gate =
        place.wavetap(&["diff", full.path("rec").to_str().unwrap(), "rec", "--fail-above", "5"]);
    assert_eq!(gate.says(&["undecided"]).status.code(), Some(4));
}

#[test]
fn it_keeps_only_the_last_and_honours_ranges() {
    let scripted = build("scripted", "scripted", &["-lOpenCL"]);
    let script = [&scripted, "opencl", "tock=5", "push=step", "tick=7", "pop", "tock=5", "finish"];
    let place = light(&["--capture-range", "step"], &script);
    assert_eq!(place.rows(BY_NAME), ["tick,1,7"]);
    let place = light(&["--keep-last", "1min"], &script);
    assert_eq!(place.rows(BY_NAME), ["tick,1,7", "tock,1,10"]);
}

#[test]
fn modes_that_need_every_launch_are_refused() {
    for flag in ["--memory", "--pc-sampling", "--hsa"] {
        ran(&mut Place::new().record(&["--light", flag], &["true"])).fails(&["--light", flag]);
    }
}
