//! What launches a kernel on an AMD GPU: a queue's packet, and the descriptor that it points to.

use bytemuck::{Pod, Zeroable};

/// `hsa_packet_type_t`, which is a packet's first byte.
pub mod kind {
    pub const VENDOR: u8 = 0;
    pub const INVALID: u8 = 1;
    pub const DISPATCH: u8 = 2;
    pub const BARRIER_AND: u8 = 3;
    pub const BARRIER_OR: u8 = 4;
}

/// Bits of a header: the packet waits for all before it, and it makes memory agree with the whole system's.
const AFTER_ALL: u16 = 1 << 8;
const SYSTEM_FENCES: u16 = 2 << 9 | 2 << 11;

/// `hsa_kernel_dispatch_packet_t`. Every kind of packet has the same `header` and `signal`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Packet {
    pub header: u16,
    pub dimensions: u16,
    pub block: [u16; 3],
    _reserved: u16,
    /// In work-items.
    pub global: [u32; 3],
    /// For each work-item.
    pub scratch_bytes: u32,
    /// Static and dynamic together.
    pub shared_bytes: u32,
    pub descriptor: u64,
    pub arguments: u64,
    _reserved_word: u64,
    /// It is decremented when the packet completes.
    pub signal: u64,
}

impl Packet {
    /// Completes when everything before it has.
    pub fn barrier(signal: u64) -> Self {
        let header = u16::from(kind::BARRIER_AND) | AFTER_ALL | SYSTEM_FENCES;
        Self { header, signal, ..Self::default() }
    }

    /// Completes when `awaited` is 0.
    pub fn relay(awaited: u64, signal: u64) -> Self {
        bytemuck::cast([kind::BARRIER_AND.into(), awaited, 0, 0, 0, 0, 0, signal])
    }

    pub fn kind(&self) -> u8 {
        self.header as u8
    }

    /// Workgroups in each dimension. The last of each may be short.
    pub fn grid(&self) -> [u64; 3] {
        std::array::from_fn(|axis| {
            u64::from(self.global[axis]).div_ceil(self.block[axis].max(1).into())
        })
    }

    pub fn workgroups(&self) -> u64 {
        self.grid().into_iter().fold(1, u64::saturating_mul)
    }
}

/// LLVM's `kernel_descriptor_t`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Descriptor {
    pub static_shared_bytes: u32,
    _sizes: [u32; 3],
    /// From the descriptor to the kernel's first instruction.
    pub entry_offset: i64,
    _reserved: [u32; 6],
    /// `COMPUTE_PGM_RSRC1` and `COMPUTE_PGM_RSRC2`.
    pub resources: [u32; 2],
    /// A bit for each thing that the first scalar registers are to hold, and for the size of a wave.
    pub properties: u16,
    /// Which words of the arguments are to be in registers already.
    pub preload: u16,
    _reserved_word: u32,
}

impl Descriptor {
    /// The vector registers that each work-item is given, with the accumulation registers where the
    /// two are one file.
    pub fn registers(&self, architecture: &[u8]) -> u64 {
        let has_one_file = [&b"gfx90a"[..], b"gfx94", b"gfx95"]
            .iter()
            .any(|family| architecture.starts_with(family));
        let has_narrow_waves = self.properties >> 10 & 1 == 1;
        let granule = if has_one_file || has_narrow_waves { 8 } else { 4 };
        u64::from((self.resources[0] & 0x3f) + 1) * granule
    }
}
