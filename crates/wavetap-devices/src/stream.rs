//! A source's samples, made to cover time without a break: what was missed becomes a gap.

use std::sync::Arc;
use std::time::Duration;

use crate::{Counter, Pace, Sample, Session, Source, now_ns};

const MISSED: &str = "the sampler fell behind. Sample less often, or fewer counters";
const RETRY_AFTER_NS: i64 = 1_000_000_000;

pub struct Stream {
    source: Arc<dyn Source>,
    asked: Vec<Counter>,
    /// The places among those of the ones that are left out of `counters`.
    silent: Vec<usize>,
    pub counters: Vec<Counter>,
    interval: Duration,
    /// Or else why there is none, and when to try again.
    session: Result<Box<dyn Session>, (String, i64)>,
    /// `None` until the first sample of a source that times its own.
    covered_ns: Option<i64>,
    started_ns: i64,
}

impl Stream {
    /// Also gives the counters that were dropped, since the device does not report them.
    pub fn start(
        source: Arc<dyn Source>,
        asked: Vec<Counter>,
        interval: Duration,
    ) -> Result<(Self, Vec<Counter>), String> {
        let session = source.start(&asked, interval)?;
        let (silent, mut counters) = (session.silent(), asked.clone());
        let dropped = silent.iter().rev().map(|&at| counters.remove(at)).collect();
        if counters.is_empty() {
            return Err("the device reports none of these counters".into());
        }
        let (session, started_ns) = (Ok(session), now_ns());
        Ok((
            Self {
                source,
                asked,
                silent,
                counters,
                interval,
                session,
                covered_ns: None,
                started_ns,
            },
            dropped,
        ))
    }

    pub fn pace(&self) -> Pace {
        self.source.pace()
    }

    pub fn covered_ns(&self) -> i64 {
        self.covered_ns.unwrap_or(self.started_ns)
    }

    pub fn read(&mut self) -> Vec<Sample> {
        let mut samples = self.read_all();
        for sample in &mut samples {
            self.silent.iter().rev().for_each(|&at| _ = sample.values.remove(at));
        }
        samples
    }

    fn read_all(&mut self) -> Vec<Sample> {
        let read = match &mut self.session {
            Ok(session) => session.read(),
            Err(_) => return self.recover(),
        };
        let samples = match read {
            Ok(samples) => samples,
            Err(reason) => {
                // The old session must let go of the device before a new one can have it.
                self.session = Err((reason, 0));
                return self.recover();
            }
        };
        let mut whole = Vec::with_capacity(samples.len());
        for sample in samples {
            let covered_ns = self.covered_ns.replace(sample.end_ns).unwrap_or(sample.start_ns);
            if sample.start_ns - covered_ns > sample.length_ns() / 2 {
                whole.push(Sample::gap(covered_ns, sample.start_ns, self.asked.len(), MISSED));
                whole.push(sample);
            } else {
                whole.push(Sample { start_ns: covered_ns, ..sample });
            }
        }
        whole
    }

    /// Tries a new session if it is time to, and gives the gap up to now, or up to that session's start.
    fn recover(&mut self) -> Vec<Sample> {
        let Err((reason, retry_ns)) = &self.session else { return Vec::new() };
        let (reason, mut samples) = (reason.clone(), Vec::new());
        if now_ns() >= *retry_ns {
            let session = self.source.start(&self.asked, self.interval);
            self.session = session.map_err(|reason| (reason, now_ns() + RETRY_AFTER_NS));
            samples.extend(self.session.iter_mut().flat_map(|session| session.read()).flatten());
        }
        let end_ns = samples.first().map_or_else(now_ns, |sample| sample.start_ns);
        samples.insert(0, Sample::gap(self.covered_ns(), end_ns, self.asked.len(), &reason));
        self.covered_ns = samples.last().map(|sample| sample.end_ns);
        samples
    }
}
