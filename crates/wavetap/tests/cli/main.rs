//! The executable, run as a user runs it: on real PoCL and NVIDIA's real NVTX headers, on AMD's real
//! HIP runtime over a stand-in driver, and for CUDA on buffers that a real CUPTI filled.
//! `scripts/test` installs what these need.

mod analyze;
mod buffers;
mod counters;
mod cuda;
mod export;
mod faults;
mod hip;
mod hsa;
mod import;
mod nvtx;
mod opencl;
mod processes;
mod ranks;
mod recordings;
mod reports;
mod rocm;
mod rocprof;
mod sampling;
mod support;
mod transparency;
mod usage;
