//! The functions of CUPTI's counter APIs, which came with 12.6, and the one way to call them.

use std::ffi::{CStr, c_char, c_void};

use super::{Cupti, CuptiError};
use crate::loading::{self, function_table};
use crate::{LoadError, loaded_paths};

/// CUPTI opens this by name alone, which fails in a Python wheel or any folder off the search path.
const COMPANION: &str = "libnvperf_host.so";

function_table! {
    Functions {
        fn cuptiProfilerInitialize(*mut c_void) -> u32;
        fn cuptiProfilerGetCounterAvailability(*mut c_void) -> u32;
        fn cuptiDeviceGetChipName(*mut c_void) -> u32;
        fn cuptiGetDeviceId(*mut c_void, *mut u32) -> u32;
        fn cuptiProfilerHostInitialize(*mut c_void) -> u32;
        fn cuptiProfilerHostDeinitialize(*mut c_void) -> u32;
        fn cuptiProfilerHostGetBaseMetrics(*mut c_void) -> u32;
        fn cuptiProfilerHostGetSubMetrics(*mut c_void) -> u32;
        fn cuptiProfilerHostGetMetricProperties(*mut c_void) -> u32;
        fn cuptiProfilerHostConfigAddMetrics(*mut c_void) -> u32;
        fn cuptiProfilerHostGetConfigImageSize(*mut c_void) -> u32;
        fn cuptiProfilerHostGetConfigImage(*mut c_void) -> u32;
        fn cuptiProfilerHostGetNumOfPasses(*mut c_void) -> u32;
        fn cuptiProfilerHostEvaluateToGpuValues(*mut c_void) -> u32;
        fn cuptiRangeProfilerEnable(*mut c_void) -> u32;
        fn cuptiRangeProfilerDisable(*mut c_void) -> u32;
        fn cuptiRangeProfilerGetCounterDataSize(*mut c_void) -> u32;
        fn cuptiRangeProfilerCounterDataImageInitialize(*mut c_void) -> u32;
        fn cuptiRangeProfilerSetConfig(*mut c_void) -> u32;
        fn cuptiRangeProfilerStart(*mut c_void) -> u32;
        fn cuptiRangeProfilerStop(*mut c_void) -> u32;
        fn cuptiRangeProfilerDecodeData(*mut c_void) -> u32;
        fn cuptiRangeProfilerGetCounterDataInfo(*mut c_void) -> u32;
        fn cuptiPmSamplingEnable(*mut c_void) -> u32;
        fn cuptiPmSamplingDisable(*mut c_void) -> u32;
        fn cuptiPmSamplingSetConfig(*mut c_void) -> u32;
        fn cuptiPmSamplingStart(*mut c_void) -> u32;
        fn cuptiPmSamplingStop(*mut c_void) -> u32;
        fn cuptiPmSamplingGetCounterDataSize(*mut c_void) -> u32;
        fn cuptiPmSamplingCounterDataImageInitialize(*mut c_void) -> u32;
        fn cuptiPmSamplingDecodeData(*mut c_void) -> u32;
        fn cuptiPmSamplingGetCounterDataInfo(*mut c_void) -> u32;
        fn cuptiPmSamplingCounterDataGetSampleInfo(*mut c_void) -> u32;
    }
}

/// Calls a function whose one argument is a struct: its size up to the end of its last field, a
/// private word, and then these fields. One with no value starts as zero. Gives the struct back.
///
/// From 13.2, CUPTI clears the fields that are newer than the stated size, so it is left room for them.
macro_rules! request {
    ($profiling:expr, $function:ident { $($field:ident: $type:ty $(= $value:expr)?),* $(,)? }) => {{
        #[repr(C)]
        struct Parameters { size: usize, private: usize, $($field: $type,)* newer_fields: [usize; 16] }
        // SAFETY: every field is an integer or a pointer.
        let mut parameters: Parameters = unsafe { std::mem::zeroed() };
        $($(parameters.$field = $value;)?)*
        let ends = [2 * size_of::<usize>(), $(std::mem::offset_of!(Parameters, $field) + size_of::<$type>()),*];
        parameters.size = ends[ends.len() - 1];
        // SAFETY: each use lists the fields of NVIDIA's struct, and points them at live values.
        let status = unsafe { ($profiling.functions.$function)((&raw mut parameters).cast()) };
        $crate::cupti::CuptiError::check(stringify!($function), status).map(|()| parameters)
    }};
}

pub(super) use request;

pub struct Profiling {
    pub(super) functions: Functions,
}

impl Profiling {
    pub fn load(cupti: &Cupti) -> Result<Self, LoadError> {
        let functions = Functions::load(&cupti.path).map_err(|_| {
            LoadError(format!(
                "counters need CUPTI 12.6 or newer, and {} is {}. Upgrade it, or the framework that brings it",
                cupti.path.display(),
                cupti.version
            ))
        })?;
        let loaded = loaded_paths();
        let path = loaded.iter().find(|path| path.ends_with(&cupti.path)).unwrap_or(&cupti.path);
        let _ = loading::open(&path.with_file_name(COMPANION));
        Ok(Self { functions })
    }

    /// Must come first. With no GPU it fails, and yet makes [`super::metrics`] usable.
    pub fn initialize(&self) -> Result<(), CuptiError> {
        request!(self, cuptiProfilerInitialize {}).map(drop)
    }

    /// The error if another process holds the counters of a context's GPU, or this one may not use them.
    pub fn refusal(&self, context: usize) -> Option<CuptiError> {
        const BUSY_OR_FORBIDDEN: [u32; 2] = [26, 35];
        let ask = |bytes, image| {
            let answer = request!(self, cuptiProfilerGetCounterAvailability {
                context: usize = context,
                bytes: usize = bytes,
                image: *mut u8 = image,
            });
            answer.map(|answer| answer.bytes)
        };
        let bytes = self.initialize().and_then(|()| ask(0, std::ptr::null_mut()));
        let error = bytes.and_then(|bytes| ask(bytes, vec![0; bytes].as_mut_ptr())).err();
        error.filter(|error| BUSY_OR_FORBIDDEN.contains(&error.status()))
    }

    /// The name, such as GH100, of the chip that a context is on.
    pub fn chip(&self, context: usize) -> Result<String, CuptiError> {
        let mut device = 0;
        // SAFETY: CUPTI checks the context, and `device` is a valid place for the answer.
        let status = unsafe { (self.functions.cuptiGetDeviceId)(context as _, &mut device) };
        CuptiError::check("cuptiGetDeviceId", status)?;
        self.device_chip(device as usize)
    }

    /// Likewise, for CUDA's number for a GPU.
    pub fn device_chip(&self, device: usize) -> Result<String, CuptiError> {
        let answer = request!(self, cuptiDeviceGetChipName {
            device: usize = device,
            name: *const c_char,
        })?;
        // SAFETY: CUPTI has just given the name.
        Ok(unsafe { owned_text(answer.name) })
    }
}

/// # Safety
/// `text` must be null or a C string.
pub(super) unsafe fn owned_text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.unwrap_or_default().to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    use std::ffi::c_void;

    #[test]
    fn a_request_has_room_for_fields_that_are_newer_than_its_size() {
        unsafe extern "C" fn write_past_the_end(parameters: *mut c_void) -> u32 {
            let words = parameters.cast::<usize>();
            // SAFETY: the room for this word is what is being tested.
            unsafe { words.byte_add(words.read()).write(7) };
            0
        }
        struct Functions {
            newer: unsafe extern "C" fn(*mut c_void) -> u32,
        }
        struct Library {
            functions: Functions,
        }
        let library = Library { functions: Functions { newer: write_past_the_end } };
        let answer = request!(library, newer { host: usize = 5 }).unwrap();
        assert_eq!((answer.size, answer.host, answer.newer_fields[0]), (24, 5, 7));
    }
}
