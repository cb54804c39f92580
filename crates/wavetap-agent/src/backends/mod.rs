//! One folder for each API that is traced. Each exports the entry points that its vendor calls.

mod amd;
mod cuda;
mod nccl;
mod nvtx;
mod opencl;

use crate::backend::Watcher;
use crate::{allocations, python};

pub const WATCHERS: &[Watcher] = &[
    amd::WATCHER,
    cuda::CUPTI_WATCHER,
    cuda::DRIVER_WATCHER,
    opencl::WATCHER,
    nccl::WATCHER,
    python::WATCHER,
    allocations::WATCHER,
];
