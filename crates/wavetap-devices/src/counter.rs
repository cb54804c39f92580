//! The counters that have a name of wavetap's. Each means the same on every device that has it.

use serde::{Deserialize, Serialize};
pub use wavetap_vocabulary::SampleKind as Kind;

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Counter {
    pub name: String,
    pub kind: Kind,
    /// Empty for a plain count.
    pub unit: String,
    pub description: String,
}

use Kind::{Delta, Level, Mean};

const NAMED: &[(&str, Kind, &str, &str)] = &[
    (
        "sm_activity",
        Mean,
        "%",
        "Time in which an SM had at least one active warp, averaged over the SMs",
    ),
    ("gpu_activity", Mean, "%", "Time that any part of the GPU had work"),
    ("cpu_activity", Mean, "%", "Time that a core was not idle, averaged over the cores"),
    ("occupancy", Mean, "%", "Resident warps, as a share of the most that the GPU can hold"),
    ("tensor_activity", Mean, "%", "Time that the tensor cores were busy"),
    ("dram_read_bytes", Delta, "bytes", "Read from device memory"),
    ("dram_write_bytes", Delta, "bytes", "Written to device memory"),
    (
        "pcie_receive_bytes",
        Delta,
        "bytes",
        "Received by the GPU over PCIe, including protocol overhead",
    ),
    (
        "pcie_transmit_bytes",
        Delta,
        "bytes",
        "Sent by the GPU over PCIe, including protocol overhead",
    ),
    ("nvlink_receive_bytes", Delta, "bytes", "Received over NVLink, including protocol overhead"),
    ("nvlink_transmit_bytes", Delta, "bytes", "Sent over NVLink, including protocol overhead"),
    ("waves", Delta, "", "Waves that were launched"),
    (
        "gpu_busy",
        Level,
        "%",
        "Time with any kernel running, during the driver's latest sampling period",
    ),
    (
        "memory_busy",
        Level,
        "%",
        "Time with any access to device memory, during the driver's latest sampling period",
    ),
    ("memory_used", Level, "bytes", "Memory that is allocated"),
    ("power", Level, "W", "Power that the board draws, as its driver averages it"),
    ("temperature", Level, "°C", "Temperature of the chip"),
    ("compute_clock", Level, "Hz", "Clock of the compute units"),
    ("memory_clock", Level, "Hz", "Clock of device memory"),
    (
        "throttled_by_power",
        Level,
        "",
        "1 while the clocks are lowered to keep within a power limit",
    ),
    (
        "throttled_by_heat",
        Level,
        "",
        "1 while the clocks are lowered because the GPU or its memory is hot",
    ),
    (
        "throttled_by_hardware",
        Level,
        "",
        "1 while the hardware itself has cut the clocks by half or more",
    ),
    ("context_switches", Delta, "", "Context switches, on all cores"),
    ("page_faults", Delta, "", "Page faults, in all processes"),
];

impl Counter {
    pub fn named(name: &str) -> Option<Self> {
        let &(name, kind, unit, description) = NAMED.iter().find(|counter| counter.0 == name)?;
        Some(Self { name: name.into(), kind, unit: unit.into(), description: description.into() })
    }

    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        NAMED.iter().map(|counter| counter.0)
    }
}
