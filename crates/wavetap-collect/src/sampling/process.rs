//! Both ends of the sampler's process. It writes a line of JSON for each event, until its input is closed.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use wavetap_devices::Sample;
use wavetap_devices::sampler::{self, Event, Request, StreamInfo};

use crate::Error;
use crate::signals::Signals;

pub const SAMPLER_SUBCOMMAND: &str = "sampler";
/// Starting CUDA on many GPUs is slow.
const START_PATIENCE: Duration = Duration::from_secs(60);
const STOP_PATIENCE: Duration = Duration::from_secs(3);
const CHECK_PERIOD: Duration = Duration::from_millis(100);
/// When this many wait to be written, the sampler is held up, and reports a gap.
const QUEUED_EVENTS: usize = 128;

const DID_NOT_START: &str = "No device was sampled, since a vendor's library crashed or hung as sampling began. Run `wavetap doctor`.";
const DIED: &str = "The sampler ended early, and devices were not sampled from then on.";

pub fn serve_sampler(request: &str) -> io::Result<()> {
    let send = |event: Event| {
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        // Vendors' libraries may print too, and need not end their lines.
        let written = writeln!(out).and_then(|()| Ok(serde_json::to_writer(&mut out, &event)?));
        let _ = written.and_then(|()| writeln!(out)).and_then(|()| out.flush());
    };
    sampler::run(
        &serde_json::from_str(request)?,
        || _ = io::copy(&mut io::stdin(), &mut io::sink()),
        &send,
    );
    Ok(())
}

pub struct SamplerProcess {
    pub streams: Vec<StreamInfo>,
    pub warnings: Vec<String>,
    events: Receiver<Event>,
    pid: Pid,
    /// `None` once it has been told to stop, or has died.
    input: Option<ChildStdin>,
}

fn spawn(request: &str) -> io::Result<Child> {
    let mut command = Command::new("/proc/self/exe");
    command.args([SAMPLER_SUBCOMMAND, request]).stdin(Stdio::piped()).stdout(Stdio::piped());
    // Under an enclosing profiler, the sampler's own use of CUDA is not the program's.
    command.env_remove("CUDA_INJECTION64_PATH").spawn()
}

fn relay(mut child: Child, events: SyncSender<Event>) {
    let lines = child.stdout.take().into_iter().flat_map(|out| BufReader::new(out).split(b'\n'));
    for line in lines.map_while(Result::ok) {
        if let Ok(event) = serde_json::from_slice(&line) {
            let _ = events.send(event);
        }
    }
    // The pid is still the sampler's for as long as the channel is open.
    drop(events);
    let _ = child.wait();
}

impl SamplerProcess {
    /// Returns once sampling has begun. The process inherits blocked signals, so only wavetap stops it.
    pub fn start(request: &Request, signals: &Signals) -> Result<Self, Error> {
        let request = serde_json::to_string(request).map_err(io::Error::from)?;
        let ((sender, events), (started, start)) =
            (mpsc::sync_channel(QUEUED_EVENTS), mpsc::channel());
        // The main thread waits for all of its own children, so this one is another thread's.
        thread::Builder::new().name("sampler".into()).spawn(move || match spawn(&request) {
            Ok(mut child) => {
                let _ = started.send(Ok((Pid::from_child(&child), child.stdin.take())));
                relay(child, sender);
            }
            Err(error) => _ = started.send(Err(error)),
        })?;
        let (pid, input) = start.recv().map_err(io::Error::other)??;
        let process = Self { streams: Vec::new(), warnings: Vec::new(), events, pid, input };
        let since = Instant::now();
        loop {
            match process.events.recv_timeout(CHECK_PERIOD) {
                Ok(Event::Started { streams, warnings }) => {
                    return Ok(Self { streams, warnings, ..process });
                }
                Ok(Event::Refused(message)) => return Err(Error::Sampling(message)),
                Err(RecvTimeoutError::Timeout) if signals.was_told_to_stop() => {
                    process.kill();
                    return Err(Error::Sampling("told to stop before sampling had begun".into()));
                }
                Err(RecvTimeoutError::Timeout) if since.elapsed() < START_PATIENCE => continue,
                Err(RecvTimeoutError::Timeout) => process.kill(),
                Ok(Event::Samples(..)) | Err(RecvTimeoutError::Disconnected) => {}
            }
            return Ok(Self { warnings: vec![DID_NOT_START.into()], input: None, ..process });
        }
    }

    fn kill(&self) {
        let _ = kill_process(self.pid, Signal::KILL);
    }

    pub fn is_running(&self) -> bool {
        self.input.is_some()
    }

    /// A stream's place in the list and its next samples, if any come within `time`.
    pub fn next(&mut self, time: Duration) -> Option<(usize, Vec<Sample>)> {
        match self.events.recv_timeout(time) {
            Ok(Event::Samples(stream, samples)) => return Some((stream, samples)),
            Err(RecvTimeoutError::Disconnected) => {
                self.warnings.extend(self.input.take().map(|_| DIED.into()))
            }
            _ => {}
        }
        None
    }

    /// Gives the samples that were still to come.
    pub fn stop(&mut self) -> Vec<(usize, Vec<Sample>)> {
        let mut rest: Vec<_> = std::iter::from_fn(|| self.next(Duration::ZERO)).collect();
        self.input = None;
        loop {
            match self.events.recv_timeout(STOP_PATIENCE) {
                Ok(Event::Samples(stream, samples)) => rest.push((stream, samples)),
                Ok(_) => {}
                Err(RecvTimeoutError::Disconnected) => return rest,
                Err(RecvTimeoutError::Timeout) => {
                    self.kill();
                    self.warnings.push(
                        "The sampler did not stop in time, so the last samples may be missing."
                            .into(),
                    );
                    return rest;
                }
            }
        }
    }
}
