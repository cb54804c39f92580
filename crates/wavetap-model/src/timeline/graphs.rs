//! Gives the nodes of a light recording's graph launches their part of the whole launch, which was timed.

use foldhash::HashMap;
use wavetap_store::Span;

use super::{Timeline, Work};
use crate::duration;

/// A whole launch of a graph.
#[derive(Clone, Copy)]
pub struct GraphLaunch {
    pub graph: i64,
    pub span: Span,
}

impl GraphLaunch {
    fn ns(&self) -> u64 {
        duration(self.span.0, self.span.1)
    }
}

impl Timeline {
    /// `graphs` are by correlation id.
    pub(super) fn fill_graphs(&mut self, graphs: &HashMap<i64, GraphLaunch>) {
        let mut filled_ns = 0u64;
        for places in Vec::from_iter(self.launches()) {
            let nodes = &mut self.works[places];
            let Some(launch) = nodes[0].correlation.and_then(|id| graphs.get(&id)) else {
                continue;
            };
            if !nodes[0].is_timed {
                let is_unknown = nodes.iter().any(|node| node.length_ns == 0);
                let name =
                    is_unknown.then(|| self.names.index(&format!("(graph {})", launch.graph)));
                fill(nodes, launch.span, name);
            }
            let nodes_ns = nodes.iter().map(Work::ns).fold(0, u64::saturating_add);
            filled_ns = filled_ns.saturating_add(nodes_ns.min(launch.ns()));
        }
        // A timeline that is cut is given some later launches too.
        let last = self.works.iter().filter_map(|work| work.correlation).max();
        let own = graphs.iter().filter(|&(&id, _)| !self.is_cut || Some(id) <= last);
        let graphs_ns = own.map(|(_, launch)| launch.ns()).fold(0, u64::saturating_add);
        self.unfilled_graphs_ns = graphs_ns.saturating_sub(filled_ns);
    }
}

/// Has a graph's nodes take up its launch, one after another. Those with no estimate share what the others leave,
/// under the graph's `name`.
fn fill(nodes: &mut [Work], (start, end): Span, name: Option<u32>) {
    let whole_ns = duration(start, end);
    if let Some(name) = name {
        let left_ns = whole_ns.saturating_sub(nodes.iter().map(Work::ns).sum());
        let each_ns = left_ns / nodes.iter().filter(|node| node.length_ns == 0).count() as u64;
        for node in nodes.iter_mut().filter(|node| node.length_ns == 0 && node.is_kernel()) {
            (node.name, node.length_ns) = (name, each_ns);
        }
    }
    let scale = whole_ns as f64 / nodes.iter().map(Work::ns).sum::<u64>().max(1) as f64;
    let mut now = 0.0;
    for node in nodes {
        node.start = start.saturating_add(now as i64);
        node.end = node.start.saturating_add((node.length_ns as f64 * scale.min(1.0)) as i64);
        (now, node.is_timed) = (now + node.length_ns as f64 * scale, true);
    }
}
