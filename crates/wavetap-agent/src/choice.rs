//! Decides which launches are counted or inspected, and reports their counters.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use wavetap_wire::counting::{self, Subject};
use wavetap_wire::record::{Chosen, CounterValues};

use crate::link::{self, Link};
use crate::{capture, guard, thread};

/// PyTorch gives every operator's range a name of its own.
const MOST_RANGE_NAMES: usize = 1 << 14;

struct Answer {
    chosen: bool,
    /// By the kernel's variant.
    launches: HashMap<u64, u64>,
}

type Answers = Option<HashMap<Box<[u8]>, Answer>>;

static KERNELS: Mutex<Answers> = Mutex::new(None);
static RANGES: Mutex<Answers> = Mutex::new(None);
/// Chosen ranges that are open, on any thread: a step's backward pass runs on another than its range.
static OPEN_RANGES: AtomicUsize = AtomicUsize::new(0);
/// The ids of those among them that were started rather than pushed.
static STARTED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

fn answer<'a>(
    link: &Link,
    known: &'a mut Answers,
    subject: Subject,
    name: &[u8],
) -> &'a mut Answer {
    let ask = || guard::keeping_errno(|| counting::is_chosen(&link.folder, subject, name));
    let known = known.get_or_insert_default();
    if subject == Subject::Range && known.len() >= MOST_RANGE_NAMES {
        known.clear();
    }
    known.entry(name.into()).or_insert_with(|| {
        let unanswered = |error| {
            link::warn(&format!(
                "Some kernels were not measured, because the `wavetap record` process did not answer: {error}."
            ));
            false
        };
        Answer { chosen: ask().unwrap_or_else(unanswered), launches: HashMap::default() }
    })
}

/// Takes note of a launch, and says whether it is chosen.
pub fn wants_launch(kernel: &[u8]) -> bool {
    wants_launch_of_variant(kernel, 0)
}

/// Counts launches apart for each `variant`: an autotuner gives one name to many kernels.
pub fn wants_launch_of_variant(kernel: &[u8], variant: u64) -> bool {
    let Some(link) = link::existing() else { return false };
    let selection = &link.settings.selection;
    if selection.by_range && OPEN_RANGES.load(Relaxed) == 0 {
        return false;
    }
    let mut kernels = guard::lock(&KERNELS);
    let answer = answer(link, &mut kernels, Subject::Kernel, kernel);
    let launches = answer.launches.entry(variant).or_default();
    *launches += 1;
    let is_listed = selection.launches.iter().any(|span| span.contains(launches));
    answer.chosen && (is_listed || selection.launches.is_empty())
}

/// For code that is being unloaded, whose handles may come to stand for other variants.
pub fn count_launches_afresh(is_gone: impl Fn(&[u8]) -> bool) {
    let mut kernels = guard::lock(&KERNELS);
    let gone = kernels.iter_mut().flatten().filter(|(name, _)| is_gone(name));
    gone.for_each(|(_, answer)| answer.launches.clear());
}

/// If this says that the range is chosen, for capture or else for its launches, its end must call
/// `leave_range`.
#[cold]
pub fn enter_range(link: &Link, name: &[u8]) -> bool {
    let chosen = match link.triggers.range {
        Some(_) => capture::enter_range(link, name),
        None => answer(link, &mut guard::lock(&RANGES), Subject::Range, name).chosen,
    };
    OPEN_RANGES.fetch_add(chosen.into(), Relaxed);
    chosen
}

#[cold]
pub fn leave_range() {
    OPEN_RANGES.fetch_sub(1, Relaxed);
    link::existing().into_iter().for_each(capture::leave_range);
}

/// For a range that is ended by its id.
#[cold]
pub fn start_range(link: &Link, name: &[u8], id: u64) {
    if enter_range(link, name) {
        guard::lock(&STARTED).push(id);
    }
}

#[inline]
pub fn end_range(id: u64) {
    if OPEN_RANGES.load(Relaxed) > 0 {
        guard::lock(&STARTED).extract_if(.., |open| *open == id).for_each(|_| leave_range());
    }
}

/// If no values follow, the collector gives the dispatch nulls and lists it.
pub fn announce(correlation: u64) {
    thread::send_essential(&Chosen { correlation }, &[]);
}

/// Values come in bursts, at a point where the program is being held up anyway, so they wait for room.
pub fn report(correlation: u64, values: &[f64]) {
    thread::send_patiently(&CounterValues { correlation }, bytemuck::cast_slice(values));
}

/// Spares the collector waiting for values that will not come.
pub fn report_unread(correlation: u64) {
    report(correlation, &[]);
}
