//! The options that the collector leaves in its private folder for every agent to read.

use std::ops::RangeInclusive;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::counting::{Counting, Selection};
use crate::light::Light;
use crate::memory::Inspecting;
use crate::{ApiFilter, Clock, Triggers};

/// Holds the path of the collector's private folder.
pub const COLLECTOR_VARIABLE: &str = "WAVETAP_COLLECTOR";

/// With these at 0, HIP launches a graph node by node. Otherwise it replays stored packets, and pairs kernels'
/// names with their times by position, which goes wrong. HIP reads the first up to 7.2.3, and then the second.
pub const HIP_GRAPH_VARIABLES: [&str; 2] =
    ["DEBUG_CLR_GRAPH_PACKET_CAPTURE", "DEBUG_HIP_GRAPH_SEGMENT_SCHEDULING"];
const FILE: &str = "settings";

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub enum OnFull {
    Drop,
    Wait,
}

#[derive(Clone, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub clock: Clock,
    pub on_full: OnFull,
    pub buffer_bytes: u64,
    pub counting: Option<Counting>,
    pub memory: Option<Inspecting>,
    pub selection: Selection,
    pub api: ApiFilter,
    /// HSA's calls and copies are traced.
    pub hsa: bool,
    /// Only a sample of launches is timed.
    pub light: Option<Light>,
    /// Calls have their Python stacks.
    pub stacks: bool,
    /// The steps, counted from 1, in which PyTorch's operators are traced.
    pub operators: Option<RangeInclusive<u64>>,
    pub allocations: bool,
    /// Warps are sampled every 2 to this power of cycles.
    pub pc_sampling: Option<u32>,
    pub instruction_counts: bool,
    /// Parts of the names of collectives' kernels, in lower case.
    pub collectives: Vec<String>,
}

impl Settings {
    pub fn write(&self, triggers: &Triggers, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(FILE), crate::encode(&(self, triggers)))
    }

    pub fn read(folder: &Path) -> io::Result<(Self, Triggers)> {
        postcard::from_bytes(&fs::read(folder.join(FILE))?).map_err(io::Error::other)
    }
}
