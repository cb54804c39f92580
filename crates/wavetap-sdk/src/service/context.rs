//! The devices that are started, sampled and stopped together.

use std::sync::Arc;

use wavetap_devices::Device;

use super::buffer::Buffer;
use super::counting::{Counting, Reading};
use super::{Timing, callback, lock};
use crate::sync::Mutex;
use crate::{Result, Status};

/// Counting on one device.
pub struct Service {
    pub index: usize,
    pub device: Device,
    pub buffer: Option<Arc<Buffer>>,
    pub choose: Box<dyn FnMut() -> Vec<String> + Send>,
}

struct Running {
    /// Shared with the samples that a buffer's thread has yet to take.
    counting: Arc<Mutex<Counting>>,
    readings: usize,
}

#[derive(Default)]
pub struct Context {
    services: Vec<Service>,
    /// One for each service while it is started, and else none.
    running: Vec<Running>,
    pub is_destroyed: bool,
}

impl Context {
    fn check_stopped(&self) -> Result<()> {
        if self.running.is_empty() {
            Ok(())
        } else {
            Err(Status::InUse.because("the context is started. Stop it first"))
        }
    }

    pub fn configure(&mut self, service: Service) -> Result<()> {
        self.check_stopped()?;
        if self.services.iter().any(|known| known.index == service.index) {
            return Err(Status::InvalidArgument.because("the context counts on this device already. Its callback can choose other counters at each start"));
        }
        self.services.push(service);
        Ok(())
    }

    pub fn start(&mut self) -> Result<()> {
        self.check_stopped()?;
        if self.services.is_empty() {
            return Err(Status::InvalidArgument
                .because("the context has no device. Configure device counting for it first"));
        }
        let start = |service: &mut Service| {
            let names = callback::call(&mut service.choose).unwrap_or_default();
            let counting = Counting::start(service.index, &service.device, &names)?;
            Ok(Running {
                readings: counting.reading_count(),
                counting: Arc::new(Mutex::new(counting)),
            })
        };
        self.running = self.services.iter_mut().map(start).collect::<Result<_>>()?;
        Ok(())
    }

    pub fn stop(&mut self) {
        self.services.iter().flat_map(|service| &service.buffer).for_each(|buffer| buffer.settle());
        self.running.clear();
    }

    pub fn destroy(&mut self) {
        self.stop();
        *self = Self { is_destroyed: true, ..Self::default() };
    }

    /// Fails if it is not started.
    pub fn reading_count(&self) -> Result<usize> {
        if self.running.is_empty() {
            return Err(Status::NotStarted.because("the context is not started. Start it first"));
        }
        Ok(self.running.iter().map(|running| running.readings).sum())
    }

    pub fn sample(&self, tag: u64) -> Vec<Reading> {
        self.running.iter().flat_map(|running| lock(&running.counting).read(tag)).collect()
    }

    pub fn sample_into_buffers(&self, tag: u64, timing: Timing) -> Result<()> {
        let buffers: Option<Vec<_>> =
            self.services.iter().map(|service| service.buffer.as_ref()).collect();
        let buffers = buffers.ok_or_else(|| Status::InvalidArgument.because("a device of the context has no buffer. Sample into an array, or configure it with one"))?;
        for (buffer, Running { counting, readings }) in buffers.into_iter().zip(&self.running) {
            let counting = counting.clone();
            let take = move || lock(&counting).read(tag);
            match timing {
                Timing::Synchronous => buffer.put(take),
                Timing::Asynchronous => buffer.put_later(Box::new(take), *readings),
            }
        }
        Ok(())
    }
}
