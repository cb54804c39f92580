//! `record`'s flags for counters.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::Args;
use regex::Regex;
use wavetap_collect::Choice;
use wavetap_record::counters::{Request, Target};
use wavetap_record::{Counters, Mode};

use crate::{Result, values};

#[derive(Args)]
#[group(id = "counting")]
#[command(next_help_heading = "Counters")]
pub struct Arguments {
    /// Count these for each kernel: sets such as speed-of-light, metrics or counters. See `wavetap list`
    #[arg(long, value_name = "LIST", value_delimiter = ',', group = "chooses")]
    counters: Vec<String>,

    /// Count or inspect only kernels whose names match
    #[arg(long, value_name = "REGEX", requires = "chooses")]
    kernels: Option<Regex>,

    /// Leave out kernels whose names match
    #[arg(long, value_name = "REGEX", requires = "chooses")]
    exclude_kernels: Option<Regex>,

    /// Only these launches of each kernel, from 1, such as 3,5-9,100- [default: all, or 1-3 with --memory]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = wavetap_record::values::launches, requires = "chooses")]
    launches: Vec<RangeInclusive<u64>>,

    /// Count or inspect only inside a marker range whose name matches
    #[arg(long, value_name = "REGEX", requires = "chooses")]
    range: Option<Regex>,

    /// Make several passes by replaying each kernel, not by running the command again (NVIDIA)
    #[arg(long, requires = "counters")]
    replay: bool,

    /// Put at most this many counters in a pass
    #[arg(long, value_name = "N", requires = "counters", conflicts_with = "replay")]
    max_per_pass: Option<NonZeroUsize>,

    #[command(flatten)]
    device: DeviceArguments,
}

#[derive(Args, Default)]
#[group(id = "device")]
pub struct DeviceArguments {
    /// The device to plan the counters for, such as sm_90, gfx942, or cpu for OpenCL on a processor
    /// [default: this machine's GPU, or else cpu]
    #[arg(long, value_name = "NAME")]
    architecture: Option<String>,

    /// A file of your own metrics and sets, to add to the built-in ones (repeatable)
    #[arg(long, value_name = "FILE")]
    metrics: Vec<PathBuf>,
}

impl DeviceArguments {
    pub fn target(&self) -> Target {
        Target { architecture: self.architecture.clone(), metrics: self.metrics.clone() }
    }
}

impl Arguments {
    pub fn choice(self) -> Choice {
        let Self { kernels, exclude_kernels, range, launches, .. } = self;
        Choice { kernels, excluded_kernels: exclude_kernels, range, launches }
    }

    pub fn mode(&self) -> Result<Option<Mode>> {
        let target = self.device.target();
        if self.counters.is_empty() && (target.architecture.is_some() || !target.metrics.is_empty())
        {
            return Err("--architecture and --metrics are for counters. Add --counters".into());
        }
        let request = Request {
            target,
            names: values::names(&self.counters),
            replay: self.replay,
            most_per_pass: self.max_per_pass.map(NonZeroUsize::get),
        };
        Ok((!self.counters.is_empty()).then_some(Mode::Counters(Counters::Requested(request))))
    }
}
