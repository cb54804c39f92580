//! A stretch of one process's life in memory, with each kernel and copy joined to the call that
//! launched it. Steps, helper threads and the causes of idle time are all read from this.

mod graphs;
mod layout;
mod order;
mod reader;
mod sources;

use std::ops::Range;

pub use reader::Reader;
pub use sources::Sources;
use wavetap_store::Span;
use wavetap_store::schema::{HostMemory, TransferKind};

use crate::ByName;

#[derive(Clone, Copy)]
pub struct Transfer {
    pub kind: Option<TransferKind>,
    pub bytes: u64,
    pub host_memory: Option<HostMemory>,
}

impl Transfer {
    pub fn reaches_host(&self) -> bool {
        matches!(self.kind, Some(TransferKind::HostToDevice | TransferKind::DeviceToHost))
    }
}

/// A kernel or a copy.
#[derive(Clone, Copy)]
pub struct Work {
    /// A copy's is its kind.
    pub name: u32,
    /// `None` for a kernel.
    pub transfer: Option<Transfer>,
    /// For untimed work in a light recording, these two are a guess that serves only the analysis.
    pub start: i64,
    pub end: i64,
    /// Measured, or else estimated.
    length_ns: u64,
    is_timed: bool,
    /// When its call began or, if that was not recorded, when it started.
    pub launched: i64,
    /// Its place among the calls.
    pub call: Option<u32>,
    pub correlation: Option<i64>,
    pub device: i64,
    pub queue: i64,
    pub stack: Option<i64>,
}

impl Work {
    pub fn is_kernel(&self) -> bool {
        self.transfer.is_none()
    }

    pub fn is_copy(&self, kind: TransferKind) -> bool {
        self.transfer.is_some_and(|transfer| transfer.kind == Some(kind))
    }

    pub fn ns(&self) -> u64 {
        self.length_ns
    }
}

#[derive(Clone, Copy)]
pub struct Call {
    pub name: u32,
    pub thread: i64,
    pub start: i64,
    pub end: i64,
    pub correlation: Option<i64>,
    /// By its name, it waits for the device.
    pub synchronizes: bool,
}

/// A range or a mark.
#[derive(Clone, Copy)]
pub struct Marker {
    /// Without the details that PyTorch appends.
    pub name: u32,
    pub domain: Option<u32>,
    pub thread: i64,
    pub start: i64,
    /// `i64::MAX` if it never ended.
    pub end: i64,
    pub id: i64,
    /// It was pushed and popped, and so belongs to its thread.
    pub is_nested: bool,
}

pub struct Timeline {
    pub process: i64,
    /// Of everything in it.
    pub names: ByName<()>,
    /// In the order of their launches.
    pub works: Vec<Work>,
    /// Those that launch, wait or take long, in the order of their starts.
    pub calls: Vec<Call>,
    /// In the order of their starts, outermost first.
    pub markers: Vec<Marker>,
    /// When managed memory was faulting or moving. Merged.
    pub migrations: Vec<Span>,
    /// In a light recording, the time of whole graph launches that no work accounts for.
    pub unfilled_graphs_ns: u64,
    /// The process has later work than this.
    pub is_cut: bool,
}

impl Timeline {
    pub fn name(&self, name: u32) -> &str {
        self.names.name(name)
    }

    pub fn call_of(&self, work: &Work) -> Option<&Call> {
        work.call.map(|call| &self.calls[call as usize])
    }

    /// The place of the first work that was launched at or after `time`.
    pub fn first_launched_from(&self, time: i64) -> usize {
        self.works.partition_point(|work| work.launched < time)
    }

    /// The works of each call, in order. A graph's launch has several.
    pub fn launches(&self) -> impl Iterator<Item = Range<usize>> {
        let together =
            |a: &Work, b: &Work| a.correlation.is_some() && a.correlation == b.correlation;
        self.works.chunk_by(together).scan(0, |next, works| {
            *next += works.len();
            Some(*next - works.len()..*next)
        })
    }
}

/// Whether a function of CUDA, HIP, HSA or OpenCL is one that waits for the device.
fn synchronizes(call: &str) -> bool {
    call.contains("Synchronize")
        || call.starts_with("hsa_signal_wait")
        || ["clFinish", "clWaitForEvents"].contains(&call)
}
