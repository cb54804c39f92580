//! The times when a device was working on one kernel, or through one range's work, for long enough to be sampled.

use std::collections::BTreeMap;
use std::ops::Range;

use wavetap_model::capture::Span;
use wavetap_model::{BatchStacks, ByName, NameTotals, OTHER_NAMES, Stacks, alike, slot};
use wavetap_store::column::Texts;
use wavetap_store::schema::{Table, TableId, copies, kernels, range_stacks};
use wavetap_store::{Recording, Result};

use super::{Amount, LEAST_SAMPLES};

fn length_ns(span: Span) -> i64 {
    span.1.saturating_sub(span.0).max(0)
}

fn hull(a: Span, b: Span) -> Span {
    (a.0.min(b.0), a.1.max(b.1))
}

fn overlap_ns(a: Span, b: Span) -> i64 {
    length_ns((a.0.max(b.0), a.1.min(b.1)))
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
        length_ns(self.span)
    }

    pub fn holds(&self, (start, end): Span) -> bool {
        self.span.0 <= start && end <= self.span.1
    }
}

/// Rows of a batch of kernels or of copies.
struct Batch<'a> {
    starts: &'a [i64],
    ends: &'a [i64],
    /// `None` for copies.
    kernel_names: Option<Texts<'a>>,
    stacks: BatchStacks<'a>,
}

impl Batch<'_> {
    fn span(&self, row: usize) -> Span {
        (self.starts[row], self.ends[row])
    }

    fn is_of(&self, row: usize, stretch: &Stretch, kernels: &ByName<()>) -> bool {
        match stretch.owner {
            Owner::Kernel(kernel) => {
                let find = |name| kernels.find(name).or(kernels.find(OTHER_NAMES));
                self.span(row) == stretch.span
                    && self.kernel_names.and_then(|names| find(names.value(row))) == Some(kernel)
            }
            Owner::Range(range) => {
                self.stacks.ranges[self.stacks.places[row] as usize].contains(&range)
            }
        }
    }
}

/// Rows of one device that all lie within a sample's length, or else a single row. A stretch cannot break among
/// them, so each of their stacks is dealt with once.
#[derive(Default)]
struct Neighbours {
    rows: Range<usize>,
    span: Span,
    /// The places of their stacks.
    stacks: Vec<usize>,
    /// By place: the extent and the total time of the stack's work.
    of_stack: Vec<Option<(Span, i64)>>,
}

impl Neighbours {
    /// Moves on to the next rows, which end before `end`.
    fn advance(&mut self, batch: &Batch, end: usize, period: i64) {
        self.stacks.drain(..).for_each(|place| self.of_stack[place] = None);
        let (first, mut all) = (self.rows.end, batch.span(self.rows.end));
        let fitting = (first..end).take_while(|&row| {
            let (span, place) = (batch.span(row), batch.stacks.places[row] as usize);
            if row > first && length_ns(hull(all, span)) > period {
                return false;
            }
            all = hull(all, span);
            let (extent, ns) = self.of_stack[place].get_or_insert_with(|| {
                self.stacks.push(place);
                (span, 0)
            });
            (*extent, *ns) = (hull(*extent, span), ns.saturating_add(length_ns(span)));
            true
        });
        (self.rows, self.span) = (first..first + fitting.count(), all);
    }

    fn by_stack<'a>(&self, batch: &Batch<'a>) -> impl Iterator<Item = (&'a [u32], Span, i64)> {
        self.stacks.iter().filter_map(|&place| {
            self.of_stack[place].map(|(span, ns)| (batch.stacks.ranges[place], span, ns))
        })
    }
}

/// Visits the work of the devices that have `periods`.
fn each_neighbours(
    recording: &Recording,
    table: &'static Table,
    (stacks, periods): (&Stacks, &BTreeMap<i64, i64>),
    mut visit: impl FnMut(i64, &Batch, &Neighbours),
) -> Result<()> {
    let wanted = ["process", "device", "name", "start_ns", "end_ns", "stack_id"];
    // The totals read these tables too, and name any damage.
    for rows in recording.scan_past_damage(table, |column| wanted.contains(&column), |_, _| {})? {
        let rows = rows?;
        let work = kernels::Columns(&rows);
        let batch = Batch {
            starts: work.start_ns().values(),
            ends: work.end_ns().values(),
            kernel_names: (table.id == TableId::Kernels).then(|| work.name()),
            stacks: stacks.of_batch(&work),
        };
        let mut neighbours =
            Neighbours { of_stack: vec![None; batch.stacks.ranges.len()], ..Default::default() };
        let devices = work.device().values();
        for (device, rows) in alike(devices.len(), |row| devices[row]) {
            let Some(&period) = periods.get(&device) else { continue };
            neighbours.rows.end = rows.start;
            while neighbours.rows.end < rows.end {
                neighbours.advance(&batch, rows.end, period);
                visit(device, &batch, &neighbours);
            }
        }
    }
    Ok(())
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

    /// Tells each stretch how long others' work ran in it.
    fn share_with(&mut self, batch: &Batch, neighbours: &Neighbours, kernels: &ByName<()>) {
        for stretch in self.touching(neighbours.span) {
            let shared_ns = match stretch.owner {
                Owner::Range(range) if stretch.holds(neighbours.span) => (neighbours
                    .by_stack(batch))
                .filter(|(ranges, ..)| !ranges.contains(&range))
                .map(|(.., ns)| ns)
                .fold(0, i64::saturating_add),
                _ => (neighbours.rows.clone())
                    .filter(|&row| !batch.is_of(row, stretch, kernels))
                    .map(|row| overlap_ns(batch.span(row), stretch.span))
                    .fold(0, i64::saturating_add),
            };
            stretch.shared_ns = stretch.shared_ns.saturating_add(shared_ns);
        }
    }
}

pub struct Stretches {
    names: NameTotals<()>,
    by_device: BTreeMap<i64, Lanes>,
}

impl Stretches {
    /// `periods` has the length of a sample for each device that was sampled.
    pub fn of(recording: &Recording, periods: &BTreeMap<i64, i64>) -> Result<Self> {
        let (mut names, mut found) = (NameTotals::default(), Vec::new());
        for batch in recording.scan_past_damage(&range_stacks::TABLE, |_| true, |_, _| {})? {
            names.add(&range_stacks::TABLE, &batch?);
        }
        let is_long =
            |span, period: i64| length_ns(span) >= period.saturating_mul(LEAST_SAMPLES as i64);
        let mut keep = |device: i64, period: i64, owner: Owner, span: Span| {
            if is_long(span, period) {
                found.push((span, device, owner));
            }
        };
        // A range's kernels are one stretch until they pause for longer than a sample.
        let mut open = BTreeMap::<i64, Vec<Option<Span>>>::new();
        let sampled = (&names.stacks, periods);
        each_neighbours(recording, &kernels::TABLE, sampled, |device, batch, neighbours| {
            let (period, open) = (periods[&device], open.entry(device).or_default());
            // Only a single row can be that long.
            if let Some(texts) = batch.kernel_names.filter(|_| is_long(neighbours.span, period)) {
                let kernel = names.kernels.index(texts.value(neighbours.rows.start));
                keep(device, period, Owner::Kernel(kernel), neighbours.span);
            }
            for (ranges, span, _) in neighbours.by_stack(batch) {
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
        let any_found = !by_device.is_empty();
        for table in [&kernels::TABLE, &copies::TABLE].into_iter().filter(|_| any_found) {
            each_neighbours(recording, table, sampled, |device, batch, neighbours| {
                if let Some(lanes) = by_device.get_mut(&device) {
                    lanes.share_with(batch, neighbours, &names.kernels);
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
            Owner::Kernel(kernel) => self.names.kernels.name(kernel),
            Owner::Range(range) => self.names.ranges.name(range),
        }
    }
}
