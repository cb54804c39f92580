//! Some counters of one source, read whenever their owner likes.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::sampler::READ_PERIOD;
use crate::stream::Stream;
use crate::{Counter, Pace, Sample, Source, now_ns};

/// Of a source with its own pace. A read waits for the sample that is under way.
const INTERVAL: Duration = Duration::from_millis(1);
const PATIENCE_NS: i64 = 1_000_000_000;

struct Gathering {
    stream: Stream,
    since_last_read: Option<Sample>,
}

impl Gathering {
    fn gather(&mut self) {
        for sample in self.stream.read() {
            Sample::gather(&mut self.since_last_read, sample, &self.stream.counters);
        }
    }
}

pub struct Meter {
    counters: Vec<Counter>,
    /// Those that were asked for, and that the device turned out not to report.
    pub silent: Vec<Counter>,
    gathering: Arc<Mutex<Gathering>>,
    /// Keeps up with a device that samples itself, until the sender is dropped.
    keeper: Option<(Sender<()>, JoinHandle<()>)>,
}

fn lock(gathering: &Mutex<Gathering>) -> MutexGuard<'_, Gathering> {
    gathering.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Meter {
    pub fn start(source: Arc<dyn Source>, counters: Vec<Counter>) -> Result<Self, String> {
        let (stream, silent) = Stream::start(source, counters, INTERVAL)?;
        let (counters, has_own_pace) = (stream.counters.clone(), stream.pace() == Pace::Own);
        let gathering = Arc::new(Mutex::new(Gathering { stream, since_last_read: None }));
        let keeper = has_own_pace.then(|| {
            let ((sender, stop), gathering) = (mpsc::channel(), gathering.clone());
            let keep_up = move || {
                while stop.recv_timeout(READ_PERIOD) == Err(RecvTimeoutError::Timeout) {
                    lock(&gathering).gather();
                }
            };
            thread::Builder::new()
                .name("wavetap-meter".into())
                .spawn(keep_up)
                .map(|thread| (sender, thread))
        });
        let keeper =
            keeper.transpose().map_err(|error| format!("cannot start a thread: {error}"))?;
        Ok(Self { counters, silent, gathering, keeper })
    }

    pub fn counters(&self) -> &[Counter] {
        &self.counters
    }

    /// All since the last read, or the start, up to this call at least.
    pub fn read(&mut self) -> Sample {
        let (mut gathering, asked_ns) = (lock(&self.gathering), now_ns());
        gathering.gather();
        while gathering.stream.covered_ns() < asked_ns && now_ns() - asked_ns < PATIENCE_NS {
            thread::sleep(INTERVAL / 4);
            gathering.gather();
        }
        let nothing =
            Sample::gap(asked_ns, asked_ns, self.counters.len(), "the device has stopped sampling");
        gathering.since_last_read.take().unwrap_or(nothing)
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.keeper.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
