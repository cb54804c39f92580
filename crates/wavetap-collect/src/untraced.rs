//! Runs commands that another tool traces, with signals and input handled as in a recording.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Pid;

use crate::Error;
use crate::passes::Input;
use crate::relay::Relay;
use crate::signals::Signals;

pub struct UntracedRuns {
    signals: Signals,
    input: Input,
    has_run: bool,
}

impl UntracedRuns {
    pub fn new() -> Result<Self, Error> {
        let (signals, input) = (Signals::take_over()?, Input::note());
        Ok(Self { signals, input, has_run: false })
    }

    /// Each run after the first reads the same input, and its standard output is thrown away.
    pub fn run(&mut self, command: &mut Command) -> Result<ExitStatus, Error> {
        if std::mem::replace(&mut self.has_run, true) {
            self.input.rewind();
            command.stdout(Stdio::null());
        }
        // SAFETY: the closure only makes system calls.
        unsafe { command.pre_exec(self.signals.restorer()) };
        let mut child = command.spawn().map_err(|cause| Error::Launch {
            program: command.get_program().to_string_lossy().into(),
            cause,
        })?;
        let mut relay = Relay::to(Pid::from_child(&child));
        loop {
            while let Some(received) = self.signals.next() {
                relay.pass_on(received);
            }
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            let signals = PollFd::from_borrowed_fd(self.signals.descriptor(), PollFlags::IN);
            let _ = poll(&mut [signals], None);
        }
    }

    pub fn was_told_to_stop(&self) -> bool {
        self.signals.was_told_to_stop()
    }
}
