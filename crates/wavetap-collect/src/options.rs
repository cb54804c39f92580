//! What the collector is told of a run.

use std::ffi::OsString;
use std::path::PathBuf;

use wavetap_devices::sampler::Request;
use wavetap_wire::Settings;

use crate::{Capture, Choice, Observer};

/// What to wait for once the command has ended.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum WaitFor {
    /// Processes that it left behind, until they have been quiet for a while.
    #[default]
    Active,
    All,
    Nothing,
}

pub struct Options {
    pub command: Vec<OsString>,
    pub output: PathBuf,
    /// The agent library, at a path that outlasts the command's children.
    pub agent: PathBuf,
    /// Puts it back, if it is removed during the run.
    pub restore_agent: fn(),
    /// wavetap will itself print on standard output, once the command has ended.
    pub prints_results: bool,
    /// Its counters are replaced by those of each pass.
    pub settings: Settings,
    /// The launches to count, or else to inspect if `settings` asks for that.
    pub choice: Choice,
    /// To be set for the command, beside those that inject the agent.
    pub variables: Vec<(OsString, OsString)>,
    pub capture: Capture,
    /// Device counters, for the first run.
    pub sampling: Option<Request>,
    pub observer: Option<Observer>,
    pub wait_for: WaitFor,
    /// To be kept in the recording.
    pub warnings: Vec<String>,
}
