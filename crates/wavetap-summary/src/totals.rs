//! Running totals over batches of rows. The collector feeds them as it writes, so that its summary
//! is ready at once; `summary` feeds them the same rows from the files.

use std::sync::Arc;
use std::thread;

use wavetap_base::threads::joined;
use wavetap_model::capture::Capture;
use wavetap_model::estimates::Estimates;
use wavetap_model::helpers::each_borrowed;
use wavetap_model::{
    Census, Model, NameTotals, OTHER_NAMES, Progress, Sample, Stacks, Works, alike, read_events,
    read_host_events, slot,
};
use wavetap_store::schema::{Table, TableId, Timing, api_calls, copies, range_stacks, ranges};
use wavetap_store::{RecordBatch, Recording, Result};

use crate::collectives::is_collective;
use crate::device_time::{DeviceTime, Work};
use crate::durations::Durations;
use crate::inside::InsideRanges;
use crate::light::Light;

/// Of the copies whose size is known.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sizes {
    pub bytes: Option<u64>,
    pub ns: u64,
}

/// Lists are indexed as the names are.
#[derive(Default)]
pub(crate) struct Events {
    pub names: NameTotals<Durations>,
    pub copy_sizes: Vec<Sizes>,
    pub inside: InsideRanges,
    pub device_time: DeviceTime,
    pub census: Census,
    pub light: Option<Light>,
    /// For each kernel, once it has been worked out.
    is_collective: Vec<Option<bool>>,
}

#[derive(Default)]
pub struct Totals {
    pub(crate) model: Model,
    pub(crate) events: Events,
}

impl Totals {
    pub fn for_live_run() -> Self {
        let mut totals = Self::default();
        totals.events.names.stacks = Stacks::recent();
        totals
    }

    /// Stacks and pauses must come before the work that they concern.
    pub fn add(&mut self, table: &Table, batch: &RecordBatch) {
        self.model.add(table, batch);
        self.events.add(table, batch, &self.model.capture);
        self.events.inside.settle(&self.events.names.stacks);
    }

    /// Whether some names share a row, and not by their weight.
    pub fn has_overflowed(&self) -> bool {
        self.events.names.has_overflowed()
    }

    pub(crate) fn of(recording: &Recording) -> Result<Self> {
        let estimates = Estimates::of(recording)?.map(Arc::new);
        let totals = Self::read(recording, NameTotals::default(), estimates.clone())?;
        if !totals.has_overflowed() {
            return Ok(totals);
        }
        drop(totals);
        let mut names = NameTotals::default();
        names.keep_heaviest(&[recording])?;
        Self::read(recording, names, estimates)
    }

    /// On four threads. `names` has no values yet.
    fn read(
        recording: &Recording,
        mut names: NameTotals<Durations>,
        estimates: Option<Arc<Estimates>>,
    ) -> Result<Self> {
        names.estimates = estimates;
        thread::scope(|scope| {
            let [calls, ranges] = [&api_calls::TABLE, &ranges::TABLE].map(|table| {
                let mut own = names.emptied(Default::default());
                scope.spawn(move || {
                    let damage = read_host_events(recording, table, |progress| match progress {
                        Progress::Rows(table, batch) => _ = own.add(table, batch),
                        Progress::RunsEnded | Progress::HostEnded => own.end_runs(),
                    });
                    damage.map(|damage| (own, damage))
                })
            });
            let mut model = Model::outline(recording)?;
            let mut events = Events { names, ..Events::default() };
            let stacks = [&range_stacks::TABLE];
            read_events(recording, &mut model, &stacks, &[], |model, progress| match progress {
                Progress::Rows(table, batch) => events.add(table, batch, &model.capture),
                Progress::RunsEnded => {
                    events.inside.settle(&events.names.stacks);
                    events.names.end_runs();
                }
                Progress::HostEnded => events.device_time.settle(&model.capture),
            })?;
            let ((calls, calls_damage), (ranges, ranges_damage)) =
                (joined(calls)?, joined(ranges)?);
            (events.names.calls, events.names.marks) = (calls.calls, ranges.marks);
            events.names.ranges.take_values(ranges.ranges);
            for (run, error) in ranges_damage.into_iter().chain(calls_damage) {
                model.note_damage(recording, run, error)?;
            }
            let has_row = |name: &str| events.names.kernels.find(name).is_some();
            events.light =
                events.names.estimates.as_ref().map(|estimates| Light::of(estimates, has_row));
            Ok(Self { model, events })
        })
    }
}

impl Events {
    /// Adds to ranges the work of the threads that helped theirs. `census` is of the whole recording.
    pub fn add_borrowed(&mut self, recording: &Recording, census: &Census) -> Result<()> {
        // A range's name is looked up once for all the work in it.
        let mut known = Vec::<((i64, i64), Option<u32>)>::new();
        each_borrowed(recording, census, |borrowed| {
            let (timeline, work) = (borrowed.timeline, borrowed.work);
            for (depth, range) in borrowed.ranges.iter().enumerate() {
                let key = (timeline.process, range.id);
                if known.get(depth).is_none_or(|(known, _)| *known != key) {
                    let domain = range.domain.map(|domain| timeline.name(domain));
                    known.truncate(depth);
                    known.push((key, self.names.range_index(domain, timeline.name(range.name))));
                }
                if let Some(index) = known[depth].1 {
                    slot(&mut self.inside.by_range, index).add(work.is_kernel().into(), work.ns());
                }
            }
        })
    }

    fn add(&mut self, table: &Table, batch: &RecordBatch, capture: &Capture) {
        if table.id == TableId::Pauses && batch.num_rows() > 0 {
            self.device_time.note_late_pauses();
        }
        let Some(works) = self.names.add(table, batch) else { return };
        if works.are_kernels {
            self.census.add(batch);
        }
        let work = if works.are_kernels { self.kernels(&works) } else { self.copies(&works) };
        let columns = &works.columns;
        let [process, device, start, end] =
            [columns.process(), columns.device(), columns.start_ns(), columns.end_ns()]
                .map(|column| &column.values()[..]);
        for ((device, process), rows) in alike(work.len(), |row| (device[row], process[row])) {
            let work = rows.map(|row| (start[row], end[row], work[row]));
            self.device_time.add(device, process, work, capture);
        }
        self.inside.add(&works, &self.names.stacks);
    }

    fn kernels(&mut self, works: &Works) -> Vec<Work> {
        let (names, devices, timing) =
            (works.columns.name(), works.columns.device(), works.columns.timing());
        for (row, (_, sample)) in works.rows.iter().enumerate().filter(|_| !timing.is_all_null()) {
            if timing.get(row).is_some_and(|timing| timing.is_any(Timing::STARTLESS)) {
                let device = self.device_time.devices.entry(devices.value(row)).or_default();
                device.lacks_starts = true;
                device.busy.cover.is_lower_bound |= matches!(sample, Sample::Untimed);
            }
        }
        let pooled = self.names.kernels.find(OTHER_NAMES);
        let each = works.rows.iter().enumerate().map(|(row, &(index, _))| {
            let known = slot(&mut self.is_collective, index.unwrap_or(0));
            if known.is_none() || index == pooled {
                *known = Some(is_collective(names.value(row)));
            }
            let work = if *known == Some(true) { Work::Collective } else { Work::Compute };
            work(index.unwrap_or(0))
        });
        each.collect()
    }

    fn copies(&mut self, works: &Works) -> Vec<Work> {
        let each = works.rows.iter().zip(copies::Columns(works.columns.0).bytes());
        let each = each.map(|(&(index, sample), bytes)| {
            let sizes = slot(&mut self.copy_sizes, index.unwrap_or(0));
            if let Some(bytes) = bytes {
                sizes.bytes = Some(sizes.bytes.unwrap_or(0).saturating_add_signed(bytes));
                sizes.ns = sizes.ns.saturating_add(sample.ns().unwrap_or(0));
            }
            Work::Copy(index.unwrap_or(0))
        });
        each.collect()
    }
}
