//! A module's DWARF line table, with NVIDIA's extension for inlined calls.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::{
    AttributeValue, ColumnType, DebugLine, DebugLineOffset, DwLne, EndianSlice,
    IncompleteLineProgram, LineInstruction, LineProgramHeader, LineRow, LittleEndian, Reader,
};
use wavetap_base::text;

use crate::toolkit::is_toolkit_file;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// Its first operand is the row of the call that the next rows were inlined into, counted from 1
/// within the sequence, or 0 for none.
const INLINED_CALL: DwLne = DwLne(0x90);

#[derive(Clone, PartialEq, Debug)]
pub struct Location {
    pub file: Rc<str>,
    pub line: u32,
    pub column: Option<u32>,
}

/// By the address at which each stretch of code begins.
#[derive(Default)]
pub struct LineTable(BTreeMap<u64, Option<Location>>);

impl LineTable {
    /// Gives as much as can be read.
    pub fn parse(section: &[u8]) -> Self {
        let (mut table, mut offset) = (Self::default(), 0);
        let programs = DebugLine::new(section, LittleEndian);
        while let Ok(program) = programs.program(DebugLineOffset(offset), 8, None, None) {
            let header = program.header();
            offset += usize::from(header.format().initial_length_size()) + header.unit_length();
            if table.run(program).is_err() {
                break;
            }
        }
        table
    }

    pub fn find(&self, address: u64) -> Option<Location> {
        self.0.range(..=address).next_back()?.1.clone()
    }

    fn run(&mut self, mut program: IncompleteLineProgram<Bytes>) -> gimli::Result<()> {
        let header = program.header().clone();
        let (mut instructions, mut row) = (header.instructions(), LineRow::new(&header));
        let mut files = HashMap::default();
        let (mut sequence, mut caller) = (Vec::<Option<Location>>::new(), 0);
        while let Some(instruction) = instructions.next_instruction(&header)? {
            if let LineInstruction::UnknownExtended(INLINED_CALL, mut operands) = instruction {
                caller = operands.read_uleb128()? as usize;
            }
            if !row.execute(instruction, &mut program)? {
                continue;
            }
            if row.end_sequence() {
                // Another function's sequence may begin just here.
                self.0.entry(row.address()).or_default();
                (sequence, caller) = (Vec::new(), 0);
            } else {
                let file =
                    files.entry(row.file_index()).or_insert_with(|| file_path(&header, &row));
                let own = location(file.clone(), &row);
                let calling = || sequence.get(caller.checked_sub(1)?).cloned().flatten();
                let shown = match &own {
                    Some(own) if !is_toolkit_file(&own.file) => None,
                    _ => calling(),
                };
                let shown = shown.or(own);
                self.0.insert(row.address(), shown.clone());
                sequence.push(shown);
            }
            row.reset(&header);
        }
        Ok(())
    }
}

fn location(file: Option<Rc<str>>, row: &LineRow) -> Option<Location> {
    let column = match row.column() {
        ColumnType::Column(column) => column.get().try_into().ok(),
        ColumnType::LeftEdge => None,
    };
    Some(Location { file: file?, line: row.line()?.get().try_into().ok()?, column })
}

fn file_path(header: &LineProgramHeader<Bytes>, row: &LineRow) -> Option<Rc<str>> {
    let text = |value| match value {
        AttributeValue::<Bytes>::String(bytes) => Some(text::of_bytes(bytes.slice()).into_owned()),
        _ => None,
    };
    let file = row.file(header)?;
    let folder = file.directory(header).and_then(text).unwrap_or_default();
    Some(Path::new(&folder).join(text(file.path_name())?).to_string_lossy().into())
}
