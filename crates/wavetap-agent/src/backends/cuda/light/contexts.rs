//! The program's contexts, each with the work whose times have yet to be read.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, Once};
use std::time::{Duration, Instant};

use wavetap_vendor::cuda_direct::RELAXED_CAPTURE;
use wavetap_vendor::cuda_driver::describe_device;

use super::calibration::{self, Calibration, Excess};
use super::instruments::{Instruments, Timer};
use super::pending::Pending;
use super::progress::Tails;
use super::roles::Doomed;
use super::{Engine, ask, call, known};
use crate::{guard, link};

/// With this much pending, a launch that needs a timer first looks for one that has come free.
const MANY_PENDING: usize = 256;
/// For the trials, so that the program's first kernel does not disturb them.
const CALIBRATION_WAIT: Duration = Duration::from_millis(20);

/// It lasts as long as the process, since threads remember it.
pub struct Context {
    pub handle: usize,
    id: u64,
    index: i32,
    /// As records give it.
    pub device: u16,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    /// `None` if they could not be made, or the context has gone.
    pub instruments: Option<Instruments>,
    calibrated: Calibrated,
    /// In the order of their launches.
    pub pending: VecDeque<Pending>,
    pub tails: Tails,
}

#[derive(Default)]
enum Calibrated {
    #[default]
    NotYet,
    Measuring(Calibration),
    Done(Excess),
}

/// Held while the housekeeper uses any of them, and while one is destroyed.
static LIVE: Mutex<Vec<&'static Context>> = Mutex::new(Vec::new());

pub fn live() -> MutexGuard<'static, Vec<&'static Context>> {
    guard::lock(&LIVE)
}

/// While it is kept, a call such as `cuEventQuery` cannot spoil a stream capture that another thread has begun.
pub struct BesideCaptures {
    own_mode: i32,
}

impl BesideCaptures {
    pub fn new() -> Self {
        let mut own_mode = RELAXED_CAPTURE;
        // SAFETY: it is a valid mode, and a place for the old one.
        unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut own_mode)) };
        Self { own_mode }
    }
}

impl Drop for BesideCaptures {
    fn drop(&mut self) {
        // SAFETY: this undoes `new`.
        unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut self.own_mode)) };
    }
}

/// Makes a context current, in a way that cannot disturb another thread's stream capture.
pub struct Entered(Option<BesideCaptures>);

impl Entered {
    /// # Safety
    /// The context must be live.
    pub unsafe fn new(context: usize) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { call!(cuCtxPushCurrent_v2(context)) }.then(|| Self(Some(BesideCaptures::new())))
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        drop(self.0.take());
        // SAFETY: this undoes `new`.
        unsafe { ask!(cuCtxPopCurrent_v2(_)) };
    }
}

impl Context {
    /// # Safety
    /// `handle` must be a live context.
    pub unsafe fn of(engine: &Engine, handle: usize) -> Option<&'static Self> {
        let mut live = live();
        if let Some(known) = live.iter().find(|context| context.handle == handle) {
            return Some(known);
        }
        // SAFETY: the caller's promise.
        unsafe {
            let _entered = Entered::new(handle)?;
            let (mut id, index) = (0, ask!(cuCtxGetDevice(_))?);
            call!(cuCtxGetId(handle, &mut id));
            // All of them, so that the recording numbers them as CUDA does, whichever is used first.
            static DESCRIBED: Once = Once::new();
            DESCRIBED.call_once(|| {
                let devices =
                    (0..ask!(cuDeviceGetCount(_)).unwrap_or(0)).filter_map(describe_device);
                devices.for_each(|device| link::define_device(engine.ids, device));
            });
            let mut state = State { instruments: Instruments::new(), ..State::default() };
            if state.instruments.is_none() {
                link::warn(
                    "Work in a CUDA context was counted but not timed, because the driver refused wavetap its events, \
                     pinned memory or kernels. Check that the GPU has memory to spare, and that CUDA_DISABLE_PTX_JIT is not set.",
                );
            }
            if engine.may_time() {
                let began = Instant::now();
                while state.instruments.is_some()
                    && state.excess().is_none()
                    && began.elapsed() < CALIBRATION_WAIT
                {}
                state.instruments.iter_mut().for_each(|instruments| instruments.set_clock());
            }
            let device = engine.ids.small(index as u32);
            let context =
                Box::leak(Box::new(Self { handle, id, index, device, state: state.into() }));
            live.push(context);
            Some(context)
        }
    }

    /// Never held while a gate is closed.
    pub fn state(&self) -> MutexGuard<'_, State> {
        guard::lock(&self.state)
    }

    /// # Safety
    /// The context must be live.
    pub unsafe fn take_timer(&self, engine: &Engine, state: &mut State) -> Option<Timer> {
        state.instruments.as_mut()?.take_spare().or_else(|| {
            // SAFETY: the caller's promise.
            unsafe {
                let _entered = Entered::new(self.handle)?;
                if state.pending.len() >= MANY_PENDING {
                    state.harvest(engine);
                }
                let instruments = state.instruments.as_mut()?;
                instruments.take_spare().or_else(|| instruments.make_timer())
            }
        })
    }
}

impl State {
    /// Begins to measure it, the first time. `None` until that is done.
    ///
    /// # Safety
    /// The context must be current.
    pub unsafe fn excess(&mut self) -> Option<Excess> {
        let instruments = self.instruments.as_mut()?;
        // SAFETY: the caller's promise.
        unsafe {
            match &self.calibrated {
                Calibrated::Done(excess) => return Some(*excess),
                Calibrated::NotYet => {
                    let timers =
                        (0..calibration::TRIALS).map_while(|_| instruments.make_timer()).collect();
                    self.calibrated =
                        Calibrated::Measuring(Calibration::begin(&instruments.fixtures, timers));
                }
                Calibrated::Measuring(trials) => {
                    let excess = trials.excess()?;
                    trials.0.iter().for_each(|&timer| instruments.put_back(timer));
                    self.calibrated = Calibrated::Done(excess);
                    return Some(excess);
                }
            }
        }
        None
    }
}

/// Runs a call that may destroy a context, having read what times there are to read.
///
/// # Safety
/// `argument` must be that call's first.
pub unsafe fn destroy(
    engine: &Engine,
    doomed: Doomed,
    argument: usize,
    destroy: impl FnOnce() -> i32,
) -> i32 {
    // SAFETY: the caller's promise. A context is live until it has left the list, and a device's primary one
    // keeps its handle even then.
    unsafe {
        let handle = match doomed {
            Doomed::Context => Some(argument),
            Doomed::GreenContext => ask!(cuCtxFromGreenCtx(_, argument)),
            Doomed::Device => None,
        };
        let is_at_risk = |context: &Context| {
            handle.map_or(context.index == argument as i32, |handle| context.handle == handle)
        };
        let mut live = live();
        for context in live.iter().filter(|context| is_at_risk(context) && engine.may_time()) {
            if let Some(_entered) = Entered::new(context.handle) {
                context.state().harvest(engine);
            }
        }
        let status = destroy();
        live.retain(|context| {
            let mut id = 0;
            let has_gone = is_at_risk(context)
                && status == 0
                && (handle.is_some()
                    || !call!(cuCtxGetId(context.handle, &mut id))
                    || id != context.id);
            if has_gone {
                let pending = std::mem::take(&mut *context.state()).pending;
                engine.sent.fetch_add(pending.len() as u64, Relaxed);
                pending.into_iter().for_each(Pending::give_up);
                known::forget_handles();
            }
            !has_gone
        });
        status
    }
}
