//! The driver's events, on which ROCr sleeps until a signal changes.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

const SIGNAL_EVENT: u32 = 0;
const MAILBOXES: u32 = 4096;
const COMPLETE: u32 = 0;
const TIMED_OUT: u32 = 1;

#[derive(Default)]
struct Event {
    is_signal: bool,
    resets_itself: bool,
    is_set: bool,
    /// How often it has been set, from 1.
    age: u64,
    waiters: u32,
}

static EVENTS: Mutex<BTreeMap<u32, Event>> = Mutex::new(BTreeMap::new());
static CHANGED: Condvar = Condvar::new();

#[repr(C)]
pub struct Creation {
    page_offset: u64,
    trigger: u32,
    kind: u32,
    resets_itself: u32,
    _node: u32,
    id: u32,
    mailbox: u32,
}

#[repr(C)]
pub struct Wait {
    list: *mut Awaited,
    count: u32,
    needs_all: u32,
    milliseconds: u32,
    result: u32,
}

#[repr(C)]
struct Awaited {
    /// The age at which the waiter last saw it, or 0.
    last_age: u64,
    _rest: [u64; 4],
    id: u32,
}

pub fn create(request: &mut Creation) {
    let mut events = EVENTS.lock().unwrap();
    let id = events.last_key_value().map_or(1, |(last, _)| last + 1);
    let (is_signal, resets_itself) = (request.kind == SIGNAL_EVENT, request.resets_itself != 0);
    events.insert(id, Event { is_signal, resets_itself, age: 1, ..Event::default() });
    (request.id, request.trigger, request.mailbox, request.page_offset) =
        (id, id, id % MAILBOXES, 1 << 63);
}

/// It is kept, since a queue may be about to set it, and its id is not used again.
pub fn destroy(id: u32) {
    set(id);
}

pub fn set(id: u32) {
    if let Some(event) = EVENTS.lock().unwrap().get_mut(&id) {
        event.is_set = !event.resets_itself || event.waiters == 0;
        event.age += 1;
        CHANGED.notify_all();
    }
}

pub fn reset(id: u32) {
    EVENTS.lock().unwrap().entry(id).or_default().is_set = false;
}

/// # Safety
/// The list must be as long as the request says.
pub unsafe fn wait(request: &mut Wait) {
    // SAFETY: the caller's promise.
    let list = unsafe { std::slice::from_raw_parts_mut(request.list, request.count as usize) };
    let mut events = EVENTS.lock().unwrap();
    let mut begin = |awaited: &Awaited| {
        let event = events.entry(awaited.id).or_default();
        let seen = match (event.is_set, event.is_signal && awaited.last_age != 0) {
            (true, _) => 0,
            (false, true) => awaited.last_age,
            (false, false) => event.age,
        };
        event.is_set &= !event.resets_itself;
        event.waiters += 1;
        (awaited.id, seen)
    };
    let seen: Vec<_> = list.iter().map(&mut begin).collect();
    let needed = if request.needs_all != 0 { seen.len() } else { 1 };
    let must_wait = |events: &mut BTreeMap<u32, Event>| {
        seen.iter().filter(|(id, age)| events[id].age != *age).count() < needed
    };
    let limit = Duration::from_millis(request.milliseconds.into());
    let (mut events, outcome) = CHANGED.wait_timeout_while(events, limit, must_wait).unwrap();
    for awaited in list {
        let event = events.entry(awaited.id).or_default();
        event.waiters -= 1;
        if event.is_signal && awaited.last_age != 0 {
            awaited.last_age = event.age;
        }
    }
    request.result = if outcome.timed_out() { TIMED_OUT } else { COMPLETE };
}
