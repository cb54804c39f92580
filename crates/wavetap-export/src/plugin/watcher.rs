//! A thread that starts one plugin's host, gives it its job, and finds out how it ends.
//!
//! The host is this thread's child, so the collector, which waits only for its own thread's
//! children, neither reaps it nor takes it for something that the command left running.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process_group};

use super::messages::{Channel, Job, Report};
use super::{HOST_SUBCOMMAND, Settings};

pub const TICK: Duration = Duration::from_millis(10);

/// What the watchers are told.
#[derive(Default)]
pub struct Orders {
    pub job: OnceLock<Job>,
    pub run_is_over: AtomicBool,
    pub abandon: AtomicBool,
}

/// What a watcher tells.
#[derive(Default)]
pub struct Status {
    pub loaded: AtomicBool,
    pub thousandths_done: AtomicU64,
}

pub enum Failure {
    NotAPlugin,
    /// Completes "the plugin PATH ...".
    Problem(String),
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Problem(format!("could not be run: {cause}"))
    }
}

pub struct Watcher {
    pub library: PathBuf,
    pub settings: Settings,
    pub orders: Arc<Orders>,
    pub status: Arc<Status>,
}

/// A host that is running.
struct Host {
    process: Child,
    channel: Channel,
    /// Where the plugin's code is running, if it is.
    place: Option<String>,
    /// Counted in ticks, so that time for which wavetap was stopped is not held against a plugin.
    silence: Duration,
    finished: bool,
    /// A file that stands in the output folder until the plugin has finished.
    marker: Option<PathBuf>,
}

impl Watcher {
    pub fn run(self) -> Result<(), Failure> {
        let mut host = self.spawn()?;
        let outcome = self.watch(&mut host);
        if outcome.is_err() {
            let _ = kill_process_group(Pid::from_child(&host.process), Signal::KILL);
            let _ = host.process.kill();
            let _ = host.process.wait();
        }
        let _ = match (&host.marker, &outcome) {
            (Some(marker), Ok(())) => fs::remove_file(marker),
            (Some(marker), Err(Failure::Problem(problem))) => {
                fs::write(marker, format!("The plugin {problem}.\n"))
            }
            _ => Ok(()),
        };
        outcome
    }

    fn spawn(&self) -> io::Result<Host> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(TICK))?;
        let stdout = if self.settings.keep_stdout { Stdio::inherit() } else { io::stderr().into() };
        let mut command = Command::new("/proc/self/exe");
        command.arg0("wavetap").arg(HOST_SUBCOMMAND).arg(&self.library).process_group(0);
        let process = command.stdin(OwnedFd::from(theirs)).stdout(stdout).spawn()?;
        let (place, silence, finished, marker) = Default::default();
        Ok(Host { process, channel: Channel(ours), place, silence, finished, marker })
    }

    fn watch(&self, host: &mut Host) -> Result<(), Failure> {
        let (mut reports, mut line) = (BufReader::new(host.channel.0.try_clone()?), Vec::new());
        let mut ended = None;
        loop {
            if self.orders.abandon.load(SeqCst) {
                return Err(Failure::Problem("was interrupted".into()));
            }
            self.pass_on_orders(host)?;
            let read = reports.read_until(b'\n', &mut line);
            if line.ends_with(b"\n") {
                self.take_report(host, &std::mem::take(&mut line))?;
                continue;
            }
            // Its last reports were read after it was seen to have ended.
            if let Some(status) = ended {
                return host.judge(status);
            }
            if !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                thread::sleep(TICK);
            }
            // There is no status to be had if wavetap was started with SIGCHLD ignored.
            ended = host.process.try_wait().map_or(Some(None), |status| status.map(Some));
            host.silence += TICK;
            if let Some(place) =
                host.place.as_ref().filter(|_| host.silence > self.settings.timeout)
            {
                return Err(Failure::Problem(format!(
                    "hung {place} for {:?}, and was stopped. If it is only slow, raise --plugin-timeout",
                    self.settings.timeout
                )));
            }
        }
    }

    fn pass_on_orders(&self, host: &mut Host) -> Result<(), Failure> {
        // Read first, since the run has its files by the time that it is over.
        let run_is_over = self.orders.run_is_over.load(SeqCst);
        if host.marker.is_none() {
            let Some(job) = self.ready_job(run_is_over) else {
                return match run_is_over {
                    true => Err(Failure::Problem("had no recording to read".into())),
                    false => Ok(()),
                };
            };
            let (folder, name) = (Path::new(&job.folder), self.library.file_name());
            let marker = folder.join(format!("{}.incomplete", name.unwrap_or_default().display()));
            let marked = fs::create_dir_all(folder)
                .and_then(|()| fs::write(&marker, "The plugin has not finished.\n"));
            marked.map_err(|cause| {
                Failure::Problem(format!("was stopped: {}", crate::Error::writing(folder)(cause)))
            })?;
            host.marker = Some(marker);
            host.channel.send(&job);
        }
        if run_is_over {
            let _ = host.channel.0.shutdown(Shutdown::Write);
        }
        Ok(())
    }

    /// A live job waits for the command to have started, since its folder may be in the recording.
    fn ready_job(&self, run_is_over: bool) -> Option<Job> {
        let mut job = self.orders.job.get()?.clone();
        if job.is_live {
            let is_shared = wavetap_store::Job::from_environment().is_some();
            match wavetap_store::own_run(job.recording.as_ref()) {
                Some(run) if is_shared => {
                    job.folder = Path::new(&job.folder).join(format!("run-{run}")).into();
                    job.run = Some(run);
                }
                // A recording that was made elsewhere and moved here has no run of ours.
                None if is_shared || !run_is_over => return None,
                _ => {}
            }
        }
        Some(job)
    }

    fn take_report(&self, host: &mut Host, line: &[u8]) -> Result<(), Failure> {
        host.silence = Duration::ZERO;
        match serde_json::from_slice(line) {
            Ok(Report::Entered(place)) => host.place = Some(place),
            Ok(Report::Returned) => host.place = None,
            Ok(Report::Progress(done, total)) => {
                self.status.thousandths_done.store(done * 1000 / total.max(1), SeqCst);
            }
            Ok(Report::Loaded) => self.status.loaded.store(true, SeqCst),
            Ok(Report::NotAPlugin) => return Err(Failure::NotAPlugin),
            Ok(Report::Failed(problem)) => return Err(Failure::Problem(problem)),
            // Its destructors are still to run.
            Ok(Report::Finished) => (host.finished, host.place) = (true, Some("at exit".into())),
            Err(_) => {
                return Err(Failure::Problem(
                    "wrote to one of wavetap's own file descriptors".into(),
                ));
            }
        }
        Ok(())
    }
}

impl Host {
    fn judge(&self, status: Option<ExitStatus>) -> Result<(), Failure> {
        if self.finished && status.is_none_or(|status| status.success()) {
            return Ok(());
        }
        let place = self.place.as_deref().unwrap_or("between calls");
        Err(Failure::Problem(match status {
            Some(status) if status.signal().is_some() => format!("crashed {place} ({status})"),
            Some(status) => format!("exited {place} ({status})"),
            None => format!("crashed or exited {place}"),
        }))
    }
}
