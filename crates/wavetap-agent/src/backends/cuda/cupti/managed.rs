//! Turns on the records of managed memory's migrations and page faults.
//!
//! CUPTI refuses them until `cuInit` has returned, and the agent is started from within it. So the agent's
//! thread tries every millisecond, which is long before the program can have made a context.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use wavetap_vendor::cupti::kind;
use wavetap_wire::Table;

use super::Cuda;
use super::switches::User;
use crate::{guard, link};

const RETRY_AFTER: Duration = Duration::from_millis(1);
/// `cuInit` has failed, if it has not returned by then.
const PATIENCE: Duration = Duration::from_secs(60);

enum State {
    Waiting(Instant),
    On,
    Off(String),
}

pub struct Managed(Mutex<State>);

impl Managed {
    pub fn new(is_counting: bool) -> Self {
        let under_counters = || State::Off("they are not traced under --counters".into());
        Self(Mutex::new(if is_counting {
            under_counters()
        } else {
            State::Waiting(Instant::now())
        }))
    }

    /// Says whether CUDA is still starting, in which case the housekeeper has been told to call again.
    pub fn is_awaiting_driver(&self, cuda: &Cuda) -> bool {
        let State::Waiting(since) = *guard::lock(&self.0) else { return false };
        let enable = |()| {
            guard::lock(&cuda.switches).set(&cuda.cupti, User::Agent, kind::MANAGED_MEMORY, true)
        };
        let state = match cuda.cupti.choose_migrations_and_faults().and_then(enable) {
            Ok(()) => State::On,
            Err(error) if error.is_not_ready() && since.elapsed() < PATIENCE => {
                std::thread::sleep(RETRY_AFTER);
                link::existing().inspect(|link| link.gate().ring_bell());
                return true;
            }
            Err(error) => {
                State::Off(format!("CUPTI cannot trace them here (error {})", error.status()))
            }
        };
        *guard::lock(&self.0) = state;
        false
    }

    /// The program has allocated managed memory.
    pub fn note_use(&self) {
        let state = guard::lock(&self.0);
        let reason = match &*state {
            State::On => return,
            State::Waiting(_) => {
                "the program used managed memory before wavetap could start tracing it"
            }
            State::Off(reason) => reason,
        };
        let text =
            format!("managed memory's migrations and page faults are missing, since {reason}");
        link::report_missing(Table::Copies, &text);
    }
}
