//! Samples and counts of CUDA kernels' instructions, and the lines and text of those instructions.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use foldhash::HashMap;
use wavetap_base::threads::joined;
use wavetap_store::schema::{
    code_instructions, code_locations, dropped_pc_samples, instruction_counts, pc_samples,
};
use wavetap_symbols::{Disassembler, Instruction, Module};
use wavetap_wire::record::{
    CodePiece, CodePlace, InstructionCount, PcSamples, SamplesDropped, Severity,
};

use super::definitions::Definitions;
use super::devices::known;
use super::memory::Sources;
use super::{ProcessFacts, Shared};
use crate::output::{Output, Rows};

/// Samples are added up for this long, or until they have this many rows.
const HELD_NS: i64 = 10_000_000_000;
const MOST_HELD: usize = 256 << 10;
/// Disassembling is slow, so it is done for the functions with the most samples or executions.
const MOST_DISASSEMBLED: usize = 32;

/// A module's checksum, and where its pieces are in the spool.
#[derive(Default)]
struct Image {
    checksum: u64,
    extents: Vec<(u64, usize)>,
}

#[derive(Default)]
struct Function {
    weight: u64,
    offsets: BTreeSet<u32>,
}

#[derive(Default)]
pub struct Code {
    /// A program loads far more code than it runs, so images wait in an unnamed file.
    spool: Option<(File, u64)>,
    images: HashMap<u32, Image>,
    /// By module, function, offset, reason, device and period.
    samples: HashMap<[u32; 6], u64>,
    held_since_ns: i64,
    /// By module and name.
    functions: BTreeMap<(u32, u32), Function>,
}

/// The low half is all that CUPTI gives with counts.
fn module_name(module: u32) -> String {
    format!("{module:08x}")
}

impl Code {
    pub fn add_piece(&mut self, CodePiece { checksum }: CodePiece, bytes: &[u8]) -> io::Result<()> {
        let (file, length) = match &mut self.spool {
            Some(spool) => spool,
            none => none.insert((tempfile::tempfile()?, 0)),
        };
        let image = self
            .images
            .entry(checksum as u32)
            .or_insert_with(|| Image { checksum, extents: Vec::new() });
        if image.checksum == checksum {
            file.write_all_at(bytes, *length)?;
            match image.extents.last_mut() {
                Some((start, so_far)) if *start + *so_far as u64 == *length => {
                    *so_far += bytes.len()
                }
                _ => image.extents.push((*length, bytes.len())),
            }
            *length += bytes.len() as u64;
        }
        Ok(())
    }

    fn note(&mut self, place: CodePlace, weight: u64) {
        let function = self.functions.entry((place.module, place.function)).or_default();
        function.weight = function.weight.saturating_add(weight);
        function.offsets.insert(place.offset);
    }

    pub fn add_samples(&mut self, PcSamples { place, device, period }: PcSamples, tail: &[u8]) {
        for pair in tail.as_chunks::<8>().0 {
            let [reason, samples]: [u32; 2] = bytemuck::cast(*pair);
            *self
                .samples
                .entry([place.module, place.function, place.offset, reason, device, period])
                .or_default() += u64::from(samples);
            self.note(place, u64::from(samples) << period.min(31));
        }
    }

    pub fn add_count(
        &mut self,
        process: i64,
        count: InstructionCount,
        definitions: &mut Definitions,
        rows: &mut Rows,
    ) {
        self.note(count.place, count.executions);
        rows.instruction_counts.push(instruction_counts::Row {
            process,
            module: Some(&module_name(count.place.module)),
            function_name: Some(&definitions.text(count.place.function)),
            instruction_offset: count.place.offset.into(),
            executions: count.executions as i64,
            active_lanes: Some(count.active_lanes as i64),
            ..Default::default()
        });
    }

    pub fn write_samples(
        &mut self,
        all: bool,
        process: i64,
        definitions: &mut Definitions,
        shared: &mut Shared,
    ) {
        if self.samples.is_empty() {
            self.held_since_ns = shared.now_ns;
        } else if all
            || self.samples.len() > MOST_HELD
            || shared.now_ns - self.held_since_ns > HELD_NS
        {
            for ([module, function, offset, reason, device, period], samples) in
                BTreeMap::from_iter(self.samples.drain())
            {
                shared.output.rows.pc_samples.push(pc_samples::Row {
                    process,
                    device: Some(definitions.device(process, device, &mut shared.devices)),
                    module: &module_name(module),
                    function_name: &definitions.text(function),
                    instruction_offset: offset.into(),
                    reason: Some(&definitions.text(reason)),
                    samples: samples as i64,
                    period_cycles: 1i64.checked_shl(period),
                    active_lanes: None,
                });
            }
        }
    }

    fn image(&self, module: u32) -> Option<Vec<u8>> {
        let ((file, _), mut bytes) = (self.spool.as_ref()?, Vec::new());
        for &(start, length) in &self.images.get(&module)?.extents {
            bytes.resize(bytes.len() + length, 0);
            let at = bytes.len() - length;
            file.read_exact_at(&mut bytes[at..], start).ok()?;
        }
        Some(bytes)
    }

    /// By module, and then by name. Each module takes a process of its own.
    fn disassemble(
        &self,
        near: &[PathBuf],
        definitions: &mut Definitions,
    ) -> io::Result<BTreeMap<u32, BTreeMap<String, Vec<Instruction>>>> {
        let Some(disassembler) = Disassembler::find(near) else { return Ok(BTreeMap::new()) };
        let mut heaviest = Vec::from_iter(&self.functions);
        heaviest.sort_by_key(|(_, function)| std::cmp::Reverse(function.weight));
        let mut wanted = BTreeMap::<u32, Vec<String>>::new();
        for (&(module, name), _) in heaviest.into_iter().take(MOST_DISASSEMBLED) {
            wanted.entry(module).or_default().push(definitions.text(name).to_string());
        }
        std::thread::scope(|scope| {
            let threads = Vec::from_iter(wanted.iter().map(|(&module, names)| {
                let (disassembler, names) =
                    (&disassembler, Vec::from_iter(names.iter().map(String::as_str)));
                std::thread::Builder::new().spawn_scoped(scope, move || {
                    let listed =
                        self.image(module).map(|image| disassembler.instructions(&image, &names));
                    Ok((module, listed.transpose()?.unwrap_or_default()))
                })
            }));
            threads.into_iter().map(|thread| joined(thread?)).collect()
        })
    }

    /// Writes the text and the source lines of the functions that ran.
    pub fn describe(
        &self,
        facts: &mut ProcessFacts,
        definitions: &mut Definitions,
        output: &mut Output,
    ) {
        let (process, mut sources) = (facts.id, Sources::default());
        if self.functions.is_empty() {
            return;
        }
        let near = definitions.python.files();
        let listings = self.disassemble(&near, definitions).unwrap_or_else(|error| {
            facts.note(Severity::Warning, &format!("Instructions have no text, because {error}."));
            BTreeMap::new()
        });
        for functions in Vec::from_iter(&self.functions).chunk_by(|a, b| a.0.0 == b.0.0) {
            let id = functions[0].0.0;
            let (module, lines) =
                (&module_name(id), self.image(id).and_then(|image| Module::parse(&image)));
            for ((_, name), function) in functions {
                let function_name = &*definitions.text(*name);
                let listed = listings
                    .get(&id)
                    .and_then(|listing| listing.get(function_name))
                    .map_or(&[][..], Vec::as_slice);
                for Instruction { offset, text } in listed {
                    output.rows.code_instructions.push(code_instructions::Row {
                        process,
                        module,
                        function_name,
                        instruction_offset: *offset as i64,
                        text,
                    });
                }
                let offsets = function
                    .offsets
                    .iter()
                    .map(|&offset| u64::from(offset))
                    .chain(listed.iter().map(|one| one.offset));
                for (offset, lines) in BTreeSet::from_iter(offsets)
                    .into_iter()
                    .flat_map(|offset| Some((offset, lines.as_ref()?)))
                {
                    for (depth, frame) in (0..).zip(lines.inline_chain(function_name, offset)) {
                        sources.keep_around(process, &frame.location, &mut output.rows);
                        output.rows.code_locations.push(code_locations::Row {
                            process,
                            module,
                            function_name,
                            instruction_offset: offset as i64,
                            depth,
                            file: &frame.location.file,
                            line: frame.location.line.into(),
                            inlined_function: frame.inlined_function.as_deref(),
                        });
                    }
                }
                output.flush_if_full();
            }
        }
    }
}

pub fn dropped_row(
    process: i64,
    device: i64,
    dropped: SamplesDropped,
) -> dropped_pc_samples::Row<'static> {
    let samples = known(dropped.samples);
    let reason = if samples.is_some() {
        "the GPU could not keep up"
    } else {
        "the GPU's buffer overflowed, so sampling stopped until the program next synchronised the whole device, and then went on less often"
    };
    dropped_pc_samples::Row { process, device: Some(device), samples, reason }
}
