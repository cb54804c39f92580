//! CUPTI's two ways to look inside a kernel: sampling its warps, and counting its instructions.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};

use super::profiling::{owned_text, request};
use super::{Cupti, CuptiError};
use crate::LoadError;
use crate::loading::function_table;

/// Instructions that one read can give.
const SAMPLED_AT_ONCE: usize = 4096;
/// CUPTI's own choices are 512 MB, which it keeps twice over, and 100 ms.
const BUFFER_BYTES: u64 = 12 << 20;
const DECODER_SLEEP_MS: u64 = 20;
const REASON_BYTES: usize = 128;
const STALL_PREFIX: &str = "smsp__pcsamp_warps_issue_stalled_";
const EXECUTIONS: &CStr = c"smsp__sass_inst_executed";
const ACTIVE_LANES: &CStr = c"smsp__sass_thread_inst_executed";

/// `CUpti_PCSamplingConfigurationAttributeType`.
mod setting {
    pub const PERIOD: u32 = 1;
    pub const REASONS: u32 = 2;
    pub const HARDWARE_BUFFER_BYTES: u32 = 4;
    pub const MODE: u32 = 5;
    pub const DATA: u32 = 8;
    pub const DECODER_SLEEP_MS: u32 = 9;
    pub const CONTINUOUS: u64 = 1;
}

function_table! {
    Functions {
        fn cuptiGetCubinCrc(*mut c_void) -> u32;
        fn cuptiGetDeviceId(usize, *mut u32) -> u32;
        fn cuptiPCSamplingEnable(*mut c_void) -> u32;
        fn cuptiPCSamplingDisable(*mut c_void) -> u32;
        fn cuptiPCSamplingGetNumStallReasons(*mut c_void) -> u32;
        fn cuptiPCSamplingGetStallReasons(*mut c_void) -> u32;
        fn cuptiPCSamplingSetConfigurationAttribute(*mut c_void) -> u32;
        fn cuptiPCSamplingGetData(*mut c_void) -> u32;
        fn cuptiSassMetricsGetProperties(*mut c_void) -> u32;
        fn cuptiSassMetricsSetConfig(*mut c_void) -> u32;
        fn cuptiSassMetricsEnable(*mut c_void) -> u32;
        fn cuptiSassMetricsGetDataProperties(*mut c_void) -> u32;
        fn cuptiSassMetricsFlushData(*mut c_void) -> u32;
    }
}

pub struct Inside {
    functions: Functions,
}

/// An instruction of a module, which is known by the low half of its checksum.
pub struct Place<'a> {
    pub module: u32,
    pub function: &'a [u8],
    pub offset: u32,
}

/// `CUpti_PCSamplingConfigurationInfo`.
#[repr(C)]
struct Setting {
    name: u32,
    status: u32,
    value: [u64; 3],
}

/// `CUpti_PCSamplingPCData`.
#[repr(C)]
struct Sampled {
    size: usize,
    module: u64,
    offset: u64,
    _function_index: [u32; 2],
    function: *const c_char,
    reason_count: usize,
    /// Each is a reason's index and its samples.
    reasons: *mut [u32; 2],
    _correlation: u32,
}

/// `CUpti_PCSamplingData`.
#[repr(C)]
struct Data {
    size: usize,
    room: usize,
    _samples: u64,
    dropped: u64,
    count: usize,
    remaining: usize,
    _range: u64,
    sampled: *mut Sampled,
    _samples_of_cuptis_own: u64,
    has_overflowed: u8,
    _newer_fields: [u64; 16],
}

/// `CUpti_SassMetrics_Data`.
#[repr(C)]
struct Counted {
    size: usize,
    _private: usize,
    module: u32,
    _function_index: u32,
    function: *const c_char,
    offset: u32,
    /// Each is a metric's id and its value.
    values: *mut [u64; 2],
}

/// What a read gave, besides samples.
#[derive(Default)]
pub struct Shortfall {
    pub dropped: u64,
    pub has_overflowed: bool,
}

/// One context's.
pub struct Sampler {
    inside: &'static Inside,
    context: usize,
    /// By CUPTI's index.
    pub reasons: Vec<(u32, String)>,
    /// CUPTI keeps their addresses.
    data: Box<Data>,
    _sampled: Vec<Sampled>,
    _counts: Vec<[u32; 2]>,
}

// SAFETY: its pointers are into its own buffers.
unsafe impl Send for Sampler {}

/// # Safety
/// `name` must be null or a C string that outlives the result.
unsafe fn name_at<'a>(name: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() }
}

impl Inside {
    pub fn load(cupti: &Cupti) -> Result<Self, LoadError> {
        Ok(Self { functions: Functions::load(&cupti.path)? })
    }

    pub fn checksum(&self, image: &[u8]) -> Result<u64, CuptiError> {
        #[repr(C)]
        struct Parameters(usize, usize, *const u8, u64);
        let mut parameters = Parameters(size_of::<Parameters>(), image.len(), image.as_ptr(), 0);
        // SAFETY: that is NVIDIA's struct.
        let status = unsafe { (self.functions.cuptiGetCubinCrc)((&raw mut parameters).cast()) };
        CuptiError::check("cuptiGetCubinCrc", status).map(|()| parameters.3)
    }

    pub fn device(&self, context: usize) -> Result<u32, CuptiError> {
        let mut device = 0;
        // SAFETY: CUPTI checks the context, and `device` is a valid place for the answer.
        CuptiError::check("cuptiGetDeviceId", unsafe {
            (self.functions.cuptiGetDeviceId)(context, &mut device)
        })?;
        Ok(device)
    }

    /// The ids of the two metrics that `counts` gives. `chip` is a name such as GH100.
    pub fn count_on_device(&self, device: u32, chip: &CStr) -> Result<[u64; 2], CuptiError> {
        let id = |name: &CStr| {
            let answer = request!(self, cuptiSassMetricsGetProperties {
                chip: *const c_char = chip.as_ptr(),
                name: *const c_char = name.as_ptr(),
                id_name_and_description: [u64; 3],
            });
            answer.map(|answer| answer.id_name_and_description[0])
        };
        let ids = [id(EXECUTIONS)?, id(ACTIVE_LANES)?];
        // The second word of each asks for one sum over the whole GPU.
        let metrics = ids.map(|id| [id, 0]);
        request!(self, cuptiSassMetricsSetConfig { count: usize = metrics.len(), metrics: *const [u64; 2] = metrics.as_ptr(), device: u32 = device })?;
        Ok(ids)
    }

    /// Each kernel is patched as it is first launched.
    pub fn count_in(&self, context: usize) -> Result<(), CuptiError> {
        request!(self, cuptiSassMetricsEnable { context: usize = context, is_lazy: u8 = 1 })
            .map(drop)
    }

    /// Gives `take` each instruction's executions and active lanes since this was last called.
    pub fn counts(
        &self,
        context: usize,
        ids: [u64; 2],
        mut take: impl FnMut(Place, [u64; 2]),
    ) -> Result<(), CuptiError> {
        let sizes = request!(
            self,
            cuptiSassMetricsGetDataProperties {
                context: usize = context,
                records: usize,
                each: usize
            }
        )?;
        let (records, each) = (sizes.records, sizes.each);
        if records == 0 || each == 0 {
            return Ok(());
        }
        /// The size that NVIDIA states for this struct leaves out its last field.
        #[repr(C)]
        struct Flush(usize, usize, usize, usize, usize, *mut Counted, [usize; 16]);
        let (size, room) = (std::mem::offset_of!(Flush, 5), each * ids.len());
        let mut values = vec![[0u64; 2]; records * room];
        let blank = |values: &mut [[u64; 2]]| Counted {
            size,
            _private: 0,
            module: 0,
            _function_index: 0,
            function: std::ptr::null(),
            offset: 0,
            values: values.as_mut_ptr(),
        };
        let mut counted = Vec::from_iter(values.chunks_mut(room).map(blank));
        let mut flush = Flush(size, 0, context, records, each, counted.as_mut_ptr(), [0; 16]);
        // SAFETY: that is NVIDIA's struct, with room for all that CUPTI said it has.
        let status = unsafe { (self.functions.cuptiSassMetricsFlushData)((&raw mut flush).cast()) };
        CuptiError::check("cuptiSassMetricsFlushData", status)?;
        let mut sums = BTreeMap::<_, [u64; 2]>::new();
        for (counted, values) in counted.iter().zip(values.chunks(room)) {
            // SAFETY: CUPTI has just given the name.
            let place = (counted.module, unsafe { name_at(counted.function) }, counted.offset);
            for (sum, id) in sums.entry(place).or_default().iter_mut().zip(ids) {
                *sum += values
                    .iter()
                    .filter(|[own, _]| *own == id)
                    .map(|[_, value]| value)
                    .sum::<u64>();
            }
        }
        for ((module, function, offset), sums) in sums {
            take(Place { module, function, offset }, sums);
        }
        Ok(())
    }
}

impl Sampler {
    /// It samples every `2^period` cycles.
    pub fn enable(
        inside: &'static Inside,
        context: usize,
        period: u32,
    ) -> Result<Self, CuptiError> {
        request!(inside, cuptiPCSamplingEnable { context: usize = context })?;
        let mut count = 0usize;
        request!(inside, cuptiPCSamplingGetNumStallReasons { context: usize = context, count: *mut usize = &raw mut count })?;
        let (mut indexes, mut texts) =
            (vec![0u32; count], vec![[0 as c_char; REASON_BYTES]; count]);
        let mut names = Vec::from_iter(texts.iter_mut().map(|text| text.as_mut_ptr()));
        request!(inside, cuptiPCSamplingGetStallReasons {
            context: usize = context,
            count: usize = count,
            indexes: *mut u32 = indexes.as_mut_ptr(),
            names: *mut *mut c_char = names.as_mut_ptr(),
        })?;
        // SAFETY: CUPTI has just written each name.
        let mut reasons = Vec::from_iter(
            indexes.iter().copied().zip(names.iter().map(|&name| unsafe { owned_text(name) })),
        );
        // The others are totals, or parts of these.
        reasons
            .retain(|(_, name)| name.starts_with(STALL_PREFIX) && !name.ends_with("_not_issued"));

        let mut counts = vec![[0; 2]; SAMPLED_AT_ONCE * count.max(1)];
        let blank = |reasons: &mut [[u32; 2]]| Sampled {
            size: size_of::<Sampled>(),
            module: 0,
            offset: 0,
            _function_index: [0; 2],
            function: std::ptr::null(),
            reason_count: 0,
            reasons: reasons.as_mut_ptr(),
            _correlation: 0,
        };
        let mut sampled = Vec::from_iter(counts.chunks_mut(count.max(1)).map(blank));
        // SAFETY: every field is an integer or a pointer.
        let mut data = Box::new(unsafe { std::mem::zeroed::<Data>() });
        (data.size, data.room, data.sampled) =
            (std::mem::offset_of!(Data, _newer_fields), SAMPLED_AT_ONCE, sampled.as_mut_ptr());
        let (wanted, place) = (
            Vec::from_iter(reasons.iter().map(|(index, _)| *index)),
            (&raw mut *data).addr() as u64,
        );
        let sampler = Self { inside, context, reasons, data, _sampled: sampled, _counts: counts };
        sampler.configure(&[
            (setting::PERIOD, [period.into(), 0]),
            (setting::REASONS, [wanted.len() as u64, wanted.as_ptr().addr() as u64]),
            (setting::HARDWARE_BUFFER_BYTES, [BUFFER_BYTES, 0]),
            (setting::MODE, [setting::CONTINUOUS, 0]),
            (setting::DATA, [place, 0]),
        ])?;
        // An older CUPTI lacks this setting, and only overflows sooner.
        _ = sampler.configure(&[(setting::DECODER_SLEEP_MS, [DECODER_SLEEP_MS, 0])]);
        Ok(sampler)
    }

    fn configure(&self, settings: &[(u32, [u64; 2])]) -> Result<(), CuptiError> {
        let mut settings = Vec::from_iter(settings.iter().map(|&(name, [first, second])| {
            Setting { name, status: 0, value: [first, second, 0] }
        }));
        request!(self.inside, cuptiPCSamplingSetConfigurationAttribute {
            context: usize = self.context,
            count: usize = settings.len(),
            settings: *mut Setting = settings.as_mut_ptr(),
        })?;
        settings.iter().try_for_each(|setting| {
            CuptiError::check("cuptiPCSamplingSetConfigurationAttribute", setting.status)
        })
    }

    /// Gives `take` each instruction that has been sampled since the last read, with reasons' indexes and samples.
    pub fn read(
        &mut self,
        mut take: impl FnMut(Place, &[[u32; 2]]),
    ) -> Result<Shortfall, CuptiError> {
        let mut shortfall = Shortfall::default();
        loop {
            let asked = request!(self.inside, cuptiPCSamplingGetData { context: usize = self.context, data: *mut Data = &raw mut *self.data });
            match asked {
                Err(error) if error.is_out_of_memory() => {
                    return Ok(Shortfall { has_overflowed: true, ..shortfall });
                }
                asked => asked.map(drop)?,
            }
            self.hand_over(&mut shortfall, &mut take);
            if self.data.remaining == 0 {
                return Ok(shortfall);
            }
        }
    }

    /// This has CUPTI give up the samples that it still holds.
    pub fn disable(
        &mut self,
        mut take: impl FnMut(Place, &[[u32; 2]]),
    ) -> Result<Shortfall, CuptiError> {
        let mut shortfall = Shortfall::default();
        request!(self.inside, cuptiPCSamplingDisable { context: usize = self.context })?;
        self.hand_over(&mut shortfall, &mut take);
        Ok(shortfall)
    }

    fn hand_over(&mut self, shortfall: &mut Shortfall, take: &mut impl FnMut(Place, &[[u32; 2]])) {
        shortfall.dropped += std::mem::take(&mut self.data.dropped);
        shortfall.has_overflowed |= std::mem::take(&mut self.data.has_overflowed) != 0;
        // SAFETY: CUPTI has filled that many, each with that many reasons and with a name that it keeps.
        unsafe {
            for sampled in
                std::slice::from_raw_parts(self.data.sampled, std::mem::take(&mut self.data.count))
            {
                let place = Place {
                    module: sampled.module as u32,
                    function: name_at(sampled.function),
                    offset: sampled.offset as u32,
                };
                take(place, std::slice::from_raw_parts(sampled.reasons, sampled.reason_count));
            }
        }
    }
}
