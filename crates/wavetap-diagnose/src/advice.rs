//! What to try, given what limits a kernel.

use wavetap_model::patterns;

use crate::facts::{BRIEF_WAVE, CONFLICTED, Facts, Memory, Unit, WASTEFUL};
use crate::limiter::{Cause, SATURATED};
use crate::roofline;
use crate::stalls::{self, MORE_IN_FLIGHT};

const COALESCE: &str =
    "give neighbouring threads neighbouring addresses, staging through shared memory if need be";
const PAD: &str = "pad or swizzle shared arrays, so that a wave's lanes fall in different banks";
const CONVERGE: &str =
    "keep a wave's lanes together: group the work by branch, and fill whole waves";
const SPILLS: &str = "keep spills and local arrays out of scratch memory";
const NARROW: &str =
    "use single precision where it is enough, or the matrix cores for matrix products";
const MORE_PER_THREAD: &str = "give each thread several elements, as in a grid-stride loop";

pub fn on(cause: Cause, facts: &Facts) -> Vec<String> {
    let kernel = &*facts.group.kernel;
    if let Some(pattern) = patterns::of(kernel) {
        return vec![pattern.hint.clone()];
    } else if patterns::is_from_library(kernel) {
        return on_library(cause).into_iter().map(String::from).collect();
    }
    let when = |fact: Option<f64>, advice| fact.map(|_| advice);
    let coalesce = facts.scattered_loads().map(|_| COALESCE);
    let pad = when(facts.at_least("shared_conflict_share", CONFLICTED), PAD);
    let converge = when(facts.below("lane_utilization", WASTEFUL), CONVERGE);
    let spills = when(facts.at_least("launch_scratch_bytes", 1.0), SPILLS);
    let lengthen = when(facts.below("wave_instructions", BRIEF_WAVE), MORE_PER_THREAD);
    let advice = match cause {
        Cause::Memory(Some(Memory::Shared)) => vec![pad.or(Some(on_memory(cause, facts)))],
        Cause::Memory(Some(Memory::L1)) => {
            vec![pad.or(coalesce).or(Some(on_memory(cause, facts))), spills]
        }
        Cause::Memory(_) => vec![coalesce.or(Some(on_memory(cause, facts))), spills],
        Cause::Compute => vec![converge.or(Some(on_compute(facts)))],
        Cause::Latency => vec![coalesce.or(pad).or(lengthen), Some(on_stall(facts)), spills],
        Cause::Resources => vec![Some(match facts.scarce_resources() {
            [true, false] => "use fewer registers (launch bounds, less unrolling), to fit more waves",
            [false, true] => "use less shared memory or more threads in a block, to fit more waves",
            _ => "fit more waves: fewer registers (launch bounds), less shared memory, or another block size",
        })],
        Cause::Imbalance => vec![lengthen.or(Some(
            "even out the work of blocks and of waves, or use more and smaller blocks to shorten the tail",
        ))],
        Cause::FewBlocks => vec![Some(
            "launch more blocks (smaller tiles, split reductions, batches), or run other kernels beside it",
        )],
        Cause::Short => vec![Some("fuse it with its neighbours, or batch several launches into one")],
        Cause::PageFaults => vec![Some("reuse buffers, or touch new ones before the kernel runs")],
        Cause::IdleCores => vec![Some(
            "use more work-groups of even cost, and check that nothing else is using the cores",
        )],
        Cause::BusyCores => vec![Some("record it on a machine that allows hardware events")],
        Cause::Impossible | Cause::Unknown | Cause::NoCounters => Vec::new(),
    };
    advice.into_iter().flatten().map(String::from).collect()
}

/// Users cannot rewrite such a kernel, but choose what it is given.
fn on_library(cause: Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::Memory(_) => {
            "it is a library kernel, so reduce the data that it moves: use narrower types, or fuse operators"
        }
        Cause::Compute => "it is a library kernel, so give it narrower types or less work",
        Cause::Latency | Cause::Resources | Cause::Imbalance | Cause::FewBlocks => {
            "it is a library kernel, so give it larger, contiguous, aligned inputs, and let the library tune itself"
        }
        Cause::Short => "it is a library kernel, so batch its calls, or launch them as a graph",
        _ => return None,
    })
}

fn on_memory(cause: Cause, facts: &Facts) -> &'static str {
    let of_roof = facts.dram_rate().and_then(|(_, of_roof)| of_roof);
    let is_full = [facts.memory, of_roof].into_iter().flatten().any(|load| load >= SATURATED);
    match cause {
        Cause::Memory(Some(Memory::L2)) => {
            "reuse data nearer the threads: larger tiles in shared memory or registers"
        }
        Cause::Memory(Some(Memory::L1 | Memory::Shared)) => {
            "make fewer and wider accesses, and keep reused values in registers"
        }
        _ if is_full => "move fewer bytes: fuse kernels, use narrower types, or tile for reuse",
        _ => "use wider loads and several elements a thread, or move fewer bytes by fusing kernels",
    }
}

fn on_compute(facts: &Facts) -> &'static str {
    let work = roofline::arithmetic(facts.panel, facts.group).ok();
    let of_roof = work.and_then(|work| Some(work.rate / work.roof?));
    let is_other_work =
        facts.get("flops") == Some(0.0) || of_roof.is_some_and(|share| share < 0.35);
    match facts.busiest_unit() {
        _ if facts.cores().is_some() => "run fewer instructions: check that the kernel vectorises",
        Some((Unit::Matrix, SATURATED..)) => {
            "little is left to gain but from narrower types, sparsity or less arithmetic"
        }
        Some((Unit::Matrix, _)) => {
            "feed the matrix cores: larger tiles, deeper pipelining, sizes that fill whole tiles"
        }
        Some((Unit::Double, _)) => NARROW,
        Some((Unit::Scalar, _)) => {
            "cut loop and branch overhead: unroll, and hoist what is uniform"
        }
        _ if is_other_work => {
            "cut integer, address and conversion work: 32-bit indices, no division, hoisted invariants"
        }
        _ if facts.at_least("fp64_share", 50.0).is_some() => NARROW,
        Some((Unit::Issue, _)) if of_roof.is_none() => {
            "run fewer instructions: wider loads, hoisted index work, the matrix cores for matrix products"
        }
        _ => {
            "do less arithmetic, use packed or narrower types, or the matrix cores for matrix products"
        }
    }
}

fn on_stall(facts: &Facts) -> &'static str {
    match facts.largest_stall().and_then(|(id, _)| stalls::find(id)) {
        _ if facts.cores().is_some() => "walk memory in order, in blocks that fit the caches",
        Some(stall) => stall.remedy,
        None => MORE_IN_FLIGHT,
    }
}
