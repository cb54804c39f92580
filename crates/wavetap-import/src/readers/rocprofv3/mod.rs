//! rocprofv3's three formats, which hold the same records.

mod agents;
pub mod csv;
pub mod json;
mod markers;
mod pc_samples;
pub mod rocpd;

use foldhash::HashMap;
use wavetap_counters::plan::amd;
use wavetap_store::schema::{Domain, TransferKind, Word};

use self::agents::Agents;
use crate::readers::copy_kind;
use crate::trace::{Call, Copy, Kernel, Name, ProcessIndex, Range, RangeKind, Span, Trace, Work};
use crate::{Error, Result};

/// How the kinds of rocprofiler-sdk begin, and the domain of each.
const DOMAINS: [(&str, Domain); 2] = [("HIP_", Domain::Hip), ("HSA_", Domain::Hsa)];
const MARKER: &str = "MARKER_";
/// These are ROCTx's calls, not ranges.
const MARKER_CALLS: [&str; 2] = ["MARKER_CONTROL_API", "MARKER_NAME_API"];

#[derive(Default)]
struct Run {
    trace: Trace,
    agents: Agents,
    /// Positions in `trace.kernels`, by process and dispatch id.
    dispatches: HashMap<(ProcessIndex, i64), u32>,
    /// The names of a counter's channels, by its own and their number.
    channels: HashMap<(Name, usize), Vec<Name>>,
}

/// A record of a call or of a marker.
struct HostEvent<'a> {
    process: ProcessIndex,
    tid: i64,
    /// Such as `HIP_RUNTIME_API`.
    kind: &'a str,
    function: &'a str,
    /// A marker's text.
    message: Option<&'a str>,
    span: Span,
    correlation_id: Option<i64>,
}

impl Run {
    fn new(trace: Trace) -> Self {
        Self { trace, ..Self::default() }
    }

    /// Returns its position. A dispatch that was both counted and traced has two records, which
    /// become one kernel.
    fn add_dispatch(&mut self, kernel: Kernel, stream: Option<i64>) -> Result<u32> {
        let key = kernel.dispatch_id.map(|id| (kernel.work.process, id));
        if let Some(&position) = key.and_then(|key| self.dispatches.get(&key)) {
            let mut known = self.trace.kernels.get(position as usize);
            if known.name != kernel.name {
                return Err(Error::record("its dispatch id is another kernel's"));
            }
            let shapes = &mut self.trace.shapes;
            known.shape = shapes.add(shapes[kernel.shape].or(shapes[known.shape]));
            if kernel.work.span != Span::default() {
                (known.work.span, known.timing) = (kernel.work.span, kernel.timing);
            }
            self.trace.kernels.update(position as usize, |kernel| *kernel = known);
            self.trace.streams.extend(stream.map(|stream| (position, stream)));
            return Ok(position);
        }
        let position = self.trace.add_kernel(kernel);
        self.trace.streams.extend(stream.map(|stream| (position, stream)));
        Ok(position)
    }

    /// Like `add_dispatch`, for a record that has counters. Such records must come first.
    fn add_counted(&mut self, kernel: Kernel) -> Result<u32> {
        let position = self.add_dispatch(kernel, None)?;
        self.dispatches.extend(kernel.dispatch_id.map(|id| ((kernel.work.process, id), position)));
        Ok(position)
    }

    /// A counter has a value for each instance of its hardware. rocprofv3's CSV gives their sum, and so
    /// does this. L2's channels are also kept apart, numbered as they come: die by die, in order.
    fn add_instances(&mut self, kernel: u32, mut values: Vec<(Name, Option<f64>)>) {
        values.sort_by_key(|(name, _)| *name);
        for instances in values.chunk_by(|a, b| a.0 == b.0) {
            let (name, sum) = (instances[0].0, instances.iter().map(|(_, value)| *value).sum());
            self.trace.add_counter(kernel, name, sum);
            if instances.len() == 1 {
                continue;
            }
            let names = &mut self.trace.names;
            let channels = self.channels.entry((name, instances.len())).or_insert_with(|| {
                let counter = names[name].to_owned();
                let has_channels = amd::Name::parse(&counter).is_some_and(|it| it.has_channels());
                let channels = (0..instances.len()).filter(|_| has_channels);
                channels.map(|channel| names.add(&format!("{counter}[{channel}]"))).collect()
            });
            for (channel, (_, value)) in channels.iter().zip(instances) {
                self.trace.add_counter(kernel, *channel, *value);
            }
        }
    }

    /// It is shown on the GPU that it is from, or else on the one that it is to.
    fn add_copy(
        &mut self,
        direction: &str,
        [from, to]: [Option<i64>; 2],
        work: Work,
        bytes: Option<i64>,
    ) {
        let kind = match copy_kind(direction) {
            TransferKind::DeviceToDevice if from.zip(to).is_some_and(|(from, to)| from != to) => {
                TransferKind::PeerToPeer
            }
            kind => kind,
        };
        let device = if kind == TransferKind::HostToDevice { to } else { from.or(to) };
        self.trace.copies.push(Copy {
            host_memory: None,
            work: Work { device: device.unwrap_or(0), ..work },
            kind,
            bytes,
        });
    }

    fn add_host_event(&mut self, event: HostEvent) {
        let HostEvent { process, tid, function, span, correlation_id, .. } = event;
        let (kind, names) = (event.kind.trim().to_ascii_uppercase(), &mut self.trace.names);
        if kind.starts_with(MARKER)
            && !MARKER_CALLS.contains(&&*kind)
            && function != "roctxGetThreadId"
        {
            let kind = match function {
                "roctxRangeStartA" | "roctxProcessRangeA" => RangeKind::Start,
                _ if function == "roctxMarkA" || span.start == span.end => RangeKind::Mark,
                _ => RangeKind::Push,
            };
            let name = names.add(event.message.unwrap_or(function));
            return self.trace.ranges.push(Range { process, tid, name, domain: None, kind, span });
        }
        let domain = match DOMAINS.iter().find(|(start, _)| kind.starts_with(start)) {
            Some((_, domain)) => Word::Known(*domain),
            None if kind.starts_with(MARKER) => Word::Other("roctx"),
            None => {
                Word::named(&kind.split("_API").next().unwrap_or_default().to_ascii_lowercase())
            }
        };
        let name = names.add(function);
        self.trace.calls.push(Call {
            process,
            tid,
            domain,
            name,
            span,
            correlation_id,
            status: None,
        });
    }

    fn finish(mut self) -> Trace {
        // Where streams were not followed they are all 0, and the hardware's queues say more.
        if self.trace.streams.iter().all(|&(_, stream)| stream == 0) {
            self.trace.streams.clear();
        }
        self.trace.devices = self.agents.into_devices();
        self.trace
    }
}
