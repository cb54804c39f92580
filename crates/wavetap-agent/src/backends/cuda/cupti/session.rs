//! One context's range profiler, and the launches whose counters it holds.

use std::error::Error;
use std::time::{Duration, Instant};

use wavetap_vendor::cupti::Profiling;
use wavetap_vendor::cupti::metrics::Chip;
use wavetap_vendor::cupti::ranges::RangeProfiler;
use wavetap_wire::counting::Counting;

use crate::{choice, link};

/// Reading has a fixed cost, which this many launches share. A kill loses at most these.
const BATCH: usize = 64;
const IDLE_AFTER: Duration = Duration::from_millis(100);

const COUNTED_NONE: &str = "CUPTI gave no values, as 12.8 does under a driver for CUDA 13. Use a CUPTI, \
                            or a build of the framework, for the CUDA release that `nvidia-smi` names";

type Failure = Box<dyn Error>;

pub fn warn_not_counted(cause: &Failure) {
    link::warn(&format!("CUDA kernels were traced but not counted: {cause}."));
}

pub struct Session {
    profiling: &'static Profiling,
    counting: &'static Counting,
    context: usize,
    profiler: Option<RangeProfiler<'static>>,
    has_failed: bool,
    /// The correlation id for each range that the profiler holds, in order.
    launches: Vec<u64>,
    last_launch: Instant,
    /// Stream captures that are open.
    pub captures: usize,
}

impl Session {
    pub fn new(profiling: &'static Profiling, counting: &'static Counting, context: usize) -> Self {
        Self {
            profiling,
            counting,
            context,
            profiler: None,
            has_failed: false,
            launches: Vec::new(),
            last_launch: Instant::now(),
            captures: 0,
        }
    }

    fn enable(&self) -> Result<RangeProfiler<'static>, Failure> {
        self.profiling.initialize()?;
        let chip = self.profiling.chip(self.context)?;
        let configuration = Chip::open(self.profiling, &chip)?.configure(&self.counting.counters);
        let replan = "Check --architecture, and that WAVETAP_CUPTI names the program's own CUPTI";
        let configuration = configuration
            .map_err(|_| format!("this GPU ({chip}) lacks some of the counters. {replan}"))?;
        if configuration.passes > 1 && !self.counting.replay {
            let passes = configuration.passes;
            return Err(format!(
                "this GPU ({chip}) needs {passes} passes where one was planned. {replan}"
            )
            .into());
        }
        // The spare range shows up any kernel that was counted unawares.
        Ok(RangeProfiler::enable(self.context, configuration, BATCH + 1)?)
    }

    /// After a failure the context is left to run as usual.
    fn attempt(&mut self, action: impl FnOnce(&mut Self) -> Result<(), Failure>) {
        if let Err(error) = action(self) {
            warn_not_counted(&error);
            (self.profiler, self.has_failed) = (None, true);
            self.launches.drain(..).for_each(choice::report_unread);
        }
    }

    /// Says whether the coming launch will be counted. If so, [`Self::launched`] must follow it.
    pub fn count_next(&mut self) -> bool {
        // A captured launch runs nothing, and counting another would spoil the capture.
        if self.has_failed || self.captures > 0 {
            return false;
        }
        self.attempt(|session| {
            let profiler = session.profiler.take().map_or_else(|| session.enable(), Ok)?;
            Ok(session.profiler.insert(profiler).start()?)
        });
        !self.has_failed
    }

    /// `None` is a launch that was refused.
    pub fn launched(&mut self, correlation: Option<u64>) {
        self.launches.extend(correlation);
        self.last_launch = Instant::now();
        if self.launches.len() == BATCH {
            self.report();
        }
    }

    pub fn pause(&mut self) {
        self.attempt(|session| {
            Ok(session.profiler.as_mut().map_or(Ok(()), RangeProfiler::stop)?)
        });
    }

    pub fn is_idle(&self) -> bool {
        !self.launches.is_empty() && self.last_launch.elapsed() > IDLE_AFTER
    }

    pub fn report(&mut self) {
        self.pause();
        self.attempt(|Self { profiler, launches, .. }| {
            let Some(profiler) = profiler.as_mut().filter(|_| !launches.is_empty()) else {
                return Ok(());
            };
            let ranges = profiler.take()?;
            if ranges.is_empty() {
                return Err(COUNTED_NONE.into());
            }
            if ranges.len() == launches.len() {
                launches.drain(..).zip(ranges).for_each(|(launch, values)| choice::report(launch, &values));
            } else {
                link::warn(
                    "Some counters are null, because CUPTI returned results for a different number of kernels than were launched, so the results could not be matched to them.",
                );
                launches.drain(..).for_each(choice::report_unread);
            }
            Ok(())
        });
    }

    /// The context is about to be destroyed.
    pub fn close(&mut self) {
        self.report();
        *self = Self::new(self.profiling, self.counting, self.context);
    }
}
