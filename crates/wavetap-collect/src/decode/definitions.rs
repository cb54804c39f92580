//! What a process's ids stand for.

use std::rc::Rc;

use foldhash::HashMap;
use wavetap_base::{names, text};
use wavetap_wire::definition;
use wavetap_wire::record::{self, Argument, Domain, TransferKind};

use super::arguments;
use super::devices::DeviceList;
use super::limits::RangeWatch;
use super::nodes::Nodes;
use super::python::PythonStacks;

const MISSING_NAME: &str = "(name missing)";

pub struct Function {
    pub name: Box<str>,
    pub domain: Domain,
    pub shown: bool,
    pub arguments: Vec<(Argument, Box<str>)>,
    pub direction: Option<TransferKind>,
    /// Its work, if it makes any, is sure to be reported once it has finished.
    pub is_answered: bool,
    pub frees_handles: bool,
}

impl Function {
    /// Whether a call is sent as it returns, rather than later by a vendor's library.
    pub fn is_reported_in_order(&self) -> bool {
        !matches!(self.domain, Domain::CudaRuntime | Domain::CudaDriver)
    }
}

pub struct Label {
    pub domain_id: u32,
    pub domain: Option<Rc<str>>,
    pub name: Rc<str>,
    /// How long such a range may take.
    pub limit_ns: Option<i64>,
}

pub struct KernelName {
    pub mangled: Rc<str>,
    pub demangled: Box<str>,
}

#[derive(Default)]
pub struct Definitions {
    texts: HashMap<u32, Rc<str>>,
    kernel_names: HashMap<u32, KernelName>,
    functions: HashMap<u16, Rc<Function>>,
    /// The recording's id for each of the agent's.
    pub devices: HashMap<u32, i64>,
    missed_name: bool,
    pub python: PythonStacks,
    pub nodes: Nodes,
}

impl Definitions {
    pub fn new(process: i64) -> Self {
        Self { python: PythonStacks::new(process), ..Self::default() }
    }

    pub fn add_text(&mut self, id: u32, bytes: &[u8]) {
        self.texts.insert(id, text::of_bytes(bytes).into());
    }

    pub fn add_function(&mut self, function: definition::Function) {
        let definition::Function { id, domain, name, shown, arguments } = function;
        let function = Function {
            name: name.into(),
            domain,
            shown,
            arguments: arguments
                .into_iter()
                .map(|(meaning, name)| (meaning, name.into()))
                .collect(),
            direction: arguments::named_direction(name),
            is_answered: match domain {
                Domain::CudaRuntime | Domain::CudaDriver => false,
                Domain::Hip => {
                    ["Launch", "Memcpy", "Memset"].iter().any(|part| name.contains(part))
                }
                Domain::OpenCl | Domain::Hsa => true,
            },
            frees_handles: matches!(name, "hipModuleUnload" | "hipStreamDestroy"),
        };
        self.functions.insert(id, function.into());
    }

    pub fn add_device(&mut self, id: u32, recording_id: i64) {
        self.devices.insert(id, recording_id);
    }

    /// The recording's id for a device, even if the driver has not described it.
    pub fn device(&mut self, process: i64, id: u32, devices: &mut DeviceList) -> i64 {
        *self.devices.entry(id).or_insert_with(|| devices.add_undescribed(process, id))
    }

    /// The same, for a record that gives `u32::MAX` if it has no device.
    pub fn optional_device(
        &mut self,
        process: i64,
        id: u32,
        devices: &mut DeviceList,
    ) -> Option<i64> {
        (id != u32::MAX).then(|| self.device(process, id, devices))
    }

    pub fn function(&self, id: u16) -> Option<Rc<Function>> {
        self.functions.get(&id).cloned()
    }

    pub fn text(&mut self, id: u32) -> Rc<str> {
        self.texts.get(&id).cloned().unwrap_or_else(|| {
            self.missed_name = true;
            MISSING_NAME.into()
        })
    }

    pub fn take_missed_name(&mut self) -> bool {
        std::mem::take(&mut self.missed_name)
    }

    pub fn label(
        &mut self,
        label: record::Label,
        text: &[u8],
        watch: &mut RangeWatch,
    ) -> Rc<Label> {
        let name: Rc<str> =
            if label.name == 0 { text::of_bytes(text).into() } else { self.text(label.name) };
        Rc::new(Label {
            domain_id: label.domain,
            domain: (label.domain != 0).then(|| self.text(label.domain)),
            limit_ns: watch.limit_of(&name),
            name,
        })
    }

    pub fn kernel_name(&mut self, id: u32) -> &KernelName {
        if !self.kernel_names.contains_key(&id) {
            let mangled = self.text(id);
            self.kernel_names
                .insert(id, KernelName { demangled: names::demangle(&mangled).into(), mangled });
        }
        &self.kernel_names[&id]
    }
}
