//! Reads another process's Python stacks while it runs.

mod agreement;
mod codes;
mod process;
mod snapshot;

use std::sync::Arc;

use agreement::Readings;
use codes::Codes;
use process::Process;
pub use process::SampleError;
use serde::{Deserialize, Serialize};
use snapshot::Snapshot;

use crate::frames::{self, RawStack};
use crate::layout::Layout;
use crate::memory::Memory;
use crate::{Map, Version};

/// This ends a loop in a torn read of the lists of interpreters and threads.
const LONGEST_LIST: usize = 1 << 14;

/// Where a process keeps its interpreter. It comes from [`Interpreter::target`](crate::Interpreter::target).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub version: Version,
    pub(crate) runtime: u64,
    pub(crate) code_type: u64,
    pub(crate) death_counts: u64,
    /// The code type has this destructor for as long as deaths are counted.
    pub(crate) destructor: u64,
    pub(crate) tid_in_pthread: Option<u16>,
}

#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// The threads that have Python frames.
    pub threads: Vec<ThreadSample>,
    /// How many threads were left out because they changed as they were read.
    pub torn: u32,
}

#[derive(Clone, Debug)]
pub struct ThreadSample {
    /// As the process itself sees it. It is unknown only on Python 3.10 with an unusual C library.
    pub tid: Option<u32>,
    /// Innermost first.
    pub frames: Vec<SampledFrame>,
    /// If the stack was too deep to keep whole, frames are missing after this many.
    pub gap_after: Option<u16>,
    /// The thread was in calls too brief to read, below the innermost of `frames`.
    pub lacks_inner_frames: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SampledFrame {
    pub function: Arc<str>,
    pub file: Arc<str>,
    pub line: Option<u32>,
}

pub struct Sampler {
    process: Process,
    target: Target,
    codes: Codes,
    lists: Snapshot,
    /// What is remembered of each thread's last sample, by the address of the thread's state.
    stacks: Map<u64, (Snapshot, Readings)>,
}

/// A thread's state, and what identifies the thread in case the state's address is reused.
#[derive(Clone, Copy)]
struct Thread {
    state: u64,
    pthread: u64,
}

/// A thread changed as it was read.
struct Torn;

impl Sampler {
    pub fn new(pid: u32, target: Target) -> Self {
        Self {
            process: Process::new(pid),
            target,
            codes: Codes::new(target),
            lists: Snapshot::default(),
            stacks: Map::default(),
        }
    }

    /// A sample is empty while Python is not initialised.
    pub fn sample(&mut self) -> Result<Sample, SampleError> {
        let mut sample = Sample::default();
        if self.codes.refresh(&self.process).is_none() {
            // The interpreter's statics are no longer there, so the process has run another program.
            return Err(self.process.take_error().unwrap_or(SampleError::Gone));
        }
        let mut threads = Vec::new();
        if self.list_threads(&mut threads).is_none() {
            sample.torn += 1;
        }
        threads.sort_unstable_by_key(|thread| thread.state);
        threads.dedup_by_key(|thread| thread.state);
        self.stacks.retain(|state, _| threads.binary_search_by_key(state, |it| it.state).is_ok());
        for thread in threads {
            match self.sample_thread(thread) {
                Ok(thread) => sample.threads.extend(thread),
                Err(Torn) => sample.torn += 1,
            }
        }
        self.process.take_error().map_or(Ok(sample), Err)
    }

    fn list_threads(&mut self, threads: &mut Vec<Thread>) -> Option<()> {
        let layout = self.target.version.layout();
        let mut memory = self.lists.retake(&self.process);
        let mut steps = 0..LONGEST_LIST;
        let mut interpreter = memory.word(self.target.runtime, layout.runtime.first_interpreter)?;
        while interpreter != 0 {
            let mut state = memory.word(interpreter, layout.runtime.first_thread)?;
            while state != 0 {
                (memory.word(state, layout.thread.interpreter)? == interpreter).then_some(())?;
                threads.push(Thread { state, pthread: memory.word(state, layout.thread.pthread)? });
                state = memory.word(state, layout.thread.next)?;
                steps.next()?;
            }
            interpreter = memory.word(interpreter, layout.runtime.next_interpreter)?;
            steps.next()?;
        }
        Some(())
    }

    fn sample_thread(&mut self, thread: Thread) -> Result<Option<ThreadSample>, Torn> {
        let Self { process, target, codes, stacks, .. } = self;
        let (snapshot, readings) = stacks.entry(thread.state).or_default();
        let mut tid = None;
        let mut read = |stack: &mut RawStack| {
            let memory = &mut snapshot.retake(process);
            read_stack(memory, target.version.layout(), thread, stack)?;
            if !stack.frames.is_empty() {
                let now = read_tid(memory, target, thread)?;
                (*tid.get_or_insert(now) == now).then_some(())?;
            }
            Some(())
        };
        let (stack, lacks_inner_frames) = readings.agree(&mut read).ok_or(Torn)?;
        if stack.frames.is_empty() {
            return Ok(None);
        }
        let is_still_running = || {
            let mut later = RawStack::default();
            read(&mut later).is_some() && agreement::runs_same_code(stack, &later)
        };
        let (frames, gap_after) = codes.name(process, stack, is_still_running).ok_or(Torn)?;
        let tid = tid.flatten();
        Ok((!frames.is_empty()).then_some(ThreadSample {
            tid,
            frames,
            gap_after,
            lacks_inner_frames,
        }))
    }
}

fn read_stack(
    memory: &mut impl Memory,
    layout: &Layout,
    thread: Thread,
    stack: &mut RawStack,
) -> Option<()> {
    (memory.word(thread.state, layout.thread.pthread)? == thread.pthread).then_some(())?;
    let holder = frames::holder(memory, &layout.thread, thread.state)?;
    let frame = memory.word(holder, layout.thread.innermost_frame)?;
    stack.walk(memory, &layout.frame, frame)
}

/// The C library's copy is preferred, since some releases of Python leave their own unchanged by a fork.
fn read_tid(memory: &mut impl Memory, target: &Target, thread: Thread) -> Option<Option<u32>> {
    let tid = match (target.tid_in_pthread, target.version.layout().thread.tid) {
        (Some(offset), _) => memory.int(thread.pthread, offset.into())?,
        (None, Some(offset)) => memory.int(thread.state, offset)?,
        (None, None) => return Some(None),
    };
    (tid > 0).then_some(Some(tid as u32))
}
