//! What an ELF image of device code tells of its functions. A place in it is a function and an offset.

use std::collections::BTreeSet;

use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, Relocation, RelocationTarget};

use crate::line_table::{Frame, LineTable, Location};

struct Function {
    code: Box<[u8]>,
    /// The sections that its code refers to, which include those of the functions that it calls.
    references: Vec<u64>,
}

pub struct Module {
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

impl Module {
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
            let index = section.index().0 as u64;
            sections.insert(name.into(), index);
            functions.insert(index, Function { code: section.data().ok()?.into(), references });
        }
        let strings = file.section_by_name(".debug_str").and_then(|section| section.data().ok());
        let lines = relocated_lines(&file)
            .map(|lines| LineTable::parse(&lines, strings.unwrap_or_default()));
        Some(Self { sections, functions, lines: lines.unwrap_or_default() })
    }

    pub fn location(&self, function: &str, offset: u64) -> Option<Location> {
        self.lines.find(address(*self.sections.get(function)?, offset))
    }

    /// From the line that the instruction was compiled from, outwards through inlined calls. Empty
    /// if the module was built without line information.
    pub fn inline_chain(&self, function: &str, offset: u64) -> Vec<Frame> {
        let Some(&section) = self.sections.get(function) else { return Vec::new() };
        self.lines.chain(address(section, offset)).cloned().collect()
    }

    /// The machine code of these functions, and of those that they call.
    pub fn reachable_code<'a>(&self, functions: impl Iterator<Item = &'a str>) -> Vec<&[u8]> {
        let mut waiting: Vec<u64> =
            functions.filter_map(|name| self.sections.get(name).copied()).collect();
        let (mut visited, mut code) = (BTreeSet::new(), Vec::new());
        while let Some(section) = waiting.pop() {
            if let Some(function) = self.functions.get(&section).filter(|_| visited.insert(section))
            {
                code.push(&*function.code);
                waiting.extend(&function.references);
            }
        }
        code
    }
}

/// [`Module::inline_chain`] for each offset. For several functions, parse the module once instead.
pub fn inline_chains(cubin: &[u8], function: &str, offsets: &[u64]) -> Vec<Vec<Frame>> {
    let module = Module::parse(cubin);
    let chain = |&offset| module.as_ref().map(|module| module.inline_chain(function, offset));
    offsets.iter().map(|offset| chain(offset).unwrap_or_default()).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    const CUBIN: &[u8] = include_bytes!("../../../tests/fixtures/captures/inlined.cubin");
    const KERNEL: &str = "_Z7branchyPKfPfi";

    /// The expected lines are those that `nvdisasm --print-line-info-inline` prints.
    #[test]
    fn an_instruction_is_followed_through_inlined_calls() {
        let chains = inline_chains(CUBIN, KERNEL, &[0xa0, 0xf0, 0x130, 0x170, 0x9000]);
        let chains = Vec::from_iter(chains.iter().map(|chain| {
            let frames = chain.iter();
            Vec::from_iter(frames.map(|it| (it.location.line, it.inlined_function.as_deref())))
        }));
        assert_eq!(chains[0], [(5, Some("element")), (9, Some("scaled")), (14, None)]);
        assert_eq!(chains[1], [(9, Some("scaled")), (14, None)]);
        assert_eq!(chains[2], [(17, None)]);
        assert_eq!(chains[3], [(84, Some("atomicAdd")), (19, None)]);
        assert_eq!(chains[4], []);
        assert_eq!(Module::parse(CUBIN).unwrap().location(KERNEL, 0x170).unwrap().line, 19);
    }

    #[test]
    fn a_damaged_module_or_an_unknown_function_has_no_lines() {
        assert_eq!(inline_chains(CUBIN, "other", &[0]), [[]]);
        assert_eq!(inline_chains(&CUBIN[..100], KERNEL, &[0]), [[]]);
    }
}
