//! What waves wait for, and what helps.

pub struct Stall {
    id: &'static str,
    /// Follows "waves spend 40% of their time".
    pub wait: &'static str,
    pub remedy: &'static str,
}

pub const MORE_IN_FLIGHT: &str =
    "keep more loads in flight: wider loads, and several before the first use";

const STALLS: [Stall; 8] = [
    Stall { id: "stall_memory", wait: "waiting for memory", remedy: MORE_IN_FLIGHT },
    Stall {
        id: "stall_shared",
        wait: "waiting for shared memory or special functions",
        remedy: "keep reused values in registers, and make fewer and wider shared accesses",
    },
    Stall {
        id: "stall_memory_queue",
        wait: "waiting for room in a memory queue",
        remedy: "issue fewer and wider loads and stores",
    },
    Stall {
        id: "stall_barrier",
        wait: "at barriers",
        remedy: "use fewer barriers or smaller blocks, and even out work between them",
    },
    Stall {
        id: "stall_fence",
        wait: "at memory fences",
        remedy: "use fewer fences, of the narrowest scope that is correct",
    },
    Stall {
        id: "stall_dependency",
        wait: "waiting for earlier results",
        remedy: "interleave independent work: unroll, with several accumulators",
    },
    Stall {
        id: "stall_issue",
        wait: "waiting to issue",
        remedy: "spread work over more kinds of unit, and avoid slow instructions",
    },
    Stall {
        id: "stall_fetch",
        wait: "waiting for instructions",
        remedy: "shrink the code: less unrolling and inlining",
    },
];

/// `None` for one that a user has defined.
pub fn find(id: &str) -> Option<&'static Stall> {
    STALLS.iter().find(|stall| stall.id == id)
}
