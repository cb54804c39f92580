//! All that a recording says about its kernels' memory accesses, under one model.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use wavetap_model::{Caveat, Inspection, Inspections};
use wavetap_store::Recording;
use wavetap_store::schema::Coverage;

use crate::{
    Counts, Dispatch, DispatchKey, Error, Finding, Instruction, Model, Result, dispatches,
    findings, sources,
};

#[derive(Debug, Serialize)]
pub struct Report {
    pub model: &'static Model,
    /// Worst first. Lines that waste nothing come last.
    pub findings: Vec<Finding>,
    /// Every dispatch that was chosen for inspection, even if nothing of it could be seen.
    pub dispatches: Vec<Dispatch>,
    /// The recording's. Those on what was inspected are of these dispatches alone.
    pub caveats: Vec<Caveat>,
}

/// One instruction's accesses in one dispatch.
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    pub finding: &'a Finding,
    pub instruction: &'a Instruction,
    pub counts: Counts,
}

impl Default for Report {
    fn default() -> Self {
        Self {
            model: &Model::all()[0],
            findings: Vec::new(),
            dispatches: Vec::new(),
            caveats: Vec::new(),
        }
    }
}

impl Report {
    /// All dispatches, under the recording's own model. It is empty without `record --memory`.
    pub fn read(recording: &Recording) -> Result<Self> {
        Self::read_some(recording, None, |_, _| true)
    }

    /// The dispatches that `keep` accepts, given their key and their kernel's name.
    pub fn read_some(
        recording: &Recording,
        model: Option<&'static Model>,
        keep: impl Fn(DispatchKey, &str) -> bool,
    ) -> Result<Self> {
        let mut dispatches = dispatches::read(recording)?;
        dispatches.retain(|dispatch| keep(dispatch.key(), &dispatch.kernel));
        // A dispatch on hardware has only one model, so it decides.
        let is_fixed = |one: &&Dispatch| one.simulator.is_none() && one.coverage != Coverage::None;
        let decisive = dispatches.iter().find(is_fixed).or(dispatches.first());
        let own = decisive.map_or(Ok(&Model::all()[0]), |first| Model::named(&first.model))?;
        let model = model.unwrap_or(own);
        if let Some(other) = dispatches.iter().filter(is_fixed).find(|one| one.model != model.name)
        {
            let (wanted, recorded) = (model.name.clone(), other.model.clone());
            return Err(match model.name == own.name {
                true => Error::SeveralModels(wanted, recorded),
                false => Error::NotSimulated { wanted, recorded },
            });
        }
        let mut findings = findings::read(recording, model, model.name == own.name, &keep)?;
        if findings.is_empty()
            && model.name != own.name
            && !findings::read(recording, own, true, &keep)?.is_empty()
        {
            return Err(Error::NewerModel(model.name.clone()));
        }
        rank_by_whole_launches(&mut findings, &dispatches);
        sources::add_recorded(recording, &mut findings)?;
        let mut recorded = wavetap_model::Model::of(recording)?;
        recorded.inspections = Inspections::default();
        for dispatch in &dispatches {
            recorded.inspections.add(Inspection {
                kernel: &dispatch.kernel,
                coverage: dispatch.coverage,
                reason: dispatch.reason.as_deref(),
                blocks: [dispatch.first_block, dispatch.last_block],
                sample: dispatch.sampled_blocks.zip(dispatch.blocks),
            });
        }
        Ok(Self { model, findings, dispatches, caveats: recorded.caveats() })
    }

    /// Reads source that the recording lacks from this machine: under `folders`, or else where the
    /// compiler saw it.
    pub fn find_sources(&mut self, folders: &[PathBuf]) {
        sources::add_from_disk(folders, &mut self.findings);
    }

    /// Each dispatch's own results, worst first.
    pub fn sites_by_dispatch(&self) -> BTreeMap<DispatchKey, Vec<Site<'_>>> {
        let mut sites = BTreeMap::<_, Vec<_>>::new();
        for finding in &self.findings {
            for instruction in &finding.instructions {
                for &(dispatch, counts) in &instruction.by_dispatch {
                    sites.entry(dispatch).or_default().push(Site { finding, instruction, counts });
                }
            }
        }
        for sites in sites.values_mut() {
            sites.sort_by_key(|site| std::cmp::Reverse(site.counts.excess()));
        }
        sites
    }
}

/// A small sample of a large launch stands for more waste than all of a small one.
fn rank_by_whole_launches(findings: &mut [Finding], dispatches: &[Dispatch]) {
    let shares: BTreeMap<_, _> = dispatches.iter().map(|one| (one.key(), one.share())).collect();
    for finding in findings.iter_mut() {
        let parts = finding.instructions.iter().flat_map(|instruction| &instruction.by_dispatch);
        let parts =
            parts.map(|(key, counts)| (counts.excess(), shares.get(key).copied().unwrap_or(1.0)));
        let whole: f64 = parts.clone().map(|(excess, share)| excess as f64 / share).sum();
        finding.estimated_excess =
            parts.clone().any(|(_, share)| share < 1.0).then_some(whole.round() as u64);
    }
    findings.sort_by_key(|finding| {
        std::cmp::Reverse(finding.estimated_excess.unwrap_or(finding.counts.excess()))
    });
}
