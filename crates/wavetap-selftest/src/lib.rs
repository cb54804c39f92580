//! A small built-in GPU program, and the two things that record it: `demo` and `doctor`.

mod demo;
mod doctor;
mod known_answers;
mod trial;
pub mod workload;

pub use demo::Demo;
pub use doctor::{Finding, Status, examine};

/// Anything at all may be wrong with a machine, and the user is only ever shown what it is.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
