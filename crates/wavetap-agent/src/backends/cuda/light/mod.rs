//! CUDA without CUPTI. Every launch is recorded as the program makes it, and a sample is timed between events.

mod calibration;
mod contexts;
mod copies;
mod gates;
mod graphs;
mod handovers;
mod instruments;
mod known;
mod launches;
mod nodes;
mod orders;
mod pace;
mod pending;
mod progress;
mod repeats;
mod roles;
mod timing;
mod twin;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use wavetap_vendor::cupti::functions::{classify, public_name};
use wavetap_wire::light::Light;
use wavetap_wire::record::Domain;
use wavetap_wire::{Obeyed, monotonic_ns};

use self::contexts::{Entered, State};
use self::handovers::Handovers;
use self::launches::Calling;
use self::roles::{Change, Role};
use super::driver::{self, ask, call};
use crate::backend::{Backend, Census, Progress};
use crate::hooks::{self, Arguments, Hook, Next, Service};
use crate::link::{self, IdSpace, Link};
use crate::{capture, ending, guard, markers};

pub struct Engine {
    link: &'static Link,
    light: &'static Light,
    ids: IdSpace,
    watches_queues: bool,
    began_ns: u64,
    last_correlation: AtomicU64,
    handovers: Handovers,
    /// Whether `--api` wants each hook's function.
    shown: Vec<bool>,
    /// How many streams are being captured, or are about to be.
    captures: AtomicUsize,
    capturing: Mutex<Vec<usize>>,
    sent: AtomicU64,
}

const PASS_ON: Next = Next::CallThen(|_, _, _, _| {}, [0; 3]);

static ENGINE: OnceLock<Engine> = OnceLock::new();
/// A bit for each kind of activity that the program's own profiler has CUPTI trace.
static PROFILED_KINDS: AtomicU64 = AtomicU64::new(0);

/// `None` is for every kind.
pub fn note_profiled(kind: Option<u32>, is_on: bool) {
    let bits = kind.map_or(u64::MAX, |kind| 1u64.checked_shl(kind).unwrap_or(0));
    if is_on {
        PROFILED_KINDS.fetch_or(bits, SeqCst)
    } else {
        PROFILED_KINDS.fetch_and(!bits, SeqCst)
    };
    if is_on && link::existing().is_some_and(|link| link.settings.light.is_some()) {
        link::warn(
            "While the program's own profiler ran, launches were counted but none was timed.",
        );
    }
}

fn is_drivers(hook: &Hook) -> bool {
    hook.symbol.starts_with("cu")
}

/// `default_stream` is what that function takes stream 0 to mean.
pub fn service(name: &str, default_stream: usize) -> Option<Service> {
    // With a closure of its own, a launch's code is in one small piece.
    if let Some(has_config) = roles::launch_has_config(name) {
        // SAFETY: here and below, a service is given only its own function's arguments.
        return Some(Service::before(move |hook, arguments| unsafe {
            match engine() {
                Some(engine) if !engine.link.gate().is_idle() => {
                    engine.begin(hook, default_stream, arguments).kernel(has_config)
                }
                // A later window needs the context's instruments, which are safe to make only before its first kernel.
                engine => {
                    engine.inspect(|engine| _ = guard::guarded(|| engine.meet_current_context()));
                    PASS_ON
                }
            }
        }));
    }
    let role = Role::of(name)?;
    // SAFETY: as above.
    Some(Service::before(move |hook, arguments| unsafe {
        engine().map_or(PASS_ON, |engine| {
            serve(engine, role, || engine.begin(hook, default_stream, arguments))
        })
    }))
}

pub fn start(link: &'static Link) -> bool {
    let Some(light) = &link.settings.light else { return false };
    let problem = match driver::load() {
        Err(error) => Some(format!("--light needs a driver for CUDA 12.4 or later ({error})")),
        Ok(()) => (!hooks::all().any(is_drivers))
            .then(|| "the driver's functions could not be wrapped".into()),
    };
    if let Some(problem) = problem {
        link::warn(&format!("CUDA was not traced: {problem}. Record without --light."));
        link::report_missing_kernels("CUDA was not traced");
        return true;
    }
    let ids = IdSpace::next();
    let define = |hook: &Hook| {
        let name = public_name(&hook.symbol);
        let is_shown = link.settings.api.wants(name, classify(name).1);
        link::define_function(ids.small(hook.index.into()), Domain::CudaDriver, name, is_shown);
        is_shown
    };
    ending::serve(ENGINE.get_or_init(|| Engine {
        link,
        light,
        ids,
        watches_queues: link.triggers.watches_queues,
        began_ns: monotonic_ns(),
        last_correlation: AtomicU64::new(0),
        handovers: Handovers::default(),
        shown: hooks::all().map(|hook| is_drivers(hook) && define(hook)).collect(),
        captures: AtomicUsize::new(0),
        capturing: Mutex::default(),
        sent: AtomicU64::new(0),
    }));
    true
}

/// `None` if calls are only to be passed on. The child of a fork cannot use CUDA, and has another link.
#[inline(always)]
fn engine() -> Option<&'static Engine> {
    ENGINE.get().filter(|engine| engine.link.is_usable())
}

/// # Safety
/// `begin` must give a call of a function that has that role.
unsafe fn serve<'a>(engine: &Engine, role: Role, begin: impl FnOnce() -> Calling<'a>) -> Next {
    // SAFETY: the caller's promise.
    Next::Return(unsafe {
        match (role, engine.link.gate().is_idle()) {
            (Role::Transfer(layout), false) => return begin().transfer(layout),
            (Role::LaunchGraph, is_idle) => begin().graph(!is_idle),
            (Role::Change(change), _) => engine.follow(change, begin()),
            (Role::Plain, false) => begin().plain(),
            (Role::Order(ordering), false) => begin().order(ordering),
            (Role::Unknown(table), false) => {
                let calling = begin();
                let reason = format!(
                    "--light does not understand {}; record without it",
                    calling.hook.symbol
                );
                link::report_missing(table, &reason);
                calling.plain()
            }
            (_, true) => return PASS_ON,
        }
    })
}

impl Engine {
    #[inline(always)]
    fn begin<'a>(
        &'static self,
        hook: &'a Hook,
        default_stream: usize,
        arguments: &'a Arguments,
    ) -> Calling<'a> {
        let start = self.link.settings.clock.now();
        Calling { engine: self, hook, arguments, default_stream, start }
    }

    /// Not during a stream capture, which a stray call could spoil, nor under the eyes of another profiler.
    fn may_time(&self) -> bool {
        self.captures.load(SeqCst) == 0 && PROFILED_KINDS.load(SeqCst) == 0
    }

    #[inline(never)]
    fn meet_current_context(&self) {
        // SAFETY: the default stream is always valid, and is never captured.
        known::with(|known| unsafe {
            known.stream(self, wavetap_vendor::cuda_direct::LEGACY_STREAM)
        });
    }

    fn end_capture(&self, stream: usize) {
        let mut capturing = guard::lock(&self.capturing);
        if let Some(position) = capturing.iter().position(|&known| known == stream) {
            capturing.swap_remove(position);
            self.captures.fetch_sub(1, SeqCst);
        }
    }

    /// # Safety
    /// `calling` must be a call of a function that makes that change.
    #[inline(never)]
    unsafe fn follow(&self, change: Change, calling: Calling) -> i32 {
        let Calling { hook, arguments, .. } = calling;
        let &[first, second, ..] = arguments;
        // SAFETY: the caller's promise.
        unsafe {
            guard::guarded(|| match change {
                Change::BeginCapture => {
                    guard::lock(&self.capturing).push(calling.stream_handle(first));
                    self.captures.fetch_add(1, SeqCst);
                    // The housekeeper may be asking about this stream, and will not again.
                    drop(contexts::live());
                    markers::graph_begins();
                }
                Change::DestroyStream => {
                    contexts::live().iter().for_each(|context| context.state().tails.forget(first))
                }
                Change::DestroyGraph => graphs::forget(first),
                _ => {}
            });
            let status = match change {
                Change::DestroyContext(doomed) => {
                    contexts::destroy(self, doomed, first, || hook.call(arguments))
                }
                _ => calling.plain(),
            };
            guard::guarded(|| match change {
                Change::BeginCapture if status == 0 => {}
                Change::BeginCapture | Change::EndCapture => {
                    let (stream, mut is_capturing) = (calling.stream_handle(first), 0);
                    let goes_on = matches!(change, Change::EndCapture)
                        && status != 0
                        && call!(cuStreamIsCapturing(stream, &mut is_capturing))
                        && is_capturing != 0;
                    if !goes_on {
                        self.end_capture(stream);
                    }
                }
                Change::DestroyStream => {
                    self.end_capture(first);
                    known::forget_handles();
                }
                Change::UnloadCode => known::forget_handles(),
                Change::Instantiate if status == 0 => {
                    _ = graphs::add(self, *(first as *const usize), second)
                }
                Change::Update(update) if status == 0 => {
                    graphs::get(first)
                        .inspect(|graph| guard::lock(graph).update(self, update, hook, arguments));
                }
                Change::Profiler(switch) => capture::program_asks(switch, Obeyed::All),
                _ => {}
            });
            status
        }
    }

    /// Visits each context, made current, unless the driver must be left alone.
    fn visit(&self, is_ending: bool, mut action: impl FnMut(&mut State)) {
        for context in contexts::live().iter().filter(|_| is_ending || self.may_time()) {
            // SAFETY: a context is live while it is in the list.
            if let Some(_entered) = unsafe { Entered::new(context.handle) } {
                action(&mut context.state());
            }
        }
    }
}

impl Backend for Engine {
    fn poll(&self, ending: bool) -> Progress {
        let mut waiting = false;
        self.visit(ending, |state| {
            if !state.pending.is_empty() {
                // SAFETY: the context is current.
                unsafe {
                    state.instruments.iter_mut().for_each(|instruments| instruments.set_clock());
                    state.harvest(self);
                }
            }
            waiting |= !state.pending.is_empty();
        });
        Progress { waiting, sent: self.sent.load(Relaxed) }
    }

    fn list_unfinished(&self, census: Census) {
        // SAFETY: the context is current, and no stream is being captured.
        self.visit(false, |state| unsafe {
            state.list_unfinished(census);
            state.tails.check(census);
        });
    }

    /// Work that has not finished was launched all the same, and an untimed launch would have been counted.
    fn conclude(&self) {
        for context in contexts::live().iter() {
            std::mem::take(&mut context.state().pending)
                .into_iter()
                .for_each(pending::Pending::give_up);
        }
    }
}
