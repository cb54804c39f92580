//! One run of a program as its files tell it, in no vendor's terms.
//!
//! Files give their records in any order, and a kernel's ranges may come long after it. So a run is
//! gathered in memory, in records that hold no text, and is joined and written when it is whole.

mod audit;
mod fingerprint;
mod list;
mod names;
mod numbers;
mod origins;
mod pc_samples;
mod python;
mod shape;
mod write;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use wavetap_store::schema::{
    self, AllocationOperation, Allocator, Domain, HostMemory, Table, TransferKind, Word, api_calls,
    copies, kernels, ranges,
};
pub use wavetap_store::schema::{RangeKind, Timing};

pub use self::fingerprint::{Fingerprint, Seen};
use self::list::{Event, List};
pub use self::names::{Name, Names};
pub use self::pc_samples::{PcSampleKey, PcSamples};
pub use self::python::PYTHON_DOMAIN;
pub use self::shape::{Shape, ShapeId, Shapes};
use crate::{Error, Result, Skipped};

/// The tables that a file of mixed events fills.
pub static TIMELINE: [&Table; 4] =
    [&kernels::TABLE, &copies::TABLE, &api_calls::TABLE, &ranges::TABLE];

/// A position in `Trace::processes`.
pub type ProcessIndex = u32;

/// What only a call says of the work that it made, by process and correlation id.
type Launches = HashMap<(ProcessIndex, i64), Launch>;

#[derive(Default)]
pub struct Trace {
    pub paths: Vec<PathBuf>,
    pub host: Option<String>,
    /// How many ranks the files say that the job had.
    pub world_size: Option<i64>,
    /// The Unix time of the files' zero.
    pub unix_offset_ns: Option<i64>,
    pub names: Names,
    pub shapes: Shapes,
    pub processes: Vec<Process>,
    pub threads: BTreeMap<(ProcessIndex, i64), Name>,
    /// By the files' own number for each. Only those that did work are written.
    pub devices: BTreeMap<i64, Device>,
    pub kernels: List<Kernel, 2>,
    /// Positions in `kernels`, and the stream to write as the queue of each. Passes are aligned by the
    /// hardware's queues, which all of them have.
    pub streams: Vec<(u32, i64)>,
    pub copies: List<Copy, 2>,
    pub calls: List<Call, 1>,
    pub ranges: List<Range, 0>,
    /// Each is the details of the range that has the same thread, name and times.
    pub operators: List<Operator, 1>,
    pub allocations: List<Allocation, 5>,
    pub collectives: Vec<Collective>,
    pub pc_samples: PcSamples,
    pub counters: Vec<Counter>,
    /// Its queues are CUDA's or HIP's streams, which run their kernels in order.
    pub has_ordered_queues: bool,
    pub launches: Launches,
    /// How many records of each kind the files have that a recording has no table for.
    pub left_out: BTreeMap<String, u64>,
    /// Why the files lack an unknown number of the run's kernels.
    pub untraced_kernels: Option<&'static str>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// Each table that each file fills, and the records that it could not use.
    damaged: Vec<(&'static Table, PathBuf, Skipped)>,
    /// What each kernel's name was demangled from, unless the kernel says otherwise.
    mangled_of: HashMap<Name, Name>,
    process_of_pid: HashMap<Option<i64>, ProcessIndex>,
}

#[derive(Default)]
pub struct Process {
    pub pid: Option<i64>,
    pub parent_pid: Option<i64>,
    pub rank: Option<i64>,
    pub command: Option<String>,
    pub start_ns: Option<i64>,
    pub end_ns: Option<i64>,
}

/// The columns of `devices`, and the rows of `device_constants`.
#[derive(Default, Clone, PartialEq)]
pub struct Device {
    pub name: Option<String>,
    pub uuid: Option<String>,
    pub api: Option<&'static str>,
    pub architecture: Option<String>,
    pub compute_units: Option<i64>,
    pub clock_hz: Option<i64>,
    pub memory_bytes: Option<i64>,
    pub memory_bytes_per_second: Option<i64>,
    pub wave_size: Option<i64>,
    pub max_block_threads: Option<i64>,
    pub shared_bytes_per_block: Option<i64>,
    pub constants: BTreeMap<String, f64>,
}

#[derive(Default, Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Span {
    pub start: i64,
    pub end: i64,
}

impl Span {
    pub fn new(start: i64, end: i64) -> Result<Self> {
        match end.checked_sub(start) {
            Some(0..) => Ok(Self { start, end }),
            _ => Err(Error::record(format!("it starts at {start} and ends at {end}"))),
        }
    }

    pub fn lasting(start: i64, duration: i64) -> Result<Self> {
        Self::new(start, start.wrapping_add(duration))
    }

    /// Tools leave out both times, or write 0 for them, where they took none.
    pub fn if_timed(start: Option<i64>, end: Option<i64>) -> Result<(Self, Option<Word<Timing>>)> {
        match (start, end) {
            (None, None) | (Some(0), Some(0)) => {
                Ok((Self::default(), Some(Timing::Untimed.into())))
            }
            (Some(start), Some(end)) => Ok((Self::new(start, end)?, None)),
            _ => Err(Error::record("it has only one of its two times")),
        }
    }

    /// For a range whose end is not known yet.
    pub fn open(start: i64) -> Self {
        Self { start, end: i64::MAX }
    }
}

/// What kernels and copies have alike.
#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Work {
    pub process: ProcessIndex,
    pub device: i64,
    pub queue: i64,
    pub span: Span,
    pub correlation_id: Option<i64>,
    pub tid: Option<i64>,
    /// The graph and its node, or 0.
    pub graph: [i64; 2],
}

#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub work: Work,
    pub dispatch_id: Option<i64>,
    /// Demangled on writing, if it is mangled.
    pub name: Name,
    pub mangled_name: Option<Name>,
    pub shape: ShapeId,
    pub timing: Option<Word<Timing>>,
}

impl Kernel {
    pub fn has_start(&self) -> bool {
        self.timing.is_none_or(|timing| !timing.is_any(Timing::STARTLESS))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Copy {
    pub work: Work,
    pub kind: TransferKind,
    pub bytes: Option<i64>,
    pub host_memory: Option<HostMemory>,
}

#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Call {
    pub process: ProcessIndex,
    pub tid: i64,
    pub domain: Word<Domain>,
    pub name: Name,
    pub span: Span,
    pub correlation_id: Option<i64>,
    pub status: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Range {
    pub process: ProcessIndex,
    pub tid: i64,
    pub name: Name,
    pub domain: Option<Name>,
    pub kind: RangeKind,
    pub span: Span,
}

impl Event<2> for Kernel {
    fn name(&mut self) -> Option<&mut Name> {
        Some(&mut self.name)
    }

    fn own(&mut self) -> (&mut Span, [&mut Option<i64>; 2]) {
        (&mut self.work.span, [&mut self.work.correlation_id, &mut self.dispatch_id])
    }
}

impl Event<2> for Copy {
    fn own(&mut self) -> (&mut Span, [&mut Option<i64>; 2]) {
        (&mut self.work.span, [&mut self.work.correlation_id, &mut self.bytes])
    }
}

impl Event<1> for Call {
    fn name(&mut self) -> Option<&mut Name> {
        Some(&mut self.name)
    }

    fn own(&mut self) -> (&mut Span, [&mut Option<i64>; 1]) {
        (&mut self.span, [&mut self.correlation_id])
    }
}

impl Event<0> for Range {
    fn name(&mut self) -> Option<&mut Name> {
        Some(&mut self.name)
    }

    fn own(&mut self) -> (&mut Span, [&mut Option<i64>; 0]) {
        (&mut self.span, [])
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operator {
    pub tid: i64,
    pub name: Name,
    pub span: Span,
    pub sequence: Option<i64>,
    /// The columns `shapes`, `types` and `scalars`.
    pub inputs: [Option<Name>; 3],
}

impl Event<1> for Operator {
    fn name(&mut self) -> Option<&mut Name> {
        Some(&mut self.name)
    }

    fn own(&mut self) -> (&mut Span, [&mut Option<i64>; 1]) {
        (&mut self.span, [&mut self.sequence])
    }
}

#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Allocation {
    pub process: ProcessIndex,
    pub device: Option<i64>,
    pub tid: Option<i64>,
    pub correlation_id: Option<i64>,
    pub operation: Word<AllocationOperation>,
    pub allocator: Option<Allocator>,
    pub address: Option<i64>,
    pub bytes: Option<i64>,
    pub allocated_bytes: Option<i64>,
    pub reserved_bytes: Option<i64>,
    pub span: Span,
}

impl Event<5> for Allocation {
    fn own(&mut self) -> (&mut Span, [&mut Option<i64>; 5]) {
        let Self { span, correlation_id, address, bytes, allocated_bytes, reserved_bytes, .. } =
            self;
        (span, [correlation_id, address, bytes, allocated_bytes, reserved_bytes])
    }
}

pub struct Collective {
    pub process: ProcessIndex,
    pub tid: i64,
    pub span: Span,
    pub correlation_id: Option<i64>,
    pub operation: Word<schema::Collective>,
    pub bytes: Option<i64>,
    pub element_type: Option<Name>,
    pub group_id: Option<Name>,
    pub group_size: Option<i64>,
    pub rank_in_group: Option<i64>,
    pub peer: Option<i64>,
}

pub struct Counter {
    /// A position in `Trace::kernels`.
    pub kernel: u32,
    pub name: Name,
    /// Not a number if the file gives none.
    pub value: f64,
}

#[derive(Default, Clone, Copy)]
pub struct Launch {
    pub shape: ShapeId,
    pub bytes: Option<i64>,
}

impl Trace {
    pub fn new(paths: &[impl AsRef<Path>]) -> Self {
        Self { paths: paths.iter().map(|path| path.as_ref().into()).collect(), ..Self::default() }
    }

    /// The process with this pid, which is added if it is new.
    pub fn process(&mut self, pid: Option<i64>) -> ProcessIndex {
        *self.process_of_pid.entry(pid).or_insert_with(|| {
            self.processes.push(Process { pid, ..Process::default() });
            self.processes.len() as ProcessIndex - 1
        })
    }

    /// What `process` would return, without adding it.
    pub fn index_of(&self, pid: Option<i64>) -> ProcessIndex {
        self.process_of_pid.get(&pid).copied().unwrap_or(self.processes.len() as ProcessIndex)
    }

    /// Returns its position, for its counters.
    pub fn add_kernel(&mut self, kernel: Kernel) -> u32 {
        self.kernels.push(kernel);
        self.kernels.len() as u32 - 1
    }

    pub fn add_counter(&mut self, kernel: u32, name: Name, value: Option<f64>) {
        self.counters.push(Counter { kernel, name, value: value.unwrap_or(f64::NAN) });
    }

    /// For a format that other programs write too, whose device work may have gone unrecognised.
    pub fn warn_if_no_work(&mut self) {
        if self.kernels.is_empty()
            && self.copies.is_empty()
            && !(self.ranges.is_empty() && self.calls.is_empty())
        {
            self.warnings.push("no kernel or copy was recognised in it. If it has any device work, that was imported as ranges.".into());
        }
    }

    pub fn leave_out(&mut self, kind: &str, count: u64) {
        match self.left_out.get_mut(kind) {
            Some(total) => *total += count,
            None if count > 0 => drop(self.left_out.insert(kind.into(), count)),
            None => {}
        }
    }

    /// Notes that a file filled `table`, but for these damaged records.
    pub fn lose(&mut self, table: &'static Table, path: &Path, skipped: Skipped) {
        self.damaged.push((table, path.into(), skipped));
    }

    /// Has `absorb` count for this file.
    pub fn begin_file(&mut self, path: &Path, tables: &[&'static Table]) {
        tables.iter().for_each(|table| self.lose(table, path, Skipped::default()));
    }

    /// Counts a damaged record of the file that was begun last, and passes any other error on.
    #[inline]
    pub fn absorb(
        &mut self,
        table: &'static Table,
        result: Result<()>,
        place: impl FnOnce() -> String,
    ) -> Result<()> {
        if result.is_ok() {
            return result;
        }
        let known = self.damaged.iter().rposition(|(known, ..)| known.name == table.name);
        let position = known.unwrap_or(self.damaged.len());
        if known.is_none() {
            self.damaged.push((table, self.paths[0].clone(), Skipped::default()));
        }
        self.damaged[position].2.absorb(result, place)
    }

    /// Takes its id from each kernel whose process has had that one before. Returns how many.
    pub fn forget_repeated_ids(&mut self) -> usize {
        // Ids mostly rise, which shows without a set of them that none repeats.
        let ids = self
            .kernels
            .iter()
            .filter_map(|kernel| Some((kernel.work.process, kernel.dispatch_id?)));
        if ids.is_sorted_by(|earlier, later| earlier < later) {
            return 0;
        }
        let (mut seen, mut repeats) = (HashSet::default(), 0);
        self.kernels.update_all(|kernel| {
            let repeat = kernel.dispatch_id.take_if(|id| !seen.insert((kernel.work.process, *id)));
            repeats += usize::from(repeat.is_some());
        });
        repeats
    }
}
