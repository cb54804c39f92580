//! What the page needs before it can show anything.

use serde::Deserialize;
use serde_json::{Value, json};
use wavetap_base::text::command_line;
use wavetap_model::{Caveat, CaveatKind};
use wavetap_store::schema::{
    TABLES, Table, devices, losses, pauses, processes, threads, unfinished, windows,
};

use super::kernels;
use crate::index::rows_in;
use crate::timeline::tracks;
use crate::{Result, Viewer, json};

/// Of the tables that say whose tracks are whose.
const MOST_ROWS: usize = 200_000;
/// Of each of the summary's lists. The kernel table has all kernels.
const MOST_NAMES: usize = 200;
/// The longest, which the page gives a colour each.
const LEADING_KERNELS: usize = 12;

pub fn recording(viewer: &Viewer) -> Result<Value> {
    let (recording, index) = (&viewer.recording, &viewer.index);
    let rows = |table| json::rows(recording, table, MOST_ROWS);
    let mut summary = index.summary.clone();
    let mut name_counts = json::Row::new();
    for list in ["kernels", "calls", "ranges"] {
        if let Some(names) = summary[list].as_array_mut() {
            name_counts.insert(list.into(), names.len().into());
            names.truncate(MOST_NAMES);
        }
    }
    if let Some(kernels) = summary.pointer_mut("/steady/by_kernel").and_then(Value::as_array_mut) {
        kernels.truncate(MOST_NAMES);
    }
    let describe = |table: &&Table| {
        let columns: Vec<_> = table.columns.iter().map(|column| column.name).collect();
        json!({ "name": table.name, "columns": columns, "rows": rows_in(recording, table) })
    };
    let mut caveats = Vec::<Caveat>::deserialize(&summary["caveats"]).unwrap_or_default();
    for table in [&windows::TABLE, &pauses::TABLE, &unfinished::TABLE, &losses::TABLE] {
        if rows_in(recording, table) > MOST_ROWS as u64 {
            let name = table.name;
            let text = format!(
                "The timeline marks only the first {MOST_ROWS} rows of `{name}`. SQL has them all."
            );
            caveats.push(CaveatKind::Warning.says(text));
        }
    }
    let (warnings, notes): (Vec<_>, Vec<_>) = caveats.iter().partition(|one| one.kind.is_warning());
    let lines = |caveats: Vec<&Caveat>| Vec::from_iter(caveats.iter().map(ToString::to_string));
    Ok(json!({
        "title": viewer.title,
        "argument": command_line([viewer.title.as_bytes()]),
        "baseline": viewer.baseline.as_ref().map(|(title, _)| title),
        "version": env!("CARGO_PKG_VERSION"),
        "summary": summary,
        "name_counts": name_counts,
        "warnings": lines(warnings),
        "notes": lines(notes),
        "leading_kernels": Value::from_iter(kernels::rows(index).take(LEADING_KERNELS).map(|mut row| row["label"].take())),
        "typical_step": index.typical_step,
        "extent": index.extent(),
        "tracks": tracks::all(index),
        "processes": rows(&processes::TABLE)?,
        "threads": rows(&threads::TABLE)?,
        "devices": rows(&devices::TABLE)?,
        "losses": rows(&losses::TABLE)?,
        "windows": rows(&windows::TABLE)?,
        "pauses": rows(&pauses::TABLE)?,
        "unfinished": rows(&unfinished::TABLE)?,
        "tables": Value::from_iter(TABLES.iter().map(describe)),
    }))
}
