//! One context's tables, and the launches that are filling them.

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};

use wavetap_vendor::sanitizer::events::Launch;
use wavetap_vendor::sanitizer::table::Table;
use wavetap_vendor::sanitizer::{Failure, Sanitizer};
use wavetap_wire::memory::Inspecting;

use super::allocations::Allocations;
use super::findings::{self, Identity, Inspected};
use super::patcher::Patcher;
use crate::guard;

/// A table takes 5 MB of the device's memory. A program that gets further ahead waits for the oldest.
const MOST_UNREAD: usize = 16;

const DRIVERS_OWN: &str = "its module was loaded by the driver itself";

#[derive(Clone, Copy)]
pub enum Streams {
    All,
    Only(usize),
}

pub struct Context {
    sanitizer: &'static Sanitizer,
    settings: &'static Inspecting,
    handle: usize,
    pub patcher: Patcher,
    /// Stream captures that are open.
    pub captures: AtomicUsize,
    /// Oldest first.
    unread: Mutex<Vec<(Identity, Inspected)>>,
    /// Held while tables are read, which keeps their streams and modules from ending.
    reading: Mutex<()>,
    spare_tables: Mutex<Vec<Table>>,
}

impl Context {
    pub fn new(
        sanitizer: &'static Sanitizer,
        settings: &'static Inspecting,
        handle: usize,
    ) -> Self {
        let patcher = Patcher::new(sanitizer, handle, settings.logged_accesses > 0);
        let (captures, unread, reading, spare_tables) = Default::default();
        Self { sanitizer, settings, handle, patcher, captures, unread, reading, spare_tables }
    }

    /// The error says why the launch cannot be inspected. It runs in any case.
    pub fn inspect(
        &self,
        launch: &Launch,
        kernel: &CStr,
        allocations: Arc<Allocations>,
    ) -> Result<Inspected, String> {
        let Self { sanitizer, settings, .. } = *self;
        let module = self.patcher.module(launch.module).ok_or(DRIVERS_OWN)?;
        self.patcher.check_patched(&module)?;

        let blocks: u64 = launch.grid.map(u64::from).iter().product();
        if settings.blocks.as_ref().is_some_and(|chosen| *chosen.start() >= blocks) {
            self.give_no_table(launch);
            return Err("--blocks chose none of the launch's blocks".into());
        }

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
            self.give_no_table(launch);
            format!(
                "wavetap could not allocate its table of results on the device, because {failure}"
            )
        })
    }

    pub fn let_pass(&self, launch: &Launch) {
        if self.patcher.module(launch.module).is_some_and(|module| self.patcher.let_pass(&module)) {
            self.give_no_table(launch);
        }
    }

    /// The launch's patches then do nothing.
    fn give_no_table(&self, launch: &Launch) {
        let _ = self.sanitizer.pass_to_patches(launch, 0);
    }

    pub fn await_findings(&self, identity: Identity, inspected: Inspected) {
        guard::lock(&self.unread).push((identity, inspected));
    }

    /// For within the driver, whose lock a thread that is reading may be waiting for.
    pub fn report_unless_busy(&self, streams: Streams) {
        if let Ok(_reading) = self.reading.try_lock() {
            self.read(streams);
        }
    }

    pub fn make_room(&self) {
        let oldest =
            guard::lock(&self.unread).iter().rev().nth(MOST_UNREAD - 1).map(|(_, old)| old.stream);
        oldest.into_iter().for_each(|stream| self.report(Streams::Only(stream)));
    }

    /// Waits for these streams' inspected launches, and sends their findings.
    pub fn report(&self, streams: Streams) {
        let _reading = guard::lock(&self.reading);
        self.read(streams);
    }

    fn read(&self, streams: Streams) {
        let is_due = |(_, inspected): &mut (Identity, Inspected)| match streams {
            Streams::All => true,
            Streams::Only(stream) => inspected.stream == stream,
        };
        let due: Vec<_> = guard::lock(&self.unread).extract_if(.., is_due).collect();
        for (identity, inspected) in due {
            let failed =
                |failure| format!("it, or a kernel before it, failed on the device: {failure}");
            let contents =
                self.sanitizer.wait_for(inspected.stream).map_err(failed).and_then(|()| {
                    let contents = inspected.table.read(self.sanitizer, inspected.stream);
                    contents
                        .map_err(|failure| format!("its table could not be read, since {failure}"))
                });
            match contents {
                Ok(contents) => findings::send(self.sanitizer, identity, &inspected, &contents),
                Err(reason) => findings::send_none(identity, &reason),
            }
            guard::lock(&self.spare_tables).push(inspected.table);
        }
    }
}
