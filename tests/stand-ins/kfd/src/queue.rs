//! Queues, each served by a thread that watches its write index. Doorbells are not needed.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::topology::{FIRST_GPU_ID, GPUS};
use crate::{compute, dma};

const AQL_QUEUE: u32 = 2;
/// A thread stays awake for this long, in case more work is on its way, and then naps.
const EAGER: Duration = Duration::from_micros(60);
const NAP: Duration = Duration::from_micros(100);

#[repr(C)]
pub struct Creation {
    ring: u64,
    written: u64,
    read: u64,
    doorbell_offset: u64,
    ring_bytes: u32,
    gpu: u32,
    kind: u32,
    _share_and_priority: [u32; 2],
    id: u32,
}

pub struct Queue {
    pub ring: u64,
    pub ring_bytes: u64,
    pub written: &'static AtomicU64,
    pub read: &'static AtomicU64,
    pub architecture: &'static str,
    is_destroyed: AtomicBool,
}

type Served = (Arc<Queue>, JoinHandle<Option<()>>);

/// By id.
static QUEUES: Mutex<Vec<Option<Served>>> = Mutex::new(Vec::new());

/// The memory at an address that the runtime gave. Like a GPU, this trusts it to be mapped and aligned.
pub fn long_at(address: u64) -> &'static AtomicU64 {
    // SAFETY: that trust.
    unsafe { AtomicU64::from_ptr(address as *mut u64) }
}

pub fn word_at(address: u64) -> &'static AtomicU32 {
    // SAFETY: as above.
    unsafe { AtomicU32::from_ptr(address as *mut u32) }
}

pub fn create(request: &mut Creation) {
    let queue = Arc::new(Queue {
        ring: request.ring,
        ring_bytes: request.ring_bytes.into(),
        written: long_at(request.written),
        read: long_at(request.read),
        architecture: &GPUS[(request.gpu - FIRST_GPU_ID) as usize],
        is_destroyed: AtomicBool::new(false),
    });
    let serve = if request.kind == AQL_QUEUE { compute::serve } else { dma::serve };
    let (own, mut queues) = (queue.clone(), QUEUES.lock().unwrap());
    request.id = queues.len() as u32;
    request.doorbell_offset = 3 << 62 | u64::from(request.id % 1024 * 8);
    queues.push(Some((queue, thread::spawn(move || serve(&own)))));
}

pub fn destroy(id: u32) {
    let served = QUEUES.lock().unwrap()[id as usize].take();
    if let Some((queue, thread)) = served {
        queue.is_destroyed.store(true, SeqCst);
        thread.join().unwrap();
    }
}

impl Queue {
    pub fn is_destroyed(&self) -> bool {
        self.is_destroyed.load(SeqCst)
    }

    /// `None` if the queue was destroyed first.
    pub fn wait_until(&self, is_ready: impl Fn() -> bool) -> Option<()> {
        let start = Instant::now();
        while !is_ready() {
            (!self.is_destroyed()).then_some(())?;
            if start.elapsed() < EAGER { thread::yield_now() } else { thread::sleep(NAP) }
        }
        Some(())
    }
}
