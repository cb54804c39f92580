//! Copies what names a frame out of a code object.

use serde::{Deserialize, Serialize};

use crate::frames::RawFrame;
use crate::layout::{
    BYTES_DATA, INSTRUCTION_SIZE, Layout, OBJECT_LENGTH, OBJECT_TYPE, STRING_STATE, StringLayout,
};
use crate::memory::Memory;

/// Longer names are cut, in characters.
const LONGEST_NAME: u64 = 4096;
/// Longer tables are cut, and the instructions past the cut have no line.
const LONGEST_LINE_TABLE: u64 = 1 << 20;

const STRING_IS_COMPACT: i32 = 1 << 5;
const STRING_IS_ASCII: i32 = 1 << 6;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Code {
    /// The qualified name, such as `Model.forward`. Python 3.10 has only `forward`.
    pub name: String,
    pub file: String,
    pub first_line: i32,
    /// As Python encodes it. [`LineTable`](crate::LineTable) reads it.
    pub line_table: Vec<u8>,
}

impl Code {
    /// Gives `None` unless there is a live code object at the address.
    pub(crate) fn read(
        memory: &mut impl Memory,
        layout: &Layout,
        code_type: u64,
        address: u64,
    ) -> Option<(Self, Instructions)> {
        if memory.word(address, OBJECT_TYPE)? != code_type || !is_counted(memory.word(address, 0)?)
        {
            return None;
        }
        let name = memory.word(address, layout.code.name)?;
        let file = memory.word(address, layout.code.file)?;
        let table = memory.word(address, layout.code.line_table)?;
        let table_length = memory.word(table, OBJECT_LENGTH)?.min(LONGEST_LINE_TABLE);
        let code = Self {
            name: read_string(memory, &layout.string, name)?,
            file: read_string(memory, &layout.string, file)?,
            first_line: memory.int(address, layout.code.first_line)?,
            line_table: memory.bytes(table, BYTES_DATA, table_length)?,
        };
        let instructions = match layout.code.first_traceable {
            Some(first_traceable) => Instructions::Inline {
                start: address.wrapping_add(layout.code.size),
                count: memory.word(address, OBJECT_LENGTH)? as i64,
                first_traceable: memory.int(address, first_traceable)?.into(),
            },
            None => Instructions::Indexed,
        };
        Some((code, instructions))
    }

    /// Roughly how many bytes it takes to keep this in a table.
    pub(crate) fn weight(&self) -> usize {
        128 + self.name.len() + self.file.len() + self.line_table.len()
    }
}

/// A freed object keeps its type, but its reference count becomes zero or the allocator's pointer.
/// The top 16 bits are flags from 3.14.
fn is_counted(first_word: u64) -> bool {
    (1..1 << 32).contains(&(first_word & ((1 << 48) - 1)))
}

/// How a frame's position relates to one code object.
#[derive(Clone, Copy)]
pub enum Instructions {
    Indexed,
    Inline { start: u64, count: i64, first_traceable: i64 },
}

impl Instructions {
    /// The frame's offset in bytes, which Python calls `f_lasti`. It is `Some(None)` for a frame that
    /// Python hides since it has not started, and `None` if the frame is not running this code.
    pub fn offset(self, frame: RawFrame) -> Option<Option<i32>> {
        let size = INSTRUCTION_SIZE as i64;
        let index = match self {
            Self::Indexed => frame.instruction as i64,
            Self::Inline { start, count, first_traceable } => {
                let index = frame.instruction.wrapping_sub(start) as i64 / size;
                if !(-1..count).contains(&index) {
                    return None;
                }
                if index < first_traceable && !frame.is_generator() {
                    return Some(None);
                }
                index
            }
        };
        (index >= -1).then_some(Some(i32::try_from(index * size).ok()?))
    }
}

/// Python keeps each string as code points of 1, 2 or 4 bytes. A lone surrogate becomes U+FFFD.
fn read_string(memory: &mut impl Memory, layout: &StringLayout, string: u64) -> Option<String> {
    let state = memory.int(string, STRING_STATE)?;
    let width = (state >> 2 & 7) as usize;
    if ![1, 2, 4].contains(&width) {
        return None;
    }
    let (base, offset) = if state & STRING_IS_COMPACT == 0 {
        (memory.word(string, layout.other_data)?, 0)
    } else if state & STRING_IS_ASCII == 0 {
        (string, layout.other_data)
    } else {
        (string, layout.ascii_data)
    };
    let length = memory.word(string, OBJECT_LENGTH)?.min(LONGEST_NAME);
    let bytes = memory.bytes(base, offset, length * width as u64)?;
    if state & STRING_IS_ASCII != 0 {
        return String::from_utf8(bytes).ok();
    }
    Some(String::from_iter(bytes.chunks_exact(width).map(|unit| {
        let point = unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte));
        char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)
    })))
}
