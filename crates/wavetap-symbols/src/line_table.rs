//! A module's DWARF line table, with NVIDIA's extension for inlined calls.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::path::Path;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::{
    AttributeValue, ColumnType, DebugLine, DebugLineOffset, DwLne, EndianSlice,
    IncompleteLineProgram, LineInstruction, LineProgramHeader, LineRow, LittleEndian, Reader,
};
use wavetap_base::{names, text};

use crate::toolkit::is_toolkit_file;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// Its first operand is the row of the call that the next rows were inlined into, counted from 1
/// within the sequence, or 0 for none. Its second is where the inlined function's name is.
const INLINED_CALL: DwLne = DwLne(0x90);

#[derive(Clone, PartialEq, Debug)]
pub struct Location {
    pub file: Rc<str>,
    pub line: u32,
    pub column: Option<u32>,
}

/// One of the lines that an instruction comes from.
#[derive(Clone, PartialEq, Debug)]
pub struct Frame {
    pub location: Location,
    /// The inlined function that the line is in. `None` in the function that holds the instruction.
    pub inlined_function: Option<Rc<str>>,
}

struct Row {
    frame: Option<Frame>,
    /// The row of the call that this one was inlined into. It is always an earlier one.
    caller: Option<usize>,
}

#[derive(Default)]
pub struct LineTable {
    rows: Vec<Row>,
    /// By the address at which each stretch of code begins.
    row_at: BTreeMap<u64, Option<usize>>,
}

impl LineTable {
    /// Gives as much as can be read. `strings` is the section `.debug_str`.
    pub fn parse(section: &[u8], strings: &[u8]) -> Self {
        let (mut table, mut offset) = (Self::default(), 0);
        let programs = DebugLine::new(section, LittleEndian);
        while let Ok(program) = programs.program(DebugLineOffset(offset), 8, None, None) {
            let header = program.header();
            let start = offset;
            offset += usize::from(header.format().initial_length_size()) + header.unit_length();
            // A header ends with where its functions' names begin, if any were inlined.
            let header_end = offset - header.raw_program_buf().len();
            let first_name = section[start..header_end].last_chunk().copied();
            let names = first_name.and_then(|at| strings.get(u32::from_le_bytes(at) as usize..));
            if table.run(program, names.unwrap_or_default()).is_err() {
                break;
            }
        }
        table
    }

    /// From the line that the code at `address` was compiled from, outwards through inlined calls.
    pub fn chain(&self, address: u64) -> impl Iterator<Item = &Frame> {
        let innermost = self.row_at.range(..=address).next_back().and_then(|(_, row)| *row);
        let rows = std::iter::successors(innermost, |&row| self.rows[row].caller);
        rows.filter_map(|row| self.rows[row].frame.as_ref())
    }

    /// The innermost line that is the user's own, or else the outermost.
    pub fn find(&self, address: u64) -> Option<Location> {
        let own = self.chain(address).find(|frame| !is_toolkit_file(&frame.location.file));
        own.or_else(|| self.chain(address).last()).map(|frame| frame.location.clone())
    }

    fn run(
        &mut self,
        mut program: IncompleteLineProgram<Bytes>,
        names: &[u8],
    ) -> gimli::Result<()> {
        let header = program.header().clone();
        let (mut instructions, mut row) = (header.instructions(), LineRow::new(&header));
        let (mut files, mut functions) = (HashMap::default(), HashMap::default());
        let mut sequence_start = self.rows.len();
        let (mut caller, mut inlined_function) = (None, None);
        while let Some(instruction) = instructions.next_instruction(&header)? {
            if let LineInstruction::UnknownExtended(INLINED_CALL, mut operands) = instruction {
                let place = (operands.read_uleb128()? as usize).checked_sub(1);
                caller = place.and_then(|place| sequence_start.checked_add(place));
                caller = caller.filter(|&caller| caller < self.rows.len());
                inlined_function = caller.and(operands.read_uleb128().ok()).and_then(|at| {
                    functions.entry(at).or_insert_with(|| function_name(names, at)).clone()
                });
            }
            if !row.execute(instruction, &mut program)? {
                continue;
            }
            if row.end_sequence() {
                // Another function's sequence may begin just here.
                self.row_at.entry(row.address()).or_default();
                sequence_start = self.rows.len();
                (caller, inlined_function) = (None, None);
            } else {
                let file =
                    files.entry(row.file_index()).or_insert_with(|| file_path(&header, &row));
                let frame = location(file.clone(), &row)
                    .map(|location| Frame { location, inlined_function: inlined_function.clone() });
                self.row_at.insert(row.address(), Some(self.rows.len()));
                self.rows.push(Row { frame, caller });
            }
            row.reset(&header);
        }
        Ok(())
    }
}

/// Without its namespaces and parameters.
fn function_name(names: &[u8], at: u64) -> Option<Rc<str>> {
    let mangled = CStr::from_bytes_until_nul(names.get(at as usize..)?).ok()?;
    let mangled = text::of_bytes(mangled.to_bytes());
    Some(names::base_name(&names::demangle(&mangled)).into()).filter(|_| !mangled.is_empty())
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
