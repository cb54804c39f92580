//! What was found of one launch's memory accesses, however it was found, and its rows.

use std::rc::Rc;

use wavetap_base::names;
use wavetap_store::schema::{
    Coverage, instruction_counts, memory_accesses, memory_alternates, memory_dispatches,
    memory_pages, memory_sites,
};
use wavetap_symbols::Location;
use wavetap_wire::memory::Inspecting;
use wavetap_wire::record::{AccessKind, Instruction, PageTally, Space};

use crate::decode::devices::known;
use crate::output::Output;

pub const NVIDIA_MODEL: &str = "nvidia";

/// The compiler adds `$` and a number to the copy of a function that it makes for one caller.
pub fn shown_name(symbol: &str) -> Rc<str> {
    let copied = symbol.rsplit_once('$').filter(|(_, number)| number.parse::<u32>().is_ok());
    names::demangle(copied.map_or(symbol, |(original, _)| original)).into()
}

/// An instruction, and one way in which it reaches memory.
#[derive(Clone)]
pub struct Site {
    pub function: Option<Rc<str>>,
    pub offset: Option<u64>,
    pub location: Option<Location>,
    pub space: Space,
    pub kind: AccessKind,
    pub instruction: Instruction,
    pub bytes: u32,
}

/// A site's requests under one model.
pub struct Tally {
    /// In `Inspection::sites`.
    pub site: usize,
    pub model: Rc<str>,
    pub requests: u64,
    pub lanes: u64,
    pub needed: u64,
    pub used: u64,
    /// Each lane's address in the worst request.
    pub example: Vec<Option<u64>>,
}

pub struct Access {
    /// In `Inspection::sites`.
    pub site: usize,
    pub block: u64,
    pub thread: u32,
    pub address: u64,
}

/// How often an instruction ran.
pub struct Executions {
    pub function: Option<Rc<str>>,
    pub offset: u32,
    pub block_offset: u32,
    pub mnemonic: Box<str>,
    pub location: Option<Location>,
    pub count: u64,
    pub active_lanes: Option<i64>,
}

#[derive(Default)]
pub struct Inspection {
    /// That of the AMD GPU which ran it.
    pub amd_model: Option<&'static str>,
    /// How many blocks were inspected and how many there are, if wavetap chose only some.
    pub sample: Option<[u64; 2]>,
    pub executions: Vec<Executions>,
    pub simulator: Option<Rc<str>>,
    pub sites: Vec<Site>,
    pub tallies: Vec<Tally>,
    pub pages: Vec<PageTally>,
    pub accesses: Vec<Access>,
    /// The text of files that are not on disk, by name.
    pub sources: Vec<(Rc<str>, Rc<str>)>,
    /// What was not seen, and why.
    pub missed: Vec<String>,
}

impl Inspection {
    pub fn of_nothing(reason: &str) -> Self {
        Self { missed: vec![reason.into()], ..Self::default() }
    }

    /// The model of `memory_sites`. Any other's sites go in `memory_alternates`.
    pub fn own_model(&self) -> &'static str {
        self.amd_model.unwrap_or(NVIDIA_MODEL)
    }

    fn coverage(&self) -> Coverage {
        match (self.missed.is_empty(), self.tallies.is_empty()) {
            (true, _) => Coverage::Full,
            (false, false) => Coverage::Partial,
            (false, true) => Coverage::None,
        }
    }

    pub fn write(
        &self,
        process: i64,
        (dispatch_id, kernel): (i64, &str),
        settings: &Inspecting,
        output: &mut Output,
    ) {
        for tally in &self.tallies {
            let (site, example) = (&self.sites[tally.site], example_json(&tally.example));
            let location = site.location.as_ref();
            // The two tables have the same columns.
            macro_rules! push_to {
                ($table:ident) => {
                    output.rows.$table.push($table::Row {
                        process,
                        dispatch_id,
                        kernel,
                        file: location.map(|location| &*location.file),
                        line: location.map(|location| location.line.into()),
                        space: site.space.into(),
                        kind: site.kind.into(),
                        requests: tally.requests as i64,
                        needed: tally.needed as i64,
                        used: tally.used as i64,
                        model: Some(&tally.model),
                        function_name: site.function.as_deref(),
                        instruction_offset: site.offset.map(|offset| offset as i64),
                        source_column: location.and_then(|location| location.column).map(i64::from),
                        instruction: (site.instruction != Instruction::Plain)
                            .then_some(site.instruction.into()),
                        access_bytes: Some(site.bytes.into()),
                        lanes: Some(tally.lanes as i64),
                        example: example.as_deref(),
                    })
                };
            }
            if &*tally.model == self.own_model() {
                push_to!(memory_sites)
            } else {
                push_to!(memory_alternates)
            }
        }
        for page in &self.pages {
            output.rows.memory_pages.push(memory_pages::Row {
                process,
                dispatch_id,
                allocation: known(page.allocation),
                allocation_bytes: known(page.allocation_bytes),
                start: page.start as i64,
                bytes: page.bytes as i64,
                loads: page.loads as i64,
                stores: page.stores as i64,
            });
        }
        for executions in &self.executions {
            let location = executions.location.as_ref();
            output.rows.instruction_counts.push(instruction_counts::Row {
                process,
                dispatch_id: Some(dispatch_id),
                module: None,
                function_name: executions.function.as_deref(),
                instruction_offset: executions.offset.into(),
                block_offset: Some(executions.block_offset.into()),
                mnemonic: Some(&executions.mnemonic),
                file: location.map(|location| &*location.file),
                line: location.map(|location| location.line.into()),
                executions: executions.count as i64,
                active_lanes: executions.active_lanes,
            });
        }
        for accesses in self.accesses.chunks(1024) {
            for access in accesses {
                let site = &self.sites[access.site];
                output.rows.memory_accesses.push(memory_accesses::Row {
                    process,
                    dispatch_id,
                    function_name: site.function.as_deref(),
                    instruction_offset: site.offset.map(|offset| offset as i64),
                    block: access.block as i64,
                    thread: access.thread.into(),
                    space: site.space.into(),
                    kind: site.kind.into(),
                    access_bytes: site.bytes.into(),
                    address: access.address as i64,
                });
            }
            output.flush_if_full();
        }
        let (reason, blocks) = (self.missed.join("; "), settings.blocks.as_ref());
        output.rows.memory_dispatches.push(memory_dispatches::Row {
            process,
            dispatch_id,
            kernel,
            model: self.own_model(),
            simulator: self.simulator.as_deref(),
            coverage: self.coverage().into(),
            reason: Some(&*reason).filter(|reason| !reason.is_empty()),
            first_block: blocks.map(|blocks| *blocks.start() as i64),
            last_block: blocks.and_then(|blocks| known(*blocks.end())),
            sampled_blocks: self.sample.map(|[sampled, _]| sampled as i64),
            blocks: self.sample.map(|[_, all]| all as i64),
        });
        output.flush_if_full();
    }
}

fn example_json(addresses: &[Option<u64>]) -> Option<String> {
    let lanes =
        addresses.iter().map(|lane| lane.map_or("null".into(), |address| address.to_string()));
    (!addresses.is_empty()).then(|| format!("[{}]", lanes.collect::<Vec<_>>().join(",")))
}
