//! CTF, as babeltrace2 reads it. It stops at a stream that is not in time order.

use super::awkward::{self, BEGAN};
use super::{export, files, real_run};
use crate::support::{Place, ran};

const EVENTS: [(&str, &str); 6] = [
    ("kernel", "kernels"),
    ("call", "api_calls"),
    ("copy", "copies"),
    ("range", "ranges"),
    ("counter", "counters"),
    ("sample", "samples"),
];

fn read(place: &Place, trace: &str) -> String {
    let flags = ["--clock-cycles", "--no-delta", trace];
    let output = ran(place.command("babeltrace2").args(flags)).succeeds();
    assert_eq!(output.stderr, "");
    output.stdout
}

#[track_caller]
fn assert_has_every_row(place: &Place, text: &str) {
    for (event, table) in EVENTS {
        let is_event = |line: &&str| line.split(' ').nth(1) == Some(&format!("{event}:"));
        assert_eq!(text.lines().filter(is_event).count() as i64, place.count(table), "{table}");
    }
}

#[test]
fn babeltrace_counts_what_a_real_run_recorded() {
    let place = real_run();
    export(&place, "ctf", "out", &[]).succeeds();
    let text = read(&place, "out");
    assert_has_every_row(&place, &text);
    let times = place.numbers("SELECT start_ns, end_ns FROM kernels WHERE name = 'stage'");
    let line = text.lines().find(|line| line.contains(r#"name = "stage""#)).unwrap();
    assert!(line.starts_with(&format!("[{:020}]", times[0])), "{line}");
    assert!(line.contains(&format!("end_ns = {}", times[1])) && line.contains("block_x = 16"));
    assert!(!line.contains("registers"), "a null is left out: {line}");
}

#[test]
fn awkward_names_are_strings_and_parts_open_alone() {
    let place = awkward::place();
    export(&place, "ctf", "whole", &[]).succeeds();
    let text = read(&place, "whole");
    assert_has_every_row(&place, &text);
    assert!(text.starts_with(&format!("[{BEGAN:020}]")));
    for name in [r#""a,\"b\";c""#, r#""back\\slash\\""#, r#""line\nbreak\r""#, "\"é😀\u{2028}\""]
    {
        assert_eq!(text.matches(&format!("mangled_name = {name},")).count(), 2, "{name}");
    }

    export(&place, "ctf", "parts", &["--split", "40"]).succeeds();
    let parts = files(&place, "parts").into_iter();
    let parts = parts.filter_map(|file| Some(format!("parts/{}", file.strip_suffix("/metadata")?)));
    assert_has_every_row(&place, &parts.map(|part| read(&place, &part)).collect::<String>());
}
