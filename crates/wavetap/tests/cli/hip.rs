//! AMD's real HIP 6.3 and 7.2 over the stand-in driver, and HIP 7's headers.

use std::fmt::Write;
use std::fs;

use wavetap_vendor::rocm::hip::{self, Held};
use wavetap_wire::HIP_GRAPH_VARIABLES;

use crate::rocm::Rocm;
use crate::support::{Place, WAVETAP, build, ran};

const WITH_CALLS: &str = "kernels k JOIN api_calls a USING (process, correlation_id)";

#[each_rocm]
fn kernels_copies_and_arguments_are_recorded(rocm: Rocm) {
    let place = Place::new();
    let printed = ran(&mut rocm.record(&place, &[], &["mixed"])).succeeds().stdout;
    let [device, host, stream] = printed.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!()
    };
    // The stand-in takes 10 ns for each thread along x.
    assert_eq!(
        place.rows(&format!(
            "SELECT k.name, a.name, grid_x, grid_y, grid_z, block_x, block_y, block_z, dynamic_shared_bytes, k.end_ns - k.start_ns, r.name
             FROM {WITH_CALLS} JOIN ranges r USING (process, range_id) WHERE k.start_ns > a.start_ns ORDER BY k.start_ns"
        )),
        ["void stage<7>(),hipLaunchKernel,2,3,4,64,2,1,512,1280,inner", "tick,hipModuleLaunchKernel,5,1,1,32,1,2,0,1600,outer"]
    );
    assert_eq!(
        place.rows("SELECT kind, bytes, name FROM copies JOIN api_calls USING (process, correlation_id) ORDER BY correlation_id"),
        ["host_to_device,1048576,hipMemcpy", "fill,4096,hipMemsetAsync", "device_to_device,524288,hipMemcpyDtoDAsync", "device_to_host,262144,hipMemcpyAsync"]
    );
    let arguments = |name: &str| {
        place.json(&[
            "query",
            "rec",
            &format!("SELECT arguments FROM api_calls WHERE name = '{name}'"),
        ])[0]["arguments"]
            .clone()
    };
    assert_eq!(arguments("hipMalloc"), format!(r#"{{"ptr": "{device}", "size": 1048576}}"#));
    assert_eq!(
        arguments("hipMemcpy"),
        format!(
            r#"{{"dst": "{device}", "src": "{host}", "sizeBytes": 1048576, "kind": "host_to_device"}}"#
        )
    );
    assert_eq!(place.rows("SELECT arguments ->> 'stream', arguments ->> '$.grid[2]', status FROM api_calls WHERE name = 'hipLaunchKernel'"), [format!("{stream},4,")]);
    assert_eq!(
        place.rows("SELECT name, uuid, architecture, compute_units, wave_size FROM devices"),
        ["Stand-in Instinct,GPU-0123456789abcdef,gfx90a,104,64"]
    );
    place.lost_nothing();
}

#[each_rocm]
fn work_leads_to_its_thread_and_stream_even_when_its_call_is_hidden(rocm: Rocm) {
    let place = Place::new();
    ran(&mut rocm.record(&place, &["--api", "hipStreamCreate"], &["threads", "3000"])).succeeds();
    assert_eq!(
        place.rows("SELECT name, count(*) FROM api_calls GROUP BY 1"),
        ["hipStreamCreate,6"]
    );
    let by_queue = "SELECT count(DISTINCT correlation_id), count(DISTINCT tid), count(DISTINCT grid_x) FROM kernels GROUP BY queue";
    assert_eq!(place.rows(by_queue), ["1500,1,1"; 6]);
    assert_eq!(
        place.count(
            "kernels WHERE end_ns - start_ns = global_x * 10 AND tid IN (SELECT tid FROM api_calls)"
        ),
        9000
    );
    place.lost_nothing();
}

#[each_rocm]
fn each_replay_of_a_graph_has_its_kernels(rocm: Rocm) {
    let place = Place::new();
    ran(&mut rocm.record(&place, &[], &["graph", "25"])).succeeds();
    assert_eq!(
        place.rows(&format!(
            "SELECT a.name, k.name, count(*) FROM {WITH_CALLS} GROUP BY correlation_id"
        )),
        ["hipGraphLaunch,tick,4"; 25]
    );
    place.lost_nothing();
}

#[each_rocm]
fn a_slow_handler_of_completions_does_not_hang_a_traced_program(rocm: Rocm) {
    let program = rocm.build_hip("hip", "hip-slow", &["-DSLOW_COMPLETIONS", "-rdynamic"]);
    let (place, command) = (Place::new(), ["timeout", "-sKILL", "60", &program, "graph", "1000"]);
    ran(&mut rocm.with_driver(place.record(&[], &command))).succeeds();
    assert_eq!(place.count(WITH_CALLS), 4000);
    place.lost_nothing();
}

/// Left to itself, HIP 6.3 shifts the times along by a kernel, and 7.2 loses kernels if there are host nodes.
#[each_rocm]
fn each_kernel_of_a_long_graph_has_its_own_time(rocm: Rocm) {
    for between_host_nodes in ["0", "21"] {
        let place = Place::new();
        let mut record = rocm.record(&place, &[], &["long-graph", between_host_nodes]);
        ran(record.envs(HIP_GRAPH_VARIABLES.map(|name| (name, "1")))).succeeds();
        assert_eq!(
            place.rows("SELECT name, end_ns - start_ns, count(*) FROM kernels GROUP BY 1, 2"),
            ["tick,640,600", "void stage<7>(),1280,300"]
        );
        place.lost_nothing();
    }
}

#[each_rocm]
fn a_program_that_asks_for_stored_packets_is_not_called_whole(rocm: Rocm) {
    let (place, program) = (Place::new(), rocm.build_hip("hip", "hip", &[]));
    let [older, newer] = HIP_GRAPH_VARIABLES.map(|name| format!("{name}=1"));
    let command = ["env", &older, &newer, &program, "long-graph", "0"];
    let summary = ran(&mut rocm.with_driver(place.record(&[], &command))).succeeds().stderr;
    assert!(summary.contains("give them each other's times"), "{summary}");
    assert_eq!(place.rows("SELECT kind, count IS NULL FROM losses"), ["kernels,1"]);
}

#[each_rocm]
fn work_in_flight_survives_every_way_of_ending(rocm: Rocm) {
    for mode in ["no-sync", "_exit", "exec", "fork"] {
        let place = Place::new();
        ran(&mut rocm.record(&place, &[], &[mode, "2500"])).succeeds();
        assert_eq!(
            (place.count(WITH_CALLS), place.count("api_calls WHERE name = 'hipDeviceSynchronize'")),
            (2500, 0),
            "{mode}"
        );
        place.lost_nothing();
    }
}

#[each_rocm]
fn a_long_kernel_is_awaited_at_exit_as_hip_itself_would(rocm: Rocm) {
    let place = Place::new();
    ran(&mut rocm.record(&place, &[], &["slow", "100"])).succeeds();
    assert_eq!((place.count("kernels"), place.count("unfinished")), (101, 0));
    place.lost_nothing();
}

#[each_rocm]
fn a_kill_or_a_hung_kernel_loses_only_what_is_counted(rocm: Rocm) {
    for (mode, lost, ending) in [("killed", 7, "signal"), ("hung", 1, "exit")] {
        let place = Place::new();
        ran(&mut rocm.record(&place, &[], &[mode, "100"])).says(&[&format!("lost {lost} kernel")]);
        assert_eq!(
            (place.count("kernels"), place.rows("SELECT ending FROM processes")),
            (100, vec![ending.into()])
        );
    }
}

#[each_rocm]
fn a_call_from_a_global_destructor_has_its_true_times(rocm: Rocm) {
    let place = Place::new();
    let bounds = ran(&mut rocm.record(&place, &[], &["destructor", "10"])).succeeds().numbers();
    let within = format!("start_ns > {} - 20000 AND end_ns < {} + 20000", bounds[0], bounds[1]);
    assert_eq!(
        place.rows(&format!("SELECT name FROM api_calls WHERE {within}")),
        ["hipModuleUnload"]
    );
    assert_eq!(place.count("kernels"), 10);
}

#[each_rocm]
fn a_runtime_loaded_late_and_privately_is_caught_from_its_first_call(rocm: Rocm) {
    rocm.build_hip("hip", "late/libprogram.so", &["-shared", "-fPIC"]);
    for (name, flags) in
        [("late/loader", &[][..]), ("late/gprof-loader", &["-DOWN_GMON", "-rdynamic"])]
    {
        let (place, loader) = (
            Place::new(),
            rocm.build("late_loader", name, &[], &[flags, &["-Wl,-rpath,$ORIGIN"]].concat()),
        );
        ran(&mut rocm.with_driver(
            place.record(&["--api", "all"], &[&loader, "libprogram.so", "ticks", "50"]),
        ))
        .succeeds();
        assert_eq!(
            place.rows(
                "SELECT name FROM api_calls WHERE name GLOB 'hipModule*' ORDER BY start_ns LIMIT 1"
            ),
            ["hipModuleLoadData"],
            "{name}"
        );
        assert_eq!(place.count(WITH_CALLS), 50);
    }
}

#[each_rocm]
fn a_tool_that_takes_the_hook_is_named(rocm: Rocm) {
    for before in [0, 20] {
        let place = Place::new();
        ran(&mut rocm.record(&place, &[], &["rival", &before.to_string()]))
            .succeeds()
            .prints(&["survived"])
            .says(&["Another tool", "roctracer"]);
        assert_eq!(place.count("losses WHERE count IS NULL AND reason LIKE '%hook%'"), 1);
    }
}

#[each_rocm]
fn a_tool_that_holds_the_hook_keeps_it_and_is_named(rocm: Rocm) {
    let place = Place::new();
    let program = rocm.build_hip("hip", "hip-with-tool", &["-DHOLDS_HOOK", "-rdynamic"]);
    ran(&mut rocm.with_driver(place.record(&[], &[&program, "ticks", "5"])))
        .succeeds()
        .prints(&["the other tool is called"])
        .says(&["Another tool"]);
    assert_eq!(place.count("api_calls"), 0);
}

#[needs(hip)]
#[test]
fn hip_7_is_traced_and_an_unknown_version_is_never_guessed_at() {
    let loader = build("late_loader", "loader", &[]);
    for version in [".7", ".8", ".5", ""] {
        let (place, name) = (Place::new(), format!("libamdhip64.so{version}"));
        let runtime = build(
            "stand-ins/hip",
            &format!("versions/{name}"),
            &[&Rocm::hip_headers(), "-shared", "-fPIC", &format!("-Wl,-soname,{name}")],
        );
        let recorded = ran(&mut place.record(&[], &[&loader, &runtime])).succeeds();
        if version == ".7" {
            assert_eq!(
                place.rows(&format!(
                    "SELECT k.name, queue, k.end_ns - k.start_ns FROM {WITH_CALLS}"
                )),
                ["seventh,9,4321"]
            );
        } else {
            recorded.prints(&["untraced"]).says(&["HIP was not traced", &name, "rocprofv3"]);
        }
    }
}

#[needs(hip)]
#[test]
fn the_layouts_are_those_of_hip_7s_headers() {
    let place = Place::new();
    let headers = [
        "hip/hip_runtime.h",
        "hip/hip_deprecated.h",
        "hip/amd_detail/amd_hip_gl_interop.h",
        "hip/amd_detail/hip_prof_str.h",
    ];
    let mut source: String = headers.map(|header| format!("#include <{header}>\n")).concat();
    writeln!(
        source,
        "static_assert(HIP_VERSION_MAJOR == 7 && sizeof(hip_api_data_t) == {});",
        hip::API_DATA_BYTES
    )
    .unwrap();
    for (function, fields) in hip::arguments() {
        for field in fields {
            let config = format!("args.{function}.config");
            let (holder, member) = match field.through {
                Some(pointer) => {
                    writeln!(
                        source,
                        "static_assert(offsetof(hip_api_data_t, {config}) == {pointer});"
                    )
                    .unwrap();
                    (format!("decltype(hip_api_data_t{{}}.{config}__val)"), field.name.into())
                }
                None => ("hip_api_data_t".into(), format!("args.{function}.{}", field.name)),
            };
            let sizes = match field.held {
                Held::Word | Held::Result => "8",
                Held::Unsigned32 | Held::Signed32 | Held::CopyKind => "4",
                // A `dim3`, or the first of three numbers.
                Held::Dimensions if field.name.ends_with('X') => "4 + 8 * (sizeof(MEMBER) > 4)",
                Held::Dimensions => "12",
            };
            let check = format!(
                "offsetof({holder}, {member}) == {} && sizeof(MEMBER) == {sizes}",
                field.offset
            );
            writeln!(
                source,
                "static_assert({});",
                check.replace("MEMBER", &format!("(({holder}*)0)->{member}"))
            )
            .unwrap();
        }
    }
    assert!(source.lines().count() > 150);
    fs::write(place.path("layouts.cpp"), source).unwrap();
    ran(place.command("c++").args([
        "-std=c++17",
        "-fsyntax-only",
        "-D__HIP_PLATFORM_AMD__",
        &Rocm::hip_headers(),
        "layouts.cpp",
    ]))
    .succeeds();
}

#[each_rocm]
fn roctx_is_recorded_from_either_library_however_it_is_reached(rocm: Rocm) {
    let (old, sdk) = (
        rocm.roctx(),
        build(
            "stand-ins/roctx",
            "librocprofiler-sdk-roctx.so",
            &[&Rocm::hip_headers(), "-shared", "-fPIC", "-DSDK"],
        ),
    );
    let (with_old, with_sdk) = (
        rocm.build("roctx", "roctx-old", &[], &[&Rocm::hip_headers(), &old]),
        rocm.build("roctx", "roctx-sdk", &[], &[&Rocm::hip_headers(), &sdk]),
    );
    for command in [&[&*with_old][..], &[&with_sdk], &[&with_sdk, &old]] {
        assert_eq!(
            Place::with(command).rows(
                "SELECT kind, name, depth, sign(end_ns - start_ns) FROM ranges ORDER BY start_ns"
            ),
            ["push,outer,0,1", "start,request,0,1", "push,inner,1,1", "mark,mark,2,0"]
        );
    }
}

#[each_rocm]
fn a_graphs_fills_and_copies_are_not_kernels(rocm: Rocm) {
    let place = Place::new();
    ran(&mut rocm.record(&place, &[], &["branching-graph", "10"])).succeeds();
    assert_eq!(place.rows("SELECT name, count(*) FROM kernels GROUP BY 1"), ["tick,30"]);
    assert_eq!(
        place.rows("SELECT kind = 'fill', count(*) FROM copies GROUP BY 1"),
        ["0,10", "1,10"]
    );
    place.lost_nothing();
}

#[each_rocm]
fn a_streams_wait_for_a_value_is_not_a_kernel(rocm: Rocm) {
    let place = Place::new();
    ran(&mut rocm.executing_on("gfx90a").record(&place, &[], &["value-waits"])).succeeds();
    assert_eq!(
        (place.rows("SELECT name FROM kernels"), place.count("copies")),
        (vec!["tick".into()], 0)
    );
    place.lost_nothing();
}

#[each_rocm]
fn a_dma_copy_after_a_kernel_has_its_true_times(rocm: Rocm) {
    let place = Place::new();
    ran(&mut rocm.record(&place, &[], &["readback", "50"])).succeeds();
    let after_its_kernel =
        "c.start_ns >= (SELECT max(end_ns) FROM kernels WHERE correlation_id < c.correlation_id)";
    assert_eq!(
        place.rows(&format!("SELECT kind, bytes, count(*) FROM copies c WHERE end_ns > start_ns AND {after_its_kernel}")),
        ["device_to_host,1048576,50"]
    );
    assert_eq!(place.count("unfinished"), 0);
    place.lost_nothing();
}

#[each_rocm]
fn each_of_two_gpus_has_its_own_work(rocm: Rocm) {
    let place = Place::new();
    ran(&mut rocm.executing_on("gfx90a,gfx90a").record(&place, &[], &["peers"])).succeeds();
    assert_eq!(
        place.rows("SELECT grid_x, uuid FROM kernels JOIN devices USING (device) ORDER BY 1"),
        ["1,GPU-0123456789abcdef", "2,GPU-0123456789abcdf0"]
    );
    assert_eq!(place.rows("SELECT bytes FROM copies"), ["1048576"]);
    place.lost_nothing();
}

#[needs(hip, rocm_7)]
#[test]
fn a_launch_that_is_given_a_configuration_has_its_shape() {
    let place = Place::new();
    ran(&mut Rocm::SEVEN.record(&place, &[], &["configured"])).succeeds();
    assert_eq!(
        place.rows(&format!("SELECT a.name, grid_x, grid_y, grid_z, block_x, block_y, block_z, dynamic_shared_bytes FROM {WITH_CALLS} ORDER BY correlation_id")),
        ["hipLaunchKernelExC,2,3,4,64,2,1,512", "hipDrvLaunchKernelEx,5,6,7,32,1,2,256"]
    );
    place.lost_nothing();
}

#[each_rocm]
fn the_known_answer_checks_pass_and_say_how_amd_support_is_known(rocm: Rocm) {
    let place = Place::new();
    let mut doctor = rocm.executing_on("gfx90a").wavetap(&place);
    let report = ran(doctor.args(["doctor", "--known-answers", "--format", "csv"])).prints(&[
        &format!("Stand-in Instinct (HIP {}.", rocm.major),
        "HIP results,ok",
        "HSA calls,ok",
        "HIP memory findings,ok",
        "never on an AMD GPU",
    ]);
    assert!(!report.stdout.contains(",problem,"), "{}", report.stdout);
}

#[needs(hip)]
#[test]
fn a_runtime_that_cannot_be_loaded_is_not_called_missing() {
    let place = Place::new();
    let needed = build(
        "stand-ins/roctx",
        "unfindable/libneeded.so",
        &["-shared", "-fPIC", "-Wl,-soname,libneeded.so", &Rocm::hip_headers()],
    );
    let runtime = build(
        "late_loader",
        "broken-rocm/lib/libamdhip64.so.7",
        &["-shared", "-fPIC", "-Wl,--no-as-needed", &needed],
    );
    let root = runtime.trim_end_matches("/lib/libamdhip64.so.7");
    let report =
        ran(place.command(WAVETAP).args(["doctor", "--format", "csv"]).env("ROCM_PATH", root));
    report
        .prints(&["libamdhip64.so.7 is there, but could not be loaded (libneeded.so: cannot open"]);
}
