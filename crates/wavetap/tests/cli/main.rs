//! The executable, run as a user runs it: on real PoCL and NVIDIA's real NVTX headers, on AMD's real
//! HIP runtime over a stand-in driver, and for CUDA on buffers that a real CUPTI filled and on a stand-in driver.
//! `scripts/test` installs what these need.

#[macro_use]
extern crate test_needs;

mod analyze;
mod attribution;
mod buffers;
mod capture;
mod caveats;
mod counters;
mod cuda;
mod diff;
mod export;
mod faults;
mod hip;
mod hsa;
mod import;
mod layers;
mod light;
mod light_cuda;
mod memory;
mod nvtx;
mod opencl;
mod own_profiler;
mod packages;
mod pc_sampling;
mod processes;
mod ranks;
mod recordings;
mod reports;
mod rocm;
mod rocprof;
mod sampling;
mod sanitizer;
mod source;
mod steps;
mod support;
mod transparency;
mod unrecorded;
mod usage;
mod users_files;
mod view;
mod written;
