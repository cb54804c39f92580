//! The events that PyTorch's allocators report under `profile_memory=True`.

use wavetap_store::schema::{AllocationOperation, Allocator};

use crate::json::Json;
use crate::trace::{Allocation, ProcessIndex, Span, Trace};
use crate::{Error, Result};

const OUT_OF_MEMORY: &[u8] = b"[OutOfMemory]";
const KEYS: [&str; 6] =
    ["Device Type", "Device Id", "Addr", "Bytes", "Total Allocated", "Total Reserved"];
/// Of `c10::DeviceType`.
const CPU: i64 = 0;

pub fn is_named(name: Json) -> bool {
    matches!(name.unquoted(), b"[memory]" | OUT_OF_MEMORY)
}

pub fn add(
    trace: &mut Trace,
    (process, tid): (ProcessIndex, i64),
    time: i64,
    name: Json,
    arguments: Json,
) -> Result<()> {
    let [device_type, device, address, bytes, allocated_bytes, reserved_bytes] =
        arguments.fields(KEYS)?.map(Json::lenient_integer);
    if device_type.is_none_or(|device_type| device_type == CPU) {
        trace.leave_out("host memory events", 1);
        return Ok(());
    }
    let bytes = bytes.ok_or_else(|| Error::record("a memory event has no `Bytes`"))?;
    let operation = match bytes {
        _ if name.unquoted() == OUT_OF_MEMORY => AllocationOperation::OutOfMemory,
        ..0 => AllocationOperation::Free,
        0.. => AllocationOperation::Allocate,
    };
    trace.allocations.push(Allocation {
        process,
        device,
        tid: Some(tid),
        correlation_id: None,
        operation: operation.into(),
        allocator: Some(Allocator::PyTorch),
        address,
        bytes: Some(bytes.saturating_abs()),
        allocated_bytes,
        reserved_bytes,
        span: Span { start: time, end: time },
    });
    Ok(())
}
