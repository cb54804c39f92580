//! `docs/recording.md` says more of what each word means.

use crate::{Vocabulary, vocabulary};

vocabulary! {
    /// Why a kernel's times are not ordinary ones.
    Timing {
        /// It ran under counter collection.
        Counted = "counted",
        /// It was not counted, but ran alone since others were.
        Serialized = "serialized",
        Instrumented = "instrumented",
        DurationOnly = "duration_only",
        Untimed = "untimed",
        /// It is one of the few that `--light` timed.
        Sampled = "sampled",
    }

    /// The interface that a function belongs to. An import may name others.
    Domain {
        CudaRuntime = "cuda_runtime",
        CudaDriver = "cuda_driver",
        OpenCl = "opencl",
        Hip = "hip",
        Hsa = "hsa",
    }

    TransferKind {
        /// A copy whose direction the vendor does not report.
        Copy = "copy",
        HostToDevice = "host_to_device",
        DeviceToHost = "device_to_host",
        DeviceToDevice = "device_to_device",
        HostToHost = "host_to_host",
        PeerToPeer = "peer_to_peer",
        Fill = "fill",
        Map = "map",
        Unmap = "unmap",
        Migrate = "migrate",
    }

    /// The host's side of a copy.
    HostMemory {
        Pageable = "pageable",
        Pinned = "pinned",
        Managed = "managed",
    }

    /// An import may name others, such as AMD's `scratch_alloc`.
    AllocationOperation {
        Allocate = "allocate",
        Free = "free",
        /// An allocation that failed.
        OutOfMemory = "out_of_memory",
    }

    /// Who waits, and for what.
    WaitKind {
        /// No wait, but the start of one: from now on an event stands for a queue's work so far.
        EventRecorded = "event_recorded",
        QueueForEvent = "queue_for_event",
        HostForEvent = "host_for_event",
        HostForQueue = "host_for_queue",
        HostForDevice = "host_for_device",
    }

    /// Of the streams of CUDA and HIP that wait for others unasked.
    QueueKind {
        /// Its work waits for the earlier work of its device's blocking streams.
        Default = "default",
        /// Its work waits for the earlier work of its device's default stream.
        Blocking = "blocking",
    }

    /// A library that hands out parts of the memory that it has from the driver.
    Allocator {
        PyTorch = "pytorch",
    }

    /// An import may name others.
    Collective {
        AllReduce = "all_reduce",
        AllGather = "all_gather",
        ReduceScatter = "reduce_scatter",
        AllToAll = "all_to_all",
        Broadcast = "broadcast",
        Reduce = "reduce",
        Gather = "gather",
        Scatter = "scatter",
        Send = "send",
        Receive = "receive",
    }

    RangeKind {
        Push = "push",
        /// Any thread may end it, so it does not nest.
        Start = "start",
        Mark = "mark",
    }

    /// How a value relates to its sample's interval. No value is a running total.
    SampleKind {
        /// What was counted within the interval. Adding samples up gives a total.
        Delta = "delta",
        /// The average over the interval.
        Mean = "mean",
        /// As it was at the interval's end.
        Level = "level",
    }

    Space {
        Global = "global",
        Shared = "shared",
        /// A thread's own memory: OpenCL's private, and AMD's scratch.
        Local = "local",
    }

    AccessKind {
        Load = "load",
        Store = "store",
        Atomic = "atomic",
    }

    Instruction {
        /// Stored as null.
        Plain = "plain",
        AsyncCopy = "async_copy",
        Matrix = "matrix",
        /// One of the two accesses that AMD's `ds_read2` and `ds_write2` each make.
        Paired = "paired",
    }

    /// How much of a dispatch's memory accesses was seen.
    Coverage {
        None = "none",
        Partial = "partial",
        Full = "full",
    }

    /// How a process ended.
    Ending {
        /// An imported file did not say.
        Unknown = "unknown",
        Running = "running",
        Exit = "exit",
        Exec = "exec",
        Signal = "signal",
        /// It ended without exiting, and only its own parent knows the signal.
        Killed = "killed",
    }

    /// What opened or closed a window.
    WindowCause {
        /// Of the process.
        Start = "start",
        End = "end",
        Ctl = "ctl",
        Schedule = "schedule",
        Range = "range",
        Program = "program",
    }

    PauseReason {
        Paused = "paused",
        /// By a flight recorder.
        Discarded = "discarded",
    }

    /// How far some unfinished work has got.
    WorkState {
        /// It may even have finished.
        Unknown = "unknown",
        Queued = "queued",
        Running = "running",
        /// Queued or running.
        Pending = "pending",
        Failed = "failed",
    }

    Severity {
        Info = "info",
        Warning = "warning",
    }

    /// Where the agent counts the records of one table that it dropped or has promised.
    LossSlot {
        Kernels = "kernels",
        Copies = "copies",
        ApiCalls = "api_calls",
        Ranges = "ranges",
    }
}

impl Timing {
    /// A kernel with one of these has only a made-up `start_ns`.
    pub const STARTLESS: &[Self] = &[Self::DurationOnly, Self::Untimed];
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub enum WorkKind {
    #[default]
    Kernel,
    Transfer(TransferKind),
}

impl Vocabulary for WorkKind {
    fn word(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Transfer(kind) => kind.word(),
        }
    }

    fn named(word: &str) -> Option<Self> {
        let kernel = Some(Self::Kernel).filter(|kernel| kernel.word() == word);
        kernel.or(TransferKind::named(word).map(Self::Transfer))
    }
}
