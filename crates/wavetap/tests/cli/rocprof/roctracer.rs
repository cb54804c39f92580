//! roctracer's variables and files.

use std::collections::BTreeSet;

use super::{only, rocprof, write};
use crate::export::{files, lines};
use crate::hsa;
use crate::rocm::Rocm;
use crate::support::{Place, kernels, markers, ran};

fn functions(place: &Place, ending: &str) -> Vec<String> {
    let name = |line: &String| line.split([' ', '(']).nth(2).unwrap().to_owned();
    BTreeSet::from_iter(lines(place, &only(place, ending), "").iter().map(name))
        .into_iter()
        .collect()
}

#[test]
fn the_domains_choose_the_files_which_otherwise_go_to_stdout() {
    for (domains, expected) in [
        (":hip", &["hcc_ops", "hip_api"][..]),
        ("roctx", &["roctx"]),
        ("sys,roctx", &["hcc_ops", "hip_api", "roctx"]),
    ] {
        let place = Place::new();
        let mut command = rocprof(&place, "--recording rec", &[&kernels(), "ranged"]);
        ran(command.envs([("ROCTRACER_DOMAIN", domains), ("ROCP_OUTPUT_DIR", "out")])).succeeds();
        let pid = &place.rows("SELECT pid FROM processes")[0];
        let names = expected.iter().map(|name| format!("{pid}_{name}_trace.txt"));
        assert_eq!(files(&place, "out")[1..], names.collect::<Vec<_>>());
        assert!(!place.path("results.csv").exists());
    }
    let place = Place::new();
    let mut command = rocprof(&place, "", &[&kernels(), "ticks", "4"]);
    let printed =
        ran(command.env("ROCTRACER_DOMAIN", "hip")).succeeds().prints(&[" clFinish("]).stdout;
    assert_eq!((printed.matches(" tick:").count(), files(&place, "").len()), (4, 0));
    ran(command.env("ROCTRACER_DOMAIN", "hip:pcs")).fails(&["ROCTRACER_DOMAIN", "`pcs`"]);
}

#[needs(hip)]
#[test]
fn functions_are_filtered_in_several_apis_at_once() {
    let (rocm, place) = (Rocm::SIX.executing_on("gfx90a"), Place::new());
    let script = r#""$0" mixed && "$1" copies && "$2" mixed"#;
    let command =
        ["sh", "-c", script, &rocm.build_hip("hip", "hip", &[]), &hsa::program(rocm), &kernels()];
    let hip =
        r#"<trace name="HIP"><parameters api="hipMalloc, hipStreamSynchronize clFinish"/></trace>"#;
    let hsa = r#"<trace name="HSA"><parameters api="hsa_signal_create"></parameters></trace>"#;
    for (folder, hsa, has_all) in [("some", hsa, false), ("all", r#"<trace name="HSA"/>"#, true)] {
        write(&place, "input.xml", &format!("{hip}\n{hsa}"));
        let mut traced =
            rocm.with_driver(rocprof(&place, &format!("--hip-trace -d {folder}"), &command));
        ran(traced.env("ROCP_INPUT", "input.xml")).succeeds();
        assert_eq!(
            functions(&place, "/hip_api_trace.txt"),
            ["clFinish", "hipMalloc", "hipStreamSynchronize"]
        );
        let hsa_calls = functions(&place, "/hsa_api_trace.txt");
        assert!(hsa_calls.contains(&"hsa_signal_create".into()));
        assert_eq!(hsa_calls.len() > 1, has_all);
        std::fs::remove_dir_all(place.path(folder)).unwrap();
    }
}

#[test]
fn no_buffer_size_loses_a_record_and_junk_is_harmless() {
    for (size, is_ignored) in
        [("1", false), ("0x100", false), ("", false), ("0", true), ("lots", true), ("-5", true)]
    {
        let place = Place::new();
        let mut command = rocprof(&place, "", &[&markers(), "leaf", "100000"]);
        command.envs([
            ("ROCTRACER_DOMAIN", "roctx"),
            ("ROCP_OUTPUT_DIR", "."),
            ("ROCP_TRUNCATE_NAMES", size),
        ]);
        let run = ran(command.env("ROCTRACER_BUFFER_SIZE", size)).succeeds();
        assert_eq!(run.stderr.contains("ROCTRACER_BUFFER_SIZE"), is_ignored, "{size}");
        assert_eq!(lines(&place, &only(&place, "_roctx_trace.txt"), "").len(), 200_000, "{size}");
    }
}
