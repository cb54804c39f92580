//! Long silences of the host, and whether each is its regular work or a stall.

use foldhash::HashMap;
use wavetap_model::patterns::is_planned;
use wavetap_model::timeline::Timeline;
use wavetap_model::{duration, overlap};
use wavetap_store::Span;
use wavetap_store::schema::TransferKind;

use super::beats::{Beats, Class};
use super::heaviest;

/// A silence is a pause from this length on, or from `SHORTEST_NS` if it is a quarter of a step.
const PAUSE_NS: u64 = 1_000_000;
const SHORTEST_NS: u64 = 100_000;
/// Input is copied in within so many launches of the wait for it.
const INPUT_WITHIN: usize = 3;
/// Fewer may be at the two ends of a pause that is about something else.
const LEAST_FAULTS: usize = 8;
/// A step that copies this much more out than others do is saving a checkpoint.
const CHECKPOINT_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Kind {
    /// It comes before a copy to the device.
    Input,
    /// Other work that the host does in most steps.
    Regular,
    /// It comes at no regular place, as garbage collection does, or only now and then.
    Stall,
    /// It comes before a kernel of a library that plans for each new shape.
    Planning,
    /// It is in a step that copies much from the device.
    Saving,
    /// It is inside this function.
    SlowCall(u32),
    /// The host was faulting on managed memory.
    Faulting,
    /// It comes once or twice in a job that has no steps.
    OneOff,
}

impl Kind {
    pub fn is_host_work(self) -> bool {
        matches!(self, Self::Input | Self::Regular)
    }

    pub fn is_stall(self) -> bool {
        matches!(self, Self::Stall | Self::Planning | Self::Saving | Self::SlowCall(_))
    }
}

pub struct Pause {
    pub beat: usize,
    pub span: Span,
    pub kind: Kind,
    /// How much of the device's idle time it accounts for. Queued work may hide all of it.
    pub cost_ns: u64,
    /// The names of the next work, and of the next kernel.
    site: Option<u32>,
    pub next_kernel: Option<u32>,
    is_at_start: bool,
}

impl Pause {
    pub fn ns(&self) -> u64 {
        self.span.1.abs_diff(self.span.0)
    }
}

fn find(timeline: &Timeline, run: &Beats, least_ns: u64, usual_bytes_out: u64) -> Vec<Pause> {
    let first_work = run.steps[0].works.start;
    // One step can have thousands of pauses.
    let mut saving = HashMap::default();
    let mut pauses = Vec::new();
    for (at, beat) in run.beats.iter().enumerate() {
        let own = &run.tasks[beat.tasks.clone()];
        let is_slow_call = beat.call_ns >= PAUSE_NS
            && own.len() <= 1
            && own.iter().all(|task| task.class != Class::Copy);
        let is_silence = beat.before_ns >= least_ns
            && beat.hidden_wait.is_none()
            && (beat.call.is_some() || own.is_empty());
        if !is_slow_call && !is_silence {
            continue;
        }
        let place = first_work + beat.tasks.start;
        let next = &timeline.works[place..];
        let next_kernel = next.iter().take(64).find(|work| work.is_kernel()).map(|work| work.name);
        let step = run.steps
            [run.steps.partition_point(|step| step.host_start < beat.start).saturating_sub(1)];
        let is_at_start = place == step.works.start || place == step.works.end;
        let mut add = |span, kind| {
            pauses.push(Pause {
                beat: at,
                span,
                kind,
                cost_ns: 0,
                site: next.first().map(|work| work.name),
                next_kernel,
                is_at_start,
            });
        };
        if is_silence {
            let span = (beat.start.saturating_sub_unsigned(beat.before_ns), beat.start);
            let kind = if faulting_ns(&timeline.migrations, span) * 2 >= beat.before_ns {
                Kind::Faulting
            } else if *saving.entry(step.works.start).or_insert_with(|| {
                bytes_out(timeline, step.works.clone())
                    > usual_bytes_out.saturating_mul(4).max(CHECKPOINT_BYTES)
            }) {
                Kind::Saving
            } else if next
                .iter()
                .take(INPUT_WITHIN)
                .any(|work| work.is_copy(TransferKind::HostToDevice))
            {
                Kind::Input
            } else if !is_at_start
                && next_kernel.is_some_and(|name| is_planned(timeline.name(name)))
            {
                Kind::Planning
            } else {
                Kind::Regular
            };
            add(span, kind);
        }
        if let Some(call) = beat.call.filter(|_| is_slow_call) {
            add(
                (call.end.saturating_sub_unsigned(beat.call_ns), call.end),
                Kind::SlowCall(call.name),
            );
        }
    }
    charge_idle_time(run, &mut pauses);
    pauses
}

/// A pause delays all that is launched after it, until the host next waits for the device. So each time that the
/// device waits for the host is charged to the latest pauses since such a wait.
fn charge_idle_time(run: &Beats, pauses: &mut [Pause]) {
    let (starved, waits) = (run.starved(), run.wait_starts());
    let (mut until, mut uncharged_ns) = (i64::MAX, 0);
    for pause in pauses.iter_mut().rev() {
        let next_wait = waits.get(waits.partition_point(|&wait| wait < pause.span.1));
        if let Some(&wait) = next_wait.filter(|&&wait| wait <= until) {
            (until, uncharged_ns) = (wait, 0);
        }
        uncharged_ns += overlap(&starved, (pause.span.0, until));
        pause.cost_ns = uncharged_ns.min(pause.ns());
        (until, uncharged_ns) = (pause.span.0, uncharged_ns - pause.cost_ns);
    }
}

/// From the first fault or move within `span` to the last. The host's faults are recorded with no length.
fn faulting_ns(migrations: &[Span], span: Span) -> u64 {
    let from = migrations.partition_point(|own| own.1 < span.0);
    let within = &migrations[from..migrations.partition_point(|own| own.0 < span.1).max(from)];
    let extent = within.first().zip(within.last()).filter(|_| within.len() >= LEAST_FAULTS);
    extent.map_or(overlap(migrations, span), |(first, last)| {
        duration(first.0.max(span.0), last.1.min(span.1))
    })
}

fn bytes_out(timeline: &Timeline, works: std::ops::Range<usize>) -> u64 {
    let copies =
        timeline.works[works].iter().filter(|work| work.is_copy(TransferKind::DeviceToHost));
    copies.filter_map(|work| work.transfer).map(|copy| copy.bytes).fold(0, u64::saturating_add)
}

/// For each run of steps. `step_ns` is `None` if the one step is the whole job.
pub fn of(timeline: &Timeline, runs: &[Beats], step_ns: Option<u64>) -> Vec<Vec<Pause>> {
    let steps = || runs.iter().flat_map(|run| run.steps);
    let usual_bytes_out = match step_ns {
        Some(_) => {
            wavetap_model::median(steps().map(|step| bytes_out(timeline, step.works.clone())))
        }
        None => None,
    };
    let least_ns = step_ns.map_or(PAUSE_NS, |ns| (ns / 4).clamp(SHORTEST_NS, PAUSE_NS));
    let mut all = Vec::from_iter(
        runs.iter().map(|run| find(timeline, run, least_ns, usual_bytes_out.unwrap_or(u64::MAX))),
    );

    let mut by_site = HashMap::<_, usize>::default();
    for pause in all.iter().flatten() {
        *by_site.entry((pause.kind, pause.site)).or_default() += 1;
    }
    let steps = steps().count();
    for pause in all.iter_mut().flatten() {
        let times = by_site[&(pause.kind, pause.site)];
        pause.kind = match pause.kind {
            _ if step_ns.is_none() && times < 3 => Kind::OneOff,
            // A loader with many workers starves only once in a round of them.
            Kind::Input if times < 3 && times * 5 < steps => Kind::Stall,
            Kind::Regular if times * if pause.is_at_start { 4 } else { 2 } < steps => Kind::Stall,
            kind => kind,
        };
    }
    all
}

/// Those that `is_of_kind` picks, and of them the ones of the kind and place that cost most.
pub fn chief(pauses: &[Vec<Pause>], is_of_kind: fn(Kind) -> bool) -> (Vec<&Pause>, Vec<&Pause>) {
    let all = Vec::from_iter(pauses.iter().flatten().filter(|pause| is_of_kind(pause.kind)));
    let has_place = |pause: &Pause| !matches!(pause.kind, Kind::Saving | Kind::SlowCall(_));
    let of_kind = heaviest(&all, |pause| pause.kind, |pause| pause.cost_ns);
    let place = |pause: &Pause| pause.next_kernel.filter(|_| has_place(pause));
    (all, heaviest(&of_kind, place, |pause| pause.cost_ns))
}
