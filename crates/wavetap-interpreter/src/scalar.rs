//! Scalar arithmetic, and the logic of lane masks.

use crate::machine::Step;
use crate::syntax::{Operand, Syntax};
use crate::wave::Bits;

/// From two sources and SCC, a result and the new SCC, if that changes.
type Arithmetic = fn(u64, u64, bool) -> (u64, Option<bool>);

fn plain(result: u32) -> (u64, Option<bool>) {
    (result.into(), None)
}

fn tested(result: u32) -> (u64, Option<bool>) {
    tested_wide(result.into())
}

fn tested_wide(result: u64) -> (u64, Option<bool>) {
    (result, Some(result != 0))
}

fn carried(sum: u64) -> (u64, Option<bool>) {
    (sum, Some(sum >> 32 != 0))
}

fn overflowing((result, overflows): (i32, bool)) -> (u64, Option<bool>) {
    (result as u64, Some(overflows))
}

fn chosen(is_first: bool, a: u64, b: u64) -> (u64, Option<bool>) {
    (if is_first { a } else { b }, Some(is_first))
}

fn word(value: u64) -> u64 {
    value & 0xffff_ffff
}

/// The field that `place` gives by its offset and, from bit 16, its width.
fn field(value: u64, bits: u32, place: u64, is_signed: bool) -> u64 {
    let (offset, width) = (place as u32 % bits, (place as u32 >> 16 & 0x7f).min(64));
    let shifted = if is_signed { (value as i64 >> offset) as u64 } else { value >> offset };
    match (width, is_signed) {
        (0, _) => 0,
        (_, true) => ((shifted << (64 - width)) as i64 >> (64 - width)) as u64,
        (_, false) => shifted << (64 - width) >> (64 - width),
    }
}

/// A count of zeros, or -1 if it is all of the `bits`.
pub fn position(zeros: u32, bits: u32) -> u32 {
    if zeros == bits { u32::MAX } else { zeros }
}

#[rustfmt::skip]
const ARITHMETIC: &[(&str, Arithmetic)] = &[
    ("s_add_u32", |a, b, _| carried(word(a) + word(b))),
    ("s_addc_u32", |a, b, carry| carried(word(a) + word(b) + u64::from(carry))),
    ("s_sub_u32", |a, b, _| carried(word(a).wrapping_sub(word(b)))),
    ("s_subb_u32", |a, b, borrow| carried(word(a).wrapping_sub(word(b) + u64::from(borrow)))),
    ("s_add_i32", |a, b, _| overflowing((a as i32).overflowing_add(b as i32))),
    ("s_sub_i32", |a, b, _| overflowing((a as i32).overflowing_sub(b as i32))),
    ("s_mul_i32", |a, b, _| plain((a as u32).wrapping_mul(b as u32))),
    ("s_mul_hi_u32", |a, b, _| ((word(a) * word(b)) >> 32, None)),
    ("s_mul_hi_i32", |a, b, _| plain(((i64::from(a as i32) * i64::from(b as i32)) >> 32) as u32)),
    ("s_lshl1_add_u32", |a, b, _| carried((word(a) << 1) + word(b))),
    ("s_lshl2_add_u32", |a, b, _| carried((word(a) << 2) + word(b))),
    ("s_lshl3_add_u32", |a, b, _| carried((word(a) << 3) + word(b))),
    ("s_lshl4_add_u32", |a, b, _| carried((word(a) << 4) + word(b))),
    ("s_min_i32", |a, b, _| chosen((a as i32) < b as i32, a, b)),
    ("s_min_u32", |a, b, _| chosen(word(a) < word(b), a, b)),
    ("s_max_i32", |a, b, _| chosen(a as i32 > b as i32, a, b)),
    ("s_max_u32", |a, b, _| chosen(word(a) > word(b), a, b)),
    ("s_abs_i32", |a, _, _| tested((a as i32).unsigned_abs())),
    ("s_absdiff_i32", |a, b, _| tested((a as i32).wrapping_sub(b as i32).unsigned_abs())),
    ("s_lshl_b32", |a, b, _| tested((a as u32).wrapping_shl(b as u32))),
    ("s_lshr_b32", |a, b, _| tested((a as u32).wrapping_shr(b as u32))),
    ("s_ashr_i32", |a, b, _| tested((a as i32).wrapping_shr(b as u32) as u32)),
    ("s_lshl_b64", |a, b, _| tested_wide(a.wrapping_shl(b as u32))),
    ("s_lshr_b64", |a, b, _| tested_wide(a.wrapping_shr(b as u32))),
    ("s_ashr_i64", |a, b, _| tested_wide((a as i64).wrapping_shr(b as u32) as u64)),
    ("s_bfm_b32", |a, b, _| plain(((1u32 << (a & 31)) - 1) << (b & 31))),
    ("s_bfm_b64", |a, b, _| (((1u64 << (a & 63)) - 1) << (b & 63), None)),
    ("s_bfe_u32", |a, b, _| tested(field(word(a), 32, b, false) as u32)),
    ("s_bfe_i32", |a, b, _| tested(field(a as i32 as u64, 32, b, true) as u32)),
    ("s_bfe_u64", |a, b, _| tested_wide(field(a, 64, b, false))),
    ("s_bfe_i64", |a, b, _| tested_wide(field(a, 64, b, true))),
    ("s_brev_b32", |a, _, _| plain((a as u32).reverse_bits())),
    ("s_brev_b64", |a, _, _| (a.reverse_bits(), None)),
    ("s_bcnt0_i32_b32", |a, _, _| tested((a as u32).count_zeros())),
    ("s_bcnt0_i32_b64", |a, _, _| tested(a.count_zeros())),
    ("s_bcnt1_i32_b32", |a, _, _| tested((a as u32).count_ones())),
    ("s_bcnt1_i32_b64", |a, _, _| tested(a.count_ones())),
    ("s_ff0_i32_b32", |a, _, _| plain(position((a as u32).trailing_ones(), 32))),
    ("s_ff0_i32_b64", |a, _, _| plain(position(a.trailing_ones(), 64))),
    ("s_ff1_i32_b32", |a, _, _| plain(position((a as u32).trailing_zeros(), 32))),
    ("s_ff1_i32_b64", |a, _, _| plain(position(a.trailing_zeros(), 64))),
    ("s_flbit_i32_b32", |a, _, _| plain(position((a as u32).leading_zeros(), 32))),
    ("s_flbit_i32_b64", |a, _, _| plain(position(a.leading_zeros(), 64))),
    ("s_flbit_i32", |a, _, _| plain(position((a as i32 ^ a as i32 >> 31).leading_zeros(), 32))),
    ("s_flbit_i32_i64", |a, _, _| plain(position((a as i64 ^ a as i64 >> 63).leading_zeros(), 64))),
    ("s_sext_i32_i8", |a, _, _| plain(a as i8 as u32)),
    ("s_sext_i32_i16", |a, _, _| plain(a as i16 as u32)),
    ("s_pack_ll_b32_b16", |a, b, _| (a & 0xffff | b << 16, None)),
    ("s_pack_lh_b32_b16", |a, b, _| (a & 0xffff | b & 0xffff_0000, None)),
    ("s_pack_hh_b32_b16", |a, b, _| (word(a) >> 16 | b & 0xffff_0000, None)),
    // These take their result's old value as their first source.
    ("s_bitset0_b32", |old, bit, _| (old & !(1 << (bit & 31)), None)),
    ("s_bitset1_b32", |old, bit, _| (old | 1 << (bit & 31), None)),
    ("s_bitset0_b64", |old, bit, _| (old & !(1 << (bit & 63)), None)),
    ("s_bitset1_b64", |old, bit, _| (old | 1 << (bit & 63), None)),
    // These have no result but SCC.
    ("s_bitcmp0_b32", |a, bit, _| (0, Some(a >> (bit & 31) & 1 == 0))),
    ("s_bitcmp1_b32", |a, bit, _| (0, Some(a >> (bit & 31) & 1 == 1))),
    ("s_bitcmp0_b64", |a, bit, _| (0, Some(a >> (bit & 63) & 1 == 0))),
    ("s_bitcmp1_b64", |a, bit, _| (0, Some(a >> (bit & 63) & 1 == 1))),
];

type Logic = fn(u64, u64) -> u64;

const LOGIC: [(&str, Logic); 11] = [
    ("and", |a, b| a & b),
    ("or", |a, b| a | b),
    ("xor", |a, b| a ^ b),
    ("nand", |a, b| !(a & b)),
    ("nor", |a, b| !(a | b)),
    ("xnor", |a, b| !(a ^ b)),
    ("andn1", |a, b| !a & b),
    ("andn2", |a, b| a & !b),
    ("orn1", |a, b| !a | b),
    ("orn2", |a, b| a | !b),
    ("not", |a, _| !a),
];

/// Whether each is true of sources that are less, equal and greater.
pub const COMPARISONS: [(&str, [bool; 3]); 9] = [
    ("f", [false, false, false]),
    ("lt", [true, false, false]),
    ("eq", [false, true, false]),
    ("le", [true, true, false]),
    ("gt", [false, false, true]),
    ("lg", [true, false, true]),
    ("ne", [true, false, true]),
    ("ge", [false, true, true]),
    ("t", [true, true, true]),
];

pub fn lookup<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(own, _)| *own == name).map(|(_, entry)| *entry)
}

/// A bit of the result is known if no choice of the unknown bits changes it.
fn apply(logic: Logic, a: Bits, b: Bits) -> Bits {
    let value = logic(a.surely_set(), b.surely_set());
    if a.unknown | b.unknown == 0 {
        return Bits::known(value);
    }
    let others = [
        logic(a.possibly_set(), b.surely_set()),
        logic(a.surely_set(), b.possibly_set()),
        logic(a.possibly_set(), b.possibly_set()),
    ];
    Bits { value, unknown: others.iter().fold(0, |unknown, other| unknown | other ^ value) }
}

/// The operands, with constants made the integers that the instruction sees.
fn operands(syntax: &Syntax) -> Vec<Operand> {
    let (is_wide, is_signed) = (syntax.mnemonic.ends_with("64"), syntax.mnemonic.ends_with("i64"));
    let as_integer = |operand| match operand {
        Operand::Float(value) if is_wide => Operand::Integer(value.to_bits() as i64),
        Operand::Float(value) => Operand::Literal((value as f32).to_bits()),
        Operand::Literal(value) if is_signed => Operand::Integer((value as i32).into()),
        other => other,
    };
    syntax.operands().into_iter().map(as_integer).collect()
}

pub fn decode(syntax: &mut Syntax) -> Option<Step> {
    let parts: Vec<_> = syntax.mnemonic.strip_prefix("s_")?.split('_').collect();
    let short = Operand::Integer((syntax.immediate as i16).into());
    let named = |name| lookup(ARITHMETIC, name);
    Some(match (&parts[..], &operands(syntax)[..]) {
        (["mov", _], &[result, source]) => {
            Box::new(move |wave, _| wave.write(result, wave.read(source)))
        }
        (["movk", _], &[result, _]) => {
            Box::new(move |wave, _| wave.write(result, wave.read(short)))
        }
        (["cselect", _], &[result, a, b]) => select(result, a, b),
        (["cmov", _], &[result, source]) => select(result, source, result),
        (["cmovk", _], &[result, _]) => select(result, short, result),
        (["addk", _], &[result, _]) => {
            arithmetic(named("s_add_i32")?, result, [result, short], false)
        }
        (["mulk", _], &[result, _]) => {
            arithmetic(named("s_mul_i32")?, result, [result, short], false)
        }
        (["cmp", how, kind], &[a, b]) => compare(lookup(&COMPARISONS, how)?, kind, a, b)?,
        (["cmpk", how, "i32"], &[a, _]) => compare(lookup(&COMPARISONS, how)?, "i32", a, short)?,
        (["cmpk", how, "u32"], &[a, _]) => compare(
            lookup(&COMPARISONS, how)?,
            "u32",
            a,
            Operand::Literal(syntax.immediate.into()),
        )?,
        ([how, effect @ ("saveexec" | "wrexec"), _], &[result, source]) => {
            let (logic, saves_old) = (lookup(&LOGIC, how)?, *effect == "saveexec");
            Box::new(move |wave, _| {
                let old = wave.exec();
                let new = apply(logic, wave.read(source), old);
                wave.write(result, if saves_old { old } else { new });
                wave.write(Operand::EXEC, new);
                wave.condition = new.is_nonzero();
            })
        }
        ([how, _], &[result, a, ref rest @ ..]) if lookup(&LOGIC, how).is_some() => {
            let (logic, b) = (lookup(&LOGIC, how)?, rest.first().copied().unwrap_or(Operand::Off));
            Box::new(move |wave, _| {
                wave.write(result, apply(logic, wave.read(a), wave.read(b)));
                wave.condition = wave.read(result).is_nonzero();
            })
        }
        ([name, ..], operands) => {
            let (result, sources) = match *operands {
                [a, b] if name.starts_with("bitcmp") => (Operand::Off, [a, b]),
                [result, bit] if name.starts_with("bitset") => (result, [result, bit]),
                [result, a] => (result, [a, Operand::Off]),
                [result, a, b] => (result, [a, b]),
                _ => return None,
            };
            arithmetic(named(syntax.mnemonic)?, result, sources, ["addc", "subb"].contains(name))
        }
        _ => return None,
    })
}

fn arithmetic(compute: Arithmetic, result: Operand, [a, b]: [Operand; 2], carries: bool) -> Step {
    Box::new(move |wave, _| {
        let (a, b) = (wave.read(a), wave.read(b));
        let is_known = a.unknown | b.unknown == 0 && (!carries || wave.condition.is_some());
        let (value, condition) = compute(a.value, b.value, wave.condition == Some(true));
        wave.write(result, Bits::known_if(is_known, value));
        if condition.is_some() {
            wave.condition = condition.filter(|_| is_known);
        }
    })
}

fn select(result: Operand, if_set: Operand, if_clear: Operand) -> Step {
    Box::new(move |wave, _| {
        let chosen = wave.condition.map(|is_set| wave.read(if is_set { if_set } else { if_clear }));
        wave.write(result, chosen.unwrap_or(Bits::UNKNOWN));
    })
}

fn compare(holds: [bool; 3], kind: &str, a: Operand, b: Operand) -> Option<Step> {
    let widen: fn(u64) -> i128 = match kind {
        "i32" => |value| (value as i32).into(),
        "u32" => |value| (value as u32).into(),
        "u64" => |value| value.into(),
        _ => return None,
    };
    Some(Box::new(move |wave, _| {
        let sources = wave.read(a).get().zip(wave.read(b).get());
        wave.condition =
            sources.map(|(a, b)| holds[(widen(a).cmp(&widen(b)) as isize + 1) as usize]);
    }))
}
