//! The fixed part of each record. Stamps are ticks of the agreed `Clock`.

use bytemuck::{Pod, Zeroable};
pub use wavetap_vocabulary::{
    AllocationOperation, Collective, Domain, HostMemory, QueueKind, Severity, TransferKind,
    WaitKind, WorkState,
};

/// Stands for a number that the vendor does not report.
pub const UNKNOWN: u64 = u64::MAX;

macro_rules! bodies {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Pod, Zeroable, PartialEq, Debug, Default)]
        #[repr(C)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }
    )*};
}

/// Declares an enum that travels as a number.
macro_rules! codes {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Debug, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            pub fn from_code(code: u32) -> Option<Self> {
                [$(Self::$variant),*].get(code as usize).copied()
            }
        }
    };
}

pub(super) use {bodies, codes};

codes! {
    /// What device work a call leads to, if it succeeds.
    Effect {
        Nothing,
        /// Any amount, including none.
        Work,
        /// A kernel that the agent has not counted as promised, so the collector must miss it.
        Kernel,
        /// From here on, launches may be added to a graph instead of being run.
        BeginCapture,
        EndCapture,
    }
}

codes! {
    /// The clock that some work's times are on.
    WorkClock {
        Stamps,
        /// The device's own nanoseconds. The record's tail is a `Bracket`.
        Device,
        /// `CLOCK_BOOTTIME` nanoseconds.
        Boot,
    }
}

codes! {
    /// What one of a call's arguments means. Dimensions take three words of the call's tail, and
    /// the others two.
    Argument {
        Pointer,
        Unsigned,
        Signed,
        /// A `TransferKind`.
        Direction,
        /// A factor of a copy's size.
        Bytes,
        SharedBytes,
        /// In blocks.
        Grid,
        /// In threads.
        Global,
        Block,
    }
}

bodies! {
    /// A range's domain and name, as `Text` ids. Domain 0 is the default; name 0 is the record's tail.
    Label {
        domain: u32,
        name: u32,
    }

    Push {
        stamp: u64,
        label: Label,
        depth: u32,
        slot: u32,
    }

    /// Ends the thread's innermost open range of a domain.
    Pop {
        stamp: u64,
        domain: u64,
    }

    /// Begins a range that any thread may end.
    RangeStart {
        stamp: u64,
        id: u64,
        label: Label,
    }

    RangeEnd {
        stamp: u64,
        id: u64,
    }

    Mark {
        stamp: u64,
        label: Label,
    }

    /// This thread is entering a call under other ranges, or another Python stack, than its last. The `Call` may
    /// arrive later, through another thread's ring.
    CallBegins {
        stamp: u64,
        /// 0 if it has none.
        python_stack: u64,
    }

    /// Some thread has begun a graph. Ranges that are open by now are no part of it.
    GraphBegins {
        stamp: u64,
    }

    /// The call that this thread is in has added a node to a graph.
    NodeAdded {
        stamp: u64,
        node: u64,
    }

    NodeCloned {
        original: u64,
        clone: u64,
    }

    /// The tail holds the arguments that its `Function` lists or, on OpenCL, what it `Issued`.
    Call {
        start: u64,
        end: u64,
        correlation: u64,
        /// `UNKNOWN` if the function has no status; otherwise an `i32`'s bits.
        status: u64,
        function: u16,
        /// An `Effect`.
        effect: u16,
        tid: u32,
    }

    /// The work that a call has enqueued, in case no more is ever heard of it.
    Issued {
        queue: u64,
        device: u32,
        /// 0 for a transfer.
        name: u32,
    }

    /// What kernels and transfers have in common.
    Work {
        /// `UNKNOWN` if the work never finished.
        start: u64,
        end: u64,
        correlation: u64,
        /// 0 outside a graph.
        graph_node: u64,
        queue: u64,
        graph: u32,
        device: u16,
        /// A `WorkClock`.
        clock: u8,
        /// 1 if it was counted in `Status::promised`.
        promised: u8,
        /// How many launches it stands for, if it is one of a sample. Otherwise 0.
        weight: f32,
        /// 1 if its times are only those of its launch.
        is_untimed: u32,
    }

    /// Ties a device's clock to the host's: the device read `queued` between `before` and `after`,
    /// and the work had ended by `seen`.
    Bracket {
        queued: u64,
        before: u64,
        after: u64,
        seen: u64,
    }

    Kernel {
        work: Work,
        /// Threads in each dimension of the whole launch; 0 if unknown.
        global: [u64; 3],
        /// 0 if unknown.
        block: [u32; 3],
        name: u32,
        registers: u64,
        shared_bytes: u64,
        dynamic_shared_bytes: u64,
        /// 1 if tracing kept it from overlapping any other.
        is_serialized: u32,
        /// If it is not 0, `inspection_key` of this stands for the launch in what was found of its memory accesses.
        inspection: u32,
    }

    /// What this thread's later `Relaunch` records of a slot stand for.
    LaunchPattern {
        kernel: Kernel,
        slot: u32,
        function: u32,
    }

    /// The same for a copy or a fill.
    TransferPattern {
        transfer: Transfer,
        slot: u32,
        function: u32,
    }

    /// Stands for a successful `Call` and its untimed `Kernel` or `Transfer`, in a fifth of their size.
    Relaunch {
        start: u64,
        correlation: u64,
        ticks: u64,
        slot: u64,
    }

    Transfer {
        work: Work,
        bytes: u64,
        /// A `TransferKind`.
        kind: u32,
        /// A `HostMemory`, or `u32::MAX` if there is none or it is unknown.
        host_memory: u32,
    }

    /// A whole launch of a graph, whose nodes are sent apart.
    GraphLaunch {
        work: Work,
        /// 1 if the graph's stamped twin ran.
        is_twin: u64,
    }

    /// Under `--light`, a call that orders work. Its event and its queue may be `UNKNOWN`.
    Wait {
        start: u64,
        end: u64,
        event: u64,
        queue: u64,
        /// `u32::MAX` if it is not known.
        device: u32,
        /// A `WaitKind`.
        kind: u32,
    }

    /// Under `--light`, a queue that waits for others unasked. It may be sent many times.
    OrderedQueue {
        queue: u64,
        device: u32,
        /// A `QueueKind`.
        kind: u32,
    }

    /// Whether a queue has finished a launch, and so all those before it, or is stuck at or before that launch.
    QueueProgress {
        queue: u64,
        correlation: u64,
        has_finished: u64,
    }

    /// Any of its numbers may be `UNKNOWN`.
    Allocation {
        start: u64,
        end: u64,
        address: u64,
        bytes: u64,
        /// These two are PyTorch's totals, and are known only for its own blocks.
        allocated_bytes: u64,
        reserved_bytes: u64,
        /// `u32::MAX` if it is not known.
        device: u32,
        /// An `AllocationOperation`.
        operation: u32,
    }

    CollectiveCall {
        start: u64,
        end: u64,
        /// Its kernel, if it has one, had been launched by this stamp.
        launched_by: u64,
        /// 0 if it is not known.
        group: u64,
        elements: u64,
        /// `UNKNOWN` if it has none.
        peer: u64,
        /// An `ncclDataType_t`.
        element_type: u32,
        /// A `Collective`.
        operation: u32,
        /// These two are negative if they are not known.
        group_size: i32,
        rank: i32,
    }

    /// The host or a device touched a page of managed memory that it did not have.
    PageFault {
        start: u64,
        /// `UNKNOWN` for the host, as is the device.
        end: u64,
        address: u64,
        device: u64,
        /// Faults on that page that were served together.
        count: u64,
    }

    /// Work that is taking long. If it does finish, it is sent as usual.
    Unfinished {
        work: Work,
        /// 0 for a transfer.
        name: u32,
        /// A `WorkState`.
        state: u32,
        /// A `TransferKind`.
        transfer: u64,
    }

    /// A launch is to be counted. This is sent before its call and its kernel are.
    Chosen {
        correlation: u64,
    }

    /// The tail is an `f64` for each counter, which is NaN if it could not be read.
    CounterValues {
        correlation: u64,
    }

    ThreadEnd {
        stamp: u64,
    }

    /// The tail is the name.
    ThreadName {
        tid: u32,
        /// 1 if the program chose the name for profilers; that beats the operating system's.
        chosen: u32,
    }

    /// The tail is a `Definition`. The log holds these alone, and no ring holds any.
    Defined {}
}

impl Kernel {
    /// One of which nothing else is known.
    pub fn named(name: u32, work: Work) -> Self {
        Self {
            work,
            name,
            registers: UNKNOWN,
            shared_bytes: UNKNOWN,
            dynamic_shared_bytes: UNKNOWN,
            ..Self::default()
        }
    }

    pub fn unfinished(&self, state: WorkState) -> Unfinished {
        Unfinished { work: self.work, name: self.name, state: state as u32, transfer: 0 }
    }
}

impl Allocation {
    pub fn of(address: u64, bytes: u64, device: Option<u16>) -> Self {
        let device = device.map_or(u32::MAX, u32::from);
        Self {
            address,
            bytes,
            device,
            allocated_bytes: UNKNOWN,
            reserved_bytes: UNKNOWN,
            ..Self::default()
        }
    }
}

impl Transfer {
    pub fn new(work: Work, kind: TransferKind, bytes: u64) -> Self {
        Self { work, bytes, kind: kind as u32, host_memory: u32::MAX }
    }

    pub fn in_host_memory(self, memory: Option<HostMemory>) -> Self {
        Self { host_memory: memory.map_or(u32::MAX, |memory| memory as u32), ..self }
    }

    pub fn unfinished(&self, state: WorkState) -> Unfinished {
        Unfinished { work: self.work, name: 0, state: state as u32, transfer: self.kind.into() }
    }
}
