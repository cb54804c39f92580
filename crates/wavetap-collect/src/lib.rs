//! Runs a command and turns what its agents publish into a recording.
//!
//! Two threads share the work. The drain only copies rings, so that it keeps up with any program.
//! The encoder decodes and writes behind it, through a backlog that spills to disk.

mod admission;
mod backlog;
mod capture;
mod chooser;
mod decode;
mod descendants;
mod device_clock;
mod drain;
mod encoder;
mod host_clock;
mod host_samples;
mod hosts;
mod inherited;
mod launch;
mod lookout;
mod meeting;
mod options;
mod output;
mod relay;
mod run;
mod sampling;
mod signals;
mod supervise;
mod untraced;
mod witness;

use std::io;

use wavetap_base::terminal::message as tell;

pub use capture::{Capture, Keep, Schedule, control};
pub use chooser::{COLLECTIVES, Choice};
pub use decode::Pass;
pub use encoder::Encoder;
pub use hosts::host_name;
pub use launch::injection_variables;
pub use meeting::{suits_all_children, temporary_folders};
pub use options::{Options, WaitFor};
pub use output::{Observer, Output};
pub use run::run;
pub use sampling::{SAMPLER_SUBCOMMAND, Watcher, monitor, serve_sampler};
pub use signals::{Signals, end_as, spawn_without_signals};
pub use untraced::run_untraced;
pub use witness::serve_if_witness;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] wavetap_store::Error),
    #[error("cannot run `{program}`: {}", launch_remedy(cause))]
    Launch { program: String, cause: io::Error },
    #[error(
        "cannot make a private folder for the collector's socket: {0}. Set TMPDIR to a short, writable path"
    )]
    PrivateFolder(io::Error),
    #[error("cannot set up the collector: {0}. Check `ulimit -n` and `ulimit -u`")]
    Setup(#[from] io::Error),
    #[error(
        "a bug stopped the recording early, and the command ran on; please report the message above"
    )]
    EncoderPanicked(std::process::ExitStatus),
    #[error("{0}")]
    Sampling(String),
    #[error("cannot show the samples: {0}")]
    Watching(#[source] io::Error),
}

fn launch_remedy(cause: &io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::NotFound => {
            "command not found. Check its spelling and PATH, or the `#!` line of a script".into()
        }
        io::ErrorKind::PermissionDenied => {
            "permission denied. Check that it is an executable file (`chmod +x`)".into()
        }
        _ => cause.to_string(),
    }
}
