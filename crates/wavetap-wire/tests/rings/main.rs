//! The rings under a model checker and under random operations.

mod interleavings;
mod properties;

// The pool's own source, compiled again over the model checker's atomics.
#[allow(dead_code)]
#[path = "../../src/pool.rs"]
mod pool;

mod sync {
    pub use loom::sync::atomic::{AtomicU32, AtomicU64};
}
