//! AMD's runtimes: HIP through its tracer hook and, on request, HSA through its tool interface.

mod hip;
mod hip_calls;
mod hip_work;
mod hook;
mod hsa;
mod hsa_copies;
mod loading;
mod roctracer;

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};

use wavetap_vendor::rocm::hsa::Gpu;
use wavetap_wire::record::Device;

pub use self::hip::check_hooks;
pub use self::loading::hook_loaded_libraries;
use crate::link::{self, IdSpace};

/// HIP and HSA share their devices, and so their ids.
static IDS: LazyLock<IdSpace> = LazyLock::new(IdSpace::next);
static GPUS: OnceLock<Vec<Gpu>> = OnceLock::new();

/// What a thread is doing in HIP.
#[derive(Default)]
pub struct CallState {
    in_hip_call: bool,
    /// A bit for each kind of activity that the current call has asked about, as it does for each
    /// command that it makes.
    asked: u8,
    /// The agent is calling a runtime for its own ends.
    muted: bool,
    correlations: Range<u64>,
}

impl CallState {
    /// Ids are taken in blocks, so that threads do not contend for one counter.
    #[inline(always)]
    fn next_correlation(&mut self) -> u64 {
        static TAKEN: AtomicU64 = AtomicU64::new(0);
        const BLOCK: u64 = 256;
        if self.correlations.is_empty() {
            let first = IDS.correlation(TAKEN.fetch_add(BLOCK, Relaxed) + 1);
            self.correlations = first..first + BLOCK;
        }
        self.correlations.next().unwrap_or_default()
    }
}

/// Reads the GPUs' facts once, so that no completion has to.
fn define_gpus(read: impl FnOnce() -> Vec<Gpu>) {
    GPUS.get_or_init(|| {
        let gpus = read();
        for gpu in &gpus {
            let tail = [&gpu.name, &gpu.uuid, &gpu.architecture, "hip"].join("\0");
            link::define(
                &Device { id: IDS.small(gpu.facts.id).into(), ..gpu.facts },
                tail.as_bytes(),
            );
        }
        gpus
    });
}
