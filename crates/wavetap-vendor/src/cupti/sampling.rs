//! CUPTI's PM sampling: the GPU counts for all of its contexts, and writes a sample at each interval.

use std::ffi::c_char;

use super::metrics::Configuration;
use super::profiling::request;
use super::{CuptiError, Profiling};

/// `CUpti_PmSampling_TriggerMode`.
const BY_SYSTEM_CLOCK: u32 = 0;
const BY_TIME: u32 = 1;
/// Turing and GA100 can only count the cycles of a clock that varies around this.
const CYCLES_PER_NS: f64 = 1.2;

/// CUPTI needs up to 20 kB to decode each.
const MOST_SAMPLES_AT_ONCE: usize = 2500;

pub struct Sampler<'a> {
    configuration: Configuration<'a>,
    object: usize,
    counts: Vec<u8>,
}

/// Its times are nanoseconds since 1970. A counter that the GPU did not report is NaN.
pub struct Sample {
    pub start: u64,
    pub end: u64,
    pub values: Vec<f64>,
}

impl<'a> Sampler<'a> {
    /// `device` is CUDA's number for the GPU. The first sample reaches back to before the start.
    pub fn start(
        device: usize,
        configuration: Configuration<'a>,
        interval_ns: u64,
        buffer_bytes: usize,
    ) -> Result<Self, CuptiError> {
        let profiling = configuration.chip.profiling;
        let chip = profiling.device_chip(device)?;
        let (trigger, interval) = match chip.starts_with("TU") || chip == "GA100" {
            true => (BY_SYSTEM_CLOCK, (interval_ns as f64 * CYCLES_PER_NS) as u64),
            false => (BY_TIME, interval_ns),
        };
        let enabled =
            request!(profiling, cuptiPmSamplingEnable { device: usize = device, object: usize })?;
        let mut sampler = Self { configuration, object: enabled.object, counts: Vec::new() };
        request!(profiling, cuptiPmSamplingSetConfig {
            object: usize = sampler.object,
            image_bytes: usize = sampler.configuration.image.len(),
            image: *const u8 = sampler.configuration.image.as_ptr(),
            buffer_bytes: usize = buffer_bytes,
            interval: u64 = interval,
            trigger: u32 = trigger,
            keep_latest: u32,
        })?;
        // Only the part that is used becomes resident.
        sampler.counts = vec![0; sampler.image_bytes(MOST_SAMPLES_AT_ONCE)?];
        request!(profiling, cuptiPmSamplingStart { object: usize = sampler.object })?;
        Ok(sampler)
    }

    fn profiling(&self) -> &'a Profiling {
        self.configuration.chip.profiling
    }

    fn image_bytes(&self, samples: usize) -> Result<usize, CuptiError> {
        let names = &self.configuration.names.pointers;
        let needed = request!(self.profiling(), cuptiPmSamplingGetCounterDataSize {
            object: usize = self.object,
            names: *const *const c_char = names.as_ptr(),
            count: usize = names.len(),
            samples: u32 = samples as u32,
            bytes: usize,
        })?;
        Ok(needed.bytes)
    }

    /// The samples since the last time. CUPTI throws away any beyond the first `most`, and making room
    /// for one costs a fifth as much as reading it. `None` if the GPU's buffer overflowed, which is final.
    pub fn take(&mut self, most: usize) -> Result<Option<Vec<Sample>>, CuptiError> {
        let (profiling, object) = (self.profiling(), self.object);
        let bytes = self.image_bytes(most.min(MOST_SAMPLES_AT_ONCE))?;
        let counts = &mut self.counts[..bytes];
        request!(profiling, cuptiPmSamplingCounterDataImageInitialize {
            object: usize = object,
            bytes: usize = counts.len(),
            counts: *mut u8 = counts.as_mut_ptr(),
        })?;
        let decoded = request!(profiling, cuptiPmSamplingDecodeData {
            object: usize = object,
            counts: *mut u8 = counts.as_mut_ptr(),
            bytes: usize = counts.len(),
            stop_reason: u32,
            overflowed: u8,
        });
        match decoded {
            Err(error) if error.is_out_of_memory() => return Ok(None),
            Ok(decoded) if decoded.overflowed != 0 => return Ok(None),
            decoded => _ = decoded?,
        }
        // No sample counts as complete while any unit, such as an unused NVLink, stays silent.
        let found = request!(profiling, cuptiPmSamplingGetCounterDataInfo {
            counts: *const u8 = counts.as_ptr(),
            bytes: usize = counts.len(),
            room: usize,
            populated: usize,
            complete: usize,
        })?;
        let sample = |index| {
            let times = request!(profiling, cuptiPmSamplingCounterDataGetSampleInfo {
                object: usize = object,
                counts: *const u8 = counts.as_ptr(),
                bytes: usize = counts.len(),
                index: usize = index,
                start: u64,
                end: u64,
            })?;
            Ok(Sample {
                start: times.start,
                end: times.end,
                values: self.configuration.evaluate(counts, index)?,
            })
        };
        (0..found.populated).map(sample).collect::<Result<_, _>>().map(Some)
    }
}

impl Drop for Sampler<'_> {
    fn drop(&mut self) {
        let _ = request!(self.profiling(), cuptiPmSamplingStop { object: usize = self.object });
        let _ = request!(self.profiling(), cuptiPmSamplingDisable { object: usize = self.object });
    }
}
