//! Records of what happens inside CUDA kernels, instruction by instruction.

use bytemuck::{Pod, Zeroable};

use super::bodies::bodies;

bodies! {
    /// The tail is the next part of a module's image. One thread sends all of them, in order.
    CodePiece {
        checksum: u64,
    }

    CodePlace {
        /// The low half of its module's checksum.
        module: u32,
        /// A `Text` id.
        function: u32,
        offset: u32,
    }

    /// The tail is pairs of a reason's `Text` id and its samples.
    PcSamples {
        place: CodePlace,
        device: u32,
        /// The power of two of the cycles between samples.
        period: u32,
    }

    SamplesDropped {
        /// `UNKNOWN` if the GPU's buffer overflowed.
        samples: u64,
        device: u64,
    }

    InstructionCount {
        executions: u64,
        active_lanes: u64,
        place: CodePlace,
        unused: u32,
    }
}
