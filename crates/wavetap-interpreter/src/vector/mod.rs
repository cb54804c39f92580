//! Vector arithmetic: finds an instruction's operation in the table, and writes what that gives.

mod crossing;
mod floats;
mod formula;
mod integers;
mod lanes;
mod packed;
mod source;
mod table;

pub use self::floats::{greatest, least};
pub use self::lanes::Lanes;

use self::crossing::Dpp;
use self::formula::Formula;
use self::lanes::Type;
use self::source::{Part, Source};
use self::table::{Implied, Operation};
use crate::machine::{Gap, Machine, Step};
use crate::simd::widely;
use crate::syntax::{Argument, Operand, Syntax};
use crate::wave::{Bits, VECTORS, Wave};

/// The bit of `Wave::indexed` that is for the result.
const INDEXED_RESULT: u8 = 8;

/// What becomes of the rest of a register when a part of it is written.
#[derive(Clone, Copy, PartialEq)]
enum Rest {
    Cleared,
    Sign,
    Kept,
}

struct Instruction {
    formula: Formula,
    register: Option<usize>,
    part: Option<(Part, Rest)>,
    /// The scalar registers that get a condition or a carry.
    masks: Vec<Operand>,
}

pub fn is_approximate(mnemonic: &str) -> bool {
    mnemonic
        .strip_prefix("v_")
        .and_then(table::find)
        .is_some_and(|operation| operation.is_approximate)
}

/// Under `clamp`, an operation on integers is another operation. Also says if its result is to be clamped.
fn find_operation(name: &str, syntax: &mut Syntax) -> Option<(&'static Operation, bool)> {
    let (operation, clamps) = (table::find(name)?, syntax.take_flag("clamp"));
    if clamps && !operation.result.is_float() {
        return Some((table::find(&format!("{name}+clamp"))?, false));
    }
    Some((operation, clamps))
}

pub fn decode(syntax: &mut Syntax) -> Option<Step> {
    if let Some(step) = crossing::decode(syntax) {
        return Some(step);
    }
    let name = syntax.mnemonic.strip_prefix("v_")?;
    if let Some(name) = name.strip_prefix("pk_") {
        return packed::decode(name, syntax);
    }
    let (operation, clamps) = find_operation(&name.replace("cmpx_", "cmp_"), syntax)?;
    let results = 1 + usize::from(operation.carries);
    let (results, listed) = syntax.arguments.split_at_checked(results)?;
    let (result, mut arguments) = (results[0].operand, listed.to_vec());
    let has_mask = operation.carries || operation.result == Type::Flag;
    let mut masks = Vec::from_iter(results.last().filter(|_| has_mask).map(|mask| mask.operand));
    masks.extend(name.starts_with("cmpx_").then_some(Operand::EXEC));
    if arguments.len() < operation.sources.len() {
        arguments.push(Argument::from(match operation.implied? {
            Implied::Result => result,
            Implied::Operand(operand) => operand,
            Implied::Modifier(name) => Operand::Integer(syntax.take_number(name).unwrap_or(0)),
        }));
    }
    (arguments.len() == operation.sources.len()).then_some(())?;

    let listed = arguments.iter().zip(&operation.sources);
    let mut sources: Vec<_> =
        listed.map(|(&argument, &kind)| Source::new(argument, kind)).collect();
    let part = choose_parts(syntax, operation, &arguments, &mut sources)?;
    let divisor = syntax.take_number("div").unwrap_or(1);
    let scale = syntax.take_number("mul").unwrap_or(1) as f64 / divisor as f64;
    (scale == 1.0 || operation.result.is_float()).then_some(())?;
    let formula = Formula { operation, sources, dpp: Dpp::take(syntax), scale, clamps };
    let instruction = Instruction { formula, register: result.vector(), part, masks };
    Some(Box::new(move |wave, machine| {
        widely(
            #[inline(always)]
            || instruction.run(wave, machine),
        )
    }))
}

/// Sets which part of its register each source is, and gives the result's. The outer `None` is for a choice
/// that is not modelled.
fn choose_parts(
    syntax: &mut Syntax,
    operation: &Operation,
    arguments: &[Argument],
    sources: &mut [Source],
) -> Option<Option<(Part, Rest)>> {
    let halves = syntax.take_list("op_sel").unwrap_or_default();
    let half = |place: usize| halves.get(place).copied().unwrap_or(0);
    if syntax.mnemonic.starts_with("v_fma_mix") {
        let is_half = syntax.take_list("op_sel_hi").unwrap_or_default();
        for place in (0..3).filter(|&place| is_half.get(place) == Some(&1)) {
            let narrow = Source::new(arguments[place], Type::Half);
            sources[place] =
                Source { part: Some(Part::half(half(place))), is_widened: true, ..narrow };
        }
        let written = Part::half(syntax.mnemonic.contains("mixhi").into());
        return Some((operation.result == Type::Half).then_some((written, Rest::Kept)));
    }
    let listed = syntax.arguments.len() - 1;
    for (place, source) in sources.iter_mut().enumerate().take(listed) {
        source.part = syntax.take(&format!("src{place}_sel")).and_then(Part::named);
        if half(place) == 1 {
            matches!(source.kind, Type::Short | Type::Half).then_some(())?;
            source.part = Some(Part::half(1));
        }
    }
    let rest = match syntax.take("dst_unused") {
        Some("UNUSED_PRESERVE") => Rest::Kept,
        Some("UNUSED_SEXT") => Rest::Sign,
        _ => Rest::Cleared,
    };
    let is_narrow = matches!(operation.result, Type::Short | Type::Half);
    let own =
        (is_narrow && operation.keeps_other_half).then(|| (Part::half(half(listed)), Rest::Kept));
    Some(syntax.take("dst_sel").and_then(Part::named).map(|part| (part, rest)).or(own))
}

impl Instruction {
    #[inline(always)]
    fn run(&self, wave: &mut Wave, machine: &mut Machine) {
        let index = if wave.indexed == 0 { Some(0) } else { wave.read(Operand::M0).get() };
        let Some(index) = index.map(|index| index as u8 as usize) else {
            return machine.lose(wave, Gap::Branch);
        };
        let active = self.formula.evaluate(wave, index, machine, 0);
        let result = &mut machine.results[0];
        if let Some(register) = self.register {
            let register =
                (register + if wave.indexed & INDEXED_RESULT != 0 { index } else { 0 }) % VECTORS;
            if let Some((part, rest)) = self.part {
                place(result, part, rest, wave, register);
            }
            wave.write_row(register, &result.low, result.unknown[0], active);
            if self.formula.operation.result.is_wide() {
                wave.write_row((register + 1) % VECTORS, &result.high, result.unknown[1], active);
            }
        }
        for &mask in &self.masks {
            let (flags, unknown) = (result.mask(), result.unknown[1]);
            let unknown = unknown & active.possibly_set() | flags & active.unknown;
            wave.write(mask, Bits { value: flags & active.surely_set(), unknown });
        }
    }
}

/// Makes a result the whole of what its register is to hold.
fn place(result: &mut Lanes, part: Part, rest: Rest, wave: &Wave, register: usize) {
    let kept = if rest == Rest::Kept { !part.mask() } else { 0 };
    let lowest = Part { shift: 0, ..part };
    for (new, old) in result.low.iter_mut().zip(&wave.vectors[register]) {
        *new = lowest.extract(*new, rest == Rest::Sign) << part.shift | old & kept;
    }
    if rest == Rest::Kept {
        result.unknown[0] |= wave.unknown[register];
    }
}
