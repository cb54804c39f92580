//! Takes in the processes that greet the collector, however many there are.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};

use foldhash::HashSet;
use rustix::process::{self, Pid, Resource};
use wavetap_base::text;
use wavetap_wire::{Arrival, Hello, LifeToken, Region, Unrecorded};

/// Descriptors that are left for writing the recording, and for greetings.
const RESERVED_DESCRIPTORS: u64 = 128;
const MOST_GREETING: usize = 32;

pub struct Newcomer {
    pub hello: Hello,
    /// As the collector sees it, which a pid namespace makes different from the hello's.
    pub pid: u32,
    pub region: Region,
    /// It takes a descriptor, so a process has none once those run short.
    life: Option<LifeToken>,
}

impl Newcomer {
    /// Without a token, the end is noticed later: only once the pid has been reaped.
    pub fn is_alive(&self) -> bool {
        let has_pid = || {
            Pid::from_raw(self.pid as i32)
                .is_some_and(|pid| process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
        };
        self.life.as_ref().map_or_else(has_pid, LifeToken::is_alive)
    }
}

pub struct Admission {
    listener: UnixListener,
    /// Connections whose hello has yet to come.
    greeting: Vec<UnixStream>,
    most_tokens: u64,
    pub pids: HashSet<u32>,
    pub unrecorded: Vec<Unrecorded>,
}

impl Admission {
    pub fn new(listener: UnixListener) -> Self {
        let limit = process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let (greeting, pids, unrecorded) = Default::default();
        Self {
            listener,
            greeting,
            most_tokens: limit.saturating_sub(RESERVED_DESCRIPTORS),
            pids,
            unrecorded,
        }
    }

    /// `alive` is how many processes are being drained already.
    pub fn take_newcomers(&mut self, alive: usize) -> Vec<Newcomer> {
        let (mut newcomers, mut waiting) = (Vec::new(), std::mem::take(&mut self.greeting));
        while let Some(connection) = waiting.pop().or_else(|| self.accept()) {
            match Arrival::receive(&connection) {
                Ok(Some(arrival)) => {
                    let has_room = ((alive + newcomers.len()) as u64) < self.most_tokens;
                    newcomers.extend(self.admit(arrival, &connection, has_room));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.greeting.push(connection)
                }
                Ok(None) | Err(_) => {}
            }
        }
        newcomers
    }

    fn accept(&self) -> Option<UnixStream> {
        (self.greeting.len() < MOST_GREETING).then(|| Some(self.listener.accept().ok()?.0))?
    }

    fn admit(
        &mut self,
        Arrival { hello, shared }: Arrival,
        connection: &UnixStream,
        keeps_token: bool,
    ) -> Option<Newcomer> {
        let peer = rustix::net::sockopt::socket_peercred(connection);
        let pid = peer.map_or(hello.pid, |peer| peer.pid.as_raw_nonzero().get() as u32);
        self.pids.insert(pid);
        let note = |error| {
            let name = text::of_bytes(&hello.name).trim_end_matches('\0').into();
            let why = format!("could not be recorded: {error}. Raise `ulimit -v` and `ulimit -n`");
            self.unrecorded.push(Unrecorded { name, why })
        };
        let (region, life) = shared.map_err(note).ok()?;
        Some(Newcomer { hello, pid, region, life: keeps_token.then_some(life) })
    }
}
