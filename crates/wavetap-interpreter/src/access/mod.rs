//! Decodes the instructions that reach memory into where they go and what they do there.

mod addresses;
mod atomics;
mod transfer;

use wavetap_vocabulary::Instruction as Form;

use self::addresses::{Addressing, Buffer, Targets};
use self::atomics::Atomic;
use self::transfer::{Access, Action, Width};
use crate::machine::Step;
use crate::scalar::lookup;
use crate::simd::widely;
use crate::syntax::{Operand, Syntax};
use crate::wave::Bits;

/// Bytes, and whether they have a sign.
#[rustfmt::skip]
const SIZES: [(&str, (usize, bool)); 20] = [
    ("ubyte", (1, false)), ("sbyte", (1, true)), ("byte", (1, false)),
    ("ushort", (2, false)), ("sshort", (2, true)), ("short", (2, false)),
    ("dword", (4, false)), ("dwordx2", (8, false)), ("dwordx3", (12, false)), ("dwordx4", (16, false)),
    ("u8", (1, false)), ("i8", (1, true)), ("b8", (1, false)),
    ("u16", (2, false)), ("i16", (2, true)), ("b16", (2, false)),
    ("b32", (4, false)), ("b64", (8, false)), ("b96", (12, false)), ("b128", (16, false)),
];

/// From the last parts of a mnemonic.
fn width(parts: &[&str]) -> Option<Width> {
    let (bytes, is_signed) = lookup(&SIZES, parts.first()?)?;
    let half = match parts[1..] {
        [] => None,
        ["d16"] => Some(0),
        ["d16", "hi"] => Some(1),
        _ => return None,
    };
    Some(Width { bytes, is_signed, half })
}

pub fn decode(syntax: &mut Syntax) -> Option<Step> {
    let parts: Vec<_> = syntax.mnemonic.split('_').collect();
    let offset = syntax.take_number("offset").unwrap_or(0);
    let accesses = match parts[..] {
        ["s", "load", _] => return scalar_load(&syntax.operands(), offset),
        ["global" | "flat" | "scratch", ..] => vec![flat(&parts, syntax, offset)?],
        ["buffer", ref rest @ ..] => vec![buffer(rest, syntax, offset)?],
        ["ds", ref rest @ ..] => shared(rest, syntax, offset)?,
        _ => return None,
    };
    Some(Box::new(move |wave, machine| {
        widely(
            #[inline(always)]
            || {
                // The first may overwrite the register that holds the second's address.
                let mut targets = [Targets::NONE, Targets::NONE];
                for (access, targets) in accesses.iter().zip(&mut targets) {
                    access.addressing.find(wave, targets);
                }
                for (access, targets) in accesses.iter().zip(&targets) {
                    access.run(targets, wave, machine);
                }
            },
        )
    }))
}

/// Scalar loads go through a cache of their own, and have no lanes to judge, so they are not reported.
fn scalar_load(operands: &[Operand], offset: i64) -> Option<Step> {
    let &[result, base, more] = operands else { return None };
    Some(Box::new(move |wave, machine| {
        let Some((base, more)) = wave.read(base).get().zip(wave.read(more).get()) else {
            return wave.forget(result);
        };
        let (mut words, mut marks) = ([0u32; 16], [0u32; 16]);
        let [bytes, byte_marks] = [&mut words, &mut marks]
            .map(|all| bytemuck::cast_slice_mut(&mut all[..result.words()]));
        machine.global.load(
            base.wrapping_add(more).wrapping_add_signed(offset) & !3,
            bytes,
            byte_marks,
        );
        for word in 0..result.words() {
            wave.write(result.part(word, 1), Bits::known_if(marks[word] == 0, words[word].into()));
        }
    }))
}

/// The `global_`, `flat_` and `scratch_` families.
fn flat(parts: &[&str], syntax: &mut Syntax, offset: i64) -> Option<Access> {
    let mut operands = syntax.operands();
    let scalar = if parts[0] == "flat" { Operand::Off } else { operands.pop()? };
    let to_shared = syntax.take_flag("lds");
    let (vector, action, width) = match (&parts[1..], &operands[..]) {
        (["load", "lds", size @ ..], &[vector]) => {
            (vector, Action::LoadToShared(offset), width(size)?)
        }
        (["load", size @ ..], &[vector]) if to_shared => {
            (vector, Action::LoadToShared(offset), width(size)?)
        }
        (["load", size @ ..], &[result, vector]) => {
            (vector, Action::Load(result.vector()?), width(size)?)
        }
        (["store", size @ ..], &[vector, data]) => {
            (vector, Action::Store(data.vector()?), width(size)?)
        }
        (["atomic", name @ ..], &[ref result @ .., vector, data]) => {
            let (action, width) = atomic(name, data, result.first().copied())?;
            (vector, action, width)
        }
        _ => return None,
    };
    let addressing = match parts[0] {
        "global" => Addressing::Global { vector, scalar, offset },
        "flat" => Addressing::Flat { vector, offset },
        _ => Addressing::Scratch { vector, scalar, offset },
    };
    Some(Access { addressing, action, width, form: Form::Plain })
}

fn buffer(parts: &[&str], syntax: &mut Syntax, offset: i64) -> Option<Access> {
    let &[ref data @ .., vector, resource, scalar] = &syntax.operands()[..] else { return None };
    let returns = syntax.take_flag("glc") | syntax.take_flag("sc0");
    let (action, width) = match (parts, data, syntax.take_flag("lds")) {
        (["load", size @ ..], _, true) => (Action::LoadToShared(offset), width(size)?),
        (["load", size @ ..], [result], false) => (Action::Load(result.vector()?), width(size)?),
        (["store", size @ ..], [data], false) => (Action::Store(data.vector()?), width(size)?),
        (["atomic", name @ ..], &[data], false) => atomic(name, data, returns.then_some(data))?,
        _ => return None,
    };
    let (is_indexed, is_offset) = (syntax.take_flag("idxen"), syntax.take_flag("offen"));
    let index = if is_indexed { vector.part(0, 1) } else { Operand::Off };
    let vector = if is_offset { vector.part(is_indexed.into(), 1) } else { Operand::Off };
    let addressing = Addressing::Buffer(Buffer { resource, index, vector, scalar, offset });
    Some(Access { addressing, action, width, form: Form::Plain })
}

/// Outside LDS, a comparand follows the data in one run of registers.
fn atomic(name: &[&str], data: Operand, result: Option<Operand>) -> Option<(Action, Width)> {
    let (combine, bytes) = atomics::of_memory(name)?;
    let (data, result) = (data.vector()?, result.and_then(Operand::vector));
    let comparand = if name[0] == "cmpswap" { data + bytes / 4 } else { data };
    Some((Action::Atomic(Atomic { combine, data, comparand, result }), Width::plain(bytes)))
}

/// The `ds_` family. Some of it makes two accesses.
fn shared(parts: &[&str], syntax: &mut Syntax, offset: i64) -> Option<Vec<Access>> {
    let access = |vector, offset, action, width, form| Access {
        addressing: Addressing::Shared { vector, offset },
        action,
        width,
        form,
    };
    let pair_offsets = ["offset0", "offset1"].map(|name| syntax.take_number(name).unwrap_or(0));
    let pair = |vector, actions: [Action; 2], width: Width| {
        let unit = width.bytes as i64 * if parts[0].ends_with("st64") { 64 } else { 1 };
        let both = actions.into_iter().zip(pair_offsets);
        both.map(|(action, offset)| access(vector, offset * unit, action, width, Form::Paired))
            .collect()
    };
    Some(match (parts, &syntax.operands()[..]) {
        (["read", size, "tr", _], &[result, vector]) => {
            let (action, width) = (Action::LoadUnknown(result), width(&[size])?);
            vec![access(vector, offset, action, width, Form::Matrix)]
        }
        (["read", size @ ..], &[result, vector]) => {
            vec![access(vector, offset, Action::Load(result.vector()?), width(size)?, Form::Plain)]
        }
        (["write", size @ ..], &[vector, data]) => {
            vec![access(vector, offset, Action::Store(data.vector()?), width(size)?, Form::Plain)]
        }
        (["read2" | "read2st64", size], &[result, vector]) => {
            let (first, width) = (result.vector()?, width(&[size])?);
            pair(vector, [first, first + width.bytes / 4].map(Action::Load), width)
        }
        (["write2" | "write2st64", size], &[vector, first, second]) => {
            pair(vector, [first.vector()?, second.vector()?].map(Action::Store), width(&[size])?)
        }
        (name, operands) => {
            let (combine, bytes) = atomics::of_shared(name)?;
            let (result, operands) = operands.split_at_checked(name.contains(&"rtn").into())?;
            let (&vector, values) = operands.split_first()?;
            let (comparand, data) = (values.first()?.vector()?, values.last()?.vector()?);
            let result = result.first().and_then(|result| result.vector());
            let action = Action::Atomic(Atomic { combine, data, comparand, result });
            vec![access(vector, offset, action, Width::plain(bytes), Form::Plain)]
        }
    })
}
