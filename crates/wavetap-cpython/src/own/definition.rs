//! The values that tell the collector what an id means.

use serde::{Deserialize, Serialize};

use super::Doubt;
use crate::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CodeId(pub u32);

/// Ids count up from 1 in each process, and never change their meaning. A stack that has been forgotten
/// to save memory gets a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StackId(pub u32);

impl StackId {
    /// The thread has no Python frames.
    pub const NONE: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub code: CodeId,
    /// The instruction's offset in bytes, for [`LineTable::line`](crate::LineTable::line).
    pub offset: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// If the stack was too deep to keep whole, frames are missing after this many.
    pub gap_after: Option<u16>,
}

/// A code object is always defined before the stacks that use it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Definition {
    Code(CodeId, Code),
    Stack(StackId, Stack),
    /// A check that needed a running thread has failed. This comes once, and every stack is then `NONE`.
    Doubt(Doubt),
}
