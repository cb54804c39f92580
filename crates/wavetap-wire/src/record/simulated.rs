//! What the simulator's plugin tells of a launch.

use bytemuck::{Pod, Zeroable};

use super::bodies::bodies;

bodies! {
    /// The tail depends on the `event`.
    Simulation {
        correlation: u64,
        event: u64,
    }
}
