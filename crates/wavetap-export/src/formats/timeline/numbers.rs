//! Viewers take a pid or tid for an identity, but they repeat across hosts, containers and `exec`.

use foldhash::{HashMap, HashSet};

use crate::formats::roster::Roster;

/// Linux's are lower.
const FIRST_SPARE: i64 = 5_000_000;

/// Gives each its real number if it can, and otherwise a spare one.
#[derive(Default)]
pub struct Numbers {
    taken: HashSet<i64>,
    spares: i64,
    pids: HashMap<i64, i64>,
}

impl Numbers {
    pub fn claim(&mut self, wanted: Option<i64>) -> i64 {
        let mut number = wanted.filter(|wanted| (0..=i32::MAX.into()).contains(wanted));
        loop {
            if let Some(number) = number.filter(|&number| self.taken.insert(number)) {
                return number;
            }
            number = Some(FIRST_SPARE + self.spares);
            self.spares += 1;
        }
    }

    /// Also says whether this is the first time of asking.
    pub fn pid(&mut self, roster: &Roster, process: i64) -> (i64, bool) {
        if let Some(&pid) = self.pids.get(&process) {
            return (pid, false);
        }
        // 0 is the idle task's.
        let pid = self.claim(roster.pid(process).filter(|&pid| pid != 0));
        self.pids.insert(process, pid);
        (pid, true)
    }

    /// Ask once for each thread. A main thread's is its process's.
    pub fn tid(&mut self, roster: &Roster, process: i64, tid: i64) -> i64 {
        match roster.pid(process) == Some(tid) {
            true => self.pid(roster, process).0,
            false => self.claim(Some(tid).filter(|&tid| tid != 0)),
        }
    }
}
