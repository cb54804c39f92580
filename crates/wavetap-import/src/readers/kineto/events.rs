//! The entries of `traceEvents`.

use std::collections::BTreeMap;

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use regex::bytes::Regex;
use wavetap_store::schema::{Table, Word, allocations, api_calls, copies, kernels, ranges};

use super::collectives::Collectives;
use super::dialects::{Dialects, Track};
use super::{memory, operators};
use crate::json::Json;
use crate::readers::owners::{self, UNKNOWN};
use crate::readers::{call_domain, copy_kind, host_memory, trailing_number};
use crate::trace::{
    Call, Copy, Kernel, Launch, Name, PYTHON_DOMAIN, ProcessIndex, Range, RangeKind, Shape, Span,
    Trace, Work,
};
use crate::{Error, Result};

pub const EVENT_KEYS: [&str; 8] = ["ph", "cat", "name", "pid", "tid", "ts", "dur", "args"];
const WORK_KEYS: [&str; 14] = [
    "device",
    "stream",
    "correlation",
    "host pid",
    "graph id",
    "graph node id",
    "bytes",
    "grid",
    "block",
    "global",
    "registers per thread",
    "shared memory",
    "dispatch id",
    "timing",
];
const CALL_KEYS: [&str; 8] =
    ["correlation", "thread", "domain", "status", "grid", "block", "shared memory", "size"];
const OPERATOR_DOMAIN: &str = "cpu_op";
const RANGE_KEYS: [&str; 2] = ["thread", "domain"];

/// Kineto shows the `grid` of these launches, which count threads, as it shows those that count blocks.
const LAUNCHES_OF_THREADS: [&str; 2] = ["hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel"];

#[derive(Clone, Copy)]
enum Category {
    Kernel,
    Copy,
    Call,
    /// With its domain.
    Range(Option<&'static str>),
    /// One that Kineto does not write. It is taken for a range.
    Foreign,
    /// No table holds it.
    LeftOut,
    /// The profiler's notes on itself, or what follows from other events.
    Redundant,
}

const CATEGORIES: [(&str, Category); 21] = [
    ("cpu_op", Category::Range(Some(OPERATOR_DOMAIN))),
    ("python_function", Category::Range(Some(PYTHON_DOMAIN))),
    ("kernel", Category::Kernel),
    ("cuda_runtime", Category::Call),
    ("cuda_driver", Category::Call),
    ("user_annotation", Category::Range(None)),
    ("gpu_memcpy", Category::Copy),
    ("gpu_memset", Category::Copy),
    ("cpu_instant_event", Category::LeftOut),
    ("cuda_sync", Category::LeftOut),
    ("cuda_event", Category::LeftOut),
    ("cuda_profiler_range", Category::LeftOut),
    ("overhead", Category::LeftOut),
    ("gpu_user_annotation", Category::Redundant),
    ("external_correlation", Category::Redundant),
    ("trace", Category::Redundant),
    ("mtia_ccp_events", Category::Kernel),
    // Until 2022.
    ("operator", Category::Range(Some(OPERATOR_DOMAIN))),
    ("runtime", Category::Call),
    ("memcpy", Category::Copy),
    ("memset", Category::Copy),
];

const ENDINGS: [(&str, Category); 6] = [
    ("_runtime", Category::Call),
    ("_driver", Category::Call),
    ("_kernel", Category::Kernel),
    ("_memcpy", Category::Copy),
    ("_memset", Category::Copy),
    ("_user_annotation", Category::Redundant),
];

impl Category {
    fn of(name: &[u8]) -> Self {
        let known =
            CATEGORIES.iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name));
        // Other accelerators' plugins put their own name before these.
        let by_ending = || ENDINGS.iter().find(|(ending, _)| name.ends_with(ending.as_bytes()));
        known.or_else(by_ending).map_or(Self::Foreign, |(_, category)| *category)
    }

    fn table(self) -> &'static Table {
        match self {
            Self::Kernel => &kernels::TABLE,
            Self::Copy => &copies::TABLE,
            Self::Call => &api_calls::TABLE,
            _ => &ranges::TABLE,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Event<'a> {
    category: Category,
    pub name: Json<'a>,
    pub pid: Json<'a>,
    pub tid: Json<'a>,
    pub arguments: Json<'a>,
}

/// An event that awaits its end, with the bytes of its name and arguments.
struct Begun {
    category: Category,
    start: i64,
    name: Vec<u8>,
    arguments: Vec<u8>,
}

#[derive(Default)]
pub struct Events {
    pub trace: Trace,
    pub has_any: bool,
    /// By the bytes of their pid and tid.
    begun: BTreeMap<[Vec<u8>; 2], Vec<Begun>>,
    dialects: Dialects,
    collectives: Collectives,
    /// wavetap's own export has OpenCL's queues too, which may run out of order.
    has_dispatch_ids: bool,
    process_names: HashMap<i64, String>,
    thread_names: HashMap<(i64, i64), String>,
    /// Numbers for the threads that have only a label.
    labelled_threads: HashMap<Name, i64>,
}

fn sizes(list: Json) -> Option<[i64; 3]> {
    let mut items = list.items().map(Json::lenient_integer);
    Shape::sizes([items.next()?, items.next().unwrap_or(Some(1)), items.next().unwrap_or(Some(1))])
}

fn time(value: Json, key: &str) -> Result<i64> {
    value.nanoseconds()?.ok_or_else(|| Error::record(format!("an event has no `{key}`")))
}

impl Events {
    pub fn new(trace: Trace) -> Self {
        Self { trace, ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, fields: [Json; 8], position: u64) -> Result<()> {
        let [phase, category_name, name, pid, tid, start, duration, arguments] = fields;
        self.has_any |= !phase.is_null();
        // Arrows repeat what correlation ids say.
        if matches!(phase.unquoted(), b"s" | b"f" | b"t") {
            return Ok(());
        }
        let event =
            Event { category: Category::of(category_name.unquoted()), name, pid, tid, arguments };
        let result = match (phase.unquoted(), event.category) {
            (b"M", _) => {
                self.add_metadata(event);
                Ok(())
            }
            (b"B", _) => time(start, "ts").map(|start| self.begin(event, start)),
            (b"E", _) => time(start, "ts").and_then(|end| self.end(event, end)),
            (b"i" | b"I", _) if memory::is_named(name) => {
                let result = time(start, "ts").and_then(|time| self.add_memory(event, time));
                return self
                    .trace
                    .absorb(&allocations::TABLE, result, || format!("byte {position}"));
            }
            (_, Category::Redundant) => Ok(()),
            (_, Category::LeftOut) => return self.leave_out(category_name, ""),
            (b"X" | b"x", _) => time(start, "ts")
                .and_then(|start| Span::lasting(start, time(duration, "dur")?))
                .and_then(|span| self.add_span(event, span, RangeKind::Push)),
            // With no category, it is the start or end of the profiler's own window.
            (b"i" | b"I", Category::Foreign)
                if category_name.is_null() && event.is_profilers_own() =>
            {
                Ok(())
            }
            (b"i" | b"I", _) => time(start, "ts").and_then(|start| {
                self.add_span(event, Span { start, end: start }, RangeKind::Mark)
            }),
            (b"", _) if name.is_null() && start.is_null() => Ok(()),
            (b"", _) => Err(Error::record("an event has no `ph`")),
            _ => return self.leave_out(phase, "phase "),
        };
        self.trace.absorb(event.category.table(), result, || format!("byte {position}"))
    }

    /// Counts an event that is not JSON, of which `text` is the start.
    pub fn lose(&mut self, text: &[u8], position: u64) -> Result<()> {
        static CATEGORY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?-u)"cat"\s*:\s*"(\w+)""#).expect("a valid pattern"));
        let category =
            CATEGORY.captures(text).map_or(Category::Foreign, |found| Category::of(&found[1]));
        self.trace.absorb(category.table(), Err(Error::record("it is not valid JSON")), || {
            format!("byte {position}")
        })
    }

    fn leave_out(&mut self, kind: Json, prefix: &str) -> Result<()> {
        self.trace.leave_out(&format!("{prefix}{} events", kind.text()), 1);
        Ok(())
    }

    fn add_metadata(&mut self, event: Event) -> Option<()> {
        let (pid, name) = (event.pid.lenient_integer()?, event.arguments.get("name").string()?);
        match event.name.unquoted() {
            b"process_name" => self.process_names.insert(pid, name).map(drop),
            b"thread_name" => {
                let name = name.trim_end().into();
                self.thread_names.insert((pid, event.tid.lenient_integer()?), name).map(drop)
            }
            _ => None,
        }
    }

    fn begin(&mut self, event: Event, start: i64) {
        let begun = Begun {
            category: event.category,
            start,
            name: event.name.0.into(),
            arguments: event.arguments.0.into(),
        };
        self.begun.entry([event.pid.0.into(), event.tid.0.into()]).or_default().push(begun);
    }

    fn end(&mut self, event: Event, end: i64) -> Result<()> {
        let begun =
            self.begun.get_mut(&[event.pid.0.into(), event.tid.0.into()]).and_then(Vec::pop);
        let begun = begun.ok_or_else(|| Error::record("an event ends that never began"))?;
        let result = Span::new(begun.start, end).and_then(|span| {
            self.add_span(begun.event(event.pid, event.tid), span, RangeKind::Push)
        });
        self.trace.absorb(begun.category.table(), result, || format!("time {end} ns"))
    }

    fn add_span(&mut self, event: Event, span: Span, kind: RangeKind) -> Result<()> {
        match event.category {
            Category::Kernel | Category::Copy => self.add_work(event, span),
            Category::Call => self.add_call(event, span),
            Category::Range(domain) => self.add_range(event, span, kind, domain),
            Category::Foreign => {
                let (pid, tid) = (event.pid.lenient_integer(), event.tid.lenient_integer());
                let process =
                    pid.and_then(|pid| self.process_names.get(&pid)).map_or("", String::as_str);
                let thread = pid
                    .zip(tid)
                    .and_then(|key| self.thread_names.get(&key))
                    .map_or("", String::as_str);
                match self.dialects.add(event, span, Track { process, thread }, &mut self.trace)? {
                    true => Ok(()),
                    false => self.add_range(event, span, kind, None),
                }
            }
            Category::LeftOut | Category::Redundant => Ok(()),
        }
    }

    /// `thread` is what wavetap's exports add to an event that was moved to a lane of its own.
    fn thread(&mut self, event: Event, thread: Json) -> i64 {
        thread.lenient_integer().or_else(|| event.tid.lenient_integer()).unwrap_or_else(|| {
            let next = -1 - self.labelled_threads.len() as i64;
            *self.labelled_threads.entry(self.trace.names.add(&event.tid.text())).or_insert(next)
        })
    }

    fn process(&mut self, pid: Json) -> ProcessIndex {
        pid.lenient_integer()
            .filter(|&pid| pid > 0)
            .map_or(UNKNOWN, |pid| self.trace.process(Some(pid)))
    }

    fn add_memory(&mut self, event: Event, time: i64) -> Result<()> {
        let process = self.trace.process(event.pid.lenient_integer());
        let thread = (process, self.thread(event, Json::default()));
        memory::add(&mut self.trace, thread, time, event.name, event.arguments)
    }

    fn add_range(
        &mut self,
        event: Event,
        span: Span,
        kind: RangeKind,
        domain: Option<&str>,
    ) -> Result<()> {
        // Operators are most of a trace, and their arguments are long, so those are parsed only once.
        let is_telling = domain.is_none() || event.arguments.0.starts_with(b"{\"thread\"");
        let [thread, own_domain] =
            if is_telling { event.arguments.fields(RANGE_KEYS)? } else { Default::default() };
        let own_domain = own_domain.string();
        let range = Range {
            process: self.process(event.pid),
            tid: self.thread(event, thread),
            name: self.trace.names.add(&event.name.text()),
            domain: domain.or(own_domain.as_deref()).map(|domain| self.trace.names.add(domain)),
            kind,
            span,
        };
        self.trace.ranges.push(range);
        if domain == Some(OPERATOR_DOMAIN)
            && operators::add(&mut self.trace, &range, event.arguments)
            && range.process != UNKNOWN
        {
            self.collectives.add_call(&mut self.trace, &range, event.arguments);
        }
        Ok(())
    }

    fn add_call(&mut self, event: Event, span: Span) -> Result<()> {
        let [correlation, thread, domain, status, grid, block, shared, size] =
            event.arguments.fields(CALL_KEYS)?;
        let (name, correlation_id) = (event.name.text(), correlation.integer()?);
        let process = self.trace.process(event.pid.lenient_integer());
        if let Some(id) = correlation_id.filter(|_| !(grid.is_null() && size.is_null())) {
            let counts_threads = LAUNCHES_OF_THREADS.contains(&&*name);
            let shape = Shape {
                grid: sizes(grid).filter(|_| !counts_threads),
                global: sizes(grid).filter(|_| counts_threads),
                block: sizes(block),
                dynamic_shared_bytes: shared.lenient_integer(),
                ..Shape::default()
            };
            let launch =
                Launch { shape: self.trace.shapes.add(shape), bytes: size.lenient_integer() };
            self.trace.launches.insert((process, id), launch);
        }
        let call = Call {
            process,
            tid: self.thread(event, thread),
            domain: domain.string().as_deref().map_or_else(|| call_domain(&name), Word::named),
            name: self.trace.names.add(&name),
            span,
            correlation_id,
            status: status.lenient_integer().and_then(|status| status.try_into().ok()),
        };
        self.trace.calls.push(call);
        Ok(())
    }

    fn add_work(&mut self, event: Event, span: Span) -> Result<()> {
        let [
            device,
            stream,
            correlation,
            host_pid,
            graph,
            node,
            bytes,
            grid,
            block,
            global,
            registers,
            shared,
            dispatch_id,
            timing,
        ] = event.arguments.fields(WORK_KEYS)?;
        let place = |own: Json, track: Json| {
            own.lenient_integer().or_else(|| trailing_number(&track.text())).unwrap_or(0)
        };
        let work = Work {
            process: self.process(host_pid),
            device: place(device, event.pid),
            queue: place(stream, event.tid),
            span,
            correlation_id: correlation.integer()?,
            tid: None,
            graph: [graph, node].map(|id| id.lenient_integer().unwrap_or(0)),
        };
        if matches!(event.category, Category::Copy) {
            self.trace.copies.push(Copy {
                work,
                kind: copy_kind(&event.name.text()),
                host_memory: host_memory(&event.name.text()),
                bytes: bytes.lenient_integer(),
            });
            return Ok(());
        }
        let shape = Shape {
            grid: sizes(grid),
            block: sizes(block),
            global: sizes(global),
            registers: registers.lenient_integer(),
            shared_bytes: shared.lenient_integer(),
            ..Shape::default()
        };
        let name = event.name.text();
        self.collectives.add_kernel(&name, event.arguments, work.correlation_id);
        let kernel = Kernel {
            work,
            dispatch_id: dispatch_id.integer()?,
            name: self.trace.names.add(&name),
            mangled_name: None,
            shape: self.trace.shapes.add(shape),
            timing: timing.string().as_deref().map(Word::named),
        };
        self.has_dispatch_ids |= kernel.dispatch_id.is_some();
        self.trace.has_ordered_queues = !self.has_dispatch_ids;
        self.trace.kernels.push(kernel);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Trace> {
        for ([pid, tid], stack) in std::mem::take(&mut self.begun) {
            for begun in stack {
                let result = match begun.category {
                    Category::Kernel | Category::Copy | Category::Call => {
                        Err(Error::record("it never ends"))
                    }
                    _ => self.add_span(
                        begun.event(Json(&pid), Json(&tid)),
                        Span::open(begun.start),
                        RangeKind::Push,
                    ),
                };
                self.trace.absorb(begun.category.table(), result, || {
                    format!("time {} ns", begun.start)
                })?;
            }
        }
        let mut trace = self.trace;
        self.dialects.finish(&mut trace);
        self.collectives.finish(&mut trace);
        trace.warn_if_no_work();
        owners::settle(&mut trace);
        for process in &mut trace.processes {
            process.command = process.pid.and_then(|pid| self.process_names.remove(&pid));
        }
        let calls = trace.calls.iter().map(|call| (call.process, call.tid));
        let mut threads = HashSet::default();
        calls
            .chain(trace.ranges.iter().map(|range| (range.process, range.tid)))
            .for_each(|thread| _ = threads.insert(thread));
        let labels: HashMap<_, _> =
            self.labelled_threads.into_iter().map(|(name, tid)| (tid, name)).collect();
        for (process, tid) in threads {
            let named = trace.processes[process as usize]
                .pid
                .and_then(|pid| self.thread_names.get(&(pid, tid)));
            let name = named.map(|name| trace.names.add(name)).or(labels.get(&tid).copied());
            trace.threads.extend(name.map(|name| ((process, tid), name)));
        }
        Ok(trace)
    }
}

impl Event<'_> {
    fn is_profilers_own(self) -> bool {
        [&b"Iteration Start"[..], b"Record Window End"]
            .iter()
            .any(|name| self.name.unquoted().starts_with(name))
    }
}

impl Begun {
    fn event<'a>(&'a self, pid: Json<'a>, tid: Json<'a>) -> Event<'a> {
        Event {
            category: self.category,
            name: Json(&self.name),
            pid,
            tid,
            arguments: Json(&self.arguments),
        }
    }
}
