//! The nodes of a tree, with their totals.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;
use wavetap_model::ByName;

use super::Level;
use super::labels::Label;
use crate::trie::{Path, Trie};
use crate::work::Cost;

#[derive(Serialize, Debug)]
pub struct Node {
    pub name: String,
    /// `None` for the root.
    pub kind: Option<Level>,
    /// A Python frame's whole path, and its line.
    pub file: Option<String>,
    pub line: Option<i64>,
    pub total_ns: u64,
    /// The part of the total that is in none of its children.
    pub own_ns: u64,
    /// The part of the total that is in a backward pass.
    pub backward_ns: u64,
    /// How far off the total may be. `None` unless it is an estimate.
    pub margin_ns: Option<u64>,
    pub launches: u64,
    /// What its own time is made of, longest first.
    pub kernels: Vec<KernelTime>,
    /// Longest first.
    pub children: Vec<Node>,
}

#[derive(Serialize, Debug)]
pub struct KernelTime {
    pub name: String,
    pub total_ns: u64,
    pub backward_ns: u64,
    pub margin_ns: Option<u64>,
    pub launches: u64,
}

#[derive(Default)]
struct Parts {
    /// By name: all of the kernel's launches, and the time of the backward ones.
    kernels: BTreeMap<u32, (Cost, f64)>,
    children: Vec<Node>,
    all: Cost,
}

/// `costs` are by node, kernel and whether it is in a backward pass. Gives the root, and its cost.
pub fn assemble(
    trie: &Trie<Label>,
    costs: HashMap<(Path, u32, bool), Cost>,
    names: &ByName<()>,
) -> (Node, Cost) {
    let mut parts = HashMap::<Path, Parts>::default();
    for ((path, name, is_backward), cost) in costs {
        let own = parts.entry(path).or_default();
        let (all, backward_ns) = own.kernels.entry(name).or_default();
        *all += cost;
        *backward_ns += if is_backward { cost.ns } else { 0.0 };
        own.all += cost;
    }
    for path in trie.paths().rev() {
        if let Some((label, parent)) = trie.split_last(path)
            && let Some(own) = parts.remove(&path)
        {
            let parent = parts.entry(parent).or_default();
            parent.all += own.all;
            parent.children.push(node(Some(label), own, names));
        }
    }
    let root = parts.remove(&Path::EMPTY).unwrap_or_default();
    let all = root.all;
    (node(None, root, names), all)
}

fn node(label: Option<&Label>, parts: Parts, names: &ByName<()>) -> Node {
    let Parts { kernels, mut children, all } = parts;
    let mut kernels =
        Vec::from_iter(kernels.into_iter().map(|(name, (cost, backward_ns))| KernelTime {
            name: names.name(name).into(),
            total_ns: cost.whole_ns(),
            backward_ns: backward_ns.round() as u64,
            margin_ns: cost.margin(),
            launches: cost.launches,
        }));
    kernels.sort_by(|a, b| (Reverse(a.total_ns), &a.name).cmp(&(Reverse(b.total_ns), &b.name)));
    children.sort_by(|a, b| (Reverse(a.total_ns), &a.name).cmp(&(Reverse(b.total_ns), &b.name)));
    // Sums of the rounded parts, so that a reader's own sums agree.
    let own_ns = kernels.iter().map(|kernel| kernel.total_ns).fold(0, u64::saturating_add);
    let backward =
        kernels.iter().map(|it| it.backward_ns).chain(children.iter().map(|it| it.backward_ns));
    let frame = label.and_then(|label| label.frame.as_ref());
    Node {
        name: label.map_or("(all)".into(), |label| label.name.clone()),
        kind: label.map(|label| label.level),
        file: frame.map(|frame| frame.file.clone()),
        line: frame.and_then(|frame| frame.line),
        total_ns: children.iter().map(|child| child.total_ns).fold(own_ns, u64::saturating_add),
        own_ns,
        backward_ns: backward.fold(0, u64::saturating_add),
        margin_ns: all.margin(),
        launches: all.launches,
        kernels,
        children,
    }
}

impl Node {
    /// Visits the nodes below it, each before its children, with the nodes that lead to it.
    pub fn walk<'a, E>(
        &'a self,
        visit: &mut impl FnMut(&[&'a Node]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.walk_from(&mut Vec::new(), visit)
    }

    fn walk_from<'a, E>(
        &'a self,
        path: &mut Vec<&'a Node>,
        visit: &mut impl FnMut(&[&'a Node]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.children.iter().try_for_each(|child| {
            path.push(child);
            visit(path)?;
            child.walk_from(path, visit)?;
            path.pop();
            Ok(())
        })
    }
}
