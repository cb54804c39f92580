//! Joins what a queue saw of a kernel to HIP's own record of it, which has its stream and its call.
//!
//! A packet is known by its signal. HIP asks for that signal's times, and its record then has those.

use std::collections::BTreeMap;
use std::sync::Mutex;

use wavetap_wire::record::Kernel;

use crate::backends::amd::hip_work::is_same_time;
use crate::backends::amd::inspection;
use crate::guard;

/// HIP reports a kernel soon after it has asked for its times, unless tracing has paused.
const MOST_TIMED: usize = 1 << 16;
/// More than `is_same_time` allows.
const SLACK_NS: u64 = 64;

struct Dispatches {
    by_signal: BTreeMap<u64, Kernel>,
    /// By their ends, starts and signals.
    timed: BTreeMap<[u64; 3], Kernel>,
}

static DISPATCHES: Mutex<Dispatches> =
    Mutex::new(Dispatches { by_signal: BTreeMap::new(), timed: BTreeMap::new() });

/// `None` is for any other packet, which may have a signal that a kernel had before.
pub fn note_dispatch(signal: u64, kernel: Option<Kernel>) {
    let by_signal = &mut guard::lock(&DISPATCHES).by_signal;
    match kernel.filter(|_| signal != 0) {
        Some(kernel) => by_signal.insert(signal, kernel),
        None => by_signal.remove(&signal),
    };
}

pub fn note_times(signal: u64, [start, end]: [u64; 2]) {
    let mut dispatches = guard::lock(&DISPATCHES);
    if let Some(kernel) = dispatches.by_signal.remove(&signal) {
        dispatches.timed.insert([end, start, signal], kernel);
        if dispatches.timed.len() > MOST_TIMED {
            dispatches.timed.pop_first();
        }
    }
}

/// Adds to HIP's record what was seen at the queue, if anything was.
pub fn complete(reported: Kernel, name: &[u8]) -> Kernel {
    match take(&reported) {
        Some(seen) => Kernel { work: reported.work, ..seen },
        None => Kernel { inspection: inspection::excuse_if_chosen(name), ..reported },
    }
}

/// HIP's times may take in a barrier before the kernel, or one after it. The name cannot decide alone, since
/// HIP 7 demangles those of a graph's kernels.
fn take(Kernel { work, name, .. }: &Kernel) -> Option<Kernel> {
    let timed = &mut guard::lock(&DISPATCHES).timed;
    let (earliest, latest) =
        (work.start.saturating_sub(SLACK_NS), work.end.saturating_add(SLACK_NS));
    let within = timed.range([earliest.min(latest), 0, 0]..=[latest, u64::MAX, u64::MAX]);
    let agreements = within.map(|(&key @ [end, start, _], kernel)| {
        let agrees =
            [is_same_time(end, work.end), is_same_time(start, work.start), kernel.name == *name];
        (agrees.into_iter().filter(|&agrees| agrees).count(), key)
    });
    let (_, key) = agreements.max().filter(|&(agreements, _)| agreements >= 2)?;
    timed.remove(&key)
}
