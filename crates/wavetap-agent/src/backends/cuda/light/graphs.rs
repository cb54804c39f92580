//! The program's executable graphs: what each holds, how it is updated, and when its twin runs in its place.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU32};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use wavetap_vendor::cuda_direct::{
    COPY_NODE_OFFSET, Cuboid, EVENT_WITHOUT_TIME, FillNode, KernelNode, NODE_PARAMETERS_OFFSET,
    instantiate, node_type,
};
use wavetap_wire::light::CONDITIONAL_NODES_LOSS;
use wavetap_wire::monotonic_ns;

use super::contexts::{Context, Entered};
use super::known::Stream;
use super::nodes::{self, Contents, HAS_CONDITIONS, Node};
use super::pace::Pace;
use super::twin::{Blueprint, LEADING_STAMPS, Stamped, Twin};
use super::{Engine, ask, call, copies};
use crate::backends::cuda::graph::{Update, node_id};
use crate::hooks::{Arguments, Hook};
use crate::payload::Payload;
use crate::{guard, link, lottery, markers};

/// Copying graphs, building twins and updating them may take this long, and then this part of the run.
const FIRST_ALLOWANCE_NS: i64 = 100_000_000;
const ALLOWANCE_SHARE: f64 = 0.001;
/// A twin is built regardless once its graph has run for this long for each of its nodes.
const EARNED_NS_PER_NODE: u64 = 1_000_000;
/// This many of a twin's launches come as soon as they can.
const FIRST_TWINS: u32 = 3;
const UPDATED_OFTEN: &str = "it is updated too often for a copy to be kept in step cheaply";

enum Copy {
    /// With why there is none.
    Lacking(&'static str),
    Planned(Blueprint),
    Built(Twin),
}

pub struct Graph {
    pub id: u32,
    executable: usize,
    context: &'static Context,
    pub nodes: Arc<Vec<Node>>,
    /// Updates name nodes by their handles in the graph that was instantiated.
    places: HashMap<usize, usize>,
    /// It has been updated from another graph, whose nodes may be in another order.
    is_replaced: bool,
    copy: Copy,
    pub pace: Arc<Pace>,
    twins: u32,
    /// Since the twin last ran.
    launches: u32,
    /// The twin is to run next.
    is_twin_due: bool,
    /// The last launch's stream, whether it was of the twin, and whether `order` follows it.
    last: Option<(u64, bool, bool)>,
    order: Option<usize>,
    was_explained: bool,
}

static GRAPHS: Mutex<Option<HashMap<usize, Arc<Mutex<Graph>>>>> = Mutex::new(None);
static SPENT_NS: AtomicI64 = AtomicI64::new(0);

pub fn get(executable: usize) -> Option<Arc<Mutex<Graph>>> {
    guard::lock(&GRAPHS).as_ref()?.get(&executable).cloned()
}

pub fn forget(executable: usize) {
    let graph = guard::lock(&GRAPHS).as_mut().and_then(|graphs| graphs.remove(&executable));
    drop(graph);
}

fn has_allowance(engine: &Engine) -> bool {
    let earned_ns = (monotonic_ns() - engine.began_ns) as f64 * ALLOWANCE_SHARE;
    engine.light.sample_every.is_some()
        || SPENT_NS.load(Relaxed) < FIRST_ALLOWANCE_NS + earned_ns as i64
}

fn spending<R>(action: impl FnOnce() -> R) -> R {
    let (began_ns, result) = (monotonic_ns(), action());
    SPENT_NS.fetch_add((monotonic_ns() - began_ns) as i64, Relaxed);
    result
}

/// # Safety
/// `executable` must just have been made from `source`.
pub unsafe fn add(engine: &Engine, executable: usize, source: usize) -> Option<()> {
    static LAST_ID: AtomicU32 = AtomicU32::new(0);
    // SAFETY: the caller's promise.
    unsafe {
        let context = Context::of(engine, ask!(cuCtxGetCurrent(_))?)?;
        let _entered = Entered::new(context.handle)?;
        let mut contents = Contents::of(engine, context, source);
        let mut flags = 0;
        if call!(cuGraphExecGetFlags(executable, &mut flags))
            && flags & instantiate::DEVICE_LAUNCH != 0
        {
            contents.obstacle.get_or_insert("it can be launched from the device");
        }
        let graph = Graph {
            id: LAST_ID.fetch_add(1, Relaxed) + 1,
            executable,
            context,
            copy: Copy::of(source, &contents),
            nodes: contents.nodes.into(),
            places: contents.places,
            is_replaced: false,
            pace: Arc::default(),
            twins: 0,
            launches: 0,
            is_twin_due: true,
            last: None,
            order: None,
            was_explained: false,
        };
        graph.name_nodes();
        guard::lock(&GRAPHS).get_or_insert_default().insert(executable, Arc::new(graph.into()));
    }
    Some(())
}

impl Copy {
    /// # Safety
    /// The graph must be live, and those its contents.
    unsafe fn of(source: usize, contents: &Contents) -> Self {
        // SAFETY: the caller's promise.
        let planned = contents
            .obstacle
            .map_or_else(|| unsafe { Blueprint::of(source, &contents.nodes) }, Err);
        planned.map_or_else(Self::Lacking, Self::Planned)
    }
}

impl Graph {
    /// Tells the collector which captured node each of its own is.
    fn name_nodes(&self) {
        for (position, node) in
            self.nodes.iter().enumerate().filter(|(_, node)| node.payload.is_some())
        {
            markers::node_cloned(node.handle as u64, node_id(self.id, position));
        }
    }

    /// Builds the twin, if it has only been planned.
    ///
    /// # Safety
    /// The executable must be live.
    unsafe fn build(&mut self) {
        const REFUSED: &str = "the driver would not build a copy of it, or the GPU has too little memory left for one";
        self.copy = match std::mem::replace(&mut self.copy, Copy::Lacking(REFUSED)) {
            Copy::Planned(blueprint) => {
                let fixtures =
                    self.context.state().instruments.as_ref().map(|own| own.fixtures.clone());
                // SAFETY: the caller's promise. A context that has its instruments is live.
                let twin = spending(|| unsafe {
                    let (fixtures, _entered) = (fixtures?, Entered::new(self.context.handle)?);
                    self.order = self.order.or_else(|| ask!(cuEventCreate(_, EVENT_WITHOUT_TIME)));
                    self.order.and(blueprint.build(&fixtures, self.executable))
                });
                twin.map_or(Copy::Lacking(REFUSED), Copy::Built)
            }
            other => other,
        }
    }

    /// The twin's executable and its stamps, if it is to run in place of this launch.
    ///
    /// # Safety
    /// The stream and the executable must be live.
    pub unsafe fn choose_twin(
        &mut self,
        engine: &Engine,
        stream: Stream,
    ) -> Option<(usize, Stamped)> {
        self.launches = self.launches.saturating_add(1);
        let has_earned =
            self.pace.total_ns.load(Relaxed) >= EARNED_NS_PER_NODE * self.nodes.len() as u64;
        let may_run =
            self.is_twin_due && engine.may_time() && std::ptr::eq(stream.context, self.context);
        // SAFETY: the caller's promise.
        unsafe {
            if may_run
                && matches!(self.copy, Copy::Planned(_))
                && (has_earned || has_allowance(engine))
            {
                self.build();
            }
            self.explain();
            let Copy::Built(twin) = &self.copy else { return None };
            let can_follow = self.last.is_none_or(|(queue, was_twin, has_event)| {
                queue == stream.queue || was_twin || has_event
            });
            (may_run && can_follow).then_some(())?;
            if twin.is_in_use() {
                let _entered = Entered::new(self.context.handle)?;
                self.context.state().harvest(engine);
            }
            (!twin.is_in_use()).then_some(())?;
            self.twins += 1;
            Some((
                twin.executable,
                twin.take(&self.nodes, std::mem::take(&mut self.launches) as f32),
            ))
        }
    }

    /// CUDA runs one graph's launches one after another, even on different streams. So must a graph and its twin.
    ///
    /// # Safety
    /// The stream must be live.
    pub unsafe fn order_before(&self, stream: Stream, is_twin: bool) {
        let must_wait = |(queue, was_twin, has_event)| {
            queue != stream.queue && was_twin != is_twin && has_event
        };
        if let Some(order) = self.order.filter(|_| self.last.is_some_and(must_wait)) {
            // SAFETY: the caller's promise.
            unsafe { call!(cuStreamWaitEvent(stream.handle, order, 0)) };
        }
    }

    /// Decides whether the twin runs next, and leaves an event for the next launch if either is of the twin.
    ///
    /// # Safety
    /// The stream must be live.
    pub unsafe fn order_after(&mut self, engine: &Engine, stream: Stream, was_twin: bool) {
        let chance = engine.light.sample_every.map_or_else(
            || self.pace.chance(LEADING_STAMPS + self.nodes.len()),
            |every| 1.0 / every as f32,
        );
        self.is_twin_due =
            self.is_twin_due && !was_twin || self.twins < FIRST_TWINS || lottery::throw() < chance;
        let order = self
            .order
            .filter(|_| matches!(self.copy, Copy::Built(_)) && self.is_twin_due || was_twin);
        // SAFETY: the caller's promise.
        let has_event =
            order.is_some_and(|order| unsafe { call!(cuEventRecord(order, stream.handle)) });
        self.last = Some((stream.queue, was_twin, has_event));
    }

    fn explain(&mut self) {
        if let Copy::Lacking(obstacle) = self.copy
            && !std::mem::replace(&mut self.was_explained, true)
        {
            link::warn(&format!(
                "A CUDA graph was timed whole, and not kernel by kernel, because {obstacle}."
            ));
            if obstacle == HAS_CONDITIONS {
                link::report_missing_kernels(CONDITIONAL_NODES_LOSS);
            }
        }
    }

    /// Follows a call that has updated the executable.
    ///
    /// # Safety
    /// The arguments must be those of that call, which must have succeeded.
    pub unsafe fn update(
        &mut self,
        engine: &Engine,
        update: Update,
        hook: &Hook,
        arguments: &Arguments,
    ) {
        let &[_, node, parameters, ..] = arguments;
        // SAFETY: the caller's promise.
        unsafe {
            if let Update::Whole = update {
                return self.replace(engine, arguments[1]);
            }
            let place = self.places.get(&node).copied();
            place.inspect(|&place| self.describe(engine, update, place, parameters));

            // The twin is given the very same call, so it cannot differ.
            if !matches!(self.copy, Copy::Lacking(_)) {
                let may_follow = place.is_some() && !self.is_replaced && has_allowance(engine);
                may_follow.then(|| self.build());
                let has_followed = match (&self.copy, place) {
                    (Copy::Built(twin), Some(place)) if may_follow => {
                        let mut own = *arguments;
                        (own[0], own[1]) = (twin.executable, twin.blueprint.nodes[place]);
                        spending(|| hook.call(&own)) == 0
                    }
                    _ => false,
                };
                if !has_followed {
                    self.copy = Copy::Lacking(UPDATED_OFTEN);
                }
            }
        }
    }

    /// # Safety
    /// The executable must just have been updated from `source`.
    unsafe fn replace(&mut self, engine: &Engine, source: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let mut contents = Contents::of(engine, self.context, source);
            // Such an update leaves a disabled node disabled.
            for (new, old) in
                contents.nodes.iter_mut().zip(self.nodes.iter()).filter(|(_, old)| !old.is_enabled)
            {
                new.is_enabled = old.is_enabled;
                contents
                    .obstacle
                    .get_or_insert("it was updated while some of its nodes were disabled");
            }
            if !has_allowance(engine) {
                contents.obstacle.get_or_insert(UPDATED_OFTEN);
            }
            spending(|| self.copy = Copy::of(source, &contents));
            self.is_replaced = contents.places != self.places;
            self.nodes = contents.nodes.into();
            self.name_nodes();
        }
    }

    /// # Safety
    /// `parameters` must be the third argument of a call of that kind.
    unsafe fn describe(
        &mut self,
        engine: &Engine,
        update: Update,
        place: usize,
        parameters: usize,
    ) {
        let nodes = Arc::make_mut(&mut self.nodes);
        let own = nodes.partition_point(|node| node.place < place)
            ..nodes.partition_point(|node| node.place <= place);
        let Some(node) = nodes[own.clone()].last_mut() else { return };
        // SAFETY: the caller's promise.
        unsafe {
            match update {
                Update::Enabled => node.is_enabled = parameters as u32 != 0,
                Update::Kernel(is_first_version) => {
                    let mut given = KernelNode::default();
                    let bytes = if is_first_version {
                        std::mem::offset_of!(KernelNode, kernel)
                    } else {
                        size_of::<KernelNode>()
                    };
                    std::ptr::copy(parameters as *const u8, (&raw mut given).cast(), bytes);
                    node.payload = Some(nodes::kernel(engine, self.context, &given));
                }
                Update::Copy => {
                    node.payload =
                        Some(Payload::Transfer(copies::of_cuboid(&*(parameters as *const Cuboid))))
                }
                Update::Fill => {
                    node.payload =
                        Some(Payload::Transfer(copies::of_fill(&*(parameters as *const FillNode))))
                }
                Update::Child => {
                    let inner = Contents::of(engine, self.context, parameters).nodes;
                    nodes[own]
                        .iter_mut()
                        .zip(inner)
                        .for_each(|(node, new)| node.payload = new.payload);
                }
                Update::AnyNode => {
                    let inner = parameters + NODE_PARAMETERS_OFFSET;
                    match *(parameters as *const i32) {
                        node_type::KERNEL => {
                            self.describe(engine, Update::Kernel(false), place, inner)
                        }
                        node_type::COPY => {
                            self.describe(engine, Update::Copy, place, inner + COPY_NODE_OFFSET)
                        }
                        node_type::FILL => self.describe(engine, Update::Fill, place, inner),
                        node_type::CHILD => {
                            self.describe(engine, Update::Child, place, *(inner as *const usize))
                        }
                        _ => {}
                    }
                }
                Update::Whole | Update::Other => {}
            }
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let Some(order) = self.order.filter(|_| self.context.state().instruments.is_some()) {
            // SAFETY: its context is live.
            unsafe { call!(cuEventDestroy_v2(order)) };
        }
    }
}
