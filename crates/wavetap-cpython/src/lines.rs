//! Turns an instruction's offset into a line.

use crate::layout::{INSTRUCTION_SIZE, LineFormat, Version};

/// One code object's line table, decoded.
#[derive(Clone, Debug)]
pub struct LineTable {
    first_line: i32,
    /// Each run of instructions on one line starts where the one before it ends.
    runs: Vec<Run>,
}

#[derive(Clone, Copy, Debug)]
struct Run {
    end: u32,
    line: Option<u32>,
}

/// How many bytes of instructions an entry covers, and how far the line moves if they have one.
type Entry = (u32, Option<i32>);

impl LineTable {
    /// A damaged or cut table gives no line for the instructions after the damage.
    pub fn decode(version: Version, mut table: &[u8], first_line: i32) -> Self {
        let next_entry = match version.layout().lines {
            LineFormat::Pairs => next_pair,
            LineFormat::Locations => next_location,
        };
        let mut runs: Vec<Run> = Vec::new();
        let mut end = 0_u32;
        let mut current = first_line;
        while let Some((length, step)) = next_entry(&mut table) {
            end = end.saturating_add(length);
            current = current.wrapping_add(step.unwrap_or(0));
            let line = step.and(u32::try_from(current).ok());
            match runs.last_mut() {
                Some(last) if last.line == line => last.end = end,
                _ => runs.push(Run { end, line }),
            }
        }
        Self { first_line, runs }
    }

    /// The compiler makes some instructions that belong to no line. A negative offset means that the
    /// function has not started, and gives its first line.
    pub fn line(&self, offset: i32) -> Option<u32> {
        let Ok(offset) = u32::try_from(offset) else {
            return u32::try_from(self.first_line).ok();
        };
        self.runs.get(self.runs.partition_point(|run| run.end <= offset))?.line
    }
}

/// In 3.10 an entry is a length and a signed step, where -128 means no line.
fn next_pair(table: &mut &[u8]) -> Option<Entry> {
    let length = *table.split_off_first()?;
    let step = *table.split_off_first()? as i8;
    Some((length.into(), (step != i8::MIN).then_some(step.into())))
}

/// From 3.11 only an entry's first byte has its top bit set. That byte holds the entry's form and its
/// number of instructions. The other bytes are columns, which in two forms come after the line's step.
fn next_location(table: &mut &[u8]) -> Option<Entry> {
    let first = *table.split_off_first().filter(|&first| first & 0x80 != 0)?;
    let rest = table.split_off(..table.iter().take_while(|&byte| byte & 0x80 == 0).count())?;
    let step = match first >> 3 & 15 {
        0..=9 => Some(0),
        form @ 10..=12 => Some(i32::from(form) - 10),
        13 | 14 => Some(signed_number(rest)?),
        _ => None,
    };
    Some(((u32::from(first & 7) + 1) * INSTRUCTION_SIZE as u32, step))
}

/// Each byte has six bits, lowest first, and a seventh that says more follow. The lowest bit is the sign.
fn signed_number(bytes: &[u8]) -> Option<i32> {
    let last = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)?;
    let bits = bytes[..=last].iter().rev().fold(0, |bits, byte| bits << 6 | u64::from(byte & 63));
    let size = i32::try_from(bits >> 1).ok()?;
    Some(if bits & 1 == 0 { size } else { -size })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(minor: u8, table: &[u8]) -> [Option<u32>; 3] {
        let table = LineTable::decode(Version::from_minor(minor).unwrap(), table, 10);
        [0, 2, 4].map(|offset| table.line(offset))
    }

    #[test]
    fn cut_table_gives_no_line_past_the_cut() {
        assert_eq!(lines(10, &[2, 1, 2, 3, 2]), [Some(11), Some(14), None]);
        let whole = [0xe8, 0x02, 0xe8, 0x48, 0x03];
        assert_eq!(lines(12, &whole), [Some(11), Some(111), None]);
        assert_eq!(lines(12, &whole[..4]), [Some(11), None, None]);
    }

    #[test]
    fn endless_number_gives_no_line() {
        assert_eq!(lines(12, &[&[0xe8], &[0x7f; 40][..], &[0]].concat()), [None; 3]);
    }
}
