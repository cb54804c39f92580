//! What the agent needs in a context to time its work: events, pinned memory, two tiny kernels, and a clock.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::time::{ClockId, clock_gettime};
use wavetap_vendor::cuda_direct::{EVENT_WITHOUT_TIME, NON_BLOCKING, PORTABLE_AND_MAPPED};

use super::gates::{Gates, MOST_GATES};
use super::{ask, call};
use crate::guard;

/// `stamp` stores the device's clock.
const KERNELS: &CStr = c".version 6.0\n.target sm_50\n.address_size 64
    .visible .global .u64 wavetap_word;
    .visible .entry wavetap_nothing() { ret; }
    .visible .entry wavetap_stamp(.param .u64 place) {
        .reg .u64 address, now;
        mov.u64 now, %globaltimer;
        ld.param.u64 address, [place];
        st.u64 [address], now;
        ret;
    }";
const MOST_STAMPS: usize = 128 << 10;
const GATE_BYTES: usize = MOST_GATES * size_of::<u32>();
/// An event says little about the device's clock unless it is seen this soon after it happens.
const PROMPT: Duration = Duration::from_micros(200);
/// A GPU that is shared answers only in its turn. That is waited for at first, and then now and again.
const A_TURN: Duration = Duration::from_millis(40);
const BETWEEN_TURNS: Duration = Duration::from_secs(10);

/// Events, and the number of a gate.
#[derive(Clone, Copy)]
pub struct Timer {
    pub start: usize,
    pub end: usize,
    /// It takes no time, and so is cheaper to record.
    pub marker: usize,
    pub gate: usize,
}

/// The parts that never change.
pub struct Fixtures {
    /// `None` where a launch may wait for its kernel.
    pub gates: Option<&'static Gates>,
    pub stream: usize,
    pub empty_kernel: usize,
    pub stamp_kernel: usize,
    /// A word on the device, and one of pinned memory. Neither is ever read.
    pub spare_words: (u64, usize),
    stamps: &'static [AtomicU64],
    stamps_address: u64,
    /// In order.
    taken_stamps: Mutex<Vec<Range<usize>>>,
}

/// Places for a graph's twin to store times in.
pub struct Stamps {
    fixtures: Arc<Fixtures>,
    places: Range<usize>,
}

pub struct Instruments {
    pub fixtures: Arc<Fixtures>,
    spare: Vec<Timer>,
    timers: usize,
    /// An event and when it happened, by `CLOCK_BOOTTIME`.
    anchor: Option<(usize, f64)>,
    /// Events take turns to be the anchor.
    anchors: [usize; 2],
    last_patient: Instant,
}

pub fn boot_ns() -> f64 {
    let time = clock_gettime(ClockId::Boottime);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// `None` until both have happened.
///
/// # Safety
/// Both events must be live.
pub unsafe fn elapsed_ns(from: usize, to: usize) -> Option<f64> {
    // SAFETY: the caller's promise.
    unsafe { ask!(cuEventElapsedTime(_, from, to)) }.map(|ms: f32| f64::from(ms) * 1e6)
}

impl Instruments {
    /// Loading a module may wait for the device, so this comes before the program has given it any work.
    ///
    /// # Safety
    /// The context must be current.
    pub unsafe fn new() -> Option<Self> {
        let spare_offset = GATE_BYTES + MOST_STAMPS * size_of::<u64>();
        let bytes = spare_offset + size_of::<u64>();
        let is_blocking =
            std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value != "0");
        // SAFETY: the caller's promise. The memory is new, zeroed, and never unmapped, so that no end of the
        // context can take it from the watchdog. Being shared, it is not copied on a write after a fork.
        unsafe {
            let writable = ProtFlags::READ | ProtFlags::WRITE;
            let memory =
                mm::mmap_anonymous(std::ptr::null_mut(), bytes, writable, MapFlags::SHARED).ok()?;
            call!(cuMemHostRegister_v2(memory.addr(), bytes, PORTABLE_AND_MAPPED)).then_some(())?;
            let address = ask!(cuMemHostGetDevicePointer_v2(_, memory.addr(), 0))?;
            let gates = std::slice::from_raw_parts(memory.cast::<AtomicU32>(), MOST_GATES);
            let module = ask!(cuModuleLoadData(_, KERNELS.as_ptr()))?;
            let kernel = |name: &CStr| {
                ask!(cuModuleGetFunction(_, module, name.as_ptr()))
                    .filter(|&kernel| call!(cuFuncLoad(kernel)))
            };
            let (mut lowest, mut highest) = (0, 0);
            call!(cuCtxGetStreamPriorityRange(&mut lowest, &mut highest));
            let fixtures = Fixtures {
                stream: ask!(cuStreamCreateWithPriority(_, NON_BLOCKING, highest))?,
                empty_kernel: kernel(c"wavetap_nothing")?,
                stamp_kernel: kernel(c"wavetap_stamp")?,
                spare_words: (
                    ask!(cuModuleGetGlobal_v2(
                        _,
                        std::ptr::null_mut(),
                        module,
                        c"wavetap_word".as_ptr()
                    ))?,
                    memory.addr() + spare_offset,
                ),
                stamps: std::slice::from_raw_parts(memory.byte_add(GATE_BYTES).cast(), MOST_STAMPS),
                stamps_address: address + GATE_BYTES as u64,
                taken_stamps: Mutex::default(),
                gates: (!is_blocking).then(|| Gates::new(gates, address)).flatten(),
            };
            let anchors = [ask!(cuEventCreate(_, 0))?, ask!(cuEventCreate(_, 0))?];
            Some(Self {
                fixtures: fixtures.into(),
                spare: Vec::new(),
                timers: 0,
                anchor: None,
                anchors,
                last_patient: Instant::now(),
            })
        }
    }

    pub fn take_spare(&mut self) -> Option<Timer> {
        self.spare.pop()
    }

    /// # Safety
    /// The context must be current.
    pub unsafe fn make_timer(&mut self) -> Option<Timer> {
        (self.timers < MOST_GATES).then_some(())?;
        // SAFETY: the caller's promise.
        let event = |flags| unsafe { ask!(cuEventCreate(_, flags)) };
        let (start, end, marker) = (event(0)?, event(0)?, event(EVENT_WITHOUT_TIME)?);
        self.timers += 1;
        Some(Timer { start, end, marker, gate: self.timers - 1 })
    }

    pub fn put_back(&mut self, timer: Timer) {
        self.spare.push(timer);
    }

    /// Ties the device's clock to the host's afresh, if the device answers promptly.
    ///
    /// # Safety
    /// The context must be live.
    pub unsafe fn set_clock(&mut self) {
        let is_first_in_use = self.anchor.is_some_and(|(event, _)| event == self.anchors[0]);
        let (event, asked, mut before) =
            (self.anchors[usize::from(is_first_in_use)], Instant::now(), boot_ns());
        let is_patient = self.anchor.is_none() || self.last_patient.elapsed() > BETWEEN_TURNS;
        if is_patient {
            self.last_patient = asked;
        }
        let patience = if is_patient { A_TURN } else { PROMPT };
        // SAFETY: the caller's promise.
        let mut is_waiting = unsafe { call!(cuEventRecord(event, self.fixtures.stream)) };
        while is_waiting {
            let polled = boot_ns();
            // SAFETY: as above.
            let (has_happened, after) = (unsafe { call!(cuEventQuery(event)) }, boot_ns());
            if has_happened && (self.anchor.is_none() || after - before < PROMPT.as_nanos() as f64)
            {
                (self.anchor, self.last_patient) = (Some((event, before.midpoint(after))), asked);
            }
            (before, is_waiting) = (polled, !has_happened && asked.elapsed() < patience);
        }
    }

    /// When an event happened, by `CLOCK_BOOTTIME`.
    ///
    /// # Safety
    /// The event must be a live one of this context.
    pub unsafe fn time_of(&self, event: usize) -> Option<f64> {
        let (anchor, ns) = self.anchor?;
        // SAFETY: the caller's promise.
        Some(ns + unsafe { elapsed_ns(anchor, event) }?)
    }
}

impl Drop for Instruments {
    fn drop(&mut self) {
        self.fixtures.gates.inspect(|gates| gates.retire());
    }
}

impl Stamps {
    pub fn take(fixtures: &Arc<Fixtures>, count: usize) -> Option<Self> {
        let mut taken = guard::lock(&fixtures.taken_stamps);
        let starts = std::iter::once(0).chain(taken.iter().map(|places| places.end));
        let ends = taken.iter().map(|places| places.start).chain([MOST_STAMPS]);
        let (position, (start, _)) =
            starts.zip(ends).enumerate().find(|(_, (start, end))| end - start >= count)?;
        taken.insert(position, start..start + count);
        Some(Self { fixtures: fixtures.clone(), places: start..start + count })
    }

    pub fn device_address(&self, stamp: usize) -> u64 {
        self.fixtures.stamps_address + ((self.places.start + stamp) * size_of::<u64>()) as u64
    }

    pub fn all(&self) -> &[AtomicU64] {
        &self.fixtures.stamps[self.places.clone()]
    }
}

impl Drop for Stamps {
    fn drop(&mut self) {
        guard::lock(&self.fixtures.taken_stamps).retain(|places| *places != self.places);
    }
}
