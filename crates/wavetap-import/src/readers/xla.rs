//! The events of XLA's profiler, which JAX and TensorFlow write as XPlane and as Chrome's JSON.

use wavetap_store::schema::{HostMemory, TransferKind};

use super::{call_domain, copy_kind, trailing_number};
use crate::trace::{Call, Copy, Kernel, Range, RangeKind, Shape, Span, Trace, Work};

/// The host's side of a launch is named after its kernel, and not after the function.
const LAUNCH: &str = "(kernel launch)";
/// The stats that only kernels and copies have, and not the events that XLA derives from them.
const WORK_DETAILS: [&str; 3] = ["kernel_details", "memcpy_details", "memset_details"];

/// An event, with a way to look up what XLA calls its stats, in lower case.
pub struct Event<'a> {
    pub name: &'a str,
    pub span: Span,
    pub stat: &'a dyn Fn(&str) -> Option<String>,
}

/// The device that a plane of this name is of, such as `/job:worker/device:GPU:1`.
pub fn device_of(plane: &str) -> Option<i64> {
    let (_, device) = plane.split_once("/device:")?;
    let (kind, rest) = device.split_once(':')?;
    rest.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
        .filter(|_| ["GPU", "TPU", "XPU"].contains(&kind))
}

/// The stream that a device's line is of. `None` for the lines that XLA derives from those.
fn stream_of(plane: &str, line: &str) -> Option<i64> {
    // TensorFlow 1 has a plane for each stream, and a TPU shows nothing finer than its operations.
    let named =
        line.strip_prefix("Stream #").or(plane.split_once("/stream:").map(|(_, stream)| stream));
    match named {
        Some(stream) => stream.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok(),
        None => (plane.contains("TPU") && line == "XLA Ops").then_some(0),
    }
}

/// The value after `key:` in text such as `regs:16 grid:8,1,1`.
fn detail<'a>(details: &'a str, key: &str) -> Option<&'a str> {
    details.split_whitespace().find_map(|pair| pair.strip_prefix(key)?.strip_prefix(':'))
}

impl Event<'_> {
    fn number(&self, stat: &str) -> Option<i64> {
        trailing_number(&(self.stat)(stat)?)
    }

    /// `line_id` stands for the stream, if the event is plainly work and its line has an unknown name.
    pub fn add_on_device(
        &self,
        trace: &mut Trace,
        device: i64,
        [plane, line]: [&str; 2],
        line_id: i64,
    ) {
        let is_work = || WORK_DETAILS.iter().any(|details| (self.stat)(details).is_some());
        let Some(queue) = stream_of(plane, line).or_else(|| is_work().then_some(line_id)) else {
            return;
        };
        let work = Work {
            process: trace.process(None),
            device,
            queue,
            span: self.span,
            correlation_id: self.number("correlation_id"),
            tid: None,
            graph: ["cuda_graph_id", "cuda_graph_node_id"].map(|id| self.number(id).unwrap_or(0)),
        };
        let number = |details: &str, key| detail(details, key)?.parse().ok();
        let lower = self.name.to_ascii_lowercase();
        let kernel_details = (self.stat)("kernel_details");
        if kernel_details.is_none() && (lower.starts_with("memcpy") || lower.starts_with("memset"))
        {
            let details = (self.stat)("memcpy_details")
                .or_else(|| (self.stat)("memset_details"))
                .unwrap_or_default();
            let kind = copy_kind(self.name);
            let host = detail(
                &details,
                if kind == TransferKind::HostToDevice { "kind_src" } else { "kind_dst" },
            );
            let host_memory = [
                ("pageable", HostMemory::Pageable),
                ("pinned", HostMemory::Pinned),
                ("managed", HostMemory::Managed),
            ];
            let host_memory = host_memory
                .into_iter()
                .find(|(word, _)| host == Some(word))
                .map(|(_, memory)| memory);
            let bytes = number(&details, "size").or(number(&details, "num_bytes"));
            return trace.copies.push(Copy { work, kind, bytes, host_memory });
        }
        let details = kernel_details.unwrap_or_default();
        let sizes = |key| {
            let mut sizes = detail(&details, key)?.split(',').map(|size| size.parse().ok());
            Shape::sizes([sizes.next()?, sizes.next()?, sizes.next()?])
        };
        let shape = Shape {
            grid: sizes("grid"),
            block: sizes("block"),
            registers: number(&details, "regs").filter(|&count| count > 0),
            shared_bytes: number(&details, "static_shared"),
            dynamic_shared_bytes: number(&details, "dynamic_shared"),
            ..Shape::default()
        };
        let (name, shape) = (trace.names.add(self.name), trace.shapes.add(shape));
        trace.kernels.push(Kernel { work, name, shape, ..Kernel::default() });
    }

    pub fn add_on_host(&self, trace: &mut Trace, tid: i64) {
        let (process, span) = (trace.process(None), self.span);
        let Some(id) = self.number("correlation_id") else {
            let kind = if span.end > span.start { RangeKind::Push } else { RangeKind::Mark };
            let name = trace.names.add(self.name);
            return trace.ranges.push(Range { process, tid, name, domain: None, kind, span });
        };
        let word = self.name.split(' ').next().unwrap_or_default();
        let is_function = ["cuda", "cu", "hip"].iter().any(|api| {
            word.strip_prefix(api).is_some_and(|rest| rest.starts_with(char::is_uppercase))
        });
        let name = if is_function || word.starts_with("Mem") { word } else { LAUNCH };
        let (domain, name) = (call_domain(name), trace.names.add(name));
        trace.calls.push(Call {
            process,
            tid,
            domain,
            name,
            span,
            correlation_id: Some(id),
            status: None,
        });
    }
}
