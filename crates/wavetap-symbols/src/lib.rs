//! From a place in device code to the source behind it: modules, their line tables, and source text.

mod code_object;
mod line_table;
mod module;
pub mod source;
mod toolkit;

pub use code_object::CodeObject;
pub use line_table::Location;
pub use module::Module;
