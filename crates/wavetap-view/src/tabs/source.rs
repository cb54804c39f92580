//! What `source` knows: each kernel's lines, with their stalls and their wasteful accesses.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};
use wavetap_base::names;
use wavetap_hotspots::{Hotspots, Kernel, Options, Place};
use wavetap_store::Recording;
use wavetap_store::schema::memory_sources;

use super::own_caveats;
use crate::index::Kind;
use crate::{Error, Result, Viewer, json};

const MOST_KERNELS: usize = 100;
/// Of a kernel's lines or instructions, the most sampled.
const MOST_ENTRIES: usize = 300;
const MOST_STALLS: usize = 3;
/// The kernels whose pages may lead to their source.
const MOST_NAMES_JOINED: usize = 2000;

/// The text of the lines that the recordings themselves hold.
fn recorded_lines(recordings: &[&Recording]) -> Result<HashMap<(String, i64), String>> {
    let mut lines = HashMap::default();
    for recording in recordings {
        for batch in json::batches(recording, &memory_sources::TABLE)? {
            let batch = batch?;
            let rows = memory_sources::Columns(&batch);
            for at in 0..batch.num_rows() {
                let place = (rows.file().value(at).to_owned(), rows.line().value(at));
                lines.entry(place).or_insert_with(|| rows.text().value(at).to_owned());
            }
        }
    }
    Ok(lines)
}

/// A line or an instruction, with only its commonest stalls. Code goes under `source`, which a report can leave out.
fn entry(mut row: Value, number: Option<i64>, text: Option<&String>) -> Value {
    row["source"] = text.map(|text| json!({ "line": number, "text": text })).into_iter().collect();
    row["text"].take();
    row["stalls"].as_array_mut().into_iter().for_each(|stalls| stalls.truncate(MOST_STALLS));
    row["waits_for"]
        .as_array_mut()
        .into_iter()
        .flatten()
        .for_each(|load| drop(load["text"].take()));
    row
}

fn described(
    kernel: &Kernel,
    recorded: &HashMap<(String, i64), String>,
    reads_files: bool,
) -> Value {
    let recorded = |place: &Place| recorded.get(&(place.file.clone(), place.line));
    let sampled = &kernel.lines[..kernel.lines.len().min(MOST_ENTRIES)];
    let mut lines = Vec::from_iter(sampled.iter().map(|line| {
        // A recording can name any file, so one of this machine's is shown only if the user asked for that.
        let text = recorded(&line.place).or(line.text.as_ref().filter(|_| reads_files));
        entry(json!(line), Some(line.place.line), text)
    }));
    // A wasteful access may be on a line that has no samples.
    let mut places =
        HashSet::from_iter(sampled.iter().map(|line| (&line.place.file, line.place.line)));
    for place in kernel.memory.iter().filter_map(|waste| waste.place.as_ref()) {
        if places.insert((&place.file, place.line)) {
            let row = json!({ "file": place.file, "line": place.line, "samples": 0, "stalls": [], "waits_for": [] });
            lines.push(entry(row, Some(place.line), recorded(place)));
        }
    }
    let mut instructions = Vec::from_iter(kernel.instructions.iter().filter(|instruction| {
        kernel.lines.is_empty() && (instruction.samples > 0 || instruction.executions > Some(0))
    }));
    instructions.sort_by_key(|instruction| Reverse((instruction.samples, instruction.executions)));
    let instructions = instructions.into_iter().take(MOST_ENTRIES);
    json!({
        "name": kernel.name,
        "label": names::short(&kernel.name),
        "total_ns": kernel.total_ns,
        "samples": kernel.samples,
        "has_too_few_samples": kernel.has_too_few_samples,
        "margin_percent": kernel.margin_percent,
        "stalls": kernel.stalls,
        "lines": lines,
        "instructions": Value::from_iter(instructions.map(|one| entry(json!(one), one.offset, one.text.as_ref()))),
        "divergent_branches": kernel.divergent_branches,
        "memory": kernel.memory,
    })
}

fn read(viewer: &Viewer) -> Result<Value> {
    let all = [&viewer.recording].into_iter().chain(&viewer.companions);
    let recordings = Vec::from_iter(all.map(|recording| &**recording));
    if !recordings.iter().any(|recording| Hotspots::are_in(recording)) {
        return Ok(json!({ "kernels": [], "kernel_count": 0, "caveats": [] }));
    }
    let options = Options { kernels: None, source_folders: viewer.sources.clone() };
    let hotspots =
        Hotspots::of(&recordings, &options).map_err(|error| Error::Analysis(error.to_string()))?;
    let launched = viewer.index.table(Kind::Kernels).names.iter().take(MOST_NAMES_JOINED);
    let launched_as = HashMap::from_iter(
        launched.filter_map(|name| Some((&hotspots.kernel(&name.text)?.name, &name.text))),
    );
    let recorded = recorded_lines(&recordings)?;
    let kernels = hotspots.kernels.iter().take(MOST_KERNELS).map(|kernel| {
        let mut row = described(kernel, &recorded, !viewer.sources.is_empty());
        row["launched_as"] = json!(launched_as.get(&kernel.name));
        row
    });
    Ok(json!({
        "kernels": Value::from_iter(kernels),
        "kernel_count": hotspots.kernels.len(),
        "caveats": own_caveats(viewer, &hotspots.caveats),
    }))
}

pub fn of(viewer: &Viewer) -> Result<Value> {
    viewer.hotspots.get(|| read(viewer)).cloned()
}
