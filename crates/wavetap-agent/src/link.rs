//! This process's connection to the collector, and the definitions that it has sent.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Mutex, MutexGuard, Once};
use std::{env, fs, io, panic, ptr};

use foldhash::HashMap;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};
use wavetap_wire::counting::{CounterSource, Counting};
use wavetap_wire::definition::{Definition, Device, Function};
use wavetap_wire::record::{Domain, MAX_TAIL, Severity};
use wavetap_wire::{
    COLLECTOR_VARIABLE, Ending, GateState, Geometry, Hello, Region, Settings, Table, Triggers,
    Unrecorded,
};

use crate::{backend, c_library, guard};

const ELSEWHERE: &str = ". It has ended, or is on another host. If a launcher started this process, put \
    `wavetap record` after the launcher's options";

pub struct Link {
    pub region: Region,
    pub settings: Settings,
    pub triggers: Triggers,
    pub capture: Mutex<Capture>,
    pub folder: PathBuf,
    pub pid: u32,
    /// In a page that `fork` zeroes, because the child has no such region.
    usable: &'static AtomicBool,
}

/// The state of the `capture` module. It is kept here so that a forked child starts afresh.
#[derive(Default)]
pub struct Capture {
    /// Switches a vendor's tracing, where that costs time even when the agent ignores it.
    pub set_tracing: Option<fn(bool)>,
    pub is_tracing: bool,
    /// Ranges that hold a window open, on any thread.
    pub open_ranges: usize,
}

struct Definitions {
    /// What a forked child must define again, since the program still holds its ids.
    sent: Vec<u32>,
    /// What this process has told the user, which it does only once.
    reported: BTreeSet<Vec<u32>>,
    texts: Option<HashMap<Box<[u8]>, u32>>,
}

static OFF: AtomicBool = AtomicBool::new(false);
static LINK: AtomicPtr<Link> = AtomicPtr::new(ptr::null_mut());
static DEFINITIONS: Mutex<Definitions> =
    Mutex::new(Definitions { sent: Vec::new(), reported: BTreeSet::new(), texts: None });

impl Link {
    #[inline(always)]
    pub fn is_usable(&self) -> bool {
        self.usable.load(Relaxed)
    }

    #[inline(always)]
    pub fn gate(&self) -> &GateState {
        self.region.gate_state()
    }

    #[inline(always)]
    pub fn chooses_by_range(&self) -> bool {
        self.settings.selection.by_range || self.triggers.range.is_some()
    }

    pub fn counting(&self, source: CounterSource) -> Option<&Counting> {
        self.settings.counting.as_ref().filter(|counting| counting.source == source)
    }

    pub fn count_dropped(&self, table: Table) -> u64 {
        self.region.status().dropped[table as usize].fetch_add(1, Relaxed)
    }
}

/// The link, if this process has made one. Safe in a signal handler.
#[inline(always)]
pub fn existing() -> Option<&'static Link> {
    // SAFETY: links are leaked, so a pointer that was ever stored stays valid.
    unsafe { LINK.load(Acquire).as_ref() }.filter(|link| link.is_usable())
}

/// The link, made now if need be. `None` if the process is not being recorded.
#[inline(always)]
pub fn get() -> Option<&'static Link> {
    existing().or_else(make)
}

#[cold]
fn make() -> Option<&'static Link> {
    if OFF.load(Relaxed) {
        return None;
    }
    guard::keeping_errno(|| {
        let folder = env::var_os(COLLECTOR_VARIABLE)?;
        if !c_library::is_complete() {
            switch_off(
                "its C library is not glibc, or is older than the one that wavetap was built for",
            );
            return None;
        }
        let mut definitions = definitions();
        existing().or_else(|| {
            definitions.reported.clear();
            let link = connect(folder.into(), &definitions.sent);
            link.map_err(|error| {
                let hint = if error.kind() == io::ErrorKind::NotFound { ELSEWHERE } else { "" };
                switch_off(format!("it cannot reach the collector: {error}{hint}"))
            })
            .ok()
        })
    })
}

/// Changes the count of things that a vendor has yet to hand over.
pub fn count_vendor_held(change: i64) {
    if let Some(link) = existing() {
        link.region.status().vendor_buffers.fetch_add(change as u64, Relaxed);
    }
}

pub fn promise(table: Table) {
    if let Some(link) = existing() {
        link.region.status().promised[table as usize].fetch_add(1, Relaxed);
    }
}

/// Safe in a signal handler, and in a `vfork` child, which shares its parent's link.
pub fn announce(ending: Ending) {
    if let Some(link) = existing().filter(|link| link.pid == std::process::id()) {
        link.region.status().announce(ending);
    }
}

/// Stops recording in this process, and says why once.
pub fn switch_off(reason: impl Display) {
    if !OFF.swap(true, Relaxed) {
        let message =
            format!("wavetap: process {} runs on untraced: {reason}\n", std::process::id());
        // SAFETY: the pointer and length are the message's. Unlike `eprintln`, this cannot panic.
        unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
        abandon();
        let name =
            thread_name().into_iter().take_while(|&byte| byte != 0).map(char::from).collect();
        let unrecorded = Unrecorded { name, why: format!("ran on untraced, since {reason}") };
        let _ = env::var_os(COLLECTOR_VARIABLE).map(|folder| unrecorded.tell(folder.as_ref()));
    }
}

/// The calling thread's name, which is the program's unless that has named its threads.
pub fn thread_name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}

fn abandon() {
    if let Some(link) = existing() {
        link.usable.store(false, Relaxed);
    }
}

fn connect(folder: PathBuf, definitions: &[u32]) -> io::Result<&'static Link> {
    let (settings, triggers) = Settings::read(&folder)?;
    let wanted = Geometry::for_buffer(settings.buffer_bytes);
    // Shared memory counts as a file, and growing a file past the limit raises SIGXFSZ.
    let geometry = wanted.shrunk_to(getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX));
    let geometry = geometry
        .ok_or_else(|| io::Error::other("`ulimit -f` leaves no room for buffers; raise it"))?;
    let (region, file) = Region::create(geometry).map_err(|error| {
        io::Error::other(format!("no room for buffers ({error}); lower --buffer-size"))
    })?;

    let mut command = fs::read("/proc/self/cmdline").unwrap_or_default();
    command.truncate(16 << 10);
    region.log().append(&Definition::Command(&command).to_words());
    region.log().append(definitions);
    if wavetap_wire::paused_marker(&folder).exists() {
        region.gate_state().begin_idle();
    }
    let hello = Hello {
        stamp: settings.clock.now(),
        world_size: wavetap_wire::launcher_world_size().map_or(0, u64::from),
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        rank: wavetap_wire::launcher_rank().map_or(-1, |rank| rank as i32),
        geometry,
        name: thread_name(),
    };
    let usable = flag_cleared_by_fork()?;
    wavetap_wire::send_hello(&folder, &hello, file)?;

    let link: &'static Link = Box::leak(Box::new(Link {
        region,
        settings,
        triggers,
        capture: Mutex::default(),
        folder,
        pid: hello.pid,
        usable,
    }));
    LINK.store(ptr::from_ref(link).cast_mut(), Release);
    if geometry.buffer_bytes() < wanted.buffer_bytes() {
        let text = format!("`ulimit -f` cut the buffer to {} bytes.", geometry.buffer_bytes());
        link.region.log().append(&Definition::Note(Severity::Info, &text).to_words());
    }
    extern "C" fn exit_handler(code: c_int, _: *mut c_void) {
        announce(Ending::Exit(code as u8));
        backend::begin_exit();
    }
    guard::on_exit(exit_handler);
    Ok(link)
}

/// The kernel clears it even when a raw `clone` skips the fork handlers.
fn flag_cleared_by_fork() -> io::Result<&'static AtomicBool> {
    // SAFETY: the page is new, zeroed, and never unmapped.
    unsafe {
        let page = mm::mmap_anonymous(
            ptr::null_mut(),
            1,
            ProtFlags::READ | ProtFlags::WRITE,
            MapFlags::PRIVATE,
        )?;
        // Kernels before 4.14 lack this, and rely on the fork handler alone.
        let _ = mm::madvise(page, 1, Advice::LinuxWipeOnFork);
        let flag = AtomicBool::from_ptr(page.cast());
        flag.store(true, Relaxed);
        Ok(flag)
    }
}

fn definitions() -> MutexGuard<'static, Definitions> {
    type Held = ManuallyDrop<Option<MutexGuard<'static, Definitions>>>;
    thread_local!(static HELD_ACROSS_FORK: Cell<Held> = const { Cell::new(ManuallyDrop::new(None)) });

    extern "C" fn before_fork() {
        HELD_ACROSS_FORK.set(ManuallyDrop::new(Some(guard::lock(&DEFINITIONS))));
    }
    extern "C" fn after_fork() {
        drop(ManuallyDrop::into_inner(HELD_ACROSS_FORK.take()));
    }
    extern "C" fn in_child() {
        abandon();
        after_fork();
    }

    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        panic::set_hook(Box::new(|panic| {
            switch_off(format!("wavetap has a bug; please report it: {panic}"))
        }));
        if c_library::is_complete() {
            // SAFETY: the handlers are in this library, which is never unloaded.
            unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_child)) };
        }
    });
    guard::lock(&DEFINITIONS)
}

impl Definitions {
    /// Sends something that later records refer to.
    fn define(&mut self, definition: Definition) {
        let words = definition.to_words();
        // A full log shows as a name that the collector cannot find, which it reports.
        if existing().is_none_or(|link| link.region.log().append(&words)) {
            self.sent.extend(words);
        }
    }
}

pub fn define(definition: Definition) {
    definitions().define(definition);
}

/// For what a forked child defines afresh. Gives the bytes that it took.
pub fn define_for_this_process(definition: Definition) -> usize {
    let (words, _turn) = (definition.to_words(), definitions());
    existing().inspect(|link| _ = link.region.log().append(&words));
    size_of_val(&words[..])
}

/// For a function whose calls carry no arguments.
pub fn define_function(id: u16, domain: Domain, name: &str, shown: bool) {
    define(Definition::Function(Function { id, domain, name, shown, arguments: Vec::new() }));
}

/// `device` has the vendor's own id.
pub fn define_device(ids: IdSpace, device: Device) {
    define(Definition::Device(Device { id: ids.small(device.id).into(), ..device }));
}

/// Sends something that concerns this process and not its children, unless it has been sent already.
fn report(definition: Definition) {
    let Some(link) = get() else { return };
    let (words, mut definitions) = (definition.to_words(), definitions());
    if !definitions.reported.contains(&words) && link.region.log().append(&words) {
        definitions.reported.insert(words);
    }
}

pub fn inform(text: &str) {
    report(Definition::Note(Severity::Info, text));
}

pub fn warn(text: &str) {
    report(Definition::Note(Severity::Warning, text));
}

/// Says that rows are missing, when the agent cannot tell how many.
pub fn report_missing(table: Table, reason: &str) {
    report(Definition::UncountedLoss(table, reason));
}

pub fn report_missing_kernels(reason: &str) {
    report_missing(Table::Kernels, reason);
}

/// The id of a text, which is never 0.
pub fn intern(text: &[u8]) -> u32 {
    let mut definitions = definitions();
    let texts = definitions.texts.get_or_insert_default();
    if let Some(&id) = texts.get(text) {
        return id;
    }
    let id = texts.len() as u32 + 1;
    texts.insert(text.into(), id);
    definitions.define(Definition::Text { id, bytes: &text[..text.len().min(MAX_TAIL)] });
    id
}

pub fn interned(id: u32) -> Option<Box<[u8]>> {
    let definitions = definitions();
    definitions
        .texts
        .iter()
        .flatten()
        .find(|(_, known)| **known == id)
        .map(|(text, _)| text.clone())
}

/// Keeps one API's ids apart from another's in the same process. The first API's are unchanged.
#[derive(Clone, Copy)]
pub struct IdSpace(u32);

impl IdSpace {
    pub fn next() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    pub fn correlation(self, id: u64) -> u64 {
        u64::from(self.0) * 1_000_000_000_000_000 + id
    }

    pub fn queue(self, id: u64) -> u64 {
        u64::from(self.0) * 10_000_000_000 + id
    }

    /// A function's or device's id, which must be below 8,192.
    pub fn small(self, id: u32) -> u16 {
        (self.0 << 13 | id) as u16
    }
}
