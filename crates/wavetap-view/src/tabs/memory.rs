//! Memory findings with their source, and the heatmap at a screen's resolution.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use wavetap_hotspots::Hotspots;
use wavetap_memory::{Allocation, Finding, Model, Report, heatmap};
use wavetap_store::schema::memory_dispatches;

use crate::{Error, Result, Viewer};

const MOST_FINDINGS: usize = 2000;
const MOST_ALLOCATIONS: usize = 64;
const MOST_CELLS: u64 = 256;

/// Cells of equal size, each with the loads and the stores of its pages.
fn strip(allocation: &Allocation) -> Value {
    let pages = &allocation.pages;
    let page_bytes = pages.iter().map(|page| page.bytes).min().unwrap_or(1).max(1);
    let reach = pages.iter().map(|page| page.start.saturating_add(page.bytes)).max().unwrap_or(0);
    // Pages in no known allocation are at their addresses.
    let first =
        pages.first().filter(|_| allocation.allocation.is_none()).map_or(0, |page| page.start);
    let bytes = allocation.bytes.unwrap_or(reach).saturating_sub(first).max(1);
    let cell_bytes = bytes.div_ceil(page_bytes).div_ceil(MOST_CELLS).saturating_mul(page_bytes);
    let mut cells = vec![[0.0; 2]; bytes.div_ceil(cell_bytes) as usize];
    for page in pages {
        let (start, end) =
            (page.start - first, (page.start - first).saturating_add(page.bytes).min(bytes));
        for at in start / cell_bytes..end.div_ceil(cell_bytes) {
            let within = end.min((at + 1).saturating_mul(cell_bytes)) - start.max(at * cell_bytes);
            let share = within as f64 / (end - start).max(1) as f64;
            cells[at as usize][0] += page.loads as f64 * share;
            cells[at as usize][1] += page.stores as f64 * share;
        }
    }
    json!({
        "process": allocation.process,
        "allocation": allocation.allocation,
        "first": first,
        "bytes": bytes,
        "loads": allocation.loads,
        "stores": allocation.stores,
        "cell_bytes": cell_bytes,
        "cells": cells,
    })
}

fn described(finding: &Finding, model: &Model) -> Value {
    let mut described = json!(finding);
    described["place"] = finding.place().into();
    described["unit"] = json!(model.unit(finding.space));
    described["instructions"] = finding.instructions.len().into();
    described
}

/// Of one kernel, or of all.
pub fn findings(viewer: &Viewer, kernel: Option<&str>) -> Result<Value> {
    let report = viewer.memory.get(|| -> wavetap_memory::Result<Report> {
        // One rank's damage is no matter here if nothing was inspected.
        if !viewer.recording.has_rows(&memory_dispatches::TABLE) {
            return Ok(Report::default());
        }
        let mut report = Report::read(&viewer.recording)?;
        if !viewer.sources.is_empty() {
            report.find_sources(&viewer.sources);
        }
        let others = Vec::from_iter(viewer.companions.iter().map(|other| &**other));
        if !others.is_empty() {
            Hotspots::rank_by_time(&mut report, &others)?;
        }
        Ok(report)
    })?;
    let is_chosen = |name: &str| kernel.is_none_or(|kernel| kernel == name);
    let findings: Vec<_> = report.findings.iter().filter(|one| is_chosen(&one.kernel)).collect();
    let chosen = report.dispatches.iter().filter(|one| is_chosen(&one.kernel));
    let keys = BTreeSet::from_iter(chosen.map(|dispatch| dispatch.key()));
    let allocations = if report.dispatches.is_empty() {
        Vec::new()
    } else {
        heatmap(&viewer.recording, |key| keys.contains(&key))
            .map_err(|error| Error::Analysis(error.to_string()))?
    };
    Ok(json!({
        "model": report.model,
        "dispatches": keys.len(),
        "simulator": report.dispatches.iter().find_map(|one| one.simulator.as_ref()),
        "finding_count": findings.len(),
        "findings": Value::from_iter(findings.into_iter().take(MOST_FINDINGS).map(|one| described(one, report.model))),
        "allocation_count": allocations.len(),
        "allocations": Value::from_iter(allocations.iter().take(MOST_ALLOCATIONS).map(strip)),
    }))
}
