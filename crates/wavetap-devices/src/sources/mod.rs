//! One module for each way of reading a device.

pub mod amdgpu;
pub mod cupti;
pub mod linux;
pub mod nvml;
pub mod rocprofiler;

use std::fs;
use std::path::Path;

use crate::Counter;

fn named<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<Counter> {
    names.into_iter().filter_map(Counter::named).collect()
}

/// The entries of a source's table for `counters`, in their order.
fn entries<T: Copy>(table: &[(&str, T)], counters: &[Counter]) -> Vec<T> {
    let entry = |counter: &Counter| table.iter().find(|(name, _)| *name == counter.name);
    counters.iter().filter_map(entry).map(|(_, entry)| *entry).collect()
}

fn read_text(path: &Path) -> Result<String, String> {
    fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}
