//! Holds readings for a callback. One thread calls that, and another takes the asynchronous samples.

use std::collections::VecDeque;
use std::sync::{Arc, PoisonError};

use super::counting::Reading;
use super::{callback, lock};
use crate::sync::{Condvar, Mutex, MutexGuard, thread};
use crate::{Result, Status};

/// Beyond this many asynchronous samples that have yet to be taken, the buffer counts as full.
const MOST_REQUESTS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum OnFull {
    /// Drop the whole sample, and count its readings.
    Drop,
    /// Hold the sampling call up until there is room.
    Wait,
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BufferOptions {
    /// In readings. An empty buffer takes one sample, however large.
    pub capacity: usize,
    /// The callback is called once this many are held.
    pub watermark: usize,
    pub on_full: OnFull,
}

impl BufferOptions {
    pub fn new(capacity: usize, watermark: usize, on_full: OnFull) -> Self {
        Self { capacity, watermark, on_full }
    }
}

type Request = Box<dyn FnOnce() -> Vec<Reading> + Send>;

/// How many of something have been asked for, and how many of those are done.
#[derive(Default)]
struct Progress {
    asked: u64,
    done: u64,
}

#[derive(Default)]
struct State {
    held: Vec<Reading>,
    /// How often the callback's thread has emptied it.
    takings: u64,
    dropped: u64,
    requests: VecDeque<Request>,
    samples: Progress,
    deliveries: Progress,
    is_closed: bool,
}

struct Shared {
    options: BufferOptions,
    state: Mutex<State>,
    changed: Condvar,
}

pub struct Buffer {
    shared: Arc<Shared>,
    threads: Mutex<Vec<thread::JoinHandle<()>>>,
}

impl Shared {
    fn until<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        is_met: impl Fn(&State) -> bool,
    ) -> MutexGuard<'a, State> {
        while !is_met(&state) {
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        state
    }

    fn put(&self, readings: Vec<Reading>) {
        let (mut state, count) = (lock(&self.state), readings.len());
        while !state.held.is_empty() && state.held.len() + count > self.options.capacity {
            // It may be full and yet below the watermark.
            state.deliveries.asked += 1;
            self.changed.notify_all();
            if self.options.on_full == OnFull::Drop {
                state.dropped += count as u64;
                return;
            }
            let taken = state.takings;
            state = self.until(state, |state| state.takings > taken);
        }
        state.held.extend(readings);
        self.changed.notify_all();
    }

    fn deliver(&self, mut callback: impl FnMut(&[Reading], u64)) {
        let is_due = |state: &State| {
            state.held.len() >= self.options.watermark
                || state.deliveries.asked > state.deliveries.done
                || state.is_closed
        };
        loop {
            let mut state = self.until(lock(&self.state), is_due);
            let (readings, dropped) = (std::mem::take(&mut state.held), state.dropped);
            state.takings += 1;
            let (asked, was_last) = (state.deliveries.asked, state.is_closed);
            self.changed.notify_all();
            drop(state);
            if !readings.is_empty() {
                callback::call(|| callback(&readings, dropped));
            }
            lock(&self.state).deliveries.done = if was_last { u64::MAX } else { asked };
            self.changed.notify_all();
            if was_last {
                return;
            }
        }
    }

    fn take_samples(&self) {
        let has_news = |state: &State| !state.requests.is_empty() || state.is_closed;
        loop {
            let Some(request) = self.until(lock(&self.state), has_news).requests.pop_front() else {
                return;
            };
            self.put(callback::call(request).unwrap_or_default());
            lock(&self.state).samples.done += 1;
            self.changed.notify_all();
        }
    }
}

impl Buffer {
    pub fn new(
        options: BufferOptions,
        callback: impl FnMut(&[Reading], u64) + Send + 'static,
    ) -> Result<Self> {
        if !(1..=options.capacity).contains(&options.watermark) {
            return Err(Status::InvalidArgument
                .because("give a capacity above 0, and a watermark from 1 up to it"));
        }
        let shared = Arc::new(Shared {
            options,
            state: Mutex::new(State::default()),
            changed: Condvar::new(),
        });
        let buffer = Self { shared: shared.clone(), threads: Mutex::new(Vec::new()) };
        let deliverer = shared.clone();
        buffer
            .spawn(move || deliverer.deliver(callback))
            .and_then(|()| buffer.spawn(move || shared.take_samples()))
            .inspect_err(|_| buffer.close())?;
        Ok(buffer)
    }

    fn spawn(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let thread = thread::Builder::new().name("wavetap-buffer".into()).spawn(work);
        let thread = thread.map_err(|error| {
            Status::OutOfResources
                .because(format!("cannot start a thread: {error}. Check `ulimit -u`"))
        })?;
        lock(&self.threads).push(thread);
        Ok(())
    }

    /// Takes a sample now, after any that were asked for before, so that readings stay in order.
    pub fn put(&self, take: impl FnOnce() -> Vec<Reading>) {
        self.settle();
        self.shared.put(take());
    }

    /// `count` is how many readings it will give.
    pub fn put_later(&self, request: Request, count: usize) {
        let mut state = lock(&self.shared.state);
        let has_room = |state: &State| state.requests.len() < MOST_REQUESTS;
        if !has_room(&state) && self.shared.options.on_full == OnFull::Drop {
            state.dropped += count as u64;
            return;
        }
        state = self.shared.until(state, has_room);
        state.requests.push_back(request);
        state.samples.asked += 1;
        self.shared.changed.notify_all();
    }

    /// Waits until the samples that have been asked for have been taken.
    pub fn settle(&self) {
        let state = lock(&self.shared.state);
        let asked = state.samples.asked;
        drop(self.shared.until(state, |state| state.samples.done >= asked));
    }

    pub fn flush(&self) {
        self.settle();
        let mut state = lock(&self.shared.state);
        state.deliveries.asked += 1;
        let asked = state.deliveries.asked;
        self.shared.changed.notify_all();
        drop(self.shared.until(state, |state| state.deliveries.done >= asked));
    }

    pub fn dropped(&self) -> u64 {
        lock(&self.shared.state).dropped
    }

    /// Delivers the rest, and ends the threads. No sample may be under way.
    pub fn close(&self) {
        let mut threads = lock(&self.threads);
        lock(&self.shared.state).is_closed = true;
        self.shared.changed.notify_all();
        threads.drain(..).for_each(|thread| _ = thread.join());
    }
}
