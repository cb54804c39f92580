//! Vendors' words for why a warp was stalled, and what they mean. `stalls.toml` has them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::percent;

const PREFIXES: [&str; 2] =
    ["smsp__pcsamp_warps_issue_stalled_", "rocprofiler_pc_sampling_instruction_not_issued_reason_"];
/// CUPTI lists these among the reasons, but they count other reasons' samples a second time.
const REPEATS: [&str; 3] = ["_not_issued", "pcsamp_sample_count", "pcsamp_samples_data_dropped"];

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Memory {
    Global,
    Shared,
    Any,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    id: String,
    words: Vec<String>,
    meaning: String,
    remedy: Option<String>,
    memory: Option<Memory>,
    #[serde(default)]
    is_queue: bool,
}

fn known(word: &str) -> Option<&'static Known> {
    #[derive(Deserialize)]
    struct File {
        stall: Vec<Known>,
    }
    static FILE: LazyLock<File> = LazyLock::new(|| {
        toml::from_str(include_str!("stalls.toml")).expect("a test reads this file")
    });
    FILE.stall.iter().find(|stall| stall.words.iter().any(|own| own == word))
}

/// The vendor's word without its prefix. `None` for one that is no reason.
pub fn word(reason: &str) -> Option<String> {
    let reason = reason.to_ascii_lowercase();
    let word = PREFIXES.iter().find_map(|prefix| reason.strip_prefix(prefix)).unwrap_or(&reason);
    (!REPEATS.iter().any(|end| reason.ends_with(end))).then(|| word.into())
}

/// Some samples, each weighted by the period that it was taken at.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub struct Weighed {
    pub samples: u64,
    pub weight: f64,
}

impl Weighed {
    pub fn add(&mut self, more: Self) {
        self.samples = self.samples.saturating_add(more.samples);
        self.weight += more.weight;
    }
}

#[derive(Clone, Default, Debug)]
pub struct Samples {
    pub all: Weighed,
    /// By `word`. Some methods of sampling give no reasons.
    by_reason: BTreeMap<String, Weighed>,
}

#[derive(Clone, Serialize, Debug)]
pub struct Stall {
    /// The same on every vendor. A reason that wavetap does not know keeps the vendor's word.
    pub id: String,
    /// The vendor's word.
    pub reason: String,
    pub meaning: String,
    pub remedy: Option<&'static str>,
    pub samples: u64,
    /// Of the samples of the kernel, line or instruction that it is listed under.
    pub percent: f64,
}

impl Samples {
    pub fn add(&mut self, word: Option<&str>, more: Weighed) {
        self.all.add(more);
        word.inspect(|&word| self.by_reason.entry(word.into()).or_default().add(more));
    }

    pub fn merge(&mut self, more: &Self) {
        self.all.add(more.all);
        more.by_reason
            .iter()
            .for_each(|(word, it)| self.by_reason.entry(word.clone()).or_default().add(*it));
    }

    pub fn of_reason(&self, word: &str) -> Weighed {
        self.by_reason.get(word).copied().unwrap_or_default()
    }

    /// The weight of those that accesses to this memory may have caused. With no reasons, all may be.
    pub fn weight_due_to(&self, memory: Memory) -> f64 {
        let is_due = |word: &str| {
            known(word).and_then(|it| it.memory).is_some_and(|it| it == memory || it == Memory::Any)
        };
        let due = self.by_reason.iter().filter(|(word, _)| is_due(word));
        if self.by_reason.is_empty() { self.all.weight } else { due.map(|(_, it)| it.weight).sum() }
    }

    /// The part of `weight_due_to` that waits for room in a queue, which any access of the kernel may have filled.
    pub fn weight_queued_for(&self, memory: Memory) -> f64 {
        let is_queue =
            |word: &str| known(word).is_some_and(|it| it.is_queue && it.memory == Some(memory));
        self.by_reason.iter().filter(|(word, _)| is_queue(word)).map(|(_, it)| it.weight).sum()
    }

    /// Commonest first.
    pub fn stalls(&self) -> Vec<Stall> {
        let mut stalls = Vec::from_iter(self.by_reason.iter().map(|(word, own)| {
            let known = known(word);
            Stall {
                id: known.map_or(word, |it| &it.id).clone(),
                reason: word.clone(),
                meaning: known
                    .map_or_else(|| format!("stalled on {word}"), |it| it.meaning.clone()),
                remedy: known.and_then(|it| it.remedy.as_deref()),
                samples: own.samples,
                percent: percent(own.weight, self.all.weight),
            }
        }));
        stalls.sort_by(|a, b| b.percent.total_cmp(&a.percent));
        stalls
    }
}
