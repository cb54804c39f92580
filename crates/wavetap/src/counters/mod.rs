//! Which counters to collect: the flags, the device that they are for, and the plan.

mod cpu;
pub mod device;
mod flags;
mod nvidia;
mod planning;
pub mod rocprofv3;

pub use flags::{Arguments, announce, parse_launches, parse_span};
pub use planning::{Planned, Request, describe, serve};
