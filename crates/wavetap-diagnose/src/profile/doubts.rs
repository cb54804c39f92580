//! Says what was done about a device's recorded facts, where they could not be taken as they were.

use wavetap_base::units::number;
use wavetap_base::words::listed;
use wavetap_counters::catalogue::Facts;
use wavetap_model::{Caveat, CaveatKind};

/// As `--constant` takes them, if the recorded ones are in doubt.
pub fn likely_constants(facts: &Facts) -> Option<String> {
    let settings = facts.suspects.iter().map(|(name, _, likely)| format!("{name}={likely}"));
    Some(Vec::from_iter(settings).join(",")).filter(|list| !list.is_empty())
}

pub fn caveats(device: &str, facts: &Facts) -> Vec<Caveat> {
    let (mut corrected, mut dropped) = (Vec::new(), Vec::new());
    for (name, recorded, right) in &facts.faults {
        let recorded = format!("{name} {}", number(*recorded));
        match right {
            Some(right) => corrected.push(format!("{recorded} was read as {}", number(*right))),
            None => dropped.push(recorded),
        }
    }
    if !dropped.is_empty() {
        let verb = if dropped.len() == 1 { "was" } else { "were" };
        corrected.push(format!("{} {verb} not used", listed(dropped)));
    }
    let faults = (!corrected.is_empty()).then(|| {
        CaveatKind::Warning.says(format!(
            "Some recorded facts cannot be true of {device}: {}. `--explain METRIC` shows the facts that were used, and `--constant` gives others.",
            corrected.join("; ")
        ))
    });
    let suspects = (!facts.suspects.is_empty()).then(|| {
        let recorded = facts.suspects.iter().map(|(name, value, _)| format!("{name} {value}"));
        CaveatKind::Warning.says(format!(
            "The other recorded properties of {device} contradict {}. Metrics are still computed from the recorded values, and no limiter is named. Try --constant {}.",
            listed(recorded),
            likely_constants(facts).unwrap_or_default()
        ))
    });
    let partition = (!facts.shared.is_empty()).then(|| {
        CaveatKind::Note.says(format!(
            "This is a partition of {device}, and how much of the chip's memory bandwidth it can get is unknown."
        ))
    });
    faults.into_iter().chain(suspects).chain(partition).collect()
}
