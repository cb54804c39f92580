//! CUPTI's range profiler. While it is started, each kernel of its context runs alone, as one range.

use std::ffi::c_char;

use super::CuptiError;
use super::metrics::Configuration;
use super::profiling::request;

const AUTO_RANGE: u32 = 1;
/// Saves and restores the GPU's memory around every kernel, even for one pass.
const KERNEL_REPLAY: u32 = 2;
/// Replays nothing itself.
const USER_REPLAY: u32 = 3;

pub struct RangeProfiler<'a> {
    configuration: Configuration<'a>,
    object: usize,
    /// CUPTI keeps its address.
    counts: Vec<u8>,
    most_ranges: usize,
    started: bool,
}

impl<'a> RangeProfiler<'a> {
    /// Replays kernels if the configuration has several passes.
    pub fn enable(
        context: usize,
        configuration: Configuration<'a>,
        most_ranges: usize,
    ) -> Result<Self, CuptiError> {
        let profiling = configuration.chip.profiling;
        let enabled = request!(
            profiling,
            cuptiRangeProfilerEnable { context: usize = context, object: usize }
        )?;
        let (object, counts) = (enabled.object, Vec::new());
        let mut profiler = Self { configuration, object, counts, most_ranges, started: false };
        let names = &profiler.configuration.names.pointers;
        let needed = request!(profiling, cuptiRangeProfilerGetCounterDataSize {
            object: usize = object,
            names: *const *const c_char = names.as_ptr(),
            count: usize = names.len(),
            ranges: usize = most_ranges,
            tree_nodes: u32 = most_ranges as u32,
            bytes: usize,
        })?;
        profiler.counts = vec![0; needed.bytes];
        profiler.clear()?;
        Ok(profiler)
    }

    fn clear(&mut self) -> Result<(), CuptiError> {
        let Configuration { chip, image, passes, .. } = &self.configuration;
        request!(chip.profiling, cuptiRangeProfilerCounterDataImageInitialize {
            object: usize = self.object,
            bytes: usize = self.counts.len(),
            counts: *mut u8 = self.counts.as_mut_ptr(),
        })?;
        request!(chip.profiling, cuptiRangeProfilerSetConfig {
            object: usize = self.object,
            image_bytes: usize = image.len(),
            image: *const u8 = image.as_ptr(),
            bytes: usize = self.counts.len(),
            counts: *mut u8 = self.counts.as_mut_ptr(),
            range: u32 = AUTO_RANGE,
            replay: u32 = if *passes > 1 { KERNEL_REPLAY } else { USER_REPLAY },
            ranges: usize = self.most_ranges,
            levels: u16 = 1,
            first_level: u16 = 1,
            pass: usize,
            level: u16 = 1,
        })
        .map(drop)
    }

    pub fn start(&mut self) -> Result<(), CuptiError> {
        if !self.started {
            let profiling = self.configuration.chip.profiling;
            request!(profiling, cuptiRangeProfilerStart { object: usize = self.object })?;
            self.started = true;
        }
        Ok(())
    }

    pub fn stop(&mut self) -> Result<(), CuptiError> {
        if std::mem::take(&mut self.started) {
            request!(
                self.configuration.chip.profiling,
                cuptiRangeProfilerStop {
                    object: usize = self.object,
                    pass: usize,
                    level: usize,
                    finished: u8,
                }
            )?;
        }
        Ok(())
    }

    /// Stops, and gives the values of each range since the last time, in order.
    pub fn take(&mut self) -> Result<Vec<Vec<f64>>, CuptiError> {
        self.stop()?;
        let profiling = self.configuration.chip.profiling;
        request!(
            profiling,
            cuptiRangeProfilerDecodeData { object: usize = self.object, dropped: usize }
        )?;
        let found = request!(profiling, cuptiRangeProfilerGetCounterDataInfo {
            counts: *const u8 = self.counts.as_ptr(),
            bytes: usize = self.counts.len(),
            ranges: usize,
        })?;
        let values =
            (0..found.ranges).map(|range| self.configuration.evaluate(&self.counts, range));
        let values = values.collect::<Result<_, _>>()?;
        self.clear()?;
        Ok(values)
    }
}

impl Drop for RangeProfiler<'_> {
    fn drop(&mut self) {
        let _ = self.stop();
        let profiling = self.configuration.chip.profiling;
        let _ = request!(profiling, cuptiRangeProfilerDisable { object: usize = self.object });
    }
}
