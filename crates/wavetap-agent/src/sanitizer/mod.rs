//! Memory analysis on CUDA.

use crate::link::Link;

pub fn start(_: &'static Link) -> bool {
    false
}
