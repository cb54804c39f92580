//! An instruction as LLVM prints it: a mnemonic, operands and modifiers.

use crate::wave::{ACCUMULATORS, EXEC, M0, VCC};

/// What the high half of a flat address is, if it points into LDS or into scratch.
pub const SHARED_APERTURE: u64 = 1 << 48;
pub const PRIVATE_APERTURE: u64 = 2 << 48;

const ENCODINGS: [&str; 4] = ["_e32", "_e64", "_sdwa", "_dpp"];
/// They change how an access is cached, and not where it goes.
const CACHE_POLICIES: [&str; 7] = ["glc", "slc", "scc", "sc0", "sc1", "nt", "nv"];

const NAMED: [(&str, Operand); 13] = [
    ("vcc", Operand::VCC),
    ("vcc_lo", Operand::scalar(VCC, 1)),
    ("vcc_hi", Operand::scalar(VCC + 1, 1)),
    ("exec", Operand::EXEC),
    ("exec_lo", Operand::scalar(EXEC, 1)),
    ("exec_hi", Operand::scalar(EXEC + 1, 1)),
    ("m0", Operand::M0),
    ("flat_scratch", Operand::scalar(102, 2)),
    ("flat_scratch_lo", Operand::scalar(102, 1)),
    ("flat_scratch_hi", Operand::scalar(103, 1)),
    ("src_shared_base", Operand::Integer(SHARED_APERTURE as i64)),
    ("src_private_base", Operand::Integer(PRIVATE_APERTURE as i64)),
    ("off", Operand::Off),
];

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Operand {
    Scalar {
        first: usize,
        count: usize,
    },
    Vector {
        first: usize,
        count: usize,
    },
    Integer(i64),
    /// 32 bits from the instruction. What they mean in 64 depends on the type.
    Literal(u32),
    Float(f64),
    /// Each lane's number. No instruction names it, but some imply it.
    Lane,
    Off,
    /// Nothing is known of its value.
    Other,
}

impl Operand {
    pub const VCC: Self = Self::scalar(VCC, 2);
    pub const EXEC: Self = Self::scalar(EXEC, 2);
    pub const M0: Self = Self::scalar(M0, 1);

    pub const fn scalar(first: usize, count: usize) -> Self {
        Self::Scalar { first, count }
    }

    pub fn words(self) -> usize {
        match self {
            Self::Scalar { count, .. } | Self::Vector { count, .. } => count,
            _ => 1,
        }
    }

    /// Some of a run of registers. A constant is all in its first word.
    pub fn part(self, skipped: usize, count: usize) -> Self {
        match self {
            Self::Scalar { first, .. } => Self::Scalar { first: first + skipped, count },
            Self::Vector { first, .. } => Self::Vector { first: first + skipped, count },
            Self::Integer(_) | Self::Literal(_) | Self::Float(_) if skipped > 0 => Self::Other,
            other => other,
        }
    }

    /// The first register, if this is a run of vector ones.
    pub fn vector(self) -> Option<usize> {
        if let Self::Vector { first, .. } = self { Some(first) } else { None }
    }

    fn parse(text: &str) -> Self {
        let named = NAMED.iter().find(|(name, _)| *name == text).map(|(_, operand)| *operand);
        let literal = || u32::from_str_radix(text.strip_prefix("0x")?, 16).ok().map(Self::Literal);
        named
            .or_else(|| Self::registers(text))
            .or_else(literal)
            .or_else(|| number(text).map(Self::Integer))
            .or_else(|| text.parse().ok().map(Self::Float))
            .unwrap_or(Self::Other)
    }

    fn registers(text: &str) -> Option<Self> {
        let (file, numbers) = text.split_at_checked(1)?;
        let numbers = numbers.trim_matches(['[', ']']);
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        let count = last.checked_sub(first)? + 1;
        match file {
            "s" if last < VCC => Some(Self::Scalar { first, count }),
            "v" if last < ACCUMULATORS => Some(Self::Vector { first, count }),
            "a" if last < ACCUMULATORS => Some(Self::Vector { first: ACCUMULATORS + first, count }),
            _ => None,
        }
    }
}

/// An operand, and what is done to it as it is read.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Argument {
    pub operand: Operand,
    pub negate: bool,
    pub absolute: bool,
    pub sign_extend: bool,
}

impl From<Operand> for Argument {
    fn from(operand: Operand) -> Self {
        Self { operand, negate: false, absolute: false, sign_extend: false }
    }
}

impl Argument {
    fn parse(text: &str) -> Self {
        let within = |open, close| text.strip_prefix(open)?.strip_suffix(close);
        let negated = text.strip_prefix('-').filter(|rest| !rest.starts_with(char::is_numeric));
        if let Some(inner) = negated.or_else(|| within("neg(", ")")) {
            Self { negate: true, ..Self::parse(inner) }
        } else if let Some(inner) = within("|", "|") {
            Self { absolute: true, ..Self::parse(inner) }
        } else if let Some(inner) = within("lit(", ")") {
            Self::parse(inner)
        } else if let Some(inner) = within("sext(", ")") {
            Self { sign_extend: true, ..Self::parse(inner) }
        } else {
            Operand::parse(text).into()
        }
    }
}

pub fn number(text: &str) -> Option<i64> {
    match text.strip_prefix('-') {
        Some(magnitude) => number(magnitude).map(|magnitude| -magnitude),
        None => text
            .strip_prefix("0x")
            .map_or_else(|| text.parse().ok(), |digits| i64::from_str_radix(digits, 16).ok()),
    }
}

/// Splits at each `separator` that is outside all brackets.
fn pieces(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let splits = move |character: char| {
        depth += i32::from("[(".contains(character)) - i32::from("])".contains(character));
        depth == 0 && character == separator
    };
    text.split(splits).map(str::trim).filter(|piece| !piece.is_empty())
}

#[derive(Clone)]
pub struct Syntax<'a> {
    /// Without the suffix that names its encoding.
    pub mnemonic: &'a str,
    pub arguments: Vec<Argument>,
    /// The low half of its first word. Some fields are easier to take from there than from their text.
    pub immediate: u16,
    /// Those that have not been taken yet.
    modifiers: Vec<(&'a str, &'a str)>,
}

impl<'a> Syntax<'a> {
    pub fn parse(text: &'a str, immediate: u16) -> Self {
        let (mnemonic, rest) = text.split_once(' ').unwrap_or((text, ""));
        let bare = ENCODINGS.iter().find_map(|encoding| mnemonic.strip_suffix(encoding));
        let mut operands: Vec<_> = pieces(rest, ',').collect();
        let mut tail = pieces(operands.pop().unwrap_or_default(), ' ');
        operands.extend(tail.next());
        Self {
            mnemonic: bare.unwrap_or(mnemonic),
            arguments: operands.into_iter().map(Argument::parse).collect(),
            immediate,
            modifiers: tail.map(|text| text.split_once(':').unwrap_or((text, ""))).collect(),
        }
    }

    pub fn operands(&self) -> Vec<Operand> {
        self.arguments.iter().map(|argument| argument.operand).collect()
    }

    /// A modifier's value, which is empty for a flag.
    pub fn take(&mut self, name: &str) -> Option<&'a str> {
        let place = self.modifiers.iter().position(|(own, _)| *own == name)?;
        Some(self.modifiers.remove(place).1)
    }

    pub fn take_flag(&mut self, name: &str) -> bool {
        self.take(name).is_some()
    }

    pub fn take_number(&mut self, name: &str) -> Option<i64> {
        self.take(name).and_then(number)
    }

    pub fn take_list(&mut self, name: &str) -> Option<Vec<usize>> {
        self.take(name)?.trim_matches(['[', ']']).split(',').map(|item| item.parse().ok()).collect()
    }

    /// A modifier that nothing took might change the instruction's meaning.
    pub fn is_understood(&self) -> bool {
        self.modifiers.iter().all(|(name, _)| CACHE_POLICIES.contains(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operands_and_modifiers_are_told_apart() {
        let text = "v_fma_f32_dpp a[2:3], -|v1|, -1.0, neg(2), 0xff quad_perm:[1,0,3,2] clamp sc1";
        let mut syntax = Syntax::parse(text, 0);
        assert_eq!(
            syntax.operands(),
            [
                Operand::Vector { first: 258, count: 2 },
                Operand::Vector { first: 1, count: 1 },
                Operand::Float(-1.0),
                Operand::Integer(2),
                Operand::Literal(255)
            ]
        );
        let negated: Vec<_> = syntax.arguments.iter().map(|argument| argument.negate).collect();
        assert_eq!(negated, [false, true, false, true, false]);
        assert_eq!(syntax.take_list("quad_perm"), Some(vec![1, 0, 3, 2]));
        assert!(!syntax.is_understood());
        assert!(syntax.take_flag("clamp") && syntax.is_understood());
    }
}
