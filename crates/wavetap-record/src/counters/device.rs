//! The device to plan the counters for, and what it can count.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wavetap_base::terminal::message;
use wavetap_counters::catalogue::{Catalogue, Library};
use wavetap_counters::plan::Hardware;
use wavetap_counters::plan::amd::Blocks;
use wavetap_vendor::cupti::CuptiError;
use wavetap_vendor::nvml;

use super::cpu::Cpu;
use super::nvidia::Nvidia;
use super::rocprofv3;
use crate::{Error, Result};

const AMD_NODES: &str = "sys/class/kfd/kfd/topology/nodes";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Target {
    /// `None` for this machine's GPU, or else its processor.
    pub architecture: Option<String>,
    /// Files of the user's own metrics and sets.
    pub metrics: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Vendor {
    Nvidia,
    Amd,
    Cpu,
}

pub struct Device {
    pub architecture: String,
    pub vendor: Vendor,
    pub catalogue: Catalogue,
}

pub struct Counter {
    pub name: String,
    pub unit: String,
    pub description: String,
}

pub trait Counters: Hardware {
    /// All that the device has, as far as its vendor says.
    fn all(&self) -> Result<Vec<Counter>, CuptiError>;
}

impl Counters for Blocks {
    fn all(&self) -> Result<Vec<Counter>, CuptiError> {
        let counter = |(name, description): (&str, &str)| Counter {
            name: name.into(),
            unit: String::new(),
            description: description.into(),
        };
        Ok(self.described().into_iter().map(counter).collect())
    }
}

/// From a line such as `simd_count 4`.
fn property(properties: &str, name: &str) -> Option<u32> {
    properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?.parse().ok()
}

/// A version of 90010 is gfx90a. A processor's node has 0.
fn amd_architecture(properties: &str) -> Option<String> {
    let version = property(properties, "gfx_target_version").filter(|version| *version > 0)?;
    Some(format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100))
}

/// The number of SIMDs of each, and its architecture.
fn amd_gpus() -> impl Iterator<Item = (Option<u32>, String)> {
    let nodes = fs::read_dir(wavetap_devices::host_root().join(AMD_NODES));
    nodes.into_iter().flatten().flatten().filter_map(|node| {
        let properties = fs::read_to_string(node.path().join("properties")).ok()?;
        Some((property(&properties, "simd_count"), amd_architecture(&properties)?))
    })
}

impl Target {
    /// rocprofv3 takes one list of counters for AMD GPUs of several kinds, such as a card and the
    /// processor's own graphics. For its like, the passes are planned for the largest.
    pub fn or_largest_amd_gpu(self) -> Self {
        let kinds = BTreeSet::from_iter(amd_gpus().map(|(_, architecture)| architecture));
        if self.architecture.is_some() || kinds.len() < 2 || !nvml::gpus().is_empty() {
            return self;
        }
        let architecture = amd_gpus().max().map(|(_, largest)| largest);
        if let Some(largest) = &architecture {
            message(&format!(
                "this machine has AMD GPUs of several kinds. The counters are for the largest, a {largest}; --architecture names another."
            ));
        }
        Self { architecture, ..self }
    }
}

fn detect() -> Result<String> {
    let amd = amd_gpus().map(|(_, architecture)| architecture);
    let found: BTreeSet<_> =
        nvml::gpus().iter().filter_map(nvml::Gpu::architecture).chain(amd).collect();
    match &Vec::from_iter(found)[..] {
        [] => Ok("cpu".into()),
        [only] => Ok(only.clone()),
        several => Err(Error::Counters(format!(
            "this machine has GPUs of several kinds ({}). Say which one the program uses with --architecture",
            several.join(", ")
        ))),
    }
}

impl Device {
    pub fn find(target: &Target) -> Result<Self> {
        let architecture = target.architecture.clone().map_or_else(detect, Ok)?.to_lowercase();
        // Features, as in `gfx90a:xnack-`, change no counter.
        let architecture = architecture.split(':').next().unwrap_or_default().to_owned();
        let catalogue = Library::load(&target.metrics)?.catalogue(&architecture)?;
        let vendor = match &*architecture {
            "cpu" => Vendor::Cpu,
            name if name.starts_with("sm_") => Vendor::Nvidia,
            name if name.starts_with("gfx") => Vendor::Amd,
            _ => {
                return Err(Error::Counters(format!(
                    "wavetap knows no counters for `{architecture}`. Give --architecture sm_75 or later, an AMD \
                 GPU's such as gfx942, or cpu"
                )));
            }
        };
        Ok(Self { architecture, vendor, catalogue })
    }

    pub(crate) fn amd_blocks(&self) -> Blocks {
        Blocks::new(&self.catalogue).defined_by(rocprofv3::definitions(&self.architecture))
    }

    pub(crate) fn counters(&self) -> Result<Box<dyn Counters>> {
        Ok(match self.vendor {
            Vendor::Nvidia => Box::new(Nvidia::open(&self.architecture)?),
            Vendor::Amd => Box::new(self.amd_blocks()),
            Vendor::Cpu => Box::new(Cpu),
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn amds_target_versions_are_read_as_names() {
        let named = [90008, 90010, 90402, 90500, 110000, 0].map(|version| {
            super::amd_architecture(&format!("simd_count 4\ngfx_target_version {version}\n"))
        });
        let expected =
            [Some("gfx908"), Some("gfx90a"), Some("gfx942"), Some("gfx950"), Some("gfx1100"), None];
        assert_eq!(named.each_ref().map(Option::as_deref), expected);
    }
}
