//! What is told of a launch that was run on the host: by the plugin in Oclgrind, whose `messages.h` has the
//! same layouts, or by the agent's interpreter of AMD's machine code.
//!
//! Oclgrind's requests come from its worker threads. The rest follows from one thread, ending in `End`.

use bytemuck::{Pod, Zeroable};

use super::bodies::{bodies, codes};

/// The widest wave of any model.
pub const SIMULATED_LANES: usize = 64;
/// A simulated global address is its buffer's number, and this many bits of offset.
pub const SIMULATED_OFFSET_BITS: u32 = 36;

codes! {
    /// What the tail of a `Simulation` holds.
    SimulationEvent {
        /// A `SimulatedRequest`, then a `u64` address for each active lane.
        Request,
        /// A `SimulatedInstruction`, then the names of its function and its file.
        Instruction,
        /// A file's name, a zero byte, and the next part of its text.
        Source,
        /// A `SimulatedBuffer`.
        Buffer,
        /// Why some accesses were not seen.
        Missed,
        /// How many requests were sent, as a `u64`, then the simulator's name, if it is not the interpreter.
        End,
        /// The name of the GPU's architecture, which is the only model to judge by. It comes before the
        /// interpreter's requests, and any that came before it are void.
        Architecture,
        /// A `TouchedAllocation`.
        Allocation,
        /// An `ExecutedInstruction`, then its mnemonic.
        Executed,
        /// How many blocks were run, and how many there are, as two `u64`.
        Blocks,
        /// How often it was made, as a `u64`, then the same as for `Request`. Its block and first thread are the
        /// least of those that made it.
        RepeatedRequest,
    }
}

bodies! {
    Simulation {
        correlation: u64,
        /// A `SimulationEvent`.
        event: u64,
    }

    /// One execution of an instruction by up to `SIMULATED_LANES` consecutive threads of a block.
    SimulatedRequest {
        instruction: u64,
        block: u64,
        /// A bit for each.
        active_lanes: u64,
        first_thread: u32,
        /// A `Space`.
        space: u8,
        /// An `AccessKind`.
        kind: u8,
        bytes: u8,
        /// An `Instruction`.
        form: u8,
    }

    SimulatedInstruction {
        /// What requests call it.
        id: u64,
        /// Its position in its function.
        offset: u32,
        /// 0 if unknown, like the column.
        line: u32,
        column: u32,
        /// The length of the function's name.
        function_bytes: u32,
    }

    /// One that the launch touched.
    SimulatedBuffer {
        number: u64,
        bytes: u64,
    }

    TouchedAllocation {
        number: u64,
        address: u64,
        bytes: u64,
    }

    ExecutedInstruction {
        /// What requests call it.
        id: u64,
        /// As its module's ELF image has it.
        address: u64,
        executions: u64,
        /// Summed over them, or `UNKNOWN`.
        active_lanes: u64,
        /// 0 unless its image is sent.
        module: u32,
        /// A `Text`, or 0 if unknown.
        function: u32,
        /// In the function, as is that of its basic block.
        offset: u32,
        block_offset: u32,
    }
}
