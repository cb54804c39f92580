//! A stand-in for AMD's kernel driver and GPUs, for tests. Preloaded, it plays `/dev/kfd`, the render nodes
//! and the topology in sysfs, so that everything above them is AMD's own: ROCr, HIP and the compilers' code.
//!
//! A GPU's memory is the host's, and a thread serves each queue. It has no counters, page faults, IPC or
//! virtual memory API. Two variables control it:
//!
//! - `STAND_IN_GPUS` lists an architecture for each GPU, with commas between. The default is one gfx90a.
//! - `STAND_IN_KERNELS=execute` has kernels interpreted. Otherwise none runs, and each takes 10 ns for every
//!   work-item along its first dimension, so that a test can choose its length.

mod compute;
mod dma;
mod driver;
mod events;
mod files;
mod kernels;
mod queue;
mod topology;

/// The clock of HSA's times, to the GPU's 10 ns.
fn system_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the answer.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64 / NS_PER_TICK * NS_PER_TICK
}

const NS_PER_TICK: u64 = 10;

/// The GPU's clock is far from any of the host's, so that ROCr's translation is needed.
fn ticks_at(system_ns: u64) -> u64 {
    system_ns / NS_PER_TICK + (1 << 40)
}

fn ticks() -> u64 {
    ticks_at(system_ns())
}
