//! What a CUDA module's ELF image tells of its functions.

use std::collections::BTreeSet;

use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, Relocation, RelocationTarget};

use super::line_table::LineTable;
use crate::decode::memory::inspection::Location;

const INSTRUCTION_BYTES: usize = 16;

/// Instructions that reach memory unseen by the patches, by the low nine bits of their opcodes, as
/// nvdisasm shows them for sm_75 to sm_120.
const UNPATCHABLE: [(&[u16], &str); 4] = [
    // UTMALDG, UTMASTG, UTMAREDG, UBLKCP, UBLKRED
    (&[0x1b4, 0x1b5, 0x1b6, 0x1ba, 0x1bb], "bulk and tensor copies (TMA) are not covered"),
    // HGMMA, IGMMA, BGMMA, QGMMA, UTC*MMA, UTCCP
    (
        &[0x1f0, 0x1f1, 0x1f2, 0x1f3, 0x1ea, 0x1e7],
        "tensor cores' own reads of shared memory are not covered",
    ),
    // STAS, REDAS
    (&[0x1bd, 0x1be], "asynchronous stores to a cluster's shared memory are not covered"),
    // TEX, TLD4, TLD, TXD, SULD, SUST, each followed by its form for a handle in a register
    (
        &[0x160, 0x161, 0x163, 0x164, 0x166, 0x167, 0x16c, 0x16d, 0x199, 0x19a, 0x19d, 0x19e],
        "textures and surfaces are not covered",
    ),
];

struct Function {
    unpatchable: BTreeSet<&'static str>,
    /// The sections that its code refers to, which include those of the functions that it calls.
    references: Vec<u64>,
}

pub struct Cubin {
    /// By the function's name.
    sections: HashMap<String, u64>,
    /// By section.
    functions: HashMap<u64, Function>,
    lines: LineTable,
}

/// Every function has a section of its own, which starts at 0. This keeps their addresses apart.
fn address(section: u64, offset: u64) -> u64 {
    (section << 32).wrapping_add(offset)
}

impl Cubin {
    pub fn parse(image: &[u8]) -> Option<Self> {
        let file = object::File::parse(image).ok()?;
        let (mut sections, mut functions) = (HashMap::default(), HashMap::default());
        for section in file.sections() {
            let Some(name) = section.name().ok().and_then(|name| name.strip_prefix(".text."))
            else {
                continue;
            };
            let referred_to = |(_, relocation): (u64, Relocation)| match relocation.target() {
                RelocationTarget::Symbol(symbol) => {
                    Some(file.symbol_by_index(symbol).ok()?.section_index()?.0 as u64)
                }
                _ => None,
            };
            let references = section.relocations().filter_map(referred_to).collect();
            let (index, unpatchable) =
                (section.index().0 as u64, unpatchable_in(section.data().ok()?));
            sections.insert(name.into(), index);
            functions.insert(index, Function { unpatchable, references });
        }
        let lines = relocated_lines(&file).map(|lines| LineTable::parse(&lines));
        Some(Self { sections, functions, lines: lines.unwrap_or_default() })
    }

    pub fn location(&self, function: &str, offset: u64) -> Option<Location> {
        self.lines.find(address(*self.sections.get(function)?, offset))
    }

    /// Why some accesses of these functions, or of those that they call, were not seen.
    pub fn unpatchable<'a>(
        &self,
        functions: impl Iterator<Item = &'a str>,
    ) -> impl Iterator<Item = &'static str> {
        let mut waiting: Vec<u64> =
            functions.filter_map(|name| self.sections.get(name).copied()).collect();
        let (mut visited, mut reasons) = (BTreeSet::new(), BTreeSet::new());
        while let Some(section) = waiting.pop() {
            if let Some(function) = self.functions.get(&section).filter(|_| visited.insert(section))
            {
                reasons.extend(&function.unpatchable);
                waiting.extend(&function.references);
            }
        }
        reasons.into_iter()
    }
}

fn unpatchable_in(code: &[u8]) -> BTreeSet<&'static str> {
    let reason = |instruction: &[u8]| {
        let opcode = u16::from_le_bytes([instruction[0], instruction[1]]) & 0x1ff;
        UNPATCHABLE.iter().find(|(known, _)| known.contains(&opcode)).map(|(_, reason)| *reason)
    };
    code.chunks_exact(INSTRUCTION_BYTES).filter_map(reason).collect()
}

/// The section's only relocations are the 64-bit addresses of functions.
fn relocated_lines(file: &object::File) -> Option<Vec<u8>> {
    let section = file.section_by_name(".debug_line")?;
    let mut lines = section.data().ok()?.to_vec();
    for (at, relocation) in section.relocations() {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
        let symbol = file.symbol_by_index(symbol).ok()?;
        let Some(code) = symbol.section_index() else { continue };
        let field = lines.get_mut(at as usize..)?.first_chunk_mut()?;
        let addend = if relocation.has_implicit_addend() {
            i64::from_le_bytes(*field)
        } else {
            relocation.addend()
        };
        *field = address(code.0 as u64, symbol.address().wrapping_add_signed(addend)).to_le_bytes();
    }
    Some(lines)
}
