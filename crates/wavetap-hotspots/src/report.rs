//! Joins several recordings of one program into one view of its kernels.

use std::collections::BTreeMap;
use std::path::PathBuf;

use regex::Regex;
use serde::Serialize;
use wavetap_base::names;
use wavetap_base::words::{counted, some_listed};
use wavetap_memory::{Report, Result};
use wavetap_model::{Caveat, CaveatKind, Model};
use wavetap_store::Recording;
use wavetap_store::column::Nullable;
use wavetap_store::schema::{dropped_pc_samples, instruction_counts, memory_sites, pc_samples};

use crate::code::{Code, each_batch};
use crate::sources::Sources;
use crate::times::Times;
use crate::{Kernel, function_key, percent};

const NAMES_LISTED: usize = 3;

#[derive(Clone, Default, Debug)]
pub struct Options {
    /// Only the kernels whose demangled names match.
    pub kernels: Option<Regex>,
    /// Where to look for source files that the recordings lack.
    pub source_folders: Vec<PathBuf>,
}

#[derive(Default, Serialize, Debug)]
pub struct Hotspots {
    /// The longest first where all have times, and otherwise the most sampled.
    pub kernels: Vec<Kernel>,
    /// Samples that the GPU took but could not keep. `None` if it is not known how many.
    pub dropped_samples: Option<u64>,
    pub caveats: Vec<Caveat>,
}

impl Hotspots {
    /// Whether it has anything of its kernels' insides.
    pub fn are_in(recording: &Recording) -> bool {
        [&pc_samples::TABLE, &instruction_counts::TABLE, &memory_sites::TABLE]
            .iter()
            .any(|it| recording.has_rows(it))
    }

    /// Samples and counts add up over the recordings. Memory findings are those of the first that has any.
    pub fn of(recordings: &[&Recording], options: &Options) -> Result<Self> {
        let mut inspected = recordings.iter().filter(|it| it.has_rows(&memory_sites::TABLE));
        let memory = inspected.next().map(|it| Report::read(it)).transpose()?.unwrap_or_default();
        let mut this = Self::with_memory(recordings, &memory, options)?;
        let text = "Several recordings have memory findings, and only the first one's are shown.";
        this.caveats.extend(inspected.next().map(|_| CaveatKind::Note.says(text)));
        Ok(this)
    }

    fn with_memory(recordings: &[&Recording], memory: &Report, options: &Options) -> Result<Self> {
        let (mut code, times) = (Code::read(recordings)?, Times::read(recordings)?);
        let repeated = some_listed(
            code.repeated_names().into_iter().map(|it| names::short(&names::demangle(it))),
            NAMES_LISTED,
        );
        let mut findings = BTreeMap::<usize, Vec<usize>>::new();
        for (at, finding) in
            memory.findings.iter().enumerate().filter(|(_, it)| it.counts.excess() > 0)
        {
            findings.entry(code.function(None, &finding.kernel)).or_default().push(at);
        }
        let mut kernels =
            Vec::from_iter(code.functions.iter().enumerate().map(|(at, function)| {
                let findings = findings.get(&at).map_or(&[][..], Vec::as_slice);
                Kernel::of(function, times.of(&function.name), memory, findings)
            }));
        let all = kernels.iter().map(|kernel| kernel.weight).sum();
        kernels.iter_mut().for_each(|kernel| kernel.percent = percent(kernel.weight, all));
        kernels.retain(|kernel| {
            options.kernels.as_ref().is_none_or(|pattern| pattern.is_match(&kernel.name))
        });
        // Samples count warps, so a kernel with few warps has few for its time.
        let all_have_times =
            kernels.iter().all(|kernel| kernel.total_ns.is_some() || kernel.percent < 1.0);
        kernels.sort_by(|a, b| {
            let by_time = if all_have_times {
                b.total_ns.cmp(&a.total_ns)
            } else {
                std::cmp::Ordering::Equal
            };
            by_time.then(b.weight.total_cmp(&a.weight)).then(b.executions.cmp(&a.executions))
        });

        let mut sources = Sources::read(recordings, &options.source_folders)?;
        for line in kernels.iter_mut().flat_map(|kernel| &mut kernel.lines) {
            line.text = sources.text(&line.place);
        }
        let mut this = Self { kernels, dropped_samples: Some(0), caveats: Vec::new() };
        this.note_drops(recordings)?;
        this.warn_if(!sources.missing.is_empty(), || format!(
            "The source of {} is not in the recording and was not found here. Name its folder with --source-path.",
            some_listed(&sources.missing, NAMES_LISTED)
        ));
        this.caveats.extend((!repeated.is_empty()).then(|| CaveatKind::Note.says(format!(
            "The code of {repeated} differs between modules or builds, so each version is listed by itself, with the time of all."
        ))));
        for recording in recordings {
            for caveat in Model::of(recording)?.caveats() {
                // Times that were spoilt are not used here.
                let is_of_times =
                    matches!(caveat.kind, CaveatKind::InstrumentedTimes | CaveatKind::Untimed);
                this.caveats
                    .extend((!is_of_times && !this.caveats.contains(&caveat)).then_some(caveat));
            }
        }
        Ok(this)
    }

    /// Gives findings their `cost_ns` from other recordings of the program, and puts the dearest first.
    pub fn rank_by_time(memory: &mut Report, others: &[&Recording]) -> Result<()> {
        let hotspots = Self::with_memory(others, memory, &Options::default())?;
        for waste in hotspots.kernels.iter().flat_map(|kernel| &kernel.memory) {
            memory.findings[waste.finding].cost_ns = waste.cost_ns;
        }
        memory.findings.sort_by_key(|finding| std::cmp::Reverse(finding.cost_ns));
        Ok(())
    }

    fn warn_if(&mut self, is_so: bool, text: impl FnOnce() -> String) {
        self.caveats.extend(is_so.then(|| CaveatKind::Warning.says(text())));
    }

    fn note_drops(&mut self, recordings: &[&Recording]) -> Result<()> {
        let mut by_reason = BTreeMap::<String, Option<u64>>::new();
        for recording in recordings {
            each_batch(recording, &dropped_pc_samples::TABLE, |batch| {
                let rows = dropped_pc_samples::Columns(batch);
                for row in (0..batch.num_rows()).filter(|&row| rows.samples().get(row) != Some(0)) {
                    let total = by_reason.entry(rows.reason().value(row).into()).or_insert(Some(0));
                    *total = total
                        .zip(rows.samples().get(row))
                        .map(|(all, more)| all.saturating_add_signed(more));
                }
            })?;
        }
        for (reason, samples) in by_reason {
            self.dropped_samples =
                self.dropped_samples.zip(samples).map(|(all, more)| all.saturating_add(more));
            let lost = samples
                .map_or("an unknown number of PC samples".into(), |it| counted(it, "PC sample"));
            let text = format!(
                "The GPU dropped {lost}: {}. Shares are of the rest.",
                reason.trim_end_matches('.')
            );
            self.caveats.push(CaveatKind::Lost.says(text));
        }
        Ok(())
    }

    /// The most sampled version of a kernel, by its mangled or demangled name.
    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        if self.kernels.is_empty() {
            return None;
        }
        let (key, base) = (function_key(name), names::base_name(name));
        let near = self
            .kernels
            .iter()
            .filter(|kernel| name.starts_with("_Z") || kernel.name.contains(base));
        near.filter(|kernel| function_key(&kernel.name) == key).max_by_key(|kernel| kernel.samples)
    }
}
