//! The little of the CUDA driver API that wavetap itself calls.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::Path;

use crate::LoadError;
use crate::loading::function_table;

pub type Handle = *mut c_void;
pub type DevicePointer = u64;

function_table! {
    Driver {
        fn cuInit(c_uint) -> c_int;
        fn cuGetErrorName(c_int, *mut *const c_char) -> c_int;
        fn cuDeviceGetCount(*mut c_int) -> c_int;
        fn cuDeviceGetName(*mut c_char, c_int, c_int) -> c_int;
        fn cuDevicePrimaryCtxRetain(*mut Handle, c_int) -> c_int;
        fn cuCtxSetCurrent(Handle) -> c_int;
        fn cuCtxSynchronize() -> c_int;
        fn cuModuleLoadData(*mut Handle, *const c_char) -> c_int;
        fn cuModuleGetFunction(*mut Handle, Handle, *const c_char) -> c_int;
        fn cuMemAlloc_v2(*mut DevicePointer, usize) -> c_int;
        fn cuMemsetD32_v2(DevicePointer, c_uint, usize) -> c_int;
        fn cuMemcpyHtoD_v2(DevicePointer, *const c_void, usize) -> c_int;
        fn cuMemcpyDtoH_v2(*mut c_void, DevicePointer, usize) -> c_int;
        fn cuLaunchKernel(
            Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void, *mut *mut c_void
        ) -> c_int;
    }
}

impl Driver {
    pub fn installed() -> Result<Self, LoadError> {
        Self::load(Path::new("libcuda.so.1"))
    }
}

function_table! {
    Enumeration {
        fn cuInit(c_uint) -> c_int;
        fn cuDeviceGetUuid(*mut [u8; 16], c_int) -> c_int;
    }
}

/// The UUIDs of the GPUs that CUDA lets this process use, in CUDA's order. This starts CUDA.
pub fn visible_uuids() -> Option<Vec<String>> {
    const NO_DEVICE: c_int = 100;
    let driver = Enumeration::load(Path::new("libcuda.so.1")).ok()?;
    // SAFETY: the arguments are plain values and a place for the answer.
    unsafe {
        matches!((driver.cuInit)(0), 0 | NO_DEVICE).then_some(())?;
        let uuid = |device| {
            let mut bytes = [0; 16];
            ((driver.cuDeviceGetUuid)(&mut bytes, device) == 0)
                .then(|| format!("GPU-{}", crate::format_uuid(bytes)))
        };
        Some((0..).map_while(uuid).collect())
    }
}

function_table! {
    /// The one call that the agent makes, which is valid before `cuInit` and after shutdown.
    VersionQuery {
        fn cuDriverGetVersion(*mut c_int) -> c_int;
    }
}

impl VersionQuery {
    pub fn installed() -> Option<Self> {
        Self::load(Path::new("libcuda.so.1")).ok()
    }

    /// The newest CUDA that the driver supports, as major and minor.
    pub fn version(&self) -> Option<(u32, u32)> {
        let mut version = 0;
        // SAFETY: `version` is a valid place for the answer.
        let status = unsafe { (self.cuDriverGetVersion)(&mut version) };
        (status == 0).then_some((version as u32 / 1000, version as u32 % 1000 / 10))
    }
}
