//! The ranges and the Python stack under which each node of a graph was captured.

use std::rc::Rc;

use foldhash::HashMap;
use wavetap_store::attribution::{Attribution, Stack, Stacks};

/// A node that has not run while twice this many others were made is forgotten.
const MOST_NODES: usize = 128 << 10;

#[derive(Clone)]
struct Node {
    ranges: Option<Attribution>,
    python_stack: u32,
    /// Its ranges within those of its last launch, which the next is likely to have too.
    nested: Option<(Rc<Stack>, Attribution)>,
}

#[derive(Default)]
pub struct Nodes {
    /// When the latest graph was begun.
    pub graph_began_ns: i64,
    /// By id. The newer map is first.
    known: [HashMap<u64, Node>; 2],
}

impl Nodes {
    pub fn add(&mut self, id: u64, ranges: Option<Attribution>, python_stack: u32) {
        self.insert(id, Node { ranges, python_stack, nested: None });
    }

    pub fn add_clone(&mut self, original: u64, clone: u64) {
        match self.known.iter().find_map(|nodes| nodes.get(&original)).cloned() {
            Some(node) => self.insert(clone, node),
            None => self.known.iter_mut().for_each(|nodes| _ = nodes.remove(&clone)),
        }
    }

    fn insert(&mut self, id: u64, node: Node) {
        if self.known[0].len() >= MOST_NODES {
            self.known.swap(0, 1);
            self.known[0].clear();
        }
        self.known[0].insert(id, node);
    }

    /// A node's ranges and Python stack, given those of its graph's launch.
    pub fn complete(
        &mut self,
        id: u64,
        launch: (Option<Attribution>, u32),
        stacks: &mut Stacks,
    ) -> (Option<Attribution>, u32) {
        if let Some(old) = self.known[1].remove(&id).filter(|_| !self.known[0].contains_key(&id)) {
            self.insert(id, old);
        }
        let Some(node) = self.known[0].get_mut(&id) else { return launch };
        let ranges = match (launch.0, &node.ranges) {
            (Some(outer), Some(inner)) => {
                node.nested.take_if(|(known, _)| !Rc::ptr_eq(known, &outer.stack));
                Some(
                    node.nested
                        .get_or_insert_with(|| (outer.stack.clone(), stacks.nest(&outer, inner)))
                        .1
                        .clone(),
                )
            }
            (outer, inner) => outer.or(inner.clone()),
        };
        (ranges, if node.python_stack == 0 { launch.1 } else { node.python_stack })
    }
}
