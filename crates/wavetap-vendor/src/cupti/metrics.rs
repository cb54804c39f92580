//! What a chip can count, in how many passes, and what its raw counts come to. This needs no GPU.

use std::ffi::{CString, c_char};

use super::profiling::{owned_text, request};
use super::{CuptiError, Profiling};

/// A chip of each architecture. Those of one architecture differ in size, not in what they count.
const CHIPS: [(&str, &str); 11] = [
    ("sm_75", "TU104"),
    ("sm_80", "GA100"),
    ("sm_86", "GA102"),
    ("sm_87", "GA10B"),
    ("sm_89", "AD102"),
    ("sm_90", "GH100"),
    ("sm_100", "GB100"),
    ("sm_103", "GB110"),
    ("sm_110", "GB10B"),
    ("sm_120", "GB202"),
    ("sm_121", "GB20B"),
];
/// `CUpti_MetricType`: counters, ratios and throughputs.
const TYPES: [u32; 3] = [0, 1, 2];

pub fn architectures() -> impl Iterator<Item = &'static str> {
    CHIPS.iter().map(|(architecture, _)| *architecture)
}

pub fn typical_chip(architecture: &str) -> Option<&'static str> {
    CHIPS.iter().find(|(known, _)| *known == architecture).map(|(_, chip)| *chip)
}

/// Something that a chip counts. It is collected by its name and a suffix, such as `.sum`.
pub struct BaseCounter {
    pub name: String,
    kind: u32,
}

/// Names as C wants them.
pub(super) struct Names {
    _texts: Vec<CString>,
    pub pointers: Vec<*const c_char>,
}

// SAFETY: the pointers are to the texts that it owns and never changes.
unsafe impl Send for Names {}

fn c_text(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// CUPTI's knowledge of a chip.
pub struct Chip<'a> {
    pub(super) profiling: &'a Profiling,
    host: usize,
}

/// A choice of counters, and how to program a chip for them.
pub struct Configuration<'a> {
    pub(super) chip: Chip<'a>,
    pub(super) names: Names,
    pub(super) image: Vec<u8>,
    pub passes: usize,
}

impl<'a> Chip<'a> {
    pub fn open(profiling: &'a Profiling, name: &str) -> Result<Self, CuptiError> {
        Self::open_as(profiling, name, false)
    }

    /// What it can count for the whole device over time, which differs from what it can for a kernel.
    pub fn open_for_sampling(profiling: &'a Profiling, name: &str) -> Result<Self, CuptiError> {
        Self::open_as(profiling, name, true)
    }

    fn open_as(profiling: &'a Profiling, name: &str, is_sampled: bool) -> Result<Self, CuptiError> {
        let name = c_text(name);
        let answer = request!(profiling, cuptiProfilerHostInitialize {
            is_sampled: u32 = is_sampled.into(),
            chip: *const c_char = name.as_ptr(),
            availability: usize,
            host: usize,
        })?;
        Ok(Self { profiling, host: answer.host })
    }

    pub fn counters(&self) -> Result<Vec<BaseCounter>, CuptiError> {
        let mut counters = Vec::new();
        for kind in TYPES {
            let answer = request!(self.profiling, cuptiProfilerHostGetBaseMetrics {
                host: usize = self.host,
                kind: u32 = kind,
                names: *const *const c_char,
                count: usize,
            })?;
            // SAFETY: CUPTI has just given that many names.
            let name = |index| unsafe { owned_text(*answer.names.add(index)) };
            counters.extend((0..answer.count).map(|index| BaseCounter { name: name(index), kind }));
        }
        Ok(counters)
    }

    pub fn suffixes(&self, counter: &BaseCounter) -> Result<Vec<String>, CuptiError> {
        let name = c_text(&counter.name);
        let answer = request!(self.profiling, cuptiProfilerHostGetSubMetrics {
            host: usize = self.host,
            kind: u32 = counter.kind,
            name: *const c_char = name.as_ptr(),
            count: usize,
            suffixes: *const *const c_char,
        })?;
        // SAFETY: CUPTI has just given that many suffixes.
        Ok((0..answer.count).map(|at| unsafe { owned_text(*answer.suffixes.add(at)) }).collect())
    }

    /// NVIDIA's description, and the unit.
    pub fn describe(&self, counter: &BaseCounter) -> Result<[String; 2], CuptiError> {
        let name = c_text(&counter.name);
        let answer = request!(self.profiling, cuptiProfilerHostGetMetricProperties {
            host: usize = self.host,
            name: *const c_char = name.as_ptr(),
            description: *const c_char,
            hardware_unit: *const c_char,
            unit: *const c_char,
            kind: u32,
        })?;
        // SAFETY: CUPTI has just given the texts.
        Ok([answer.description, answer.unit].map(|text| unsafe { owned_text(text) }))
    }

    /// CUPTI cannot take a counter out again, so this uses the chip up.
    pub fn configure(self, counters: &[impl AsRef<str>]) -> Result<Configuration<'a>, CuptiError> {
        let texts: Vec<_> = counters.iter().map(|name| c_text(name.as_ref())).collect();
        let names =
            Names { pointers: texts.iter().map(|text| text.as_ptr()).collect(), _texts: texts };
        request!(self.profiling, cuptiProfilerHostConfigAddMetrics {
            host: usize = self.host,
            names: *const *const c_char = names.pointers.as_ptr(),
            count: usize = names.pointers.len(),
        })?;
        let needed = request!(
            self.profiling,
            cuptiProfilerHostGetConfigImageSize { host: usize = self.host, bytes: usize }
        )?;
        let mut image = vec![0u8; needed.bytes];
        request!(self.profiling, cuptiProfilerHostGetConfigImage {
            host: usize = self.host,
            bytes: usize = image.len(),
            image: *mut u8 = image.as_mut_ptr(),
        })?;
        let answer = request!(self.profiling, cuptiProfilerHostGetNumOfPasses {
            bytes: usize = image.len(),
            image: *mut u8 = image.as_mut_ptr(),
            passes: usize,
        })?;
        Ok(Configuration { chip: self, names, image, passes: answer.passes })
    }
}

impl Drop for Chip<'_> {
    fn drop(&mut self) {
        let _ = request!(self.profiling, cuptiProfilerHostDeinitialize { host: usize = self.host });
    }
}

impl Configuration<'_> {
    /// Each counter's value for one range or sample of `counts`.
    pub(super) fn evaluate(&self, counts: &[u8], range: usize) -> Result<Vec<f64>, CuptiError> {
        let mut values = vec![f64::NAN; self.names.pointers.len()];
        request!(self.chip.profiling, cuptiProfilerHostEvaluateToGpuValues {
            host: usize = self.chip.host,
            counts: *const u8 = counts.as_ptr(),
            bytes: usize = counts.len(),
            range: usize = range,
            names: *const *const c_char = self.names.pointers.as_ptr(),
            count: usize = values.len(),
            values: *mut f64 = values.as_mut_ptr(),
        })?;
        Ok(values)
    }
}
