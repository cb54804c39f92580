//! Finds the load that a stalled instruction waits for, by following its registers back.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use crate::code::Function;
use crate::sass::Text;
use crate::stalls::{Memory, Weighed};

/// The reasons for which an instruction waits for a load's register.
const WAITS: [(&str, Memory); 2] =
    [("long_scoreboard", Memory::Global), ("short_scoreboard", Memory::Shared)];
/// A pipelined loop's load may be a whole iteration before its use.
const MOST_STEPS: usize = 4000;

/// Samples of the instruction at `waiter`, which were spent waiting for the one at `load`.
#[derive(PartialEq, Debug)]
pub struct Wait {
    pub waiter: i64,
    pub load: i64,
    pub is_shared: bool,
    pub samples: Weighed,
}

struct Flow<'a> {
    instructions: Vec<(i64, Text<'a>)>,
    /// By an offset, the positions of the jumps to it.
    jumps_to: HashMap<i64, Vec<usize>>,
}

impl<'a> Flow<'a> {
    fn of(function: &'a Function) -> Self {
        let known = function
            .sites
            .range(0..)
            .filter_map(|(&offset, site)| Some((offset, Text::parse(site.text.as_ref()?))));
        let (instructions, mut jumps_to) = (Vec::from_iter(known), HashMap::<_, Vec<_>>::default());
        for (at, (_, text)) in instructions.iter().enumerate() {
            text.target().inspect(|&target| jumps_to.entry(target).or_default().push(at));
        }
        Self { instructions, jumps_to }
    }

    fn before(&self, at: usize) -> impl Iterator<Item = usize> {
        let falls_through = |previous: &usize| {
            let text = &self.instructions[*previous].1;
            !text.is_jump() || text.is_conditional()
        };
        let jumps = self.jumps_to.get(&self.instructions[at].0).into_iter().flatten().copied();
        at.checked_sub(1).filter(falls_through).into_iter().chain(jumps)
    }

    /// The nearest load that fills a register which the instruction is the first to read. Loads
    /// finish mostly in order, so the nearest is the one that holds it up.
    fn awaited_load(&self, waiter: usize, memory: Memory) -> Option<i64> {
        let mut queue = VecDeque::from_iter(
            self.instructions[waiter].1.reads().map(|register| (waiter, register)),
        );
        let mut seen = HashSet::default();
        while let Some((at, register)) = queue.pop_front().filter(|_| seen.len() < MOST_STEPS) {
            for earlier in self.before(at).filter(|&earlier| seen.insert((earlier, register))) {
                let (offset, text) = &self.instructions[earlier];
                let is_written = text.writes().contains(&register);
                if is_written && text.loads_from(memory) {
                    return Some(*offset);
                }
                let is_settled = is_written || text.reads().any(|read| read == register);
                if !is_settled || text.is_predicated {
                    queue.push_back((earlier, register));
                }
            }
        }
        None
    }
}

pub fn waits(function: &Function) -> Vec<Wait> {
    let (flow, mut waits) = (Flow::of(function), Vec::new());
    for (at, &(waiter, _)) in flow.instructions.iter().enumerate() {
        for (reason, memory) in WAITS {
            let samples = function.sites[&waiter].samples.of_reason(reason);
            let load = (samples.samples > 0).then(|| flow.awaited_load(at, memory)).flatten();
            waits.extend(load.map(|load| Wait {
                waiter,
                load,
                is_shared: memory == Memory::Shared,
                samples,
            }));
        }
    }
    waits
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::Site;

    /// The load that the instruction at this position waits for, by its own position.
    fn awaited(texts: &[&str], waiter: usize) -> Option<i64> {
        let site = |text: &&str| Site { text: Some(text.to_string()), ..Site::default() };
        let function = Function {
            sites: (0..).step_by(16).zip(texts.iter().map(site)).collect(),
            ..Function::default()
        };
        Flow::of(&function).awaited_load(waiter, Memory::Global).map(|offset| offset / 16)
    }

    #[test]
    fn a_load_is_found_past_other_loads_and_around_a_loop() {
        let straight =
            ["LDG.E.64 R2, [R8.64]", "LDG.E R4, [R10.64]", "FADD R5, R3, 1", "FADD R6, R3, R5"];
        assert_eq!([2, 3].map(|waiter| awaited(&straight, waiter)), [Some(0), None]);
        let looped = ["MOV R2, RZ", "FADD R5, R2, R5", "LDG.E R2, [R8.64]", "@P0 BRA 0x10", "EXIT"];
        assert_eq!(awaited(&looped, 1), Some(2));
    }

    #[test]
    fn a_load_on_another_path_or_from_other_memory_is_not_blamed() {
        let branched = ["@P0 BRA 0x30", "LDG.E R2, [R8.64]", "EXIT", "FADD R5, R2, 1"];
        assert_eq!(awaited(&branched, 3), None);
        assert_eq!(awaited(&["LDS R2, [R0]", "FADD R5, R2, 1"], 1), None);
    }
}
