//! Tells which frames of a running thread can be believed.
//!
//! One reading can mix frames from different moments, and a frame that has returned looks like a live
//! one. So a stack is read several times, and only the outer frames on which all readings agree are kept.

use crate::frames::{RawFrame, RawStack};

/// These are enough for a thread that has the stack that was agreed last time, as one that waits does.
const READINGS_IF_STILL: usize = 2;
/// A tight loop can be torn in the same way several times running.
const READINGS_IF_MOVING: usize = 8;
/// A reading fails if it follows a pointer that has just been overwritten.
const MOST_ATTEMPTS: usize = 16;

/// One thread's readings.
#[derive(Default)]
pub struct Readings {
    agreed: RawStack,
    first: RawStack,
    latest: RawStack,
}

impl Readings {
    /// Gives the first reading, less the inner frames that did not last, and whether there were any.
    pub fn agree(
        &mut self,
        mut read: impl FnMut(&mut RawStack) -> Option<()>,
    ) -> Option<(&RawStack, bool)> {
        let Self { agreed, first, latest } = self;
        let mut needed = READINGS_IF_STILL;
        let mut attempts = 0..MOST_ATTEMPTS;
        let mut read = |stack: &mut RawStack| attempts.by_ref().position(|_| read(stack).is_some());
        let mut has_moved = read(first)? > 0 || first != agreed;
        if first.frames.is_empty() {
            return Some((first, false));
        }
        let mut lasting = first.frames.len();
        let mut taken = 1;
        while taken < needed {
            has_moved |= read(latest)? > 0 || latest != first;
            if has_moved {
                needed = READINGS_IF_MOVING;
            }
            lasting = lasting.min(lasting_frames(first, latest));
            taken += 1;
        }
        let brief = first.frames.len() - lasting;
        // Frames on the two sides of a gap cannot be lined up unless the depth is unchanged.
        if lasting == 0 || (first.has_gap && brief > 0) {
            return None;
        }
        first.frames.drain(..brief);
        std::mem::swap(agreed, first);
        Some((agreed, brief > 0))
    }
}

fn outermost_first<'a>(
    one: &'a RawStack,
    other: &'a RawStack,
) -> impl Iterator<Item = (&'a RawFrame, &'a RawFrame)> {
    let comparable = if one.has_gap == other.has_gap { usize::MAX } else { 0 };
    one.frames.iter().rev().zip(other.frames.iter().rev()).take(comparable)
}

/// Counts the outer frames that have not moved, and the next one if it has only moved within its function.
fn lasting_frames(first: &RawStack, later: &RawStack) -> usize {
    let still = outermost_first(first, later).take_while(|(one, other)| one == other).count();
    let next = outermost_first(first, later).nth(still);
    still + usize::from(next.is_some_and(|(one, other)| one.code() == other.code()))
}

/// Whether the functions of `stack` are all still running in `later`.
pub fn runs_same_code(stack: &RawStack, later: &RawStack) -> bool {
    let same = outermost_first(stack, later).filter(|(one, other)| one.code() == other.code());
    same.count() == stack.frames.len()
}
