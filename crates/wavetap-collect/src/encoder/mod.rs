//! Turns sweeps into rows, and keeps the recording on disk up to date.

mod remarks;
mod small_tables;
mod snapshots;

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use wavetap_store::schema::{TableId, devices};
use wavetap_store::{RecordBatch, RecordingWriter, Run};
use wavetap_summary::Summary;
use wavetap_summary::sampled::Sampled;
use wavetap_wire::record::Severity;
use wavetap_wire::{Clock, OnFull, Settings};

use self::remarks::lost_processes;
use crate::backlog::Receiver;
use crate::capture::{Alarm, Capture, Errand, Retention, Watch};
use crate::decode::{Decoder, DeviceList, Pass, ProcessFacts, RangeWatch, Shared};
use crate::drain::Sweep;
use crate::host_clock::HostClock;
use crate::host_samples::{HostSampler, Outcome};
use crate::output::Output;
use crate::sampling::{SampleRows, SamplerProcess};
use crate::supervise::Ended;

/// With the agents' own delay, this keeps what a kill of wavetap loses under two seconds.
const COMMIT_PERIOD: Duration = Duration::from_secs(1);

/// As a run goes on, work that is merely young is not called unfinished.
const YOUNG_NS: i64 = 1_000_000_000;

const NEVER_ATTACHED: &str = "No process used CUDA, HIP, OpenCL, NVTX or ROCTx, or the agent never attached. If the \
    program did use them, likely causes are: it cleared its environment (sudo, env -i, a container or \
    ssh started by it); a script launched it on other hosts (put `wavetap record` after srun or mpirun); \
    or it is setuid, 32-bit or statically linked. `wavetap doctor` checks this machine.";

/// For the processes that have not ended, by their place in the order of arrival.
type Decoders = BTreeMap<usize, Decoder>;

pub struct Encoder {
    writer: RecordingWriter,
    run: Run,
    shared: Shared,
    /// Every process so far, in order of arrival.
    processes: Vec<ProcessFacts>,
    pub warnings: Vec<String>,
    full_buffer_reason: String,
    /// How many, if that is known, and why.
    lost_processes: Vec<(Option<i64>, String)>,
    last_commit: Instant,
    /// The small tables as they were last written.
    written: BTreeMap<TableId, RecordBatch>,
    capture: Capture,
    retention: Option<Retention>,
    watch: Watch,
}

fn full_buffer_reason(settings: &Settings) -> String {
    let larger = (settings.buffer_bytes * 4).div_ceil(1 << 20).max(32);
    match settings.on_full {
        OnFull::Drop => {
            format!("the buffer was full: use --buffer-size {larger}M or --on-full wait")
        }
        OnFull::Wait => "they were made by a signal handler that had interrupted wavetap".into(),
    }
}

impl Encoder {
    pub fn new(
        writer: RecordingWriter,
        mut run: Run,
        clock: HostClock,
        settings: Option<&Settings>,
        pass: Pass,
        warnings: Vec<String>,
    ) -> Self {
        let devices = DeviceList::new(run.host.clone(), writer.manifest().job.is_some());
        let shared = Shared {
            clock,
            output: Output::new(&writer),
            devices,
            pass,
            memory: settings.and_then(|settings| settings.memory.clone()),
            any_chosen: false,
            range_watch: RangeWatch::default(),
            outlives_faults: false,
            is_light: run.light,
            host_sampler: HostSampler::new(
                settings.map_or(Clock::Monotonic, |settings| settings.clock),
            ),
            now_ns: run.start_ns,
        };
        run.end_ns = run.start_ns;
        let (processes, written) = Default::default();
        Self {
            writer,
            run,
            shared,
            processes,
            warnings,
            full_buffer_reason: settings.map(full_buffer_reason).unwrap_or_default(),
            lost_processes: Vec::new(),
            last_commit: Instant::now(),
            written,
            capture: Capture::default(),
            retention: None,
            watch: Watch::default(),
        }
    }

    /// `errands` go to the run's director.
    pub fn capturing(mut self, capture: Capture, errands: Sender<Errand>) -> Self {
        self.shared.range_watch = RangeWatch::new(&capture.range_limits, capture.starts_paused);
        self.shared.outlives_faults = capture.triggers.outlives_faults;
        let (retention, watch) = (capture.keep.map(Retention::new), Watch::new(&capture, errands));
        Self { capture, retention, watch, ..self }
    }

    pub fn any_chosen(&self) -> bool {
        self.shared.any_chosen
    }

    pub fn shared(&mut self) -> &mut Shared {
        &mut self.shared
    }

    pub fn begin(&mut self) {
        self.shared.output.succeeded(self.writer.prepare());
        self.commit();
    }

    fn is_commit_due(&self) -> bool {
        let output = &self.shared.output;
        self.last_commit.elapsed() >= COMMIT_PERIOD
            || output.wants_commit()
            || self.retention.as_ref().is_some_and(|retention| retention.wants_commit(output))
    }

    pub fn commit_if_due(&mut self) {
        if self.is_commit_due() {
            self.last_commit = Instant::now();
            self.run.end_ns = self.shared.now_ns;
            self.commit();
            self.shared.output.compact();
        }
    }

    /// Returns when the drain has finished, and stops the sampler.
    pub fn run(mut self, sweeps: Receiver, mut sampler: Option<SamplerProcess>) -> Self {
        let streams = sampler.as_ref().map_or(&[][..], |sampler| &sampler.streams);
        let sample_rows = SampleRows::new(streams, self.run.start_ns, &mut self.shared);
        self.begin();
        let mut decoders = BTreeMap::new();
        for (mut sweep, words) in sweeps {
            let words = words.unwrap_or_else(|error| {
                self.warnings
                    .push(format!("Records spilled to disk could not be read back: {error}."));
                Vec::new()
            });
            let snapshots = std::mem::take(&mut sweep.snapshots);
            self.decode(sweep, &words, &mut decoders);
            if let Some(sampler) = &mut sampler {
                while let Some((stream, samples)) = sampler.next(Duration::ZERO) {
                    sample_rows.add(stream, &samples, &mut self.shared);
                }
                self.warnings.append(&mut sampler.warnings);
            }
            snapshots.into_iter().for_each(|snapshot| self.take(snapshot, &mut decoders));
            if self.is_commit_due() {
                self.list_unfinished(self.shared.now_ns - YOUNG_NS, &mut decoders);
                self.look_for_trouble(&mut decoders);
            }
            self.watch.ask_if_due(self.shared.now_ns);
            self.commit_if_due();
        }
        if let Some(mut sampler) = sampler {
            for (stream, samples) in sampler.stop() {
                sample_rows.add(stream, &samples, &mut self.shared);
            }
            self.warnings.extend(sampler.warnings);
        }
        self
    }

    fn list_unfinished(&mut self, unheard_before_ns: i64, decoders: &mut Decoders) {
        for (&process, decoder) in decoders {
            decoder.list_unfinished(unheard_before_ns, &mut self.processes[process]);
        }
    }

    fn add_host_samples(&mut self, decoders: &mut Decoders) {
        while let Some((id, outcome)) = self.shared.host_sampler.next() {
            let process = (id - self.writer.first_process_id()) as usize;
            match (outcome, decoders.get_mut(&process)) {
                (Outcome::Taken(stamp, sample), Some(decoder)) => {
                    let time_ns = self.shared.clock.ns(stamp);
                    decoder.add_host_sample(
                        time_ns,
                        sample,
                        &self.processes[process],
                        &mut self.shared.output,
                    );
                }
                (Outcome::Stopped(why), _) => self.processes[process].note(Severity::Warning, &why),
                (Outcome::Taken(..), None) => {}
            }
        }
    }

    fn decode(&mut self, sweep: Sweep, mut words: &[u32], decoders: &mut Decoders) {
        self.shared.clock.observe(sweep.reading);
        self.shared.now_ns = self.shared.clock.ns(sweep.reading.ticks);
        self.add_host_samples(decoders);
        let mut ended = Vec::new();
        for update in sweep.updates {
            if let Some((hello, local_pid)) = update.arrived {
                let told = u32::try_from(hello.world_size).ok().filter(|&ranks| ranks > 0);
                let told = told.filter(|_| told != self.run.world_size);
                self.run.inner_world_size = self.run.inner_world_size.max(told);
                let id = self.writer.first_process_id() + update.process as i64;
                self.processes.push(ProcessFacts::new(
                    id,
                    hello,
                    local_pid,
                    self.shared.clock.ns(hello.stamp),
                ));
                decoders.insert(update.process, Decoder::new(id));
            }
            let length =
                update.spans.iter().map(|(_, length)| length).sum::<usize>() + update.definitions;
            let (facts, own_words) =
                (&mut self.processes[update.process], words.split_off(..length));
            if let Some(decoder) = decoders.get_mut(&update.process) {
                decoder.read(&update, own_words, facts, &mut self.shared);
            }
            if let Some((end, mut decoder)) =
                update.end.and_then(|end| Some((end, decoders.remove(&update.process)?)))
            {
                if let Some(overrun) = decoder.take_overrun(self.shared.now_ns) {
                    self.watch.raise(Alarm::Overrun, format!("in {}, {overrun}", facts.title()));
                }
                decoder.finish(end, facts, &mut self.shared);
                ended.push(update.process);
            }
        }
        for (&process, decoder) in &mut *decoders {
            decoder.end_sweep(&mut self.processes[process], &mut self.shared);
        }
        for (pid, status) in sweep.exits {
            if let Some(facts) =
                self.processes.iter_mut().rev().find(|facts| facts.local_pid == pid)
            {
                facts.reaped.get_or_insert(status);
            }
        }
        // Only a flight recorder would go on to discard what led to a crash.
        for facts in ended
            .into_iter()
            .filter(|_| self.retention.is_some())
            .map(|process| &self.processes[process])
        {
            if let Some(how) = facts.crash() {
                self.watch.raise(Alarm::Crash, format!("{} {how}", facts.title()));
            }
        }
    }

    /// The run's own file goes last, so that it never claims rows that are not there.
    pub fn commit(&mut self) {
        self.commit_rows();
        self.write_small_tables();
    }

    fn commit_rows(&mut self) {
        self.shared.output.commit();
        if let Some(retention) = &mut self.retention {
            retention.apply(&mut self.shared.output, self.shared.now_ns);
            self.run.discarded_rows = Some(retention.discarded_rows());
            if let Some(until_ns) = retention.discarded_until() {
                self.processes.iter_mut().for_each(|facts| facts.discard_until(until_ns));
            }
        }
    }

    /// The id and rank of each of this run's processes.
    pub fn processes(&self) -> BTreeMap<i64, Option<i64>> {
        self.processes
            .iter()
            .map(|facts| facts.row(""))
            .map(|row| (row.process, row.rank))
            .collect()
    }

    /// Where the recording is now, which is elsewhere if it was moved during the run.
    pub fn root(&self) -> wavetap_store::Result<PathBuf> {
        self.writer.root()
    }

    /// For rows that come after the command has ended.
    pub fn output(&mut self) -> &mut Output {
        &mut self.shared.output
    }

    pub fn note_end(&mut self, Ended { status, at_ns, unrecorded, doubts }: Ended) {
        self.lost_processes = lost_processes(unrecorded, doubts);
        self.warnings.extend(self.unfired_triggers());
        self.run.control = None;
        self.warnings.extend(
            (self.processes.is_empty() && self.lost_processes.is_empty())
                .then(|| NEVER_ATTACHED.into()),
        );
        (self.run.end_ns, self.run.exit_code, self.run.signal) =
            (at_ns, status.code(), status.signal());
        Alarm::ALL.into_iter().for_each(|alarm| self.take_for(alarm, &mut Decoders::new()));
    }

    /// For a run with no command.
    pub fn end_at_last_sample(&mut self) {
        self.run.end_ns = self.shared.now_ns;
    }

    /// Samples can only be set against the work once both have all come, so this reads them back.
    pub fn sampled(&mut self) -> Sampled {
        self.commit();
        self.writer.reopen().and_then(|recording| Sampled::of(&recording)).unwrap_or_else(|error| {
            self.warnings.push(format!("The device counters could not be summarised: {error}."));
            Sampled::default()
        })
    }

    pub fn close(mut self) -> Summary {
        self.run.finished = true;
        self.commit_rows();
        self.writer.release_reserve();
        self.write_small_tables();
        // The running totals cannot forget rows, know of a pause before the rows around it, weigh names, or make estimates.
        let was_paused =
            self.written.get(&TableId::Pauses).is_some_and(|pauses| pauses.num_rows() > 0);
        let written = self.writer.reopen().ok();
        if (was_paused || self.run.light || self.shared.output.totals.has_overflowed())
            && let Some(Ok(summary)) = written.as_ref().map(Summary::of_own_run)
            && summary.runs_cut_short == 0
        {
            return summary;
        }

        for (table, rows) in self.small_tables() {
            self.shared.output.totals.add(table, &rows);
        }
        for device in self.shared.devices.all() {
            self.shared.output.totals.add(&devices::TABLE, &device.row);
        }
        Summary::new(self.shared.output.totals, &self.run, written.as_ref())
    }
}
