//! The collectives of NCCL, and of RCCL, which has the same functions.

use std::cell::{Cell, RefCell};

use wavetap_vendor::LoadedObject;
use wavetap_wire::record::{Collective, CollectiveCall, UNKNOWN};

use crate::backend::Watcher;
use crate::hooks::{self, Arguments, Hook, Service};
use crate::{guard, link, thread, wrapping};

pub const WATCHER: Watcher = Watcher { hook: hook_library, check: || {} };

/// The positions of a function's count and communicator, and of its peer or root. The type follows the count.
type Layout = (usize, usize, Option<usize>);

const FUNCTIONS: [(&str, Collective, Layout); 12] = [
    ("ncclAllReduce", Collective::AllReduce, (2, 5, None)),
    ("ncclAllGather", Collective::AllGather, (2, 4, None)),
    ("ncclReduceScatter", Collective::ReduceScatter, (2, 5, None)),
    ("ncclAlltoAll", Collective::AllToAll, (2, 4, None)),
    ("ncclAllToAll", Collective::AllToAll, (2, 4, None)),
    ("ncclBroadcast", Collective::Broadcast, (2, 5, Some(4))),
    ("ncclBcast", Collective::Broadcast, (1, 4, Some(3))),
    ("ncclReduce", Collective::Reduce, (2, 6, Some(5))),
    ("ncclGather", Collective::Gather, (2, 5, Some(4))),
    ("ncclScatter", Collective::Scatter, (2, 5, Some(4))),
    ("ncclSend", Collective::Send, (1, 4, Some(3))),
    ("ncclRecv", Collective::Receive, (1, 4, Some(3))),
];
/// A communicator that does not block gives this for a call that it has accepted.
const IN_PROGRESS: i32 = 7;

thread_local! {
    /// How many groups are open, and the calls whose kernels will be launched as the outermost ends.
    static GROUPS: RefCell<(u32, Vec<CollectiveCall>)> = const { RefCell::new((0, Vec::new())) };
    /// `Some` during a call, with its communicator's id once that is known.
    static COMMUNICATOR: Cell<Option<u64>> = const { Cell::new(None) };
}

/// NCCL tells the id that all ranks know a communicator by only to NVTX.
#[inline(always)]
pub fn note_communicator(id: impl FnOnce() -> Option<u64>) {
    if COMMUNICATOR.get().is_some() {
        COMMUNICATOR.set(id().or(COMMUNICATOR.get()));
    }
}

fn hook_library(library: &LoadedObject) {
    let Some(name) = ["libnccl.so", "librccl.so"].into_iter().find(|name| library.is_named(name))
    else {
        return;
    };
    let Some(questions) = hooks::settings()
        .and(library.function("ncclCommCount").zip(library.function("ncclCommUserRank")))
    else {
        return;
    };
    let choose = |symbol: &str| -> Option<Service> {
        Some(match symbol {
            "ncclGroupStart" => Service::around(|hook, arguments| group(hook, arguments, 1)),
            "ncclGroupEnd" => Service::around(|hook, arguments| group(hook, arguments, -1)),
            _ => {
                let &(_, operation, layout) =
                    FUNCTIONS.iter().find(|(name, ..)| *name == symbol)?;
                Service::around(move |hook, arguments| {
                    collective(hook, arguments, (operation, layout), questions.into())
                })
            }
        })
    };
    // SAFETY: this is a watcher, and each service is chosen by its function's name.
    unsafe { hooks::install(library, name, choose) };
}

fn group(hook: &Hook, arguments: &Arguments, change: i32) -> i32 {
    // SAFETY: a service is given only its own function's arguments.
    let status = unsafe { hook.call(arguments) };
    hold_or_send(change, None);
    status
}

/// `questions` are the functions that give a communicator's size and this process's rank in it.
fn collective(
    hook: &Hook,
    given: &Arguments,
    (operation, (count, communicator, peer)): (Collective, Layout),
    questions: [usize; 2],
) -> i32 {
    // One of these functions may call another.
    let link = guard::guarded(link::get)
        .flatten()
        .filter(|link| !link.gate().is_idle() && COMMUNICATOR.get().is_none());
    // SAFETY: a service is given only its own function's arguments, whose communicator is live if the call succeeded.
    unsafe {
        let Some(clock) = link.map(|link| link.settings.clock) else { return hook.call(given) };
        COMMUNICATOR.set(Some(0));
        let (start, status, end, group) =
            (clock.now(), hook.call(given), clock.now(), COMMUNICATOR.take().unwrap_or(0));
        if [0, IN_PROGRESS].contains(&status) {
            let [group_size, rank] = questions.map(|question| {
                let mut answer = -1i32;
                wrapping::invoke(question, [given[communicator], &raw mut answer as usize]);
                answer
            });
            let (elements, element_type) = (given[count] as u64, given[count + 1] as u32);
            let (operation, peer) =
                (operation as u32, peer.map_or(UNKNOWN, |peer| u64::from(given[peer] as u32)));
            hold_or_send(
                0,
                Some(CollectiveCall {
                    start,
                    end,
                    launched_by: end,
                    group,
                    elements,
                    peer,
                    element_type,
                    operation,
                    group_size,
                    rank,
                }),
            );
        }
        status
    }
}

fn hold_or_send(change: i32, call: Option<CollectiveCall>) {
    let _ = GROUPS.try_with(|groups| {
        let Ok(mut groups) = groups.try_borrow_mut() else { return };
        let (open, held) = &mut *groups;
        *open = open.saturating_add_signed(change);
        held.extend(call);
        for call in held.drain(..if *open == 0 { held.len() } else { 0 }) {
            thread::with(None, |thread| {
                if !thread.ring.send(None, &CollectiveCall { launched_by: thread.ring.clock.now(), ..call }, &[]) {
                    link::warn("The sizes of some collectives did not fit the buffer. Raise --buffer-size.");
                }
            });
        }
    });
}
