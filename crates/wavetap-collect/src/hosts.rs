//! Begins this host's part of a recording, which other hosts may share.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use wavetap_store::{Job, Manifest, RecordingWriter, Run};
use wavetap_wire::monotonic_ns;

use crate::Error;

/// Also gives what to add to this host's times to make them the recording's.
pub fn create_recording(
    output: &Path,
    job: Option<&Job>,
    command: String,
) -> Result<(RecordingWriter, Run, i64), Error> {
    let own = Manifest::new(job, boot_id(), unix_offset_ns());
    let run = Run {
        wavetap_version: env!("CARGO_PKG_VERSION").into(),
        host: rustix::system::uname().nodename().to_string_lossy().into(),
        rank: wavetap_wire::launcher_rank(),
        command,
        ..Run::default()
    };
    let writer = RecordingWriter::create(output, own.clone(), job, &run)?;
    // Another host's clock is reached through the wall clocks of the two.
    let shift_ns = if writer.manifest().boot_id == own.boot_id {
        0
    } else {
        own.unix_offset_ns - writer.manifest().unix_offset_ns
    };
    Ok((writer, run, shift_ns))
}

fn boot_id() -> String {
    let host = || rustix::system::uname().nodename().to_string_lossy().into();
    fs::read_to_string("/proc/sys/kernel/random/boot_id")
        .map_or_else(|_| host(), |id| id.trim().into())
}

fn unix_offset_ns() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as i64)
        - monotonic_ns() as i64
}
