//! What passes between the agent, inside the traced program, and the collector outside it.
//!
//! Both ends always come from one build, so nothing here is a stable format.

mod api_filter;
mod clock;
pub mod counting;
pub mod definition;
mod gate;
mod handshake;
pub mod light;
mod log;
pub mod memory;
mod pool;
mod rank;
pub mod record;
mod region;
mod settings;
mod triggers;
mod unrecorded;

pub use api_filter::{ApiFilter, matches_pattern};
pub use clock::{Clock, monotonic_ns};
pub use gate::{Gate, GateState, Switch};
pub use handshake::{Arrival, Hello, LifeToken, collector_is_listening, send_hello, socket_path};
pub use log::Log;
pub use pool::{Pool, Priority, RingReader, RingWriter, Span};
pub use rank::{launcher_rank, launcher_world_size, local_rank};
pub use region::{CHUNK_BYTES, Ending, Geometry, MAX_BUFFER_BYTES, Region, Status, Table};
pub use settings::{COLLECTOR_VARIABLE, HIP_GRAPH_VARIABLES, OnFull, Settings};
pub use triggers::{Obeyed, Triggers, paused_marker};
pub use unrecorded::Unrecorded;

/// For all that is not on a hot path. `postcard::from_bytes` reads it.
fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::new()).expect("a vector takes any value")
}

/// The model checker substitutes its own.
mod sync {
    pub use std::sync::atomic::{AtomicU32, AtomicU64};
}
