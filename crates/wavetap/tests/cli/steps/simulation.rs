//! A host and its GPUs' streams, whose timeline is written as PyTorch's profiler would write it.
//! Times are microseconds. A job can be run with a fault and without, which gives the true gain.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::support::Place;

const CALL: f64 = 4.0;
const BETWEEN_KERNELS: f64 = 1.0;

/// A device, and a stream that no other device has.
pub type Queue = (u64, u64);

#[derive(Default)]
pub struct Job {
    pub thread: u64,
    /// Where work goes, and what `synchronize` waits for.
    pub queue: Queue,
    host: f64,
    /// When each queue is free.
    free: BTreeMap<Queue, f64>,
    calls: u64,
    events: Vec<String>,
    first_call: Option<f64>,
    /// As `--light` would record them: the kind, the device, the queue, the start and the end.
    waits: Vec<Value>,
}

impl Job {
    /// `step` is given its number, from 0.
    pub fn of(steps: usize, mut step: impl FnMut(&mut Self, usize)) -> Self {
        let mut job = Self { thread: 1, queue: (0, 7), host: 1000.0, ..Self::default() };
        (0..steps).for_each(|number| step(&mut job, number));
        job
    }

    /// From the start until both the host and the GPU are done.
    pub fn length(&self) -> f64 {
        self.free.values().copied().fold(self.host, f64::max) - 1000.0
    }

    fn free(&mut self) -> &mut f64 {
        self.free.entry(self.queue).or_default()
    }

    fn event(&mut self, category: &str, name: &str, (start, end): (f64, f64), more: &str) {
        let (pid, tid) = if more.contains("stream") { self.queue } else { (100, self.thread) };
        self.events.push(format!(
            r#"{{"ph":"X","cat":"{category}","name":{},"pid":{pid},"tid":{tid},"ts":{start:.3},"dur":{:.3},"args":{{{more}}}}}"#,
            json!(name),
            end - start
        ));
    }

    /// A call that lasts until `end`.
    fn call_until(&mut self, name: &str, end: f64) {
        let (span, id) = ((self.host, end), format!(r#""correlation":{}"#, self.calls));
        self.event("cuda_runtime", name, span, &id);
        self.first_call.get_or_insert(self.host);
        (self.host, self.calls) = (end + 1.0, self.calls + 1);
    }

    fn enqueue(&mut self, category: &str, name: &str, length: f64, more: &str) {
        let start = (self.host + CALL).max(*self.free() + BETWEEN_KERNELS);
        *self.free() = start + length;
        let (device, stream) = self.queue;
        let place =
            format!(r#""device":{device},"stream":{stream},"correlation":{}{more}"#, self.calls);
        self.event(category, name, (start, start + length), &place);
    }

    pub fn work(&mut self, length: f64) {
        self.host += length;
    }

    pub fn call(&mut self, name: &str, length: f64) {
        self.call_until(name, self.host + length);
    }

    pub fn kernel(&mut self, name: &str, length: f64) {
        self.enqueue("kernel", name, length, "");
        self.call("cudaLaunchKernel", CALL);
    }

    /// `count` different kernels, with `between` of the host's own time before each.
    pub fn kernels(&mut self, count: usize, length: f64, between: f64) {
        for number in 0..count {
            self.work(between);
            self.kernel(&format!("kernel_{number}"), length);
        }
    }

    pub fn graph(&mut self, count: usize, length: f64) {
        (0..count)
            .for_each(|number| self.enqueue("kernel", &format!("kernel_{number}"), length, ""));
        self.call("cudaGraphLaunch", CALL);
    }

    /// `kind` is HtoD or DtoH, and `rate` is in bytes a nanosecond.
    pub fn copy(&mut self, kind: &str, bytes: u64, rate: f64, blocks: bool) {
        let more = format!(r#","bytes":{bytes}"#);
        self.enqueue(
            "gpu_memcpy",
            &format!("Memcpy {kind}"),
            1.0 + bytes as f64 / rate / 1e3,
            &more,
        );
        let end = if blocks { *self.free() + 1.0 } else { self.host + CALL };
        self.call_until("cudaMemcpyAsync", end);
    }

    pub fn synchronize(&mut self) {
        let end = self.host.max(*self.free());
        self.note_wait("host_for_queue", self.queue, end + 2.0);
        self.call_until("cudaStreamSynchronize", end + 2.0);
    }

    pub fn synchronize_device(&mut self) {
        let own = self.free.iter().filter(|((device, _), _)| *device == self.queue.0);
        let end = own.map(|(_, &free)| free).fold(self.host, f64::max);
        self.note_wait("host_for_device", self.queue, end + 2.0);
        self.call_until("cudaDeviceSynchronize", end + 2.0);
    }

    pub fn on(&mut self, queue: Queue) -> &mut Self {
        self.queue = queue;
        self
    }

    /// Has the queue wait for what another has been given so far, as an event does.
    pub fn after(&mut self, other: Queue) -> &mut Self {
        for (kind, queue) in [("event_recorded", other), ("queue_for_event", self.queue)] {
            self.note_wait(kind, queue, self.host);
            self.host += 0.01;
        }
        self.implicitly_after(other)
    }

    /// The same with no call, as between a default stream and a blocking one.
    pub fn implicitly_after(&mut self, other: Queue) -> &mut Self {
        let other = self.free.get(&other).copied().unwrap_or(0.0);
        *self.free() = self.free().max(other);
        self
    }

    fn note_wait(&mut self, kind: &str, (device, queue): Queue, end: f64) {
        self.waits.push(json!([kind, device, queue, self.host, end]));
    }

    /// SQL that gives an export of this job the rows of `waits`.
    pub fn waits_as_sql(&self) -> String {
        let ns = |column| {
            format!("round((value ->> {column} - {}) * 1000) + first_ns", self.first_call.unwrap())
        };
        format!(
            "INSERT INTO waits (process, kind, device, queue, event, start_ns, end_ns) \
             SELECT process, value ->> 0, value ->> 1, value ->> 2, 1, {}, {} \
             FROM json_each('{}'), (SELECT process, min(start_ns) first_ns FROM api_calls);",
            ns(3),
            ns(4),
            json!(self.waits)
        )
    }

    pub fn range(&mut self, name: &str, inside: impl FnOnce(&mut Self)) {
        let start = self.host;
        self.host += 0.5;
        inside(self);
        self.event("user_annotation", name, (start, self.host), "");
        self.host += 0.5;
    }

    pub fn on_thread(&mut self, thread: u64, inside: impl FnOnce(&mut Self)) {
        let own = std::mem::replace(&mut self.thread, thread);
        inside(self);
        self.thread = own;
    }

    pub fn name_thread(&mut self, thread: u64, name: &str) {
        let event = json!({ "ph": "M", "name": "thread_name", "pid": 100, "tid": thread, "args": { "name": name } });
        self.events.push(event.to_string());
    }

    /// `more` is members of the file's object, each followed by a comma.
    pub fn write(&self, place: &Place, file: &str, more: &str) {
        let text =
            format!(r#"{{"schemaVersion":1,{more}"traceEvents":[{}]}}"#, self.events.join(",\n"));
        fs::write(place.path(file), text).unwrap();
    }

    /// Imports it as `name`.
    pub fn save(&self, place: &Place, name: &str) {
        let file = format!("{name}.json");
        self.write(place, &file, "");
        place.wavetap(&["import", &file, "-o", name]).succeeds();
    }

    /// With it imported as `rec`.
    pub fn place(&self) -> Place {
        let place = Place::new();
        self.save(&place, "rec");
        place
    }

    pub fn summary(&self) -> Value {
        self.place().json(&["summary", "rec"])
    }
}
