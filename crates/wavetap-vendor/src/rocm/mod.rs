//! AMD's HIP and HSA runtimes, and its profiling library.

pub mod comgr;
pub mod dispatch;
pub mod hip;
pub mod hip_client;
pub mod hsa;
mod hsa_tables;
pub mod profiler;
