//! What to try, given what limits a kernel.

use wavetap_counters::catalogue::SPEED_OF_LIGHT;

use crate::evidence::{BRIEF_WAVE, CONFLICTED, WASTEFUL};
use crate::facts::{COMPUTE, Facts, MEMORY, Memory, Unit};
use crate::limiter::{Cause, SATURATED};
use crate::{Blank, roofline};

const COALESCE: &str =
    "give neighbouring threads neighbouring addresses, staging through shared memory if need be";
const PAD: &str = "pad or swizzle shared arrays, so that a wave's lanes fall in different banks";
const CONVERGE: &str =
    "keep a wave's lanes together: group the work by branch, and fill whole waves";
const SPILLS: &str = "keep spills and local arrays out of scratch memory";
const MORE_IN_FLIGHT: &str =
    "keep more loads in flight: wider loads, and several before the first use";
const MORE_PER_THREAD: &str = "give each thread several elements, as in a grid-stride loop";

pub fn on(cause: Cause, facts: &Facts) -> Vec<String> {
    let when = |fact: Option<f64>, advice| fact.map(|_| advice);
    let coalesce = when(facts.below("load_efficiency", WASTEFUL), COALESCE);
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
        Cause::Resources => vec![Some(
            "fit more waves: fewer registers (launch bounds), less shared memory, or another block size",
        )],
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
        Cause::Unknown | Cause::NoCounters => Vec::new(),
    };
    advice.into_iter().flatten().map(String::from).chain(to_learn_more(cause, facts)).collect()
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
        Some((Unit::Scalar, _)) => {
            "cut loop and branch overhead: unroll, and hoist what is uniform"
        }
        _ if is_other_work => {
            "cut integer, address and conversion work: 32-bit indices, no division, hoisted invariants"
        }
        _ if facts.at_least("fp64_share", 50.0).is_some() => {
            "use single precision where it is enough, or the matrix cores for matrix products"
        }
        _ => {
            "do less arithmetic, use packed or narrower types, or the matrix cores for matrix products"
        }
    }
}

fn on_stall(facts: &Facts) -> &'static str {
    match facts.largest_stall().map(|(id, _)| id) {
        _ if facts.cores().is_some() => "walk memory in order, in blocks that fit the caches",
        Some("stall_barrier") => {
            "use fewer barriers or smaller blocks, and even out work between them"
        }
        Some("stall_dependency") => {
            "interleave independent work: unroll, with several accumulators"
        }
        Some("stall_issue") => "spread work over more kinds of unit, and avoid slow instructions",
        _ => MORE_IN_FLIGHT,
    }
}

/// What to collect or to give, where that would sharpen the diagnosis.
fn to_learn_more(cause: Cause, facts: &Facts) -> Option<String> {
    let uncollected = |ids: &[&str], gain| {
        let ids: Vec<_> = ids.iter().copied().filter(|id| facts.is_uncollected(id)).collect();
        let set = (!ids.is_empty()).then(|| facts.panel.set_with(&ids))?;
        Some(format!("record with --counters {set} to see {gain}"))
    };
    match cause {
        Cause::Latency if facts.largest_stall().is_none() => {
            uncollected(&facts.stall_ids().collect::<Vec<_>>(), "what its waves wait for")
        }
        Cause::Memory(Some(Memory::Shared)) => {
            uncollected(&["shared_conflict_share"], "its bank conflicts")
        }
        Cause::Memory(Some(Memory::L1)) => {
            uncollected(&["load_efficiency", "shared_conflict_share"], "what its accesses waste")
        }
        Cause::Memory(_) => uncollected(&["load_efficiency"], "whether its loads are coalesced"),
        Cause::Compute => uncollected(&["flops"], "how much of this is useful arithmetic"),
        Cause::Unknown => match [MEMORY, COMPUTE].into_iter().find_map(|id| facts.blank(id))? {
            Blank::NotCollected(_) => Some(format!("record with --counters {SPEED_OF_LIGHT}")),
            Blank::NoConstant(name) => Some(format!("give --constant {name}=VALUE")),
            Blank::Undefined if facts.panel.model.architecture.is_none() => {
                Some("name it with --architecture, such as gfx942 or sm_90".into())
            }
            Blank::Undefined => Some(format!("define {COMPUTE} and {MEMORY} in a --metrics file")),
            _ => None,
        },
        _ => None,
    }
}
