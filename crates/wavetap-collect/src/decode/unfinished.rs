//! Launches that have not finished: those that the agent has listed, and those whose work never came.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use wavetap_store::schema::{Word, WorkKind, unfinished};
use wavetap_wire::record::{self, TransferKind, Work, WorkClock, WorkState};

use super::arguments::{Request, Target};
use super::definitions::Definitions;
use super::launches::{Launches, Origin};
use super::trails::Trails;

const MOST_HELD: usize = 100_000;
/// The earliest are the ones that tell.
const MOST_ROWS: usize = 10_000;

/// A row of `unfinished`.
#[derive(Clone, Default)]
pub struct UnfinishedLaunch {
    device: Option<i64>,
    queue: Option<i64>,
    correlation_id: Option<i64>,
    kind: Option<WorkKind>,
    name: Option<String>,
    state: WorkState,
    launched_ns: Option<i64>,
    graph: Option<i64>,
    graph_node: Option<i64>,
    tid: Option<i64>,
    range_id: Option<i64>,
    range_names: Option<String>,
}

impl UnfinishedLaunch {
    pub fn row(&self, process: i64) -> unfinished::Row<'_> {
        unfinished::Row {
            process,
            device: self.device,
            queue: self.queue,
            correlation_id: self.correlation_id,
            kind: self.kind.map(Word::Known),
            name: self.name.as_deref(),
            state: self.state.into(),
            launched_ns: self.launched_ns,
            start_ns: None,
            graph: self.graph,
            graph_node: self.graph_node,
            tid: self.tid,
            range_id: self.range_id,
            range_names: self.range_names.as_deref(),
        }
    }

    fn new(correlation: u64, origin: Option<&Origin>, state: WorkState) -> Self {
        let ranges = origin.and_then(|origin| origin.attribution.as_ref());
        Self {
            correlation_id: (correlation != 0).then_some(correlation as i64),
            state,
            launched_ns: origin.map(|origin| origin.start_ns),
            tid: origin.map(|origin| origin.tid.into()),
            range_id: ranges.map(|ranges| ranges.range_id),
            range_names: ranges.map(|ranges| ranges.stack.path()),
            ..Self::default()
        }
    }

    fn place(&mut self, queue: u64, device: u16, definitions: &Definitions) {
        (self.queue, self.device) =
            (Some(queue as i64), definitions.devices.get(&device.into()).copied());
    }

    fn name(&mut self, name: u32, definitions: &mut Definitions) {
        self.kind = Some(WorkKind::Kernel);
        self.name = Some(definitions.kernel_name(name).demangled.to_string());
    }
}

struct Listed {
    record: record::Unfinished,
    /// Set once the vendor has given the work up, and so will never time it.
    given_up: Option<Option<Origin>>,
}

#[derive(Default)]
pub struct Unfinished {
    /// By correlation id and graph node.
    listed: HashMap<(u64, u64), Listed>,
    /// For each queue with listed work: since when it has finished none, and whether that was reported.
    stalls: HashMap<u64, (i64, bool)>,
    /// For each such queue, the latest launch that has finished since.
    finished: HashMap<u64, u64>,
    /// What HIP's handles have turned out to stand for.
    streams: HashMap<u64, (u64, u16)>,
    functions: HashMap<u64, u32>,
    last_learned: Rc<Request>,
    /// After a fault, CUPTI may be unable to time even the work that finished.
    pub has_faulted: bool,
    pub trails: Trails,
}

impl Unfinished {
    pub fn list(&mut self, record: record::Unfinished, now_ns: i64) {
        self.insert(Listed { record, given_up: None }, now_ns);
    }

    pub fn give_up(&mut self, record: record::Unfinished, origin: Option<Origin>, now_ns: i64) {
        self.insert(Listed { record, given_up: Some(origin) }, now_ns);
    }

    fn insert(&mut self, listed: Listed, now_ns: i64) {
        let work = listed.record.work;
        let key = (work.correlation, work.graph_node);
        if self.listed.len() < MOST_HELD || self.listed.contains_key(&key) {
            self.stalls.entry(work.queue).or_insert((now_ns, false));
            self.listed.insert(key, listed);
        }
    }

    #[inline(always)]
    pub fn note_finished(&mut self, work: &Work, now_ns: i64) {
        if !self.listed.is_empty() {
            self.listed.remove(&(work.correlation, work.graph_node));
            if let Some(stall) = self.stalls.get_mut(&work.queue) {
                *stall = (now_ns, false);
                self.finished.insert(work.queue, work.correlation);
            }
        }
    }

    pub fn note_progress(&mut self, progress: record::QueueProgress, now_ns: i64) {
        if self.trails.note(progress) {
            self.stalls.entry(progress.queue).and_modify(|stall| *stall = (now_ns, false));
            self.listed.retain(|(correlation, _), listed| {
                listed.record.work.queue != progress.queue || *correlation > progress.correlation
            });
        } else if progress.has_finished == 0 {
            self.stalls.entry(progress.queue).or_insert((now_ns, false));
        }
    }

    /// HIP's launch calls have only handles, and its records of finished work have the rest.
    #[inline(always)]
    pub fn learn(&mut self, request: &Rc<Request>, work: &Work, name: Option<u32>) {
        if let Target::Handles { stream, function } = request.target
            && !Rc::ptr_eq(request, &self.last_learned)
            && self.functions.len() + self.streams.len() < MOST_HELD
        {
            self.last_learned = request.clone();
            self.streams.extend(stream.map(|stream| (stream, (work.queue, work.device))));
            self.functions.extend(function.zip(name));
        }
    }

    /// A handle that has been freed may come to mean something else.
    pub fn forget_handles(&mut self) {
        (self.streams, self.functions, self.last_learned) = Default::default();
    }

    /// Drops what has turned out to have finished, or not to be captured.
    fn prune(&mut self, launches: &Launches) {
        let finished = std::mem::take(&mut self.finished);
        self.listed.retain(|_, Listed { record, given_up }| {
            let work = record.work;
            let in_order = work.clock == WorkClock::Stamps as u8;
            if in_order && finished.get(&work.queue).is_some_and(|&last| last > work.correlation) {
                return false;
            }
            // A list and the work that it names come through different threads' rings, in any order.
            let is_awaited = |origin: &Origin| !origin.matched || work.graph != 0;
            given_up.is_some()
                || !launches.is_uncaptured(work.correlation)
                    && launches.get(work.correlation).is_none_or(is_awaited)
        });
        let is_waiting = |listed: &&Listed| listed.record.state != WorkState::Failed as u32;
        let waiting: HashSet<_> = self
            .listed
            .values()
            .filter(is_waiting)
            .map(|listed| listed.record.work.queue)
            .chain(self.trails.stuck_queues())
            .collect();
        self.stalls.retain(|queue, _| waiting.contains(queue));
    }

    /// For a process that left nothing with its vendor.
    pub fn forget_graph_listings(&mut self) {
        self.listed.retain(|_, listed| listed.given_up.is_some() || listed.record.work.graph == 0);
    }

    /// When the oldest stall that has not been given began.
    pub fn stalled_since(&self) -> Option<i64> {
        self.stalls
            .values()
            .filter(|(_, was_given)| !was_given)
            .map(|(since_ns, _)| *since_ns)
            .min()
    }

    /// A queue that has finished nothing since `before_ns`. Each stall is given once.
    pub fn take_stalled_queue(&mut self, before_ns: i64) -> Option<u64> {
        let stalled = self.stalls.iter_mut().filter(|(_, stall)| stall.0 <= before_ns && !stall.1);
        let reported = stalled.map(|(queue, stall)| {
            stall.1 = true;
            *queue
        });
        reported.min()
    }

    /// Launches that nothing is known of count only if they were made before `unheard_before_ns`.
    pub fn rows(
        &mut self,
        launches: &Launches,
        definitions: &mut Definitions,
        unheard_before_ns: i64,
    ) -> Vec<UnfinishedLaunch> {
        self.prune(launches);
        let listed = self
            .listed
            .values()
            .map(|listed| (listed.record, listed.given_up.as_ref().and_then(Option::as_ref)));
        let mut all =
            Vec::from_iter(listed.chain(self.trails.unfinished().map(|record| (record, None))));
        all.sort_by_key(|(record, _)| (record.work.correlation, record.work.graph_node));
        let mut rows = Vec::new();
        for (record, given_up) in all.into_iter().take(MOST_ROWS) {
            let work = record.work;
            let origin = given_up.or(launches.get(work.correlation));
            let state = WorkState::from_code(record.state).filter(|_| !self.has_faulted);
            let mut row = UnfinishedLaunch::new(
                work.correlation,
                origin,
                state.unwrap_or(WorkState::Unknown),
            );
            row.place(work.queue, work.device, definitions);
            row.graph = (work.graph != 0).then_some(work.graph.into());
            row.graph_node = (work.graph_node != 0).then_some(work.graph_node as i64);
            match record.name {
                0 => {
                    row.kind =
                        TransferKind::from_code(record.transfer as u32).map(WorkKind::Transfer)
                }
                name => row.name(name, definitions),
            }
            rows.push(row);
        }
        let unheard =
            launches.awaited().take_while(|(_, origin)| origin.start_ns < unheard_before_ns);
        let unlisted =
            unheard.filter(|(correlation, _)| !self.listed.contains_key(&(*correlation, 0)));
        let unlisted = unlisted.take(MOST_ROWS - rows.len());
        rows.extend(
            unlisted.map(|(correlation, origin)| self.unheard(correlation, origin, definitions)),
        );
        rows.sort_by_key(|row| (row.launched_ns, row.correlation_id, row.graph_node));
        rows
    }

    fn unheard(
        &self,
        correlation: u64,
        origin: &Origin,
        definitions: &mut Definitions,
    ) -> UnfinishedLaunch {
        let mut row = UnfinishedLaunch::new(correlation, Some(origin), WorkState::Unknown);
        let request = origin.request.as_deref().copied().unwrap_or_default();
        row.kind = request
            .direction
            .map(WorkKind::Transfer)
            .or(origin.owes_kernel.then_some(WorkKind::Kernel));
        let (place, name) = match request.target {
            Target::Unknown => (None, None),
            Target::Known { queue, device, name } => (Some((queue, device)), name),
            Target::Handles { stream, function } => (
                stream.and_then(|stream| self.streams.get(&stream)).copied(),
                function.and_then(|function| self.functions.get(&function)).copied(),
            ),
        };
        place.into_iter().for_each(|(queue, device)| row.place(queue, device, definitions));
        name.into_iter().for_each(|name| row.name(name, definitions));
        row
    }
}
