//! How an agent is to inspect the memory accesses of chosen launches.

use std::ops::RangeInclusive;

use crate::counting::{parse_span, span_text};

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Inspecting {
    /// Oclgrind stands in for the OpenCL platform.
    pub simulates: bool,
    /// Numbered from 0, with x changing fastest. `None` for all.
    pub blocks: Option<RangeInclusive<u64>>,
    /// How many of each launch's accesses to log.
    pub logged_accesses: u32,
}

impl Inspecting {
    pub(crate) fn to_line(&self) -> String {
        let blocks = self.blocks.as_ref().map(span_text).unwrap_or_default();
        format!("{} {} {blocks}", self.simulates, self.logged_accesses)
    }

    pub(crate) fn from_line(line: &str) -> Option<Self> {
        let mut words = line.split(' ');
        Some(Self {
            simulates: words.next()? == "true",
            logged_accesses: words.next()?.parse().ok()?,
            blocks: parse_span(words.next()?),
        })
    }
}
