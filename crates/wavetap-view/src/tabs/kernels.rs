//! The kernel table: the summary's figures, with the index's histograms.

use foldhash::HashMap;
use serde_json::{Value, json};

use crate::index::{Index, Kind};
use crate::timeline::EventId;

/// Longest first.
pub fn rows(index: &Index) -> impl Iterator<Item = Value> {
    let names = index.table(Kind::Kernels).names.iter();
    let launches: HashMap<_, _> =
        names.filter_map(|name| Some((&*name.text, name.kernel.as_ref()?))).collect();
    let row = move |summed: &Value| {
        let mut row = summed.clone();
        row["label"] = summed["name"].clone();
        if let Some(own) = summed["name"].as_str().and_then(|name| launches.get(name)) {
            let longest =
                own.longest.map(|(_, row, start)| EventId { start, kind: Kind::Kernels, row });
            row["label"] = own.short_name.as_str().into();
            row["longest"] = json!(longest);
            row["longest_ns"] = json!(own.longest.map(|(ns, ..)| ns));
            row["histogram"] =
                json!({ "edges": own.durations.edges(), "counts": own.durations.counts() });
        }
        row
    };
    index.summary["kernels"].as_array().into_iter().flatten().map(row)
}
