//! Watches the command's descendants through `/proc`, for those that use a GPU without the agent.
//!
//! The kernel tells only a tracer of new processes, so this looks: often at a new program, then less and
//! less. A process that lives for only a few milliseconds can be missed, but cannot have started a GPU.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use foldhash::HashSet;
use wavetap_base::text;
use wavetap_symbols::Disassembler;
use wavetap_wire::Unrecorded;

pub const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_millis(500);
/// How the names of GPU runtimes' files begin.
const RUNTIMES: [&str; 4] = ["/libcuda.so", "/libamdhip64", "/libhsa-runtime64", "/libOpenCL"];

const WITHOUT_AGENT: &str = "loaded a GPU runtime without wavetap's agent. That happens when a program's \
    environment is cleared, as by sudo or `env -i`, or when it cannot read the agent's file. Put \
    `wavetap record` directly before it";
const HIDDEN: &str = "ran with privileges that kept wavetap out, so any GPU work that it did is missing. Put \
    `wavetap record` after sudo, or leave that program out of the command";
const ABANDONED: &str = "was left running, and whatever it did from then on is missing. To wait for it, use \
    --wait-for all";

struct Stat {
    name: String,
    parent: u32,
    is_dead: bool,
    /// Addresses that `exec` changes and `fork` keeps.
    image: Image,
}

type Image = [u64; 3];

fn file_of(pid: u32, name: &str) -> PathBuf {
    format!("/proc/{pid}/{name}").into()
}

impl Stat {
    fn of(pid: u32) -> Option<Self> {
        let line = fs::read(file_of(pid, "stat")).ok()?;
        let line = text::of_bytes(&line);
        let (name, rest) = line.split_once('(')?.1.rsplit_once(')')?;
        // proc(5) numbers the fields from 1, and these begin at the third.
        let fields = Vec::from_iter(rest.split_whitespace());
        let number =
            |field: usize| fields.get(field - 3).and_then(|word| word.parse().ok()).unwrap_or(0);
        let (start_code, start_stack, environment_end) = (number(26), number(28), number(51));
        Some(Self {
            name: name.into(),
            parent: number(4) as u32,
            is_dead: fields.first() == Some(&"Z"),
            image: [start_code, start_stack, environment_end],
        })
    }
}

struct Descendant {
    image: Image,
    since: Instant,
    due: Instant,
    is_reported: bool,
}

pub struct Descendants {
    command: u32,
    agent_name: String,
    /// Every process at the last listing, and the last pid that the kernel had given out by then.
    listed: HashSet<u32>,
    last_pid: Option<String>,
    alive: BTreeMap<u32, Descendant>,
    with_agent: HashSet<Image>,
    /// Each with its pid, if it still has the environment with which a runtime could load the agent later.
    found: Vec<(Unrecorded, Option<u32>)>,
}

fn all_pids() -> HashSet<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

impl Descendants {
    /// Must be called before the command is started. `None` if `/proc` is not that of our own pids.
    pub fn before_command(agent: &Path) -> Option<Self> {
        fs::read_link("/proc/self").ok().filter(|own| *own == *std::process::id().to_string())?;
        let agent_name = agent.file_name()?.to_string_lossy().into();
        let (alive, with_agent, found) = Default::default();
        Some(Self {
            command: 0,
            agent_name,
            listed: all_pids(),
            last_pid: None,
            alive,
            with_agent,
            found,
        })
    }

    pub fn of_command(self, command: u32) -> Self {
        Self { command, ..self }
    }

    pub fn look(&mut self) {
        self.find_new();
        let now = Instant::now();
        let due = self.alive.iter().filter(|(_, one)| one.due <= now).map(|(&pid, _)| pid);
        Vec::from_iter(due).into_iter().for_each(|pid| self.look_at(pid, now));
    }

    fn find_new(&mut self) {
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        // Some sandboxes always give 0.
        let last_pid = load.split_whitespace().last().filter(|&pid| pid != "0").map(String::from);
        // A process is listed a moment after it gets its pid, so a change is followed by two listings.
        if last_pid.is_some() && last_pid == self.last_pid {
            return;
        }
        let listed = all_pids();
        let mut new = Vec::from_iter(
            listed.difference(&self.listed).filter_map(|&pid| Some((pid, Stat::of(pid)?.parent))),
        );
        (self.listed, self.last_pid) = (listed, last_pid.filter(|_| new.is_empty()));
        // Pids wrap round, so a child can come before its parent.
        while let Some(at) = new.iter().position(|&(pid, parent)| self.is_descendant(pid, parent)) {
            let now = Instant::now();
            let descendant =
                Descendant { image: Image::default(), since: now, due: now, is_reported: false };
            self.alive.insert(new.swap_remove(at).0, descendant);
        }
    }

    /// Our other children are orphans of the command's, or our helpers: our own executable, and the disassembler.
    fn is_descendant(&self, pid: u32, parent: u32) -> bool {
        let executable =
            |pid| file_of(pid, "exe").metadata().ok().map(|file| (file.dev(), file.ino()));
        let own = std::process::id();
        pid == self.command
            || self.alive.contains_key(&parent)
            || parent == own
                && executable(pid) != executable(own)
                && Stat::of(pid).is_some_and(|stat| stat.name != Disassembler::PROGRAM)
    }

    fn look_at(&mut self, pid: u32, now: Instant) {
        let (Some(stat), Some(known)) =
            (Stat::of(pid).filter(|stat| !stat.is_dead), self.alive.get_mut(&pid))
        else {
            self.alive.remove(&pid);
            return;
        };
        if std::mem::replace(&mut known.image, stat.image) != stat.image {
            known.since = now;
        }
        known.due = now + ((now - known.since) / 8).min(LONGEST_REST);
        if known.is_reported || self.with_agent.contains(&stat.image) {
            return;
        }
        let (why, may_attach) = match fs::read(file_of(pid, "maps")).as_deref().map(text::of_bytes)
        {
            Ok(maps) if maps.contains(&self.agent_name) => {
                // The process may have called `exec` since its image was read.
                self.with_agent.extend(
                    Stat::of(pid).map(|stat| stat.image).filter(|&image| image == stat.image),
                );
                return;
            }
            Ok(maps) if RUNTIMES.iter().any(|runtime| maps.contains(runtime)) => {
                let environment = fs::read(file_of(pid, "environ")).unwrap_or_default();
                (
                    WITHOUT_AGENT,
                    text::of_bytes(&environment).contains(wavetap_wire::COLLECTOR_VARIABLE),
                )
            }
            // A process that is ending denies it too, for an instant.
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied
                    && now - known.since >= SHORTEST_REST =>
            {
                (HIDDEN, true)
            }
            _ => return,
        };
        known.is_reported = true;
        self.found
            .push((Unrecorded { name: stat.name, why: why.into() }, may_attach.then_some(pid)));
    }

    /// `recorded` has the pids that the collector heard from, and `still_traced` those that it was draining to the end.
    pub fn finish(
        mut self,
        recorded: &HashSet<u32>,
        still_traced: &HashSet<u32>,
    ) -> Vec<Unrecorded> {
        self.last_pid = None;
        self.find_new();
        let found = self
            .found
            .into_iter()
            .filter(|(_, pid)| pid.is_none_or(|pid| !recorded.contains(&pid)));
        let left = self
            .alive
            .into_iter()
            .filter(|(pid, one)| !one.is_reported && !still_traced.contains(pid));
        let left = left.filter_map(|(pid, _)| Stat::of(pid)).filter(|stat| !stat.is_dead);
        let abandoned = left.map(|stat| Unrecorded { name: stat.name, why: ABANDONED.into() });
        found.map(|(unrecorded, _)| unrecorded).chain(abandoned).collect()
    }
}
