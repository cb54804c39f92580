//! HSA's API calls. The runtime loads the agent as a tool, and lets it replace entries of its tables.

use std::ffi::c_char;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use wavetap_vendor::rocm::hip::FUNCTION_ID_LIMIT;
use wavetap_vendor::rocm::hsa::{
    self, CORE_FUNCTIONS, FUNCTIONS, PointerInfo, ROOT_MAJOR, RootTable, TABLE_MAJOR, TableHeader,
};
use wavetap_vendor::with_hsa_functions;
use wavetap_wire::Table;
use wavetap_wire::record::{Call, Domain, Effect, UNKNOWN};

use super::hip::MOST_RUNTIMES;
use super::{CALL, IDS, hsa_copies, inspection, queues};
use crate::wrapping::{self, Next, Status, wrapper};
use crate::{guard, link, thread};

/// The runtime's own functions. They are set again if it is shut down and restarted.
static ORIGINALS: [AtomicUsize; FUNCTIONS.len()] = [const { AtomicUsize::new(0) }; FUNCTIONS.len()];
/// What a traced call goes on to: the runtime's function, or the agent's own in front of that.
static NEXT: [AtomicUsize; FUNCTIONS.len()] = [const { AtomicUsize::new(0) }; FUNCTIONS.len()];
/// Whether `--api` wants each function, and its effect.
static CHOICES: OnceLock<Vec<(bool, Effect)>> = OnceLock::new();

/// A function's place in the tables. Use it in `const` blocks, where a wrong name cannot compile.
pub const fn entry(name: &str) -> usize {
    wrapping::position(FUNCTIONS, name).unwrap()
}

/// Calls the runtime, unrecorded, and gives its result. Arguments that are not given are 0.
///
/// # Safety
/// The arguments must be valid for that function.
pub unsafe fn forward<const N: usize>(function: usize, arguments: [usize; N]) -> usize {
    const FAILURE: usize = 0x1000;
    // SAFETY: the caller's promise.
    unsafe { wrapping::invoke(ORIGINALS[function].load(Relaxed), arguments) }.unwrap_or(FAILURE)
}

/// Calls a function of the runtime's by its name, unrecorded, and says whether it succeeded. It is unsafe.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::backends::amd::hsa::forward(
            const { $crate::backends::amd::hsa::entry(stringify!($function)) },
            [$($argument as usize),*],
        ) as u32 == 0
    };
}

pub(super) use call;

/// Turns the runtime's times into nanoseconds.
pub fn nanoseconds(times: [u64; 2]) -> Option<[u64; 2]> {
    static TICKS_PER_SECOND: OnceLock<u64> = OnceLock::new();
    let &rate = TICKS_PER_SECOND.get_or_init(|| {
        let mut rate = 0u64;
        // SAFETY: that is a place for the answer.
        unsafe { _ = call!(hsa_system_get_info(hsa::TIMESTAMP_FREQUENCY, &raw mut rate)) };
        rate
    });
    (rate > 0)
        .then(|| times.map(|ticks| (u128::from(ticks) * 1_000_000_000 / u128::from(rate)) as u64))
}

/// `None` for memory that the runtime has neither allocated nor pinned.
pub fn pointer_info(address: u64) -> Option<PointerInfo> {
    let mut info =
        PointerInfo { own_bytes: size_of::<PointerInfo>() as u32, ..PointerInfo::default() };
    // SAFETY: any address may be asked about, and `info` states its own size.
    (unsafe { call!(hsa_amd_pointer_info(address, &raw mut info)) } && info.is_allocation())
        .then_some(info)
}

fn function_id(index: usize) -> u16 {
    IDS.small(MOST_RUNTIMES as u32 * FUNCTION_ID_LIMIT + index as u32)
}

/// A packet is dispatched by no function, so this one is made up, to lead from a kernel to its thread.
pub fn dispatching_function() -> u16 {
    function_id(FUNCTIONS.len())
}

/// The runtime is shutting down, and all of its handles are about to go.
#[unsafe(no_mangle)]
pub extern "C" fn OnUnload() {
    guard::guarded(|| {
        inspection::forget_runtime();
        queues::forget_runtime();
        super::forget_gpus();
    });
}

/// # Safety
/// `root` must be the runtime's `HsaApiTable`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn OnLoad(
    root: *mut RootTable,
    _: u64,
    _: u64,
    _: *const *const c_char,
) -> bool {
    // SAFETY: the caller's promise.
    guard::guarded(|| unsafe { install(root.as_ref()?) }).flatten().is_some()
}

/// A table's function pointers, if its version is the one that is known.
///
/// # Safety
/// `header` must be null or begin one of the runtime's tables.
unsafe fn entries<'a>(header: *mut TableHeader) -> Option<&'a mut [usize]> {
    // SAFETY: the caller's promise, and the table states its own size.
    unsafe {
        let bytes = header.as_ref().filter(|header| header.major == TABLE_MAJOR)?.bytes as usize;
        Some(std::slice::from_raw_parts_mut(
            header.add(1).cast(),
            bytes.checked_sub(size_of::<TableHeader>())? / size_of::<usize>(),
        ))
    }
}

/// # Safety
/// As for `OnLoad`.
unsafe fn install(root: &RootTable) -> Option<()> {
    let link = link::get()?;
    // SAFETY: the caller's promise.
    let tables = (root.header.major == ROOT_MAJOR)
        .then(|| unsafe { entries(root.core).zip(entries(root.extension)) });
    let Some((core, extension)) = tables.flatten() else {
        link::warn(
            "HSA was not traced: its API tables have a version that wavetap does not know. Record with rocprofv3 instead.",
        );
        return None;
    };
    let define = |(index, (name, _)): (usize, &(&str, usize))| {
        let (effect, by_default) = hsa::classify(name);
        let shown = link.settings.api.wants(name, by_default);
        link::define_function(function_id(index), Domain::Hsa, name, shown);
        if link.settings.hsa { (shown, effect) } else { (false, Effect::Nothing) }
    };
    link::define_function(dispatching_function(), Domain::Hsa, "dispatch", false);
    let (choices, wrappers) =
        (CHOICES.get_or_init(|| FUNCTIONS.iter().enumerate().map(define).collect()), addresses());

    // A newer runtime's tables go on past ours, and an older one's stop short.
    for (index, slot) in
        (0..CORE_FUNCTIONS).zip(core).chain((CORE_FUNCTIONS..FUNCTIONS.len()).zip(extension))
    {
        ORIGINALS[index].store(*slot, Relaxed);
        *slot = queues::replacement(index).filter(|_| *slot != 0).unwrap_or(*slot);
        NEXT[index].store(*slot, Relaxed);
        if let Some(wrapper) =
            wrappers[index].filter(|_| *slot != 0 && choices[index] != (false, Effect::Nothing))
        {
            *slot = wrapper;
        }
    }
    let [iterate, info] = const { [entry("hsa_iterate_agents"), entry("hsa_agent_get_info")] }
        .map(|index| ORIGINALS[index].load(Relaxed));
    if iterate != 0 && info != 0 {
        // SAFETY: these are those functions.
        super::define_gpus(|| unsafe { hsa::gpus_through(iterate, info) });
    }
    Some(())
}

/// # Safety
/// `arguments` must be the program's, and `next` the runtime's version of the function.
#[inline(never)]
unsafe fn trace(index: usize, status: Status, arguments: &mut [usize], next: Next) -> usize {
    let (shown, effect) = CHOICES.wait()[index];
    let table = shown.then_some(Table::ApiCalls);
    let link = guard::guarded(link::get).flatten().filter(|link| !link.gate().is_idle());
    let state = CALL.with(|call| {
        (!call.muted.get()).then(|| (call.in_hip_call.get(), call.next_correlation()))
    });
    let Some((link, (in_hip_call, correlation))) = link.zip(state) else { return next(arguments) };
    let clock = link.settings.clock;

    // HIP reports its own copies, which would otherwise be counted twice.
    let follows = effect == Effect::Work && !in_hip_call;
    // SAFETY: the caller's promise.
    let copy = follows
        .then(|| guard::guarded(|| unsafe { hsa_copies::prepare(index, arguments, correlation) }))
        .flatten()
        .flatten();
    let (start, result, end) = (clock.now(), next(arguments), clock.now());

    if shown || follows {
        thread::with(table, |thread| {
            let status =
                if status == Status::Returned { u64::from(result as u32) } else { UNKNOWN };
            let effect = if follows { Effect::Work } else { Effect::Nothing } as u16;
            let call = Call {
                start,
                end,
                correlation,
                status,
                function: function_id(index),
                effect,
                tid: thread.ring.tid,
            };
            thread.ring.send(table, &call, &[]);
        });
    }
    if follows {
        guard::guarded(|| hsa_copies::issued(copy, result as u32 == 0));
    }
    result
}

macro_rules! wrappers {
    ($($name:ident($count:tt) $status:ident,)*) => {
        /// Each entry's wrapper, in the tables' order.
        fn addresses() -> Vec<Option<usize>> {
            vec![$({
                const INDEX: usize = entry(stringify!($name));
                wrapper!($count, NEXT[INDEX].load(Relaxed), |arguments, next| trace(INDEX, Status::$status, arguments, next))
            }),*]
        }
    };
}

with_hsa_functions!(wrappers);
