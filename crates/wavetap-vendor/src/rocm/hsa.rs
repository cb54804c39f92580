//! HSA's tool interface, and the facts that it gives of GPUs.

use std::ffi::{CStr, c_void};

use wavetap_wire::definition::Device;
use wavetap_wire::record::Effect;

pub use super::hsa_tables::{CORE_FUNCTIONS, FUNCTIONS};
use crate::classes::{self, Class};
use crate::find_object;

pub const LIBRARY: &str = "libhsa-runtime64";

/// The major versions of `HsaApiTable`, and of its core and extension tables, that `FUNCTIONS` is for.
pub const ROOT_MAJOR: u32 = 3;
pub const TABLE_MAJOR: u32 = 2;
pub const TIMESTAMP_FREQUENCY: usize = 3;
pub const CONDITION_LESS_THAN: usize = 2;
/// Where `amd_signal_t` holds the start and end of the work that it signalled.
pub const SIGNAL_TIMES_OFFSET: usize = 32;

pub const COOPERATIVE_QUEUE: u32 = 2;
/// Where `hsa_queue_t` holds its id.
pub const QUEUE_ID_OFFSET: usize = 32;
/// A signal that is only polled, and so needs none of the driver's few events.
pub const POLLED_SIGNAL: usize = 1;

/// `hsa_amd_pointer_info_t`, as far as its owner.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PointerInfo {
    pub own_bytes: u32,
    pub kind: u32,
    pub device_address: u64,
    pub host_address: u64,
    pub bytes: u64,
    pub user_data: u64,
    pub owner: u64,
}

impl PointerInfo {
    /// Whether there is memory behind it, rather than nothing that HSA knows of or only reserved addresses.
    pub fn is_allocation(&self) -> bool {
        matches!(self.kind, 1..=4 | 6)
    }

    /// It is the program's own memory, pinned.
    pub fn is_locked(&self) -> bool {
        self.kind == 2
    }
}

/// AMD's loader extension.
pub mod loader {
    pub const EXTENSION: usize = 0x201;
    /// The length of its table in version 1.01, and two places in it.
    pub const FUNCTIONS: usize = 5;
    pub const ITERATE_CODE_OBJECTS: usize = 3;
    pub const CODE_OBJECT_INFO: usize = 4;
    /// What can be asked of a code object.
    pub const AGENT: usize = 3;
    pub const IMAGE_ADDRESS: usize = 5;
    pub const IMAGE_BYTES: usize = 6;
    pub const LOAD_DELTA: usize = 8;
    pub const LOAD_ADDRESS: usize = 9;
    pub const LOAD_BYTES: usize = 10;
}

/// `ApiTableVersion`, with which each table begins.
#[repr(C)]
pub struct TableHeader {
    pub major: u32,
    pub bytes: u32,
    _step: [u32; 2],
}

/// The start of `HsaApiTable`.
#[repr(C)]
pub struct RootTable {
    pub header: TableHeader,
    pub core: *mut TableHeader,
    pub extension: *mut TableHeader,
}

const CLASSES: &[Class] = &[
    (&["hsa_amd_memory_async_copy*"], Effect::Work, true),
    (
        &["hsa_memory_copy", "hsa_amd_memory_fill", "hsa_amd_svm_prefetch_async"],
        Effect::Nothing,
        true,
    ),
    (
        &["*_allocate", "*_free", "hsa_amd_memory_lock*", "hsa_amd_memory_unlock"],
        Effect::Nothing,
        true,
    ),
    (
        &[
            "hsa_queue_create",
            "hsa_queue_destroy",
            "hsa_executable_load_*",
            "hsa_executable_freeze",
        ],
        Effect::Nothing,
        true,
    ),
    (&["*signal*_wait_*"], Effect::Nothing, true),
];

pub fn classify(name: &str) -> (Effect, bool) {
    classes::classify(CLASSES, name)
}

pub struct Gpu {
    /// Its `hsa_agent_t`.
    pub handle: u64,
    /// `id` is the driver's node id.
    pub facts: Device,
}

type Visit = extern "C" fn(u64, &mut Vec<u64>) -> u32;
type IterateAgents = unsafe extern "C" fn(Visit, &mut Vec<u64>) -> u32;
type AgentInfo = unsafe extern "C" fn(u64, u32, *mut c_void) -> u32;

/// The GPUs of the HSA runtime that is loaded, if it has been started.
pub fn gpus() -> Vec<Gpu> {
    find_object(|object| {
        object.function("hsa_iterate_agents").zip(object.function("hsa_agent_get_info"))
    })
    // SAFETY: these are those functions.
    .map_or_else(Vec::new, |(iterate, info)| unsafe { gpus_through(iterate, info) })
}

/// # Safety
/// The addresses must be those of `hsa_iterate_agents` and `hsa_agent_get_info`.
pub unsafe fn gpus_through(iterate: usize, info: usize) -> Vec<Gpu> {
    extern "C" fn note(agent: u64, agents: &mut Vec<u64>) -> u32 {
        agents.push(agent);
        0
    }
    let mut agents = Vec::new();
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute::<usize, IterateAgents>(iterate)(note, &mut agents) };
    let ask = |agent, attribute| {
        let mut answer = [0u32; 32];
        // SAFETY: the caller's promise, and no answer asked for here is longer than 64 bytes.
        (unsafe {
            std::mem::transmute::<usize, AgentInfo>(info)(
                agent,
                attribute,
                answer.as_mut_ptr().cast(),
            )
        } == 0)
            .then_some(answer)
    };
    agents.retain(|&agent| ask(agent, attribute::KIND).is_some_and(|answer| answer[0] == 1));

    let describe = |(index, handle)| {
        let number = |attribute| ask(handle, attribute).map(|answer| u64::from(answer[0]));
        let text = |attribute| {
            let answer = ask(handle, attribute)?;
            let text = CStr::from_bytes_until_nul(bytemuck::bytes_of(&answer)).ok()?;
            (!text.is_empty()).then(|| text.to_bytes().to_vec())
        };
        let uuid = text(attribute::UUID).and_then(|uuid| String::from_utf8(uuid).ok());
        let facts = Device {
            id: ask(handle, attribute::NODE)?[0],
            index,
            api: "hip".into(),
            name: text(attribute::PRODUCT).or_else(|| text(attribute::NAME))?,
            // Every GPU that has no UUID reports this one.
            uuid: uuid.filter(|uuid| uuid != "GPU-XX"),
            architecture: text(attribute::NAME)?,
            compute_units: number(attribute::COMPUTE_UNITS),
            clock_hz: number(attribute::CLOCK_MEGAHERTZ).map(|megahertz| megahertz * 1_000_000),
            wave_size: number(attribute::WAVE_SIZE),
            max_block_threads: number(attribute::MAX_GROUP_SIZE),
            ..Device::default()
        };
        Some(Gpu { handle, facts })
    };
    (0..).zip(agents).filter_map(describe).collect()
}

/// `hsa_agent_info_t` and `hsa_amd_agent_info_t`.
pub mod attribute {
    pub const NAME: u32 = 0;
    pub const WAVE_SIZE: u32 = 6;
    pub const MAX_GROUP_SIZE: u32 = 8;
    pub const KIND: u32 = 17;
    pub const COMPUTE_UNITS: u32 = 0xa002;
    pub const CLOCK_MEGAHERTZ: u32 = 0xa003;
    pub const NODE: u32 = 0xa004;
    pub const PRODUCT: u32 = 0xa009;
    pub const UUID: u32 = 0xa011;
}
