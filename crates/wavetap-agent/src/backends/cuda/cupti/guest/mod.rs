//! Serves the program's own profiler, such as torch.profiler, Proton or JAX's, beside the agent.
//!
//! CUPTI has one set of buffer callbacks, one clock and one set of switches for the whole process. The
//! agent keeps them, and takes the guest's calls to change them. CUPTI then traces what either wants, and
//! the guest gets a copy of the records that it asked for, on its own clock and in its own buffers.
//! Its callbacks around API calls need no sharing, and come straight from CUPTI.

mod delivery;
mod hooks;
mod requests;

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use wavetap_vendor::cupti::sharing::Relayed;
use wavetap_vendor::cupti::{Api, CuptiError, kind};

use self::delivery::{Delivery, Due};
pub use self::hooks::WATCHER;
use self::requests::Requests;
use super::switches::User;
use super::{Cuda, attachment, subscription};
use crate::{guard, link, ring};

/// How long a guest's forced flush waits for work that is still running.
const FLUSH_PATIENCE: Duration = Duration::from_millis(250);

/// `requests` is never held across a call to CUPTI or to the guest, since either may call back.
struct Guest {
    cuda: &'static Cuda,
    relayed: Relayed,
    requests: Mutex<Requests>,
    delivery: Delivery,
}

static GUEST: OnceLock<Guest> = OnceLock::new();
static HAS_TAKEN_OVER: AtomicBool = AtomicBool::new(false);

/// `None` if the program's calls are to go straight to CUPTI.
fn guest() -> Option<&'static Guest> {
    let guest = GUEST.get().or_else(|| {
        let cuda = attachment::for_guest()?;
        let relayed = Relayed::load(&cuda.cupti.path).ok()?;
        link::inform("The program's own profiler shared CUPTI with wavetap, so this recording includes its overhead.");
        Some(GUEST.get_or_init(|| Guest { cuda, relayed, requests: Mutex::default(), delivery: Delivery::new(cuda.clock) }))
    });
    guest.filter(|_| !has_taken_over())
}

/// Whether the agent has left CUPTI to a guest for good.
pub fn has_taken_over() -> bool {
    HAS_TAKEN_OVER.load(Relaxed)
}

/// For each thread that calls CUDA. Only the thread itself knows the id that a guest may want for it.
#[inline(always)]
pub fn note_thread() {
    thread_local!(static IS_NOTED: Cell<bool> = const { Cell::new(false) });
    if let Some(guest) = GUEST.get().filter(|_| !IS_NOTED.replace(true)) {
        // SAFETY: this has no preconditions.
        let pthread = unsafe { libc::pthread_self() } as u32;
        guard::guarded(|| guest.delivery.note_thread(ring::current_tid(), pthread));
    }
}

/// Keeps those of a completed buffer's records that a guest asked for.
pub fn offer<'a>(records: impl Iterator<Item = &'a [u8]> + Clone) {
    if let Some(guest) = GUEST.get() {
        let wanted = guard::lock(&guest.requests).select(records);
        guest.delivery.add(wanted);
    }
}

pub fn poll() {
    GUEST.get().inspect(|guest| guest.delivery.fill_buffers(Due::Full));
}

impl Guest {
    fn enable(&self, asked: u32) -> Result<(), CuptiError> {
        let Cuda { cupti, functions, switches, clock, .. } = self.cuda;
        let is_serializing = guard::lock(switches).is_on_for(User::Agent, kind::SERIAL_KERNEL);
        if is_serializing && asked == kind::CONCURRENT_KERNEL {
            attachment::give_up_callbacks();
        }
        // CUPTI cannot time kernels in both ways at once, and their records are alike.
        let traced = if asked == kind::SERIAL_KERNEL && !is_serializing {
            kind::CONCURRENT_KERNEL
        } else {
            asked
        };
        guard::lock(&self.requests).open(traced, asked, clock.now());
        let enabled = match Api::of_kind(traced) {
            Some(api) => guard::lock(switches).trace_all_functions(cupti, functions, api),
            None => guard::lock(switches).set(cupti, User::Guest, traced, true),
        };
        match enabled {
            Ok(()) => self.delivery.hold_buffer(),
            Err(_) => _ = guard::lock(&self.requests).close(asked, clock.now()),
        }
        enabled
    }

    fn disable(&self, asked: u32) -> Result<(), CuptiError> {
        let Cuda { cupti, switches, clock, .. } = self.cuda;
        let traced = guard::lock(&self.requests).close(asked, clock.now());
        match traced.filter(|&traced| Api::of_kind(traced).is_none()) {
            Some(traced) => guard::lock(switches).set(cupti, User::Guest, traced, false),
            None => Ok(()),
        }
    }

    fn trace_function(&self, api: Api, id: u32, on: bool) -> Result<(), CuptiError> {
        let Cuda { cupti, functions, clock, .. } = self.cuda;
        guard::lock(&self.requests).set_function(api, id, on, clock.now());
        if on && functions.get(api, id).is_none() {
            cupti.trace_function(api, id, true)?;
        }
        Ok(())
    }

    /// Forcing a flush discards the times of work that is running, so it is the last resort.
    fn flush_all(&self) -> Result<(), CuptiError> {
        let Cuda { cupti, buffers, .. } = self.cuda;
        let began = Instant::now();
        while began.elapsed() < FLUSH_PATIENCE {
            cupti.flush(false)?;
            if buffers.older_than(began.elapsed()).is_empty() {
                return Ok(());
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        cupti.flush(true)
    }

    fn flush(&self, forced: bool) -> Result<(), CuptiError> {
        if forced {
            self.flush_all()?;
            guard::lock(&self.requests).forget_closed();
        } else {
            self.cuda.cupti.flush(false)?;
        }
        let is_tracing = !guard::lock(&self.requests).open_kinds().is_empty();
        self.delivery.fill_buffers(if is_tracing { Due::Used } else { Due::All });
        if is_tracing {
            self.delivery.hold_buffer();
        }
        Ok(())
    }

    /// What `cuptiFinalize` would undo of the guest's own. CUPTI itself stays attached.
    fn finalize(&self) -> Result<(), CuptiError> {
        let kinds = guard::lock(&self.requests).open_kinds();
        kinds.into_iter().try_for_each(|kind| self.disable(kind))?;
        // A forced flush would cost the agent the times of work that is still running.
        self.flush(false)?;
        *guard::lock(&self.requests) = Requests::default();
        self.delivery.reset();
        Ok(())
    }

    /// Keeps what has been traced, and leaves CUPTI as if the agent had never used it.
    fn give_way(&self) {
        let Cuda { cupti, switches, .. } = self.cuda;
        HAS_TAKEN_OVER.store(true, Relaxed);
        let kinds = guard::lock(switches).kinds(User::Agent);
        for kind in kinds {
            let _ = guard::lock(switches).set(cupti, User::Agent, kind, false);
        }
        subscription::give_up();
        let _ = cupti.flush(true);
        super::report_takeover();
        // SAFETY: it takes no argument.
        self.relayed.cuptiFinalize.map(|finalize| unsafe { finalize() });
    }
}
