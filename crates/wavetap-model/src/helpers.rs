//! Gives a range the work that a helper thread launches while the range's own thread waits for it.
//!
//! Nothing records that wait, so it is inferred. PyTorch's autograd threads are known by name. Any other
//! thread is a helper only if it takes over promptly, does the same work and hands back promptly,
//! time after time, which independent threads do not.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use wavetap_store::schema::{ranges, threads};
use wavetap_store::{Recording, Result, Span};

use crate::timeline::{Marker, Sources, Timeline, Work};
use crate::{Census, duration};

const STRETCH_WORKS: usize = 200_000;
/// Of a process's threads, so many of those that launch most are looked at.
const MOST_THREADS: usize = 16;
/// A hand-over is prompt if it takes this long, or a tenth of the helper's turn.
const PROMPT_NS: u64 = 500_000;
/// Autograd may build its graph, or load a library, first.
const AUTOGRAD_PROMPT_NS: u64 = 20_000_000;
const LEAST_TURNS: usize = 3;

/// A helper's kernel or copy, and the ranges that it is in by way of the thread that waits for it.
pub struct Borrowed<'a> {
    pub timeline: &'a Timeline,
    pub work: &'a Work,
    /// Outermost first, each name once, and none that its own thread has open.
    pub ranges: &'a [&'a Marker],
}

#[derive(Default)]
struct Thread<'a> {
    works: Vec<&'a Work>,
    /// When it was seen to be running: its calls, and the edges of its ranges. In order.
    activity: Vec<Span>,
    ranges: Vec<&'a Marker>,
}

/// Launches by one thread, between two signs of life from another.
struct Turn {
    launches: usize,
    ns: u64,
    /// The longer of the two hand-overs. `None` unless the other thread was silent throughout.
    hand_over_ns: Option<u64>,
}

fn threads_of(timeline: &Timeline) -> BTreeMap<i64, Thread<'_>> {
    let mut threads = BTreeMap::<i64, Thread>::new();
    for work in &timeline.works {
        if let Some(call) = timeline.call_of(work) {
            threads.entry(call.thread).or_default().works.push(work);
        }
    }
    for marker in timeline.markers.iter().filter(|marker| marker.is_nested) {
        let thread = threads.entry(marker.thread).or_default();
        thread.ranges.push(marker);
        thread.activity.extend([(marker.start, marker.start), (marker.end, marker.end)]);
    }
    for call in &timeline.calls {
        threads
            .entry(call.thread)
            .and_modify(|thread| thread.activity.push((call.start, call.end)));
    }
    threads.values_mut().for_each(|thread| thread.activity.sort());
    threads
}

fn turns(timeline: &Timeline, works: &[&Work], other: &Thread) -> Vec<Turn> {
    let (mut turns, mut rest) = (Vec::new(), works);
    while let Some(first) = rest.first() {
        let next = other.activity.partition_point(|span| span.0 <= first.launched);
        let resumed = other.activity.get(next).map_or(i64::MAX, |span| span.0);
        let (own, later) =
            rest.split_at(rest.partition_point(|work| work.launched < resumed).max(1));
        let ended = timeline.call_of(own[own.len() - 1]).map_or(first.launched, |call| call.end);
        let paused = next.checked_sub(1).map_or(i64::MIN, |last| other.activity[last].1);
        let hand_over_ns = (paused <= first.launched && ended <= resumed)
            .then(|| duration(paused, first.launched).max(duration(ended, resumed)));
        turns.push(Turn { launches: own.len(), ns: duration(first.launched, ended), hand_over_ns });
        rest = later;
    }
    turns
}

fn are_hand_overs(turns: &[Turn]) -> bool {
    let mut sizes = HashMap::<usize, usize>::default();
    turns.iter().for_each(|turn| *sizes.entry(turn.launches).or_default() += 1);
    let is_prompt =
        |turn: &&Turn| turn.hand_over_ns.is_some_and(|ns| ns <= PROMPT_NS.max(turn.ns / 10));
    let silent = turns.iter().filter(|turn| turn.hand_over_ns.is_some()).count();
    turns.len() >= LEAST_TURNS
        && silent * 20 >= turns.len() * 19
        && turns.iter().filter(is_prompt).count() * 2 > turns.len()
        && sizes.values().any(|&count| count * 5 >= turns.len() * 4)
}

/// The thread that waits for `helper` to launch `works`, which are those of one queue.
fn owner(
    timeline: &Timeline,
    threads: &BTreeMap<i64, Thread>,
    autograd: &BTreeSet<i64>,
    (helper, works): (i64, &[&Work]),
) -> Option<i64> {
    let others = threads.iter().filter(|(id, _)| **id != helper && !autograd.contains(id));
    let mut others = Vec::from_iter(others.map(|(&id, thread)| (id, thread)));
    others.sort_by_key(|(_, thread)| Reverse(thread.works.len()));
    others.truncate(MOST_THREADS);
    if !autograd.contains(&helper) {
        // A thread that marks its own work out is no one's helper. Libraries' ranges have domains.
        let is_own_master = threads[&helper].ranges.iter().any(|range| range.domain.is_none());
        let waits = |thread: &Thread| {
            !thread.ranges.is_empty()
                && are_hand_overs(&turns(timeline, &threads[&helper].works, thread))
        };
        return others
            .iter()
            .find(|(_, thread)| !is_own_master && waits(thread))
            .map(|&(id, _)| id);
    }
    // A backward pass runs on the stream of its forward pass, and in long, unbroken turns.
    let likelihood = |(_, thread): &&(i64, &Thread)| {
        let turns = turns(timeline, works, thread).into_iter();
        let prompt =
            turns.filter(|turn| turn.hand_over_ns.is_some_and(|ns| ns <= AUTOGRAD_PROMPT_NS));
        let shares_queue = thread.works.iter().any(|work| work.queue == works[0].queue);
        (shares_queue, prompt.map(|turn| turn.launches.pow(2)).sum::<usize>(), thread.works.len())
    };
    others.iter().max_by_key(likelihood).map(|&(id, _)| id)
}

/// A thread's open ranges, at times that never go back.
struct OpenRanges<'a> {
    later: &'a [&'a Marker],
    open: Vec<&'a Marker>,
}

impl<'a> OpenRanges<'a> {
    fn at(&mut self, time: i64) -> &[&'a Marker] {
        let (started, later) =
            self.later.split_at(self.later.iter().take_while(|range| range.start <= time).count());
        self.open.retain(|range| range.end > time);
        self.open.extend(started.iter().filter(|range| range.end > time));
        self.later = later;
        &self.open
    }
}

/// Whether nearly all that a thread does is inside the ranges of PyTorch's autograd engine.
fn is_autograd(timeline: &Timeline, thread: &Thread) -> bool {
    let mut ended = i64::MIN;
    let outermost = thread.ranges.iter().filter(|range| {
        let is_outermost = range.start >= ended;
        ended = ended.max(range.end);
        is_outermost
    });
    let votes = outermost.map(|range| {
        if timeline.name(range.name).starts_with("autograd::engine") { 1 } else { -4 }
    });
    votes.sum::<i64>() > 0
}

/// `owners` remembers, by helper and queue, what earlier stretches showed.
fn visit_timeline(
    timeline: &Timeline,
    mut autograd: BTreeSet<i64>,
    owners: &mut HashMap<(i64, i64), i64>,
    visit: &mut dyn FnMut(Borrowed),
) {
    let threads = threads_of(timeline);
    autograd.extend(
        threads.iter().filter(|(_, thread)| is_autograd(timeline, thread)).map(|(&id, _)| id),
    );
    let mut helpers = Vec::from_iter(threads.iter());
    helpers.sort_by_key(|(_, thread)| Reverse(thread.works.len()));
    for (&helper, thread) in helpers.into_iter().take(MOST_THREADS) {
        let mut by_queue = BTreeMap::<i64, Vec<&Work>>::new();
        thread.works.iter().for_each(|work| by_queue.entry(work.queue).or_default().push(work));
        for (queue, works) in by_queue {
            let known = owners.get(&(helper, queue)).copied();
            let Some(id) = known.or_else(|| owner(timeline, &threads, &autograd, (helper, &works)))
            else {
                continue;
            };
            owners.insert((helper, queue), id);
            let Some(waiting) = threads.get(&id) else { continue };
            let [mut own, mut theirs] = [thread, waiting]
                .map(|thread| OpenRanges { later: &thread.ranges, open: Vec::new() });
            let mut ranges = Vec::<&Marker>::new();
            for work in works {
                let own = own.at(work.launched);
                ranges.clear();
                for &range in theirs.at(work.launched) {
                    let is_same =
                        |other: &&Marker| (other.name, other.domain) == (range.name, range.domain);
                    if !own.iter().any(is_same) && !ranges.iter().any(is_same) {
                        ranges.push(range);
                    }
                }
                if !ranges.is_empty() {
                    visit(Borrowed { timeline, work, ranges: &ranges });
                }
            }
        }
    }
}

/// Visits all the work of helper threads that is in the recording's selection.
pub fn each_borrowed(
    recording: &Recording,
    census: &Census,
    mut visit: impl FnMut(Borrowed),
) -> Result<()> {
    let whole = recording.whole();
    let threaded = census.launchers.iter().filter(|(_, launcher)| launcher.has_several_threads);
    let threaded = Vec::from_iter(threaded.map(|(&process, _)| process));
    if threaded.is_empty() || !whole.has_rows(&ranges::TABLE) {
        return Ok(());
    }
    let mut autograd = BTreeMap::<i64, BTreeSet<i64>>::new();
    for batch in whole.scan_past_damage(&threads::TABLE, |_| true, |_, _| {})? {
        let batch = batch?;
        let rows = threads::Columns(&batch);
        for row in
            (0..batch.num_rows()).filter(|&row| rows.name().value(row).contains("pt_autograd"))
        {
            autograd.entry(rows.process().value(row)).or_default().insert(rows.tid().value(row));
        }
    }
    let sources = Sources::of(&whole, census.estimates.clone())?;
    let mut visit = |borrowed: Borrowed| {
        if recording.selection().has_work(borrowed.timeline.process, borrowed.work.start) {
            visit(borrowed);
        }
    };
    for processes in threaded.chunk_by(|&a, &b| sources.run_of(a) == sources.run_of(b)) {
        let (mut reader, mut from) = (sources.reader(processes), Some(i64::MIN));
        let mut owners = vec![HashMap::default(); processes.len()];
        while let Some(start) = from {
            let timelines;
            (timelines, from) = match reader.read(start, STRETCH_WORKS) {
                // The model reports one run's damage.
                Err(_) if whole.is_shared() => break,
                stretch => stretch?,
            };
            for (timeline, owners) in timelines.iter().zip(&mut owners) {
                let autograd = autograd.get(&timeline.process).cloned().unwrap_or_default();
                visit_timeline(timeline, autograd, owners, &mut visit);
            }
        }
    }
    Ok(())
}
