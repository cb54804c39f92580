//! What every view says besides its results. None of it depends on there being any.

use std::collections::BTreeSet;

use serde::Serialize;
use wavetap_base::units;
use wavetap_base::words::counted;
use wavetap_memory::{Dispatch, Model, Report};
use wavetap_model::{Caveat, CaveatKind, Device, NameTotals, Works, slot};
use wavetap_store::Recording;
use wavetap_store::schema::{Coverage, devices, kernels, memory_dispatches};

use super::{Arguments, remarks};
use crate::Result;

#[derive(Serialize)]
pub struct Context {
    pub metadata: Metadata,
    /// Every kernel that ran, chosen or not.
    pub kernels_seen: Vec<Kernel>,
    /// The texts of `caveats`, but for the note that every such recording has on its times.
    pub warnings: Vec<String>,
    pub caveats: Vec<Caveat>,
}

#[derive(Serialize)]
pub struct Metadata {
    pub version: &'static str,
    pub command: Option<String>,
    /// The first of `devices`.
    pub device: Option<String>,
    pub model: &'static str,
    pub line_bytes: u64,
    pub lanes: usize,
    pub banks: u64,
    pub simulator: Option<String>,
    /// Those that ran the chosen dispatches come first.
    pub devices: Vec<Device>,
}

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    pub launches: u64,
    /// The launches that the results are from.
    pub inspected: u64,
}

pub fn geometry(model: &Model) -> String {
    let Model { lanes, line_bytes, line_name, banks, .. } = model;
    format!("{lanes} lanes, {line_bytes}-byte {line_name}s, {banks} banks")
}

impl Context {
    pub fn read(recording: &Recording, arguments: &Arguments, report: &Report) -> Result<Self> {
        let (kernels_seen, used_devices) = read_launches(recording, report)?;
        let mut recorded = wavetap_model::Model::default();
        recorded.read(recording, &devices::TABLE, |_| true)?;
        let mut devices = Vec::from_iter(recorded.devices.into_values());
        devices.sort_by_key(|device| !used_devices.contains(&device.device));
        let metadata = Metadata {
            version: env!("CARGO_PKG_VERSION"),
            command: recording.runs.values().next().map(|run| run.command.clone()),
            device: devices.first().and_then(|device| device.name.clone()),
            model: &report.model.name,
            line_bytes: report.model.line_bytes,
            lanes: report.model.lanes,
            banks: report.model.banks,
            simulator: report.dispatches.iter().find_map(|dispatch| dispatch.simulator.clone()),
            devices,
        };
        let is_any_inspected = recording.has_rows(&memory_dispatches::TABLE);
        let remarks = remarks::all(arguments, report, &kernels_seen, is_any_inspected);
        let remarks = remarks.into_iter().map(|text| CaveatKind::Warning.says(text));
        let caveats = Vec::from_iter(remarks.chain(report.caveats.iter().cloned()));
        let is_usual = |kind| matches!(kind, CaveatKind::InstrumentedTimes | CaveatKind::Untimed);
        let warnings = caveats.iter().filter(|caveat| !is_usual(caveat.kind));
        let warnings = warnings.map(|caveat| caveat.text.clone()).collect();
        Ok(Self { metadata, kernels_seen, warnings, caveats })
    }

    pub fn heading(&self, model: &Model) -> Vec<String> {
        let total = |of: fn(&Kernel) -> u64| self.kernels_seen.iter().map(of).sum::<u64>();
        let device = self.metadata.simulator.as_ref().or(self.metadata.device.as_ref());
        vec![
            format!(
                "Inspected {} of {}{}",
                units::count(total(|kernel| kernel.inspected)),
                counted(total(|kernel| kernel.launches), "launch"),
                device.map_or(String::new(), |device| format!(" on {device}"))
            ),
            format!("Hardware model: {} ({})", model.name, geometry(model)),
        ]
    }
}

/// Also the devices of the inspected ones.
fn read_launches(recording: &Recording, report: &Report) -> Result<(Vec<Kernel>, BTreeSet<i64>)> {
    let is_seen = |dispatch: &&Dispatch| dispatch.coverage != Coverage::None;
    let inspected: BTreeSet<_> =
        report.dispatches.iter().filter(is_seen).map(Dispatch::key).collect();
    let mut counts = NameTotals::<u64>::default();
    let (mut inspected_counts, mut devices) = (Vec::<u64>::new(), BTreeSet::new());
    let columns = ["process", "dispatch_id", "device", "name", "start_ns", "end_ns", "timing"];
    let wanted = |column: &str| columns.contains(&column);
    for batch in recording.scan(&kernels::TABLE, wanted)? {
        let batch = batch?;
        let Some(Works { columns, rows, .. }) = counts.add(&kernels::TABLE, &batch) else {
            continue;
        };
        let (processes, ids) = (columns.process(), columns.dispatch_id());
        for (row, (name, _)) in rows.into_iter().enumerate() {
            if let Some(name) =
                name.filter(|_| inspected.contains(&(processes.value(row), ids.value(row))))
            {
                *slot(&mut inspected_counts, name) += 1;
                devices.insert(columns.device().value(row));
            }
        }
    }
    let kernels = counts.kernels.iter().zip(0..).map(|((name, &launches), index)| Kernel {
        name: name.into(),
        launches,
        inspected: *slot(&mut inspected_counts, index),
    });
    let mut kernels = Vec::from_iter(kernels);
    kernels.sort_by(|a, b| a.name.cmp(&b.name));
    Ok((kernels, devices))
}
