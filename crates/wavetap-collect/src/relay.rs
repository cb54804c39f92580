//! Passes signals on to the command, unless it has had them already.

use rustix::process::{self, Pid};

use crate::signals::Received;
use crate::witness::Witness;

pub struct Relay {
    command: Pid,
    witness: Option<Witness>,
}

impl Relay {
    /// Must be dropped as soon as the command has been reaped, since its pid is then free.
    pub fn to(command: Pid) -> Self {
        Self { command, witness: Witness::spawn() }
    }

    pub fn note_reaped(&mut self, pid: Pid) {
        self.witness.take_if(|witness| witness.pid() == pid);
    }

    pub fn pass_on(&mut self, Received { signal, sender }: Received) {
        // Failed writes raise SIGPIPE and SIGXFSZ as if we had sent them to ourselves.
        if signal == libc::SIGCHLD || sender == std::process::id() {
            return;
        }
        let command = self.command.as_raw_nonzero().get();
        let sent_to_all =
            self.witness.as_mut().is_some_and(|witness| witness.also_received(signal));
        let in_our_group = process::getpgid(Some(self.command)) == Ok(process::getpgrp());
        if !(sent_to_all && in_our_group) && sender != command as u32 {
            // SAFETY: `kill` has no preconditions, and the command's pid is ours until we reap it.
            unsafe { libc::kill(command, signal) };
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(witness) = self.witness.take() {
            witness.dismiss();
        }
    }
}
