//! rocprofv3's flags and files.

use std::os::unix::fs::symlink;

use super::{alternating, distinct, launches, mixed, only, rocprof, write};
use crate::export::viewers::ask;
use crate::export::{column, files, lines, probe};
use crate::rocm::Rocm;
use crate::support::{Place, WAVETAP, kernels, ran};

#[test]
fn each_flag_gives_only_its_own_files() {
    let command = ["sh", "-c", r#""$0" mixed && "$0" ranged"#, &kernels()];
    for (flags, expected) in [
        ("", "kernel_trace"),
        ("--hip-trace", "hip_api_trace"),
        ("--marker-trace --memory-copy-trace", "marker_api_trace memory_copy_trace"),
        ("--kernel-trace --stats -f CSV", "domain_stats kernel_stats kernel_trace"),
        ("--kernel-trace false --hip-runtime-trace on --marker-trace=0", "hip_api_trace"),
        ("-r", "hip_api_trace kernel_trace marker_api_trace memory_copy_trace"),
        ("--sys-trace", "hip_api_trace kernel_trace marker_api_trace memory_copy_trace"),
    ] {
        let place = Place::new();
        ran(&mut rocprof(&place, &format!("{flags} -d out -o run --"), &command)).succeeds();
        let names = ["agent_info"].into_iter().chain(expected.split(' '));
        assert_eq!(
            files(&place, ""),
            names.map(|name| format!("out/run_{name}.csv")).collect::<Vec<_>>(),
            "{flags}"
        );
    }
}

#[needs(samples)]
#[test]
fn files_are_named_by_host_and_pid_or_as_the_placeholders_say() {
    let place = Place::new();
    mixed(&place, "--hip-trace --recording rec --");
    let name = &place.rows("SELECT host || '/' || pid FROM processes")[0];
    let calls = column(&place, &format!("{name}_hip_api_trace.csv"), "Function");
    assert_eq!(calls, place.rows("SELECT name FROM api_calls ORDER BY start_ns"));

    let flags = "--kernel-trace -f csv pftrace -d %cwd%/%env{TAG}%/%rank% -o %tag%.%nid% --";
    ran(rocprof(&place, flags, &[&kernels(), "mixed"]).envs([("TAG", "a b"), ("RANK", "3")]))
        .succeeds();
    assert_eq!(
        files(&place, "a b"),
        ["agent_info.csv", "kernel_trace.csv", "results.pftrace"]
            .map(|name| format!("3/kernels.3_{name}"))
    );
    let names = ask(&place, "a b/3/kernels.3_results.pftrace", &["SELECT name FROM slice"]);
    assert_eq!(names, [["stage", "tick", "tock"]]);
}

#[test]
fn with_no_counters_the_filters_and_periods_choose_the_trace() {
    let place = Place::new();
    for (flags, ids) in [
        ("--kernel-include-regex ^t --kernel-exclude-regex ock", &[0, 2, 4][..]),
        ("--kernel-iteration-range [1,[3-4]]", &[0, 1, 4, 5]),
        ("--kernel-include-regex tock -P 0:1:1 --collection-period-unit hour", &[1, 3, 5]),
    ] {
        alternating(&place, &format!("{flags} -o run --"));
        assert_eq!(launches(&place, "run_kernel_trace.csv", "Dispatch_Id"), ids, "{flags}");
    }
    mixed(&place, "-P 3600:1:0 -o late --").says(&["left all of it out"]);
    assert!(!place.path("late_kernel_trace.csv").exists());
}

#[needs(hip)]
#[test]
fn hip_kernels_are_named_as_asked() {
    let (rocm, place) = (Rocm::SIX, Place::new());
    let names = |flags: &str, truncate| {
        let command = rocprof(
            &place,
            &format!("-r -o run {flags} --"),
            &[&rocm.build_hip("hip", "hip", &[]), "mixed"],
        );
        ran(rocm.with_driver(command).env("ROCP_TRUNCATE_NAMES", truncate)).succeeds();
        column(&place, "run_kernel_trace.csv", "Kernel_Name").remove(0)
    };
    let full = names("", "");
    assert!(full.contains("stage") && full.contains('('), "{full}");
    assert!(names("-M", "1").starts_with("_Z"));
    assert_eq!([names("-T", "0"), names("--basenames on", ""), names("", "1")], ["stage"; 3]);
    assert_eq!([names("--basenames off", "1"), names("", "junk"), names("", "0")], [&*full; 3]);
    assert_eq!(distinct(&place, "run_hip_api_trace.csv", "Domain"), ["HIP_RUNTIME_API"]);
    assert_eq!(distinct(&place, "run_marker_api_trace.csv", "Function").len(), 2);
}

#[test]
fn a_link_named_rocprofv3_stands_for_it() {
    let place = Place::new();
    symlink(WAVETAP, place.path("rocprofv3")).unwrap();
    let mut link = place.command(place.path("rocprofv3"));
    ran(link.args(["--stats", "-S", "--", &kernels(), "ticks", "5"]))
        .succeeds()
        .says(&["Nothing was lost"]);
    assert_eq!(column(&place, &only(&place, "_kernel_stats.csv"), "Calls"), ["5"]);
}

#[test]
fn a_plugin_writes_instead_of_the_built_in_files_unless_a_format_is_named() {
    let place = Place::new();
    let folder = probe().replace("/probe.so", "");
    mixed(&place, &format!("--hip-trace --output-plugin {folder} -d out"));
    assert_eq!(files(&place, ""), ["out/probe.log"]);
    assert_eq!(lines(&place, "out/probe.log", "kernels ").len(), 3);
    mixed(&place, &format!("--hip-trace --output-plugin {folder} -d out -o run -f csv --"));
    assert_eq!(files(&place, "out"), ["probe.log", "run_agent_info.csv", "run_hip_api_trace.csv"]);
    assert_eq!(lines(&place, "out/probe.log", "kernels ").len(), 0);
}

#[test]
fn what_is_not_supported_is_refused_by_name_before_the_command_runs() {
    let place = Place::new();
    write(&place, "jobs.yml", "jobs:\n  - kernel_trace: true\n  - rccl_trace: true");
    write(&place, "plugin.json", r#"{"jobs": [{"output_plugin": "x.so"}]}"#);
    for (flags, phrase) in [
        ("--att", "--att is not a supported flag. Thread trace"),
        ("--hip-trace --scratch-memory-trace", "--scratch-memory-trace is not a supported flag"),
        ("--ctx-limit 5", "--ctx-limit is not a supported flag"),
        ("-m metrics.xml", "-m is not a supported flag"),
        ("-f csv rocpd", "'rocpd'"),
        ("--tool-version 2", "'2'"),
        ("--tool-version 1 --kernel-trace", "--kernel-trace is only for rocprofv3"),
        ("--basenames maybe", "'maybe'"),
        ("--timestamp on -o out.txt", "out.txt.csv"),
        ("--trace-period 1:2:3", "with their units"),
        ("--kernel-include-regex (", "unclosed group"),
        ("--kernel-iteration-range [0-2]", "numbers from 1"),
        ("-r -o %psid%", "%psid%"),
        ("-r -d /proc/out", "cannot write in /proc/out"),
        ("--pmc task-clok", "task-clock"),
        ("-i missing.txt", "missing.txt"),
        ("-i jobs.yml", "job 2 of the input file: --rccl-trace is not a supported flag"),
        ("-i plugin.json", "--output-plugin is not a supported flag"),
    ] {
        ran(&mut rocprof(&place, flags, &["--", "touch", "ran"])).fails(&[phrase]);
        assert_eq!(place.path("").read_dir().unwrap().count(), 2, "{flags}");
    }
    ran(&mut rocprof(&place, "--pmc task-clock", &["./app"])).fails(&["no command", "`--`"]);
    ran(&mut rocprof(&place, "--help", &[])).succeeds().prints(&["--basenames", "--pmc"]);
}
