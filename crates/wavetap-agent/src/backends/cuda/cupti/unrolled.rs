//! Tells apart the kernels of a graph that is launched node by node.
//!
//! CUPTI gives all that a runtime call does that call's id. So each node but the first gets an id and a call of the
//! agent's making. A call's kernels are reported in the order of their launches, since they share a stream.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wavetap_wire::record::{Call, Effect, Work};

use crate::backends::cuda::unrolling;
use crate::{guard, thread};

/// CUPTI's ids never get this far, and an `IdSpace` goes further.
const FIRST_OWN_ID: u64 = 500_000_000_000_000;

struct Node {
    correlation: u64,
    graph: u32,
    id: u64,
}

/// By CUPTI's id.
static AWAITED: Mutex<BTreeMap<u64, VecDeque<Node>>> = Mutex::new(BTreeMap::new());

/// Gives the id that a launch, which is being entered, is to have in records. `function` is one that is not shown.
pub fn note_launch(given: u64, first_id: u64, function: u16) -> u64 {
    thread_local!(static LAST_GIVEN: Cell<u64> = const { Cell::new(0) });
    static OWN_IDS: AtomicU64 = AtomicU64::new(FIRST_OWN_ID);
    let Some((graph, id)) = unrolling::current_node() else { return given };
    let mut correlation = given;
    if LAST_GIVEN.replace(given) == given {
        correlation = first_id + OWN_IDS.fetch_add(1, Relaxed);
        thread::with(None, |thread| {
            let (start, tid) = (thread.ring.clock.now(), thread.ring.tid);
            thread.note_call(start);
            let call = Call {
                start,
                end: start,
                correlation,
                status: 0,
                function,
                effect: Effect::Work as u16,
                tid,
            };
            thread.ring.send(None, &call, &[]);
        });
    }
    guard::lock(&AWAITED).entry(given).or_default().push_back(Node { correlation, graph, id });
    correlation
}

/// For each kernel that CUPTI reports.
pub fn complete(work: Work) -> Work {
    let mut awaited = guard::lock(&AWAITED);
    let Some(nodes) = awaited.get_mut(&work.correlation) else { return work };
    let node = nodes.pop_front();
    if nodes.is_empty() {
        awaited.remove(&work.correlation);
    }
    node.map_or(work, |node| Work {
        correlation: node.correlation,
        graph: node.graph,
        graph_node: node.id,
        ..work
    })
}
