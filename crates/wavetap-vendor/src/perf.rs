//! Linux's perf events, counted for one thread in user mode, which needs no privilege by default.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
/// Time enabled, time running, and all of a group's values in one read.
const READ_FORMAT: u64 = 1 | 2 | 8;
const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 1 << 5 | 1 << 6;
const CLOSE_ON_EXEC: usize = 8;

pub struct Event {
    /// As `perf list` has it.
    pub name: &'static str,
    pub description: &'static str,
    kind: u32,
    number: u64,
}

const fn event(name: &'static str, kind: u32, number: u64, description: &'static str) -> Event {
    Event { name, description, kind, number }
}

/// Context switches and migrations are left out: they happen in the kernel, and would always be 0.
pub const EVENTS: &[Event] = &[
    event("task-clock", SOFTWARE, 1, "Time on a core in ns, added over the threads"),
    event("page-faults", SOFTWARE, 2, "Page faults"),
    event("minor-faults", SOFTWARE, 5, "Page faults that needed no disk"),
    event("major-faults", SOFTWARE, 6, "Page faults that waited for a disk"),
    event("cpu-cycles", HARDWARE, 0, "Cycles, added over the threads"),
    event("instructions", HARDWARE, 1, "Instructions completed"),
    event("cache-references", HARDWARE, 2, "Accesses to the last level of cache"),
    event("cache-misses", HARDWARE, 3, "Misses in the last level of cache"),
    event("branches", HARDWARE, 4, "Branches completed"),
    event("branch-misses", HARDWARE, 5, "Branches that were predicted wrongly"),
    event("stalled-cycles-frontend", HARDWARE, 7, "Cycles with no instruction to issue"),
    event("stalled-cycles-backend", HARDWARE, 8, "Cycles in which no instruction could complete"),
];

pub fn find(name: &str) -> Option<&'static Event> {
    EVENTS.iter().find(|event| event.name == name)
}

impl Event {
    /// Whether it takes one of the processor's few counting registers.
    pub fn is_hardware(&self) -> bool {
        self.kind == HARDWARE
    }
}

/// The first version of `perf_event_attr`.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    number: u64,
    sampling: [u64; 2],
    read_format: u64,
    flags: u64,
    breakpoint: [u64; 2],
}

/// Events that count together on one thread, from when they are opened.
pub struct Group(Vec<File>);

pub struct Reading {
    pub values: Vec<u64>,
    /// Time for which the processor was counting for someone else.
    pub missed_ns: u64,
}

impl Group {
    /// Thread 0 is the calling one.
    pub fn open(tid: u32, events: &[&Event]) -> io::Result<Self> {
        let mut files: Vec<File> = Vec::new();
        for &&Event { kind, number, .. } in events {
            let attributes = Attributes {
                kind,
                size: size_of::<Attributes>() as u32,
                number,
                read_format: READ_FORMAT,
                flags: EXCLUDE_KERNEL_AND_HYPERVISOR,
                ..Attributes::default()
            };
            let (any_core, leader) = (-1, files.first().map_or(-1, File::as_raw_fd));
            // SAFETY: the attributes are as long as they say, and a new descriptor is ours alone.
            unsafe {
                let call = libc::SYS_perf_event_open;
                match libc::syscall(call, &attributes, tid, any_core, leader, CLOSE_ON_EXEC) {
                    -1 => return Err(io::Error::last_os_error()),
                    descriptor => files.push(File::from_raw_fd(descriptor as i32)),
                }
            }
        }
        Ok(Self(files))
    }

    pub fn read(&self) -> io::Result<Reading> {
        let mut words = vec![0u64; 3 + self.0.len()];
        let mut leader = self.0.first().ok_or(io::ErrorKind::InvalidInput)?;
        leader.read_exact(bytemuck::cast_slice_mut(&mut words))?;
        Ok(Reading { missed_ns: words[1].saturating_sub(words[2]), values: words.split_off(3) })
    }
}

pub fn is_denied(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM | libc::ENOSYS))
}

/// The cause of a failure to open events, and the remedy.
pub fn explain(error: &io::Error) -> String {
    let advice = match error.raw_os_error() {
        _ if is_denied(error) => {
            "perf events are not permitted. Run `sudo sysctl kernel.perf_event_paranoid=2`, and give \
             a container --cap-add PERFMON"
        }
        Some(libc::EMFILE) => "each thread needs a descriptor for each counter. Raise `ulimit -n`",
        _ => "this processor cannot count these events together. See `wavetap list`",
    };
    format!("{advice} ({error})")
}
