//! The processor, which is OpenCL's device where there is no GPU, as `/proc` shows it to anyone.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{entries, named, read_text};
use crate::polled::{self, Reading};
use crate::{Counter, Identity, Pace, Session, Source};

/// A file in `/proc`, and how to read its text.
type Read = (&'static str, fn(&str) -> Option<Reading>);

const READS: &[(&str, Read)] = &[
    ("cpu_activity", ("stat", activity)),
    ("memory_used", ("meminfo", memory_used)),
    ("context_switches", ("stat", |text| first(text, "ctxt").map(Reading::Total))),
    ("page_faults", ("vmstat", |text| first(text, "pgfault").map(Reading::Total))),
];

/// Those on the line that begins with the word `label`.
fn numbers(text: &str, label: &str) -> Option<Vec<f64>> {
    let mut lines = text.lines().map(str::split_whitespace);
    let words = lines.find_map(|mut words| (words.next()? == label).then_some(words))?;
    Some(words.map_while(|word| word.parse::<u64>().ok()).map(|number| number as f64).collect())
}

fn first(text: &str, label: &str) -> Option<f64> {
    numbers(text, label)?.first().copied()
}

fn activity(stat: &str) -> Option<Reading> {
    let [user, nice, system, idle, waiting, hard, soft, stolen] =
        *numbers(stat, "cpu")?.first_chunk()?;
    let busy = user + nice + system + hard + soft;
    Some(Reading::Share(busy, busy + idle + waiting + stolen))
}

fn memory_used(meminfo: &str) -> Option<Reading> {
    Some(Reading::Level((first(meminfo, "MemTotal:")? - first(meminfo, "MemAvailable:")?) * 1024.0))
}

#[derive(Clone)]
pub struct Processor {
    proc: PathBuf,
}

impl Processor {
    pub fn under(root: &Path) -> Self {
        Self { proc: root.join("proc") }
    }

    pub fn identity(&self) -> Identity {
        let facts = read_text(&self.proc.join("cpuinfo")).unwrap_or_default();
        let model = facts.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        let name = model.map_or("CPU", |(_, name)| name.trim()).into();
        Identity { name, uuid: None, api: None, architecture: None }
    }

    fn read(&self, (file, parse): &Read) -> Result<Reading, String> {
        let path = self.proc.join(file);
        parse(&read_text(&path)?).ok_or_else(|| format!("{} lacks the line for it", path.display()))
    }
}

impl Source for Processor {
    fn name(&self) -> &'static str {
        "/proc"
    }

    /// Linux gives processor time in hundredths of a second.
    fn pace(&self) -> Pace {
        Pace::Asked { shortest: Duration::from_millis(50) }
    }

    fn counters(&self) -> Result<Vec<Counter>, String> {
        read_text(&self.proc.join("stat")).map_err(|error| format!("{error}. Mount /proc"))?;
        Ok(named(READS.iter().filter(|(_, read)| self.read(read).is_ok()).map(|(name, _)| *name)))
    }

    fn start(&self, counters: &[Counter], _: Duration) -> Result<Box<dyn Session>, String> {
        let (processor, reads) = (self.clone(), entries(READS, counters));
        Ok(polled::session(move || reads.iter().map(|read| processor.read(read)).collect()))
    }
}
