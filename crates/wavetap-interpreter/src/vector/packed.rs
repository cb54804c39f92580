//! Instructions that do one operation twice: on the halves of a register, or on a pair of registers.

use super::formula::Formula;
use super::lanes::Type;
use super::source::{Part, Source};
use crate::machine::Step;
use crate::syntax::{Argument, Syntax};

/// `name` is that of the operation that is done twice.
pub fn decode(name: &str, syntax: &mut Syntax) -> Option<Step> {
    let (operation, clamps) = super::find_operation(name, syntax)?;
    let (result, mut arguments) =
        (syntax.arguments.first()?.operand, syntax.arguments[1..].to_vec());
    let register = result.vector()?;
    let is_narrow = matches!(operation.result, Type::Short | Type::Half);
    let mut choices = [
        syntax.take_list("op_sel").unwrap_or(vec![0; 3]),
        syntax.take_list("op_sel_hi").unwrap_or(vec![1; 3]),
    ];
    let negations = ["neg_lo", "neg_hi"].map(|name| syntax.take_list(name).unwrap_or_default());
    // A move takes its second word from its second source.
    let is_move = name == "mov_b32";
    let second = if is_move { arguments.pop() } else { None };
    if is_move {
        choices[1] = vec![*choices[0].get(1)?];
    }
    (arguments.len() == operation.sources.len()).then_some(())?;

    let formula = |side: usize| {
        let source = |(place, (&argument, &kind)): (usize, (&Argument, &Type))| {
            let argument = second.filter(|_| side == 1).unwrap_or(argument);
            let (choice, negate) =
                (*choices[side].get(place)?, negations[side].get(place) == Some(&1));
            let operand =
                if is_narrow { argument.operand } else { argument.operand.part(choice, 1) };
            let source = Source::new(Argument { operand, negate, ..argument }, kind);
            Some(Source { part: is_narrow.then(|| Part::half(choice)), ..source })
        };
        let sources = arguments.iter().zip(&operation.sources).enumerate().map(source);
        Some(Formula {
            operation,
            sources: sources.collect::<Option<_>>()?,
            dpp: None,
            scale: 1.0,
            clamps,
        })
    };
    let formulas = [formula(0)?, formula(1)?];
    Some(Box::new(move |wave, machine| {
        let [active, _] = [0, 1].map(|side| formulas[side].evaluate(wave, 0, machine, side));
        let [low, high] = &mut *machine.results;
        if is_narrow {
            low.low.iter_mut().zip(&high.low).for_each(|(low, high)| *low |= high << 16);
            wave.write_row(register, &low.low, low.unknown[0] | high.unknown[0], active);
        } else {
            wave.write_row(register, &low.low, low.unknown[0], active);
            wave.write_row(register + 1, &high.low, high.unknown[0], active);
        }
    }))
}
