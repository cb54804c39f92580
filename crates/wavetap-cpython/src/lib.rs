//! Reads the stacks of CPython 3.10 to 3.14, without the GIL.
//!
//! Inside a process, [`Interpreter::find`] checks the interpreter's layout, and [`Interpreter::stack`]
//! gives the calling thread's stack as an id. Each id is defined once, by a [`Definition`]. Whoever
//! receives those turns a frame's offset into a line with a [`LineTable`].
//!
//! From outside, a [`Sampler`] reads every thread of the process that a [`Target`] describes.

mod code;
mod deaths;
mod frames;
mod layout;
mod lines;
mod memory;
mod own;
mod sampler;

pub use code::Code;
pub use frames::{INNERMOST_FRAMES, OUTERMOST_FRAMES};
pub use layout::{Layout, Version};
pub use lines::LineTable;
pub use own::{CodeId, Definition, Doubt, Frame, Interpreter, Search, Stack, StackId, ThreadCache};
pub use sampler::{Sample, SampleError, SampledFrame, Sampler, Target, ThreadSample};

type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
