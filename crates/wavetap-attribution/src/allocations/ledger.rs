//! One pool's memory, as its allocations and frees are played back in order.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use wavetap_store::Span;

use super::{Failure, Growth, Held, Holder, Moment};

/// The stretches that a timeline has.
const MOMENTS: usize = 72;
/// A program that retries may fail without end. The first failures and the last are kept.
const MOST_FAILURES: usize = 4;

#[derive(Clone, Copy, Default, PartialEq)]
struct Holding {
    bytes: i64,
    blocks: i64,
}

/// What was in use at one time.
#[derive(Clone, Default)]
pub struct State {
    pub time: i64,
    pub bytes: i64,
    pub reserved_bytes: Option<i64>,
    by_holder: HashMap<u32, Holding>,
}

impl State {
    /// Largest first. What the allocator has handed out beyond the recorded blocks is from before them.
    pub fn holders(&self, holders: &[Holder]) -> Vec<Held> {
        let named = self.by_holder.iter().map(|(&number, holding)| Held {
            holder: holders[number as usize].clone(),
            is_from_before: false,
            bytes: holding.bytes,
            blocks: Some(holding.blocks),
        });
        let recorded = self.by_holder.values().map(|it| it.bytes).fold(0, i64::saturating_add);
        let bytes = self.bytes.saturating_sub(recorded);
        let earlier = Held { holder: Holder::default(), is_from_before: true, bytes, blocks: None };
        let mut all = Vec::from_iter(named.chain([earlier]).filter(|held| held.bytes > 0));
        all.sort_by(|a, b| (Reverse(a.bytes), &a.holder).cmp(&(Reverse(b.bytes), &b.holder)));
        all
    }

    /// What each holder has gained since `earlier`.
    fn since(&self, earlier: &Self) -> Self {
        let mut gained = self.clone();
        for (number, before) in &earlier.by_holder {
            let holding = gained.by_holder.entry(*number).or_default();
            holding.bytes = holding.bytes.saturating_sub(before.bytes);
            holding.blocks -= before.blocks;
        }
        gained.bytes = gained.by_holder.values().map(|it| it.bytes).fold(0, i64::saturating_add);
        gained
    }
}

#[derive(Default)]
pub struct Ledger {
    pub now: State,
    pub peak: Option<State>,
    pub most_reserved_bytes: Option<i64>,
    pub allocations: u64,
    pub frees: u64,
    pub failure_count: u64,
    failures: Vec<(Option<i64>, u32, State)>,
    /// The holders whose memory differs from the peak's, so that a new peak need not copy them all.
    changed_since_peak: HashSet<u32>,
    /// The time that the timeline covers, and the most in use in each stretch so far.
    extent: Span,
    moments: Vec<i64>,
    /// At the start of the first step after warm-up, and of the latest.
    first_step: Option<State>,
    last_step: Option<State>,
    steps: u64,
    growing_steps: u64,
}

impl Ledger {
    pub fn new(extent: Span) -> Self {
        Self { extent, ..Self::default() }
    }

    /// Adds a block, or with a negative `count` and `bytes` takes one away.
    pub fn change(&mut self, holder: u32, count: i64, bytes: i64) {
        let holding = self.now.by_holder.entry(holder).or_default();
        holding.bytes = holding.bytes.saturating_add(bytes);
        holding.blocks += count;
        self.now.bytes = self.now.bytes.saturating_add(bytes);
        self.changed_since_peak.insert(holder);
    }

    fn moment_ns(&self) -> u64 {
        self.extent.1.abs_diff(self.extent.0) / MOMENTS as u64 + 1
    }

    /// Counts what is in use now towards the peak and the timeline. Call it before and after a change.
    pub fn observe(&mut self, time: i64) {
        self.now.time = time;
        let moment = (time.max(self.extent.0).abs_diff(self.extent.0) / self.moment_ns()) as usize;
        self.moments.resize(self.moments.len().max(moment.min(MOMENTS - 1) + 1), self.now.bytes);
        self.moments.last_mut().into_iter().for_each(|most| *most = self.now.bytes.max(*most));
        self.most_reserved_bytes = self.most_reserved_bytes.max(self.now.reserved_bytes);
        if self.peak.as_ref().is_none_or(|peak| self.now.bytes > peak.bytes) {
            let peak = self.peak.get_or_insert_default();
            (peak.time, peak.bytes, peak.reserved_bytes) =
                (time, self.now.bytes, self.now.reserved_bytes);
            peak.by_holder
                .extend(self.changed_since_peak.drain().map(|it| (it, self.now.by_holder[&it])));
        }
    }

    pub fn fail(&mut self, time: i64, holder: u32, bytes: Option<i64>) {
        self.failure_count += 1;
        self.failures.truncate(MOST_FAILURES - 1);
        self.failures.push((bytes, holder, State { time, ..self.now.clone() }));
    }

    pub fn begin_step(&mut self) {
        let previous = self.last_step.replace(self.now.clone());
        self.first_step.get_or_insert_with(|| self.now.clone());
        if let Some(previous) = previous {
            self.steps += 1;
            self.growing_steps += u64::from(self.now.bytes > previous.bytes);
        }
    }

    pub fn growth(&self, holders: &[Holder]) -> Option<Growth> {
        let (first, last) = (self.first_step.as_ref()?, self.last_step.as_ref()?);
        Some(Growth {
            steps: self.steps,
            growing_steps: self.growing_steps,
            first_bytes: first.bytes,
            last_bytes: last.bytes,
            bytes_per_step: last
                .bytes
                .saturating_sub(first.bytes)
                .checked_div(self.steps as i64)?,
            holders: last.since(first).holders(holders),
        })
    }

    /// `zero` is the time that the run began.
    pub fn timeline(&self, zero: i64) -> Vec<Moment> {
        let start =
            |at: u64| self.extent.0.saturating_add_unsigned(at.saturating_mul(self.moment_ns()));
        let moments = (0..).zip(&self.moments);
        moments
            .map(|(at, &bytes)| Moment { time_ns: start(at).saturating_sub(zero), bytes })
            .collect()
    }

    pub fn failures(&self, zero: i64, holders: &[Holder]) -> Vec<Failure> {
        let failure = |(requested_bytes, holder, state): &(Option<i64>, u32, State)| Failure {
            time_ns: state.time.saturating_sub(zero),
            requested_bytes: *requested_bytes,
            requested_by: holders[*holder as usize].clone(),
            allocated_bytes: state.bytes,
            reserved_bytes: state.reserved_bytes,
            holders: state.holders(holders),
        };
        self.failures.iter().map(failure).collect()
    }
}
