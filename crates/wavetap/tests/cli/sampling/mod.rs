//! Device counters: for real on the processor, and through stand-ins on vendors' real headers for GPUs.

mod amd;
mod monitor;
mod nvidia;
mod prometheus;
mod record;

use std::process::Command;

use crate::support::{Place, WAVETAP};

fn monitor(place: &Place, flags: &str) -> Command {
    let mut command = place.command(WAVETAP);
    command.arg("monitor").args(flags.split(' '));
    command
}

/// Each counter's samples follow one another, with nothing between them and no overlap.
#[track_caller]
fn covers_time_without_a_break(place: &Place) {
    let steps = "(SELECT start_ns - lag(time_ns) OVER (PARTITION BY device, name ORDER BY time_ns) AS step FROM samples)";
    assert_eq!(
        place.rows(&format!("SELECT DISTINCT step FROM {steps} WHERE step NOT NULL")),
        ["0"]
    );
    assert_eq!(
        place.count("samples WHERE (value IS NULL) = (reason IS NULL) OR start_ns >= time_ns"),
        0
    );
}

/// Each of a device's counters that has only ever had one value, and that value.
fn steady_values(place: &Place, device: i64) -> Vec<String> {
    place.rows(&format!("SELECT name, min(value) FROM samples WHERE device = {device} GROUP BY 1 HAVING min(value) = max(value)"))
}
