//! Splits the time in which no compute kernel ran among its causes, so that the parts add up.

use std::collections::BTreeMap;

use serde::Serialize;
use wavetap_model::duration;
use wavetap_store::Span;

use super::beats::{Beats, Class};
use super::pauses::{Kind, Pause};

/// The device takes up to this long to go from one queued kernel to the next.
const BETWEEN_KERNELS_NS: u64 = 20_000;
/// And up to this long to start work after it has been idle.
const WAKING_NS: u64 = 200_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Debug)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    HostWait,
    LaunchBound,
    Sync,
    Stall,
    Copy,
    OtherStream,
    Collective,
    BetweenKernels,
    Unknown,
}

impl Cause {
    /// What the GPU is doing meanwhile.
    pub fn words(self) -> &'static str {
        match self {
            Self::HostWait => "waits for input or other host work",
            Self::LaunchBound => "waits for the host to launch the next kernel",
            Self::Sync => "waits for the host to catch up after a synchronisation",
            Self::Stall => "waits while the host stalls",
            Self::Copy => "waits for copies",
            Self::OtherStream => "has work queued, and waits for another stream or process",
            Self::Collective => "waits in collectives",
            Self::BetweenKernels => "goes from one queued kernel to the next",
            Self::Unknown => "is idle, for a reason that this recording does not show",
        }
    }
}

/// A time in which the host was doing something other than launching.
pub struct Moment {
    pub span: Span,
    pub cause: Cause,
    pub thread: Option<i64>,
}

/// In order.
pub fn host_causes<'a>(run: &Beats, pauses: impl IntoIterator<Item = &'a Pause>) -> Vec<Moment> {
    // The last beat has no call.
    let thread =
        |beat: usize| run.beats[..=beat].iter().rev().find_map(|beat| Some(beat.call?.thread));
    let mut all = Vec::from_iter(pauses.into_iter().map(|pause| {
        let cause = match pause.kind {
            Kind::Faulting => Cause::Copy,
            kind if kind.is_stall() => Cause::Stall,
            _ => Cause::HostWait,
        };
        Moment { span: pause.span, cause, thread: thread(pause.beat) }
    }));
    for beat in &run.beats {
        if beat.hidden_wait.is_some() {
            let span = (beat.start.saturating_sub_unsigned(beat.before_ns), beat.start);
            all.push(Moment {
                span,
                cause: Cause::Sync,
                thread: beat.call.map(|call| call.thread),
            });
        }
        let copy = run.tasks[beat.tasks.clone()].first().and_then(|task| task.work.transfer);
        let is_copying = copy.is_some_and(|copy| copy.reaches_host() && copy.bytes >= 64 << 10);
        if let Some(call) = beat.call.filter(|_| is_copying || beat.wait.is_some()) {
            let cause = if is_copying { Cause::Copy } else { Cause::Sync };
            all.push(Moment { span: (call.start, call.end), cause, thread: Some(call.thread) });
        }
    }
    all.sort_by_key(|moment| moment.span);
    all
}

/// A time in which the device did nothing, for one reason.
#[derive(Clone, Copy, Debug)]
pub struct IdleStretch {
    pub span: Span,
    pub cause: Cause,
}

impl IdleStretch {
    pub fn ns(&self) -> u64 {
        duration(self.span.0, self.span.1)
    }
}

/// Adds to `parts`. What the host's ordinary pace explains all goes to `LaunchBound`.
pub fn split(run: &Beats, pauses: &[Pause], parts: &mut BTreeMap<Cause, u64>) {
    let mut add = |cause, ns: u64| {
        if ns > 0 {
            *parts.entry(cause).or_default() += ns;
        }
    };
    for (class, cause) in [(Class::Copy, Cause::Copy), (Class::Collective, Cause::Collective)] {
        add(
            cause,
            run.tasks.iter().filter(|task| task.class == class).map(|task| task.cost_ns).sum(),
        );
    }
    each_stretch(run, pauses, |stretch| add(stretch.cause, stretch.ns()));
}

/// In order, with `from_waits_ns` of slow launching put down to the waits that it comes soonest after.
pub fn stretches(run: &Beats, pauses: &[Pause], mut from_waits_ns: u64) -> Vec<IdleStretch> {
    let mut all = Vec::new();
    each_stretch(run, pauses, |stretch| all.push(stretch));
    let waits = run.wait_starts();
    let since_wait = |&IdleStretch { span: (start, _), .. }: &IdleStretch| {
        let latest = waits[..waits.partition_point(|&wait| wait <= start)].last();
        duration(latest.copied().unwrap_or(run.on_host.0), start)
    };
    all.sort_by_key(since_wait);
    let mut caught_up = Vec::new();
    for stretch in all.iter_mut().filter(|stretch| stretch.cause == Cause::LaunchBound) {
        let (start, ns) = (stretch.span.0, stretch.ns().min(from_waits_ns));
        stretch.span.0 = start.saturating_add_unsigned(ns);
        caught_up.push(IdleStretch { span: (start, stretch.span.0), cause: Cause::Sync });
        from_waits_ns -= ns;
    }
    all.append(&mut caught_up);
    all.retain(|stretch| stretch.ns() > 0);
    all.sort_by_key(|stretch| stretch.span);
    all.dedup_by(|next, kept| {
        let joins = (kept.span.1, kept.cause) == (next.span.0, next.cause);
        kept.span.1 = if joins { next.span.1 } else { kept.span.1 };
        joins
    });
    all
}

/// Some have no length.
fn each_stretch(run: &Beats, pauses: &[Pause], mut visit: impl FnMut(IdleStretch)) {
    let mut add = |cause, span| visit(IdleStretch { span, cause });
    let causes = host_causes(run, pauses);
    let mut causes = &causes[..];
    for gap in &run.gaps {
        let (start, end) = gap.span;
        let next = gap.next.map(|at| &run.tasks[at]);
        let (ns, lag_ns) = (duration(start, end), next.map_or(0, |task| task.lag_ns));
        let unless_short =
            |cause| if ns <= BETWEEN_KERNELS_NS { Cause::BetweenKernels } else { cause };
        if next.or(run.tasks.last()).is_none_or(|task| task.work.call.is_none()) {
            add(unless_short(Cause::Unknown), gap.span);
            continue;
        } else if lag_ns == ns {
            add(unless_short(Cause::OtherStream), gap.span);
            continue;
        }
        let (mut now, submitted) = (start, end.saturating_sub_unsigned(lag_ns));
        add(
            if lag_ns <= WAKING_NS { Cause::LaunchBound } else { Cause::OtherStream },
            (submitted, end),
        );
        causes = &causes[causes.iter().take_while(|moment| moment.span.1 <= start).count()..];
        for &Moment { span: (from, to), cause, .. } in
            causes.iter().take_while(|moment| moment.span.0 < submitted)
        {
            let (from, to) = (from.max(now), to.clamp(now, submitted));
            add(Cause::LaunchBound, (now, from));
            add(cause, (from, to));
            now = from.max(to);
        }
        add(Cause::LaunchBound, (now, submitted));
    }
}
