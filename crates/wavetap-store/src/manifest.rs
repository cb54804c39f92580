//! The JSON files of a recording.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wavetap_base::{secrets, text};

use crate::{Error, Job, Result, files};

pub const FORMAT_VERSION: u64 = 1;
const FORMAT_NAME: &str = "wavetap";

/// `manifest.json`: written once, by the first run in the folder.
#[derive(Clone, PartialEq, Serialize, Deserialize, Debug)]
pub struct Manifest {
    format: String,
    version: u64,
    pub job: Option<String>,
    /// The boot whose `CLOCK_MONOTONIC` the recording's times are on.
    pub boot_id: String,
    /// Added to a time, gives nanoseconds since 1970.
    pub unix_offset_ns: i64,
}

/// `runs/N.json`: one `record` command, rewritten as it goes.
#[derive(Clone, Default, Serialize, Deserialize, Debug)]
pub struct Run {
    pub wavetap_version: String,
    pub host: String,
    pub rank: Option<u32>,
    #[serde(deserialize_with = "without_secrets")]
    pub command: String,
    pub start_ns: i64,
    /// When the command and its children had ended or, until then, how far the recording reaches.
    pub end_ns: i64,
    /// False while recording, and for ever if wavetap was killed.
    pub finished: bool,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// The rows that each table has at least, so that a missing file is noticed. A table that is
    /// rewritten whole is here only once it has a file.
    pub rows: BTreeMap<String, u64>,
    /// The devices whose files it wrote, which its writer fills in. Version 0.1 did not list them.
    #[serde(default)]
    pub devices: Option<Vec<i64>>,
    /// Made from other tools' files, which `command` names. Its times are its first and last record's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
    /// How far this host's wall clock may have been from true time, where its kernel knew.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_error_ns: Option<i64>,
    /// How many ranks the launcher said that there are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub world_size: Option<u32>,
    /// How many a launcher inside the command told its processes that there are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inner_world_size: Option<u32>,
    /// It was recorded with `--memory`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inspects_memory: bool,
    /// It was recorded with `--light`, so only a sample of its work has times.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub light: bool,
    /// For a flight recorder, the row of each table at which its files now begin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub discarded_rows: Option<BTreeMap<String, u64>>,
    /// While it is recording, the socket on `host` that `wavetap ctl` talks to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<String>,
    /// Why this copy of a run that went on was kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
}

/// Recordings from before secrets were masked hold them still.
fn without_secrets<'a, D: serde::Deserializer<'a>>(
    json: D,
) -> std::result::Result<String, D::Error> {
    Ok(secrets::masked(&String::deserialize(json)?).into())
}

impl Manifest {
    pub fn new(job: Option<&Job>, boot_id: String, unix_offset_ns: i64) -> Self {
        let job = job.map(|job| job.id.clone());
        Self { format: FORMAT_NAME.into(), version: FORMAT_VERSION, job, boot_id, unix_offset_ns }
    }

    pub(crate) fn read(root: &Path) -> Result<Self> {
        let path = files::manifest_path(root);
        // The version comes first: a newer manifest may have any other shape.
        let json: serde_json::Value = match read_json(&path) {
            Err(Error::Read { cause, .. })
                if matches!(
                    cause.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                return Err(if root.exists() {
                    Error::NotARecording(root.into())
                } else {
                    Error::Missing(root.into())
                });
            }
            json => json?,
        };
        match json["version"].as_u64().filter(|_| json["format"] == FORMAT_NAME) {
            Some(FORMAT_VERSION) => {
                serde_json::from_value(json).map_err(|error| Error::damaged(&path, error))
            }
            Some(found @ FORMAT_VERSION..) => Err(Error::NewerFormat { path: root.into(), found }),
            _ => Err(Error::damaged(&path, "it does not name wavetap's format and a version")),
        }
    }
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let json = text::read_file(path).map_err(|cause| Error::read(path, cause))?;
    serde_json::from_str(&json).map_err(|error| Error::damaged(path, error))
}

pub(crate) fn to_json(value: &impl Serialize) -> Vec<u8> {
    let mut json = serde_json::to_vec_pretty(value).expect("manifests have only text keys");
    json.push(b'\n');
    json
}
