//! `record`'s flags for what is captured, and how much of it is kept.

use std::ops::RangeInclusive;
use std::time::Duration;

use clap::Args;
use wavetap_base::quantities::parse_ns;
use wavetap_collect::{Capture, Keep, Schedule};
use wavetap_record::Mode;
use wavetap_record::values::{buffer_size, launches};
use wavetap_wire::{Obeyed, Triggers};

use crate::Result;

const DEFAULT_HANG_AFTER: Duration = Duration::from_secs(10);
const DEFAULT_MOST_SNAPSHOTS: usize = 5;
const SHORTEST_WINDOW: Duration = Duration::from_millis(1);
const LEAST_KEPT_TIME: Duration = Duration::from_secs(1);
const LEAST_KEPT_BYTES: u64 = 64 << 10;

#[derive(Args, Default, PartialEq)]
#[group(id = "capturing")]
#[command(next_help_heading = "Capture")]
pub struct Arguments {
    /// Capture nothing until `wavetap ctl start`
    #[arg(long, conflicts_with_all = ["delay", "duration", "period", "capture_range", "capture_api"])]
    start_paused: bool,

    /// Begin to capture this long after the command starts
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_hyphen_values = true)]
    delay: Option<Duration>,

    /// Capture for this long. The command keeps running afterwards
    #[arg(long, value_name = "TIME", value_parser = parse_window, allow_hyphen_values = true)]
    duration: Option<Duration>,

    /// Repeat the capture of length --duration at this interval
    #[arg(long, value_name = "TIME", value_parser = parse_window, requires = "duration")]
    period: Option<Duration>,

    /// Capture only while a marker range of this name is open; * stands for any text
    #[arg(long, value_name = "NAME", value_parser = parse_name, conflicts_with_all = ["delay", "duration", "period"])]
    capture_range: Option<String>,

    /// Capture only these occurrences of the --capture-range range, numbered from 1, such as 10-12,50,100-
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = launches, requires = "capture_range")]
    iterations: Vec<RangeInclusive<u64>>,

    /// Capture only between cudaProfilerStart and cudaProfilerStop, or ROCTx's resume and pause
    #[arg(long, conflicts_with_all = ["delay", "duration", "period", "capture_range"])]
    capture_api: bool,

    /// Record each launch of a CUDA graph as one kernel, which costs much less than its nodes do
    #[arg(long)]
    graph_level: bool,

    /// Keep only the most recent data, such as 30s, 10min or 500M. A time and a size may both be given
    #[arg(long, value_name = "TIME|SIZE", value_delimiter = ',', value_parser = parse_limit)]
    keep_last: Vec<Limit>,

    /// Keep a snapshot when a range of this name takes longer, such as step=2s; may be repeated
    #[arg(long, value_name = "NAME=TIME", value_parser = parse_range_limit)]
    range_limit: Vec<(String, Duration)>,

    /// Keep a snapshot when a stream has finished no work for this long; 0 turns this off
    /// [default: 10s with --keep-last]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    hang_after: Option<Duration>,

    /// How many of the latest snapshots to keep for each of crashes, hangs and overruns [default: 5]
    #[arg(long, value_name = "N")]
    max_snapshots: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Debug)]
enum Limit {
    Time(Duration),
    Bytes(u64),
}

type Parsed<T> = std::result::Result<T, &'static str>;

fn parse_time(text: &str) -> Parsed<Duration> {
    let time = parse_ns(text, "s").map(|ns| Duration::from_nanos(ns as u64));
    time.ok_or("give a time, such as 250ms, 30s or 5min")
}

fn parse_window(text: &str) -> Parsed<Duration> {
    let time = parse_time(text).ok().filter(|time| *time >= SHORTEST_WINDOW);
    time.ok_or("give a time of at least 1ms, such as 250ms, 30s or 5min")
}

fn parse_name(text: &str) -> Parsed<String> {
    if text.is_empty() { Err("give the name of a range") } else { Ok(text.into()) }
}

fn parse_range_limit(text: &str) -> Parsed<(String, Duration)> {
    let parts = text.rsplit_once('=');
    let limit = parts.and_then(|(name, time)| parse_name(name).ok().zip(parse_time(time).ok()));
    limit.ok_or("give a range's name and a time, such as step=2s")
}

/// `30M` is a size. `30m` could be meant either way.
fn parse_limit(text: &str) -> Parsed<Limit> {
    let time = parse_ns(text, "").map(|ns| Duration::from_nanos(ns as u64));
    match text.trim().chars().last() {
        Some('m') => return Err("write minutes as `min` and megabytes as `M`"),
        Some(last) if last.is_ascii_digit() => None,
        _ => match buffer_size(text) {
            Ok(bytes) => (bytes >= LEAST_KEPT_BYTES).then_some(Limit::Bytes(bytes)),
            Err(_) => time.filter(|time| *time >= LEAST_KEPT_TIME).map(Limit::Time),
        },
    }
    .ok_or(
        "give a time from 1s or a size from 64K to 256G, with its unit, such as 30s, 10min or 500M",
    )
}

impl Arguments {
    pub fn mode(&self) -> Result<Option<Mode>> {
        if self.period.is_some_and(|period| Some(period) <= self.duration) {
            return Err(
                "--period must be longer than --duration, which is the part of it to capture"
                    .into(),
            );
        }
        let schedule = (self.delay.is_some() || self.duration.is_some()).then(|| Schedule {
            delay: self.delay.unwrap_or_default(),
            duration: self.duration,
            period: self.period,
        });
        let is_triggered = self.start_paused || self.capture_range.is_some() || schedule.is_some();
        let keep = (!self.keep_last.is_empty()).then(|| {
            self.keep_last.iter().fold(Keep::default(), |keep, limit| match *limit {
                Limit::Time(time) => Keep { time: Some(time), ..keep },
                Limit::Bytes(bytes) => Keep { bytes: Some(bytes), ..keep },
            })
        });
        let kept_time = keep.and_then(|keep| keep.time).unwrap_or(Duration::MAX);
        if let Some((name, _)) = self.range_limit.iter().find(|(_, limit)| *limit >= kept_time) {
            return Err(format!(
                "--keep-last must be longer than the --range-limit of {name}, or its snapshot could not hold that range's work"
            ).into());
        }
        let hang_after =
            self.hang_after.or(keep.map(|_| DEFAULT_HANG_AFTER)).filter(|time| !time.is_zero());
        let capture = Capture {
            starts_paused: is_triggered || self.capture_api,
            triggers: Triggers {
                obeyed: if self.capture_api { Obeyed::All } else { Obeyed::None },
                expects_pauses: is_triggered || self.capture_api,
                whole_graphs: self.graph_level,
                outlives_faults: keep.is_some(),
                watches_queues: hang_after.is_some(),
                range: self.capture_range.clone(),
                iterations: self.iterations.clone(),
            },
            schedule,
            keep,
            range_limits: self.range_limit.clone(),
            hang_after,
            most_snapshots: self.max_snapshots.unwrap_or(DEFAULT_MOST_SNAPSHOTS),
        };
        Ok((*self != Self::default()).then_some(Mode::Capture(capture)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_a_time_or_a_size_and_never_a_guess() {
        let time = |seconds| Ok(Limit::Time(Duration::from_secs(seconds)));
        assert_eq!(["30s", " 2 min", "1h"].map(parse_limit), [30, 120, 3600].map(time));
        let size = |bytes: u64| Ok(Limit::Bytes(bytes));
        assert_eq!(
            ["30M", "64k", "1.5GB"].map(parse_limit),
            [30 << 20, 64 << 10, 3 << 29].map(size)
        );
        for text in ["", "30", "30m", "0s", "999ms", "1K", "-5s", "0x10000", "ten"] {
            assert!(parse_limit(text).is_err(), "{text}");
        }
    }
}
