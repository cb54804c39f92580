//! The enums of a recording's columns, and the word that stands for each value.
//!
//! They are part of the store's schema, and are kept apart only because the agent sends some of
//! them too. A released word never changes.

mod enums;
mod word;

pub use enums::*;
#[doc(hidden)]
pub use serde;
pub use word::{Vocabulary, Word};

/// The reason of the one loss that leaves no hole in the timeline, since each such graph is timed whole.
pub const CONDITIONAL_NODES_LOSS: &str =
    "--light cannot count what a graph's conditional nodes run; record without it";
