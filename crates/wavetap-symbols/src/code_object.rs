//! The source lines of a code object for an AMD GPU, which is a shared library with ordinary DWARF.

use std::rc::Rc;

use gimli::{Dwarf, EndianRcSlice, LittleEndian, SectionId};
use object::{Object, ObjectSection};

use crate::Location;
use crate::toolkit::is_toolkit_file;

pub struct CodeObject(addr2line::Context<EndianRcSlice<LittleEndian>>);

impl CodeObject {
    /// `None` if it is for another vendor's GPU, or cannot be read.
    pub fn parse(image: &[u8]) -> Option<Self> {
        let file = object::File::parse(image).ok().filter(|_| is_for_amd(image))?;
        let section = |id: SectionId| {
            let bytes = file.section_by_name(id.name()).and_then(|section| section.data().ok());
            gimli::Result::Ok(EndianRcSlice::new(Rc::from(bytes.unwrap_or_default()), LittleEndian))
        };
        addr2line::Context::from_dwarf(Dwarf::load(section).ok()?).ok().map(Self)
    }

    /// The innermost line that is the user's own, or else the outermost.
    pub fn location(&self, address: u64) -> Option<Location> {
        let mut frames = self.0.find_frames(address).skip_all_loads().ok()?;
        let mut outermost = None;
        while let Ok(Some(frame)) = frames.next() {
            let place = frame.location.and_then(|place| {
                let (line, column) = (
                    place.line.filter(|&line| line > 0)?,
                    place.column.filter(|&column| column > 0),
                );
                Some(Location { file: place.file?.into(), line, column })
            });
            if place.as_ref().is_some_and(|place| !is_toolkit_file(&place.file)) {
                return place;
            }
            outermost = place.or(outermost);
        }
        outermost
    }
}

/// By the ELF header's `e_machine`.
fn is_for_amd(image: &[u8]) -> bool {
    const AMDGPU: u16 = 224;
    image.get(18..20) == Some(&AMDGPU.to_le_bytes())
}
