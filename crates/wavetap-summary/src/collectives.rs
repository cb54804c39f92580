//! Kernels that exchange data between GPUs, and so wait for their peers.

use serde::Serialize;

use crate::device_time::Lane;
use crate::light::Light;

/// Parts of their names, in lower case.
pub const NAMES: [&str; 8] = [
    "nccl",
    "rccl",
    "msccl",
    "nvshmem",
    "deep_ep",
    "cross_device_reduce",
    "symmetricmemory",
    "multimem_all",
];

pub fn is_collective(kernel: &str) -> bool {
    let kernel = kernel.to_ascii_lowercase();
    let begins_word = |at: usize| !kernel[..at].ends_with(|c: char| c.is_ascii_alphabetic());
    // The short ones turn up by chance inside words, as in `asyncClear` and `srcClip`.
    NAMES.iter().any(|part| {
        kernel.match_indices(part).any(|(at, _)| !part.ends_with("ccl") || begins_word(at))
    })
}

/// Added up over processes and devices.
#[derive(Serialize, Debug)]
pub struct Collectives {
    pub kernels: u64,
    /// Time with at least one running.
    pub total_ns: u64,
    /// The part of that with no other kernel of the process running on the device. Null in a light recording.
    pub exposed_ns: Option<u64>,
    /// Work was reported too far out of order to add up exactly, or only a sample of it was timed.
    pub is_approximate: bool,
}

impl Collectives {
    pub(crate) fn estimated(light: &Light) -> Option<Self> {
        let each = || light.lanes.values().map(|lane| lane.collective);
        let (kernels, total_ns) =
            (each().map(|all| all.launches).sum(), each().map(|all| all.ns).sum::<f64>() as u64);
        (kernels > 0).then_some(Self {
            kernels,
            total_ns,
            exposed_ns: None,
            is_approximate: each().any(|all| all.timed < all.launches),
        })
    }

    /// `None` if there were none.
    pub(crate) fn of<'a>(lanes: impl Iterator<Item = &'a Lane>) -> Option<Self> {
        let mut all = Self { kernels: 0, total_ns: 0, exposed_ns: Some(0), is_approximate: false };
        for lane in lanes.filter(|lane| lane.collective_kernels > 0) {
            all.kernels += lane.collective_kernels;
            all.total_ns = all.total_ns.saturating_add(lane.collective.ns);
            all.exposed_ns = all.exposed_ns.map(|ns| ns.saturating_add(lane.exposed_ns()));
            all.is_approximate |= lane.is_approximate();
        }
        (all.kernels > 0).then_some(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn collectives_are_told_from_names_that_only_resemble_them() {
        for name in [
            "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)",
            "void rccl_main_kernel<false>(ncclDevComm*, unsigned long, ncclWork*)",
            "mscclKernel_Sum_half_LL_false",
            "void vllm::cross_device_reduce_1stage<__half, 8>(vllm::RankData*)",
        ] {
            assert!(is_collective(name), "{name}");
        }
        for name in ["asyncClear", "void srcClip<float>(float*)", "reduce_kernel"] {
            assert!(!is_collective(name), "{name}");
        }
    }
}
