//! The program's command queues.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::devices::Devices;
use super::pending::PendingCommands;
use super::runtime::{Handle, Question, entry};
use super::{Layer, simulator};
use crate::backend::{Backend, Census, Progress};
use crate::{ending, guard, link};

pub const PROFILING_ENABLED: u64 = 1 << 1;
const OUT_OF_ORDER: u64 = 1;
pub const DEVICE: Question = Question(entry("clGetCommandQueueInfo"), 0x1091);
pub const PROPERTIES: Question = Question(entry("clGetCommandQueueInfo"), 0x1093);

/// What the program asked for, on a queue that was given profiling behind its back.
pub enum Request {
    Flags,
    List(Vec<u64>),
}

pub struct Queue {
    pub id: u64,
    pub device: Handle,
    pub device_id: u16,
    pub request: Option<Request>,
    /// The program's own references.
    pub references: AtomicU32,
    pub pending: PendingCommands,
    handle: Handle,
    out_of_order: bool,
}

impl Queue {
    /// Returns false if another thread is at it.
    pub fn harvest(&self, layer: &Layer, thorough: bool) -> bool {
        let sent = if self.pending.is_empty() {
            Some(0)
        } else {
            self.pending.harvest(&layer.runtime, thorough && self.out_of_order)
        };
        layer.queues.sent.fetch_add(sent.unwrap_or(0), Relaxed);
        sent.is_some()
    }
}

#[derive(Default)]
struct Known {
    /// Released queues stay here, because their events can still be asked about.
    by_handle: HashMap<Handle, Arc<Queue>>,
    /// Queues that have work or may get some.
    active: Arc<Vec<Arc<Queue>>>,
    /// The link that `active` belongs to. A forked child must not report its parent's commands.
    link_address: usize,
}

#[derive(Default)]
pub struct Queues {
    known: Mutex<Known>,
    pub devices: Devices,
    last_id: AtomicU64,
    sent: AtomicU64,
}

fn link_address() -> usize {
    link::existing().map_or(0, |link| std::ptr::from_ref(link).addr())
}

impl Queues {
    pub fn get(&self, handle: Handle) -> Option<Arc<Queue>> {
        guard::lock(&self.known).by_handle.get(&handle).cloned()
    }

    /// The queue, if this process is following it.
    pub fn get_active(&self, handle: Handle) -> Option<Arc<Queue>> {
        let known = guard::lock(&self.known);
        let queue = known.by_handle.get(&handle).filter(|queue| queue.references.load(Relaxed) > 0);
        queue.filter(|_| known.link_address == link_address()).cloned()
    }

    pub fn active(&self) -> Arc<Vec<Arc<Queue>>> {
        let known = guard::lock(&self.known);
        if known.link_address == link_address() { known.active.clone() } else { Arc::default() }
    }

    /// # Safety
    /// `handle` must be a live queue.
    pub unsafe fn for_enqueue(&self, layer: &'static Layer, handle: Handle) -> Arc<Queue> {
        // Extension functions make queues without passing through layers.
        // SAFETY: the caller's promise.
        self.get_active(handle).unwrap_or_else(|| unsafe { self.add(layer, handle, None) })
    }

    /// # Safety
    /// `handle` must be a live queue.
    pub unsafe fn add(
        &self,
        layer: &'static Layer,
        handle: Handle,
        request: Option<Request>,
    ) -> Arc<Queue> {
        // SAFETY: the caller's promise.
        let (properties, device, device_id) = unsafe {
            let device = layer.runtime.ask(handle, DEVICE).unwrap_or(0);
            (
                layer.runtime.ask(handle, PROPERTIES).unwrap_or(0u64),
                device,
                self.devices.id(layer, device),
            )
        };
        if properties & PROFILING_ENABLED == 0 {
            let text = "Profiling could not be turned on for an OpenCL queue, so its work has no times. \
                        Create it with CL_QUEUE_PROFILING_ENABLE.";
            link::warn(text);
        }
        let queue = Arc::new(Queue {
            id: layer.ids.queue(self.last_id.fetch_add(1, Relaxed) + 1),
            device,
            device_id,
            request,
            references: AtomicU32::new(1),
            pending: PendingCommands::default(),
            handle,
            out_of_order: properties & OUT_OF_ORDER != 0,
        });

        let mut known = guard::lock(&self.known);
        if std::mem::replace(&mut known.link_address, link_address()) != link_address() {
            known.active = Arc::default();
            known.by_handle.values().for_each(|inherited| inherited.references.store(0, Relaxed));
            ending::serve(layer);
        }
        let active = Arc::make_mut(&mut known.active);
        active.retain(|queue| queue.references.load(Relaxed) > 0 || !queue.pending.is_empty());
        active.push(queue.clone());
        known.by_handle.insert(handle, queue.clone());
        queue
    }
}

impl Backend for Layer {
    fn poll(&self, ending: bool) -> Progress {
        let mut waiting = false;
        for queue in self.queues.active().iter() {
            // Oclgrind would hold this thread until the kernel ends, and it would report out of turn.
            if ending || !simulator::is_in_use() {
                queue.harvest(self, true);
            }
            // Flushing Oclgrind would run the work on this thread, while the process ends around it.
            let may_finish = !queue.pending.is_empty() && !simulator::is_in_use();
            waiting |= may_finish;
            if ending && may_finish && queue.references.load(Relaxed) > 0 {
                // SAFETY: the program still holds the queue. Unflushed work might never start.
                unsafe { self.runtime.call(const { entry("clFlush") }, [queue.handle]) };
            }
        }
        Progress { waiting, sent: self.queues.sent.load(Relaxed) }
    }

    fn list_unfinished(&self, census: Census) {
        // Asking Oclgrind would wait for the kernel that it is running.
        if !simulator::is_in_use() {
            self.queues.active().iter().for_each(|queue| queue.pending.list(&self.runtime, census));
        }
    }
}
