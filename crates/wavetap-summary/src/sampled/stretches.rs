//! The times when a device was working on one kernel, or through one range's work, for long enough to be sampled.

use std::collections::BTreeMap;

use foldhash::HashMap;
use wavetap_model::capture::Span;
use wavetap_model::{NameTotals, alike, slot};
use wavetap_store::column::Nullable;
use wavetap_store::schema::{Table, copies, kernels, range_stacks};
use wavetap_store::{Recording, Result};

use super::{Amount, LEAST_SAMPLES};

/// Rows that are taken together, so that a stretch is looked up once for them all.
const NEIGHBOURS: usize = 256;

fn hull(a: Span, b: Span) -> Span {
    (a.0.min(b.0), a.1.max(b.1))
}

fn overlap_ns(a: Span, b: Span) -> i64 {
    a.1.min(b.1).saturating_sub(a.0.max(b.0)).max(0)
}

/// A name's place among the kernels' or the ranges'.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Kernel(u32),
    Range(u32),
}

pub struct Stretch {
    pub owner: Owner,
    span: Span,
    /// For how long work that is not the owner's ran too.
    pub shared_ns: i64,
    pub(super) amounts: [Amount; 3],
}

impl Stretch {
    pub fn length_ns(&self) -> i64 {
        self.span.1.saturating_sub(self.span.0)
    }

    pub fn holds(&self, (start, end): Span) -> bool {
        self.span.0 <= start && end <= self.span.1
    }

    fn owns(&self, work: &Work) -> bool {
        match self.owner {
            Owner::Kernel(kernel) => work.kernel == Some(kernel) && work.span == self.span,
            Owner::Range(range) => work.ranges.contains(&range),
        }
    }
}

#[derive(Default)]
struct Names(NameTotals<()>);

struct Work<'a> {
    span: Span,
    /// `None` for a copy.
    kernel: Option<u32>,
    ranges: &'a [u32],
}

impl Names {
    fn of(recording: &Recording) -> Result<Self> {
        let mut names = Self::default();
        for batch in recording.scan_past_damage(&range_stacks::TABLE, |_| true, |_, _| {})? {
            names.0.add(&range_stacks::TABLE, &batch?);
        }
        Ok(names)
    }

    /// Visits neighbouring rows of one device at a time.
    fn each_work(
        &mut self,
        recording: &Recording,
        table: &'static Table,
        mut visit: impl FnMut(i64, &[Work]),
    ) -> Result<()> {
        let wanted = ["process", "device", "name", "kind", "start_ns", "end_ns", "stack_id"];
        // The totals read these tables too, and name any damage.
        for batch in
            recording.scan_past_damage(table, |column| wanted.contains(&column), |_, _| {})?
        {
            let batch = batch?;
            let Some(works) = self.0.add(table, &batch) else { continue };
            let work = &works.columns;
            let [processes, devices, starts, ends] =
                [work.process(), work.device(), work.start_ns(), work.end_ns()]
                    .map(|column| &column.values()[..]);
            let stacks = work.stack_id();
            for (device, rows) in alike(batch.num_rows(), |row| devices[row]) {
                let mut neighbours = Vec::with_capacity(NEIGHBOURS);
                for first in rows.clone().step_by(NEIGHBOURS) {
                    let (count, stack_of) = (NEIGHBOURS.min(rows.end - first), |at| {
                        (processes[first + at], stacks.get(first + at))
                    });
                    for ((process, stack), alike) in alike(count, stack_of) {
                        let ranges = self.0.stacks.get(process, stack);
                        neighbours.extend((first + alike.start..first + alike.end).map(|row| {
                            Work {
                                span: (starts[row], ends[row]),
                                kernel: works.rows[row].0.filter(|_| works.are_kernels),
                                ranges,
                            }
                        }));
                    }
                    visit(device, &neighbours);
                    neighbours.clear();
                }
            }
        }
        Ok(())
    }
}

/// A device's stretches. Those of one lane are in order and never overlap, so each can be searched.
#[derive(Default)]
struct Lanes(Vec<Vec<Stretch>>);

impl Lanes {
    /// They must be given in the order of their starts.
    fn push(&mut self, stretch: Stretch) {
        match self
            .0
            .iter_mut()
            .find(|lane| lane.last().is_some_and(|last| last.span.1 <= stretch.span.0))
        {
            Some(lane) => lane.push(stretch),
            None => self.0.push(vec![stretch]),
        }
    }

    fn touching(&mut self, (start, end): Span) -> impl Iterator<Item = &mut Stretch> {
        self.0.iter_mut().flat_map(move |lane| {
            let first = lane.partition_point(|stretch| stretch.span.1 <= start);
            lane[first..].iter_mut().take_while(move |stretch| stretch.span.0 < end)
        })
    }

    /// Tells each stretch how long others' work ran in it. `range_ns` is all zeroes, before and after.
    fn share_with(&mut self, neighbours: &[Work], range_ns: &mut [i64]) {
        let Some(all) = neighbours.iter().map(|work| work.span).reduce(hull) else { return };
        let mut all_ns = 0i64;
        let by_stack = || neighbours.chunk_by(|one, next| std::ptr::eq(one.ranges, next.ranges));
        for works in by_stack() {
            let ns =
                works.iter().map(|work| overlap_ns(work.span, all)).fold(0, i64::saturating_add);
            all_ns = all_ns.saturating_add(ns);
            for &range in works[0].ranges {
                range_ns[range as usize] = range_ns[range as usize].saturating_add(ns);
            }
        }
        for stretch in self.touching(all) {
            let shared_ns = match stretch.owner {
                Owner::Range(range) if stretch.holds(all) => all_ns - range_ns[range as usize],
                _ => (neighbours.iter().filter(|work| !stretch.owns(work)))
                    .map(|work| overlap_ns(work.span, stretch.span))
                    .fold(0, i64::saturating_add),
            };
            stretch.shared_ns = stretch.shared_ns.saturating_add(shared_ns);
        }
        by_stack()
            .flat_map(|works| works[0].ranges)
            .for_each(|&range| range_ns[range as usize] = 0);
    }
}

pub struct Stretches {
    names: Names,
    by_device: BTreeMap<i64, Lanes>,
}

impl Stretches {
    /// `periods` has the length of a sample for each device that was sampled.
    pub fn of(recording: &Recording, periods: &BTreeMap<i64, i64>) -> Result<Self> {
        let (mut names, mut found) = (Names::of(recording)?, Vec::new());
        let mut keep = |device: i64, period: i64, owner: Owner, span: Span| {
            if span.1.saturating_sub(span.0) >= period.saturating_mul(LEAST_SAMPLES as i64) {
                found.push((span, device, owner));
            }
        };
        // A range's kernels are one stretch until they pause for longer than a sample.
        let mut open = HashMap::<i64, Vec<Option<Span>>>::default();
        names.each_work(recording, &kernels::TABLE, |device, neighbours| {
            let Some(&period) = periods.get(&device) else { return };
            let open = open.entry(device).or_default();
            for &Work { span, kernel, ranges } in neighbours {
                kernel
                    .into_iter()
                    .for_each(|kernel| keep(device, period, Owner::Kernel(kernel), span));
                for &range in ranges {
                    let stretch = slot(open, range).get_or_insert(span);
                    if span.0.saturating_sub(period) <= stretch.1
                        && stretch.0.saturating_sub(period) <= span.1
                    {
                        *stretch = hull(*stretch, span);
                    } else {
                        keep(device, period, Owner::Range(range), std::mem::replace(stretch, span));
                    }
                }
            }
        })?;
        for (device, open) in open {
            for (range, span) in (0..).zip(open).filter_map(|(range, span)| Some((range, span?))) {
                keep(device, periods[&device], Owner::Range(range), span);
            }
        }

        let mut by_device = BTreeMap::<i64, Lanes>::new();
        found.sort_unstable();
        for (span, device, owner) in found {
            by_device.entry(device).or_default().push(Stretch {
                owner,
                span,
                shared_ns: 0,
                amounts: Default::default(),
            });
        }
        let (mut range_ns, any_found) =
            (vec![0; names.0.ranges.iter().len()], !by_device.is_empty());
        for table in [&kernels::TABLE, &copies::TABLE].into_iter().filter(|_| any_found) {
            names.each_work(recording, table, |device, neighbours| {
                if let Some(lanes) = by_device.get_mut(&device) {
                    lanes.share_with(neighbours, &mut range_ns);
                }
            })?;
        }
        Ok(Self { names, by_device })
    }

    pub fn touching(&mut self, device: i64, span: Span) -> impl Iterator<Item = &mut Stretch> {
        self.by_device.get_mut(&device).into_iter().flat_map(move |lanes| lanes.touching(span))
    }

    pub fn all(&self) -> impl Iterator<Item = (i64, &Stretch)> {
        self.by_device.iter().flat_map(|(&device, lanes)| {
            lanes.0.iter().flatten().map(move |stretch| (device, stretch))
        })
    }

    pub fn name(&self, owner: Owner) -> &str {
        match owner {
            Owner::Kernel(kernel) => self.names.0.kernels.name(kernel),
            Owner::Range(range) => self.names.0.ranges.name(range),
        }
    }
}
