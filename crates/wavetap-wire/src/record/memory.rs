//! What an agent found of a launch's memory accesses. One thread sends all of a launch's findings,
//! and then its `InspectionEnds`.

use bytemuck::{Pod, Zeroable};
pub use wavetap_vocabulary::{AccessKind, Instruction, Space};

use super::bodies::bodies;

/// What takes the place of a correlation id where that does not tell launches apart, as in a HIP graph.
pub fn inspection_key(number: u32) -> u64 {
    1 << 63 | u64::from(number)
}

bodies! {
    /// A launch is to be inspected. This is sent before its kernel is.
    InspectionBegins {
        correlation: u64,
    }

    /// The tail is the next part of a module's ELF image.
    ModulePiece {
        module: u32,
        is_last: u32,
    }

    /// One instruction's accesses. The tail is its worst request: a `u64` address for each lane.
    SiteTallies {
        correlation: u64,
        requests: u64,
        lanes: u64,
        needed: u64,
        used: u64,
        /// From the start of `function`, or `UNKNOWN`.
        offset: u64,
        /// A bit for each lane that took part in the worst request.
        example_lanes: u32,
        /// A `Text`, or 0 if unknown.
        function: u32,
        /// What `LoggedAccess` calls it.
        slot: u32,
        bytes: u8,
        /// A `Space`.
        space: u8,
        /// An `AccessKind`.
        kind: u8,
        /// An `Instruction`.
        instruction: u8,
    }

    /// The tail is a run of `PageTally`.
    PageTallies {
        correlation: u64,
    }

    /// The requests that touched a page.
    PageTally {
        /// `UNKNOWN`, as is its size, unless the page lies in just one allocation.
        allocation: u64,
        allocation_bytes: u64,
        /// Within the allocation, or else an address.
        start: u64,
        bytes: u64,
        loads: u64,
        stores: u64,
    }

    /// The tail is a run of `LoggedAccess`. It follows the launch's `SiteTallies`.
    LoggedAccesses {
        correlation: u64,
    }

    LoggedAccess {
        address: u64,
        block: u64,
        thread: u32,
        slot: u32,
    }

    /// The tail says what was missed, if anything was.
    InspectionEnds {
        correlation: u64,
        /// The one that holds the kernel, or 0 if nothing at all was seen.
        module: u32,
        /// The kernel's name, as a `Text`.
        function: u32,
    }
}
