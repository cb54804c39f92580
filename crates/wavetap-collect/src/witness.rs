//! Tells a signal sent to wavetap alone, which must be passed on, from one sent to its whole process
//! group or job, which the command has had already. A second Ctrl-C often means "do not save".
//!
//! The kernel does not say which it was. So an idle helper process stands in the same group with its
//! signals blocked, and is asked whether it got the signal too.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::Pid;

use crate::signals::set_of;

/// Nothing like "wavetap", so that `pkill wavetap` counts as a signal to wavetap alone.
const NAME: &str = "signal-witness";
/// Schedulers signal a job's processes one after another.
const GRACE: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 20_000_000 };

pub struct Witness(Child);

impl Witness {
    /// It inherits this thread's blocked signals.
    pub fn spawn() -> Option<Self> {
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0(NAME)
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        command.spawn().ok().map(Self)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    pub fn also_received(&mut self, signal: i32) -> bool {
        let (Some(questions), Some(answers)) = (&mut self.0.stdin, &mut self.0.stdout) else {
            return false;
        };
        let mut answer = [0];
        questions.write_all(&[signal as u8]).and_then(|()| answers.read_exact(&mut answer)).is_ok()
            && answer == [1]
    }

    pub fn dismiss(mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The executable must call this first. In the helper process it never returns.
pub fn serve_if_witness() {
    if std::env::args_os().next().is_none_or(|name| name != NAME) {
        return;
    }
    let mut signal = [0];
    while io::stdin().read_exact(&mut signal).is_ok() {
        // SAFETY: the set and the time are valid, and no details are asked for.
        let received = unsafe {
            libc::sigtimedwait(&set_of([signal[0].into()]), std::ptr::null_mut(), &GRACE)
        } > 0;
        let _ = rustix::io::write(io::stdout(), &[received.into()]);
    }
    std::process::exit(0);
}
