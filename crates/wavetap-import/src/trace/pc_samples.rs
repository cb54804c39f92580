//! Samples of the program counter, from files that name each instruction but give no address.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use wavetap_store::schema::{code_instructions, code_locations, pc_samples};

use super::write::Placing;
use super::{Name, Names, ProcessIndex};
use crate::{Result, Sink};

/// The files do not say which code a kernel is from.
const MODULE: &str = "unknown";
/// Between a line and the one that it was inlined into.
const INLINED_INTO: &str = " -> ";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PcSampleKey {
    pub process: ProcessIndex,
    pub device: Option<i64>,
    pub function: Name,
    pub instruction: Name,
    /// `file:line`, or empty.
    pub place: Name,
    pub reason: Option<Name>,
}

/// The samples, and their active lanes if all have those.
#[derive(Default)]
pub struct PcSamples(BTreeMap<PcSampleKey, (i64, Option<i64>)>);

/// Stands for an address. It is negative, exact in JSON, and the same in every import.
fn made_up_offset(instruction: &str, place: &str) -> i64 {
    -1 - (FixedState::default().hash_one((instruction, place)) >> 16) as i64
}

impl PcSamples {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, key: PcSampleKey, active_lanes: Option<i64>) {
        let (samples, lanes) = self.0.entry(key).or_insert((0, Some(0)));
        *samples += 1;
        *lanes = lanes.zip(active_lanes).map(|(sum, more)| sum + more);
    }

    pub(super) fn write(&self, names: &Names, placing: &Placing, sink: &mut Sink) -> Result<()> {
        let mut described = BTreeSet::new();
        for (key, &(samples, active_lanes)) in &self.0 {
            let (process, module) = (placing.process(key.process), MODULE);
            let function = &names[key.function];
            let function_name = function.strip_suffix(".kd").unwrap_or(function);
            let (text, place) = (&names[key.instruction], &names[key.place]);
            let instruction_offset = made_up_offset(text, place);
            sink.push(pc_samples::Row {
                process,
                device: placing.device(key.device),
                module,
                function_name,
                instruction_offset,
                reason: key.reason.map(|reason| &names[reason]),
                samples,
                period_cycles: None,
                active_lanes,
            })?;
            if !described.insert((process, function_name, instruction_offset)) {
                continue;
            }
            sink.push(code_instructions::Row {
                process,
                module,
                function_name,
                instruction_offset,
                text,
            })?;
            let lines = place.split(INLINED_INTO).filter_map(|place| {
                let (file, line) = place.trim().rsplit_once(':')?;
                Some((file, line.parse().ok().filter(|&line| line > 0)?))
            });
            for (depth, (file, line)) in (0..).zip(lines) {
                sink.push(code_locations::Row {
                    process,
                    module,
                    function_name,
                    instruction_offset,
                    depth,
                    file,
                    line,
                    inlined_function: None,
                })?;
            }
        }
        Ok(())
    }
}
