//! NVIDIA's power, clocks, temperature and memory, which anyone may read.

use std::time::Duration;

use wavetap_vendor::nvml::{Gpu, Refusal, throttle};

use super::{entries, named};
use crate::polled::{self, Reading};
use crate::{Counter, Pace, Session, Source};

type Read = fn(&Gpu) -> Result<f64, Refusal>;

const READS: &[(&str, Read)] = &[
    ("gpu_busy", |gpu| Ok(gpu.busy_percent()?[0])),
    ("memory_busy", |gpu| Ok(gpu.busy_percent()?[1])),
    ("memory_used", Gpu::used_bytes),
    ("power", Gpu::watts),
    ("temperature", Gpu::celsius),
    ("compute_clock", Gpu::sm_hertz),
    ("memory_clock", Gpu::memory_hertz),
    ("throttled_by_power", |gpu| gpu.is_throttled(throttle::POWER).map(f64::from)),
    ("throttled_by_heat", |gpu| gpu.is_throttled(throttle::HEAT).map(f64::from)),
    ("throttled_by_hardware", |gpu| gpu.is_throttled(throttle::HARDWARE).map(f64::from)),
];

pub struct Nvml(pub Gpu);

impl Source for Nvml {
    fn name(&self) -> &'static str {
        "NVML"
    }

    fn pace(&self) -> Pace {
        Pace::Asked { shortest: Duration::from_millis(100) }
    }

    fn counters(&self) -> Result<Vec<Counter>, String> {
        let supported = READS
            .iter()
            .filter(|(_, read)| !read(&self.0).is_err_and(|refusal| refusal.is_unsupported));
        Ok(named(supported.map(|(name, _)| *name)))
    }

    fn start(&self, counters: &[Counter], _: Duration) -> Result<Box<dyn Session>, String> {
        let (gpu, reads) = (self.0, entries(READS, counters));
        let reading =
            move |read: &Read| read(&gpu).map(Reading::Level).map_err(|refusal| refusal.text);
        Ok(polled::session(move || reads.iter().map(reading).collect()))
    }
}
