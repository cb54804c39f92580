//! Holds a stream back until a launch and the events around it have all been queued. Otherwise, on an idle
//! stream, the events would time the host's call as well as the kernel.
//!
//! A gate is a word of pinned memory that the stream waits on. Should the call block behind its own gate, or
//! its thread be diverted by a signal, the watchdog opens the gate. It never calls the driver, so nothing can
//! hold it up.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::call;
use crate::{guard, housekeeper};

pub const MOST_GATES: usize = 4096;
/// A gate stays closed for at most two of these.
const WATCHDOG_PERIOD: Duration = Duration::from_millis(10);
/// `CU_STREAM_WAIT_VALUE_GEQ`, which allows for a count that wraps.
const AT_LEAST: u32 = 0;

/// One context's.
pub struct Gates {
    /// How often each has been opened. The device reads these.
    opened: &'static [AtomicU32],
    device_address: u64,
    /// How often each has been closed.
    closed: Box<[AtomicU32]>,
}

pub struct Closed<'a> {
    opened: &'a AtomicU32,
    ticket: u32,
}

static WATCHED: Mutex<Vec<&'static Gates>> = Mutex::new(Vec::new());

impl Gates {
    /// `None` if there can be no watchdog.
    pub fn new(opened: &'static [AtomicU32], device_address: u64) -> Option<&'static Self> {
        static HAS_WATCHDOG: OnceLock<bool> = OnceLock::new();
        HAS_WATCHDOG.get_or_init(|| housekeeper::spawn("wavetap-gates", watch).is_ok()).then(|| {
            let closed = opened.iter().map(|word| AtomicU32::new(word.load(Relaxed))).collect();
            let gates = &*Box::leak(Box::new(Self { opened, device_address, closed }));
            guard::lock(&WATCHED).push(gates);
            gates
        })
    }

    /// For when its context has gone.
    pub fn retire(&self) {
        guard::lock(&WATCHED).retain(|gates| !std::ptr::eq(*gates, self));
    }

    /// # Safety
    /// The stream must be a live one of this context, and no other thread may be using this gate.
    pub unsafe fn close(&self, gate: usize, stream: usize) -> Option<Closed<'_>> {
        let ticket = self.closed[gate].fetch_add(1, SeqCst).wrapping_add(1);
        let closed = Closed { opened: &self.opened[gate], ticket };
        let address = self.device_address + (gate * size_of::<u32>()) as u64;
        // SAFETY: the caller's promise.
        unsafe { call!(cuStreamWaitValue32_v2(stream, address, ticket, AT_LEAST)) }
            .then_some(closed)
    }
}

impl Closed<'_> {
    /// Whether the watchdog has left it alone so far.
    pub fn has_held(&self) -> bool {
        self.opened.load(SeqCst) != self.ticket
    }
}

impl Drop for Closed<'_> {
    fn drop(&mut self) {
        self.opened.store(self.ticket, SeqCst);
    }
}

fn watch() {
    let mut were_closed = Vec::<(&AtomicU32, u32)>::new();
    loop {
        std::thread::sleep(WATCHDOG_PERIOD);
        for (opened, ticket) in were_closed.drain(..) {
            let _ = opened.compare_exchange(ticket.wrapping_sub(1), ticket, SeqCst, SeqCst);
        }
        for gates in guard::lock(&WATCHED).iter() {
            let tickets = gates.closed.iter().map(|closed| closed.load(SeqCst));
            let all = gates.opened.iter().zip(tickets);
            were_closed.extend(all.filter(|(opened, ticket)| opened.load(SeqCst) != *ticket));
        }
    }
}
