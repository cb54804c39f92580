//! Makes wavetap transparent to signals: the command gets each one once, and wavetap ends as it did.

use std::cell::Cell;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};

use libc::{c_int, sigset_t};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

/// Faults are wavetap's own, and job control should stop it along with the command.
const LEFT_ALONE: [c_int; 9] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGTSTP,
    libc::SIGTTIN,
    libc::SIGTTOU,
    libc::SIGCONT,
];

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust ignores SIGPIPE before `main`, so what was inherited must be noted earlier still.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_INHERITED_PIPE: extern "C" fn() = {
    extern "C" fn note() {
        PIPE_WAS_IGNORED.store(set_ignored(libc::SIGPIPE, true), Ordering::Relaxed);
    }
    note
};

/// Returns whether the signal was ignored before.
fn set_ignored(signal: c_int, ignored: bool) -> bool {
    // SAFETY: neither disposition runs any code.
    unsafe {
        libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) == libc::SIG_IGN
    }
}

pub(crate) fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(set.as_mut_ptr(), signal));
        set.assume_init()
    }
}

/// Returns the mask as it was.
fn change_mask(how: c_int, set: &sigset_t) -> sigset_t {
    let mut previous = set_of([]);
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(how, set, &mut previous) };
    previous
}

pub struct Signals {
    queue: OwnedFd,
    inherited_mask: sigset_t,
    child_was_ignored: bool,
    was_asked_to_stop: Cell<bool>,
}

pub struct Received {
    pub signal: c_int,
    pub sender: u32,
}

impl Received {
    pub fn asks_to_stop(&self) -> bool {
        [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT].contains(&self.signal)
    }
}

impl Signals {
    /// Must be called before any other thread is started.
    pub fn take_over() -> io::Result<Self> {
        let taken = set_of((1..=libc::SIGRTMAX()).filter(|signal| !LEFT_ALONE.contains(signal)));
        let inherited_mask = change_mask(libc::SIG_BLOCK, &taken);
        // SAFETY: the set is valid, and a descriptor that this returns is ours alone.
        let queue =
            match unsafe { libc::signalfd(-1, &taken, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) } {
                -1 => return Err(io::Error::last_os_error()),
                // SAFETY: as above.
                descriptor => unsafe { OwnedFd::from_raw_fd(descriptor) },
            };
        // While SIGCHLD is ignored, the kernel throws children's exit statuses away.
        let child_was_ignored = set_ignored(libc::SIGCHLD, false);
        Ok(Self { queue, inherited_mask, child_was_ignored, was_asked_to_stop: Cell::new(false) })
    }

    /// Gives a new child the signal state that wavetap was started with.
    pub fn restorer(&self) -> impl FnMut() -> io::Result<()> + Send + Sync + 'static {
        let (mask, child_was_ignored) = (self.inherited_mask, self.child_was_ignored);
        move || {
            set_ignored(libc::SIGPIPE, PIPE_WAS_IGNORED.load(Ordering::Relaxed));
            set_ignored(libc::SIGCHLD, child_was_ignored);
            change_mask(libc::SIG_SETMASK, &mask);
            Ok(())
        }
    }

    /// Until a signal comes, or `time` is up.
    pub fn wait(&self, time: Option<Timespec>) {
        let _ = poll(&mut [PollFd::new(&self.queue, PollFlags::IN)], time.as_ref());
    }

    pub(crate) fn next(&self) -> Option<Received> {
        let mut info = [0u32; size_of::<libc::signalfd_siginfo>() / 4];
        rustix::io::read(&self.queue, bytemuck::cast_slice_mut::<_, u8>(&mut info)).ok()?;
        let sender = info[std::mem::offset_of!(libc::signalfd_siginfo, ssi_pid) / 4];
        let received = Received { signal: info[0] as c_int, sender };
        self.was_asked_to_stop.set(self.was_asked_to_stop.get() || received.asks_to_stop());
        Some(received)
    }

    /// At any time so far, even if the command took it calmly. For use between runs.
    pub fn was_told_to_stop(&self) -> bool {
        while self.next().is_some() {}
        self.was_asked_to_stop.get()
    }
}

/// Exits with the same code as the command, or dies of the same signal.
pub fn end_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // A core of wavetap's would overwrite the program's.
        let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
        set_ignored(signal, false);
        change_mask(libc::SIG_UNBLOCK, &set_of([signal]));
        // SAFETY: `raise` has no preconditions.
        unsafe { libc::raise(signal) };
    }
    // A container's first process cannot be killed by its own signal, and exits as a shell would.
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

/// For a thread that starts before `Signals` has taken charge of them, and so could be given the command's.
pub fn spawn_without_signals(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> std::io::Result<()> {
    // SAFETY: both sets are plain data, and each is filled before it is read.
    unsafe {
        let (mut all, mut previous) = std::mem::zeroed::<(libc::sigset_t, libc::sigset_t)>();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, std::ptr::null_mut());
        spawned.map(drop)
    }
}
