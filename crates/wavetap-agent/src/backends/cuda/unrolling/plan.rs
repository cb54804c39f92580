//! A copy of a graph whose nodes can be launched one by one.

use foldhash::HashMap;
use wavetap_vendor::cuda_direct::{
    Cuboid, FillNode, KernelNode, LaunchAttribute, LaunchConfig, NODE_ATTRIBUTES, node_type,
};
use wavetap_vendor::cuda_driver::kernel_name;

use crate::backends::cuda::driver::{self, ask, call};
use crate::backends::cuda::graph;

const REFUSED: &str = "the driver would not copy it";

pub struct Step {
    /// In the copy, or in a child graph of that.
    node: usize,
    kind: i32,
    /// Its place among the graph's nodes, with each child graph's after that child.
    pub position: usize,
    pub is_enabled: bool,
}

pub struct Plan {
    graph: usize,
    /// In an order that respects the edges.
    pub steps: Vec<Step>,
    /// By its handle in the program's graph, each node's in the copy.
    pub copies: HashMap<usize, usize>,
}

/// Every node with its type, a child graph's after that child.
///
/// # Safety
/// Here and below, the graph must be live.
pub unsafe fn all_nodes(source: usize) -> Vec<(usize, i32)> {
    let mut all = Vec::new();
    // SAFETY: the caller's promise.
    unsafe {
        for node in graph::nodes(source) {
            let (mut kind, mut child) = (-1, 0);
            call!(cuGraphNodeGetType(node, &mut kind));
            all.push((node, kind));
            if kind == node_type::CHILD && call!(cuGraphChildGraphNodeGetGraph(node, &mut child)) {
                all.extend(all_nodes(child));
            }
        }
    }
    all
}

/// Each after all that it depends on, and otherwise in the order in which they were added.
unsafe fn in_order(source: usize) -> Option<Vec<usize>> {
    // SAFETY: the caller's promise.
    let (nodes, edges) = unsafe { (graph::nodes(source), graph::edges(source)?) };
    let places = HashMap::from_iter(nodes.iter().copied().zip(0..));
    let (mut waits_for, mut followers) =
        (vec![0; nodes.len()], vec![Vec::<usize>::new(); nodes.len()]);
    for graph::Edge { from, to, .. } in &edges {
        waits_for[*places.get(to)?] += 1;
        followers[*places.get(from)?].push(places[to]);
    }
    let mut ready = std::collections::BTreeSet::from_iter(
        (0..nodes.len()).filter(|&place| waits_for[place] == 0),
    );
    let mut order = Vec::new();
    while let Some(place) = ready.pop_first() {
        let (node, mut kind, mut child) = (nodes[place], -1, 0);
        // SAFETY: as above.
        unsafe {
            call!(cuGraphNodeGetType(node, &mut kind));
            match kind == node_type::CHILD && call!(cuGraphChildGraphNodeGetGraph(node, &mut child))
            {
                true => order.extend(in_order(child)?),
                false => order.push(node),
            }
        }
        for &follower in &followers[place] {
            waits_for[follower] -= 1;
            ready.extend((waits_for[follower] == 0).then_some(follower));
        }
    }
    Some(order)
}

unsafe fn kernel_of(node: usize) -> Option<(usize, KernelNode)> {
    let mut kernel = KernelNode::default();
    // SAFETY: the caller's promise.
    unsafe { call!(cuGraphKernelNodeGetParams_v2(node, &mut kernel)) }
        .then_some((if kernel.function == 0 { kernel.kernel } else { kernel.function }, kernel))
}

/// Why a node cannot be launched by itself, if it cannot. `collectives` are parts of their names.
unsafe fn obstacle((node, kind): (usize, i32), collectives: &[String]) -> Option<&'static str> {
    match kind {
        // SAFETY: the caller's promise.
        node_type::KERNEL => unsafe {
            let Some((function, kernel)) = kernel_of(node) else { return Some(REFUSED) };
            let name =
                kernel_name(function).unwrap_or_default().to_string_lossy().to_ascii_lowercase();
            if ![Some(0), ask!(cuCtxGetCurrent(_))].contains(&Some(kernel.context)) {
                return Some("its kernels run in several contexts");
            }
            collectives
                .iter()
                .any(|part| name.contains(part))
                .then_some("it has collectives, which must run beside their peers'")
        },
        node_type::COPY
        | node_type::FILL
        | node_type::CHILD
        | node_type::EMPTY
        | node_type::WAIT_EVENT
        | node_type::RECORD_EVENT => None,
        node_type::HOST => Some("it has host nodes"),
        node_type::ALLOCATE | node_type::FREE => Some("it allocates or frees memory"),
        node_type::CONDITIONAL => Some("it has conditional nodes"),
        _ => Some("it waits for or signals something outside itself"),
    }
}

impl Plan {
    /// `nodes` are what `all_nodes` gives.
    pub unsafe fn of(
        source: usize,
        nodes: &[(usize, i32)],
        collectives: &[String],
    ) -> Result<Self, &'static str> {
        // SAFETY: the caller's promise.
        unsafe {
            nodes.iter().find_map(|&node| obstacle(node, collectives)).map_or(Ok(()), Err)?;
            let graph = ask!(cuGraphClone(_, source)).ok_or(REFUSED)?;
            let mut plan = Self { graph, steps: Vec::new(), copies: HashMap::default() };
            let own = graph::nodes(source)
                .into_iter()
                .map(|node| Some((node, ask!(cuGraphNodeFindInClone(_, node, graph))?)));
            plan.copies = own.collect::<Option<_>>().ok_or(REFUSED)?;
            let places = HashMap::from_iter(
                all_nodes(graph)
                    .into_iter()
                    .zip(0..)
                    .map(|((node, kind), position)| (node, (kind, position))),
            );
            let step = |node| {
                places.get(&node).map(|&(kind, position)| Step {
                    node,
                    kind,
                    position,
                    is_enabled: true,
                })
            };
            plan.steps = in_order(graph)
                .and_then(|order| order.into_iter().map(step).collect())
                .ok_or(REFUSED)?;
            Ok(plan)
        }
    }

    pub fn step_of(&mut self, copy: usize) -> Option<&mut Step> {
        self.steps.iter_mut().find(|step| step.node == copy)
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: it is the agent's own.
        unsafe { call!(cuGraphDestroy(self.graph)) };
    }
}

impl Step {
    /// Gives the driver's status.
    ///
    /// # Safety
    /// The stream must be live.
    pub unsafe fn launch(&self, stream: usize) -> i32 {
        const INVALID_VALUE: i32 = 1;
        let (driver, node) = (driver::functions(), self.node);
        let (mut copy, mut fill, mut event) = (Cuboid::default(), FillNode::default(), 0);
        // SAFETY: the caller's promise, and the node is asked only what its type has.
        unsafe {
            match self.kind {
                node_type::KERNEL => {
                    let Some((function, kernel)) = kernel_of(node) else { return INVALID_VALUE };
                    let attributes = Vec::from_iter(NODE_ATTRIBUTES.into_iter().filter_map(|id| {
                        let mut value = [0; 8];
                        (call!(cuGraphKernelNodeGetAttribute(node, id, &mut value))
                            && value[0] != 0)
                            .then_some(LaunchAttribute { id, value })
                    }));
                    let config = LaunchConfig {
                        shape: kernel.shape,
                        stream,
                        attributes: attributes.as_ptr(),
                        attribute_count: attributes.len() as u32,
                    };
                    (driver.cuLaunchKernelEx)(&config, function, kernel.arguments, kernel.extra)
                }
                node_type::COPY if call!(cuGraphMemcpyNodeGetParams(node, &mut copy)) => {
                    (driver.cuMemcpy3DAsync_v2)(&copy, stream)
                }
                node_type::FILL if call!(cuGraphMemsetNodeGetParams(node, &mut fill)) => {
                    let function = match fill.element_bytes {
                        1 => driver.cuMemsetD2D8Async,
                        2 => driver.cuMemsetD2D16Async,
                        _ => driver.cuMemsetD2D32Async,
                    };
                    let pitch = if fill.height > 1 {
                        fill.pitch
                    } else {
                        fill.width * u64::from(fill.element_bytes)
                    };
                    function(fill.destination, pitch, fill.value, fill.width, fill.height, stream)
                }
                node_type::WAIT_EVENT if call!(cuGraphEventWaitNodeGetEvent(node, &mut event)) => {
                    (driver.cuStreamWaitEvent)(stream, event, 0)
                }
                node_type::RECORD_EVENT
                    if call!(cuGraphEventRecordNodeGetEvent(node, &mut event)) =>
                {
                    (driver.cuEventRecord)(event, stream)
                }
                node_type::EMPTY => 0,
                _ => INVALID_VALUE,
            }
        }
    }
}
