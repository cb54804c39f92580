//! As much of an instruction's text as it takes to follow branches and registers.
//!
//! The text is NVIDIA's, as in `@!P0 LDG.E.64 R2, desc[UR6][R2.64]`. Of AMD's, only branches are known.

use std::ops::Range;

use crate::stalls::Memory;

const GLOBAL_LOADS: [&str; 10] =
    ["LDG", "LD", "LDL", "ATOMG", "ATOM", "TEX", "TLD", "TLD4", "TXD", "SULD"];
const SHARED_LOADS: [&str; 4] = ["LDS", "LDSM", "ATOMS", "LD"];
/// These have a register first that they only read.
const WITHOUT_RESULT: [&str; 6] = ["BRX", "JMX", "RET", "WARPSYNC", "BAR", "NANOSLEEP"];
/// These may write a predicate first, and their register after it.
const WITH_PREDICATE_FIRST: [&str; 6] = ["ATOMG", "ATOM", "SHFL", "LOP3", "TEX", "TLD"];
const JUMPS: [&str; 8] = ["BRA", "BRX", "JMP", "JMX", "EXIT", "RET", "s_branch", "s_endpgm"];

pub struct Text<'a> {
    pub is_predicated: bool,
    /// With its modifiers, as in `LDG.E.64`.
    mnemonic: &'a str,
    operands: &'a str,
}

/// The general registers that an operand names. `R2.64` is two.
fn registers(operand: &str) -> impl Iterator<Item = u32> {
    let words = operand.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    words.flat_map(|word| {
        let mut parts = word.split('.');
        let first = parts.next().and_then(|name| name.strip_prefix('R')?.parse::<u8>().ok());
        let count = if parts.any(|part| part == "64") { 2 } else { 1 };
        first.map_or(0..0, |first| u32::from(first)..u32::from(first) + count)
    })
}

impl<'a> Text<'a> {
    pub fn parse(text: &'a str) -> Self {
        let is_predicated = text.starts_with('@');
        let text =
            if is_predicated { text.split_once(' ').map_or("", |(_, rest)| rest) } else { text };
        let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
        Self { is_predicated, mnemonic, operands }
    }

    fn opcode(&self) -> &'a str {
        self.mnemonic.split('.').next().unwrap_or_default()
    }

    pub fn is_jump(&self) -> bool {
        JUMPS.contains(&self.opcode()) || self.mnemonic.starts_with("s_cbranch")
    }

    /// Whether it is a jump that may not be taken.
    pub fn is_conditional(&self) -> bool {
        let has_condition = self.opcode() == "BRA" && self.operands.contains(',');
        self.is_jump()
            && (self.is_predicated || has_condition || self.mnemonic.starts_with("s_cbranch"))
    }

    pub fn target(&self) -> Option<i64> {
        let digits = self.operands.rsplit([' ', ',']).next()?.strip_prefix("0x")?;
        i64::from_str_radix(digits, 16).ok().filter(|_| self.opcode() == "BRA")
    }

    pub fn loads_from(&self, memory: Memory) -> bool {
        let loads = if memory == Memory::Shared { &SHARED_LOADS[..] } else { &GLOBAL_LOADS };
        loads.contains(&self.opcode())
    }

    /// The position of the operand that it writes, if that is a general register.
    fn result(&self) -> Option<usize> {
        let is_register = |operand: &str| operand.trim().starts_with('R');
        let places = if WITH_PREDICATE_FIRST.contains(&self.opcode()) { 2 } else { 1 };
        self.operands
            .split(',')
            .take(places)
            .position(is_register)
            .filter(|_| !WITHOUT_RESULT.contains(&self.opcode()))
    }

    pub fn writes(&self) -> Range<u32> {
        let first =
            self.result().and_then(|at| registers(self.operands.split(',').nth(at)?).next());
        let width = self.mnemonic.split('.').find_map(|modifier| match modifier {
            "64" | "WIDE" => Some(2),
            "128" => Some(4),
            "256" => Some(8),
            "2" | "4" if self.opcode() == "LDSM" => modifier.parse().ok(),
            _ => None,
        });
        first.map_or(0..0, |first| first..first + width.unwrap_or(1))
    }

    pub fn reads(&self) -> impl Iterator<Item = u32> {
        let (result, operands) = (self.result(), self.operands.split(',').enumerate());
        operands
            .filter(move |(at, _)| Some(*at) != result)
            .flat_map(|(_, operand)| registers(operand))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_that_are_written_are_told_from_those_that_are_read() {
        for (text, writes, reads) in [
            ("@!P0 LDG.E.128 R4, desc[UR6][R2.64+0x10]", 4..8, &[2, 3][..]),
            ("STG.E desc[UR6][R4.64], R7", 0..0, &[4, 5, 7]),
            ("FFMA R7, -R7.reuse, |R8|, RZ", 7..8, &[7, 8]),
            ("ISETP.GE.AND P0, PT, R6, UR4, PT", 0..0, &[6]),
            ("FSETP.GT.AND P0, PT, R1, R2, PT", 0..0, &[1, 2]),
            ("ATOMG.E.ADD.STRONG.GPU PT, R3, desc[UR4][R2.64], R5", 3..4, &[2, 3, 5]),
            ("LDSM.16.M88.4 R8, [R0+UR4]", 8..12, &[0]),
        ] {
            let parsed = Text::parse(text);
            assert_eq!(
                (parsed.writes(), Vec::from_iter(parsed.reads())),
                (writes, reads.to_vec()),
                "{text}"
            );
        }
    }
}
