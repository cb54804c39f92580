//! `record`'s flags for counters.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;

use clap::Args;
use regex::Regex;
use wavetap_collect::{Choice, Counters};
use wavetap_wire::counting::CounterSource;

use super::device::{self, Vendor};
use super::{Planned, Request, describe};
use crate::{Result, print};

#[derive(Args, Default)]
#[group(id = "counting")]
#[command(next_help_heading = "Counters")]
pub struct Arguments {
    /// Count these for each kernel: sets such as speed-of-light, metrics or counters. See `wavetap list`
    #[arg(long, value_name = "LIST", value_delimiter = ',', group = "chooses")]
    pub counters: Vec<String>,

    /// Count or inspect only kernels whose name has a match
    #[arg(long, value_name = "REGEX", requires = "chooses")]
    pub kernels: Option<Regex>,

    /// Leave out kernels whose name has a match
    #[arg(long, value_name = "REGEX", requires = "chooses")]
    pub exclude_kernels: Option<Regex>,

    /// Only these launches of each kernel, from 1, such as 3,5-9,100- [default: all, or 1-3 with --memory]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_launches, requires = "chooses")]
    pub launches: Vec<RangeInclusive<u64>>,

    /// Only while a marker range whose name has a match is open
    #[arg(long, value_name = "REGEX", requires = "chooses")]
    pub range: Option<Regex>,

    /// Make several passes by replaying each kernel, not by running the command again (NVIDIA)
    #[arg(long, requires = "counters")]
    pub replay: bool,

    /// Put at most this many counters in a pass
    #[arg(long, value_name = "N", requires = "counters", conflicts_with = "replay")]
    pub max_per_pass: Option<NonZeroUsize>,

    #[command(flatten)]
    pub device: device::Arguments,
}

pub fn parse_launches(text: &str) -> std::result::Result<RangeInclusive<u64>, String> {
    parse_span(text, 1)
        .ok_or("give `all`, or numbers from 1 or rising spans of them, such as 3,5-9,100-".into())
}

/// `N`, `N-M`, `N-` or `all`, where numbers start at `least`.
pub fn parse_span(text: &str, least: u64) -> Option<RangeInclusive<u64>> {
    let number = |text: &str| {
        text.trim().parse::<i64>().ok()?.try_into().ok().filter(|number| *number >= least)
    };
    let span = match text.split_once('-') {
        None if text == "all" => Some(least..=u64::MAX),
        None => number(text).map(|only| only..=only),
        Some((first, "")) => number(first).map(|first| first..=u64::MAX),
        Some((first, last)) => number(first).zip(number(last)).map(|(first, last)| first..=last),
    };
    span.filter(|span| !span.is_empty())
}

impl Arguments {
    pub fn choice(&self) -> Choice {
        Choice {
            kernels: self.kernels.clone(),
            excluded_kernels: self.exclude_kernels.clone(),
            range: self.range.clone(),
            launches: self.launches.clone(),
        }
    }

    pub fn for_agent(&self, planned: Planned) -> Counters {
        let source =
            if planned.vendor == Vendor::Cpu { CounterSource::Perf } else { CounterSource::Cupti };
        Counters { source, passes: planned.plan.runs, replay: self.replay }
    }

    /// Also tells the user the cost.
    pub fn plan(&self) -> Result<Option<Planned>> {
        if self.counters.is_empty() {
            let is_stray = self.device.architecture.is_some() || !self.device.metrics.is_empty();
            return if is_stray {
                Err("--architecture and --metrics are for counters. Add --counters".into())
            } else {
                Ok(None)
            };
        }
        let names = self.counters.iter().flat_map(|name| name.split_whitespace()).map(String::from);
        announce(self.request(names.collect()).plan_apart()?).map(Some)
    }

    pub fn request(&self, names: Vec<String>) -> Request {
        let most_per_pass = self.max_per_pass.map(NonZeroUsize::get);
        Request { device: self.device.clone(), names, replay: self.replay, most_per_pass }
    }
}

/// Tells the user the cost, unless the plan cannot be followed here.
pub fn announce(planned: Planned) -> Result<Planned> {
    if planned.plan.runs.len() > 1 && wavetap_wire::launcher_world_size() > Some(1) {
        return Err(format!(
            "these counters take {} runs, and one rank of a job cannot be run again on its own. Put `wavetap \
             record` before the launcher, use --replay, or ask for what fits one pass",
            planned.plan.runs.len()
        ).into());
    }
    describe(&planned).iter().for_each(|line| print::message(line));
    Ok(planned)
}
