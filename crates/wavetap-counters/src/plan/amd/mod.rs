//! What AMD's GPUs can count at once. Each block of the chip has a few counting registers.

mod definitions;
mod name;

use std::collections::BTreeSet;

use foldhash::HashMap;

use self::definitions::Register;
pub use self::definitions::{Definition, Definitions, Recipe};
pub use self::name::Name;
use super::Hardware;
use crate::catalogue::Catalogue;

const SLOTS: [(&str, usize); 12] = [
    ("SQ", 8),
    ("TA", 2),
    ("TD", 2),
    ("TCP", 4),
    ("TCC", 4),
    ("TCA", 4),
    ("GL2C", 4),
    ("CPC", 2),
    ("CPF", 2),
    ("SPI", 6),
    ("GRBM", 2),
    ("GDS", 4),
];
/// No block has fewer.
const FEWEST_SLOTS: usize = 2;

pub struct Blocks {
    /// Those that the catalogue uses. The chip has more.
    used: BTreeSet<String>,
    definitions: Definitions,
    /// Of each counter that has been asked about, or `None` if they cannot be known.
    registers: HashMap<String, Option<BTreeSet<Register>>>,
}

/// The block that a counter's name begins with.
fn block(counter: &str) -> Option<&'static str> {
    // The instruction and scalar caches are counted through the sequencer's registers.
    let prefix = match counter.split_once('_')?.0 {
        "SQC" => "SQ",
        prefix => prefix,
    };
    SLOTS.iter().map(|(block, _)| *block).find(|block| *block == prefix)
}

fn passes_of(registers: &BTreeSet<&Register>) -> usize {
    let mut used = HashMap::<&str, usize>::default();
    for register in registers {
        // A level needs a second register to add it up, and there is one such in a pass.
        *used.entry(&register.block).or_default() += 1 + usize::from(register.is_accumulated);
    }
    let slots = |block| SLOTS.iter().find(|known| known.0 == block).map_or(FEWEST_SLOTS, |it| it.1);
    let by_slots = used.into_iter().map(|(block, used)| used.div_ceil(slots(block)));
    by_slots.fold(registers.iter().filter(|one| one.is_accumulated).count(), usize::max)
}

impl Blocks {
    pub fn new(catalogue: &Catalogue) -> Self {
        let metrics = catalogue.metrics().chain(catalogue.channel_metrics());
        let used = metrics.flat_map(|metric| &metric.counters);
        let used = used.chain(catalogue.described_counters().keys()).cloned().collect();
        Self { used, definitions: Definitions::default(), registers: HashMap::default() }
    }

    pub fn defined_by(self, definitions: Definitions) -> Self {
        Self { definitions, ..self }
    }

    pub fn knows(&self, counter: &str) -> bool {
        Name::parse(counter).is_some_and(|name| {
            self.definitions.has(name.counter).unwrap_or_else(|| self.used.contains(name.counter))
        })
    }

    /// Each counter that rocprofv3 is known to take, with its description if it has one.
    pub fn described(&self) -> Vec<(&str, &str)> {
        let supplied = self.used.iter().filter(|name| self.definitions.supplies(name));
        self.definitions.described().chain(supplied.map(|name| (&**name, ""))).collect()
    }
}

impl Hardware for Blocks {
    fn passes(&mut self, counters: &[&str]) -> Option<usize> {
        let names: Vec<_> = counters.iter().map(|name| Name::parse(name)).collect::<Option<_>>()?;
        // Only rocprofv3 can judge a list of one.
        if names.len() == 1 {
            return Some(1);
        }
        for Name { counter, .. } in &names {
            if !self.registers.contains_key(*counter) {
                self.registers.insert(counter.to_string(), self.definitions.registers(counter));
            }
        }
        let on_device = |device: Option<u32>| {
            let here = names.iter().filter(|name| name.device.is_none() || name.device == device);
            let each = here.map(|name| &self.registers[name.counter]);
            // One whose registers are unknown may need all of them.
            let alone = each.clone().filter(|registers| registers.is_none()).count();
            alone + passes_of(&each.flatten().flatten().collect())
        };
        let devices = BTreeSet::from_iter(names.iter().map(|name| name.device));
        Some(devices.into_iter().map(on_device).fold(1, usize::max))
    }

    fn is_bulky(&self, counter: &str) -> bool {
        let registers = Name::parse(counter).and_then(|it| self.definitions.registers(it.counter));
        registers.is_none_or(|all| all.len() > 1 || all.iter().any(|one| one.is_accumulated))
    }

    fn lacks(&self, counter: &str) -> bool {
        Name::parse(counter).is_some_and(|name| self.definitions.has(name.counter) == Some(false))
    }

    fn obstacle(&mut self, counter: &str) -> Option<String> {
        let remedy = "A newer ROCm may define it";
        self.lacks(counter).then(|| format!("this rocprofv3 has no {counter} for it. {remedy}"))
    }

    fn candidates(&mut self, _: &str) -> Vec<String> {
        let defined = self.definitions.described().map(|(name, _)| name.to_owned());
        defined.chain(self.used.iter().filter(|name| !self.lacks(name)).cloned()).collect()
    }
}
