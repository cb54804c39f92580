//! Copies CUPTI's records into a ring, replacing its pointers and ids with the agent's.

use std::ffi::{CStr, c_char};

use foldhash::HashMap;
use wavetap_vendor::cupti::records::{self, Activity};
use wavetap_wire::Table;
use wavetap_wire::record::{Call, Device, Kernel, Transfer, Work};

use super::functions::Functions;
use crate::housekeeper;
use crate::link::{self, IdSpace};
use crate::thread::Ring;

pub struct Forwarder {
    functions: Functions,
    ids: IdSpace,
    /// By address. The text is kept too, because an address may be reused once its module is unloaded.
    names: HashMap<usize, (Box<[u8]>, u32)>,
    last_correlation: u64,
    heard_canary: bool,
}

impl Forwarder {
    pub fn new(functions: Functions, ids: IdSpace) -> Self {
        Self { functions, ids, names: HashMap::default(), last_correlation: 0, heard_canary: false }
    }

    pub fn canary_function(&self) -> Option<u32> {
        self.functions.canary
    }

    pub fn heard_canary(&self) -> bool {
        self.heard_canary
    }

    /// # Safety
    /// Any name that `record` points to must be a live C string.
    pub unsafe fn forward(&mut self, record: &[u8], ring: &mut Ring) {
        let text = |address: usize| match address {
            0 => &[][..],
            // SAFETY: the caller's promise.
            _ => unsafe { CStr::from_ptr(address as *const c_char) }.to_bytes(),
        };
        match records::decode(record) {
            Some(Activity::Call { call, .. }) if call.tid == housekeeper::tid() => {
                self.heard_canary = true
            }
            Some(Activity::Call { api, call }) => {
                if let Some(function) = self.functions.get(api, call.function) {
                    let call = Call {
                        function: function.id,
                        correlation: self.correlation(call.correlation),
                        ..call
                    };
                    ring.send((function.shown != 0).then_some(Table::ApiCalls), &call, &[]);
                }
            }
            Some(Activity::Kernel { kernel, name_address }) => {
                let name = self.name_id(name_address, text(name_address));
                ring.send(
                    Some(Table::Kernels),
                    &Kernel { work: self.work(kernel.work), name, ..kernel },
                    &[],
                );
            }
            Some(Activity::Transfer(transfer)) => {
                ring.send(
                    Some(Table::Copies),
                    &Transfer { work: self.work(transfer.work), ..transfer },
                    &[],
                );
            }
            Some(Activity::Device { device, name_address, uuid, architecture }) => {
                let tail = [text(name_address), uuid.as_bytes(), architecture.as_bytes(), b"cuda"]
                    .join(&0);
                link::define(&Device { id: self.ids.small(device.id), ..device }, &tail);
            }
            None => {}
        }
    }

    fn work(&mut self, work: Work) -> Work {
        let (queue, device) = (self.ids.queue(work.queue), self.ids.small(work.device));
        Work { correlation: self.correlation(work.correlation), queue, device, ..work }
    }

    /// CUPTI's ids have 32 bits, which a long run exhausts. Take the nearest 64-bit id that agrees.
    fn correlation(&mut self, id: u64) -> u64 {
        let step = (id as u32).wrapping_sub(self.last_correlation as u32) as i32;
        self.last_correlation = self.last_correlation.checked_add_signed(step.into()).unwrap_or(id);
        self.ids.correlation(self.last_correlation)
    }

    fn name_id(&mut self, address: usize, name: &[u8]) -> u32 {
        if let Some((_, id)) = self.names.get(&address).filter(|(known, _)| **known == *name) {
            return *id;
        }
        if self.names.len() >= 1 << 14 {
            self.names.clear();
        }
        let id = link::intern(name);
        self.names.insert(address, (name.into(), id));
        id
    }
}
