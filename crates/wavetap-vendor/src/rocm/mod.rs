//! AMD's HIP and HSA runtimes.

pub mod hip;
pub mod hip_client;
pub mod hsa;
mod hsa_tables;
