//! What each tab but the timeline is told.

pub mod counters;
pub mod diff;
pub mod kernels;
pub mod memory;
pub mod overview;
pub mod sql;
pub mod steps;
