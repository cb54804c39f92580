//! `record --memory` on HIP and Triton, over AMD's real runtimes and the stand-in driver.
//!
//! The stand-in executes kernels with the same interpreter. So a program's results check that against the
//! host, and Oclgrind, which shares no code with it, checks the requests. Each run compiles its kernels, so
//! a test whose subject does not depend on the runtime uses only one release.

use std::collections::{BTreeSet, HashMap};
use std::fs;

use super::{PATTERNS, line_of, patterns};
use crate::rocm::Rocm;
use crate::support::{Place, Ran, ran, repository};

const SAME_AS_ON_OCLGRIND: [&str; 13] = [
    "unit",
    "strided",
    "misaligned",
    "broadcast",
    "scattered",
    "wide",
    "partly_active",
    "branch_in_loop",
    "unequal_trips",
    "called",
    "atomics",
    "transpose",
    "transpose_padded",
];

fn program(rocm: Rocm) -> String {
    rocm.build_hip("hip_memory.cpp", "hip_memory", &["-ffp-contract=off"])
}

fn record_program(rocm: Rocm, program: &str, flags: &[&str], mode: &[&str]) -> (Place, Ran) {
    let place = Place::new();
    let command =
        place.record(&[&["--memory", "--quiet"], flags].concat(), &[&[program], mode].concat());
    let output = ran(&mut rocm.with_driver(command)).succeeds();
    place.lost_nothing();
    (place, output)
}

fn record(rocm: Rocm, flags: &[&str], mode: &[&str]) -> (Place, Ran) {
    record_program(rocm.executing_on("gfx942"), &program(rocm), flags, mode)
}

/// A condition on `memory_sites` or `instruction_counts` for the line of a file that ends in this comment.
fn on_line(file: &str, comment: &str) -> String {
    let text = fs::read_to_string(repository(&format!("tests/programs/{file}"))).unwrap();
    let line = 1 + text
        .lines()
        .position(|line| line.ends_with(&format!(" {comment}")) && line.contains("  "))
        .unwrap();
    format!("file LIKE '%/{file}' AND line = {line}")
}

/// Each kind of access on a line of `hip_kernels.h`, with its requests, needed and used.
fn costs(place: &Place, comment: &str) -> Vec<String> {
    place.rows(&format!(
        "SELECT space, kind, sum(requests), sum(needed), sum(used) FROM memory_sites WHERE {} GROUP BY 1, 2",
        on_line("hip_kernels.h", &format!("// {comment}"))
    ))
}

/// In the order of the launches. `dispatch_id` has the order of HIP's reports, which varies from run to run.
fn coverage(place: &Place) -> Vec<String> {
    place.rows(
        "SELECT kernel, coverage FROM memory_dispatches JOIN kernels USING (process, dispatch_id)
         ORDER BY correlation_id",
    )
}

fn agrees_with_oclgrind(place: &Place, printed: &str, model: &str) {
    assert_eq!(printed, PATTERNS.1.stdout, "{model}");
    let lines = SAME_AS_ON_OCLGRIND.map(|comment| line_of(comment).to_string()).join(", ");
    // A compiler may load `in[4]` once for a whole wave, which is no request, so only the marked lines are compared.
    let costs = |place: &Place| {
        place.rows(&format!(
            "SELECT line, space, kind, sum(requests), sum(needed), sum(used)
             FROM (SELECT * FROM memory_sites UNION ALL SELECT * FROM memory_alternates)
             WHERE model = '{model}' AND line IN ({lines}) AND NOT (line = {} AND kind = 'load') GROUP BY 1, 2, 3",
            line_of("broadcast")
        ))
    };
    assert_eq!(costs(place), costs(&patterns()), "{model}");
    assert!(costs(place).len() > SAME_AS_ON_OCLGRIND.len());
    assert_eq!(
        place.count(&format!("memory_dispatches WHERE coverage = 'full' AND model = '{model}'")),
        16
    );
}

#[each_rocm]
fn results_and_requests_equal_oclgrinds_on_every_architecture(rocm: Rocm) {
    for architecture in rocm.architectures() {
        let (place, output) =
            record_program(rocm.executing_on(architecture), &program(rocm), &[], &["patterns"]);
        agrees_with_oclgrind(&place, &output.stdout, architecture);
        let scratch = format!(
            "memory_sites WHERE line = {} AND space = 'local' AND used > needed",
            line_of("own_array")
        );
        assert!(place.count(&scratch) <= 1, "{architecture}");
    }
}

#[needs(hip, rocm_7)]
#[test]
fn a_fat_binary_from_hipcc_is_inspected_with_lines_or_without() {
    let flags = ["-rdynamic", "-ffp-contract=off", "-w"];
    let rocm = Rocm::SEVEN.executing_on("gfx942");
    let with_lines = Rocm::hipcc(
        "hip_memory.cpp",
        "lines",
        &[&flags[..], &["-g", "--offload-compress"]].concat(),
    );
    let (place, output) = record_program(rocm, &with_lines, &[], &["patterns"]);
    agrees_with_oclgrind(&place, &output.stdout, "gfx942");

    let (place, _) = record_program(
        rocm,
        &Rocm::hipcc("hip_memory.cpp", "bare", &flags),
        &[],
        &["named", "strided"],
    );
    let report = place.wavetap(&["memory", "rec"]).succeeds();
    report.prints(&[
        "1. strided+0x",
        "64 cache lines where 8 would do",
        "stride of 32 bytes",
        "compile with -g",
    ]);
}

#[each_rocm]
fn every_formula_gives_the_hosts_bits_however_it_is_compiled(rocm: Rocm) {
    for (seed, architecture) in rocm.architectures().iter().enumerate() {
        for level in ["-O0", "-O3"] {
            let place = Place::new();
            let mut command =
                rocm.executing_on(architecture).with_driver(place.command(program(rocm)));
            let output = ran(command.args(["formulas", &seed.to_string()]).env("OPTIMISE", level))
                .succeeds();
            assert_eq!(output.stdout, "checked\n", "{architecture} {level}: {}", output.stderr);
        }
    }
}

#[each_rocm]
fn a_kernel_sees_memory_of_every_kind_as_its_earlier_work_leaves_it(rocm: Rocm) {
    let (place, _) = record(rocm, &["--launches", "all"], &["dependent"]);
    // Each of 4 waves makes one contiguous load of 2 lines, and one load of 64.
    assert_eq!(costs(&place, "gather"), ["global,load,32,64,1056", "global,store,16,32,32"]);
    assert_eq!(costs(&place, "by_variable"), ["global,load,4,8,256", "global,store,4,8,8"]);
    assert_eq!(place.count("memory_dispatches WHERE coverage = 'full'"), 7);
}

#[each_rocm]
fn stores_stay_private_and_a_graphs_kernels_are_inspected_too(rocm: Rocm) {
    let (place, output) = record(rocm, &["--launches", "1,3-4"], &["increments", "5"]);
    assert_eq!(output.stdout, "5\n");
    assert_eq!(coverage(&place), ["increment,full"; 3]);
    assert_eq!(
        place.rows(
            "SELECT timing, coverage FROM kernels LEFT JOIN memory_dispatches USING (process, dispatch_id)
             ORDER BY correlation_id"
        ),
        ["instrumented,full", ",", "instrumented,full", "instrumented,full", ","]
    );
}

#[needs(hip)]
#[test]
fn concurrent_streams_each_get_their_own_findings() {
    let rocm = Rocm::SIX;
    let (place, output) =
        record(rocm, &["--launches", "all", "--kernels", "gather"], &["threads", "5"]);
    for thread in output.numbers().chunks(2) {
        let used = format!(
            "SELECT sum(used) FROM memory_sites JOIN kernels USING (process, dispatch_id) WHERE tid = {} AND kind = 'load'
             GROUP BY dispatch_id",
            thread[0]
        );
        assert_eq!(place.numbers(&used), [8 + 8 * thread[1]; 5]);
    }
    assert_eq!(place.count("memory_dispatches"), 20);
}

#[needs(hip)]
#[test]
fn a_large_grid_is_sampled_and_counts_for_all_of_its_blocks() {
    let rocm = Rocm::SIX;
    let record = |flags: &[&str], blocks| {
        record_program(rocm, &program(rocm), flags, &["wide-grid", blocks]).0
    };
    let (place, smaller) = (record(&[], "200000"), record(&[], "100000"));
    let [sampled, all, requests] =
        place.numbers("SELECT sampled_blocks, blocks, requests FROM memory_dispatches JOIN memory_sites USING (dispatch_id)")[..]
    else {
        panic!()
    };
    assert!(
        (1000..100_000).contains(&sampled) && all == 200_000 && requests == sampled,
        "{sampled}"
    );
    assert_eq!(place.json(&["memory", "rec"])["findings"][0]["estimated_excess"], 200_000 * 62);
    place
        .wavetap(&["memory", "rec"])
        .prints(&["an estimated 12,400,000 cache lines wasted", "only a sample of the blocks"]);
    let change = &place.json(&["diff", smaller.path("rec").to_str().unwrap(), "rec"])["memory"][0];
    assert_eq!(change["change_percent"].as_f64().unwrap().round(), 100.0);

    let chosen = record(&["--blocks", "5-100004", "--address-log", "1"], "200000");
    assert_eq!(costs(&chosen, "wide_grid"), ["global,store,100000,200000,6400000"]);
    assert_eq!(chosen.rows("SELECT block, thread FROM memory_accesses"), ["5,0"]);
}

#[needs(hip)]
#[test]
fn no_kernel_can_hang_the_inspection() {
    let rocm = Rocm::SIX;
    let (place, _) = record_program(rocm, &program(rocm), &[], &["endless", "2000000000"]);
    assert_eq!(coverage(&place), ["endless,partial"]);
    place.wavetap(&["memory", "rec"]).prints(&["runs for too long"]);

    let (place, _) = record(rocm, &[], &["chained", "50"]);
    assert_eq!(
        (coverage(&place), costs(&place, "chained")),
        (vec!["chained,full".into()], vec!["global,store,50,100,200".into()])
    );

    let (place, output) = record(rocm, &[], &["gated"]);
    assert_eq!(output.stdout, "3\n");
    assert_eq!(
        coverage(&place),
        ["waits_for_host,none", "increment,none", "increment,none", "increment,full"]
    );
    place
        .wavetap(&["memory", "rec"])
        .prints(&["waits for another workgroup", "had not finished after 3 s"]);
}

#[needs(hip)]
#[test]
fn what_depends_on_an_unknown_is_not_covered_and_never_guessed() {
    let rocm = Rocm::SIX;
    let kernels = ["product_as_data", "product_as_address", "product_as_condition"];
    let (place, _) =
        record_program(rocm, &program(rocm), &[], &[&["named"], &kernels[..]].concat());
    assert_eq!(
        coverage(&place),
        ["product_as_data,full", "product_as_address,partial", "product_as_condition,partial"]
    );
    assert_eq!(costs(&place, "product_as_data"), ["global,store,4,8,16"]);
    assert_eq!(costs(&place, "product_as_address"), ["global,store,4,8,8"]);
    assert_eq!(costs(&place, "product_as_condition"), [""; 0]);
    place.wavetap(&["memory", "rec"]).prints(&[
        "some addresses depend on",
        "as far as a branch",
        "v_mfma_f32_16x16x4",
    ]);
}

#[needs(hip)]
#[test]
fn flat_addresses_and_loads_straight_to_lds_are_followed() {
    let rocm = Rocm::SIX;
    for architecture in rocm.architectures() {
        let (place, _) = record_program(
            rocm.executing_on(architecture),
            &program(rocm),
            &[],
            &["named", "any_space"],
        );
        let loads = Vec::from_iter(
            costs(&place, "any_space").into_iter().filter(|row| row.contains("load")),
        );
        assert_eq!(
            loads,
            ["global,load,4,8,8", "local,load,4,8,8", "shared,load,4,8,16"],
            "{architecture}"
        );
    }
    let (place, _) = record(rocm, &[], &["named", "straight_to_shared"]);
    assert_eq!(costs(&place, "straight_to_shared"), ["global,load,4,8,64", "shared,store,4,8,8"]);
    assert_eq!(costs(&place, "after_shared"), ["global,store,4,8,64", "shared,load,4,8,8"]);
    assert_eq!(place.count("memory_sites WHERE instruction = 'async_copy'"), 2);
}

#[needs(hip)]
#[test]
fn the_programs_floating_point_traps_do_not_fire() {
    let rocm = Rocm::SIX;
    let (place, _) = record_program(rocm, &program(rocm), &[], &["trapping"]);
    assert_eq!(coverage(&place), ["increment,full", "invalid_floats,full"]);
}

#[needs(hip)]
#[test]
fn each_basic_block_has_its_executions_and_active_lanes() {
    let rocm = Rocm::SIX;
    let (place, _) = record(rocm, &[], &["named", "divergent"]);
    let store =
        format!("{} AND mnemonic LIKE '%_store_dword'", on_line("hip_kernels.h", "// divergent"));
    assert_eq!(
        place.rows(&format!(
            "SELECT executions, active_lanes FROM instruction_counts WHERE {store}"
        )),
        ["4,64"]
    );
    assert_eq!(
        place.rows("SELECT executions, active_lanes FROM instruction_counts WHERE instruction_offset = block_offset")[..2],
        ["4,256", "4,64"]
    );
}

#[needs(hip)]
#[test]
fn every_view_of_the_findings_works_and_no_other_model_is_claimed() {
    let (place, _) = record(Rocm::SIX, &["--address-log", "3"], &["named", "strided"]);
    place.wavetap(&["memory", "rec"]).succeeds().prints(&[
        "gfx942",
        "out[I] = in[I * 8];",
        "structure of arrays",
    ]);
    let heatmap = place.json(&["memory", "rec", "--heatmap"]);
    let pages = |allocation: &serde_json::Value| {
        (allocation["bytes"].as_u64(), allocation["pages"].as_array().unwrap().len())
    };
    assert_eq!(
        BTreeSet::from_iter(heatmap["allocations"].as_array().unwrap().iter().map(pages)),
        [(Some(32768), 1), (Some(32768), 2)].into()
    );
    assert_eq!(
        place.numbers("SELECT address - min(address) OVER () FROM memory_accesses"),
        [0, 32, 64]
    );
    let omniprobe = place.wavetap(&["memory", "rec", "--format", "omniprobe"]).succeeds();
    omniprobe.prints(&[
        r#""architecture": "gfx942""#,
        r#""cache_line_size": 128"#,
        r#""used": 64"#,
    ]);
    place.wavetap(&["memory", "rec", "--model", "nvidia"]).fails(&["analysed with `gfx942`"]);
}

/// Logged requests are sent one by one, and the others as counts of those that are alike.
#[needs(hip)]
#[test]
fn the_findings_are_the_same_with_an_address_log_and_without() {
    let command = [&Rocm::SIX.triton("triton_jobs.py")[..], &["matmul".into()]].concat();
    let command = Vec::from_iter(command.iter().map(String::as_str));
    let [logged, plain] = [&["--address-log", "1000000"][..], &[]].map(|flags| {
        let (place, _) =
            record_program(Rocm::SIX.executing_on("gfx90a"), command[0], flags, &command[1..]);
        place.rows(
            "SELECT instruction_offset, requests, lanes, needed, used, example FROM memory_sites \
             WHERE space = 'shared' ORDER BY 1",
        )
    });
    assert!(plain.len() > 4, "{plain:?}");
    assert_eq!(logged, plain);
}

/// Every job must touch exactly the bytes of its tensors: it loads all of each but the last, and stores that.
#[each_rocm]
fn tritons_kernels_touch_exactly_their_tensors(rocm: Rocm) {
    let architectures = if rocm.major == 6 { &["gfx90a"][..] } else { &["gfx942", "gfx950"] };
    for architecture in architectures {
        let command = [
            &rocm.triton("triton_jobs.py")[..],
            &["softmax", "matmul", "attention", "gather"].map(Into::into),
        ]
        .concat();
        let command = Vec::from_iter(command.iter().map(String::as_str));
        let (place, output) = record_program(
            rocm.executing_on(architecture),
            command[0],
            &["--address-log", "1000000"],
            &command[1..],
        );
        assert_eq!(
            coverage(&place),
            ["softmax,full", "matmul,full", "attention,full", "gather,full"],
            "{architecture}"
        );

        let mut tensors = HashMap::<_, Vec<(i64, i64)>>::new();
        for words in output.stdout.lines().map(|line| Vec::from_iter(line.split(' '))) {
            tensors
                .entry(words[0])
                .or_default()
                .push((words[1].parse().unwrap(), words[2].parse().unwrap()));
        }
        for job in ["softmax", "matmul", "attention"] {
            let touched = |kind: &str| -> BTreeSet<i64> {
                let accesses = place.numbers(&format!(
                    "SELECT DISTINCT address, access_bytes FROM memory_accesses WHERE function_name = '{job}' AND space = 'global' AND kind = '{kind}'"
                ));
                accesses.chunks(2).flat_map(|access| access[0]..access[0] + access[1]).collect()
            };
            let bytes = |tensors: &[(i64, i64)]| {
                BTreeSet::from_iter(tensors.iter().flat_map(|&(start, bytes)| start..start + bytes))
            };
            let (read, written) = tensors[job].split_at(tensors[job].len() - 1);
            assert!(
                touched("load") == bytes(read) && touched("store") == bytes(written),
                "{job} on {architecture}"
            );
        }
        let gather = format!(
            "SELECT sum(needed), sum(used) FROM memory_sites WHERE kind = 'load' AND {}",
            on_line("triton_jobs.py", "# gather")
        );
        assert_eq!(place.numbers(&gather), [256, 8192]);
    }
}
