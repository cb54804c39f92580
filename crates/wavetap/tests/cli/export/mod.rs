mod live_plugins;

use std::fs;

use crate::support::{Place, build};

/// `tests/programs/probe_plugin.c`, built as `name` with a macro defined.
fn probe_with(name: &str, definition: &str) -> String {
    build("probe_plugin", &format!("{name}/{name}.so"), &["-shared", "-fPIC", definition])
}

fn probe() -> String {
    probe_with("probe", "-DPLAIN")
}

/// The file's lines that begin with `start`. A missing file has none.
fn lines(place: &Place, file: &str, start: &str) -> Vec<String> {
    let text = fs::read_to_string(place.path(file)).unwrap_or_default();
    text.lines().filter(|line| line.starts_with(start)).map(String::from).collect()
}
