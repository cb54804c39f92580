//! `wavetap source`: on the lines and instructions of a module that nvcc built, and on rocprofv3's samples.

use std::fs;

use serde_json::{Value, json};
use wavetap_store::Run;
use wavetap_store::schema::{
    Rows, Timing, Word, code_instructions, code_locations, counters, devices, dropped_pc_samples,
    instruction_counts, kernels, memory_dispatches, memory_sites, pc_samples,
};

use crate::support::{Place, repository};
use crate::written::write;

const FUNCTION: &str = "_Z7branchyPKfPfi";
const KERNEL: &str = "branchy(float const*, float*, int)";
const FILE: &str = "/tmp/inlined/inlined.cu";
/// The multiply on line 9, which is the first to use the load at 0xa0 on line 5.
const FIRST_USE: i64 = 0xf0;

fn fixtures() -> String {
    repository("tests/fixtures/captures").to_str().unwrap().into()
}

/// The kernel's lines and instructions, and one launch of 1 ms.
fn described(timing: Option<Timing>) -> Rows {
    let (mut rows, cubin) =
        (Rows::default(), fs::read(format!("{}/inlined.cubin", fixtures())).unwrap());
    let (process, module, function_name) = (0, "a1", FUNCTION);
    let listing = fs::read_to_string(format!("{}/inlined.sass", fixtures())).unwrap();
    let listing = listing.replace("`(.L_x_1)", "0x160").replace("`(.L_x_2)", "0x120");
    for (offset, text) in
        listing.lines().filter_map(|line| line.trim().strip_prefix("/*")?.split_once("*/"))
    {
        let (instruction_offset, text) =
            (i64::from_str_radix(offset, 16).unwrap(), text.trim_matches([' ', ';']));
        rows.code_instructions.push(code_instructions::Row {
            process,
            module,
            function_name,
            instruction_offset,
            text,
        });
        let chain = wavetap_symbols::inline_chains(&cubin, FUNCTION, &[instruction_offset as u64])
            .remove(0);
        for (depth, frame) in (0..).zip(&chain) {
            let (file, line, inlined_function) = (
                &*frame.location.file,
                frame.location.line.into(),
                frame.inlined_function.as_deref(),
            );
            let row = code_locations::Row {
                process,
                module,
                function_name,
                instruction_offset,
                depth,
                file,
                line,
                inlined_function,
            };
            rows.code_locations.push(row);
        }
    }
    let launch = kernels::Row {
        dispatch_id: 1,
        name: KERNEL,
        mangled_name: FUNCTION,
        end_ns: 1_000_000,
        ..Default::default()
    };
    rows.kernels.push(kernels::Row { timing: timing.map(Into::into), ..launch });
    rows
}

/// Each has an offset, the end of CUPTI's name for the reason, and a count.
fn sampled(samples: &[(i64, &str, i64)]) -> Rows {
    let mut rows = described(None);
    for &(instruction_offset, reason, samples) in samples {
        let reason = format!("smsp__pcsamp_warps_issue_stalled_{reason}");
        let row = pc_samples::Row {
            module: "a1",
            function_name: FUNCTION,
            instruction_offset,
            samples,
            ..Default::default()
        };
        rows.pc_samples.push(pc_samples::Row { reason: Some(&reason), ..row });
    }
    rows
}

/// Its recordings `sampled`, `counted` and `inspected` are of one program.
fn three_recordings() -> Place {
    let place = Place::new();
    let samples = [
        (FIRST_USE, "long_scoreboard", 800),
        (FIRST_USE, "long_scoreboard_not_issued", 790),
        (0x130, "wait", 100),
        (0x130, "selected", 50),
        (0x170, "brand_new", 50),
    ];
    write(&place, "sampled", sampled(&samples), Run::default());

    // Ten warps, in each of which a quarter of the threads go round the loop 20 times.
    let mut counted = described(None);
    for instruction_offset in (0..=0x180).step_by(16) {
        let (executions, lanes) = match instruction_offset {
            0x110 => (10, 8),
            0x120..=0x150 => (200, 8),
            _ => (10, 32),
        };
        let row = instruction_counts::Row {
            module: Some("a1"),
            function_name: Some(FUNCTION),
            ..Default::default()
        };
        let active_lanes = Some(executions * lanes);
        counted.instruction_counts.push(instruction_counts::Row {
            instruction_offset,
            executions,
            active_lanes,
            ..row
        });
    }
    write(&place, "counted", counted, Run::default());

    // The atomic wastes more sectors than the load, but no warp waits for it.
    let mut inspected = described(Some(Timing::Untimed));
    for (offset, line, kind, used) in [(0xa0, 5, "load", 320), (0x170, 19, "atomic", 400)] {
        let site = memory_sites::Row {
            dispatch_id: 1,
            kernel: KERNEL,
            file: Some(FILE),
            line: Some(line),
            ..Default::default()
        };
        let site = memory_sites::Row {
            function_name: Some(FUNCTION),
            instruction_offset: Some(offset),
            ..site
        };
        inspected.memory_sites.push(memory_sites::Row {
            kind: Word::named(kind),
            requests: 10,
            needed: 40,
            used,
            ..site
        });
    }
    let dispatch = memory_dispatches::Row {
        dispatch_id: 1,
        kernel: KERNEL,
        model: "nvidia",
        ..Default::default()
    };
    inspected
        .memory_dispatches
        .push(memory_dispatches::Row { coverage: Word::named("full"), ..dispatch });
    write(&place, "inspected", inspected, Run::default());
    place
}

fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[test]
fn a_stall_is_shown_at_its_line_with_the_load_that_it_waits_for() {
    let place = three_recordings();
    let kernel = &place.json(&["source", "sampled"])["kernels"][0];
    assert_eq!(
        json!([kernel["name"], kernel["samples"], kernel["total_ns"]]),
        json!([KERNEL, 1000, 1_000_000])
    );
    // The atomic is shown at the user's line, and not in NVIDIA's header.
    assert_eq!(
        (each(&kernel["lines"], "line"), each(&kernel["lines"], "percent")),
        (json!([9, 17, 19]), json!([80.0, 15.0, 5.0]))
    );
    assert_eq!(
        each(&kernel["stalls"], "id"),
        json!(["memory", "dependency", "brand_new", "issuing"])
    );
    place.wavetap(&["source", "sampled", "--source-path", &fixtures()]).succeeds().prints(&[
        "return element(in, at) * factor;",
        "in scaled, inlined at inlined.cu:14",
        "100% waiting for a load from global or local memory",
        "waits for the load at inlined.cu:5: LDG.E R2",
    ]);
    place.wavetap(&["source", "sampled", "--instructions"]).prints(&[
        "0x00f0",
        "FMUL R7, R2, 3",
        "S2R R0",
    ]);
    place
        .wavetap(&["source", "sampled", "--format", "csv"])
        .prints(&["inlined.cu,17,,", ",150,15.0,dependency,"]);
    place.wavetap(&["source", "sampled", "--kernels", "absent"]).fails(&["matches no kernel"]);
    place.wavetap(&["source", "sampled", "./sampled"]).fails(&["given twice"]);
}

#[test]
fn counts_show_the_hot_block_and_the_branch_that_diverges() {
    let place = three_recordings();
    let kernel = &place.json(&["source", "counted"])["kernels"][0];
    assert_eq!(each(&kernel["blocks"], "offset"), json!([0x120, 0, 0x160, 0x110]));
    let branches = &kernel["divergent_branches"];
    assert_eq!(
        (each(branches, "line"), each(branches, "lanes_after")),
        (json!([15]), json!([8.0]))
    );
    place
        .wavetap(&["source", "counted"])
        .prints(&["Hot block at 0x120 (inlined.cu:17): 79%", "Divergent branch at inlined.cu:15"]);
}

#[test]
fn several_recordings_are_joined_and_findings_are_ranked_by_their_time() {
    let place = three_recordings();
    let joined = place.json(&["source", "inspected", "counted", "sampled"]);
    assert_eq!(each(&joined["kernels"], "samples"), json!([1000]));
    let kernel = &joined["kernels"][0];
    assert_eq!(
        json!([kernel["lines"][1]["samples"], kernel["lines"][1]["executions"]]),
        json!([150, 810])
    );
    // Four fifths of the kernel's time is spent on the load, and seven eighths of that is waste.
    assert_eq!(
        (each(&kernel["memory"], "line"), each(&kernel["memory"], "cost_ns")),
        (json!([5, 19]), json!([700_000, 0]))
    );

    assert_eq!(each(&place.json(&["memory", "inspected"])["findings"], "line"), json!([19, 5]));
    let ranked = place.json(&["memory", "inspected", "sampled"]);
    assert_eq!(each(&ranked["findings"], "cost_ns"), json!([700_000, 0]));
    place
        .wavetap(&["memory", "sampled", "inspected"])
        .prints(&["1. /tmp/inlined/inlined.cu:5", "about 700 µs"]);
}

#[test]
fn waits_for_a_full_queue_are_shared_among_the_accesses_that_fill_it() {
    let place = three_recordings();
    let samples = [(0xa0, "selected", 50), (0x170, "selected", 50), (0x130, "lg_throttle", 900)];
    write(&place, "queued", sampled(&samples), Run::default());
    // Of 720 sectors, the atomic wastes 360 and the load 280.
    let ranked = place.json(&["memory", "inspected", "queued"]);
    assert_eq!(each(&ranked["findings"], "cost_ns"), json!([450_000, 350_000]));
}

#[test]
fn a_diagnosis_cites_the_lines() {
    let (place, mut rows) = (three_recordings(), described(Some(Timing::Counted)));
    rows.counters.push(counters::Row {
        dispatch_id: 1,
        name: "dram__bytes_read.sum",
        value: Some(1e6),
        ..Default::default()
    });
    write(&place, "counters", rows, Run::default());
    place
        .wavetap(&["analyze", "sampled", "counters", "inspected"])
        .succeeds()
        .prints(&["where: 80% of the samples are at inlined.cu:9"]);
    let diagnosis = place.json(&["analyze", "counters", "sampled", "inspected", "--diagnosis"]);
    let evidence = diagnosis[0]["evidence"].as_str().unwrap();
    assert!(
        evidence.contains(
            "(the load is at inlined.cu:5); the global load at inlined.cu:5 takes 8.0 times"
        ),
        "{evidence}"
    );
    place.wavetap(&["analyze", "sampled"]).fails(&["PC samples but no counters", "wavetap source"]);
}

#[test]
fn nobody_is_told_to_rewrite_a_librarys_kernel() {
    let (place, mut rows) = (Place::new(), Rows::default());
    for function_name in ["cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_tn_align1", "own"] {
        rows.pc_samples.push(pc_samples::Row {
            module: "a1",
            function_name,
            reason: Some("smsp__pcsamp_warps_issue_stalled_long_scoreboard"),
            samples: 500,
            ..Default::default()
        });
    }
    write(&place, "rec", rows, Run::default());
    for (kernel, remedy) in [("cutlass", "a library's kernel"), ("own", "neighbouring threads")] {
        place.wavetap(&["source", "rec", "--kernels", kernel]).succeeds().prints(&[remedy]);
    }
}

#[test]
fn samples_taken_at_the_same_moments_do_not_narrow_the_margin() {
    // The launch lasts for 2 million cycles.
    for (period_cycles, margin, is_rough) in [(80_000, 19.6, true), (200, 1.96, false)] {
        let (place, mut rows) = (Place::new(), described(None));
        rows.pc_samples.push(pc_samples::Row {
            module: "a1",
            function_name: FUNCTION,
            samples: 2500,
            period_cycles: Some(period_cycles),
            ..Default::default()
        });
        rows.devices.push(devices::Row { clock_hz: Some(2_000_000_000), ..Default::default() });
        write(&place, "rec", rows, Run::default());
        assert_eq!(place.json(&["source", "rec"])["kernels"][0]["margin_percent"], margin);
        let table = place.wavetap(&["source", "rec"]).succeeds().stdout;
        assert_eq!(table.contains("these shares are rough"), is_rough, "{table}");
    }
}

#[test]
fn too_few_samples_and_dropped_ones_are_called_so() {
    let (place, mut rows) = (Place::new(), sampled(&[(FIRST_USE, "long_scoreboard", 7)]));
    rows.dropped_pc_samples.push(dropped_pc_samples::Row {
        samples: Some(12),
        reason: "its buffer was full",
        ..Default::default()
    });
    write(&place, "rec", rows, Run::default());
    let table = place
        .wavetap(&["source", "rec"])
        .succeeds()
        .prints(&["Too few samples", "dropped 12 PC samples: its buffer"]);
    assert!(!table.stdout.contains('%'), "{}", table.stdout);
    assert_eq!(place.json(&["source", "rec"])["dropped_samples"], 12);
}

#[test]
fn rocprofv3s_stochastic_samples_are_joined_to_their_kernels() {
    let (place, folder) = (Place::new(), repository("tests/fixtures/imports/pc_sampling"));
    let kernels = &place.json(&["source", folder.to_str().unwrap()])["kernels"];
    assert_eq!(
        (each(kernels, "name"), each(kernels, "total_ns")),
        (json!(["scale(float*, int)", "sum"]), json!([1007, 499]))
    );
    let lines = &kernels[0]["lines"];
    assert_eq!(
        (each(lines, "line"), each(lines, "active_lanes")),
        (json!([7, 6, 8]), json!([64.0, 64.0, 16.0]))
    );
    assert_eq!(each(&kernels[0]["stalls"], "id"), json!(["memory_counter", "issuing"]));
    let barrier = &kernels[1]["instructions"][0];
    assert_eq!(
        json!([barrier["text"], barrier["offset"], barrier["stalls"][0]["id"]]),
        json!(["s_barrier", null, "barrier"])
    );
}

#[test]
fn host_trap_samples_alone_have_lines_but_no_kernel_or_reason() {
    let place = Place::new();
    let header =
        "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id\n";
    let rows = "5,255,1,s_endpgm,k.hip:4,1\n".repeat(120) + "6,255,soon,s_endpgm,k.hip:4,1\n";
    fs::write(place.path("samples.csv"), header.to_owned() + &rows).unwrap();
    let table = place.wavetap(&["source", "samples.csv"]).succeeds();
    table.prints(&[
        "(kernel not traced): 120 samples",
        "100.0%",
        "k.hip:4",
        "--kernel-trace",
        "line 122",
    ]);
}
