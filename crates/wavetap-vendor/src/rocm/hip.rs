//! HIP's tracer hook, `hipRegisterTracerCallback`, for HIP 6 and 7.

use wavetap_wire::record::{Argument, Effect, TransferKind};

use crate::LoadedObject;
use crate::classes::{self, Class};

pub const LIBRARY: &str = "libamdhip64";

/// The hook's domains, and the operations of `ACTIVITY`.
pub const ACTIVITY: u32 = 2;
pub const API: u32 = 3;
pub const DISPATCH: u32 = 0;
pub const COPY: u32 = 1;

/// Above every operation id that HIP has yet used.
pub const FUNCTION_ID_LIMIT: u32 = 1024;

/// `hip_api_data_t` has no size field, and a wrong guess would corrupt the caller's stack. Its size
/// is set by `hipDeviceProp_t`, which is fixed within a major version.
pub const KNOWN_MAJORS: [u32; 2] = [6, 7];
pub const API_DATA_BYTES: usize = 1520;

pub type Phase = Option<unsafe extern "C" fn(u32, *mut TraceData)>;

/// What the runtime passes for a call. All of it starts uninitialised.
#[repr(C)]
pub struct TraceData {
    pub correlation: u64,
    _rest_of_api_data: [u8; API_DATA_BYTES - 8],
    /// The tool's own.
    pub start: u64,
    _spare: u64,
    /// The runtime fills in the arguments only if this is set.
    pub enter: Phase,
    pub exit: Phase,
}

/// `activity_record_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Activity {
    _domain: u32,
    pub command: u32,
    _operation: u32,
    pub correlation: u64,
    pub start: u64,
    pub end: u64,
    /// The driver's node id.
    pub device: u32,
    pub queue: u64,
    /// A copy's size, or the address of a kernel's name.
    pub detail: usize,
}

/// How the names of HIP's own kernels begin. It makes copies, fills and waits with them.
pub const OWN_KERNELS: &[u8] = b"__amd_rocclr_";

/// What a record of `DISPATCH` stands for.
#[derive(PartialEq, Debug)]
pub enum Dispatched {
    Kernel,
    /// A graph's copies and fills are reported by the kernels that make them.
    Transfer(TransferKind),
    /// A stream's wait for a value, or some other work of HIP's own.
    Nothing,
}

impl Activity {
    /// A launch, or the kernels of a graph. Only these have a name.
    pub fn has_name(&self) -> bool {
        self.command == 0x11f0 || self.is_replayed()
    }

    /// One of a graph's stored packets, whose name and times HIP has paired only by their order.
    pub fn is_replayed(&self) -> bool {
        self.command == 0x11f1
    }

    pub fn dispatched(&self, name: &[u8]) -> Dispatched {
        match name.strip_prefix(OWN_KERNELS) {
            None if self.has_name() => Dispatched::Kernel,
            Some(job) if job.starts_with(b"fill") => Dispatched::Transfer(TransferKind::Fill),
            Some(job) if job.starts_with(b"copy") => Dispatched::Transfer(TransferKind::Copy),
            _ => Dispatched::Nothing,
        }
    }

    /// HIP relabels a copy to or from pinned memory as a read or write, and then takes its size from
    /// the wrong field: it reports the destination's offset. So those sizes are left to the call.
    pub fn transfer_bytes(&self) -> Option<u64> {
        let trusted = matches!(self.transfer_kind(), TransferKind::Copy | TransferKind::Fill);
        // An image's size is left at 0.
        (trusted && self.detail != 0).then_some(self.detail as u64)
    }

    /// HIP may call any copy between two buffers that it knows "device to device", even when one is
    /// host memory. Those are left undirected here, for the call's arguments to settle.
    pub fn transfer_kind(&self) -> TransferKind {
        match self.command {
            0x11f3 | 0x11f6 | 0x1201 => TransferKind::DeviceToHost,
            0x11f4 | 0x11f7 | 0x1202 => TransferKind::HostToDevice,
            0x1207 | 0x1208 => TransferKind::Fill,
            _ => TransferKind::Copy,
        }
    }
}

/// From `hipMemcpyKind`.
pub fn direction(kind: u32) -> TransferKind {
    match kind {
        0 => TransferKind::HostToHost,
        1 => TransferKind::HostToDevice,
        2 => TransferKind::DeviceToHost,
        3 | 1024 => TransferKind::DeviceToDevice,
        _ => TransferKind::Copy,
    }
}

/// The runtime's major version, from its own name and its symbols' versions. Asking it would start it.
pub fn major_version(runtime: &LoadedObject) -> Option<u32> {
    let major = |text: &[u8]| {
        let version =
            text.strip_prefix(b"libamdhip64.so.").or_else(|| text.strip_prefix(b"hip_"))?;
        str::from_utf8(version).ok()?.split('.').next()?.parse().ok()
    };
    runtime.strings().filter_map(major).max()
}

const CLASSES: &[Class] = &[
    (&["hipLaunchHostFunc"], Effect::Nothing, true),
    (&["hipGraphLaunch"], Effect::Work, true),
    (&["hipGraph*"], Effect::Nothing, false),
    (&["hip*Launch*"], Effect::Kernel, true),
    (&["hip*Memcpy*", "hipMemset*"], Effect::Work, true),
    (&["hip*Malloc*", "hipFree*", "hipMemAlloc*", "hipMemPrefetch*"], Effect::Nothing, true),
    (
        &["hipHostAlloc", "hipHostFree", "hipHostRegister", "hipHostUnregister"],
        Effect::Nothing,
        true,
    ),
    (&["hipMemCreate", "hipMemRelease", "hipMemMap", "hipMemUnmap"], Effect::Nothing, true),
    (&["hipModuleLoad*", "hipModuleUnload"], Effect::Nothing, true),
    (&["*Synchronize", "hipStreamWait*"], Effect::Nothing, true),
];

pub fn classify(name: &str) -> (Effect, bool) {
    classes::classify(CLASSES, name)
}

/// The name as a program spells it: `hipGetDevicePropertiesR0600` is `hipGetDeviceProperties`.
pub fn public_name(name: &str) -> &str {
    name.rsplit_once("R0")
        .filter(|(_, version)| version.parse::<u32>().is_ok())
        .map_or(name, |(stem, _)| stem)
}

pub fn known_names() -> impl Iterator<Item = &'static str> {
    classes::words(include_str!("hip_names.txt"))
}

/// Like null, these handles stand for another stream on each device. The second does on each thread too.
pub const LEGACY_STREAM: u64 = 1;
pub const PER_THREAD_STREAM: u64 = 2;

/// Each field with its part of the words that a call's arguments were read into.
pub fn values<'a>(
    fields: &'a [Field],
    mut words: &'a [u32],
) -> impl Iterator<Item = (&'a Field, &'a [u32])> {
    fields.iter().map_while(move |field| {
        Some((field, words.split_off(..if field.held == Held::Dimensions { 3 } else { 2 })?))
    })
}

/// A value that is not `Held::Dimensions`.
pub fn word(halves: &[u32]) -> u64 {
    u64::from(halves[1]) << 32 | u64::from(halves[0])
}

/// How an argument is held in `hip_api_data_t`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Held {
    Word,
    Unsigned32,
    Signed32,
    /// The address at which the call stores a pointer.
    Result,
    CopyKind,
    Dimensions,
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub name: &'static str,
    pub meaning: Argument,
    pub held: Held,
    pub offset: usize,
    /// Where the address of a structure is, if `offset` is within that.
    pub through: Option<usize>,
}

/// Each function that has main arguments, with those.
pub fn arguments() -> impl Iterator<Item = (&'static str, Vec<Field>)> {
    let field = |text: &'static str| {
        let [name, kind, offset] = text.split(':').collect::<Vec<_>>()[..] else { return None };
        let (meaning, held) = match kind {
            "pointer" => (Argument::Pointer, Held::Word),
            "result" => (Argument::Pointer, Held::Result),
            "u64" => (Argument::Unsigned, Held::Word),
            "bytes" => (Argument::Bytes, Held::Word),
            "u32" => (Argument::Unsigned, Held::Unsigned32),
            "i32" => (Argument::Signed, Held::Signed32),
            "direction" => (Argument::Direction, Held::CopyKind),
            "shared64" => (Argument::SharedBytes, Held::Word),
            "shared32" => (Argument::SharedBytes, Held::Unsigned32),
            "grid" => (Argument::Grid, Held::Dimensions),
            "global" => (Argument::Global, Held::Dimensions),
            "block" => (Argument::Block, Held::Dimensions),
            _ => return None,
        };
        let (through, offset) = match offset.split_once('>') {
            Some((pointer, offset)) => (Some(pointer.parse().ok()?), offset),
            None => (None, offset),
        };
        Some(Field { name, meaning, held, offset: offset.parse().ok()?, through })
    };
    include_str!("hip_arguments.txt").lines().filter(|line| !line.starts_with('#')).map(
        move |line| {
            let mut words = line.split(' ');
            (
                words.next().unwrap_or_default(),
                words.map(|word| field(word).expect("the table is well formed")).collect(),
            )
        },
    )
}
