//! The report as a file. `page.rs` opens it.

use std::fs;

use wavetap_store::schema::{Word, kernels, memory_dispatches, memory_sites, ranges};

use crate::diff::written::write;
use crate::support::{Place, kernels, markers, ran};

/// Too many lanes, events and names for a report, and names that are too long and grow when escaped.
pub fn write_oversized(place: &Place, name: &str) {
    let (mut launches, mut marks) = (kernels::Builder::default(), ranges::Builder::default());
    let names: Vec<_> = (0..600).map(|number| format!("{}{number}", "<é".repeat(1500))).collect();
    for at in 0..30_000 {
        let (start_ns, end_ns, name) =
            (at * 1000, at * 1000 + at % 900, &names[at as usize % names.len()]);
        launches.push(kernels::Row { name, queue: at % 7, start_ns, end_ns, ..Default::default() });
        let (name, end_ns) = (&format!("step {}", at % 500), Some(end_ns));
        marks.push(ranges::Row { name, tid: at % 300, start_ns, end_ns, ..Default::default() });
    }
    write(place, name, &mut [&mut launches, &mut marks]);
}

#[test]
fn a_report_replaces_nothing_unasked() {
    let place = Place::with(&[&markers(), "features"]);
    fs::write(place.path("taken.html"), "mine").unwrap();
    place.wavetap(&["report", "rec", "-o", "taken.html"]).fails(&["already exists", "--force"]);
    assert_eq!(fs::read_to_string(place.path("taken.html")).unwrap(), "mine");
    place
        .wavetap(&["report", "rec", "-o", "rec/manifest.json", "--force"])
        .fails(&["is what is being read"]);
    place.wavetap(&["report", "rec", "-o", "rec/.."]).fails(&["is not a file"]);
    place.wavetap(&["report", "rec", "-o", "taken.html", "--force"]).succeeds().says(&["wrote"]);
    let piped =
        place.wavetap(&["report", "rec", "-o", "-"]).succeeds().prints(&["(1 never ended)"]);
    assert_eq!(piped.stdout, fs::read_to_string(place.path("taken.html")).unwrap());
}

#[test]
fn one_ranks_damaged_file_spares_the_report_of_the_others() {
    let place = Place::new();
    for rank in ["0", "1"] {
        ran(place.record(&[], &[&kernels(), "ranged"]).env("WAVETAP_JOB", "job").env("RANK", rank))
            .succeeds();
    }
    fs::write(place.path("rec/kernels/1-000000000000.parquet"), "").unwrap();
    place
        .wavetap(&["report", "rec", "-o", "-"])
        .succeeds()
        .prints(&["tick", "1-000000000000.parquet"]);
}

#[test]
fn a_file_that_a_recording_names_is_read_only_when_asked() {
    let (place, mut sites, mut dispatches) =
        (Place::new(), memory_sites::Builder::default(), memory_dispatches::Builder::default());
    let path = place.path("kernel.cu");
    fs::write(&path, "the_source_line();").unwrap();
    let (kernel, space, kind, file) =
        ("k", Word::named("global"), Word::named("load"), path.to_str());
    sites.push(memory_sites::Row {
        kernel,
        space,
        kind,
        file,
        line: Some(1),
        used: 2,
        ..Default::default()
    });
    dispatches.push(memory_dispatches::Row {
        kernel,
        model: "nvidia",
        coverage: Word::named("full"),
        ..Default::default()
    });
    write(&place, "rec", &mut [&mut sites, &mut dispatches]);
    let has_source = |flags: &[&str]| {
        let report = place.wavetap(&[&["report", "rec", "-o", "-"], flags].concat()).succeeds();
        report.prints(&["kernel.cu:1"]).stdout.contains("the_source_line")
    };
    assert_eq!((has_source(&[]), has_source(&["--source", "."])), (false, true));
}
