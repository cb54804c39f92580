//! A copy of a graph in which a tiny kernel stores the device's clock after every node.
//!
//! A node's time runs from the last stamp before it to its own, less what one stamp takes. That is measured by
//! a few stamps in a row at the twin's start. A programmatic edge stays as it is, with the stamp beside it, so the
//! time in which two such kernels overlap counts for the first.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use wavetap_vendor::cuda_direct::{KernelNode, Shape, instantiate};
use wavetap_wire::record::Work;

use super::instruments::{Fixtures, Stamps};
use super::nodes::{self, Node};
use super::pace::Pace;
use super::{ask, call};
use crate::backends::cuda::graph::{EdgeKind, edges};
use crate::lottery;
use crate::ring::Ring;

pub const LEADING_STAMPS: usize = 6;
/// On an H100, a matrix product in clusters can be 2 µs slower after a stamp of one size than after another. So sizes are
/// drawn at random, and no one size sets a kernel's mean. The blocks all store to one place.
const MOST_STAMP_BLOCKS: f32 = 8.0;
/// The least time that a node is given, whatever the error in a stamp's.
const SHORTEST_NS: u64 = 300;
/// With less free, the program may need what a twin would take.
const LEAST_FREE_BYTES: u64 = 256 << 20;

/// A clone of a graph, made while the program still had the graph.
pub struct Blueprint {
    graph: usize,
    /// In the order of the original's nodes.
    pub nodes: Vec<usize>,
}

/// The positions of the nodes that one depends on, and whether it waits for their stamps.
type Dependencies = Vec<(usize, bool)>;

struct Sheet {
    stamps: Stamps,
    before: Vec<Dependencies>,
    /// A launch's stamps have yet to be read.
    is_in_use: AtomicBool,
}

pub struct Twin {
    pub executable: usize,
    pub blueprint: Blueprint,
    sheet: Arc<Sheet>,
}

/// One launch of a twin.
pub struct Stamped {
    sheet: Arc<Sheet>,
    nodes: Arc<Vec<Node>>,
    weight: f32,
}

impl Blueprint {
    /// # Safety
    /// The graph must be live, and `nodes` all of its nodes.
    pub unsafe fn of(source: usize, nodes: &[Node]) -> Result<Self, &'static str> {
        const REFUSED: &str = "the driver would not copy it";
        // SAFETY: the caller's promise.
        unsafe {
            if edges(source).ok_or(REFUSED)?.iter().any(|edge| edge.kind == EdgeKind::Other) {
                return Err(
                    "some of its kernels wait only for another to start, and not for it to end",
                );
            }
            let mut blueprint =
                Self { graph: ask!(cuGraphClone(_, source)).ok_or(REFUSED)?, nodes: Vec::new() };
            let copies = nodes
                .iter()
                .map(|node| ask!(cuGraphNodeFindInClone(_, node.handle, blueprint.graph)));
            blueprint.nodes = copies.collect::<Option<_>>().ok_or(REFUSED)?;
            Ok(blueprint)
        }
    }

    /// # Safety
    /// The context must be current, and `original` the graph's live executable.
    pub unsafe fn build(self, fixtures: &Arc<Fixtures>, original: usize) -> Option<Twin> {
        let (graph, count) = (self.graph, self.nodes.len());
        let stamps = Stamps::take(fixtures, LEADING_STAMPS + count)?;
        // SAFETY: the caller's promise. The driver copies a node's arguments as it adds the node.
        unsafe {
            let (mut free_bytes, mut all_bytes, mut flags) = (0, 0, 0);
            (call!(cuMemGetInfo_v2(&mut free_bytes, &mut all_bytes))
                && free_bytes >= LEAST_FREE_BYTES)
                .then_some(())?;
            let add_stamp = |stamp: usize, after: Option<usize>| {
                let address = stamps.device_address(stamp);
                let blocks = 1 + (lottery::throw() * MOST_STAMP_BLOCKS) as u32;
                let (arguments, shape) = (
                    [&raw const address],
                    Shape { grid: [blocks, 1, 1], block: [1; 3], shared_bytes: 0 },
                );
                let node = KernelNode {
                    function: fixtures.stamp_kernel,
                    shape,
                    arguments: arguments.as_ptr().addr(),
                    ..KernelNode::default()
                };
                let after = after.as_slice();
                ask!(cuGraphAddKernelNode_v2(
                    _,
                    graph,
                    if after.is_empty() { std::ptr::null() } else { after.as_ptr() },
                    after.len(),
                    &node
                ))
            };

            // Each plain edge is rerouted through a stamp, so that a chain stays a chain, which the driver runs faster.
            let edges = edges(graph)?;
            let plain = edges.iter().filter(|edge| edge.kind == EdgeKind::Plain);
            let (from, to): (Vec<_>, Vec<_>) = plain.map(|edge| (edge.from, edge.to)).unzip();
            (from.is_empty()
                || call!(cuGraphRemoveDependencies(graph, from.as_ptr(), to.as_ptr(), from.len())))
            .then_some(())?;
            let positions = HashMap::from_iter(self.nodes.iter().copied().zip(0..));
            let mut before = vec![Vec::new(); count];
            for edge in &edges {
                let earlier = (*positions.get(&edge.from)?, edge.kind == EdgeKind::Plain);
                before[*positions.get(&edge.to)?].push(earlier);
            }
            let lead = (0..LEADING_STAMPS)
                .try_fold(None, |last, stamp| add_stamp(stamp, last).map(Some))??;
            let own = self
                .nodes
                .iter()
                .zip(LEADING_STAMPS..)
                .map(|(&node, stamp)| add_stamp(stamp, Some(node)));
            let own = own.collect::<Option<Vec<_>>>()?;
            let (from, to): (Vec<_>, Vec<_>) = (self.nodes.iter().zip(&before))
                .flat_map(|(&node, before)| {
                    let stamps = before
                        .iter()
                        .filter(|(_, waits)| *waits)
                        .map(|&(position, _)| own[position]);
                    stamps.chain(before.is_empty().then_some(lead)).map(move |stamp| (stamp, node))
                })
                .unzip();
            call!(cuGraphAddDependencies(graph, from.as_ptr(), to.as_ptr(), from.len()))
                .then_some(())?;

            call!(cuGraphExecGetFlags(original, &mut flags));
            let executable =
                ask!(cuGraphInstantiateWithFlags(_, graph, flags & instantiate::NODE_PRIORITY))?;
            let sheet = Arc::new(Sheet { stamps, before, is_in_use: AtomicBool::new(false) });
            Some(Twin { executable, blueprint: self, sheet })
        }
    }
}

// A copy holds what the original does, such as NCCL's resources, so it must not outlive the original.
impl Drop for Blueprint {
    fn drop(&mut self) {
        // SAFETY: it is the agent's own.
        unsafe { call!(cuGraphDestroy(self.graph)) };
    }
}

impl Drop for Twin {
    fn drop(&mut self) {
        // SAFETY: it is the agent's own, and the driver lets a launch of it finish.
        unsafe { call!(cuGraphExecDestroy(self.executable)) };
    }
}

impl Twin {
    pub fn is_in_use(&self) -> bool {
        self.sheet.is_in_use.load(Relaxed)
    }

    pub fn take(&self, nodes: &Arc<Vec<Node>>, weight: f32) -> Stamped {
        self.sheet.is_in_use.store(true, Relaxed);
        Stamped { sheet: self.sheet.clone(), nodes: nodes.clone(), weight }
    }
}

/// When a node ran, on the device's clock.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    ns: u64,
}

fn spans(stamps: &[u64], before: &[Dependencies]) -> Vec<Span> {
    let (leading, own) = stamps.split_at(LEADING_STAMPS);
    // The first ones may wait for the host to finish the launch. A coarse clock makes the mean the best guess.
    let stamp_ns =
        leading[LEADING_STAMPS - 1].saturating_sub(leading[2]) / (LEADING_STAMPS - 3) as u64;
    let cost = |waits| if waits { stamp_ns } else { 0 };
    let span = |(end, before): (&u64, &Dependencies)| {
        let ready = before.iter().map(|&(earlier, waits)| own[earlier] + cost(waits));
        let start = ready.max().unwrap_or(leading[LEADING_STAMPS - 1] + stamp_ns);
        Span { start, ns: end.saturating_sub(start) }
    };
    own.iter().zip(before).map(span).collect()
}

/// The most time that any nodes which depend on one another take together.
fn longest_chain_ns(spans: &[Span], before: &[Dependencies]) -> u64 {
    let mut order = Vec::from_iter(0..spans.len());
    order.sort_by_key(|&position| spans[position].start);
    let mut chains_ns = vec![0; spans.len()];
    for position in order {
        let earlier_ns = before[position].iter().map(|&(earlier, _)| chains_ns[earlier]).max();
        chains_ns[position] = earlier_ns.unwrap_or(0) + spans[position].ns;
    }
    chains_ns.into_iter().max().unwrap_or(0)
}

impl Stamped {
    /// `launch` has the whole launch's times.
    pub fn send(&self, ring: &mut Ring, launch: Work, pace: &Pace) {
        let stamps =
            Vec::from_iter(self.sheet.stamps.all().iter().map(|stamp| stamp.load(Relaxed)));
        let spans = spans(&stamps, &self.sheet.before);
        let scale = pace.scale(longest_chain_ns(&spans, &self.sheet.before));
        let last = spans.iter().map(|span| span.start + span.ns).max().unwrap_or(0);
        for (position, mut payload) in
            nodes::of_launch(&self.nodes, Work { weight: self.weight, promised: 1, ..launch })
        {
            let Span { start, ns } = spans[position];
            let work = payload.work_mut();
            work.start = launch.end.saturating_sub(last - start);
            work.end = work.start + ((ns as f64 * scale) as u64).max(SHORTEST_NS);
            payload.send(ring, &[]);
        }
    }

    pub fn send_untimed(&self, ring: &mut Ring, launch: Work, launched: u64) {
        let all = nodes::of_launch(&self.nodes, Work { promised: 1, ..launch });
        all.for_each(|(_, payload)| payload.send_untimed(ring, launched));
    }
}

impl Drop for Stamped {
    fn drop(&mut self) {
        self.sheet.is_in_use.store(false, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_leaves_out_stamps_and_shorter_branches() {
        // A diamond whose join is listed first, with 10 ns to a stamp.
        let before = [vec![(2, true), (3, true)], vec![], vec![(1, true)], vec![(1, true)]];
        let spans = spans(&[0, 10, 20, 30, 40, 50, 520, 160, 470, 370], &before);
        assert_eq!(Vec::from_iter(spans.iter().map(|span| span.ns)), [40, 100, 300, 200]);
        assert_eq!(longest_chain_ns(&spans, &before), 440);
    }
}
