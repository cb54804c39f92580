//! Turns one process's records into rows.
//!
//! Every kind of record is routed by name, so a new kind does not compile until it has a decoder.

mod allocations;
mod arguments;
mod calls;
mod code;
mod collectives;
mod counted;
mod definitions;
mod devices;
mod facts;
mod history;
mod launches;
mod limits;
mod memory;
mod nodes;
mod page_faults;
mod python;
mod ranges;
mod relaunches;
mod trails;
mod unfinished;
mod waits;
mod windows;
mod work;

use wavetap_base::{secrets, text};
use wavetap_cpython::Sample;
use wavetap_store::schema::host_samples;
use wavetap_wire::Table;
use wavetap_wire::definition::{self, Definition};
use wavetap_wire::memory::Inspecting;
use wavetap_wire::record::{
    Call, LaunchPattern, OrderedQueue, QueueKind, Record, Records, Severity, TransferPattern,
    UNKNOWN,
};

use self::calls::Calls;
use self::code::Code;
use self::counted::Counted;
pub use self::counted::Pass;
use self::definitions::Definitions;
pub use self::devices::DeviceList;
pub use self::facts::ProcessFacts;
use self::launches::Launches;
pub use self::limits::RangeWatch;
use self::memory::Inspections;
use self::ranges::Ranges;
use self::relaunches::{Launched, Patterns};
use self::waits::OrderedQueues;
use self::windows::Windows;
use self::work::WorkQueue;
use crate::drain::{End, Update};
use crate::host_clock::HostClock;
use crate::host_samples::HostSampler;
use crate::output::{Output, Rows};

const UNFINISHED: &str = "they had not finished when the process ended or hung, or they failed";
const NO_KERNEL: &str = "they were launched, but the driver never reported them";
const IN_VENDOR_BUFFER: &str =
    "the GPU's runtime still held the last records when the process ended";
const CORRUPT: &str = "the program overwrote wavetap's buffers, or they could not be read";
const UNMAPPED: &str =
    "wavetap had no address space left for the process's buffers; raise `ulimit -v`";
const CODE_NOT_KEPT: &str =
    "Some kernels have no source lines, because their code could not be kept in TMPDIR";
const STILL_RUNNING: &str = "the process was still running when the recording ended";

/// What all processes' decoders have in common.
pub struct Shared {
    pub clock: HostClock,
    pub output: Output,
    pub devices: DeviceList,
    pub pass: Pass,
    pub memory: Option<Inspecting>,
    /// Whether any launch has been chosen for counting or inspection.
    pub any_chosen: bool,
    pub range_watch: RangeWatch,
    /// Whether CUPTI can time the work that finished before a fault.
    pub outlives_faults: bool,
    /// Most work has no times.
    pub is_light: bool,
    pub host_sampler: HostSampler,
    /// When the sweep being decoded was made.
    pub now_ns: i64,
}

pub struct Decoder {
    definitions: Definitions,
    ranges: Ranges,
    launches: Launches,
    work: WorkQueue,
    counted: Counted,
    inspections: Inspections,
    calls: Calls,
    code: Code,
    patterns: Patterns,
    queues: OrderedQueues,
}

impl Decoder {
    pub fn new(process: i64) -> Self {
        Self {
            definitions: Definitions::new(process),
            ranges: Ranges::new(process),
            launches: Launches::default(),
            work: WorkQueue::new(process),
            counted: Counted::new(process),
            inspections: Inspections::new(process),
            calls: Calls::new(process),
            code: Code::default(),
            patterns: Patterns::default(),
            queues: OrderedQueues::default(),
        }
    }

    pub fn read(
        &mut self,
        update: &Update,
        words: Option<&[u32]>,
        facts: &mut ProcessFacts,
        shared: &mut Shared,
    ) {
        facts.counts = update.counts;
        for edge in &update.edges {
            facts.windows.add_edge(
                shared.clock.ns(edge.stamp),
                edge.opens,
                edge.cause,
                facts.start_ns,
            );
        }
        let Some(words) = words else { return facts.lose_uncounted(&Table::ALL, CORRUPT) };
        let (mut spans, definitions) = words.split_at(words.len() - update.definitions);
        if self.define(definitions, facts, shared).is_none() {
            facts.lose_uncounted(&Table::ALL, CORRUPT);
        }
        let mut windows = std::mem::take(&mut facts.windows);
        for &(tid, length) in &update.spans {
            if spans
                .split_off(..length)
                .and_then(|span| self.read_span(tid, span, &mut windows, facts, shared))
                .is_none()
            {
                facts.lose_uncounted(&Table::ALL, CORRUPT);
            }
            shared.output.flush_if_full();
        }
        facts.windows = windows;
        if let Some((function, status)) = &self.calls.fault {
            self.work.unfinished.has_faulted = !shared.outlives_faults;
            facts.note(
                Severity::Warning,
                &format!("The GPU faulted: {function} returned error {status}."),
            );
        }
        if self.definitions.take_missed_name() {
            facts.note(
                Severity::Warning,
                "The program used more than 64 MB of distinct names, so later ones are missing.",
            );
        }
    }

    /// Here and below, `None` means that the words made no sense.
    fn define(
        &mut self,
        words: &[u32],
        facts: &mut ProcessFacts,
        shared: &mut Shared,
    ) -> Option<()> {
        for definition in definition::read(words) {
            match definition? {
                Definition::Text { id, bytes } => self.definitions.add_text(id, bytes),
                Definition::Function(function) => self.definitions.add_function(function),
                Definition::Device(device) => {
                    self.definitions.add_device(device.id, shared.devices.add(&device))
                }
                Definition::Command(line) => {
                    let line = text::command_line(
                        line.strip_suffix(&[0]).unwrap_or(line).split(|&byte| byte == 0),
                    );
                    facts.command = secrets::masked(&line).into();
                }
                Definition::Note(severity, text) => facts.note(severity, text),
                Definition::UncountedLoss(table, reason) => facts.lose_uncounted(&[table], reason),
                Definition::Interpreter(target) => {
                    self.definitions.python.target = Some(target);
                    shared.host_sampler.add(facts.id, facts.local_pid, target);
                }
                Definition::Python(definition) => self.definitions.python.define(definition)?,
            }
        }
        Some(())
    }

    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    fn read_span(
        &mut self,
        tid: u32,
        words: &[u32],
        windows: &mut Windows,
        facts: &mut ProcessFacts,
        shared: &mut Shared,
    ) -> Option<()> {
        let Self {
            definitions,
            ranges,
            launches,
            work,
            counted,
            inspections,
            calls,
            code,
            patterns,
            queues,
        } = self;
        let (clock, slice, rows, watch) =
            (&shared.clock, shared.output.slice, &mut shared.output.rows, &mut shared.range_watch);
        queues.list_in(facts.id, slice, rows);
        let mut thread = ranges.thread(tid, clock, windows);
        for record in Records(words) {
            match record.ok()? {
                Record::PushSlot { slot, ticks } => thread.push_slot(slot, ticks, rows)?,
                Record::PopLatest { ticks } => thread.pop_latest(ticks, rows)?,
                Record::Push(push, text) => {
                    thread.push(push, definitions.label(push.label, text, watch), rows)
                }
                Record::Pop(pop, _) => thread.pop(pop, rows)?,
                Record::RangeStart(start, text) => {
                    thread.start(start, definitions.label(start.label, text, watch), rows)
                }
                Record::RangeEnd(end, _) => thread.end(end, rows),
                Record::Mark(mark, text) => {
                    thread.mark(mark.stamp, definitions.label(mark.label, text, watch), rows)
                }
                Record::CallBegins(call, _) => {
                    thread.note_call(clock.ns(call.stamp));
                    thread.note_python_stack(clock.ns(call.stamp), call.python_stack as u32)
                }
                Record::GraphBegins(graph, _) => {
                    definitions.nodes.graph_began_ns = clock.ns(graph.stamp)
                }
                Record::NodeAdded(added, _) => {
                    let ranges = thread.pushed_since(definitions.nodes.graph_began_ns);
                    definitions.nodes.add(
                        added.node,
                        ranges,
                        thread.python_stack(clock.ns(added.stamp)),
                    )
                }
                Record::NodeCloned(node, _) => {
                    definitions.nodes.add_clone(node.original, node.clone)
                }
                Record::GraphLaunch(launch, _) => {
                    work.add_graph_launch(launch, clock, shared.now_ns)?
                }
                Record::QueueProgress(progress, _) => {
                    work.unfinished.note_progress(progress, shared.now_ns)
                }
                Record::Wait(wait, _) => {
                    let device =
                        definitions.optional_device(facts.id, wait.device, &mut shared.devices);
                    let row = waits::row(facts.id, device, wait, clock)?;
                    if thread.windows.overlap(row.start_ns, row.start_ns) {
                        rows.waits.push(row);
                    }
                }
                Record::OrderedQueue(OrderedQueue { queue, device, kind }, _) => {
                    let device = definitions.device(facts.id, device, &mut shared.devices);
                    queues.add(facts.id, (device, queue as i64), QueueKind::from_code(kind)?, rows)
                }
                Record::ThreadEnd(end, _) => {
                    patterns.end_thread(tid);
                    thread.close(end.stamp, rows)
                }
                Record::LaunchPattern(LaunchPattern { kernel, slot, function }, _) => {
                    patterns.define(tid, slot, Launched::Kernel(kernel), function)
                }
                Record::TransferPattern(TransferPattern { transfer, slot, function }, _) => {
                    patterns.define(tid, slot, Launched::Transfer(transfer), function)
                }
                Record::Relaunch(launch, _) => {
                    let (call, launched) = patterns.expand(tid, launch)?;
                    let call = (call, &[][..], &definitions.function(call.function)?);
                    let python = (&mut definitions.python, slice, &mut *rows);
                    calls.read(call, &mut thread, (launches, work), clock, python)?;
                    match launched {
                        Launched::Kernel(kernel) => {
                            work.add_kernel(kernel, &[], clock, shared.now_ns)?
                        }
                        Launched::Transfer(transfer) => {
                            work.add_transfer(transfer, &[], clock, shared.now_ns)?
                        }
                    }
                }
                Record::ThreadName(name, text) => {
                    facts.name_thread(name.tid, &text::of_bytes(text), name.chosen != 0)
                }
                Record::Kernel(kernel, tail) => {
                    work.add_kernel(kernel, tail, clock, shared.now_ns)?
                }
                Record::Transfer(transfer, tail) => {
                    work.add_transfer(transfer, tail, clock, shared.now_ns)?
                }
                Record::PageFault(fault, _) => {
                    let devices = (&mut *definitions, &mut shared.devices);
                    if let Some(row) =
                        page_faults::row(facts.id, fault, devices, thread.windows, clock)
                    {
                        rows.page_faults.push(row);
                    }
                }
                Record::Allocation(allocation, _) => {
                    let mut row = allocations::row(facts.id, tid, allocation, clock)?;
                    row.device = definitions.optional_device(
                        facts.id,
                        allocation.device,
                        &mut shared.devices,
                    );
                    row.stack_id = thread
                        .attribution(row.start_ns)
                        .map(|ranges| work.stack_id(&ranges, slice, rows));
                    row.python_stack_id = definitions.python.id_of_defined(
                        thread.python_stack(row.start_ns),
                        slice,
                        rows,
                    );
                    rows.allocations.push(row)
                }
                Record::CollectiveCall(call, _) => {
                    launches.collectives.add(tid, call, thread.windows, clock)?
                }
                Record::CodePiece(piece, bytes) => {
                    if let Err(error) = code.add_piece(piece, bytes) {
                        facts.note(Severity::Warning, &format!("{CODE_NOT_KEPT}: {error}."))
                    }
                }
                Record::PcSamples(samples, tail) => code.add_samples(samples, tail),
                Record::SamplesDropped(dropped, _) => {
                    let device =
                        definitions.device(facts.id, dropped.device as u32, &mut shared.devices);
                    rows.dropped_pc_samples.push(code::dropped_row(facts.id, device, dropped))
                }
                Record::InstructionCount(count, _) => {
                    code.add_count(facts.id, count, definitions, rows)
                }
                Record::Chosen(launch, _) => {
                    shared.any_chosen = true;
                    counted.choose(launch.correlation)
                }
                Record::CounterValues(launch, values) => {
                    counted.add_values(launch.correlation, values, &shared.pass, rows)?
                }
                Record::Call(Call { start: UNKNOWN, function, .. }, _) => {
                    facts.lose(
                        Table::ApiCalls,
                        definitions.function(function)?.shown.into(),
                        UNFINISHED,
                    );
                }
                Record::Call(call, tail) => {
                    let call = (call, tail, &definitions.function(call.function)?);
                    calls.read(
                        call,
                        &mut thread,
                        (launches, work),
                        clock,
                        (&mut definitions.python, slice, rows),
                    )?
                }
                Record::Unfinished(listed, _) => work.unfinished.list(listed, shared.now_ns),
                Record::InspectionBegins(launch, _) => {
                    shared.any_chosen = true;
                    inspections.begin(launch.correlation)
                }
                Record::ModulePiece(piece, bytes) => inspections.modules.add_piece(piece, bytes),
                Record::Finding(finding) => inspections.patched.read(finding, definitions)?,
                Record::Simulation(event, tail) => {
                    inspections.simulated.read(event, tail, shared.memory.as_ref()?, definitions)?
                }
                Record::Defined(..) => return None,
            }
        }
        Some(())
    }

    /// Rings are read one after another, so a record can be seen a sweep before another thread's
    /// record that preceded it. Joins across threads therefore wait for the next sweep's end.
    pub fn end_sweep(&mut self, facts: &mut ProcessFacts, shared: &mut Shared) {
        self.join_calls(shared);
        self.ranges.end_sweep(shared.now_ns);
        facts.lose(Table::Ranges, self.ranges.take_lost_ends(), ranges::TOO_MANY_OPEN);
        self.write_work(false, facts, shared);
    }

    fn join_calls(&mut self, shared: &mut Shared) {
        self.launches.end_sweep(&mut self.ranges);
        self.calls.end_sweep(&self.ranges, &mut self.definitions.python, shared);
    }

    pub fn add_host_sample(
        &mut self,
        time_ns: i64,
        sample: Sample,
        facts: &ProcessFacts,
        output: &mut Output,
    ) {
        let python = &mut self.definitions.python;
        for thread in sample.threads.into_iter().filter(|_| facts.windows.overlap(time_ns, time_ns))
        {
            let Some(tid) = thread.tid.map(i64::from) else { continue };
            let stack = python.intern(thread.frames, thread.gap_after);
            let python_stack_id = Some(python.id(&stack, output.slice, &mut output.rows));
            output.rows.host_samples.push(host_samples::Row {
                process: facts.id,
                tid,
                time_ns,
                python_stack_id,
                duration_ns: None,
            });
        }
    }

    fn write_work(&mut self, all: bool, facts: &mut ProcessFacts, shared: &mut Shared) {
        let Self { work, launches, definitions, counted, inspections, ranges, .. } = self;
        work.write_ready(
            all,
            (launches, ranges.stacks()),
            definitions,
            (counted, inspections),
            facts,
            shared,
        );
        inspections.write_ready(all, shared);
        launches.collectives.write_ready(
            facts.id,
            if all { i64::MAX } else { shared.now_ns },
            &mut shared.output.rows,
        );
        self.code.write_samples(all, facts.id, definitions, shared);
    }

    /// Brings `facts.unfinished` up to date. Launches that nothing has been heard of are in it only if
    /// they were made before `unheard_before_ns`.
    pub fn list_unfinished(&mut self, unheard_before_ns: i64, facts: &mut ProcessFacts) {
        // Their work may be among that which was dropped.
        let before_ns = if facts.has_dropped_work() { i64::MIN } else { unheard_before_ns };
        facts.unfinished =
            self.work.unfinished.rows(&self.launches, &mut self.definitions, before_ns);
    }

    pub fn stalled_since(&self) -> Option<i64> {
        self.work.unfinished.stalled_since()
    }

    pub fn take_stalled_queue(&mut self, before_ns: i64) -> Option<u64> {
        self.work.unfinished.take_stalled_queue(before_ns)
    }

    pub fn take_overrun(&mut self, now_ns: i64) -> Option<String> {
        self.ranges.take_overrun(now_ns)
    }

    pub fn write_open_ranges(&self, facts: &ProcessFacts, rows: &mut Rows) {
        self.ranges.write_open(&facts.windows, rows);
    }

    pub fn finish(mut self, end: End, facts: &mut ProcessFacts, shared: &mut Shared) {
        for _ in 0..2 {
            self.join_calls(shared);
        }
        shared.host_sampler.remove(facts.id);
        self.write_work(true, facts, shared);
        self.code.describe(facts, &mut self.definitions, &mut shared.output);
        self.counted
            .warning(&shared.pass)
            .into_iter()
            .for_each(|text| facts.note(Severity::Warning, text));
        facts.lose(Table::Ranges, self.ranges.take_lost_ends(), ranges::TOO_MANY_OPEN);
        self.write_open_ranges(facts, &mut shared.output.rows);
        if facts.counts.vendor_buffers == 0 {
            self.work.unfinished.forget_graph_listings();
        }
        self.list_unfinished(i64::MAX, facts);
        self.counted.give_up(&shared.pass, &mut shared.output);
        facts.windows.close(shared.now_ns, facts.start_ns);
        facts.end = Some((end, shared.now_ns));

        let counts = facts.counts;
        for table in [Table::Kernels, Table::Copies] {
            let accounted =
                self.work.accounted_for(table).saturating_add(counts.dropped[table as usize]);
            facts.lose(
                table,
                counts.promised[table as usize].saturating_sub(accounted),
                UNFINISHED,
            );
        }
        // A dropped kernel leaves its launch unmatched, and is counted already.
        facts.lose(
            Table::Kernels,
            self.launches.missing_kernels().saturating_sub(counts.dropped[Table::Kernels as usize]),
            NO_KERNEL,
        );
        match end {
            End::StillRunning => facts.lose_uncounted(&Table::ALL, STILL_RUNNING),
            End::Unmapped => facts.lose_uncounted(&Table::ALL, UNMAPPED),
            End::Gone(_) if counts.vendor_buffers > 0 => {
                facts.lose_uncounted(
                    &[Table::Kernels, Table::Copies, Table::ApiCalls],
                    IN_VENDOR_BUFFER,
                );
            }
            End::Gone(_) => {}
        }
    }
}
