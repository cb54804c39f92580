//! Rows for device memory that was allocated or freed.

use wavetap_store::schema::{Allocator, allocations};
use wavetap_wire::record::{Allocation, AllocationOperation};

use super::devices::known;
use crate::host_clock::HostClock;

/// With no device, ranges or Python stack yet. `None` if it makes no sense.
pub fn row(
    process: i64,
    tid: u32,
    allocation: Allocation,
    clock: &HostClock,
) -> Option<allocations::Row<'static>> {
    let (start_ns, allocated_bytes) =
        (clock.ns(allocation.start), known(allocation.allocated_bytes));
    Some(allocations::Row {
        process,
        tid: Some(tid.into()),
        operation: AllocationOperation::from_code(allocation.operation)?.into(),
        address: known(allocation.address),
        bytes: known(allocation.bytes),
        start_ns,
        end_ns: clock.ns(allocation.end).max(start_ns),
        allocator: allocated_bytes.map(|_| Allocator::PyTorch.into()),
        allocated_bytes,
        reserved_bytes: known(allocation.reserved_bytes),
        ..Default::default()
    })
}
