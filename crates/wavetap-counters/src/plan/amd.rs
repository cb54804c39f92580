//! What AMD's Instinct GPUs can count at once. Each block of the chip has a few counting registers.

use super::Hardware;
use crate::catalogue::Catalogue;

const SLOTS: [(&str, usize); 10] = [
    ("SQ", 8),
    ("TA", 2),
    ("TD", 2),
    ("TCP", 4),
    ("TCC", 4),
    ("CPC", 2),
    ("CPF", 2),
    ("SPI", 6),
    ("GRBM", 2),
    ("GDS", 4),
];

pub struct Blocks {
    /// Those that the catalogue uses. The chip has more.
    known: Vec<String>,
}

/// The level that a counter such as `SQ_LEVEL_WAVES_ACCUM` adds up at every cycle.
pub fn accumulated_level(counter: &str) -> Option<&str> {
    counter.strip_suffix("_ACCUM").filter(|_| is_level(counter))
}

fn is_level(counter: &str) -> bool {
    counter.starts_with("SQ_") && counter.contains("_LEVEL")
}

fn block(counter: &str) -> Option<usize> {
    let is_name = counter.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // The instruction and scalar caches are counted through the sequencer's registers.
    let prefix = match counter.split_once('_').filter(|_| is_name)?.0 {
        "SQC" => "SQ",
        prefix => prefix,
    };
    SLOTS.iter().position(|(block, _)| *block == prefix)
}

impl Blocks {
    pub fn new(catalogue: &Catalogue) -> Self {
        let used = catalogue.metrics().flat_map(|metric| &metric.counters);
        Self { known: used.chain(catalogue.described_counters().keys()).cloned().collect() }
    }

    pub fn knows(&self, counter: &str) -> bool {
        self.known.iter().any(|known| known == counter)
    }
}

impl Hardware for Blocks {
    fn passes(&mut self, counters: &[&str]) -> Option<usize> {
        let mut used = [0usize; SLOTS.len()];
        for counter in counters {
            // A level needs a second register to add it up, and there is one such in a pass.
            used[block(counter)?] += if is_level(counter) { 2 } else { 1 };
        }
        let by_slots = used.iter().zip(SLOTS).map(|(used, (_, slots))| used.div_ceil(slots));
        by_slots.chain([counters.iter().filter(|counter| is_level(counter)).count()]).max()
    }

    fn is_bulky(&self, counter: &str) -> bool {
        is_level(counter)
    }

    fn candidates(&mut self, _: &str) -> Vec<String> {
        self.known.clone()
    }
}
