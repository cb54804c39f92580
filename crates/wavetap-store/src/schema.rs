//! Every table, with its role and its columns, declared once. `docs/recording.md` says what the columns mean.
//!
//! Released columns keep their name, type and meaning. A new column must be an `Option`, which
//! recordings from before it read as null.

pub use wavetap_vocabulary::{
    AccessKind, AllocationOperation, Allocator, Collective, Coverage, Domain, Ending, HostMemory,
    Instruction, LossSlot, PauseReason, QueueKind, RangeKind, SampleKind, Severity, Space, Timing,
    TransferKind, Vocabulary, WaitKind, WindowCause, Word, WorkKind, WorkState,
};

use crate::column::{Choice, Real, Series, Text};
use crate::table::tables;
pub use crate::table::{BatchBuilder, Role, Table, TableRow};

tables! {
    Kernels = kernels, Role::Traced(LossSlot::Kernels) => {
        dispatch_id: Series,
        process: Series,
        device: Choice,
        queue: Choice,
        correlation_id: Option<Series>,
        name: Text,
        start_ns: Series,
        end_ns: Series,
        mangled_name: Text,
        grid_x: Option<Choice>,
        grid_y: Option<Choice>,
        grid_z: Option<Choice>,
        block_x: Option<Choice>,
        block_y: Option<Choice>,
        block_z: Option<Choice>,
        global_x: Option<Choice>,
        global_y: Option<Choice>,
        global_z: Option<Choice>,
        registers: Option<Choice>,
        shared_bytes: Option<Choice>,
        dynamic_shared_bytes: Option<Choice>,
        graph: Option<Choice>,
        graph_node: Option<Series>,
        tid: Option<Choice>,
        range_id: Option<Series>,
        stack_id: Option<Choice>,
        timing: Option<Word<Timing>>,
        weight: Option<Real>,
        python_stack_id: Option<Choice>,
    }

    GraphLaunches = graph_launches, Role::Findings => {
        process: Series,
        device: Choice,
        queue: Choice,
        correlation_id: Series,
        graph: Choice,
        start_ns: Series,
        end_ns: Series,
        timing: Option<Word<Timing>>,
    }

    ApiCalls = api_calls, Role::Traced(LossSlot::ApiCalls) => {
        process: Series,
        tid: Choice,
        domain: Word<Domain>,
        name: Text,
        correlation_id: Option<Series>,
        start_ns: Series,
        end_ns: Series,
        status: Option<Choice>,
        arguments: Option<Text>,
        python_stack_id: Option<Choice>,
    }

    Waits = waits, Role::Lookup => {
        process: Series,
        kind: Word<WaitKind>,
        device: Option<Choice>,
        queue: Option<Choice>,
        event: Option<Series>,
        start_ns: Series,
        end_ns: Series,
    }

    Queues = queues, Role::Lookup => {
        process: Series,
        device: Choice,
        queue: Choice,
        kind: Word<QueueKind>,
    }

    Copies = copies, Role::Traced(LossSlot::Copies) => {
        process: Series,
        device: Choice,
        queue: Choice,
        correlation_id: Option<Series>,
        kind: Word<TransferKind>,
        bytes: Option<Choice>,
        start_ns: Series,
        end_ns: Series,
        graph: Option<Choice>,
        graph_node: Option<Series>,
        tid: Option<Choice>,
        range_id: Option<Series>,
        stack_id: Option<Choice>,
        host_memory: Option<Word<HostMemory>>,
        timing: Option<Word<Timing>>,
        weight: Option<Real>,
        python_stack_id: Option<Choice>,
    }

    PageFaults = page_faults, Role::Findings => {
        process: Series,
        device: Option<Choice>,
        start_ns: Series,
        end_ns: Option<Series>,
        address: Series,
        faults: Choice,
    }

    Allocations = allocations, Role::Findings => {
        process: Series,
        device: Option<Choice>,
        tid: Option<Choice>,
        correlation_id: Option<Series>,
        operation: Word<AllocationOperation>,
        address: Option<Series>,
        bytes: Option<Choice>,
        start_ns: Series,
        end_ns: Series,
        allocator: Option<Word<Allocator>>,
        stack_id: Option<Choice>,
        python_stack_id: Option<Choice>,
        allocated_bytes: Option<Series>,
        reserved_bytes: Option<Series>,
    }

    Collectives = collectives, Role::Findings => {
        process: Series,
        tid: Choice,
        correlation_id: Option<Series>,
        start_ns: Series,
        end_ns: Series,
        operation: Word<Collective>,
        bytes: Option<Choice>,
        element_type: Option<Text>,
        group_id: Option<Text>,
        group_size: Option<Choice>,
        rank_in_group: Option<Choice>,
        peer: Option<Choice>,
    }

    Ranges = ranges, Role::Traced(LossSlot::Ranges) => {
        process: Series,
        tid: Series,
        name: Text,
        depth: Series,
        start_ns: Series,
        end_ns: Option<Series>,
        range_id: Series,
        kind: Word<RangeKind>,
        domain: Option<Text>,
    }

    RangeStacks = range_stacks, Role::Lookup => {
        process: Series,
        stack_id: Series,
        position: Series,
        name: Text,
        domain: Option<Text>,
    }

    Operators = operators, Role::Lookup => {
        process: Series,
        range_id: Series,
        sequence: Option<Series>,
        shapes: Option<Text>,
        types: Option<Text>,
        scalars: Option<Text>,
    }

    PythonFrames = python_frames, Role::Lookup => {
        process: Series,
        python_stack_id: Series,
        position: Series,
        function: Text,
        file: Text,
        line: Option<Choice>,
    }

    HostSamples = host_samples, Role::Lookup => {
        process: Series,
        tid: Choice,
        time_ns: Series,
        python_stack_id: Option<Choice>,
        duration_ns: Option<Series>,
    }

    Counters = counters, Role::Measured => {
        process: Series,
        dispatch_id: Series,
        name: Text,
        value: Option<Real>,
        pass: Choice,
    }

    Unmatched = unmatched, Role::Findings => {
        process: Option<Series>,
        dispatch_id: Option<Series>,
        pass: Choice,
        kernel: Text,
        reason: Text,
    }

    DeviceConstants = device_constants, Role::Lookup => {
        device: Choice,
        name: Text,
        value: Real,
    }

    Samples = samples, Role::Measured => {
        device: Choice,
        name: Text,
        time_ns: Series,
        value: Option<Real>,
        start_ns: Option<Series>,
        kind: Option<Word<SampleKind>>,
        reason: Option<Text>,
    }

    MemorySites = memory_sites, Role::Findings => {
        process: Series,
        dispatch_id: Series,
        kernel: Text,
        file: Option<Text>,
        line: Option<Choice>,
        space: Word<Space>,
        kind: Word<AccessKind>,
        requests: Choice,
        needed: Choice,
        used: Choice,
        model: Option<Text>,
        function_name: Option<Text>,
        instruction_offset: Option<Choice>,
        source_column: Option<Choice>,
        instruction: Option<Word<Instruction>>,
        access_bytes: Option<Choice>,
        lanes: Option<Choice>,
        example: Option<Text>,
    }

    MemoryAlternates = memory_alternates, Role::Findings => {
        process: Series,
        dispatch_id: Series,
        kernel: Text,
        file: Option<Text>,
        line: Option<Choice>,
        space: Word<Space>,
        kind: Word<AccessKind>,
        requests: Choice,
        needed: Choice,
        used: Choice,
        model: Option<Text>,
        function_name: Option<Text>,
        instruction_offset: Option<Choice>,
        source_column: Option<Choice>,
        instruction: Option<Word<Instruction>>,
        access_bytes: Option<Choice>,
        lanes: Option<Choice>,
        example: Option<Text>,
    }

    MemoryPages = memory_pages, Role::Findings => {
        process: Series,
        dispatch_id: Series,
        allocation: Option<Choice>,
        allocation_bytes: Option<Choice>,
        start: Series,
        bytes: Choice,
        loads: Choice,
        stores: Choice,
    }

    MemoryAccesses = memory_accesses, Role::Findings => {
        process: Series,
        dispatch_id: Series,
        function_name: Option<Text>,
        instruction_offset: Option<Choice>,
        block: Series,
        thread: Series,
        space: Word<Space>,
        kind: Word<AccessKind>,
        access_bytes: Choice,
        address: Series,
    }

    MemorySources = memory_sources, Role::Findings => {
        process: Series,
        file: Text,
        line: Series,
        text: Text,
    }

    InstructionCounts = instruction_counts, Role::Findings => {
        process: Series,
        dispatch_id: Option<Series>,
        module: Option<Text>,
        function_name: Option<Text>,
        instruction_offset: Series,
        block_offset: Option<Series>,
        mnemonic: Option<Text>,
        file: Option<Text>,
        line: Option<Choice>,
        executions: Choice,
        active_lanes: Option<Choice>,
    }

    PcSamples = pc_samples, Role::Findings => {
        process: Series,
        device: Option<Choice>,
        module: Text,
        function_name: Text,
        instruction_offset: Series,
        reason: Option<Text>,
        samples: Choice,
        period_cycles: Option<Choice>,
        active_lanes: Option<Choice>,
    }

    DroppedPcSamples = dropped_pc_samples, Role::Findings => {
        process: Series,
        device: Option<Choice>,
        samples: Option<Choice>,
        reason: Text,
    }

    CodeLocations = code_locations, Role::Lookup => {
        process: Series,
        module: Text,
        function_name: Text,
        instruction_offset: Series,
        depth: Choice,
        file: Text,
        line: Choice,
        inlined_function: Option<Text>,
    }

    CodeInstructions = code_instructions, Role::Lookup => {
        process: Series,
        module: Text,
        function_name: Text,
        instruction_offset: Series,
        text: Text,
    }

    // After a dispatch's findings, so that a kill never leaves one that seems to have none.
    MemoryDispatches = memory_dispatches, Role::Findings => {
        process: Series,
        dispatch_id: Series,
        kernel: Text,
        model: Text,
        simulator: Option<Text>,
        coverage: Word<Coverage>,
        reason: Option<Text>,
        first_block: Option<Choice>,
        last_block: Option<Choice>,
        sampled_blocks: Option<Choice>,
        blocks: Option<Choice>,
    }

    Processes = processes, Role::Roster => {
        process: Series,
        pid: Option<Series>,
        host: Option<Text>,
        rank: Option<Choice>,
        command: Option<Text>,
        parent_pid: Option<Series>,
        start_ns: Option<Series>,
        end_ns: Option<Series>,
        ending: Word<Ending>,
        exit_code: Option<Choice>,
        signal: Option<Choice>,
        waited_ns: Option<Series>,
    }

    Threads = threads, Role::Roster => {
        process: Series,
        tid: Series,
        name: Text,
    }

    Devices = devices, Role::Devices => {
        device: Choice,
        host: Option<Text>,
        name: Option<Text>,
        uuid: Option<Text>,
        api: Option<Text>,
        architecture: Option<Text>,
        compute_units: Option<Choice>,
        clock_hz: Option<Choice>,
        memory_bytes: Option<Choice>,
        memory_bytes_per_second: Option<Choice>,
        wave_size: Option<Choice>,
        max_block_threads: Option<Choice>,
        shared_bytes_per_block: Option<Choice>,
    }

    Windows = windows, Role::Status => {
        process: Series,
        window_id: Series,
        start_ns: Series,
        end_ns: Option<Series>,
        opened_by: Word<WindowCause>,
        closed_by: Option<Word<WindowCause>>,
    }

    Pauses = pauses, Role::Status => {
        process: Series,
        start_ns: Series,
        end_ns: Option<Series>,
        reason: Word<PauseReason>,
    }

    Unfinished = unfinished, Role::Status => {
        process: Series,
        device: Option<Choice>,
        queue: Option<Choice>,
        correlation_id: Option<Series>,
        kind: Option<Word<WorkKind>>,
        name: Option<Text>,
        state: Word<WorkState>,
        launched_ns: Option<Series>,
        start_ns: Option<Series>,
        graph: Option<Choice>,
        graph_node: Option<Series>,
        tid: Option<Choice>,
        range_id: Option<Series>,
        range_names: Option<Text>,
    }

    Losses = losses, Role::Status => {
        process: Series,
        kind: Word<TableId>,
        count: Option<Choice>,
        reason: Text,
    }

    Notes = notes, Role::Status => {
        process: Option<Series>,
        severity: Word<Severity>,
        text: Text,
    }
}
