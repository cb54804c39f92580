//! Device counters, from a process of their own: vendors' libraries start threads, and may hang or crash.

mod monitor;
mod process;
mod rows;

pub use monitor::{Watcher, monitor};
pub use process::{SAMPLER_SUBCOMMAND, SamplerProcess, serve_sampler};
pub use rows::SampleRows;
