//! One context's tables, and the launches that are filling them.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use wavetap_vendor::sanitizer::events::Launch;
use wavetap_vendor::sanitizer::table::Table;
use wavetap_vendor::sanitizer::{Failure, Sanitizer};
use wavetap_wire::memory::Inspecting;

use super::allocations::Allocations;
use super::findings::{self, Identity, Inspected};
use super::module::Module;
use super::patcher::{ANY_MODULE, Callers, Patcher};
use crate::{guard, thread};

/// A table takes 5 MB of the device's memory. A program that gets further ahead waits for the oldest.
const MOST_UNREAD: usize = 16;

const LAUNCHES_FROM_DEVICE: &str =
    "its module launches kernels from the device, and those cannot be patched safely";

#[derive(Clone, Copy)]
pub enum Streams {
    All,
    Only(usize),
}

#[derive(Default)]
pub struct Context {
    pub handle: usize,
    patcher: Mutex<Patcher>,
    callers: Callers,
    /// Oldest first.
    unread: Mutex<VecDeque<(Identity, Inspected)>>,
    /// Held while tables are read, which keeps their streams and modules from ending.
    reading: Mutex<()>,
    spare_tables: Mutex<Vec<Table>>,
}

impl Context {
    pub fn new(handle: usize) -> Self {
        Self { handle, ..Self::default() }
    }

    /// The error says why the launch cannot be inspected. It runs in any case.
    pub fn inspect(
        &self,
        sanitizer: &Sanitizer,
        settings: &Inspecting,
        (launch, kernel): (&Launch, &CStr),
        module: Arc<Module>,
        allocations: Arc<Allocations>,
    ) -> Result<Inspected, String> {
        if module.symbols().launches_from_device {
            self.let_pass(sanitizer, launch);
            return Err(LAUNCHES_FROM_DEVICE.into());
        }
        let oldest =
            guard::lock(&self.unread).iter().rev().nth(MOST_UNREAD - 1).map(|(_, old)| old.stream);
        oldest.into_iter().for_each(|stream| self.report_unless_busy(sanitizer, stream));

        let mut patcher = self.enter();
        let logs = settings.logged_accesses > 0;
        let patched = patcher.patch(sanitizer, (self.handle, &self.callers), &module, logs);
        self.leave(sanitizer, patcher, Some((launch.stream, launch.module)));
        patched.map_err(|failure| format!("its module cannot be patched, since {failure}"))?;

        let give_table = || -> Result<_, Failure> {
            let code = sanitizer.code_of(module.handle, kernel)?;
            let spare = guard::lock(&self.spare_tables).pop();
            let table = spare.map_or_else(
                || Table::allocate(sanitizer, self.handle, settings.logged_accesses),
                Ok,
            )?;
            let page_shift = allocations.page_shift();
            let handle =
                table.prepare(sanitizer, launch.stream, settings.blocks.as_ref(), page_shift)?;
            sanitizer.pass_to_patches(launch, handle)?;
            Ok(Inspected { table, stream: launch.stream, module, code, allocations, page_shift })
        };
        give_table().map_err(|failure| {
            let _ = sanitizer.pass_to_patches(launch, 0);
            format!("it could not be given a table on the device, since {failure}")
        })
    }

    pub fn let_pass(&self, sanitizer: &Sanitizer, launch: &Launch) {
        let mut patcher = self.enter();
        patcher.unpatch_if_due(sanitizer, &self.callers, launch.module);
        if patcher.is_patched(launch.module) {
            let _ = sanitizer.pass_to_patches(launch, 0);
        }
        self.leave(sanitizer, patcher, Some((launch.stream, launch.module)));
    }

    /// With a stream if it is being launched here.
    pub fn admit_graph(&self, sanitizer: &Sanitizer, stream: Option<usize>) {
        let mut patcher = self.enter();
        patcher.unpatch_all(sanitizer, &self.callers);
        self.leave(sanitizer, patcher, stream.map(|stream| (stream, ANY_MODULE)));
    }

    fn enter(&self) -> MutexGuard<'_, Patcher> {
        self.call_ends();
        guard::lock(&self.patcher)
    }

    /// No module changes from here until the call ends.
    fn leave(
        &self,
        sanitizer: &Sanitizer,
        mut patcher: MutexGuard<Patcher>,
        launch: Option<(usize, usize)>,
    ) {
        for stream in std::mem::take(&mut patcher.waited_for) {
            self.report_unless_busy(sanitizer, stream);
        }
        launch.into_iter().for_each(|(stream, module)| patcher.note_launch(stream, module));
        guard::lock(&self.callers).insert(thread::current_tid());
    }

    pub fn call_ends(&self) {
        guard::lock(&self.callers).remove(&thread::current_tid());
    }

    pub fn await_findings(&self, identity: Identity, inspected: Inspected) {
        guard::lock(&self.unread).push_back((identity, inspected));
    }

    pub fn forget_stream(&self, sanitizer: &Sanitizer, stream: usize) {
        self.report(sanitizer, Streams::Only(stream));
        guard::lock(&self.patcher).forget_stream(sanitizer, stream);
    }

    pub fn forget_module(&self, sanitizer: &Sanitizer, module: &Module) {
        self.report(sanitizer, Streams::All);
        module.is_unloaded.store(true, Relaxed);
    }

    /// Waits for these streams' inspected launches, and sends their findings.
    pub fn report(&self, sanitizer: &Sanitizer, streams: Streams) {
        self.read(sanitizer, streams, guard::lock(&self.reading));
    }

    /// The thread that is reading may be waiting for a lock that the driver holds around a launch.
    fn report_unless_busy(&self, sanitizer: &Sanitizer, stream: usize) {
        if let Ok(reading) = self.reading.try_lock() {
            self.read(sanitizer, Streams::Only(stream), reading);
        }
    }

    fn read(&self, sanitizer: &Sanitizer, streams: Streams, _reading: MutexGuard<()>) {
        let is_due = |(_, inspected): &(Identity, Inspected)| match streams {
            Streams::All => true,
            Streams::Only(stream) => inspected.stream == stream,
        };
        let mut unread = guard::lock(&self.unread);
        let due: VecDeque<_>;
        (due, *unread) = unread.drain(..).partition(is_due);
        drop(unread);
        for (identity, inspected) in due {
            findings::read_and_send(sanitizer, identity, &inspected);
            guard::lock(&self.spare_tables).push(inspected.table);
        }
    }
}
