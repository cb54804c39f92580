//! Decodes CUPTI's activity records.
//!
//! Each struct is the start of NVIDIA's, as far as the last field that wavetap reads. New CUPTI
//! versions add fields only at the end, and these prefixes are the same from 12.0 to 13.5.

use bytemuck::{AnyBitPattern, pod_read_unaligned};
use wavetap_wire::definition::Device;
use wavetap_wire::record::{self, HostMemory, PageFault, TransferKind, UNKNOWN, Work};

use super::{Api, kind};

#[derive(Clone, Copy, AnyBitPattern)]
#[repr(C)]
struct RawCall {
    _kind: u32,
    function: u32,
    start: u64,
    end: u64,
    _process: u32,
    thread: u32,
    correlation: u32,
    status: u32,
}

#[derive(Clone, Copy, AnyBitPattern)]
#[repr(C)]
struct RawKernel {
    _kind_and_cache: [u8; 6],
    registers: u16,
    _partitioning: [u32; 2],
    start: u64,
    end: u64,
    _completed: u64,
    device: u32,
    _context: u32,
    stream: u32,
    grid: [u32; 3],
    block: [u32; 3],
    static_shared: u32,
    dynamic_shared: u32,
    _local_memory: [u32; 2],
    correlation: u32,
    _grid_id: u64,
    name: usize,
    _scheduling: [u64; 4],
    graph_node: u64,
    _shared_limit: u32,
    graph: u32,
}

#[derive(Clone, Copy, AnyBitPattern)]
#[repr(C)]
struct RawGraph {
    _kind: u32,
    correlation: u32,
    start: u64,
    end: u64,
    device: u32,
    graph: u32,
    _context: u32,
    stream: u32,
}

/// Copies, peer copies and fills differ only in how many words of `ids` they have.
#[derive(Clone, Copy)]
#[repr(C)]
struct RawTransfer<const IDS: usize> {
    _kind: u32,
    direction: u8,
    /// Of the source and the destination.
    memory_kinds: [u8; 2],
    _flags: u8,
    bytes: u64,
    start: u64,
    end: u64,
    /// Device, context and stream come first.
    ids: [u32; IDS],
    _reserved: u64,
    graph_node: u64,
    graph: u32,
}

// SAFETY: every field is an integer or an array of integers.
unsafe impl<const IDS: usize> bytemuck::Zeroable for RawTransfer<IDS> {}
// SAFETY: as above.
unsafe impl<const IDS: usize> AnyBitPattern for RawTransfer<IDS> {}

#[derive(Clone, Copy, AnyBitPattern)]
#[repr(C)]
struct RawManaged {
    _kind: u32,
    counter: u32,
    value: u64,
    start: u64,
    end: u64,
    address: u64,
    source: u32,
    destination: u32,
}

/// `CUpti_ActivityUnifiedMemoryCounterKind`.
pub(super) mod managed {
    pub const TO_DEVICE: u32 = 1;
    pub const TO_HOST: u32 = 2;
    pub const HOST_FAULT: u32 = 3;
    pub const DEVICE_FAULT: u32 = 4;
    pub const BETWEEN_DEVICES: u32 = 8;
    pub const ALL: [u32; 5] = [TO_DEVICE, TO_HOST, HOST_FAULT, DEVICE_FAULT, BETWEEN_DEVICES];
}

/// Migrations are on no stream, so each direction has a queue of its own, far above any stream's id.
const MIGRATION_QUEUES: u64 = 1_000_000_000;

#[derive(Clone, Copy, AnyBitPattern)]
#[repr(C)]
struct RawDevice {
    _kind_and_flags: [u32; 2],
    memory_kilobytes_per_second: u64,
    memory_bytes: u64,
    _constant_and_l2_sizes: [u32; 2],
    warp_size: u32,
    clock_kilohertz: u32,
    _copy_engines: u32,
    multiprocessors: u32,
    _multiprocessor_limits: [u32; 6],
    shared_bytes_per_block: u32,
    max_block_threads: u32,
    _dimension_limits: [u32; 6],
    capability: [u32; 2],
    id: u32,
    _ecc: u32,
    uuid: [u8; 16],
    name: usize,
    visible_to_cuda: u8,
    partitioned: u8,
    _instance: [u8; 14],
    partition_uuid: [u8; 16],
}

/// A decoded record. Ids are CUPTI's own, and `name_address` is that of a C string, or 0.
pub enum Activity {
    Call {
        api: Api,
        call: record::Call,
    },
    Kernel {
        kernel: record::Kernel,
        name_address: usize,
    },
    Transfer(record::Transfer),
    /// Of managed memory. No call issued it.
    Migration(record::Transfer),
    PageFault(PageFault),
    /// One launch of a whole graph.
    Graph(Work),
    Device {
        device: Box<Device>,
        name_address: usize,
    },
}

fn read<T: AnyBitPattern>(bytes: &[u8]) -> Option<T> {
    bytes.get(..size_of::<T>()).map(pod_read_unaligned)
}

/// `None` for a kind of record that wavetap does not use.
pub fn decode(bytes: &[u8]) -> Option<Activity> {
    Some(match read(bytes)? {
        kind::DRIVER => call(Api::Driver, read(bytes)?),
        kind::RUNTIME => call(Api::Runtime, read(bytes)?),
        kind::CONCURRENT_KERNEL => kernel(read(bytes)?, false),
        kind::SERIAL_KERNEL => kernel(read(bytes)?, true),
        kind::MEMCPY => {
            let raw: RawTransfer<6> = read(bytes)?;
            transfer(raw, raw.ids[3], direction(raw.direction))
        }
        kind::MEMSET => {
            let raw: RawTransfer<6> = read(bytes)?;
            transfer(raw, raw.ids[3], TransferKind::Fill)
        }
        kind::PEER_MEMCPY => {
            let raw: RawTransfer<8> = read(bytes)?;
            transfer(raw, raw.ids[7], TransferKind::PeerToPeer)
        }
        kind::MANAGED_MEMORY => migration_or_fault(read(bytes)?)?,
        kind::GRAPH => graph(read(bytes)?),
        kind::DEVICE => device(read(bytes)?)?,
        _ => return None,
    })
}

/// CUPTI leaves a time that it never learned at 0.
fn times(start: u64, end: u64) -> (u64, u64) {
    if start == 0 || end < start { (UNKNOWN, UNKNOWN) } else { (start, end) }
}

fn call(api: Api, raw: RawCall) -> Activity {
    let (start, end) = times(raw.start, raw.end);
    let (correlation, status) = (raw.correlation.into(), raw.status.into());
    Activity::Call {
        api,
        call: record::Call {
            start,
            end,
            correlation,
            status,
            function: raw.function.try_into().unwrap_or(0),
            effect: 0,
            tid: raw.thread,
        },
    }
}

fn kernel(raw: RawKernel, is_serialized: bool) -> Activity {
    let (start, end) = times(raw.start, raw.end);
    let RawKernel { device, graph, graph_node, block, .. } = raw;
    let (correlation, queue) = (raw.correlation.into(), raw.stream.into());
    let kernel = record::Kernel {
        work: Work {
            start,
            end,
            correlation,
            graph_node,
            queue,
            graph,
            device: device as u16,
            ..Work::default()
        },
        global: std::array::from_fn(|axis| u64::from(raw.grid[axis]) * u64::from(block[axis])),
        block,
        name: 0,
        registers: raw.registers.into(),
        shared_bytes: u64::from(raw.static_shared) + u64::from(raw.dynamic_shared),
        dynamic_shared_bytes: raw.dynamic_shared.into(),
        is_serialized: is_serialized.into(),
        inspection: 0,
    };
    Activity::Kernel { kernel, name_address: raw.name }
}

fn graph(raw: RawGraph) -> Activity {
    let (start, end) = times(raw.start, raw.end);
    Activity::Graph(Work {
        start,
        end,
        correlation: raw.correlation.into(),
        queue: raw.stream.into(),
        graph: raw.graph,
        device: raw.device as u16,
        ..Work::default()
    })
}

/// From `CUpti_ActivityMemcpyKind`. CUDA arrays are device memory.
fn direction(code: u8) -> TransferKind {
    match code {
        1 | 3 => TransferKind::HostToDevice,
        2 | 4 => TransferKind::DeviceToHost,
        5..=8 => TransferKind::DeviceToDevice,
        9 => TransferKind::HostToHost,
        10 => TransferKind::PeerToPeer,
        _ => TransferKind::Copy,
    }
}

fn transfer<const IDS: usize>(
    raw: RawTransfer<IDS>,
    correlation: u32,
    kind: TransferKind,
) -> Activity {
    let (start, end) = times(raw.start, raw.end);
    let RawTransfer { graph, graph_node, bytes, ids, .. } = raw;
    let work = Work {
        start,
        end,
        correlation: correlation.into(),
        graph_node,
        queue: ids[2].into(),
        graph,
        device: ids[0] as u16,
        ..Work::default()
    };
    let host_memory = host_memory(raw.memory_kinds).filter(|_| kind != TransferKind::Fill);
    Activity::Transfer(record::Transfer::new(work, kind, bytes).in_host_memory(host_memory))
}

/// From `CUpti_ActivityMemoryKind`. Of two kinds, it is the one that makes a copy slower.
fn host_memory(codes: [u8; 2]) -> Option<HostMemory> {
    let kinds = [
        (1, HostMemory::Pageable),
        (5, HostMemory::Managed),
        (7, HostMemory::Managed),
        (2, HostMemory::Pinned),
    ];
    kinds.into_iter().find(|(code, _)| codes.contains(code)).map(|(_, kind)| kind)
}

fn migration_or_fault(raw: RawManaged) -> Option<Activity> {
    let RawManaged { start, end, address, value, source, destination, .. } = raw;
    let migration = |queue, device: u32| {
        let (start, end) = times(start, end);
        let work = Work {
            start,
            end,
            queue: MIGRATION_QUEUES + queue,
            device: device as u16,
            ..Work::default()
        };
        let transfer = record::Transfer::new(work, TransferKind::Migrate, value);
        Activity::Migration(transfer.in_host_memory(Some(HostMemory::Managed)))
    };
    Some(match raw.counter {
        managed::TO_DEVICE => migration(1, destination),
        managed::TO_HOST => migration(2, source),
        managed::BETWEEN_DEVICES => migration(3, destination),
        managed::HOST_FAULT => Activity::PageFault(PageFault {
            start,
            end: UNKNOWN,
            address,
            device: UNKNOWN,
            count: 1,
        }),
        managed::DEVICE_FAULT => Activity::PageFault(PageFault {
            start,
            end,
            address,
            device: source.into(),
            count: value,
        }),
        _ => return None,
    })
}

fn device(raw: RawDevice) -> Option<Activity> {
    // A hidden device's id may repeat a visible one's.
    if raw.visible_to_cuda == 0 {
        return None;
    }
    let (prefix, uuid) =
        if raw.partitioned == 0 { ("GPU", raw.uuid) } else { ("MIG", raw.partition_uuid) };
    let device = Device {
        id: raw.id,
        index: raw.id,
        api: "cuda".into(),
        uuid: Some(format!("{prefix}-{}", crate::format_uuid(uuid))),
        architecture: format!("sm_{}{}", raw.capability[0], raw.capability[1]).into(),
        memory_bytes: Some(raw.memory_bytes),
        memory_bytes_per_second: raw.memory_kilobytes_per_second.checked_mul(1000),
        compute_units: Some(raw.multiprocessors.into()),
        clock_hz: Some(u64::from(raw.clock_kilohertz) * 1000),
        wave_size: Some(raw.warp_size.into()),
        max_block_threads: Some(raw.max_block_threads.into()),
        shared_bytes_per_block: Some(raw.shared_bytes_per_block.into()),
        ..Device::default()
    };
    Some(Activity::Device { device: device.into(), name_address: raw.name })
}
