//! A signal of the agent's own, which a GPU takes from 1 to 0.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use wavetap_vendor::rocm::hsa::POLLED_SIGNAL;

use crate::backends::amd::hsa::{call, entry, forward};
use crate::guard;

/// A wait spins for about as long as a small copy takes, and then naps.
const SPIN: Duration = Duration::from_micros(200);
const NAP: Duration = Duration::from_micros(100);

static ALL: Mutex<Vec<Signal>> = Mutex::new(Vec::new());

/// It lasts as long as the runtime, since a GPU may yet write to it.
#[derive(Clone, Copy)]
pub struct Signal(pub u64);

impl Signal {
    pub fn new() -> Option<Self> {
        let mut handle = 0u64;
        // SAFETY: the arguments are plain values, and a place for the answer.
        unsafe { call!(hsa_amd_signal_create(1, 0, 0, POLLED_SIGNAL, &raw mut handle)) }
            .then_some(())?;
        guard::lock(&ALL).push(Self(handle));
        Some(Self(handle))
    }

    /// As the runtime shuts down, which may otherwise print that they leaked.
    pub fn destroy_all() {
        for signal in guard::lock(&ALL).drain(..).filter(|signal| signal.has_fired()) {
            // SAFETY: the signal is live, and nothing has it any longer.
            unsafe { _ = call!(hsa_signal_destroy(signal.0)) };
        }
    }

    pub fn rearm(self) -> Self {
        // SAFETY: the signal is live.
        unsafe { _ = call!(hsa_signal_store_screlease(self.0, 1)) };
        self
    }

    pub fn has_fired(self) -> bool {
        // SAFETY: as above.
        (unsafe { forward(const { entry("hsa_signal_load_scacquire") }, [self.0 as usize]) }) as i64
            <= 0
    }

    /// Says whether it fired in time.
    pub fn wait(self, limit: Duration) -> bool {
        let start = Instant::now();
        while !self.has_fired() {
            match start.elapsed() {
                waited if waited > limit => return false,
                waited if waited > SPIN => std::thread::sleep(NAP),
                _ => std::thread::yield_now(),
            }
        }
        true
    }
}
