//! Inside a kernel: PC samples, execution counts and memory findings, joined by source line.
//! `docs/source.md` says what the numbers mean.
//!
//! [`Hotspots`] takes several recordings of one program, since each of the three needs a run of its own.

mod blocks;
mod code;
mod dependencies;
mod kernel;
mod lines;
mod report;
mod sass;
mod sources;
mod stalls;
mod times;
mod waste;

pub use blocks::{Block, Branch};
pub use code::Place;
pub use kernel::{Instruction, Kernel, LEAST_SAMPLES};
pub use lines::{Inlining, Line, Load};
pub use report::{Hotspots, Options};
pub use stalls::Stall;
pub use waste::Waste;
use wavetap_base::names;

/// The same for a function's mangled name, and for any tool's spelling of the demangled one.
fn function_key(name: &str) -> String {
    names::spelling_key(&names::demangle(name.strip_suffix(".kd").unwrap_or(name)))
}

fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { 100.0 * part / whole } else { 0.0 }
}
