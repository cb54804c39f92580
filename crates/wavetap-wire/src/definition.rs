//! What a process says once, in its log: what its records' ids stand for, and messages for the user.

use serde::{Deserialize, Serialize};

use crate::Table;
use crate::record::{self, Argument, Defined, Domain, Record, Records, Severity};

/// Texts are bytes wherever the program or a vendor chose them, since they may not be UTF-8.
#[derive(Serialize, Deserialize)]
pub enum Definition<'a> {
    /// Ids count from 1.
    Text {
        id: u32,
        bytes: &'a [u8],
    },
    Function(Function<'a>),
    Device(Device),
    /// As in `/proc/self/cmdline`.
    Command(&'a [u8]),
    Note(Severity, &'a str),
    /// Rows are missing for this reason, and the agent cannot tell how many.
    UncountedLoss(Table, &'a str),
    /// Where the process keeps its Python interpreter. It comes before any of that interpreter's definitions.
    Interpreter(wavetap_cpython::Target),
    Python(wavetap_cpython::Definition),
}

#[derive(Serialize, Deserialize)]
pub struct Function<'a> {
    pub id: u16,
    pub domain: Domain,
    pub name: &'a str,
    /// If not, calls are sent only so that their work can be traced to its thread.
    pub shown: bool,
    /// What the tail of each of its calls holds.
    pub arguments: Vec<(Argument, &'a str)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Device {
    pub id: u32,
    /// The device's number within its API, in this process.
    pub index: u32,
    pub api: String,
    pub name: Vec<u8>,
    pub uuid: Option<String>,
    pub architecture: Vec<u8>,
    pub memory_bytes: Option<u64>,
    pub memory_bytes_per_second: Option<u64>,
    pub compute_units: Option<u64>,
    pub clock_hz: Option<u64>,
    pub wave_size: Option<u64>,
    pub max_block_threads: Option<u64>,
    pub shared_bytes_per_block: Option<u64>,
    /// It is the host's own processor.
    pub is_host: bool,
}

impl Definition<'_> {
    pub fn to_words(&self) -> Vec<u32> {
        record::to_words(&Defined {}, &crate::encode(self))
    }
}

/// The definitions in a part of a log. `None` stands for words that made no sense.
pub fn read(words: &[u32]) -> impl Iterator<Item = Option<Definition<'_>>> {
    Records(words).map(|record| {
        let Ok(Record::Defined(_, bytes)) = record else { return None };
        postcard::from_bytes(bytes).ok()
    })
}
