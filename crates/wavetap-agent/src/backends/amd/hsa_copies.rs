//! The times of HSA's asynchronous copies.
//!
//! A copy's times are kept in its completion signal, which the program may reuse or destroy the moment
//! that it fires. So the copy is given a signal of ours, whose handler reads them and then fires the
//! program's. The handler has to call the runtime for both.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wavetap_vendor::rocm::hsa::{CONDITION_LESS_THAN, SIGNAL_TIMES_OFFSET};
use wavetap_wire::Table;
use wavetap_wire::record::{Transfer, TransferKind, Work, WorkClock};

use super::hsa::{self, call, entry};
use super::{IDS, gpu};
use crate::backend::{Backend, Progress};
use crate::{ending, link, thread};

/// Far above the numbers of HIP's streams.
pub const QUEUE: u64 = 1_000_000_000;

struct Copies {
    begun: AtomicU64,
    ended: AtomicU64,
}

static COPIES: Copies = Copies { begun: AtomicU64::new(0), ended: AtomicU64::new(0) };

pub struct Copy {
    ours: usize,
    theirs: usize,
    transfer: Transfer,
}

/// Puts a signal of ours in the arguments. `None` leaves the copy as it is, and it is counted as lost.
///
/// # Safety
/// `arguments` must be those of the copy function `function`.
pub unsafe fn prepare(
    function: usize,
    arguments: &mut [usize],
    correlation: u64,
) -> Option<Box<Copy>> {
    let node = |agent: usize| gpu(agent as u64).map(|gpu| gpu.facts.id);
    let (device, kind, bytes, signal) = if function
        == const { entry("hsa_amd_memory_async_copy_rect") }
    {
        // SAFETY: the caller's promise. The range's width is in bytes.
        let bytes = unsafe { (arguments[4] as *const [u32; 3]).as_ref() }?
            .iter()
            .map(|&size| u64::from(size))
            .product();
        (node(arguments[5]), wavetap_vendor::rocm::hip::direction(arguments[6] as u32), bytes, 9)
    } else {
        // OpenMP names its GPU for both ends, so the memory's own owner comes first.
        let owner = |address: usize, named: usize| match hsa::pointer_info(address as u64) {
            Some(info) if info.is_locked() => None,
            info => node(info.map_or(named, |info| info.owner as usize)),
        };
        let (to, from) = (owner(arguments[0], arguments[1]), owner(arguments[2], arguments[3]));
        let kind = match (from, to) {
            (None, None) => TransferKind::HostToHost,
            (None, _) => TransferKind::HostToDevice,
            (_, None) => TransferKind::DeviceToHost,
            _ if from == to => TransferKind::DeviceToDevice,
            _ => TransferKind::PeerToPeer,
        };
        (from.or(to), kind, arguments[4] as u64, 7)
    };
    // The runtime refuses a copy with no signal, and must go on doing so.
    let (theirs, mut ours) = (Some(arguments[signal]).filter(|&signal| signal != 0)?, 0usize);
    // SAFETY: the arguments are plain values, and places for answers.
    unsafe {
        // Each time, because the program or HIP may have turned it off.
        call!(hsa_amd_profiling_async_copy_enable(1)).then_some(())?;
        call!(hsa_signal_create(1, 0, 0, &raw mut ours)).then_some(())?;
    }
    arguments[signal] = ours;
    let (queue, device) = (IDS.queue(QUEUE), IDS.small(device.unwrap_or(0)));
    let work = Work {
        correlation,
        queue,
        device,
        clock: WorkClock::Boot as u8,
        promised: 1,
        ..Work::default()
    };
    Some(Box::new(Copy { ours, theirs, transfer: Transfer::new(work, kind, bytes) }))
}

pub fn issued(copy: Option<Box<Copy>>, succeeded: bool) {
    if succeeded {
        link::promise(Table::Copies);
    }
    let Some(copy) = copy else { return };
    let ours = copy.ours;
    // SAFETY: the signal is ours, and `finished` is given the box exactly once.
    unsafe {
        if !succeeded {
            _ = call!(hsa_signal_destroy(ours));
            return;
        }
        COPIES.begun.fetch_add(1, Relaxed);
        let copy = Box::into_raw(copy);
        if !call!(hsa_amd_signal_async_handler(
            ours,
            CONDITION_LESS_THAN,
            1,
            finished as *const (),
            copy
        )) {
            // The program's signal must fire all the same.
            _ = call!(hsa_signal_wait_scacquire(ours, CONDITION_LESS_THAN, 1, usize::MAX));
            finished(0, copy);
        }
    }
    ending::serve(&COPIES);
    ending::work_issued();
}

unsafe extern "C" fn finished(value: i64, copy: *mut Copy) -> bool {
    // SAFETY: `issued` gave up this box, and both signals are live until they are dealt with here.
    unsafe {
        let Copy { ours, theirs, transfer } = *Box::from_raw(copy);
        let mut ticks = [0u64; 2];
        let timed =
            value == 0 && call!(hsa_amd_profiling_get_async_copy_time(ours, &raw mut ticks));
        if let Some([start, end]) = hsa::nanoseconds(ticks).filter(|_| timed) {
            let transfer = Transfer { work: Work { start, end, ..transfer.work }, ..transfer };
            thread::send(Some(Table::Copies), &transfer, &[]);
        }
        // The program may ask its own signal for the times.
        let times = |signal: usize| (signal + SIGNAL_TIMES_OFFSET) as *mut [u64; 2];
        times(theirs).write(times(ours).read());
        if value < 0 {
            _ = call!(hsa_signal_store_screlease(theirs, value));
        } else {
            _ = call!(hsa_signal_subtract_screlease(theirs, 1));
        }
        _ = call!(hsa_signal_destroy(ours));
    }
    COPIES.ended.fetch_add(1, Relaxed);
    false
}

impl Backend for Copies {
    fn poll(&self, _: bool) -> Progress {
        let ended = self.ended.load(Relaxed);
        Progress { waiting: self.begun.load(Relaxed) > ended, sent: ended }
    }
}
