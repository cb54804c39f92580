//! The little of the CUDA driver API that wavetap itself calls.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::sync::OnceLock;

use wavetap_wire::definition::Device;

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
    /// Calls that need no context.
    DeviceQueries {
        fn cuDeviceGetName(*mut u8, c_int, c_int) -> c_int;
        fn cuDeviceGetUuid(*mut [u8; 16], c_int) -> c_int;
        fn cuDeviceTotalMem_v2(*mut u64, c_int) -> c_int;
        fn cuDeviceGetAttribute(*mut c_int, c_int, c_int) -> c_int;
    }
}

function_table! {
    /// In drivers for CUDA 12.3 and later.
    NameQueries {
        fn cuFuncGetName(*mut *const c_char, usize) -> c_int;
        fn cuKernelGetName(*mut *const c_char, usize) -> c_int;
    }
}

/// # Safety
/// `handle` must be what a launch was given, a function or a kernel, and outlive the result.
pub unsafe fn kernel_name<'a>(handle: usize) -> Option<&'a CStr> {
    static QUERIES: OnceLock<Option<NameQueries>> = OnceLock::new();
    let queries =
        QUERIES.get_or_init(|| NameQueries::load(Path::new("libcuda.so.1")).ok()).as_ref()?;
    let mut name = std::ptr::null();
    // SAFETY: the caller's promise. Each call refuses a handle of the other kind.
    unsafe {
        let is_named = (queries.cuFuncGetName)(&mut name, handle) == 0
            || (queries.cuKernelGetName)(&mut name, handle) == 0;
        (is_named && !name.is_null()).then(|| CStr::from_ptr(name))
    }
}

mod attribute {
    pub const MAX_BLOCK_THREADS: i32 = 1;
    pub const SHARED_BYTES_PER_BLOCK: i32 = 8;
    pub const WARP_SIZE: i32 = 10;
    pub const CLOCK_KILOHERTZ: i32 = 13;
    pub const MULTIPROCESSORS: i32 = 16;
    pub const MEMORY_KILOHERTZ: i32 = 36;
    pub const MEMORY_BUS_BITS: i32 = 37;
    pub const CAPABILITY: [i32; 2] = [75, 76];
}

/// For when there is no CUPTI to describe it.
pub fn describe_device(index: c_int) -> Option<Device> {
    let driver = DeviceQueries::load(Path::new("libcuda.so.1")).ok()?;
    let ask = |attribute| {
        let mut value = 0;
        // SAFETY: the arguments are plain values and a place for the answer.
        (unsafe { (driver.cuDeviceGetAttribute)(&mut value, attribute, index) } == 0)
            .then_some(value as u64)
    };
    let (mut name, mut uuid, mut memory_bytes) = ([0; 256], [0; 16], 0);
    // SAFETY: as above. The name's last byte stays 0.
    unsafe {
        ((driver.cuDeviceGetName)(name.as_mut_ptr(), 255, index) == 0).then_some(())?;
        ((driver.cuDeviceGetUuid)(&mut uuid, index) == 0).then_some(())?;
        (driver.cuDeviceTotalMem_v2)(&mut memory_bytes, index);
    }
    let [major, minor] = attribute::CAPABILITY.map(ask);
    Some(Device {
        id: index as u32,
        index: index as u32,
        api: "cuda".into(),
        name: CStr::from_bytes_until_nul(&name).ok()?.to_bytes().into(),
        uuid: Some(format!("GPU-{}", crate::format_uuid(uuid))),
        architecture: format!("sm_{}{}", major?, minor?).into(),
        memory_bytes: (memory_bytes > 0).then_some(memory_bytes),
        // Memory moves data on both edges of its clock.
        memory_bytes_per_second: ask(attribute::MEMORY_KILOHERTZ)
            .zip(ask(attribute::MEMORY_BUS_BITS))
            .map(|(kilohertz, bits)| 2 * kilohertz * 1000 * bits / 8),
        compute_units: ask(attribute::MULTIPROCESSORS),
        clock_hz: ask(attribute::CLOCK_KILOHERTZ).map(|kilohertz| kilohertz * 1000),
        wave_size: ask(attribute::WARP_SIZE),
        max_block_threads: ask(attribute::MAX_BLOCK_THREADS),
        shared_bytes_per_block: ask(attribute::SHARED_BYTES_PER_BLOCK),
        ..Device::default()
    })
}

function_table! {
    /// A call that is valid before `cuInit` and after shutdown.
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
