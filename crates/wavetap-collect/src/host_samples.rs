//! Samples the Python stacks of the recorded processes from outside, on a thread of its own.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use wavetap_cpython::{Sample, SampleError, Sampler, Target};
use wavetap_wire::Clock;

const PERIOD: Duration = Duration::from_millis(10);
/// With many processes or threads the period grows, so that sampling takes at most this part of a core.
const MOST_LOAD: f64 = 0.05;
/// Samples that wait for an encoder that has fallen behind. Later ones are not taken.
const MOST_WAITING: usize = 4096;

/// Of a process.
pub enum Outcome {
    /// With its stamp.
    Taken(u64, Sample),
    /// Whole sentences.
    Stopped(String),
}

/// A process and, unless it has ended, how to sample it.
type Request = (i64, Option<(u32, Target)>);

type Report = (i64, Outcome);

pub struct HostSampler {
    clock: Clock,
    /// Once there is a process to sample.
    thread: Option<(Sender<Request>, Receiver<Report>)>,
}

impl HostSampler {
    pub fn new(clock: Clock) -> Self {
        Self { clock, thread: None }
    }

    pub fn add(&mut self, process: i64, pid: u32, target: Target) {
        let clock = self.clock;
        let (requests, _) = self.thread.get_or_insert_with(|| {
            let ((requests, inbox), (outbox, outcomes)) =
                (mpsc::channel(), mpsc::sync_channel(MOST_WAITING));
            let own = outbox.clone();
            if let Err(error) = thread::Builder::new()
                .name("host-samples".into())
                .spawn(move || run(clock, &inbox, &own))
            {
                let _ = outbox.send((process, stopped(&SampleError::Other(error))));
            }
            (requests, outcomes)
        });
        let _ = requests.send((process, Some((pid, target))));
    }

    pub fn remove(&self, process: i64) {
        self.thread.iter().for_each(|(requests, _)| _ = requests.send((process, None)));
    }

    pub fn next(&self) -> Option<Report> {
        self.thread.as_ref()?.1.try_recv().ok()
    }
}

fn stopped(error: &SampleError) -> Outcome {
    let remedy = match error {
        SampleError::Forbidden => {
            " To allow that, set kernel.yama.ptrace_scope to 0 or 1, or give the container the capability SYS_PTRACE."
        }
        _ => "",
    };
    Outcome::Stopped(format!(
        "Python's threads were not sampled, because {error}, so idle time names no line.{remedy}"
    ))
}

fn run(clock: Clock, inbox: &Receiver<Request>, outbox: &SyncSender<Report>) {
    let (mut samplers, dice) = (BTreeMap::new(), foldhash::quality::RandomState::default());
    let mut due = Instant::now();
    loop {
        match inbox.recv_timeout(due.saturating_duration_since(Instant::now())) {
            Ok((process, Some((pid, target)))) => {
                _ = samplers.insert(process, Sampler::new(pid, target))
            }
            Ok((process, None)) => _ = samplers.remove(&process),
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                let began = Instant::now();
                samplers.retain(|&process, sampler| {
                    let (stamp, sample) = (clock.now(), sampler.sample());
                    let goes_on = sample.is_ok();
                    let outcome = match sample {
                        Ok(sample) => Outcome::Taken(stamp, sample),
                        Err(SampleError::Gone) => return false,
                        Err(error) => stopped(&error),
                    };
                    let _ = outbox.try_send((process, outcome));
                    goes_on
                });
                // An even period could keep in step with the program's own.
                let jitter = 0.5 + (dice.hash_one(clock.now()) % 1024) as f64 / 1024.0;
                due = began + PERIOD.max(began.elapsed().div_f64(MOST_LOAD)).mul_f64(jitter);
            }
        }
    }
}
