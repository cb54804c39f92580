//! Ranges and marks that a program annotates itself with.

mod name_cache;
mod nvtx;
pub mod roctx;

use std::borrow::Cow;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wavetap_wire::Table;
use wavetap_wire::record::{
    self, CallBegins, Label, MAX_RING_TAIL, Mark, NO_SLOT, Pop, Push, RangeEnd, RangeStart,
    ThreadName,
};

use self::name_cache::NameCache;
use crate::thread::{self, Ring, Thread};
use crate::{choice, link};

/// Set in the id of a range whose start was dropped, so that its end is too.
const DROPPED_RANGE: u64 = 1 << 62;

#[derive(Clone, Copy)]
pub struct Name<'a> {
    label: Label,
    text: &'a [u8],
}

impl<'a> Name<'a> {
    #[inline(always)]
    fn text(domain: u32, text: &'a [u8]) -> Self {
        if text.len() > MAX_RING_TAIL {
            return Self::interned(domain, link::intern(text));
        }
        Self { label: Label { domain, name: 0 }, text }
    }

    fn interned(domain: u32, name: u32) -> Self {
        Self { label: Label { domain, name }, text: &[] }
    }

    #[cold]
    fn written_out(self) -> Cow<'a, [u8]> {
        match self.label.name {
            0 => self.text.into(),
            id => link::interned(id).unwrap_or_default().into_vec().into(),
        }
    }
}

#[derive(Clone, Copy)]
struct Open {
    domain: u32,
    depth: u32,
    recorded: bool,
    /// It holds a window open, or kernels are counted or inspected while it lasts.
    chosen: bool,
}

/// A thread's pushed ranges. The collector keeps a mirror of the recorded ones.
#[derive(Default)]
pub struct Ranges {
    open: Vec<Open>,
    names: NameCache,
    /// The stamp of the last push or pop sent.
    last_stamp: u64,
    changed_since_call: bool,
    /// A pop could not be sent, so the mirror is wrong and later ranges would be mismatched.
    broken: bool,
}

impl Ranges {
    /// In a forked child: ranges that the parent recorded stay the parent's.
    pub fn forget_recorded(&mut self) {
        let open = self.open.iter().map(|range| Open { recorded: false, ..*range }).collect();
        *self = Self { open, ..Self::default() };
    }

    #[inline(always)]
    fn push(&mut self, ring: &mut Ring, name: Name, chosen: bool) -> u32 {
        let domain = name.label.domain;
        let parent = self.open.iter().rev().find(|range| range.domain == domain);
        let (depth, parent_recorded) =
            parent.map_or((0, true), |parent| (parent.depth + 1, parent.recorded));
        let slot = NameCache::slot_of(name);
        let cached = slot.filter(|&slot| parent_recorded && self.names.holds(slot, name));
        let stamp = ring.clock.now();

        let recorded = match cached
            .and_then(|slot| record::push_slot_word(slot, stamp.wrapping_sub(self.last_stamp)))
        {
            Some(word) if !self.broken => ring.send_word(Table::Ranges, word),
            _ => self.push_in_full(ring, name, slot, depth, stamp),
        };
        if recorded {
            self.last_stamp = stamp;
            self.changed_since_call = true;
        }
        self.open.push(Open { domain, depth, recorded, chosen });
        depth
    }

    #[inline(never)]
    fn push_in_full(
        &mut self,
        ring: &mut Ring,
        name: Name,
        slot: Option<usize>,
        depth: u32,
        stamp: u64,
    ) -> bool {
        if self.broken {
            ring.link.count_dropped(Table::Ranges);
            return false;
        }
        let push = Push {
            stamp,
            label: name.label,
            depth,
            slot: slot.map_or(NO_SLOT, |slot| slot as u32),
        };
        let sent = ring.send(Some(Table::Ranges), &push, name.text);
        if let Some(slot) = slot.filter(|_| sent) {
            self.names.store(slot, name);
        }
        sent
    }

    #[inline(always)]
    fn pop(&mut self, ring: &mut Ring, domain: u32) -> Option<u32> {
        let stamp = ring.clock.now();
        let latest = self.open.pop_if(|range| range.domain == domain);
        let range = match latest {
            Some(range) => range,
            None => self.open.remove(self.open.iter().rposition(|range| range.domain == domain)?),
        };
        if range.recorded && !self.broken {
            let word =
                latest.and_then(|_| record::pop_latest_word(stamp.wrapping_sub(self.last_stamp)));
            self.broken = !match word {
                Some(word) => ring.send_essential_word(word),
                None => ring.send_essential(&Pop { stamp, domain: domain.into() }, &[]),
            };
            self.last_stamp = stamp;
            self.changed_since_call = true;
        }
        if range.chosen {
            choice::leave_range();
        }
        Some(range.depth)
    }
}

/// Returns the range's depth in its domain.
#[inline(always)]
fn push(name: Name) -> Option<u32> {
    let pushed = thread::with(Some(Table::Ranges), |Thread { ring, ranges, .. }| {
        (!ring.chooses_by_range).then(|| ranges.push(ring, name, false))
    });
    pushed?.or_else(|| choose_and_push(name))
}

/// Choosing comes first, so that the time it takes to start tracing is not the range's.
#[cold]
#[inline(never)]
fn choose_and_push(name: Name) -> Option<u32> {
    let chosen = choice::enter_range(link::existing()?, &name.written_out());
    thread::with(Some(Table::Ranges), |Thread { ring, ranges, .. }| ranges.push(ring, name, chosen))
}

/// The inner `None` means that no range was open.
#[inline(always)]
fn pop(domain: u32) -> Option<Option<u32>> {
    thread::with(None, |Thread { ring, ranges, .. }| ranges.pop(ring, domain))
}

fn start(name: Name) -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    start_with_id(name, NEXT_ID.fetch_add(1, Relaxed))
}

fn start_with_id(name: Name, id: u64) -> u64 {
    if let Some(link) = link::get().filter(|link| link.chooses_by_range()) {
        choice::start_range(link, &name.written_out(), id);
    }
    let sent = thread::with(Some(Table::Ranges), |Thread { ring, ranges, .. }| {
        let sent = ring.send(
            Some(Table::Ranges),
            &RangeStart { stamp: ring.clock.now(), id, label: name.label },
            name.text,
        );
        ranges.changed_since_call |= sent;
        sent
    });
    if sent == Some(true) { id } else { id | DROPPED_RANGE }
}

fn end(id: u64) {
    if id & DROPPED_RANGE == 0 {
        thread::with(None, |Thread { ring, .. }| {
            ring.send_essential(&RangeEnd { stamp: ring.clock.now(), id }, &[])
        });
    }
    choice::end_range(id & !DROPPED_RANGE);
}

fn mark(name: Name) {
    thread::with(Some(Table::Ranges), |Thread { ring, .. }| {
        ring.send(
            Some(Table::Ranges),
            &Mark { stamp: ring.clock.now(), label: name.label },
            name.text,
        )
    });
}

fn name_thread(tid: u32, name: Name) {
    thread::with(None, |thread| {
        thread.ring.send_essential(&ThreadName { tid, chosen: 1 }, name.text)
    });
}

/// Lets the collector note which ranges surround a call that it will hear of only later. It then
/// need not remember the ranges that surrounded no call.
#[inline(always)]
pub fn call_begins(stamp: u64) {
    thread::if_started(|Thread { ring, ranges, .. }| {
        if std::mem::take(&mut ranges.changed_since_call) {
            ring.send_essential(&CallBegins { stamp }, &[]);
        }
    });
}
