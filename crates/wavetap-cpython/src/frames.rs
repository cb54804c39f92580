//! Follows a thread's chain of frames, without looking into their code objects.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

use crate::layout::{FrameLayout, ThreadLayout};
use crate::memory::Memory;

/// A deep stack keeps this many of its innermost frames, which say what launched the work.
pub const INNERMOST_FRAMES: usize = 192;
/// It also keeps this many of its outermost frames, which are usually the user's own code.
pub const OUTERMOST_FRAMES: usize = 64;
pub const MOST_FRAMES: usize = INNERMOST_FRAMES + OUTERMOST_FRAMES;
/// Past this depth the outermost frames are not looked for. This also ends a loop in a torn read.
const LONGEST_WALK: usize = 4096;

const OWNED_BY_GENERATOR: u8 = 1;
/// Frames with later owners only mark where C called Python.
const LAST_PYTHON_OWNER: u8 = 2;
/// From 3.14, the low bits of a frame's pointer to its code say how the reference is counted.
const POINTER_TAGS: u64 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RawFrame {
    /// The code object's address, with the lowest bit set if a generator owns the frame.
    tagged_code: u64,
    /// As `FrameLayout::instruction` describes it.
    pub instruction: u64,
}

impl RawFrame {
    pub fn code(self) -> u64 {
        self.tagged_code & !POINTER_TAGS
    }

    pub fn is_generator(self) -> bool {
        self.tagged_code & 1 != 0
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct RawStack {
    /// Innermost first.
    pub frames: Vec<RawFrame>,
    /// Whether frames were left out after the first `INNERMOST_FRAMES`.
    pub has_gap: bool,
}

/// Visits `frame` and its callers, and says whether it got to the outermost.
#[inline(always)]
fn each_frame(
    memory: &mut impl Memory,
    layout: &FrameLayout,
    mut frame: u64,
    mut visit: impl FnMut(RawFrame),
) -> Option<bool> {
    // As a local, it stays in registers throughout the loop.
    let layout = *layout;
    for _ in 0..LONGEST_WALK {
        if frame == 0 {
            break;
        }
        let owner = match layout.owner {
            Some(owner) => memory.array::<1>(frame, owner)?[0],
            None => 0,
        };
        if owner <= LAST_PYTHON_OWNER {
            let code = memory.word(frame, layout.code)? & !POINTER_TAGS;
            let instruction = match layout.owner {
                Some(_) => memory.word(frame, layout.instruction)?,
                None => memory.int(frame, layout.instruction)? as u64,
            };
            let tagged_code = code | u64::from(owner == OWNED_BY_GENERATOR);
            visit(RawFrame { tagged_code, instruction });
        }
        frame = memory.word(frame, layout.caller)?;
    }
    Some(frame == 0)
}

/// Stands for a stack. At 128 bits, no two stacks of a run will have the same.
pub type Digest = [u64; 2];

/// Of `frame` and its callers.
#[inline(always)]
pub fn digest(memory: &mut impl Memory, layout: &FrameLayout, frame: u64) -> Option<Digest> {
    let [mut one, mut other] = [1, 2].map(|seed| FixedState::with_seed(seed).build_hasher());
    let is_whole = each_frame(memory, layout, frame, |frame| {
        let both = u128::from(frame.tagged_code) << 64 | u128::from(frame.instruction);
        one.write_u128(both);
        other.write_u128(both);
    })?;
    Some([one.finish() ^ u64::from(is_whole), other.finish()])
}

impl RawStack {
    /// Replaces the contents with `frame` and its callers. This allocates only to make room.
    pub fn walk(
        &mut self,
        memory: &mut impl Memory,
        layout: &FrameLayout,
        frame: u64,
    ) -> Option<()> {
        self.frames.clear();
        let mut overwritten = 0;
        let is_whole = each_frame(memory, layout, frame, |raw| {
            if self.frames.len() < MOST_FRAMES {
                self.frames.push(raw);
            } else {
                // The places for the outermost frames are used as a ring.
                self.frames[INNERMOST_FRAMES + overwritten % OUTERMOST_FRAMES] = raw;
                overwritten += 1;
            }
        })?;
        self.has_gap = overwritten > 0;
        if !is_whole {
            self.has_gap.then(|| self.frames.truncate(INNERMOST_FRAMES))?;
        } else if self.has_gap {
            self.frames[INNERMOST_FRAMES..].rotate_left(overwritten % OUTERMOST_FRAMES);
        }
        Some(())
    }

    /// Maps the frames, of which `resolve` may hide some, and says how many come before the gap.
    pub fn resolve<F>(
        &self,
        mut resolve: impl FnMut(RawFrame) -> Option<Option<F>>,
    ) -> Option<(Vec<F>, Option<u16>)> {
        let mut frames = Vec::with_capacity(self.frames.len());
        let mut gap_after = None;
        for (index, &raw) in self.frames.iter().enumerate() {
            frames.extend(resolve(raw)?);
            if self.has_gap && index + 1 == INNERMOST_FRAMES {
                gap_after = Some(frames.len() as u16);
            }
        }
        Some((frames, gap_after))
    }
}

/// The address of the struct that has the thread's `innermost_frame`.
#[inline(always)]
pub fn holder(memory: &mut impl Memory, layout: &ThreadLayout, thread: u64) -> Option<u64> {
    match layout.c_frame {
        Some(c_frame) => memory.word(thread, c_frame),
        None => Some(thread),
    }
}
