//! Other tools' ways of putting device work in Chrome's format. Their events have none of Kineto's categories.

use super::events::Event;
use crate::Result;
use crate::json::Json;
use crate::readers::owners::UNKNOWN;
use crate::readers::rocprof_events::{self, Section};
use crate::readers::rpd::Operation;
use crate::readers::{call_domain, copy_kind, trailing_number, xla};
use crate::trace::{Call, Copy, Kernel, Shape, Span, Trace, Work};

const ROCPROF_KEYS: [&str; 11] = [
    "BeginNs",
    "EndNs",
    "KernelName",
    "pid",
    "tid",
    "dev-id",
    "gpu-id",
    "queue-id",
    "Index",
    "grd",
    "wgr",
];
const XLA_KEYS: [&str; 6] = [
    "correlation_id",
    "kernel_details",
    "memcpy_details",
    "memset_details",
    "cuda_graph_id",
    "cuda_graph_node_id",
];
/// What Ascend's profiler works out from its device's own track.
const ASCEND_DERIVED: [&str; 3] = ["Overlap Analysis", "Communication", "HCCL"];

/// The names of an event's process and thread, which these tools write before their events.
#[derive(Clone, Copy)]
pub struct Track<'a> {
    pub process: &'a str,
    pub thread: &'a str,
}

#[derive(Default)]
pub struct Dialects {
    is_rocprofs: bool,
    /// rocprof's dispatches, which repeat HIP's operations if it has those too.
    dispatches: Vec<Kernel>,
}

impl Dialects {
    /// Returns false for an event that is only a range.
    pub fn add(
        &mut self,
        event: Event,
        span: Span,
        track: Track,
        trace: &mut Trace,
    ) -> Result<bool> {
        let device = xla::device_of(track.process);
        if device.is_some() || track.process.starts_with("/host:") {
            self.add_xlas(event, span, track, device, trace)?;
        } else if memchr::memmem::find(event.arguments.0, b"\"BeginNs\"").is_some() {
            self.add_rocprofs(event, track, trace)?;
        } else if track.process == "Ascend Hardware" {
            add_ascends(event, span, trace)?;
        } else if !ASCEND_DERIVED.contains(&track.process) {
            return add_rpds(event, span, track, trace);
        }
        Ok(true)
    }

    fn add_xlas(
        &mut self,
        event: Event,
        span: Span,
        track: Track,
        device: Option<i64>,
        trace: &mut Trace,
    ) -> Result<()> {
        let (stats, name) = (event.arguments.fields(XLA_KEYS)?, event.name.text());
        let stat = |wanted: &str| stats[XLA_KEYS.iter().position(|key| *key == wanted)?].string();
        let own = xla::Event { name: &name, span, stat: &stat };
        let tid = event.tid.lenient_integer().unwrap_or(0);
        match device {
            Some(device) => own.add_on_device(trace, device, [track.process, track.thread], tid),
            None => {
                let process = trace.process(None);
                if !track.thread.is_empty() {
                    trace
                        .threads
                        .entry((process, tid))
                        .or_insert_with(|| trace.names.add(track.thread));
                }
                own.add_on_host(trace, tid);
            }
        }
        Ok(())
    }

    /// Its arguments have the times to the nanosecond, and the true process and thread.
    fn add_rocprofs(&mut self, event: Event, track: Track, trace: &mut Trace) -> Result<()> {
        self.is_rocprofs = true;
        let [start, end, kernel, numbers @ ..] = event.arguments.fields(ROCPROF_KEYS)?;
        let [pid, tid, device, gpu, queue, index, threads, block] =
            numbers.map(Json::lenient_integer);
        let (span, timing) = Span::if_timed(start.integer()?, end.integer()?)?;
        if let Some(name) = kernel.string() {
            let [global, block] =
                [threads, block].map(|size| Shape::sizes([size, Some(1), Some(1)]));
            let (device, queue) = (gpu.unwrap_or(0), queue.unwrap_or(0));
            let work =
                Work { process: trace.process(pid), device, queue, span, tid, ..Work::default() };
            let (name, shape) = (
                trace.names.add(&name),
                trace.shapes.add(Shape { global, block, ..Shape::default() }),
            );
            self.dispatches.push(Kernel {
                work,
                name,
                shape,
                timing,
                dispatch_id: index,
                mangled_name: None,
            });
            return Ok(());
        }
        let section = match track.process {
            "COPY" => Section::Copies,
            label if label.starts_with("Markers") => Section::Markers,
            _ if device.is_some() => Section::Operations,
            _ => Section::Calls,
        };
        rocprof_events::Event { name: &event.name.text(), span, pid, tid, device, queue, index }
            .add(section, trace);
        Ok(())
    }

    pub fn finish(self, trace: &mut Trace) {
        if self.is_rocprofs {
            rocprof_events::doubt_indexes(trace);
        }
        if trace.kernels.is_empty() {
            self.dispatches.into_iter().for_each(|kernel| trace.kernels.push(kernel));
        }
    }
}

fn add_work(name: &str, is_copy: bool, work: Work, trace: &mut Trace) {
    if is_copy {
        trace.copies.push(Copy { work, kind: copy_kind(name), bytes: None, host_memory: None });
    } else {
        let name = trace.names.add(name);
        trace.kernels.push(Kernel { work, name, ..Kernel::default() });
    }
}

fn add_ascends(event: Event, span: Span, trace: &mut Trace) -> Result<()> {
    let [task] = event.arguments.fields(["Task Type"])?.map(Json::text);
    let work = Work {
        process: UNKNOWN,
        queue: event.tid.lenient_integer().unwrap_or(0),
        span,
        ..Work::default()
    };
    if task.contains("AI_") || task.contains("MIX_") || task.contains("MEM") || task.contains("DMA")
    {
        add_work(&event.name.text(), task.contains("MEM") || task.contains("DMA"), work, trace);
    } else {
        trace.leave_out(&format!("{task} tasks"), 1);
    }
    Ok(())
}

/// As `rpd2tracing.py` writes them.
fn add_rpds(event: Event, span: Span, track: Track, trace: &mut Trace) -> Result<bool> {
    let device = track.process.strip_prefix("GPU").and_then(|number| number.parse().ok());
    if device.is_none() && !track.thread.starts_with("Hip ") {
        return Ok(false);
    }
    let (name, [kind, kernels]) = (event.name.text(), event.arguments.fields(["desc", "kernels"])?);
    let Some(device) = device else {
        // A marker's description is its name.
        if kind.text() == name || !(name.starts_with("hip") || name.starts_with("cu")) {
            return Ok(false);
        }
        let (process, tid) = (
            trace.process(event.pid.lenient_integer()),
            trailing_number(track.thread).unwrap_or(0),
        );
        let (domain, name) = (call_domain(&name), trace.names.add(&name));
        trace.calls.push(Call {
            process,
            tid,
            domain,
            name,
            span,
            correlation_id: None,
            status: None,
        });
        return Ok(true);
    };
    // It also draws graphs and markers over the work that they hold.
    let is_derived = !kernels.is_null() || kind.text().starts_with(crate::readers::rpd::MARKER);
    if kind.is_null() && !is_derived {
        return Ok(false);
    }
    if let Some(queue) = event.tid.lenient_integer().filter(|_| !is_derived) {
        let work = Work { process: UNKNOWN, device, queue, span, ..Work::default() };
        match Operation::of(&kind.text()) {
            Operation::Barrier => trace.leave_out("barriers", 1),
            operation => add_work(&name, matches!(operation, Operation::Copy), work, trace),
        }
    }
    Ok(true)
}
