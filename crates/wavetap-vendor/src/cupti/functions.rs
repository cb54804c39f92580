//! What CUDA's functions are called, and what they do.

use wavetap_wire::record::Effect;

use crate::classes::{self, Class};

const CLASSES: &[Class] = &[
    (&["*LaunchHostFunc"], Effect::Nothing, true),
    (&["cudaLaunch*", "cuLaunch*"], Effect::Kernel, true),
    (&["cudaGraphLaunch", "cuGraphLaunch"], Effect::Work, true),
    (&["cudaMemcpy*", "cuMemcpy*", "cudaMemset*", "cuMemset*"], Effect::Work, true),
    (&["*StreamBeginCapture*"], Effect::BeginCapture, false),
    (&["*StreamEndCapture*"], Effect::EndCapture, false),
    (&["cudaMemPrefetch*", "cuMemPrefetch*"], Effect::Nothing, true),
    (
        &["cudaMalloc*", "cudaFree*", "cudaHostAlloc", "cudaHostRegister", "cudaHostUnregister"],
        Effect::Nothing,
        true,
    ),
    (
        &[
            "cuMemAlloc*",
            "cuMemFree*",
            "cuMemHostAlloc",
            "cuMemHostRegister",
            "cuMemHostUnregister",
        ],
        Effect::Nothing,
        true,
    ),
    (&["cuMemCreate", "cuMemRelease", "cuMemMap", "cuMemUnmap"], Effect::Nothing, true),
    (&["*Synchronize", "*StreamWaitEvent", "cuStreamWaitValue*"], Effect::Nothing, true),
];

pub fn classify(name: &str) -> (Effect, bool) {
    classes::classify(CLASSES, name)
}

/// The name as a program spells it: `cudaMemcpyAsync_ptsz_v7000` is `cudaMemcpyAsync`.
pub fn public_name(mut name: &str) -> &str {
    while let Some((stem, suffix)) = name.rsplit_once('_') {
        let is_version =
            suffix.strip_prefix('v').is_some_and(|digits| digits.parse::<u32>().is_ok());
        if !is_version && suffix != "ptsz" && suffix != "ptds" {
            break;
        }
        name = stem;
    }
    // What `<<<...>>>` compiles to in CUDA 13.
    if name == "__cudaLaunchKernel" { &name[2..] } else { name }
}

/// The names known when wavetap was built. They serve only to catch typing mistakes: what can be
/// traced is asked of CUPTI.
pub fn known_names() -> impl Iterator<Item = &'static str> {
    classes::words(include_str!("function_names.txt"))
}

#[cfg(test)]
mod tests {
    use wavetap_wire::matches_pattern;

    use super::*;

    #[test]
    fn suffixes_are_dropped() {
        assert_eq!(public_name("cudaMemcpyAsync_ptsz_v7000"), "cudaMemcpyAsync");
        assert_eq!(public_name("cuMemcpyHtoD_v2_ptds"), "cuMemcpyHtoD");
        assert_eq!(public_name("__cudaLaunchKernel_v13000"), "cudaLaunchKernel");
    }

    #[test]
    fn queries_and_graph_editing_are_not_recorded_by_default() {
        for name in
            ["cudaGetDevice", "cudaStreamIsCapturing", "cuGraphAddMemcpyNode", "cudaEventQuery"]
        {
            assert_eq!(classify(name), (Effect::Nothing, false), "{name}");
        }
        assert_eq!(classify("cuLaunchKernelEx"), (Effect::Kernel, true));
        assert_eq!(classify("cudaLaunchHostFunc"), (Effect::Nothing, true));
    }

    #[test]
    fn every_pattern_matches_a_real_function() {
        for pattern in CLASSES.iter().flat_map(|(patterns, ..)| *patterns) {
            assert!(known_names().any(|name| matches_pattern(pattern, name)), "{pattern}");
        }
    }
}
