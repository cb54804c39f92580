//! NVIDIA's CUPTI, for CUDA 12 and 13. This file is its activity API.

pub mod callbacks;
mod errors;
pub mod functions;
pub mod instructions;
pub mod metrics;
mod profiling;
pub mod ranges;
pub mod records;
pub mod sampling;
mod search;
pub mod sharing;

use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fmt, ptr};

pub use errors::CuptiError;
pub use profiling::Profiling;
pub use search::{CUPTI_VARIABLE, LIBRARY, NotFound, find};

use crate::LoadError;
use crate::cuda_driver::VersionQuery;
use crate::loading::function_table;

pub type RequestBuffer =
    unsafe extern "C" fn(buffer: *mut *mut u8, size: *mut usize, max_records: *mut usize);
pub type CompleteBuffer = unsafe extern "C" fn(
    context: *mut c_void,
    stream: u32,
    buffer: *mut u8,
    size: usize,
    valid: usize,
);

function_table! {
    Functions {
        fn cuptiGetVersion(*mut u32) -> u32;
        fn cuptiGetCallbackName(u32, u32, *mut *const c_char) -> u32;
        fn cuptiSetThreadIdType(u32) -> u32;
        fn cuptiActivityRegisterCallbacks(RequestBuffer, CompleteBuffer) -> u32;
        fn cuptiActivityRegisterTimestampCallback(extern "C" fn() -> u64) -> u32;
        fn cuptiActivitySetAttribute(u32, *mut usize, *mut c_void) -> u32;
        fn cuptiActivityEnable(u32) -> u32;
        fn cuptiActivityDisable(u32) -> u32;
        fn cuptiActivityFlushAll(u32) -> u32;
        fn cuptiActivityGetNextRecord(*mut u8, usize, *mut *mut u8) -> u32;
        fn cuptiActivityGetNumDroppedRecords(*mut c_void, u32, *mut usize) -> u32;
        optional fn cuptiActivityConfigureUnifiedMemoryCounter(*const [u32; 4], u32) -> u32;
        optional fn cuptiActivityRegisterCallbacks_v2() -> u32;
        optional fn cuptiActivityEnableAndDump(u32) -> u32;
        optional fn cuptiActivityEnableDriverApi(u32, u8) -> u32;
        optional fn cuptiActivityEnableRuntimeApi(u32, u8) -> u32;
    }
}

/// `CUpti_ActivityKind`.
pub mod kind {
    pub const MEMCPY: u32 = 1;
    pub const MEMSET: u32 = 2;
    /// Kernels are timed from outside, and so run one at a time.
    pub const SERIAL_KERNEL: u32 = 3;
    pub const DRIVER: u32 = 4;
    pub const RUNTIME: u32 = 5;
    pub const DEVICE: u32 = 8;
    /// Kernels are given instructions with which they time themselves.
    pub const CONCURRENT_KERNEL: u32 = 10;
    pub const OVERHEAD: u32 = 17;
    pub const PEER_MEMCPY: u32 = 22;
    /// Migrations and page faults.
    pub const MANAGED_MEMORY: u32 = 25;
    /// A graph's launch is one record, and its nodes have none.
    pub const GRAPH: u32 = 51;
}

/// `CUpti_ActivityAttribute`.
pub mod attribute {
    pub const ZEROED_BUFFERS: u32 = 5;
    pub const TIMES_ON_HOST: u32 = 8;
    pub const BUFFER_PER_THREAD: u32 = 9;
    /// Records hold only the fields that the tool chose.
    pub const CHOSEN_FIELDS: u32 = 11;
    pub const THREAD_ID_TYPE: u32 = 21;
    pub const CLOCK: u32 = 22;
}

/// `CUpti_CallbackDomain`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Api {
    Driver = 1,
    Runtime = 2,
}

impl Api {
    pub const ALL: [Self; 2] = [Self::Driver, Self::Runtime];

    pub fn kind(self) -> u32 {
        if self == Self::Driver { kind::DRIVER } else { kind::RUNTIME }
    }

    pub fn of_kind(kind: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|api| api.kind() == kind)
    }
}

/// Above every function id that CUPTI has yet used, with room for years of growth.
pub const FUNCTION_ID_LIMIT: u32 = 2048;

pub const THREAD_ID_SYSTEM: u32 = 1;
/// Set in the kind of a record that CUPTI is still to complete. This is not documented.
const INCOMPLETE: u32 = 1 << 31;
const KIND_LIMIT: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Version(u32);

impl Version {
    /// The CUDA release that shipped this CUPTI. Before CUDA 13, CUPTI counted on its own.
    pub fn release(self) -> (u32, u32) {
        match self.0 {
            ..18 => (11, 0),
            18 => (12, 0),
            19..=24 => (12, self.0 - 18),
            25..=26 => (12, 8),
            27..130_000 => (12, 9),
            number => (number / 10_000, number / 100 % 100),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.release() {
            (11, _) => write!(f, "11 or older"),
            (major, minor) => write!(f, "{major}.{minor}"),
        }
    }
}

pub struct Cupti {
    functions: Functions,
    pub path: PathBuf,
    pub version: Version,
}

/// Calls a CUPTI function and turns its status into a `Result`.
macro_rules! call {
    ($cupti:ident.$function:ident($($argument:expr),*)) => {
        // SAFETY: every use passes plain values, static callbacks or pointers to live locals.
        CuptiError::check(stringify!($function), unsafe { ($cupti.functions.$function)($($argument),*) })
    };
}

impl Cupti {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let mut cupti =
            Self { functions: Functions::load(path)?, path: path.into(), version: Version(0) };
        // That function came with 13.2, from which on any call fails or crashes with no driver.
        if cupti.functions.cuptiActivityRegisterCallbacks_v2.is_some()
            && VersionQuery::installed().is_none()
        {
            return Err(LoadError(format!(
                "{} is CUPTI 13.2 or newer, which needs NVIDIA's driver; on a machine without one, use \
                 `pip install 'nvidia-cuda-cupti<13.2'`",
                path.display()
            )));
        }
        let mut version = 0;
        call!(cupti.cuptiGetVersion(&mut version)).map_err(|error| LoadError(error.to_string()))?;
        cupti.version = Version(version);
        Ok(cupti)
    }

    /// Registers the callbacks. `request` must supply zeroed buffers.
    pub fn register(
        &self,
        request: RequestBuffer,
        complete: CompleteBuffer,
        timestamp: extern "C" fn() -> u64,
    ) -> Result<(), CuptiError> {
        call!(self.cuptiSetThreadIdType(THREAD_ID_SYSTEM))?;
        call!(self.cuptiActivityRegisterTimestampCallback(timestamp))?;
        self.set_flag(attribute::ZEROED_BUFFERS)?;
        call!(self.cuptiActivityRegisterCallbacks(request, complete))
    }

    fn set_flag(&self, attribute: u32) -> Result<(), CuptiError> {
        let (mut size, mut value) = (1, 1u8);
        call!(self.cuptiActivitySetAttribute(attribute, &mut size, (&raw mut value).cast()))
    }

    /// Has the device write its times to the host's memory, which a fault leaves readable.
    pub fn keep_times_on_host(&self) -> Result<(), CuptiError> {
        self.set_flag(attribute::TIMES_ON_HOST)
    }

    pub fn disable(&self, kind: u32) -> Result<(), CuptiError> {
        call!(self.cuptiActivityDisable(kind))
    }

    /// Also reports the things of that kind that exist already, where this CUPTI can.
    pub fn enable_with_existing(&self, kind: u32) -> Result<(), CuptiError> {
        let Some(enable) = self.functions.cuptiActivityEnableAndDump else {
            return self.enable(kind);
        };
        // SAFETY: the argument is a plain value.
        CuptiError::check("cuptiActivityEnableAndDump", unsafe { enable(kind) })
    }

    pub fn enable(&self, kind: u32) -> Result<(), CuptiError> {
        call!(self.cuptiActivityEnable(kind))
    }

    /// Chooses what `kind::MANAGED_MEMORY` reports, which must be done before that is enabled.
    pub fn choose_migrations_and_faults(&self) -> Result<(), CuptiError> {
        const ALL_DEVICES: u32 = 2;
        let choices = records::managed::ALL.map(|counter| [ALL_DEVICES, counter, 0, 1]);
        let configure = self.functions.cuptiActivityConfigureUnifiedMemoryCounter;
        // SAFETY: each choice is a `CUpti_ActivityUnifiedMemoryCounterConfig`.
        let status = configure
            .map_or(0, |configure| unsafe { configure(choices.as_ptr(), choices.len() as u32) });
        CuptiError::check("cuptiActivityConfigureUnifiedMemoryCounter", status)
    }

    pub fn can_enable_single_functions(&self) -> bool {
        self.functions.cuptiActivityEnableDriverApi.is_some()
            && self.functions.cuptiActivityEnableRuntimeApi.is_some()
    }

    /// Does nothing where this CUPTI has no such switch.
    pub fn trace_function(&self, api: Api, id: u32, on: bool) -> Result<(), CuptiError> {
        let switch = match api {
            Api::Driver => self.functions.cuptiActivityEnableDriverApi,
            Api::Runtime => self.functions.cuptiActivityEnableRuntimeApi,
        };
        // SAFETY: the arguments are plain values.
        let status = switch.map_or(0, |switch| unsafe { switch(id, on.into()) });
        CuptiError::check_for_function("enabling an API function", status)
    }

    /// Every function of an API, by id, without CUPTI's version suffixes.
    pub fn function_names(&self, api: Api) -> impl Iterator<Item = (u32, &'static str)> {
        (1..FUNCTION_ID_LIMIT).filter_map(move |id| {
            let mut name = ptr::null();
            call!(self.cuptiGetCallbackName(api as u32, id, &mut name)).ok()?;
            // SAFETY: CUPTI's names are static C strings, and it is never unloaded.
            let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?.to_str().ok()?;
            (!name.starts_with('<')).then(|| (id, functions::public_name(name)))
        })
    }

    /// Delivers the buffers whose records are all complete or, if `forced`, every buffer.
    pub fn flush(&self, forced: bool) -> Result<(), CuptiError> {
        call!(self.cuptiActivityFlushAll(u32::from(forced)))
    }

    /// How many records CUPTI has dropped since it was last asked.
    pub fn take_dropped(&self) -> usize {
        let mut dropped = 0;
        call!(self.cuptiActivityGetNumDroppedRecords(ptr::null_mut(), 0, &mut dropped))
            .map_or(0, |()| dropped)
    }

    /// Where each record of a completed buffer is.
    pub fn records(&self, buffer: &mut [u8]) -> Vec<Range<usize>> {
        let (start, length) = (buffer.as_mut_ptr(), buffer.len());
        let (mut records, mut record) = (Vec::<Range<usize>>::new(), ptr::null_mut());
        while call!(self.cuptiActivityGetNextRecord(start, length, &mut record)).is_ok() {
            let offset = record.addr().wrapping_sub(start.addr());
            if offset >= length {
                break;
            }
            if let Some(previous) = records.last_mut() {
                previous.end = offset;
            }
            records.push(offset..length);
        }
        records
    }

    /// CUPTI tells a record's size only by stepping over one.
    fn record_size(&self, kind: u32) -> Option<usize> {
        let mut records = [u64::from(kind) << 32 | u64::from(kind); 128];
        let (start, mut record) = (records.as_mut_ptr().cast::<u8>(), ptr::null_mut());
        for _ in 0..2 {
            call!(self.cuptiActivityGetNextRecord(start, size_of_val(&records), &mut record))
                .ok()?;
        }
        record.addr().checked_sub(start.addr()).filter(|&size| size > 0)
    }

    /// For a copy of a buffer that CUPTI still has: where each record is, and whether it is marked as
    /// incomplete. The marks are removed.
    pub fn held_records(&self, copy: &mut [u8]) -> Vec<(Range<usize>, bool)> {
        let (mut records, mut offset, mut sizes) = (Vec::new(), 0, [None; KIND_LIMIT as usize]);
        while let Some(word) = copy[offset..].first_chunk_mut() {
            let marked = u32::from_ne_bytes(*word);
            let kind @ 1..KIND_LIMIT = marked & !INCOMPLETE else { break };
            *word = kind.to_ne_bytes();
            let size = *sizes[kind as usize].get_or_insert_with(|| self.record_size(kind));
            let Some(size) = size.filter(|size| offset + size <= copy.len()) else { break };
            records.push((offset..offset + size, marked != kind));
            offset += size;
        }
        records
    }
}

#[cfg(test)]
mod tests {
    use super::Version;

    #[test]
    fn versions_are_named_for_their_cuda_release() {
        let named =
            [17, 18, 22, 24, 26, 28, 130_001, 130_501].map(|number| Version(number).to_string());
        assert_eq!(named, ["11 or older", "12.0", "12.4", "12.6", "12.8", "12.9", "13.0", "13.5"]);
    }
}
