//! What a workgroup's waves share, and what is told of them as they run.

use std::collections::BTreeSet;

use wavetap_vocabulary::{AccessKind, Instruction, Space};

use crate::memory::{Bytes, Memory};
use crate::vector::Lanes;
use crate::wave::{LANES, State, Wave};

/// One execution of a memory instruction by one wave.
pub struct Request<'a> {
    /// Where the instruction is.
    pub address: u64,
    pub space: Space,
    pub kind: AccessKind,
    pub form: Instruction,
    /// For each lane.
    pub bytes: usize,
    pub workgroup: u64,
    pub first_thread: u32,
    /// A bit for each lane that took part.
    pub active: u64,
    /// Within the workgroup's LDS, or the lane's own scratch, for those spaces.
    pub addresses: &'a [u64; LANES],
    /// It is a store, or an atomic operation that changed something.
    pub changes_memory: bool,
}

pub trait Observer {
    fn request(&mut self, request: &Request);
    /// It is asked every few thousand instructions, and is told the launch's work so far.
    fn has_had_enough(&mut self, work: u64) -> bool;
}

/// Why some accesses were not seen.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Gap {
    /// An address, or which lanes use it, is unknown.
    Address,
    /// A wave was not followed past a branch, or past the choice of a register.
    Branch,
    /// An instruction that reaches memory or changes the flow is not modelled.
    Instruction(String),
    Undecodable,
    Trap,
}

/// What an instruction does.
pub type Step = Box<dyn Fn(&mut Wave, &mut Machine) + Send>;

pub struct Machine<'a> {
    pub global: &'a mut dyn Memory,
    pub observer: &'a mut dyn Observer,
    pub shared: Bytes,
    pub workgroup: u64,
    /// Of the instruction that is running.
    pub address: u64,
    /// The workgroup has stored to an unknown global address, so no later load can be trusted.
    pub global_is_spoilt: bool,
    /// See `Launch::play_gpu`.
    pub plays_gpu: bool,
    pub gaps: BTreeSet<Gap>,
    /// In instructions' worth.
    pub work: u64,
    /// Room for the sources and results of a vector instruction.
    pub sources: Box<[Lanes; 4]>,
    pub results: Box<[Lanes; 2]>,
}

impl<'a> Machine<'a> {
    pub fn new(global: &'a mut dyn Memory, observer: &'a mut dyn Observer) -> Self {
        Self {
            global,
            observer,
            shared: Bytes::default(),
            workgroup: 0,
            address: 0,
            global_is_spoilt: false,
            plays_gpu: false,
            gaps: BTreeSet::new(),
            work: 0,
            sources: Box::default(),
            results: Box::default(),
        }
    }

    #[cold]
    pub fn lose(&mut self, wave: &mut Wave, gap: Gap) {
        wave.state = State::Lost;
        self.gaps.insert(gap);
    }

    /// After a store that may have gone anywhere in a space.
    #[cold]
    pub fn spoil(&mut self, wave: &mut Wave, space: Space) {
        match space {
            Space::Global => self.global_is_spoilt = true,
            Space::Shared => self.shared.forget(),
            Space::Local => wave.scratch.forget(),
        }
        self.work += match space {
            Space::Global => 0,
            Space::Shared => self.shared.length() / BYTES_PER_WORK,
            Space::Local => wave.scratch.length() / BYTES_PER_WORK,
        };
    }
}

/// How much memory can be cleared in the time of one instruction.
pub const BYTES_PER_WORK: u64 = 1024;
