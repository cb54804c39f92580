//! Counter collection: for real on PoCL, planned by the real CUPTI, and through stand-ins for a GPU's side.

mod amd;
pub mod amd_definitions;
mod cuda;
mod opencl;
mod planning;
mod reruns;

use crate::support::{Place, build};

/// Each dispatch's faults in thousands, which for `touch` is the number of its step.
const STEPS_BY_FAULTS: &str = "SELECT coalesce(cast(value / 1000 AS INTEGER), -1) FROM counters c \
                               JOIN kernels k USING (process, dispatch_id) WHERE k.name = 'touch'";

pub fn counted() -> String {
    build("counted", "counted", &["-lOpenCL"])
}

/// Flags for a processor, whatever GPU this machine has.
fn on_cpu<'a>(counters: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    [&["--architecture", "cpu", "--counters", counters], more].concat()
}

/// -1 stands for null.
#[track_caller]
fn steps_by(place: &Place, counter: &str) -> Vec<i64> {
    place.numbers(&format!("{STEPS_BY_FAULTS} AND c.name = '{counter}' ORDER BY k.start_ns"))
}
