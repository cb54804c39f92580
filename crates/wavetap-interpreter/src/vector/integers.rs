//! What each vector instruction on integers and bits does.

use super::table::Dependence::{LowOnLow, OnChosen};
use super::table::{Implied, Table};
use crate::scalar::{COMPARISONS, position};
use crate::syntax::Operand;

fn low_24(value: u32) -> u64 {
    (value & 0xff_ffff).into()
}

fn signed_24(value: u32) -> i64 {
    ((value << 8) as i32 >> 8).into()
}

fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    a.min(b).max(a.max(b).min(c))
}

fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let sum = a.wrapping_add(b);
    let total = sum.wrapping_add(carry.into());
    (total, (sum < a) | (total < sum))
}

fn subtract_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    (a.wrapping_sub(b).wrapping_sub(borrow.into()), (a < b) | (a == b) & borrow)
}

/// Each byte of `choices` picks a byte of `high` and `low`, a sign, or a constant.
#[inline(always)]
fn permute(high: u32, low: u32, choices: u32) -> u32 {
    // It looks nothing up, so that it is vectorised.
    let chosen = |shift: u32| {
        let choice = choices >> shift & 0xff;
        // Choices 8 to 11 spread the sign of an odd byte.
        let place = if choice < 8 { choice } else { (2 * choice + 1) & 7 };
        let byte = (if place < 4 { low } else { high }) >> (8 * (place & 3)) & 0xff;
        let is_full = (choice > 12) | (choice < 12) & (byte >= 0x80);
        (if choice < 8 { byte } else { u32::from(is_full) * 0xff }) << shift
    };
    chosen(0) | chosen(8) | chosen(16) | chosen(24)
}

/// `truth` has a bit for each combination of the three sources' bits.
fn any_logic(a: u32, b: u32, c: u32, truth: u32) -> u32 {
    let pick = |source: u32, is_set: u32| source ^ (is_set & 1).wrapping_sub(1);
    let term = |row: u32| {
        pick(u32::MAX, truth >> row) & pick(a, row >> 2) & pick(b, row >> 1) & pick(c, row)
    };
    (0..8).map(term).fold(0, |result, term| result | term)
}

/// The sum of the products of each field of `BITS` bits, and `sum`.
fn dot<const BITS: u32, const IS_SIGNED: bool>(a: u32, b: u32, sum: u32) -> u32 {
    let field = |word: u32, place: u32| {
        let top = word << (32 - BITS * (place + 1));
        if IS_SIGNED { (top as i32 >> (32 - BITS)) as u32 } else { top >> (32 - BITS) }
    };
    (0..32 / BITS)
        .fold(sum, |sum, place| sum.wrapping_add(field(a, place).wrapping_mul(field(b, place))))
}

fn lanes_below(lane: u32) -> u64 {
    (1 << (lane & 63)) - 1
}

pub fn add(table: &mut Table) {
    add_bits(table);
    add_arithmetic(table);
    add_shorts(table);
    for (name, [less, equal, greater]) in COMPARISONS {
        let holds = [less, equal, greater, false];
        table.add_comparison::<i16>(&format!("cmp_{name}_i16"), holds);
        table.add_comparison::<u16>(&format!("cmp_{name}_u16"), holds);
        table.add_comparison::<i32>(&format!("cmp_{name}_i32"), holds);
        table.add_comparison::<u32>(&format!("cmp_{name}_u32"), holds);
        table.add_comparison::<i64>(&format!("cmp_{name}_i64"), holds);
        table.add_comparison::<u64>(&format!("cmp_{name}_u64"), holds);
    }
}

#[rustfmt::skip]
fn add_bits(t: &mut Table) {
    let lane = Implied::Operand(Operand::Lane);
    t.add("mov_b32 accvgpr_read_b32 accvgpr_write_b32 accvgpr_mov_b32", |a: u32| a);
    t.add("mov_b64", |a: u64| a).depends(LowOnLow);
    t.add("cndmask_b32", |a: u32, b: u32, is_second: bool| if is_second { b } else { a }).depends(OnChosen);
    t.add("not_b32", |a: u32| !a);
    t.add("and_b32", |a: u32, b: u32| a & b);
    t.add("or_b32", |a: u32, b: u32| a | b);
    t.add("xor_b32", |a: u32, b: u32| a ^ b);
    t.add("xnor_b32", |a: u32, b: u32| !(a ^ b));
    t.add("or3_b32", |a: u32, b: u32, c: u32| a | b | c);
    t.add("and_or_b32", |a: u32, b: u32, c: u32| a & b | c);
    t.add("bfi_b32", |mask: u32, a: u32, b: u32| mask & a | !mask & b);
    t.add("bitop3_b32", any_logic).implies(Implied::Modifier("bitop3"));
    t.add("bitop3_b16", |a: u16, b: u16, c: u16, truth: u32| any_logic(a.into(), b.into(), c.into(), truth) as u16)
        .implies(Implied::Modifier("bitop3")).keeps_other_half();
    t.add("lshlrev_b32", |by: u32, a: u32| a.wrapping_shl(by));
    t.add("lshrrev_b32", |by: u32, a: u32| a.wrapping_shr(by));
    t.add("ashrrev_i32", |by: u32, a: i32| a.wrapping_shr(by));
    t.add("lshlrev_b64", |by: u32, a: u64| a.wrapping_shl(by)).depends(LowOnLow);
    t.add("lshrrev_b64", |by: u32, a: u64| a.wrapping_shr(by));
    t.add("ashrrev_i64", |by: u32, a: i64| a.wrapping_shr(by));
    t.add("lshl_or_b32", |a: u32, by: u32, b: u32| a.wrapping_shl(by) | b);
    t.add("bfm_b32", |width: u32, by: u32| (1u32.wrapping_shl(width) - 1).wrapping_shl(by));
    t.add("bfe_u32", |a: u32, by: u32, width: u32| a.wrapping_shr(by) & (1u32.wrapping_shl(width) - 1));
    t.add("bfe_i32", |a: i32, by: u32, width: u32| match width % 32 {
        0 => 0,
        width => a.wrapping_shr(by) << (32 - width) >> (32 - width),
    });
    t.add("alignbit_b32", |a: u32, b: u32, by: u32| ((u64::from(a) << 32 | u64::from(b)) >> (by & 31)) as u32);
    t.add("alignbyte_b32", |a: u32, b: u32, by: u32| ((u64::from(a) << 32 | u64::from(b)) >> (by % 4 * 8)) as u32);
    t.add("perm_b32", #[inline(always)] |high: u32, low: u32, choices: u32| permute(high, low, choices));
    t.add("bfrev_b32", u32::reverse_bits);
    t.add("bcnt_u32_b32", |a: u32, sum: u32| sum.wrapping_add(a.count_ones()));
    t.add("ffbl_b32", |a: u32| position(a.trailing_zeros(), 32));
    t.add("ffbh_u32", |a: u32| position(a.leading_zeros(), 32));
    t.add("ffbh_i32", |a: i32| position((a ^ a >> 31).leading_zeros(), 32));
    t.add("mbcnt_lo_u32_b32", |mask: u32, sum: u32, lane: u32| sum.wrapping_add((mask & lanes_below(lane) as u32).count_ones()))
        .implies(lane);
    t.add("mbcnt_hi_u32_b32", |mask: u32, sum: u32, lane: u32| sum.wrapping_add((mask & (lanes_below(lane) >> 32) as u32).count_ones()))
        .implies(lane);
}

#[rustfmt::skip]
fn add_arithmetic(t: &mut Table) {
    t.add("add_u32 add_i32", u32::wrapping_add);
    t.add("sub_u32 sub_i32", u32::wrapping_sub);
    t.add("subrev_u32", |a: u32, b: u32| b.wrapping_sub(a));
    t.add("add_u32+clamp", u32::saturating_add);
    t.add("sub_u32+clamp", u32::saturating_sub);
    t.add("subrev_u32+clamp", |a: u32, b: u32| b.saturating_sub(a));
    t.add("add_i32+clamp", i32::saturating_add);
    t.add("sub_i32+clamp", i32::saturating_sub);
    t.add("add_co_u32", |a: u32, b: u32| add_with_carry(a, b, false));
    t.add("sub_co_u32", |a: u32, b: u32| subtract_with_borrow(a, b, false));
    t.add("subrev_co_u32", |a: u32, b: u32| subtract_with_borrow(b, a, false));
    t.add("addc_co_u32", add_with_carry);
    t.add("subb_co_u32", subtract_with_borrow);
    t.add("subbrev_co_u32", |a: u32, b: u32, borrow: bool| subtract_with_borrow(b, a, borrow));
    t.add("add3_u32", |a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c));
    t.add("xad_u32", |a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c));
    t.add("lshl_add_u32", |a: u32, by: u32, b: u32| a.wrapping_shl(by).wrapping_add(b));
    t.add("add_lshl_u32", |a: u32, b: u32, by: u32| a.wrapping_add(b).wrapping_shl(by));
    t.add("lshl_add_u64", |a: u64, by: u32, b: u64| (a << (by & 7)).wrapping_add(b)).depends(LowOnLow);
    t.add("sad_u32", |a: u32, b: u32, sum: u32| a.abs_diff(b).wrapping_add(sum));
    t.add("mul_lo_u32", u32::wrapping_mul);
    t.add("mul_hi_u32", |a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32);
    t.add("mul_hi_i32", |a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32);
    t.add("mul_u32_u24", |a: u32, b: u32| (low_24(a) * low_24(b)) as u32);
    t.add("mul_i32_i24", |a: u32, b: u32| (signed_24(a) * signed_24(b)) as u32);
    t.add("mul_hi_u32_u24", |a: u32, b: u32| ((low_24(a) * low_24(b)) >> 32) as u32);
    t.add("mul_hi_i32_i24", |a: u32, b: u32| ((signed_24(a) * signed_24(b)) >> 32) as u32);
    t.add("mad_u32_u24", |a: u32, b: u32, c: u32| c.wrapping_add((low_24(a) * low_24(b)) as u32));
    t.add("mad_i32_i24", |a: u32, b: u32, c: u32| c.wrapping_add((signed_24(a) * signed_24(b)) as u32));
    t.add("mad_u64_u32", |a: u32, b: u32, c: u64| c.overflowing_add(u64::from(a) * u64::from(b))).depends(LowOnLow);
    t.add("mad_i64_i32", |a: i32, b: i32, c: i64| {
        let sum = i128::from(c) + i128::from(i64::from(a) * i64::from(b));
        (sum as i64, sum < 0)
    }).depends(LowOnLow);
    t.add("min_u32", u32::min);
    t.add("max_u32", u32::max);
    t.add("min_i32", i32::min);
    t.add("max_i32", i32::max);
    t.add("min3_u32", |a: u32, b: u32, c: u32| a.min(b).min(c));
    t.add("max3_u32", |a: u32, b: u32, c: u32| a.max(b).max(c));
    t.add("min3_i32", |a: i32, b: i32, c: i32| a.min(b).min(c));
    t.add("max3_i32", |a: i32, b: i32, c: i32| a.max(b).max(c));
    t.add("med3_u32", median::<u32>);
    t.add("med3_i32", median::<i32>);
    t.add("dot2_u32_u16", dot::<16, false>);
    t.add("dot4_u32_u8", dot::<8, false>);
    t.add("dot8_u32_u4", dot::<4, false>);
    t.add("dot2_i32_i16 dot2c_i32_i16", dot::<16, true>).implies(Implied::Result);
    t.add("dot4_i32_i8 dot4c_i32_i8", dot::<8, true>).implies(Implied::Result);
    t.add("dot8_i32_i4 dot8c_i32_i4", dot::<4, true>).implies(Implied::Result);
}

#[rustfmt::skip]
fn add_shorts(t: &mut Table) {
    t.add("add_u16", u16::wrapping_add);
    t.add("sub_u16", u16::wrapping_sub);
    t.add("subrev_u16", |a: u16, b: u16| b.wrapping_sub(a));
    t.add("add_u16+clamp", u16::saturating_add);
    t.add("sub_u16+clamp", u16::saturating_sub);
    t.add("add_i16", i16::wrapping_add).keeps_other_half();
    t.add("sub_i16", i16::wrapping_sub).keeps_other_half();
    t.add("add_i16+clamp", i16::saturating_add).keeps_other_half();
    t.add("sub_i16+clamp", i16::saturating_sub).keeps_other_half();
    t.add("mul_lo_u16", u16::wrapping_mul);
    t.add("mad_legacy_u16 mad_legacy_i16", |a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c));
    t.add("mad_u16 mad_i16", |a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c)).keeps_other_half();
    t.add("mad_u32_u16", |a: u16, b: u16, c: u32| c.wrapping_add(u32::from(a) * u32::from(b)));
    t.add("mad_i32_i16", |a: i16, b: i16, c: i32| c.wrapping_add(i32::from(a) * i32::from(b)));
    t.add("lshlrev_b16", |by: u16, a: u16| a << (by & 15));
    t.add("lshrrev_b16", |by: u16, a: u16| a >> (by & 15));
    t.add("ashrrev_i16", |by: u16, a: i16| a >> (by & 15));
    t.add("min_u16", u16::min);
    t.add("max_u16", u16::max);
    t.add("min_i16", i16::min);
    t.add("max_i16", i16::max);
    t.add("min3_u16", |a: u16, b: u16, c: u16| a.min(b).min(c)).keeps_other_half();
    t.add("max3_u16", |a: u16, b: u16, c: u16| a.max(b).max(c)).keeps_other_half();
    t.add("min3_i16", |a: i16, b: i16, c: i16| a.min(b).min(c)).keeps_other_half();
    t.add("max3_i16", |a: i16, b: i16, c: i16| a.max(b).max(c)).keeps_other_half();
    t.add("med3_u16", median::<u16>).keeps_other_half();
    t.add("med3_i16", median::<i16>).keeps_other_half();
    t.add("cvt_pk_u16_u32", |a: u32, b: u32| a.min(0xffff) | b.min(0xffff) << 16);
    t.add("cvt_pk_i16_i32", |a: i32, b: i32| a.clamp(-0x8000, 0x7fff) & 0xffff | b.clamp(-0x8000, 0x7fff) << 16);
}
