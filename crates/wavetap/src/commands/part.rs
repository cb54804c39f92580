//! The flags that choose which part of a recording a command covers.

use std::ops::RangeInclusive;

use clap::Args;
use wavetap_base::quantities::{parse_ns, parse_span};
use wavetap_model::selecting::Choice;

#[derive(Args, Default)]
#[command(next_help_heading = "Choosing a part of the run")]
pub struct Part {
    /// Only these steps, numbered from 1, such as 11-20 or 5,8,30-
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = steps, conflicts_with_all = ["from", "to"])]
    steps: Vec<RangeInclusive<u64>>,

    /// Only from this long after the run's start, such as 30s or 1.5min
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<i64>,

    /// Only until this long after the run's start
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<i64>,

    /// The whole run, including start-up, in place of its steady steps
    #[arg(long, conflicts_with_all = ["steps", "from", "to"])]
    pub whole: bool,

    /// The range or mark that starts each step [default: found automatically]
    #[arg(long, value_name = "NAME")]
    step_range: Option<String>,
}

fn steps(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    parse_span(text, 1).ok_or("give steps' numbers, from 1, such as 11-20 or 5,8,30-")
}

fn time(text: &str) -> Result<i64, &'static str> {
    parse_ns(text, "s").ok_or("give a time since the run's start, such as 30s, 250ms or 1.5min")
}

impl Part {
    pub fn choice(&self) -> Choice {
        Choice {
            step_range: self.step_range.clone(),
            steps: self.steps.clone(),
            from_ns: self.from,
            to_ns: self.to,
        }
    }

    pub fn is_narrowed(&self) -> bool {
        !self.steps.is_empty() || self.from.is_some() || self.to.is_some()
    }
}
