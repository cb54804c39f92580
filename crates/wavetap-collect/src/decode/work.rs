//! Kernels and copies: put on the host's clock, held until their call has been read, then written.

use std::collections::VecDeque;

use foldhash::HashMap;
use wavetap_store::attribution::{Attribution, Stacks};
use wavetap_store::schema::{Timing, Word, copies, graph_launches, kernels};
use wavetap_wire::Table;
use wavetap_wire::record::{
    self, Bracket, GraphLaunch, HostMemory, Kernel, Transfer, TransferKind, UNKNOWN, Work,
    WorkClock, WorkState, inspection_key,
};

use super::counted::Counted;
use super::definitions::Definitions;
use super::devices::known;
use super::launches::Launches;
use super::memory::Inspections;
use super::unfinished::Unfinished;
use super::{ProcessFacts, Shared, UNFINISHED};
use crate::device_clock::{DeviceClock, Observed};
use crate::host_clock::HostClock;
use crate::output::Rows;

/// Work whose call has not come by now is written without its thread and ranges.
const PATIENCE_NS: i64 = 500_000_000;
/// Once calls have been dropped, some work waits in vain and holds up the rest. With more than this waiting, it then
/// gets only the two sweeps that a call takes to be joined.
const MANY_WAITING: usize = 64 << 10;

/// Work that seems to precede its launch by more than this is left as the vendor gave it.
const MOST_SKEW_NS: i64 = 1_000_000;

/// Whether work spans its own launch, or the moment when it was seen to have ended, by far more than
/// a clock could be out. CUPTI has given such times to a few kernels in tens of millions.
fn is_impossible((start_ns, end_ns): (i64, i64), launched_ns: Option<i64>, seen_ns: i64) -> bool {
    let spans_launch = launched_ns.is_some_and(|ns| start_ns < ns - 100_000_000 && end_ns >= ns);
    spans_launch || start_ns <= seen_ns && end_ns > seen_ns + 2_000_000_000
}

enum Details {
    Kernel(Kernel),
    Transfer(TransferKind, Transfer),
    /// With whether its twin ran.
    GraphLaunch(bool),
}

impl Details {
    fn table(&self) -> Table {
        if matches!(self, Self::Transfer(..)) { Table::Copies } else { Table::Kernels }
    }

    fn unfinished(&self, state: WorkState) -> Option<record::Unfinished> {
        match self {
            Self::Kernel(kernel) => Some(kernel.unfinished(state)),
            Self::Transfer(_, transfer) => Some(transfer.unfinished(state)),
            Self::GraphLaunch(_) => None,
        }
    }
}

struct Waiting {
    work: Work,
    /// `None` if it never finished, or was replayed. It still answers for its launch.
    times: Option<(i64, i64)>,
    details: Details,
    since_ns: i64,
}

pub struct WorkQueue {
    process: i64,
    waiting: VecDeque<Waiting>,
    /// When the last two sweeps were made, the older first.
    swept_ns: [i64; 2],
    device_clocks: HashMap<u16, DeviceClock>,
    last_dispatch: i64,
    last_stack: i64,
    received_of_promised: [u64; Table::ALL.len()],
    /// Promised work that is outside every window, and has not come.
    excused: [u64; Table::ALL.len()],
    pub unfinished: Unfinished,
}

impl WorkQueue {
    pub fn new(process: i64) -> Self {
        Self {
            process,
            waiting: VecDeque::new(),
            swept_ns: [i64::MIN; 2],
            device_clocks: HashMap::default(),
            last_dispatch: 0,
            last_stack: 0,
            received_of_promised: Default::default(),
            excused: Default::default(),
            unfinished: Unfinished::default(),
        }
    }

    /// How much of the promised work has come, or need not.
    pub fn accounted_for(&self, table: Table) -> u64 {
        self.received_of_promised[table as usize] + self.excused[table as usize]
    }

    /// Its rows are written, unless this `slice` of the output has them.
    #[inline(always)]
    pub fn stack_id(&mut self, ranges: &Attribution, slice: u64, rows: &mut Rows) -> i64 {
        ranges.stack.id(self.process, &mut self.last_stack, slice, &mut rows.range_stacks)
    }

    pub fn excuse(&mut self, table: Table) {
        self.excused[table as usize] += 1;
    }

    pub fn add_kernel(
        &mut self,
        kernel: Kernel,
        tail: &[u8],
        clock: &HostClock,
        now_ns: i64,
    ) -> Option<()> {
        let times = self.times(Table::Kernels, kernel.work, tail, clock)?;
        self.waiting.push_back(Waiting {
            work: kernel.work,
            times,
            details: Details::Kernel(kernel),
            since_ns: now_ns,
        });
        Some(())
    }

    pub fn add_transfer(
        &mut self,
        transfer: Transfer,
        tail: &[u8],
        clock: &HostClock,
        now_ns: i64,
    ) -> Option<()> {
        let details = Details::Transfer(TransferKind::from_code(transfer.kind)?, transfer);
        let times = self.times(Table::Copies, transfer.work, tail, clock)?;
        self.waiting.push_back(Waiting { work: transfer.work, times, details, since_ns: now_ns });
        Some(())
    }

    pub fn add_graph_launch(
        &mut self,
        launch: GraphLaunch,
        clock: &HostClock,
        now_ns: i64,
    ) -> Option<()> {
        let (work, details) = (launch.work, Details::GraphLaunch(launch.is_twin != 0));
        let times = self.times(Table::Kernels, work, &[], clock)?;
        self.waiting.push_back(Waiting { work, times, details, since_ns: now_ns });
        Some(())
    }

    /// The outer `None` is for a record that makes no sense, and the inner for work that never finished.
    fn times(
        &mut self,
        table: Table,
        work: Work,
        tail: &[u8],
        clock: &HostClock,
    ) -> Option<Option<(i64, i64)>> {
        self.received_of_promised[table as usize] += u64::from(work.promised);
        if work.start == UNKNOWN {
            return Some(None);
        }
        let (start, end) = (work.start, work.end.max(work.start));
        Some(Some(match WorkClock::from_code(work.clock.into())? {
            WorkClock::Stamps => (clock.ns(start), clock.ns(end)),
            WorkClock::Boot => (clock.ns_from_boot_time(start), clock.ns_from_boot_time(end)),
            WorkClock::Device => {
                let bracket: Bracket = bytemuck::try_pod_read_unaligned(tail).ok()?;
                let [before, after, seen] =
                    [bracket.before, bracket.after, bracket.seen].map(|stamp| clock.ns(stamp));
                let observed = Observed {
                    queued: bracket.queued as i64,
                    start: start as i64,
                    end: end as i64,
                    before,
                    after,
                    seen,
                };
                self.device_clocks.entry(work.device).or_default().place(observed)
            }
        }))
    }

    /// Writes, in order of arrival, the work that need wait no longer, or else `all` of it.
    pub fn write_ready(
        &mut self,
        all: bool,
        (launches, stacks): (&mut Launches, &mut Stacks),
        definitions: &mut Definitions,
        (counted, inspections): (&mut Counted, &mut Inspections),
        facts: &mut ProcessFacts,
        shared: &mut Shared,
    ) {
        let is_crowded = self.waiting.len() > MANY_WAITING && facts.has_dropped_work();
        let overdue_ns = if is_crowded { self.swept_ns[0] } else { i64::MIN };
        let overdue_ns = overdue_ns.max(shared.now_ns.saturating_sub(PATIENCE_NS));
        self.swept_ns = [self.swept_ns[1], shared.now_ns];
        for written in 1u64.. {
            let is_ready = |next: &mut Waiting| {
                // Nothing issued work whose id is 0, such as a migration.
                let joinable = (next.work.correlation == 0
                    || launches.knows(next.work.correlation))
                    && definitions.devices.contains_key(&next.work.device.into());
                let awaits_duration =
                    next.times.is_none() && counted.awaits_values(next.work.correlation);
                all || !awaits_duration && (joinable || next.since_ns < overdue_ns)
            };
            if !self.waiting.front_mut().is_some_and(is_ready) {
                break;
            }
            if let Some(next) = self.waiting.pop_front() {
                self.write(
                    next,
                    (launches, stacks),
                    definitions,
                    (counted, inspections),
                    facts,
                    shared,
                );
            }
            if written % 1024 == 0 {
                shared.output.flush_if_full();
            }
        }
        if self.waiting.capacity() > 4 * self.waiting.len().max(MANY_WAITING) {
            self.waiting.shrink_to(2 * self.waiting.len().max(MANY_WAITING / 2));
        }
    }

    fn write(
        &mut self,
        Waiting { work, times, details, since_ns }: Waiting,
        (launches, stacks): (&mut Launches, &mut Stacks),
        definitions: &mut Definitions,
        (counted, inspections): (&mut Counted, &mut Inspections),
        facts: &mut ProcessFacts,
        shared: &mut Shared,
    ) {
        let origin = launches.claim(work.correlation);
        // Work whose call may have been dropped is kept, rather than lost with no word.
        let is_in_window = || {
            let start_ns = times.map_or(shared.now_ns, |(start_ns, _)| start_ns);
            facts.has_dropped_work() || facts.windows.admit_without_call(start_ns, work.correlation)
        };
        if origin.is_none() && (launches.is_uncaptured(work.correlation) || !is_in_window()) {
            let excused = &mut self.excused[details.table() as usize];
            *excused = excused.saturating_sub(work.promised.into());
            return self.unfinished.note_finished(&work, shared.now_ns);
        }
        // A replayed kernel ran several times within its call, and is put at that call's start.
        let replayed = || {
            let start_ns = origin.as_ref()?.start_ns;
            Some((
                start_ns,
                start_ns.saturating_add(counted.replayed_duration(work.correlation, &shared.pass)?),
            ))
        };
        let Some((start_ns, end_ns)) = times.or_else(replayed) else {
            let state = if work.clock == WorkClock::Stamps as u8 {
                WorkState::Pending
            } else {
                WorkState::Unknown
            };
            details
                .unfinished(state)
                .into_iter()
                .for_each(|record| self.unfinished.give_up(record, origin.clone(), shared.now_ns));
            return facts.lose(details.table(), 1, UNFINISHED);
        };
        if shared.is_light && work.is_untimed != 0 {
            details
                .unfinished(WorkState::Unknown)
                .into_iter()
                .for_each(|launch| self.unfinished.trails.add(launch));
        }
        // Untimed work is sent as it is launched, unless it was promised.
        if !shared.is_light || work.is_untimed == 0 || work.promised != 0 {
            self.unfinished.note_finished(&work, shared.now_ns);
        }
        let launched_ns = origin.as_ref().map(|origin| origin.start_ns);
        if work.clock == WorkClock::Stamps as u8
            && is_impossible((start_ns, end_ns), launched_ns, since_ns)
        {
            return facts.lose(details.table(), 1, "CUPTI gave them impossible times");
        }
        if let Some(request) = origin.as_ref().and_then(|origin| origin.request.as_ref()) {
            let name =
                if let Details::Kernel(kernel) = &details { Some(kernel.name) } else { None };
            self.unfinished.learn(request, &work, name);
        }
        // A vendor's own mapping of device time can be a little out. The launch is a sure bound.
        let early = origin
            .as_ref()
            .map(|origin| origin.start_ns.saturating_sub(start_ns))
            .filter(|early| (0..MOST_SKEW_NS).contains(early));
        let (start_ns, end_ns) =
            (start_ns + early.unwrap_or(0), end_ns.saturating_add(early.unwrap_or(0)));
        // HIP gives 0 to work that no traced call made.
        let (process, queue, correlation_id) =
            (self.process, work.queue as i64, Some(work.correlation as i64).filter(|&id| id != 0));
        let device = definitions.device(process, work.device.into(), &mut shared.devices);
        let tid = origin.as_ref().map(|origin| origin.tid.into());
        let (mut attribution, mut python_stack, request) = origin
            .map(|origin| (origin.attribution, origin.python_stack, origin.request))
            .unwrap_or_default();
        if work.graph_node != 0 {
            (attribution, python_stack) =
                definitions.nodes.complete(work.graph_node, (attribution, python_stack), stacks);
        }
        let python_stack_id = definitions.python.id_of_defined(
            python_stack,
            shared.output.slice,
            &mut shared.output.rows,
        );
        let weight = (work.weight > 0.0).then_some(f64::from(work.weight));
        let timing =
            weight.map(|_| Timing::Sampled).or((work.is_untimed != 0).then_some(Timing::Untimed));
        let request = request.map(|request| *request).unwrap_or_default();
        let ids = |ranges: Attribution| {
            (ranges.range_id, self.stack_id(&ranges, shared.output.slice, &mut shared.output.rows))
        };
        let (range_id, stack_id) = attribution.map(ids).unzip();
        let graph_node = (work.graph_node != 0).then_some(work.graph_node as i64);
        let graph = (work.graph != 0 || graph_node.is_some()).then_some(work.graph.into());

        let rows = &mut shared.output.rows;
        match details {
            Details::GraphLaunch(is_twin) => rows.graph_launches.push(graph_launches::Row {
                process,
                device,
                queue,
                correlation_id: work.correlation as i64,
                graph: work.graph.into(),
                start_ns,
                end_ns,
                timing: is_twin.then_some(Timing::Instrumented.into()),
            }),
            Details::Transfer(kind, Transfer { bytes, host_memory, .. }) => {
                rows.copies.push(copies::Row {
                    process,
                    device,
                    queue,
                    correlation_id,
                    kind: request
                        .direction
                        .filter(|_| kind == TransferKind::Copy)
                        .unwrap_or(kind)
                        .into(),
                    bytes: known(request.bytes.unwrap_or(bytes)),
                    start_ns,
                    end_ns,
                    graph,
                    graph_node,
                    tid,
                    range_id,
                    stack_id,
                    host_memory: HostMemory::from_code(host_memory).map(Word::Known),
                    timing: timing.map(Word::Known),
                    weight,
                    python_stack_id,
                })
            }
            Details::Kernel(mut kernel) => {
                if kernel.global == [0; 3] {
                    (kernel.global, kernel.block) = (request.global, request.block);
                    kernel.dynamic_shared_bytes =
                        request.dynamic_shared_bytes.unwrap_or(kernel.dynamic_shared_bytes);
                }
                let positive = |size: u64| (size > 0).then_some(size as i64);
                let [global_x, global_y, global_z] = kernel.global.map(positive);
                let [block_x, block_y, block_z] = kernel.block.map(|size| positive(size.into()));
                let blocks = |axis: usize| {
                    (kernel.block[axis] > 0)
                        .then(|| kernel.global[axis].div_ceil(kernel.block[axis].into()) as i64)
                };
                let name = definitions.kernel_name(kernel.name);
                self.last_dispatch += 1;
                let dispatch = (self.last_dispatch, &*name.demangled);
                let is_counted =
                    counted.add_dispatch(work.correlation, dispatch, &shared.pass, rows);
                let key = if kernel.inspection == 0 {
                    work.correlation
                } else {
                    inspection_key(kernel.inspection)
                };
                if kernel.inspection != 0 {
                    inspections.begin(key);
                }
                let is_inspected = inspections.add_dispatch(key, dispatch);
                rows.kernels.push(kernels::Row {
                    dispatch_id: self.last_dispatch,
                    process,
                    device,
                    queue,
                    correlation_id,
                    name: &name.demangled,
                    start_ns,
                    end_ns,
                    mangled_name: &name.mangled,
                    grid_x: blocks(0),
                    grid_y: blocks(1),
                    grid_z: blocks(2),
                    block_x,
                    block_y,
                    block_z,
                    global_x,
                    global_y,
                    global_z,
                    registers: known(kernel.registers),
                    shared_bytes: known(kernel.shared_bytes),
                    dynamic_shared_bytes: known(kernel.dynamic_shared_bytes),
                    graph,
                    graph_node,
                    tid,
                    range_id,
                    stack_id,
                    timing: is_counted
                        .then_some(Timing::Counted)
                        .or((kernel.is_serialized != 0).then_some(Timing::Serialized))
                        .or(timing)
                        .or(is_inspected.then_some(Timing::Instrumented))
                        .map(Word::Known),
                    weight,
                    python_stack_id,
                });
            }
        }
    }
}
