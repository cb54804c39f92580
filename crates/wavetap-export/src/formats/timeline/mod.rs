//! Lays events out on tracks, for the formats that timeline viewers read.

mod chrome;
mod lanes;
mod launches;
mod numbers;
mod perfetto;
mod perfetto_fields;
mod protobuf;

use std::io;

pub use chrome::Chrome;
use foldhash::HashMap;
use lanes::Lanes;
pub use lanes::Nest;
use launches::{Launch, Launches};
pub use perfetto::Perfetto;
use wavetap_store::schema::{RangeKind, Timing};

use super::Setup;
use super::roster::Roster;
use super::stream::Stream;
use crate::entries::{Batch, Call, Counter, Entry, Kernel, MemoryCopy, Range, Work};
use crate::field::Text;
use crate::{Kind, Result, Writer};

/// False for a column that no canvas is given, which spares decoding and sorting it.
pub fn draws(kind: Kind, column: &str) -> bool {
    let unused: &[&str] = match kind {
        Kind::Kernel => &[
            "mangled_name",
            "dynamic_shared_bytes",
            "tid",
            "range_id",
            "stack_id",
            "python_stack_id",
        ],
        Kind::MemoryCopy => &["tid", "range_id", "stack_id", "python_stack_id"],
        Kind::Call => &["python_stack_id"],
        Kind::Range => &["depth", "range_id"],
        _ => &[],
    };
    !unused.contains(&column)
}

/// What a group of lanes belongs to, within a process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Thread(i64),
    Queue { device: i64, queue: i64 },
}

pub struct Slice<'a> {
    entry: Entry<'a>,
    name: Text<'a>,
    track: u32,
    start: i64,
    /// `None` if it never ended.
    end: Option<i64>,
    arrow: Option<Arrow>,
}

/// From a call.
#[derive(Clone, Copy)]
pub struct Arrow {
    track: u32,
    start: i64,
    /// The call's, if this is the first arrow from it.
    correlation_id: Option<i64>,
}

/// A format's own part. Tracks of both sorts are numbered together, from 0, as they are added.
pub trait Canvas {
    fn stream(&mut self) -> &mut Stream;
    fn describe(&mut self, batch: &Batch, roster: &mut Roster);
    /// A thread's lane 0 is the thread itself.
    fn add_track(&mut self, roster: &mut Roster, process: i64, owner: Owner, lane: u32);
    /// With no process, for values of the whole device.
    fn add_graph(&mut self, roster: &mut Roster, process: Option<i64>, device: i64, name: &str);
    fn slice(&mut self, slice: &Slice);
    fn point(&mut self, graph: u32, time: i64, value: f64);
    fn finish(self) -> io::Result<()>;
}

#[derive(Default)]
struct Group {
    nest: Nest,
    lanes: Lanes,
    /// Each lane's.
    tracks: Vec<Option<u32>>,
}

#[derive(Clone, Copy)]
struct Dispatch {
    id: (i64, i64),
    device: i64,
    start: i64,
}

/// The pass and track of each graph that has a name.
type Graphs = HashMap<String, Vec<(i64, u32)>>;

pub struct Drawing<'a, C> {
    canvas: C,
    setup: &'a Setup<'a>,
    roster: Option<Roster>,
    tracks: u32,
    groups: HashMap<(i64, Owner), Group>,
    graphs: HashMap<(Option<i64>, i64), Graphs>,
    launches: Launches,
    last_kernel: Option<Dispatch>,
}

impl<'a, C: Canvas> Drawing<'a, C> {
    pub fn new(canvas: C, setup: &'a Setup) -> Self {
        let (roster, tracks, groups, graphs, launches, last_kernel) = Default::default();
        Self { canvas, setup, roster, tracks, groups, graphs, launches, last_kernel }
    }

    #[inline]
    fn checked_end(&self, start: i64, end: i64) -> i64 {
        if end < start {
            self.setup.omit("events that end before they start are given no length");
        }
        end.max(start)
    }

    /// The track for a slice. One that `may_nest` goes on its thread's own if it fits there.
    #[inline]
    fn place(&mut self, process: i64, owner: Owner, start: i64, end: i64, may_nest: bool) -> u32 {
        let group = self.groups.entry((process, owner)).or_default();
        let lane = match owner {
            Owner::Thread(_) if may_nest && group.nest.admit(start, end) => 0,
            Owner::Thread(_) => 1 + group.lanes.take(start, end),
            // Viewers nest whatever else starts at the instant of a slice of no length.
            Owner::Queue { .. } => group.lanes.take(start, end.max(start.saturating_add(1))),
        };
        if group.tracks.len() <= lane as usize {
            group.tracks.resize(lane as usize + 1, None);
        }
        *group.tracks[lane as usize].get_or_insert_with(|| {
            self.canvas.add_track(self.roster.get_or_insert_default(), process, owner, lane);
            self.tracks += 1;
            self.tracks - 1
        })
    }

    fn call(&mut self, call: &Call) {
        let (start, end) = (call.start_ns, self.checked_end(call.start_ns, call.end_ns));
        let track = self.place(call.process, Owner::Thread(call.tid), start, end, true);
        if let Some(id) = call.correlation_id.get() {
            let launch = match end > start {
                true => Launch::Call { track, start, has_arrow: false },
                false => Launch::Unusable,
            };
            if let Launch::Late(count) =
                std::mem::replace(self.launches.entry(call.process, id), launch)
            {
                self.setup
                    .omit_many("work that starts before its launch has no arrow", count.into());
            }
        }
        let (entry, name) = (Entry::Call(call), call.name);
        self.canvas.slice(&Slice { entry, name, track, start, end: Some(end), arrow: None });
    }

    fn range(&mut self, range: &Range) {
        let start = range.start_ns;
        let end = range.end_ns.get().map(|end| self.checked_end(start, end));
        let (owner, may_nest) = (Owner::Thread(range.tid), range.kind.as_str() != "start");
        let track = self.place(range.process, owner, start, end.unwrap_or(i64::MAX), may_nest);
        let (entry, name) = (Entry::Range(range), range.name);
        self.canvas.slice(&Slice { entry, name, track, start, end, arrow: None });
    }

    #[inline]
    fn work(&mut self, entry: Entry, name: Text, work: Work) {
        let Work { process, device, queue, correlation_id, start_ns: start, end_ns: end } = work;
        let end = self.checked_end(start, end);
        let track = self.place(process, Owner::Queue { device, queue }, start, end, false);
        let arrow = correlation_id.and_then(|id| self.arrow(process, id));
        self.canvas.slice(&Slice { entry, name, track, start, end: Some(end), arrow });
    }

    #[inline]
    fn arrow(&mut self, process: i64, id: i64) -> Option<Arrow> {
        match self.launches.entry(process, id) {
            Launch::Call { track, start, has_arrow } => {
                let correlation_id = (!std::mem::replace(has_arrow, true)).then_some(id);
                return Some(Arrow { track: *track, start: *start, correlation_id });
            }
            Launch::Unusable => self.setup.omit("work whose launch has no length has no arrow"),
            Launch::Late(count) => *count = count.saturating_add(1),
            unknown @ Launch::Unknown => *unknown = Launch::Late(1),
        }
        if self.launches.may_have_forgotten(process, id) {
            self.setup.omit("work that ran very many calls after its launch may have no arrow");
        }
        None
    }

    fn counter(&mut self, counter: &Counter) {
        let Counter { process, dispatch_id, name, value, pass, .. } = *counter;
        match self.last_kernel.filter(|kernel| kernel.id == (process, dispatch_id)) {
            Some(kernel) => {
                self.point((Some(process), kernel.device), name, pass, kernel.start, value)
            }
            None => self.setup.omit("counters that have no kernel are left out"),
        }
    }

    fn point(&mut self, of: (Option<i64>, i64), name: Text, pass: i64, time: i64, value: f64) {
        if !value.is_finite() {
            return self.setup.omit("counters and samples that have no value are left out");
        }
        let (graphs, name) = (self.graphs.entry(of).or_default(), name.as_str());
        let passes = graphs.get(name).map_or(&[][..], Vec::as_slice);
        if let Some(&(_, graph)) = passes.iter().find(|known| known.0 == pass) {
            return self.canvas.point(graph, time, value);
        }
        let title = if passes.is_empty() { name.into() } else { format!("{name} (pass {pass})") };
        graphs.entry(name.into()).or_default().push((pass, self.tracks));
        self.canvas.add_graph(self.roster.get_or_insert_default(), of.0, of.1, &title);
        self.canvas.point(self.tracks, time, value);
        self.tracks += 1;
    }
}

impl<C: Canvas> Writer for Drawing<'_, C> {
    fn write(&mut self, batch: &Batch) -> Result<()> {
        if self.roster.is_none() {
            let roster = self.roster.insert(Roster::default());
            roster.note(batch);
            self.canvas.describe(batch, roster);
        }
        let has_kernels = self.setup.options.selection.has(Kind::Kernel);
        for entry in batch.entries() {
            match entry {
                Entry::Call(call) => self.call(call),
                Entry::Range(range) => self.range(range),
                Entry::Kernel(Kernel { timing, .. })
                | Entry::MemoryCopy(MemoryCopy { timing, .. })
                    if self.setup.is_light && timing.known() == Some(Timing::Untimed) =>
                {
                    self.setup.omit("kernels and copies that --light did not time are left out, so the GPU looks less busy than it was");
                }
                Entry::Kernel(row) => {
                    let id = (row.process, row.dispatch_id);
                    self.last_kernel =
                        Some(Dispatch { id, device: row.device, start: row.start_ns });
                    self.setup.check_timing(row);
                    if has_kernels {
                        self.work(entry, row.name, row.work());
                    }
                }
                Entry::MemoryCopy(row) => {
                    self.work(entry, row.kind, row.work());
                }
                Entry::Counter(counter) => self.counter(counter),
                Entry::Sample(row) => {
                    // A viewer draws a value from its time onwards, so one for an interval goes at the start.
                    let start_ns = row.start_ns.get().filter(|_| row.kind.get() != Some("level"));
                    self.point(
                        (None, row.device),
                        row.name,
                        0,
                        start_ns.unwrap_or(row.time_ns),
                        row.value,
                    )
                }
                Entry::Process(_) | Entry::Thread(_) | Entry::Device(_) | Entry::Loss(_) => {}
            }
        }
        Ok(self.canvas.stream().pass_on()?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(self.canvas.finish()?)
    }
}

impl Slice<'_> {
    fn is_mark(&self) -> bool {
        matches!(self.entry, Entry::Range(range) if range.kind.known() == Some(RangeKind::Mark))
    }
}

/// A track's name, from that of its first lane.
fn lane_name(first: String, lane: u32) -> String {
    if lane == 0 { first } else { format!("{first}, lane {}", lane + 1) }
}

fn thread_title(roster: &Roster, process: i64, tid: i64) -> String {
    let name = roster.thread_name(process, tid);
    name.map_or(format!("thread {tid}"), |name| format!("thread {tid} ({name})"))
}
