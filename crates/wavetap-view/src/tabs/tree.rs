//! What `tree` knows, without the nodes that are too small to draw.

use serde::Deserialize;
use serde_json::{Value, json};
use wavetap_attribution::Folding;
use wavetap_attribution::tree::{KernelTime, Level, Node, Options, Tree};
use wavetap_base::names;
use wavetap_store::schema::Vocabulary;

use super::own_caveats;
use crate::{Error, Result, Viewer};

/// A node or a kernel is kept if it has at least one in this many parts of the time.
const LEAST_PART: u64 = 5000;
/// A browser cannot lay out elements that nest without end.
const MOST_DEPTH: usize = 150;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Choice {
    /// A level's word, or none for the first that the recording has.
    pub by: Option<String>,
    pub all_frames: bool,
    pub whole: bool,
}

fn described(node: &Node, least_ns: u64, depth: usize) -> Value {
    let kernel = |kernel: &KernelTime| {
        let mut row = json!(kernel);
        row["label"] = names::short(&kernel.name).into();
        row
    };
    let kernels = node.kernels.iter().filter(|kernel| kernel.total_ns >= least_ns).map(kernel);
    let children =
        node.children.iter().filter(|child| child.total_ns >= least_ns && depth < MOST_DEPTH);
    let mut row = json!({
        "name": node.name,
        "file": node.file,
        "total_ns": node.total_ns,
        "own_ns": node.own_ns,
        "backward_ns": node.backward_ns,
        "margin_ns": node.margin_ns,
        "launches": node.launches,
        "kernels": Value::from_iter(kernels),
    });
    row["children"] = children.map(|child| described(child, least_ns, depth + 1)).collect();
    row
}

pub fn of(viewer: &Viewer, choice: Choice) -> Result<Value> {
    let level = |word: &String| {
        Level::named(word).ok_or_else(|| Error::Request(format!("there is no tree by {word}")))
    };
    let options = Options {
        by: choice.by.iter().map(level).collect::<Result<_>>()?,
        folding: Folding { keeps_all_frames: choice.all_frames, ..Folding::default() },
        is_whole_run: choice.whole,
        ..Options::default()
    };
    let read = || {
        Tree::of(&viewer.recording, &options).map(|tree| {
            json!({
                "by": tree.by.first(),
                "covers": tree.covers,
                "root": described(&tree.root, tree.root.total_ns / LEAST_PART, 0),
                "caveats": own_caveats(viewer, &tree.caveats),
            })
        })
    };
    viewer.trees.at(choice).get(read).cloned()
}
