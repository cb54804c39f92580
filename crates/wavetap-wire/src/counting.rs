//! What an agent is to count, and how it asks the collector which kernels and ranges are chosen.
//!
//! Choosing takes a demangler and regular expressions, which do not belong in the program.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::ops::RangeInclusive;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::{SendFlags, send};

use crate::record::MAX_RING_TAIL;

/// A dispatch's values travel in one record.
pub const MAX_COUNTERS: usize = MAX_RING_TAIL / size_of::<f64>();
/// CUPTI does not time a kernel that it replays, so replay always collects this counter.
pub const REPLAYED_DURATION: &str = "gpu__time_duration.sum";
/// A peer that is stopped or gone must not hold the other up for ever.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum CounterSource {
    /// CUPTI's range profiler, for CUDA kernels.
    Cupti,
    /// Linux's perf events, for OpenCL kernels on a CPU.
    Perf,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Counting {
    pub source: CounterSource,
    pub counters: Vec<String>,
    /// A kernel may be run several times, if the counters do not fit one pass.
    pub replay: bool,
}

impl Counting {
    pub(crate) fn to_line(&self) -> String {
        let Self { source, counters, replay } = self;
        format!("{source:?} {replay} {}", counters.join(" "))
    }

    pub(crate) fn from_line(line: &str) -> Option<Self> {
        let mut words = line.split(' ');
        Some(Self {
            source: if words.next()? == "Perf" {
                CounterSource::Perf
            } else {
                CounterSource::Cupti
            },
            replay: words.next()? == "true",
            counters: words.map(String::from).collect(),
        })
    }
}

/// Which launches of a chosen kernel are counted or inspected.
#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub struct Selection {
    /// Only while a chosen range is open.
    pub by_range: bool,
    /// From 1. Empty for all.
    pub launches: Vec<RangeInclusive<u64>>,
}

impl Selection {
    pub(crate) fn to_line(&self) -> String {
        let launches = self.launches.iter().map(|span| format!(" {}", span_text(span)));
        format!("{}{}", self.by_range, launches.collect::<String>())
    }

    pub(crate) fn from_line(line: &str) -> Self {
        let launches = line.split(' ').filter_map(parse_span).collect();
        Self { by_range: line.starts_with("true"), launches }
    }
}

pub(crate) fn span_text(span: &RangeInclusive<u64>) -> String {
    format!("{}-{}", span.start(), span.end())
}

pub(crate) fn parse_span(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-')?;
    Some(first.parse().ok()?..=last.parse().ok()?)
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Subject {
    Kernel,
    Range,
}

pub fn chooser_path(folder: &Path) -> PathBuf {
    folder.join("choose")
}

/// Asks the collector, on a connection that lasts only for the question.
pub fn is_chosen(folder: &Path, subject: Subject, name: &[u8]) -> io::Result<bool> {
    let mut stream = UnixStream::connect(chooser_path(folder))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut question = &[&[subject as u8], name].concat()[..];
    while !question.is_empty() {
        question = &question[retry_on_intr(|| send(&stream, question, SendFlags::NOSIGNAL))?..];
    }
    stream.shutdown(Shutdown::Write)?;
    let mut answer = [0];
    stream.read_exact(&mut answer)?;
    Ok(answer == [1])
}

/// The collector's side of [`is_chosen`].
pub fn answer(
    mut stream: UnixStream,
    choose: impl FnOnce(Subject, &[u8]) -> bool,
) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut question = Vec::new();
    (&stream).take(crate::record::MAX_TAIL as u64).read_to_end(&mut question)?;
    let (&subject, name) = question.split_first().ok_or(io::ErrorKind::UnexpectedEof)?;
    let subject = if subject == Subject::Kernel as u8 { Subject::Kernel } else { Subject::Range };
    stream.write_all(&[choose(subject, name).into()])
}
