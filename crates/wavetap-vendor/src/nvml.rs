//! NVIDIA's management library, which describes GPUs without the cost of starting CUDA.

use std::ffi::{c_int, c_uint};
use std::path::Path;

use crate::loading::function_table;

function_table! {
    Functions {
        fn nvmlInit_v2() -> c_int;
        fn nvmlShutdown() -> c_int;
        fn nvmlDeviceGetHandleByIndex_v2(c_uint, *mut usize) -> c_int;
        fn nvmlDeviceGetCudaComputeCapability(usize, *mut c_int, *mut c_int) -> c_int;
    }
}

/// Each GPU's architecture, such as `sm_90`. There are none without a driver.
pub fn architectures() -> Vec<String> {
    let Ok(nvml) = Functions::load(Path::new("libnvidia-ml.so.1")) else { return Vec::new() };
    // SAFETY: the arguments are plain values and places for the answers. Uninitialised, NVML refuses.
    unsafe {
        (nvml.nvmlInit_v2)();
        let architecture = |index| {
            let (mut device, mut major, mut minor) = (0, 0, 0);
            let found = (nvml.nvmlDeviceGetHandleByIndex_v2)(index, &mut device) == 0
                && (nvml.nvmlDeviceGetCudaComputeCapability)(device, &mut major, &mut minor) == 0;
            found.then(|| format!("sm_{major}{minor}"))
        };
        let architectures = (0..).map_while(architecture).collect();
        (nvml.nvmlShutdown)();
        architectures
    }
}
