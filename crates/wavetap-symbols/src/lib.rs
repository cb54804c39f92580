//! From a place in device code to the source behind it: modules, their line tables, and source text.

mod code_object;
mod disassembly;
mod line_table;
mod module;
pub mod source;
mod toolkit;

pub use code_object::CodeObject;
pub use disassembly::{Disassembler, Instruction};
pub use line_table::{Frame, Location};
pub use module::{Module, inline_chains};
pub use toolkit::is_toolkit_file;
