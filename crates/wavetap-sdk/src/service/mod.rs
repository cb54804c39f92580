//! The device counting service: its devices, contexts and buffers.
//!
//! A context's lock is held for the whole of a start, stop or sample, so each sees it in one state. Those
//! may wait for a buffer's callback, which is why a callback may not call them.

mod buffer;
mod callback;
mod context;
mod counting;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, PoisonError};

use wavetap_devices::{Device, Kind, Selection};

use self::buffer::Buffer;
pub use self::buffer::{BufferOptions, OnFull};
use self::context::{Context, Service};
pub use self::counting::Reading;
use crate::sync::{AtomicBool, Mutex, MutexGuard};
use crate::{Error, Result, Status};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct ContextId(pub(crate) u64);

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct BufferId(pub(crate) u64);

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// From 0: the GPUs, and then the processor.
    pub device: usize,
    pub name: String,
    pub uuid: Option<String>,
    /// `cuda` or `hip`, or `None` for the processor.
    pub api: Option<String>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CounterInfo {
    pub name: String,
    pub kind: Kind,
    pub unit: String,
    pub description: String,
    pub source: &'static str,
}

/// When a sample for a buffer is taken.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Timing {
    /// Before the call returns.
    Synchronous,
    /// Soon, by the buffer's thread.
    Asynchronous,
}

#[derive(Default)]
struct Registry {
    contexts: BTreeMap<u64, Arc<Mutex<Context>>>,
    buffers: BTreeMap<u64, Arc<Buffer>>,
    /// Destroyed buffers whose callbacks may still be running, which finalising waits for too.
    closing: Vec<Arc<Buffer>>,
    last_id: u64,
}

/// Dropping it finalises it.
pub struct Library {
    devices: OnceLock<Vec<Device>>,
    registry: Mutex<Registry>,
    is_finalized: AtomicBool,
}

/// No lock guards anything that a panic could leave half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn no_such_context() -> Error {
    Status::NoSuchContext
        .because("there is no such context. It was never made, or has been destroyed")
}

impl Default for Library {
    fn default() -> Self {
        Self::new()
    }
}

impl Library {
    /// Devices are looked for when they are first needed.
    pub fn new() -> Self {
        Self::with(OnceLock::new())
    }

    pub(crate) fn with(devices: OnceLock<Vec<Device>>) -> Self {
        Self {
            devices,
            registry: Mutex::new(Registry::default()),
            is_finalized: AtomicBool::new(false),
        }
    }

    fn all_devices(&self) -> &[Device] {
        self.devices.get_or_init(wavetap_devices::devices)
    }

    fn device(&self, device: usize) -> Result<&Device> {
        let devices = self.all_devices();
        let missing = || {
            format!(
                "there is no device {device}. Give one from 0 to {}",
                devices.len().saturating_sub(1)
            )
        };
        devices.get(device).ok_or_else(|| Status::NoSuchDevice.because(missing()))
    }

    pub fn devices(&self) -> Vec<DeviceInfo> {
        let identities = self.all_devices().iter().map(|device| device.identity.clone());
        identities
            .enumerate()
            .map(|(device, it)| DeviceInfo { device, name: it.name, uuid: it.uuid, api: it.api })
            .collect()
    }

    /// Those that have a name of wavetap's, and a source that is installed.
    pub fn counters(&self, device: usize) -> Result<Vec<CounterInfo>> {
        let by_source = Selection::of(self.device(device)?, &[]).by_source.into_iter();
        let counters = by_source.flat_map(|(source, counters)| {
            counters.into_iter().map(move |counter| (source.name(), counter))
        });
        Ok(counters
            .map(|(source, it)| CounterInfo {
                name: it.name,
                kind: it.kind,
                unit: it.unit,
                description: it.description,
                source,
            })
            .collect())
    }

    fn check_usable(&self) -> Result<()> {
        if self.is_finalized.load(SeqCst) {
            return Err(
                Status::Finalized.because("the library has been finalised, and counts no more")
            );
        }
        callback::refuse_within()
    }

    /// The registry, for a change that finalising must either see or prevent.
    fn usable_registry(&self) -> Result<MutexGuard<'_, Registry>> {
        let registry = lock(&self.registry);
        self.check_usable().map(|()| registry)
    }

    fn buffer(&self, BufferId(id): BufferId) -> Result<Arc<Buffer>> {
        let buffer = lock(&self.registry).buffers.get(&id).cloned();
        buffer.ok_or_else(|| {
            Status::NoSuchBuffer
                .because("there is no such buffer. It was never made, or has been destroyed")
        })
    }

    fn with_context<T>(
        &self,
        ContextId(id): ContextId,
        act: impl FnOnce(&mut Context) -> Result<T>,
    ) -> Result<T> {
        let context =
            lock(&self.registry).contexts.get(&id).cloned().ok_or_else(no_such_context)?;
        self.check_usable()?;
        let mut context = lock(&context);
        // Either may have come about while this waited for the lock.
        if context.is_destroyed {
            return Err(no_such_context());
        }
        self.check_usable()?;
        act(&mut context)
    }

    /// `callback` is given the readings, and the number dropped so far, on the buffer's own thread.
    pub fn create_buffer(
        &self,
        options: BufferOptions,
        callback: impl FnMut(&[Reading], u64) + Send + 'static,
    ) -> Result<BufferId> {
        let mut registry = self.usable_registry()?;
        let (buffer, id) = (Buffer::new(options, callback)?, registry.last_id + 1);
        registry.buffers.insert(id, Arc::new(buffer));
        registry.last_id = id;
        Ok(BufferId(id))
    }

    /// Returns once the callback has had every sample that was asked for before.
    pub fn flush(&self, buffer: BufferId) -> Result<()> {
        let buffer = self.buffer(buffer)?;
        self.check_usable().map(|()| buffer.flush())
    }

    pub fn dropped(&self, buffer: BufferId) -> Result<u64> {
        Ok(self.buffer(buffer)?.dropped())
    }

    /// Flushes it first. No context may have it.
    pub fn destroy_buffer(&self, id: BufferId) -> Result<()> {
        let buffer = self.buffer(id)?;
        let mut registry = self.usable_registry()?;
        if Arc::strong_count(&buffer) > 2 {
            return Err(Status::InUse
                .because("a context or another call has this buffer. Destroy the context first"));
        }
        registry.buffers.remove(&id.0);
        registry.closing.retain(|buffer| Arc::strong_count(buffer) > 1);
        registry.closing.push(buffer.clone());
        drop(registry);
        buffer.close();
        Ok(())
    }

    pub fn create_context(&self) -> Result<ContextId> {
        let mut registry = self.usable_registry()?;
        let id = registry.last_id + 1;
        registry.contexts.insert(id, Arc::new(Mutex::new(Context::default())));
        registry.last_id = id;
        Ok(ContextId(id))
    }

    /// At each start `choose` gives the device's counters: names, patterns with `*`, or vendors' names.
    pub fn configure_device_counting(
        &self,
        context: ContextId,
        device: usize,
        buffer: Option<BufferId>,
        choose: impl FnMut() -> Vec<String> + Send + 'static,
    ) -> Result<()> {
        self.with_context(context, |context| {
            let (index, device) = (device, self.device(device)?.clone());
            let buffer = buffer.map(|buffer| self.buffer(buffer)).transpose()?;
            context.configure(Service { index, device, buffer, choose: Box::new(choose) })
        })
    }

    /// If only some counters can be read, it starts, and the others' readings say why they have no value.
    pub fn start(&self, context: ContextId) -> Result<()> {
        self.with_context(context, Context::start)
    }

    /// Waits for samples that are under way, and frees the hardware.
    pub fn stop(&self, context: ContextId) -> Result<()> {
        self.with_context(context, |context| context.reading_count().map(|_| context.stop()))
    }

    pub fn destroy_context(&self, id: ContextId) -> Result<()> {
        self.with_context(id, |context| {
            context.destroy();
            lock(&self.registry).contexts.remove(&id.0);
            Ok(())
        })
    }

    /// A reading for each counter of each of the context's devices.
    pub fn sample(&self, context: ContextId, tag: u64) -> Result<Vec<Reading>> {
        self.sample_as(context, tag, |_| Ok(None))
    }

    /// Puts the readings in each device's buffer.
    pub fn sample_into_buffer(&self, context: ContextId, tag: u64, timing: Timing) -> Result<()> {
        self.sample_as(context, tag, |_| Ok(Some(timing))).map(drop)
    }

    /// Once the context is known to be started, `decide` is told how many readings there will be. It may
    /// refuse, have them buffered with some timing, or with `None` have them returned.
    pub(crate) fn sample_as(
        &self,
        context: ContextId,
        tag: u64,
        decide: impl FnOnce(usize) -> Result<Option<Timing>>,
    ) -> Result<Vec<Reading>> {
        self.with_context(context, |context| match decide(context.reading_count()?)? {
            None => Ok(context.sample(tag)),
            Some(timing) => context.sample_into_buffers(tag, timing).map(|()| Vec::new()),
        })
    }

    /// Stops every context and empties every buffer, for good. No callback runs after this has returned.
    pub fn finalize(&self) -> Result<()> {
        let registry = self.usable_registry()?;
        self.is_finalized.store(true, SeqCst);
        let contexts = registry.contexts.clone();
        let buffers: Vec<_> = registry.buffers.values().chain(&registry.closing).cloned().collect();
        drop(registry);
        contexts.values().for_each(|context| lock(context).stop());
        buffers.iter().for_each(|buffer| buffer.close());
        Ok(())
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        let _ = self.finalize();
    }
}
