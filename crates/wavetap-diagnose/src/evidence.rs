//! The measurements that a diagnosis rests on, in words.

use wavetap_base::units::{number, percent};
use wavetap_counters::catalogue::DURATION;

use crate::facts::{BRIEF_WAVE, CONFLICTED, Facts, MEMORY, Memory, Scatter, Unit, WASTEFUL};
use crate::limiter::{Cause, SATURATED};
use crate::{Blank, gauge, impossible, roofline, stalls};

type Clause = Option<String>;

pub fn of(cause: Cause, facts: &Facts) -> Vec<String> {
    let hits = |id, cache| facts.get(id).map(|rate| format!("{cache} hit rate {}", percent(rate)));
    let clauses = match cause {
        Cause::Memory(level) => {
            let hits = match level {
                Some(Memory::Dram) | None => hits("l2_hit_rate", "L2"),
                Some(Memory::L2) => hits("l1_hit_rate", "L1"),
                Some(Memory::L1 | Memory::Shared) => None,
            };
            vec![
                memory(facts),
                waste(facts),
                conflicts(facts),
                hits,
                compute(facts),
                balance(facts),
                doubt(facts),
            ]
        }
        Cause::Compute => {
            let load = compute(facts).or_else(|| ipc(facts));
            vec![
                load,
                arithmetic(facts),
                lanes(facts),
                memory_in_brief(facts),
                balance(facts),
                doubt(facts),
            ]
        }
        Cause::Latency => {
            let load = loads(facts).or_else(|| ipc(facts));
            vec![load, stall(facts), waste(facts), conflicts(facts), brevity(facts)]
        }
        Cause::Resources => vec![occupancy(facts), resources(facts), loads(facts)],
        Cause::Imbalance => vec![occupancy(facts), brevity(facts), loads(facts)],
        Cause::FewBlocks => vec![blocks(facts), loads(facts), cores(facts)],
        Cause::Short if impossible::find(facts).is_some() => vec![length(facts)],
        Cause::Short => vec![length(facts), blocks(facts), loads(facts)],
        Cause::PageFaults | Cause::IdleCores => vec![faults(facts), cores(facts)],
        Cause::BusyCores => {
            let doubt = "software events cannot tell compute from memory".to_owned();
            vec![cores(facts), faults(facts), Some(doubt)]
        }
        Cause::Impossible => vec![impossible::find(facts).map(|impossible| impossible.finding)],
        Cause::Unknown => {
            let hits = hits("l2_hit_rate", "L2");
            // Device memory may be the busiest, though its peak is unknown.
            let is_unrated =
                facts.get("dram_throughput").is_none() && facts.busiest_memory().is_some();
            let dram = dram_rate(facts).filter(|_| is_unrated);
            vec![
                compute(facts),
                dram,
                memory(facts),
                hits,
                occupancy(facts),
                stall(facts),
                doubt(facts),
            ]
        }
        Cause::NoCounters => vec![facts.blank(DURATION).map(|blank| blank.to_string())],
    };
    clauses.into_iter().flatten().collect()
}

fn memory(facts: &Facts) -> Clause {
    let Some((level, load)) = facts.busiest_memory() else {
        return facts
            .memory
            .map(|load| format!("memory at {} of peak", percent(load)))
            .or_else(|| dram_rate(facts));
    };
    let detail = match facts.dram_rate().filter(|_| level == Memory::Dram) {
        Some((rate, _)) if load.round() > 100.0 && facts.limit("dram_throughput") > 100.0 => {
            format!(" ({} GB/s, so the cache in front of it serves some)", number(rate))
        }
        // A roof that was measured is lower than the peak.
        Some((rate, Some(of_roof))) if of_roof > load + 5.0 => {
            format!(" ({} GB/s, {} of the measured roof)", number(rate), percent(of_roof))
        }
        Some((rate, _)) => format!(" ({} GB/s)", number(rate)),
        None => String::new(),
    };
    Some(format!("{} at {} of peak{detail}", level_name(level), percent(load)))
}

fn dram_rate(facts: &Facts) -> Clause {
    facts.dram_rate().map(|(rate, _)| format!("DRAM at {} GB/s", number(rate)))
}

fn level_name(level: Memory) -> &'static str {
    match level {
        Memory::Dram => "DRAM",
        Memory::L2 => "L2",
        Memory::L1 => "L1",
        Memory::Shared => "shared memory",
    }
}

fn memory_in_brief(facts: &Facts) -> Clause {
    let (name, load) = match facts.busiest_memory() {
        Some((level, load)) => (level_name(level), load),
        None => ("memory", facts.memory?),
    };
    Some(format!("{name} at {}", percent(load)))
}

fn compute(facts: &Facts) -> Clause {
    Some(match facts.busiest_unit() {
        Some((Unit::Matrix, load)) => format!("matrix cores {} busy", percent(load)),
        Some((Unit::Vector, load)) => format!("vector units {} busy", percent(load)),
        Some((Unit::Scalar, load)) => format!("scalar units {} busy", percent(load)),
        Some((Unit::Double, load)) => format!("FP64 units {} busy", percent(load)),
        Some((Unit::Issue, load)) => format!("instruction issue at {} of peak", percent(load)),
        None => format!("compute at {} of peak", percent(facts.compute?)),
    })
}

fn loads(facts: &Facts) -> Clause {
    let (compute, memory) = (percent(facts.compute?), percent(facts.memory?));
    Some(format!("compute at {compute} and memory at {memory} of peak"))
}

fn balance(facts: &Facts) -> Clause {
    let (compute, memory) = (facts.compute?, facts.memory?);
    let is_balanced = compute.min(memory) >= SATURATED && facts.busiest_memory()?.0 == Memory::Dram;
    is_balanced.then(|| "improving only one of the two will gain little".into())
}

fn ipc(facts: &Facts) -> Clause {
    Some(format!("{} instructions a cycle", number(facts.get("ipc")?)))
}

fn arithmetic(facts: &Facts) -> Clause {
    let Ok(work) = roofline::arithmetic(facts.panel, facts.group) else {
        return (facts.get("flops")? == 0.0).then(|| "no floating-point work".into());
    };
    let of_roof = work.roof.map(|roof| {
        format!(
            ", {} of the {} roof",
            percent(100.0 * work.rate / roof),
            roofline::title(&work.kind)
        )
    });
    Some(format!("{} GFLOP/s{}", number(work.rate), of_roof.unwrap_or_default()))
}

fn lanes(facts: &Facts) -> Clause {
    Some(format!("{} of lanes active", percent(facts.below("lane_utilization", WASTEFUL)?)))
}

fn waste(facts: &Facts) -> Clause {
    Some(match facts.scattered_loads()? {
        Scatter::BytesUsed(used) => format!("loads use {} of the bytes they fetch", percent(used)),
        Scatter::Sectors(sectors) => format!("a wave's load touches {} sectors", number(sectors)),
    })
}

fn conflicts(facts: &Facts) -> Clause {
    let share = facts.at_least("shared_conflict_share", CONFLICTED)?;
    Some(format!("bank conflicts take {} of shared memory's time", percent(share)))
}

fn stall(facts: &Facts) -> Clause {
    let (id, share) = facts.largest_stall()?;
    let wait = stalls::find(id).map_or(format!("in {id}"), |stall| stall.wait.into());
    Some(format!("waves spend {} of their time {wait}", percent(share)))
}

fn brevity(facts: &Facts) -> Clause {
    let instructions = facts.below("wave_instructions", BRIEF_WAVE)?;
    Some(format!("a wave runs only {instructions:.0} instructions"))
}

fn occupancy(facts: &Facts) -> Clause {
    let is_limited = facts.below("theoretical_occupancy", 100.0).is_some();
    match ["occupancy", "theoretical_occupancy"].map(|id| facts.get(id).map(percent)) {
        [Some(resident), Some(allowed)] => {
            Some(format!("occupancy {resident} of a possible {allowed}"))
        }
        [Some(resident), None] => Some(format!("occupancy {resident}")),
        [None, allowed] => Some(format!("occupancy at most {}", allowed.filter(|_| is_limited)?)),
    }
}

fn resources(facts: &Facts) -> Clause {
    let uses = [
        ("launch_registers", "registers a thread"),
        ("launch_shared_bytes", "shared bytes a block"),
        ("launch_block_threads", "threads a block"),
    ];
    let uses = uses.iter().filter_map(|(id, noun)| {
        Some(format!("{} {noun}", number(facts.at_least(id, 1.0)?.round())))
    });
    Some(uses.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
}

fn length(facts: &Facts) -> Clause {
    let (typical, mean) = (facts.microseconds()?, facts.get(DURATION)? / 1e3);
    let is_even = typical < 1.2 * mean;
    let start = if is_even { "it runs for" } else { "its time goes on launches of about" };
    Some(format!("{start} {} µs", number(typical)))
}

fn blocks(facts: &Facts) -> Clause {
    let launch = facts.get("launch_blocks").map(|blocks| match blocks.round() {
        1.0 => "1 block".into(),
        blocks => format!("{} blocks", number(blocks)),
    });
    match (launch, facts.below("device_fill", 100.0).map(percent)) {
        (Some(launch), Some(fill)) => Some(format!("{launch}, {fill} of what the device holds")),
        (None, Some(fill)) => Some(format!("the launch fills {fill} of the device")),
        (launch, None) => launch,
    }
}

fn cores(facts: &Facts) -> Clause {
    let (busy, cores) = facts.cores()?;
    let of_all = cores.map(|cores| format!(" of {cores}")).unwrap_or_default();
    Some(format!("{}{of_all} cores busy", number(busy)))
}

fn faults(facts: &Facts) -> Clause {
    Some(format!("{} page faults a launch", number(facts.at_least("page_faults", 1.0)?.round())))
}

/// Why the two loads that decide are not both known.
fn doubt(facts: &Facts) -> Clause {
    let (id, blank) = facts.unknown_load().filter(|_| facts.cores().is_none())?;
    let other = if id == MEMORY { facts.compute } else { facts.memory };
    Some(match (blank, &facts.panel.model.architecture) {
        (Blank::Undefined, Some(architecture)) => {
            format!("wavetap has no peaks for {architecture}")
        }
        (Blank::Undefined, None) => "the device's architecture was not recorded".into(),
        (Blank::NoConstant(names), _) => gauge::unknown(&names),
        (Blank::NotCollected(_), _) if other.is_none() => "not every unit was counted".into(),
        (Blank::NotCollected(_), _) => format!("{id} was not counted"),
        (blank, _) => format!("no {id}: {blank}"),
    })
}
