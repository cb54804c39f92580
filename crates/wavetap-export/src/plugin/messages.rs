//! What a plugin's host and its watcher say to each other: lines of JSON on a socket.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};

use crate::Selection;

/// The watcher's one message. It then closes its side, under `record` once the run is over.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub recording: OsString,
    pub folder: OsString,
    pub options: Vec<String>,
    pub selection: Selection,
    pub is_live: bool,
    /// The one run to follow, where ranks share the recording.
    pub run: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The plugin's code is running, and the timeout with it. Says where.
    Entered(String),
    Returned,
    Progress(u64, u64),
    Loaded,
    NotAPlugin,
    Failed(String),
    Finished,
}

pub struct Channel(pub UnixStream);

impl Channel {
    /// If the other side has gone, the next read says so.
    pub fn send(&self, message: &impl Serialize) {
        let mut line = serde_json::to_vec(message).expect("messages have only text keys");
        line.push(b'\n');
        let _ = (&self.0).write_all(&line);
    }
}
