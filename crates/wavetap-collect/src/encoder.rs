//! Turns sweeps into rows, and keeps the recording on disk up to date.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use wavetap_analysis::Summary;
use wavetap_analysis::sampled::Sampled;
use wavetap_store::schema::{BatchBuilder, Table, devices, losses, notes, processes, threads};
use wavetap_store::{RecordBatch, RecordingWriter, Run};
use wavetap_wire::record::Severity;
use wavetap_wire::{OnFull, Settings};

use crate::backlog::Receiver;
use crate::decode::{Decoder, DeviceList, Pass, ProcessFacts, Shared};
use crate::drain::Sweep;
use crate::host_clock::HostClock;
use crate::output::Output;
use crate::sampling::{SampleRows, SamplerProcess};
use crate::supervise::Ended;

/// With the agents' own delay, this keeps what a kill of wavetap loses under two seconds.
const COMMIT_PERIOD: Duration = Duration::from_secs(1);

const NEVER_ATTACHED: &str = "No process used CUDA, HIP, OpenCL, NVTX or ROCTx, or the agent never attached. If the \
    program did use them, likely causes are: it cleared its environment (sudo, env -i, a container or \
    ssh started by it); it is setuid, 32-bit or statically linked; or its OpenCL loader has no layer \
    support, as the CUDA toolkit's has not. `wavetap doctor` checks this machine.";

pub struct Encoder {
    writer: RecordingWriter,
    run: Run,
    shared: Shared,
    /// Every process so far, in order of arrival.
    processes: Vec<ProcessFacts>,
    pub warnings: Vec<String>,
    full_buffer_reason: String,
    last_commit: Instant,
    /// The small tables as they were last written.
    written: BTreeMap<&'static str, RecordBatch>,
}

fn full_buffer_reason(settings: &Settings) -> String {
    let larger = (settings.buffer_bytes * 4).div_ceil(1 << 20).max(32);
    match settings.on_full {
        OnFull::Drop => {
            format!("the buffer was full: use --buffer-size {larger}M or --on-full wait")
        }
        OnFull::Wait => {
            "recorded from a signal handler, or by more threads than have buffers".into()
        }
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
            last_commit: Instant::now(),
            written,
        }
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

    pub fn commit_if_due(&mut self) {
        if self.last_commit.elapsed() >= COMMIT_PERIOD || self.shared.output.wants_commit() {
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
        for (sweep, words) in sweeps {
            let words = words.unwrap_or_else(|error| {
                self.warnings
                    .push(format!("Records spilled to disk could not be read back: {error}."));
                Vec::new()
            });
            self.decode(sweep, &words, &mut decoders);
            if let Some(sampler) = &mut sampler {
                while let Some((stream, samples)) = sampler.next(Duration::ZERO) {
                    sample_rows.add(stream, &samples, &mut self.shared);
                }
                self.warnings.append(&mut sampler.warnings);
            }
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

    /// `decoders` are for the processes that have not ended.
    fn decode(&mut self, sweep: Sweep, mut words: &[u32], decoders: &mut BTreeMap<usize, Decoder>) {
        self.shared.clock.observe(sweep.reading);
        self.shared.now_ns = self.shared.clock.ns(sweep.reading.ticks);
        self.warnings.extend(sweep.warnings);
        for update in sweep.updates {
            if let Some((hello, local_pid)) = update.arrived {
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
            if let Some((end, decoder)) =
                update.end.and_then(|end| Some((end, decoders.remove(&update.process)?)))
            {
                decoder.finish(end, facts, &mut self.shared);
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
    }

    /// The run's own file goes last, so that it never claims rows that are not there.
    pub fn commit(&mut self) {
        self.shared.output.commit();
        self.write_small_tables();
    }

    fn write_small_tables(&mut self) {
        let small_tables = self.small_tables();
        let output = &mut self.shared.output;
        for device in self.shared.devices.unwritten() {
            device.written = output.succeeded(self.writer.replace_device(device.id, &device.row));
        }
        let mut all_written = true;
        for (table, rows) in small_tables {
            if self.written.get(table.name).map_or(rows.num_rows() > 0, |written| *written != rows)
            {
                if output.succeeded(self.writer.replace_table(table, &rows)) {
                    self.written.insert(table.name, rows);
                } else {
                    all_written = false;
                }
            }
        }
        // A run that cannot record its losses must go on looking cut short.
        if all_written {
            let small = self.written.iter().map(|(name, rows)| (*name, rows.num_rows() as u64));
            self.run.rows = output
                .committed_rows()
                .chain(small)
                .map(|(name, rows)| (name.into(), rows))
                .collect();
            output.succeeded(self.writer.replace_run(&self.run));
        }
    }

    fn small_tables(&self) -> [(&'static Table, RecordBatch); 4] {
        let (mut processes, mut threads) =
            (processes::Builder::default(), threads::Builder::default());
        let (mut losses, mut notes) = (losses::Builder::default(), notes::Builder::default());
        for facts in &self.processes {
            processes.push(facts.row(&self.run.host));
            facts.thread_rows().for_each(|row| threads.push(row));
            facts.loss_rows(&self.full_buffer_reason).for_each(|row| losses.push(row));
            facts.note_rows().for_each(|row| notes.push(row));
        }
        for (&(process, kind), &count) in &self.shared.output.unwritten {
            losses.push(losses::Row {
                process,
                kind,
                count: Some(count as i64),
                reason: "they could not be written to disk",
            });
        }
        for text in self.warnings.iter().chain(&self.shared.output.first_failure) {
            notes.push(notes::Row { process: None, severity: Severity::Warning.word(), text });
        }
        [&mut processes as &mut dyn BatchBuilder, &mut threads, &mut losses, &mut notes]
            .map(|rows| (rows.table(), rows.finish()))
    }

    /// The id and rank of each of this run's processes.
    pub fn processes(&self) -> BTreeMap<i64, Option<i64>> {
        self.processes
            .iter()
            .map(|facts| facts.row(""))
            .map(|row| (row.process, row.rank))
            .collect()
    }

    /// For rows that come after the command has ended.
    pub fn output(&mut self) -> &mut Output {
        &mut self.shared.output
    }

    pub fn note_end(&mut self, Ended { status, at_ns, warning }: Ended) {
        self.warnings.extend(warning);
        self.warnings.extend(self.processes.is_empty().then(|| NEVER_ATTACHED.into()));
        (self.run.end_ns, self.run.exit_code, self.run.signal) =
            (at_ns, status.code(), status.signal());
    }

    /// For a run with no command.
    pub fn end_at_last_sample(&mut self) {
        self.run.end_ns = self.shared.now_ns;
    }

    /// Samples can only be set against the work once both have all come, so this reads them back.
    pub fn sampled(&mut self) -> Sampled {
        self.commit();
        self.writer.reopen().and_then(|recording| Sampled::of(&recording)).unwrap_or_else(|error| {
            self.warnings.push(format!("The samples could not be summed up: {error}."));
            Sampled::default()
        })
    }

    pub fn close(mut self) -> Summary {
        self.run.finished = true;
        self.shared.output.commit();
        self.writer.release_reserve();
        self.write_small_tables();

        for (table, rows) in self.small_tables() {
            self.shared.output.totals.add(table, &rows);
        }
        for device in self.shared.devices.all() {
            self.shared.output.totals.add(&devices::TABLE, &device.row);
        }
        Summary::new(self.shared.output.totals, &[&self.run])
    }
}
