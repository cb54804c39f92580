//! The times of a light recording's untimed work, estimated from the sample that was timed.
//!
//! Launches are grouped by process, device, name and size. Each untimed one counts at the mean of its site in that group.

mod method;
mod sample;
mod sites;

use foldhash::{HashMap, HashSet};
use wavetap_store::column::Nullable;
use wavetap_store::schema::{Table, TableId, Timing, copies, devices, graph_launches, kernels};
use wavetap_store::{RecordBatch, Recording, Result};

use self::sample::Sample;
use self::sites::{Site, Sites, Strata};
use crate::totals::PerText;
use crate::{ByName, duration};

/// Those that `Groups::add` and `Estimates::lengths` read.
pub const COLUMNS: [&str; 16] = [
    "process",
    "device",
    "name",
    "kind",
    "start_ns",
    "end_ns",
    "timing",
    "weight",
    "global_x",
    "global_y",
    "global_z",
    "bytes",
    "graph",
    "graph_node",
    "python_stack_id",
    "stack_id",
];
/// A part of a recording goes by its own sample where that is worth this many launches.
const ENOUGH: f64 = 8.0;
/// A program may give each step a range of its own name.
const MOST_SITES: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    is_kernel: bool,
    name: u32,
    process: i64,
    device: i64,
    is_in_graph: bool,
    /// Sizes within a factor of about 1.4 share a class.
    size_class: u8,
}

impl Key {
    fn differs_only_in_size(&self, other: &Self) -> bool {
        Self { size_class: other.size_class, ..*self } == *other
    }
}

#[derive(Clone, Default)]
struct Group {
    timed: u64,
    timed_ns: u64,
    untimed: u64,
    sample: Sample,
    sites: Sites,
}

/// What has been seen of each group. By default it tells no sites apart, so that it does not grow as a program runs.
#[derive(Clone)]
pub struct Groups {
    names: ByName<()>,
    all: HashMap<Key, Group>,
    /// The time of whole graph launches, by process and device.
    graphs_ns: HashMap<(i64, i64), u64>,
    cuda_devices: HashSet<i64>,
    spare_sites: usize,
}

/// For one untimed launch.
#[derive(Clone, Copy, Default, Debug)]
pub struct Length {
    pub ns: f64,
    /// Its share, by time, of the luck of all its kernel's sizes.
    pub luck_ns: f64,
    /// Its share of its group's bias, that of the timed launches included.
    pub bias_ns: f64,
}

impl Length {
    pub fn margin_ns(&self) -> f64 {
        self.luck_ns.hypot(self.bias_ns)
    }
}

/// Of several groups.
#[derive(Clone, Copy, Default, Debug)]
pub struct Total {
    pub launches: u64,
    pub timed: u64,
    /// Those of which nothing can be said, and which `ns` leaves out.
    pub unknown: u64,
    pub ns: f64,
    /// Half the width of a 95% interval, for the choice of the sample alone.
    pub luck_ns: f64,
    /// How far off the way of timing may be. That is much the same wherever the same work is timed in that way.
    pub bias_ns: f64,
}

impl Total {
    /// Half the width of a 95% interval.
    pub fn margin_ns(&self) -> f64 {
        self.luck_ns.hypot(self.bias_ns)
    }

    pub fn add(&mut self, other: Self) {
        self.launches += other.launches;
        self.timed += other.timed;
        self.unknown += other.unknown;
        self.ns += other.ns;
        self.luck_ns = self.luck_ns.hypot(other.luck_ns);
        self.bias_ns += other.bias_ns;
    }
}

/// The total of the groups that differ only in size, and what it is of.
pub struct Part<'a> {
    pub is_kernel: bool,
    /// A copy's is its kind.
    pub name: &'a str,
    pub process: i64,
    pub device: i64,
    pub is_in_graph: bool,
    pub total: Total,
}

pub struct Estimates {
    groups: Groups,
    lengths: HashMap<(Key, Site), Length>,
    /// The mean of each group's.
    means: HashMap<Key, Length>,
}

fn size_class(size: i64) -> u8 {
    let (size, doubling) = (size.max(2), size.max(2).ilog2());
    (2 * doubling + (size >> (doubling - 1) & 1) as u32) as u8
}

/// Each row's key and site, and whether it is untimed.
fn keys<'a>(
    batch: &'a RecordBatch,
    is_kernel: bool,
    mut index: impl FnMut(&str) -> Option<u32> + 'a,
) -> impl Iterator<Item = (Option<Key>, Site, bool)> + 'a {
    let (rows, copies) = (kernels::Columns(batch), copies::Columns(batch));
    let (process, device, timing, graph) =
        (rows.process(), rows.device(), rows.timing(), rows.graph());
    let (node, python_stack, ranges) = (rows.graph_node(), rows.python_stack_id(), rows.stack_id());
    let sizes = if is_kernel {
        vec![rows.global_x(), rows.global_y(), rows.global_z()]
    } else {
        vec![copies.bytes()]
    };
    let mut names = PerText::new(if is_kernel { rows.name() } else { copies.kind().texts });
    (0..batch.num_rows()).map(move |row| {
        let size =
            sizes.iter().map(|sizes| sizes.get(row).unwrap_or(1)).fold(1, i64::saturating_mul);
        let key = names.index(row, None, &mut index).map(|name| Key {
            is_kernel,
            name,
            process: process.value(row),
            device: device.value(row),
            is_in_graph: graph.get(row).is_some(),
            size_class: size_class(size),
        });
        let site = (node.get(row).map(Site::GraphNode))
            .or(python_stack.get(row).map(Site::PythonStack))
            .or(ranges.get(row).map(Site::Ranges));
        (key, site.unwrap_or(Site::Others), timing.get(row) == Some(Timing::Untimed.into()))
    })
}

impl Default for Groups {
    fn default() -> Self {
        Self {
            names: ByName::new(usize::MAX),
            all: HashMap::default(),
            graphs_ns: HashMap::default(),
            cuda_devices: HashSet::default(),
            spare_sites: 0,
        }
    }
}

impl Groups {
    /// Damage is left for the model to report.
    fn read(mut self, recording: &Recording) -> Result<Self> {
        self.spare_sites = MOST_SITES;
        for table in [&kernels::TABLE, &copies::TABLE, &graph_launches::TABLE] {
            for batch in
                recording.scan_past_damage(table, |column| COLUMNS.contains(&column), |_, _| {})?
            {
                self.add(table, &batch?);
            }
        }
        Ok(self)
    }

    fn with_devices(mut self, recording: &Recording) -> Result<Self> {
        for batch in recording.scan_past_damage(&devices::TABLE, |_| true, |_, _| {})? {
            let batch = batch?;
            let rows = devices::Columns(&batch);
            let is_cuda = |&row: &usize| rows.api().get(row) == Some("cuda");
            self.cuda_devices
                .extend((0..batch.num_rows()).filter(is_cuda).map(|row| rows.device().value(row)));
        }
        Ok(self)
    }

    /// With the same devices, and the same indexes for its names.
    pub fn emptied(&self) -> Self {
        let cuda_devices = self.cuda_devices.clone();
        Self { names: self.names.emptied(), cuda_devices, ..Self::default() }
    }

    /// Of a group's timed launches together with its untimed ones, if those have a length.
    fn bias_ns(&self, key: &Key, untimed_ns: Option<f64>) -> f64 {
        let Some(group) = self.all.get(key).filter(|_| self.cuda_devices.contains(&key.device))
        else {
            return 0.0;
        };
        let of = |launches: u64, ns: f64| launches as f64 * method::bias_ns(ns, key.is_in_graph);
        of(group.timed, group.timed_ns as f64 / group.timed.max(1) as f64)
            + untimed_ns.map_or(0.0, |ns| of(group.untimed, ns))
    }

    /// Takes rows of any table.
    pub fn add(&mut self, table: &Table, batch: &RecordBatch) {
        if ![TableId::Kernels, TableId::Copies, TableId::GraphLaunches].contains(&table.id) {
            return;
        }
        let rows = kernels::Columns(batch);
        let lengths = rows
            .start_ns()
            .values()
            .iter()
            .zip(rows.end_ns().values())
            .map(|(&start, &end)| duration(start, end));
        if table.id == TableId::GraphLaunches {
            for (row, ns) in lengths.enumerate() {
                *self
                    .graphs_ns
                    .entry((rows.process().value(row), rows.device().value(row)))
                    .or_default() += ns;
            }
            return;
        }
        let keys = keys(batch, table.id == TableId::Kernels, |name| Some(self.names.index(name)));
        for (((key, site, is_untimed), ns), weight) in keys.zip(lengths).zip(rows.weight()) {
            let Some(group) = key.map(|key| self.all.entry(key).or_default()) else { continue };
            let (sites_sample, sites_untimed) = group.sites.entry(site, &mut self.spare_sites);
            if is_untimed {
                (group.untimed, *sites_untimed) = (group.untimed + 1, *sites_untimed + 1);
            } else {
                (group.timed, group.timed_ns) =
                    (group.timed + 1, group.timed_ns.saturating_add(ns));
                let weight = weight.filter(|weight| weight.is_finite()).unwrap_or(1.0);
                group.sample.add(ns as f64, weight);
                sites_sample.add(ns as f64, weight);
            }
        }
    }
}

impl Estimates {
    /// Of the selected rows. `None` unless it is a light recording.
    pub fn of(recording: &Recording) -> Result<Option<Self>> {
        if !recording.runs.values().any(|run| run.light) {
            return Ok(None);
        }
        let whole = Groups::default().with_devices(&recording.whole())?.read(&recording.whole())?;
        let own = if recording.selection().is_narrowed() {
            whole.emptied().read(recording)?
        } else {
            whole.clone()
        };
        Ok(Some(Self::new(own, &whole)))
    }

    /// `groups` are of a part of `whole`, whose names they share, and whose samples serve where theirs are too small.
    pub fn new(groups: Groups, whole: &Groups) -> Self {
        let mut sampled = Vec::from_iter(whole.all.iter().filter(|(_, group)| group.timed > 0));
        sampled.sort_unstable_by_key(|(key, _)| **key);
        let strata_of = |key: &Key, own: &Group| {
            let wider = whole.all.get(key);
            let source = wider
                .filter(|wider| own.sample.size() < ENOUGH.min(wider.sample.size()))
                .unwrap_or(own);
            if source.sample.mean_ns().is_some() {
                return Some(own.sites.strata(&source.sites, source.sample));
            }
            // The nearest group of that name gives only the order of magnitude.
            let name = |key: &Key| (key.is_kernel, key.name);
            let alike = &sampled[sampled.partition_point(|(other, _)| name(other) < name(key))..];
            let alike = alike.iter().take_while(|(other, _)| name(other) == name(key));
            let distance = |other: &Key| {
                (other.size_class.abs_diff(key.size_class), other.process != key.process)
            };
            let nearest_ns = alike.min_by_key(|(other, _)| distance(other))?.1.sample.mean_ns()?;
            Some(Strata::of_one(Sample::of_one(nearest_ns), own.untimed))
        };
        let lacking = groups.all.iter().filter(|(_, group)| group.untimed > 0);
        let mut lacking =
            Vec::from_iter(lacking.filter_map(|(key, group)| Some((*key, strata_of(key, group)?))));
        lacking.sort_unstable_by_key(|(key, _)| *key);
        let (mut lengths, mut means) = (HashMap::default(), HashMap::default());
        for sizes in lacking.chunk_by(|a, b| a.0.differs_only_in_size(&b.0)) {
            let luck = Strata::luck(sizes.iter().map(|(_, strata)| strata));
            for (key, strata) in sizes {
                let mean_ns = strata.total_ns() / strata.untimed();
                let bias_ns = groups.bias_ns(key, Some(mean_ns)) / strata.untimed();
                let length = |ns| Length { ns, luck_ns: luck * ns, bias_ns };
                means.insert(*key, length(mean_ns));
                lengths.extend(strata.means_ns().map(|(site, ns)| ((*key, site), length(ns))));
            }
        }
        Self { groups, lengths, means }
    }

    /// For each row of kernels or of copies that is untimed, and of which anything can be said.
    pub fn lengths<'a>(
        &'a self,
        batch: &'a RecordBatch,
        are_kernels: bool,
    ) -> impl Iterator<Item = Option<Length>> + 'a {
        keys(batch, are_kernels, |name| self.groups.names.find(name)).map(
            |(key, site, is_untimed)| {
                let key = key.filter(|_| is_untimed)?;
                let of = |site| self.lengths.get(&(key, site));
                of(site).or_else(|| of(Site::Others)).or_else(|| self.means.get(&key)).copied()
            },
        )
    }

    /// In a fixed order, so that sums of them do not vary.
    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let mut all = Vec::from_iter(&self.groups.all);
        all.sort_unstable_by_key(|(key, _)| **key);
        let parts = all.chunk_by(|a, b| a.0.differs_only_in_size(b.0)).map(|sizes| {
            let mut total = Total::default();
            for (key, group) in sizes {
                let (length, untimed) = (self.means.get(key), group.untimed as f64);
                total.launches += group.timed + group.untimed;
                total.timed += group.timed;
                total.unknown += if length.is_some() { 0 } else { group.untimed };
                total.ns +=
                    group.timed_ns as f64 + untimed * length.map_or(0.0, |length| length.ns);
                total.luck_ns += untimed * length.map_or(0.0, |length| length.luck_ns);
                total.bias_ns += self.groups.bias_ns(key, length.map(|length| length.ns));
            }
            let Key { is_kernel, name, process, device, is_in_graph, .. } = *sizes[0].0;
            Part {
                is_kernel,
                name: self.groups.names.name(name),
                process,
                device,
                is_in_graph,
                total,
            }
        });
        Vec::from_iter(parts).into_iter()
    }

    /// The measured time of a process's whole graph launches on a device.
    pub fn graphs_ns(&self, process: i64, device: i64) -> u64 {
        self.groups.graphs_ns.get(&(process, device)).copied().unwrap_or(0)
    }
}
