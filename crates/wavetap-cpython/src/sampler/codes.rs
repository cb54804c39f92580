//! Names the frames of another process, and remembers its code objects for as long as they live.

use std::sync::Arc;

use super::process::{Process, SampleError};
use super::snapshot::Snapshot;
use super::{SampledFrame, Target};
use crate::code::{Code, Instructions};
use crate::deaths::{BUCKETS, bucket};
use crate::frames::RawStack;
use crate::layout::{TYPE_DESTRUCTOR, TYPE_OBJECT_SIZE};
use crate::{LineTable, Map};

/// The cache starts again when its contents take about this many bytes.
const CAPACITY: usize = 8 << 20;

pub struct Codes {
    target: Target,
    known: Map<u64, KnownCode>,
    bytes: usize,
    /// The process's counts of freed code objects, from before the stack that is being named was read.
    deaths: Deaths,
}

struct KnownCode {
    function: Arc<str>,
    file: Arc<str>,
    lines: LineTable,
    instructions: Instructions,
    nearby_deaths: u32,
    bytes: usize,
}

#[derive(Clone)]
struct Deaths([[u8; 4]; BUCKETS]);

impl Deaths {
    fn near(&self, code: u64) -> u32 {
        u32::from_ne_bytes(self.0[bucket(code)])
    }
}

impl Codes {
    pub fn new(target: Target) -> Self {
        Self { target, known: Map::default(), bytes: 0, deaths: Deaths([[0; 4]; BUCKETS]) }
    }

    /// Reads the counts. It fails if the process no longer has the interpreter, or no longer counts.
    pub fn refresh(&mut self, process: &Process) -> Option<()> {
        let Target { code_type, death_counts, destructor, version, .. } = self.target;
        let (mut size, mut current_destructor) = ([0; 8], [0; 8]);
        process.read_all([
            (death_counts, self.deaths.0.as_flattened_mut()),
            (code_type + TYPE_OBJECT_SIZE, &mut size),
            (code_type + TYPE_DESTRUCTOR, &mut current_destructor),
        ])?;
        (u64::from_ne_bytes(size) == version.layout().code.size).then_some(())?;
        let is_counting = u64::from_ne_bytes(current_destructor) == destructor;
        if !is_counting {
            process.fail(SampleError::Displaced);
        }
        if !is_counting || self.bytes >= CAPACITY {
            self.known.clear();
            self.bytes = 0;
        }
        is_counting.then_some(())
    }

    /// Gives `None` if one of the stack's code objects may have been freed since the stack was read.
    pub fn name(
        &mut self,
        process: &Process,
        stack: &RawStack,
        is_still_running: impl FnOnce() -> bool,
    ) -> Option<(Vec<SampledFrame>, Option<u16>)> {
        let mut fresh = Map::default();
        let named = stack.resolve(|frame| {
            let address = frame.code();
            let nearby_deaths = self.deaths.near(address);
            let code = match self.known.get(&address) {
                Some(known) if known.nearby_deaths == nearby_deaths => known,
                _ if fresh.contains_key(&address) => &fresh[&address],
                _ => fresh.entry(address).or_insert(self.read(process, address)?),
            };
            Some(code.instructions.offset(frame)?.map(|offset| SampledFrame {
                function: code.function.clone(),
                file: code.file.clone(),
                line: code.lines.line(offset),
            }))
        })?;
        // An object that was half built or half freed must not be remembered.
        if !fresh.is_empty() && !is_still_running() {
            return None;
        }
        let before = self.deaths.clone();
        self.refresh(process)?;
        let mut addresses = stack.frames.iter().map(|frame| frame.code());
        if addresses.any(|address| before.near(address) != self.deaths.near(address)) {
            return None;
        }
        for (address, code) in fresh {
            self.bytes += code.bytes;
            self.bytes -= self.known.insert(address, code).map_or(0, |replaced| replaced.bytes);
        }
        Some(named)
    }

    fn read(&self, process: &Process, address: u64) -> Option<KnownCode> {
        let Target { version, code_type, .. } = self.target;
        let mut snapshot = Snapshot::default();
        let memory = &mut snapshot.retake(process);
        let (code, instructions) = Code::read(memory, version.layout(), code_type, address)?;
        Some(KnownCode {
            bytes: code.weight(),
            lines: LineTable::decode(version, &code.line_table, code.first_line),
            function: code.name.into(),
            file: code.file.into(),
            instructions,
            nearby_deaths: self.deaths.near(address),
        })
    }
}
