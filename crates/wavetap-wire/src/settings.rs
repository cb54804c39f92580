//! The options that the collector leaves in its private folder for every agent to read.

use std::path::Path;
use std::{fs, io};

use crate::counting::{Counting, Selection};
use crate::memory::Inspecting;
use crate::{ApiFilter, Clock};

/// Holds the path of the collector's private folder.
pub const COLLECTOR_VARIABLE: &str = "WAVETAP_COLLECTOR";
const FILE: &str = "settings";

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum OnFull {
    Drop,
    Wait,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Settings {
    pub clock: Clock,
    pub on_full: OnFull,
    pub buffer_bytes: u64,
    pub counting: Option<Counting>,
    pub memory: Option<Inspecting>,
    pub selection: Selection,
    pub api: ApiFilter,
}

impl Settings {
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let Self { clock, on_full, buffer_bytes, counting, memory, selection, api } = self;
        let counting = counting.as_ref().map(Counting::to_line).unwrap_or_default();
        let memory = memory.as_ref().map(Inspecting::to_line).unwrap_or_default();
        let selection = selection.to_line();
        let api = api.patterns().join(",");
        fs::write(
            folder.join(FILE),
            format!(
                "{clock:?}\n{on_full:?}\n{buffer_bytes}\n{counting}\n{memory}\n{selection}\n{api}"
            ),
        )
    }

    pub fn read(folder: &Path) -> io::Result<Self> {
        let text = fs::read_to_string(folder.join(FILE))?;
        let [clock, on_full, buffer_bytes, counting, memory, selection, api] =
            text.splitn(7, '\n').collect::<Vec<_>>()[..]
        else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        Ok(Self {
            clock: if clock == "Tsc" { Clock::Tsc } else { Clock::Monotonic },
            on_full: if on_full == "Wait" { OnFull::Wait } else { OnFull::Drop },
            buffer_bytes: buffer_bytes.parse().map_err(io::Error::other)?,
            counting: Counting::from_line(counting),
            memory: Inspecting::from_line(memory),
            selection: Selection::from_line(selection),
            api: ApiFilter::new([api]),
        })
    }
}
