//! Runs the machine code of AMD's CDNA GPUs on the host, to see its memory accesses.
//!
//! ROCm's comgr turns each instruction into text, and tables give the text its meaning. Every value is
//! either exact or marked as unknown. An instruction that is in no table makes its results unknown, and
//! an access or a branch that depends on one is a [`Gap`], never a guess.
//!
//! A [`Launch`] runs any workgroup of a dispatch. [`sample`] runs as many as a budget allows, over a
//! private copy of the memory that they touch.

mod access;
mod code;
mod control;
mod float_environment;
mod launch;
mod machine;
mod memory;
mod overlay;
pub mod sample;
mod scalar;
mod simd;
mod syntax;
mod unmodelled;
mod vector;
mod wave;

pub use code::{Code, Disassemble};
pub use launch::{Count, Launch, Outcome};
pub use machine::{Gap, Observer, Request};
pub use memory::Memory;
pub use overlay::{PAGE_BYTES, ReadPage};
pub use wave::LANES;

/// Those whose instructions the tables describe.
pub const ARCHITECTURES: [&str; 3] = ["gfx90a", "gfx942", "gfx950"];
