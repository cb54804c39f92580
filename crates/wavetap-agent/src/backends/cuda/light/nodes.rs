//! The work that a graph holds, read from its nodes.

use foldhash::HashMap;
use wavetap_vendor::cuda_direct::{Cuboid, FillNode, KernelNode, node_type};
use wavetap_wire::record::Work;

use super::contexts::Context;
use super::known;
use super::{Engine, call, copies};
use crate::backends::cuda::graph;
use crate::payload::Payload;

pub const HAS_CONDITIONS: &str = "it has conditional nodes";

#[derive(Clone)]
pub struct Node {
    /// In the graph that it was read from.
    pub handle: usize,
    /// The place of the graph's own node that it is, or that holds it as a child graph.
    pub place: usize,
    /// `None` for a node that is no work. Its `Work` is blank.
    pub payload: Option<Payload>,
    /// That of a kernel's own context, if the driver gives one. Other work is taken to run where the graph is launched.
    pub device: Option<u16>,
    pub is_enabled: bool,
}

#[derive(Default)]
pub struct Contents {
    pub nodes: Vec<Node>,
    /// By its handle, the place of each of the graph's own nodes.
    pub places: HashMap<usize, usize>,
    /// Why it can have no twin.
    pub obstacle: Option<&'static str>,
}

/// # Safety
/// The context must be live, and the parameters ones that the driver has accepted.
pub unsafe fn kernel(engine: &Engine, context: &Context, node: &KernelNode) -> Payload {
    let handle = if node.function == 0 { node.kernel } else { node.function };
    // SAFETY: the caller's promise.
    let (function, ..) =
        known::with(|known| unsafe { known.kernel(engine, context, handle, node.shape) });
    Payload::Kernel(function.launch(node.shape, Work::default()))
}

impl Contents {
    /// # Safety
    /// The graph and the context must be live.
    pub unsafe fn of(engine: &Engine, context: &Context, graph: usize) -> Self {
        let mut contents = Self::default();
        // SAFETY: the caller's promise.
        unsafe {
            for (place, handle) in graph::nodes(graph).into_iter().enumerate() {
                contents.places.insert(handle, place);
                contents.add(engine, context, handle, place);
            }
        }
        contents
    }

    /// # Safety
    /// The node and the context must be live.
    unsafe fn add(&mut self, engine: &Engine, context: &Context, handle: usize, place: usize) {
        let (mut kind, mut own_context) = (-1, None);
        // SAFETY: the caller's promise, and each node is asked only what its type has.
        let read = unsafe {
            call!(cuGraphNodeGetType(handle, &mut kind));
            match kind {
                node_type::KERNEL => {
                    let mut node = KernelNode::default();
                    let is_read = call!(cuGraphKernelNodeGetParams_v2(handle, &mut node));
                    own_context = match node.context {
                        0 => None,
                        same if same == context.handle => Some(context),
                        other => {
                            self.obstacle.get_or_insert("its kernels run in several contexts");
                            Context::of(engine, other)
                        }
                    };
                    is_read
                        .then(|| Some(kernel(engine, own_context.unwrap_or(context), &node)))
                        .ok_or("one of its kernels could not be read")
                }
                node_type::COPY => {
                    let mut copy = Cuboid::default();
                    call!(cuGraphMemcpyNodeGetParams(handle, &mut copy));
                    Ok(Some(Payload::Transfer(copies::of_cuboid(&copy))))
                }
                node_type::FILL => {
                    let mut fill = FillNode::default();
                    call!(cuGraphMemsetNodeGetParams(handle, &mut fill));
                    Ok(Some(Payload::Transfer(copies::of_fill(&fill))))
                }
                node_type::CHILD => {
                    let mut child = 0;
                    if call!(cuGraphChildGraphNodeGetGraph(handle, &mut child)) {
                        graph::nodes(child)
                            .into_iter()
                            .for_each(|inner| self.add(engine, context, inner, place));
                    }
                    Err("it has child graphs")
                }
                node_type::EMPTY | node_type::WAIT_EVENT | node_type::RECORD_EVENT => Ok(None),
                node_type::HOST => Err("it has host nodes"),
                node_type::ALLOCATE | node_type::FREE => Err("it allocates or frees memory"),
                node_type::CONDITIONAL => Err(HAS_CONDITIONS),
                _ => Err("it waits for or signals something outside itself"),
            }
        };
        if self.obstacle.is_none() || read.is_err_and(|obstacle| obstacle == HAS_CONDITIONS) {
            self.obstacle = read.err();
        }
        self.nodes.push(Node {
            handle,
            place,
            payload: read.ok().flatten(),
            device: own_context.map(|own| own.device),
            is_enabled: true,
        });
    }
}

/// The work of one launch, whose own `Work` is given, with each one's position among the nodes.
pub fn of_launch(nodes: &[Node], launch: Work) -> impl Iterator<Item = (usize, Payload)> {
    nodes.iter().enumerate().filter(|(_, node)| node.is_enabled).filter_map(
        move |(position, node)| {
            let mut payload = node.payload?;
            *payload.work_mut() = Work {
                graph_node: graph::node_id(launch.graph, position),
                device: node.device.unwrap_or(launch.device),
                ..launch
            };
            Some((position, payload))
        },
    )
}
