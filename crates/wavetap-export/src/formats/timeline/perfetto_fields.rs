//! Field numbers and values from Perfetto's `perfetto_trace.proto`, by message.

pub const TRACE_PACKET: u32 = 1;

pub mod packet {
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const TRACK_DESCRIPTOR: u32 = 60;

    pub const STATE_CLEARED: u64 = 1;
}

pub mod clock {
    pub const SNAPSHOT_CLOCKS: u32 = 1;
    pub const ID: u32 = 1;
    pub const TIMESTAMP: u32 = 2;

    pub const REALTIME: u64 = 1;
    /// What a timestamp is on unless its packet says otherwise.
    pub const BOOTTIME: u64 = 6;
}

pub mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT_UUID: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const SIBLING_MERGE_BEHAVIOR: u32 = 15;

    pub const NEVER_MERGE: u64 = 2;
}

/// `ProcessDescriptor` and `ThreadDescriptor`.
pub mod task {
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const PROCESS_NAME: u32 = 6;
    pub const PROCESS_LABELS: u32 = 8;
}

pub mod event {
    pub const CATEGORY_IIDS: u32 = 3;
    pub const ANNOTATIONS: u32 = 4;
    pub const LEGACY_EVENT: u32 = 6;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const NAME: u32 = 23;
    pub const DOUBLE_COUNTER_VALUE: u32 = 44;

    pub const SLICE_BEGIN: u64 = 1;
    pub const SLICE_END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}

pub mod legacy_event {
    pub const PHASE: u32 = 2;
    pub const UNSCOPED_ID: u32 = 6;
    pub const BIND_TO_ENCLOSING: u32 = 12;
}

pub mod annotation {
    pub const NAME_IID: u32 = 1;
    pub const INT_VALUE: u32 = 4;
    pub const STRING_VALUE: u32 = 6;
}

/// `InternedData`, and each of its entries.
pub mod interned {
    pub const CATEGORIES: u32 = 1;
    pub const EVENT_NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;

    pub const IID: u32 = 1;
    pub const TEXT: u32 = 2;
}
