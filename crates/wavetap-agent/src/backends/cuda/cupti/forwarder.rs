//! Copies CUPTI's records into a ring, replacing its pointers and ids with the agent's.

use wavetap_vendor::cupti::records::{self, Activity};
use wavetap_wire::Table;
use wavetap_wire::definition::Device;
use wavetap_wire::record::{Call, Kernel, Transfer, UNKNOWN, Work, WorkState};

use super::{Cuda, counters, subscription, unrolled};
use crate::kernel_names::{self, KernelNames};
use crate::link::{self, IdSpace};
use crate::ring::Ring;
use crate::{guard, housekeeper};

const FROM_DEVICE: &str =
    "the program's kernels launch others from the device, and CUPTI does not report those";
const FAULTS_DROPPED: &str =
    "some of managed memory's page faults did not fit the buffer; raise --buffer-size";

pub struct Forwarder {
    pub ids: IdSpace,
    names: KernelNames,
    last_correlation: u64,
    heard_canary: bool,
}

impl Forwarder {
    pub fn new(ids: IdSpace) -> Self {
        Self { ids, names: KernelNames::default(), last_correlation: 0, heard_canary: false }
    }

    pub fn heard_canary(&self) -> bool {
        self.heard_canary
    }

    /// # Safety
    /// Any name that `record` points to must be a live C string.
    pub unsafe fn forward(&mut self, cuda: &Cuda, record: &[u8], ring: &mut Ring) {
        // SAFETY: the caller's promise.
        let text = |address| unsafe { kernel_names::text_at(address) };
        match records::decode(record) {
            Some(Activity::Call { call, .. }) if call.tid == housekeeper::tid() => {
                self.heard_canary = true
            }
            Some(Activity::Call { api, call }) => {
                if let Some(function) = cuda.functions.get(api, call.function.into()) {
                    if function.allocates_managed {
                        cuda.managed.note_use();
                    }
                    let call = Call {
                        function: function.id,
                        effect: function.effect as u16,
                        correlation: self.correlation(call.correlation),
                        ..call
                    };
                    ring.send(function.shown.then_some(Table::ApiCalls), &call, &[]);
                }
            }
            Some(Activity::Kernel { kernel, name_address })
                if kernel.is_serialized != 0
                    && counters::is_artefact(&kernel, text(name_address)) => {}
            Some(Activity::Kernel { kernel, name_address }) => {
                if guard::lock(&subscription::LAUNCHERS)
                    .as_mut()
                    .is_some_and(|launchers| launchers.remove(text(name_address)))
                {
                    link::report_missing_kernels(FROM_DEVICE);
                }
                let (name, work) = (self.names.id(text(name_address)), self.work(kernel.work));
                let work = if kernel.is_serialized != 0 { unrolled::complete(work) } else { work };
                ring.send(Some(Table::Kernels), &Kernel { work, name, ..kernel }, &[]);
            }
            Some(Activity::Transfer(transfer)) => {
                ring.send(
                    Some(Table::Copies),
                    &Transfer { work: self.work(transfer.work), ..transfer },
                    &[],
                );
            }
            Some(Activity::Migration(migration)) => {
                let work = self.place(migration.work);
                ring.send(Some(Table::Copies), &Transfer { work, ..migration }, &[]);
            }
            Some(Activity::PageFault(mut fault)) => {
                if fault.device != UNKNOWN {
                    fault.device = self.ids.small(fault.device as u32).into();
                }
                if !ring.send(None, &fault, &[]) {
                    link::report_missing(Table::Copies, FAULTS_DROPPED);
                }
            }
            Some(Activity::Graph(work)) => {
                ring.send(Some(Table::Kernels), &self.whole_graph(work), &[]);
            }
            Some(Activity::Device { device, name_address }) => {
                link::define_device(
                    self.ids,
                    Device { name: text(name_address).into(), ..*device },
                );
            }
            None => {}
        }
    }

    /// For a record that CUPTI has yet to complete.
    ///
    /// # Safety
    /// As for `forward`.
    pub unsafe fn list(&mut self, record: &[u8], ring: &mut Ring) {
        let state = WorkState::Unknown;
        let unfinished = match records::decode(record) {
            Some(Activity::Kernel { kernel, name_address }) => {
                // SAFETY: the caller's promise.
                let name = self.names.id(unsafe { kernel_names::text_at(name_address) });
                Kernel { work: self.work(kernel.work), name, ..kernel }.unfinished(state)
            }
            Some(Activity::Transfer(transfer)) => {
                Transfer { work: self.work(transfer.work), ..transfer }.unfinished(state)
            }
            Some(Activity::Graph(work)) => self.whole_graph(work).unfinished(state),
            _ => return,
        };
        ring.send(None, &unfinished, &[]);
    }

    fn whole_graph(&mut self, work: Work) -> Kernel {
        let name = self.names.id(format!("(graph {})", work.graph).as_bytes());
        Kernel::named(name, self.work(work))
    }

    fn place(&self, work: Work) -> Work {
        Work {
            queue: self.ids.queue(work.queue),
            device: self.ids.small(work.device.into()),
            ..work
        }
    }

    fn work(&mut self, work: Work) -> Work {
        Work { correlation: self.correlation(work.correlation), ..self.place(work) }
    }

    /// CUPTI's ids have 32 bits, which a long run exhausts. Take the nearest 64-bit id that agrees.
    pub fn correlation(&mut self, id: u64) -> u64 {
        let step = (id as u32).wrapping_sub(self.last_correlation as u32) as i32;
        self.last_correlation = self.last_correlation.checked_add_signed(step.into()).unwrap_or(id);
        self.ids.correlation(self.last_correlation)
    }
}
