//! Ranges and marks that a program annotates itself with.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wavetap_wire::Table;
use wavetap_wire::record::{
    GraphBegins, Mark, NodeAdded, NodeCloned, RangeEnd, RangeStart, ThreadName,
};

use crate::ranges::Name;
use crate::thread::{self, Thread};
use crate::{choice, link, python};

/// Set in the id of a range whose start was dropped, so that its end is too.
pub const DROPPED_RANGE: u64 = 1 << 62;

/// Returns the range's depth in its domain. Copying a name that was only just written would stall the processor.
#[inline(always)]
pub fn push(name: &Name) -> Option<u32> {
    let pushed = thread::with(Some(Table::Ranges), |Thread { ring, ranges, .. }| {
        (!ring.chooses_by_range).then(|| ranges.push(ring, *name, false))
    });
    pushed?.or_else(|| choose_and_push(name))
}

/// Choosing comes first, so that the time it takes to start tracing is not the range's.
#[cold]
#[inline(never)]
fn choose_and_push(name: &Name) -> Option<u32> {
    let chosen = choice::enter_range(link::existing()?, &name.written_out());
    thread::with(Some(Table::Ranges), |Thread { ring, ranges, .. }| {
        ranges.push(ring, *name, chosen)
    })
}

/// The inner `None` means that no range was open.
#[inline(always)]
pub fn pop(domain: u32) -> Option<Option<u32>> {
    thread::with(
        None,
        #[inline(always)]
        |Thread { ring, ranges, .. }| {
            let range = ranges.pop(ring, domain)?;
            if range.chosen {
                choice::leave_range();
            }
            Some(range.depth)
        },
    )
}

pub fn start(name: Name) -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    start_with_id(name, NEXT_ID.fetch_add(1, Relaxed))
}

pub fn start_with_id(name: Name, id: u64) -> u64 {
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

pub fn end(id: u64) {
    if id & DROPPED_RANGE == 0 {
        thread::with(None, |Thread { ring, .. }| {
            ring.send_essential(&RangeEnd { stamp: ring.clock.now(), id }, &[])
        });
    }
    choice::end_range(id & !DROPPED_RANGE);
}

pub fn mark(name: Name) {
    thread::with(Some(Table::Ranges), |Thread { ring, .. }| {
        ring.send(
            Some(Table::Ranges),
            &Mark { stamp: ring.clock.now(), label: name.label },
            name.text,
        )
    });
}

pub fn name_thread(tid: u32, name: Name) {
    thread::send_essential(&ThreadName { tid, chosen: 1 }, name.text);
}

/// `Thread::note_call`, for a call that a vendor's library will report later.
#[inline(always)]
pub fn call_begins(stamp: u64) {
    if link::existing().and_then(python::interpreter).is_some() {
        thread::with(None, |thread| thread.note_call(stamp));
    } else {
        thread::if_started(|thread| thread.note_call(stamp));
    }
}

pub fn graph_begins() {
    thread::with(None, |Thread { ring, .. }| {
        ring.send_essential(&GraphBegins { stamp: ring.clock.now() }, &[])
    });
}

/// Gives a graph's node the ranges and the Python stack of the call that this thread is in.
pub fn node_added(node: u64) {
    thread::with(None, |thread| {
        let stamp = thread.ring.clock.now();
        thread.note_call(stamp);
        thread.ring.send(None, &NodeAdded { stamp, node }, &[]);
    });
}

pub fn node_cloned(original: u64, clone: u64) {
    thread::send(None, &NodeCloned { original, clone }, &[]);
}
