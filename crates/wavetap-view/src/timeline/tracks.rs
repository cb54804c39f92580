//! Describes the index's tracks to the page, which arranges and titles them.

use serde_json::{Value, json};
use wavetap_devices::Counter;

use crate::index::event::value_of;
use crate::index::{Index, Kind, Lane, Role};

fn describe(index: &Index, first_number: usize, lanes: &[Lane]) -> Value {
    let Lane { kind, key, .. } = lanes[0];
    let label = key.label.map(|label| &index.name(kind, label).text);
    let numbered = (first_number..).zip(lanes);
    let mut track = json!({
        "kind": kind,
        "process": key.process,
        "device": key.device,
        "place": key.place,
        "label": label,
        "variety": key.variety,
        "count": lanes.iter().map(|lane| lane.root.count).sum::<u64>(),
        "lanes": Value::from_iter(numbered.map(|(number, lane)| json!({ "number": number, "role": lane.role }))),
    });
    if let Some(counter) =
        label.filter(|_| kind == Kind::Samples).and_then(|name| Counter::named(name))
    {
        (track["unit"], track["description"]) = (counter.unit.into(), counter.description.into());
    }
    if kind == Kind::Allocations {
        track["unit"] = "bytes".into();
    }
    if let Some(Lane { root, .. }) = lanes.iter().find(|lane| lane.role == Role::Values) {
        track["bounds"] = json!([root.least_link, root.most_link].map(value_of));
    }
    track
}

/// Each track's first lane's number, and its lanes.
pub fn each(index: &Index) -> impl Iterator<Item = (usize, &[Lane])> {
    let mut next = 0;
    index.lanes.chunk_by(|a, b| (a.kind, a.key) == (b.kind, b.key)).map(move |lanes| {
        next += lanes.len();
        (next - lanes.len(), lanes)
    })
}

pub fn all(index: &Index) -> Vec<Value> {
    each(index).map(|(first, lanes)| describe(index, first, lanes)).collect()
}
