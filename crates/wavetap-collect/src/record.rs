//! One run, from launch to summary.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::mpsc;
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, io, thread};

use tempfile::TempDir;
use wavetap_analysis::{Summary, names};
use wavetap_store::{Job, Manifest, RecordingWriter, Run};
use wavetap_wire::{Settings, monotonic_ns};

use crate::drain::Drain;
use crate::encoder::Encoder;
use crate::host_clock::{HostClock, Reading};
use crate::signals::Signals;
use crate::supervise::Ended;
use crate::{Error, backlog, launch, supervise};

/// What to wait for once the command has ended.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum WaitFor {
    /// Processes that it left behind, until they have been quiet for a while.
    Active,
    All,
    Nothing,
}

pub struct Options {
    pub command: Vec<OsString>,
    pub output: PathBuf,
    /// The agent library, at a path that outlasts the command's children.
    pub agent: PathBuf,
    pub settings: Settings,
    /// Trace HSA as well as HIP.
    pub hsa: bool,
    pub wait_for: WaitFor,
    /// To be kept in the recording.
    pub warnings: Vec<String>,
}

pub struct Outcome {
    pub status: ExitStatus,
    pub summary: Summary,
}

pub fn record(mut options: Options) -> Result<Outcome, Error> {
    let signals = Signals::take_over()?;
    let (folder, listener) = listen(&options.settings).map_err(Error::PrivateFolder)?;

    let job = Job::from_environment();
    let own = Manifest::new(job.as_ref(), boot_id(), unix_offset_ns());
    let mut run = Run {
        wavetap_version: env!("CARGO_PKG_VERSION").into(),
        host: rustix::system::uname().nodename().to_string_lossy().into(),
        rank: wavetap_wire::launcher_rank(),
        command: names::command_line(options.command.iter().map(|argument| argument.as_bytes())),
        ..Run::default()
    };
    let writer = RecordingWriter::create(&options.output, own.clone(), job.as_ref(), &run)?;
    // Another host's clock is reached through the wall clocks of the two.
    let shift_ns = if writer.manifest().boot_id == own.boot_id {
        0
    } else {
        own.unix_offset_ns - writer.manifest().unix_offset_ns
    };

    let clock = options.settings.clock;
    let first_reading = Reading::take(clock);
    run.start_ns = first_reading.ns + shift_ns;
    let child = match launch::spawn(&mut options, folder.path(), &signals) {
        Ok(child) => child,
        Err(error) => {
            writer.discard();
            return Err(error);
        }
    };

    let (sender, receiver) = backlog::channel(&options.output);
    let (announce_end, end) = mpsc::channel::<Ended>();
    let encode = move || {
        let clock = HostClock::calibrate(clock, first_reading, shift_ns);
        let encoder =
            Encoder::new(writer, run, clock, &options.settings, options.warnings).run(receiver);
        end.recv().map(|ended| encoder.close(Ended { at_ns: ended.at_ns + shift_ns, ..ended }))
    };
    // Demangling recurses deeply.
    let encoder = thread::Builder::new().name("encoder".into()).stack_size(32 << 20).spawn(encode);
    let ended = supervise::until_ended(
        child,
        Drain::new(listener, sender, clock),
        signals,
        options.wait_for,
    );
    let status = ended.status;
    let _ = announce_end.send(ended);
    drop(folder);

    let encoder = encoder?;
    let waiting_since = Instant::now();
    while !encoder.is_finished() {
        if waiting_since.elapsed() > Duration::from_secs(2) {
            crate::tell("the command has ended; still writing what it recorded");
            break;
        }
        thread::sleep(Duration::from_micros(500));
    }
    let summary = encoder.join().ok().and_then(Result::ok).ok_or(Error::EncoderPanicked)?;
    Ok(Outcome { status, summary })
}

/// Makes the folder, open to this user alone, through which agents find the collector.
fn listen(settings: &Settings) -> io::Result<(TempDir, UnixListener)> {
    let attempt = |parent: &Path| {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("wavetap-")
            .permissions(private)
            .tempdir_in(std::path::absolute(parent)?)?;
        let listener = UnixListener::bind(wavetap_wire::socket_path(folder.path()))?;
        listener.set_nonblocking(true)?;
        settings.write(folder.path())?;
        Ok((folder, listener))
    };
    // A socket's path has at most 107 bytes, which a scheduler's TMPDIR can exceed.
    attempt(&env::temp_dir())
        .or_else(|_: io::Error| attempt(Path::new("/tmp")))
        .or_else(|_| attempt(Path::new("/dev/shm")))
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
