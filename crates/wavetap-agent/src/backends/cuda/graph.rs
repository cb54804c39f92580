//! What the modes that copy a program's graphs have in common.

use super::driver::call;

/// What a function that updates an executable graph changes.
#[derive(Clone, Copy)]
pub enum Update {
    Whole,
    /// With whether its parameters are the first version's.
    Kernel(bool),
    Copy,
    Fill,
    Child,
    AnyNode,
    Enabled,
    /// Nothing that is recorded.
    Other,
}

impl Update {
    pub fn of(name: &str) -> Option<Self> {
        Some(match name {
            "cuGraphExecUpdate" | "cuGraphExecUpdate_v2" => Self::Whole,
            "cuGraphExecKernelNodeSetParams" => Self::Kernel(true),
            "cuGraphExecKernelNodeSetParams_v2" => Self::Kernel(false),
            "cuGraphExecMemcpyNodeSetParams" => Self::Copy,
            "cuGraphExecMemsetNodeSetParams" => Self::Fill,
            "cuGraphExecChildGraphNodeSetParams" => Self::Child,
            "cuGraphExecNodeSetParams" => Self::AnyNode,
            "cuGraphNodeSetEnabled" => Self::Enabled,
            _ if name.starts_with("cuGraphExec") && name.contains("Set") => Self::Other,
            _ => return None,
        })
    }
}

/// # Safety
/// The graph must be live.
pub unsafe fn nodes(graph: usize) -> Vec<usize> {
    let mut count = 0;
    // SAFETY: the caller's promise, and there is room for as many as are asked for.
    unsafe {
        call!(cuGraphGetNodes(graph, std::ptr::null_mut(), &mut count));
        let mut nodes = vec![0; count];
        call!(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count));
        nodes
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum EdgeKind {
    /// The second node starts when the first has ended.
    Plain,
    /// It may start earlier, and then waits for the first by itself.
    Programmatic,
    /// The two may run side by side.
    Other,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub kind: EdgeKind,
}

/// # Safety
/// The graph must be live.
pub unsafe fn edges(graph: usize) -> Option<Vec<Edge>> {
    let (mut count, null) = (0, std::ptr::null_mut());
    // SAFETY: the caller's promise, and there is room for as many as are asked for.
    unsafe {
        call!(cuGraphGetEdges_v2(graph, null, null, null.cast(), &mut count)).then_some(())?;
        let (mut from, mut to, mut data) = (vec![0; count], vec![0; count], vec![0u64; count]);
        (count == 0
            || call!(cuGraphGetEdges_v2(
                graph,
                from.as_mut_ptr(),
                to.as_mut_ptr(),
                data.as_mut_ptr(),
                &mut count
            )))
        .then_some(())?;
        // The bytes of a `CUgraphEdgeData` are its two ports and its type.
        let kinds = data.iter().map(|data| match data.to_ne_bytes()[..3] {
            [0, 0, 0] => EdgeKind::Plain,
            [0 | 1, 0, 1] => EdgeKind::Programmatic,
            _ => EdgeKind::Other,
        });
        Some(
            from.into_iter()
                .zip(to)
                .zip(kinds)
                .map(|((from, to), kind)| Edge { from, to, kind })
                .collect(),
        )
    }
}

/// The id that a node has in records.
pub fn node_id(graph: u32, position: usize) -> u64 {
    u64::from(graph) << 32 | position as u64
}
