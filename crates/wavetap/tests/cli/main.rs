//! The executable, run as a user runs it: on real PoCL and NVIDIA's real NVTX headers, and for CUDA
//! on buffers that a real CUPTI filled. `scripts/test` installs what these need.

mod buffers;
mod cuda;
mod faults;
mod nvtx;
mod opencl;
mod processes;
mod ranks;
mod recordings;
mod reports;
mod support;
mod transparency;
mod usage;
