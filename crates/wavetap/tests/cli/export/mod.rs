pub mod awkward;
mod ctf;
mod live_plugins;
mod long_work;
mod options;
mod plugins;
mod tables;
pub mod viewers;

use std::fs;

use crate::support::{Place, Ran, build, kernels, ran};

const FORMATS: [&str; 7] = ["perfetto", "chrome", "ctf", "csv", "rocprof", "sqlite", "text"];

/// Three processes on PoCL, with copies, ranges and several queues.
pub fn real_run() -> Place {
    Place::with(&["sh", "-c", r#""$0" mixed && "$0" ranged && "$0" threads 50"#, &kernels()])
}

fn export(place: &Place, format: &str, output: &str, flags: &[&str]) -> Ran {
    place.wavetap(&[&["export", "rec", "--to", format, "-o", output], flags].concat())
}

/// Every file under a folder, in order.
pub fn files(place: &Place, folder: &str) -> Vec<String> {
    let mut find = place.command("find");
    let found = ran(find.arg(place.path(folder)).args(["-type", "f", "-printf", "%P\\n"]));
    let mut files: Vec<_> = found.succeeds().stdout.lines().map(String::from).collect();
    files.sort();
    files
}

/// A CSV file's cells under a heading.
#[track_caller]
pub fn column(place: &Place, file: &str, heading: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_path(place.path(file)).expect(file);
    let at = reader.headers().unwrap().iter().position(|name| name == heading).expect(heading);
    reader.records().map(|row| row.unwrap()[at].into()).collect()
}

/// `tests/programs/probe_plugin.c`, built as `name` with a macro defined.
fn probe_with(name: &str, definition: &str) -> String {
    build("probe_plugin", &format!("{name}/{name}.so"), &["-shared", "-fPIC", definition])
}

pub fn probe() -> String {
    probe_with("probe", "-DPLAIN")
}

/// The file's lines that begin with `start`. A missing file has none.
pub fn lines(place: &Place, file: &str, start: &str) -> Vec<String> {
    let text = fs::read_to_string(place.path(file)).unwrap_or_default();
    text.lines().filter(|line| line.starts_with(start)).map(String::from).collect()
}
