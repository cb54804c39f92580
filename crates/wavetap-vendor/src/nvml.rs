//! NVIDIA's management library, which describes GPUs without starting CUDA, and needs no privilege.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::path::Path;
use std::sync::OnceLock;

use crate::loading::function_table;

const NOT_SUPPORTED: c_int = 3;
const SM_CLOCK: c_uint = 1;
const MEMORY_CLOCK: c_uint = 2;
const DIE: c_uint = 0;

/// Reasons for a lowered clock.
pub mod throttle {
    pub const POWER: u64 = 0x4 | 0x80;
    pub const HEAT: u64 = 0x20 | 0x40;
    pub const HARDWARE: u64 = 0x8;
}

/// `nvmlMemory_v2_t`, which leaves what the driver reserves out of `used`, as nvidia-smi does.
#[derive(Default)]
#[repr(C)]
pub struct Memory {
    version: c_uint,
    _total_reserved_free: [u64; 3],
    used: u64,
}

function_table! {
    Functions {
        fn nvmlInit_v2() -> c_int;
        fn nvmlErrorString(c_int) -> *const c_char;
        fn nvmlDeviceGetCount_v2(*mut c_uint) -> c_int;
        fn nvmlDeviceGetHandleByIndex_v2(c_uint, *mut usize) -> c_int;
        fn nvmlDeviceGetName(usize, *mut c_char, c_uint) -> c_int;
        fn nvmlDeviceGetUUID(usize, *mut c_char, c_uint) -> c_int;
        fn nvmlDeviceGetCudaComputeCapability(usize, *mut c_int, *mut c_int) -> c_int;
        fn nvmlDeviceGetPowerUsage(usize, *mut c_uint) -> c_int;
        fn nvmlDeviceGetClockInfo(usize, c_uint, *mut c_uint) -> c_int;
        fn nvmlDeviceGetTemperature(usize, c_uint, *mut c_uint) -> c_int;
        fn nvmlDeviceGetMemoryInfo_v2(usize, *mut Memory) -> c_int;
        fn nvmlDeviceGetUtilizationRates(usize, *mut [c_uint; 2]) -> c_int;
        fn nvmlDeviceGetCurrentClocksThrottleReasons(usize, *mut u64) -> c_int;
    }
}

#[derive(Clone, Copy)]
pub struct Gpu {
    nvml: &'static Functions,
    handle: usize,
}

#[derive(Clone)]
pub struct Refusal {
    /// This GPU never gives the value.
    pub is_unsupported: bool,
    pub text: String,
}

/// There are none without a driver. Those that this user may not see are left out.
pub fn gpus() -> Vec<Gpu> {
    static NVML: OnceLock<Option<Functions>> = OnceLock::new();
    let load = || Functions::load(Path::new("libnvidia-ml.so.1")).ok();
    // SAFETY: the arguments are plain values and places for the answers.
    unsafe {
        let nvml = NVML.get_or_init(|| load().filter(|nvml| (nvml.nvmlInit_v2)() == 0));
        let (Some(nvml), mut count) = (nvml, 0) else { return Vec::new() };
        (nvml.nvmlDeviceGetCount_v2)(&mut count);
        let gpu = |index| {
            let mut handle = 0;
            let status = (nvml.nvmlDeviceGetHandleByIndex_v2)(index, &mut handle);
            (status == 0).then_some(Gpu { nvml, handle })
        };
        (0..count).filter_map(gpu).collect()
    }
}

/// Calls a function whose last argument is the place for its answer, which starts as `$answer`.
macro_rules! ask {
    ($gpu:ident.$function:ident($($argument:expr),*), $answer:expr) => {{
        let mut answer = $answer;
        // SAFETY: the handle is NVML's, and the answer has the type that the function writes.
        let status = unsafe { ($gpu.nvml.$function)($gpu.handle, $($argument,)* &mut answer) };
        $gpu.check(status).map(|()| answer)
    }};
}

impl Gpu {
    fn check(&self, status: c_int) -> Result<(), Refusal> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: NVML has a static text for every status.
        let text = unsafe { CStr::from_ptr((self.nvml.nvmlErrorString)(status)) }.to_string_lossy();
        Err(Refusal { is_unsupported: status == NOT_SUPPORTED, text: format!("NVML says: {text}") })
    }

    fn text(
        &self,
        get: unsafe extern "C" fn(usize, *mut c_char, c_uint) -> c_int,
    ) -> Option<String> {
        let mut bytes = [0u8; 128];
        // SAFETY: the buffer is as long as it is said to be.
        self.check(unsafe { get(self.handle, bytes.as_mut_ptr().cast(), bytes.len() as c_uint) })
            .ok()?;
        Some(CStr::from_bytes_until_nul(&bytes).ok()?.to_string_lossy().into())
    }

    pub fn name(&self) -> Option<String> {
        self.text(self.nvml.nvmlDeviceGetName)
    }

    pub fn uuid(&self) -> Option<String> {
        self.text(self.nvml.nvmlDeviceGetUUID)
    }

    /// Such as `sm_90`.
    pub fn architecture(&self) -> Option<String> {
        let mut major = 0;
        let minor = ask!(self.nvmlDeviceGetCudaComputeCapability(&mut major), 0).ok()?;
        Some(format!("sm_{major}{minor}"))
    }

    pub fn watts(&self) -> Result<f64, Refusal> {
        Ok(f64::from(ask!(self.nvmlDeviceGetPowerUsage(), 0)?) / 1e3)
    }

    pub fn sm_hertz(&self) -> Result<f64, Refusal> {
        Ok(f64::from(ask!(self.nvmlDeviceGetClockInfo(SM_CLOCK), 0)?) * 1e6)
    }

    pub fn memory_hertz(&self) -> Result<f64, Refusal> {
        Ok(f64::from(ask!(self.nvmlDeviceGetClockInfo(MEMORY_CLOCK), 0)?) * 1e6)
    }

    pub fn celsius(&self) -> Result<f64, Refusal> {
        Ok(ask!(self.nvmlDeviceGetTemperature(DIE), 0)?.into())
    }

    pub fn used_bytes(&self) -> Result<f64, Refusal> {
        let version = size_of::<Memory>() as c_uint | 2 << 24;
        Ok(ask!(self.nvmlDeviceGetMemoryInfo_v2(), Memory { version, ..Memory::default() })?.used
            as f64)
    }

    /// The GPU's and its memory's.
    pub fn busy_percent(&self) -> Result<[f64; 2], Refusal> {
        Ok(ask!(self.nvmlDeviceGetUtilizationRates(), [0; 2])?.map(f64::from))
    }

    pub fn is_throttled(&self, reasons: u64) -> Result<bool, Refusal> {
        Ok(ask!(self.nvmlDeviceGetCurrentClocksThrottleReasons(), 0)? & reasons != 0)
    }
}
