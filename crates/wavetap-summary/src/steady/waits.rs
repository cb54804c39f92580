//! The calls in which the host waits for the device, and what each costs.
//!
//! A wait's own length is no cost, since the device works meanwhile. The cost is the idle time that follows it.

use wavetap_model::timeline::Call;
use wavetap_model::{duration, overlap};
use wavetap_store::schema::TransferKind;

use super::beats::{Beats, Class, Task};
use super::pauses::Pause;

/// A call that waits, with any that follow it at once, as a wait follows a copy.
#[derive(Clone, Copy)]
pub struct Synchronization<'a> {
    pub call: &'a Call,
    /// `None` if it is not for a copy.
    pub reads_back: Option<bool>,
    /// For how long the device then waits for the host, pauses apart, until the next one.
    pub cost_ns: u64,
}

/// The copy that the beat at this place makes, or that comes just before it.
pub fn copy_at<'a>(run: &'a Beats, beat: usize) -> Option<&'a Task<'a>> {
    let last = run.tasks.get(run.beats[beat].tasks.end.checked_sub(1)?)?;
    let is_near =
        run.beats[beat.saturating_sub(1)..=beat].iter().any(|beat| !beat.tasks.is_empty());
    (is_near && last.work.transfer.is_some_and(|copy| copy.reaches_host())).then_some(last)
}

pub fn of<'a>(run: &Beats<'a>, pauses: &[Pause]) -> Vec<Synchronization<'a>> {
    let (beats, starved) = (&run.beats, run.starved());
    let waits = |at: usize| beats[at].wait.is_some();
    let is_repeat = |at: usize| at > 0 && waits(at) && waits(at - 1) && beats[at].tasks.is_empty();
    let blocked_ns = |first: usize| {
        let last = (first + 1..beats.len()).take_while(|&at| is_repeat(at)).last().unwrap_or(first);
        beats[last].call.map_or(0, |call| duration(beats[first].start, call.end))
    };
    let places = Vec::from_iter((0..beats.len()).filter(|&at| waits(at) && !is_repeat(at)));
    let only_copies_between = |&earlier: &usize, &later: &usize| {
        let between = &run.tasks[beats[earlier].tasks.end..beats[later].tasks.end];
        between.iter().all(|task| task.class == Class::Copy)
    };
    let mut rows = places.chunk_by(only_copies_between).peekable();
    let mut all = Vec::with_capacity(places.len());
    while let Some(row) = rows.next() {
        let (from, to) = (row[0], rows.peek().map_or(beats.len() - 1, |next| next[0]));
        let until = rows.peek().map_or(i64::MAX, |_| beats[to].start);
        let pauses = &pauses[pauses.partition_point(|pause| pause.beat <= from)..];
        let paused = pauses.iter().take_while(|pause| pause.beat <= to).map(|pause| pause.cost_ns);
        let cost_ns = overlap(&starved, (beats[from].start, until)).saturating_sub(paused.sum());
        // Of several in a row, the longest is the one that empties the queue.
        let longest = row.iter().max_by_key(|&&at| blocked_ns(at));
        all.extend(row.iter().filter_map(|at| {
            Some(Synchronization {
                call: beats[*at].call?,
                reads_back: copy_at(run, *at)
                    .map(|copy| copy.work.is_copy(TransferKind::DeviceToHost)),
                cost_ns: if Some(at) == longest { cost_ns } else { 0 },
            })
        }));
    }
    all
}
