//! What each vector instruction on floating-point numbers does.
//!
//! The GPU's reciprocal and square root may be out in their last bit. They count as exact all the same,
//! since compilers divide integers and take roots with sequences that remove such an error.

use std::f32::consts::TAU;

use half::{bf16, f16};

use super::table::{Implied, Table};
use crate::scalar::COMPARISONS;
use crate::syntax::Operand;

/// A NaN loses to a number, and -0 is less than 0.
pub fn least(a: f64, b: f64) -> f64 {
    if b.is_nan() || a < b || a == b && a.is_sign_negative() { a } else { b }
}

pub fn greatest(a: f64, b: f64) -> f64 {
    if b.is_nan() || a > b || a == b && b.is_sign_negative() { a } else { b }
}

fn median(a: f64, b: f64, c: f64) -> f64 {
    if a.is_nan() || b.is_nan() || c.is_nan() {
        return least(least(a, b), c);
    }
    greatest(least(a, b), least(greatest(a, b), c))
}

/// Whether a number with fields of these widths is in one of the `classes`, which run from signalling and quiet
/// NaNs through negative infinity to positive infinity.
fn is_in_class(bits: u64, exponent_bits: u32, fraction_bits: u32, classes: u32) -> bool {
    let fraction = bits & ((1 << fraction_bits) - 1);
    let all_ones = (1 << exponent_bits) - 1;
    let magnitude = match (bits >> fraction_bits & all_ones, fraction) {
        (0, 0) => 0,
        (0, _) => 1,
        (exponent, 0) if exponent == all_ones => 3,
        (exponent, _) if exponent == all_ones => {
            return classes >> (fraction >> (fraction_bits - 1)) & 1 == 1;
        }
        _ => 2,
    };
    let is_negative = bits >> (exponent_bits + fraction_bits) & 1 == 1;
    classes >> (if is_negative { 5 - magnitude } else { 6 + magnitude }) & 1 == 1
}

fn exponent(value: f64) -> i32 {
    if value.is_finite() { libm::frexp(value).1 } else { 0 }
}

fn half_toward_zero(value: f32) -> u32 {
    let nearest = f16::from_f32(value);
    u32::from(nearest.to_bits()) - u32::from(nearest.to_f32().abs() > value.abs())
}

fn pair(low: u16, high: u16) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

fn halves(word: u32) -> [f32; 2] {
    [word as u16, (word >> 16) as u16].map(|bits| f16::from_bits(bits).to_f32())
}

/// Adds the operations that every width has. `$narrow` rounds a double, in which those that use it are exact
/// or round as they would in their own width.
macro_rules! add_for_width {
    ($t:ident, $float:ty, $suffix:literal, $narrow:expr, $exponent_bits:literal, $fraction_bits:literal) => {{
        let wide = |value: $float| f64::from(value);
        let narrow = $narrow;
        $t.add(concat!("add_", $suffix), |a: $float, b: $float| a + b);
        $t.add(concat!("sub_", $suffix), |a: $float, b: $float| a - b);
        $t.add(concat!("subrev_", $suffix), |a: $float, b: $float| b - a);
        $t.add(concat!("mul_", $suffix), |a: $float, b: $float| a * b);
        $t.add(concat!("min_", $suffix), move |a, b| narrow(least(wide(a), wide(b))));
        $t.add(concat!("max_", $suffix), move |a, b| narrow(greatest(wide(a), wide(b))));
        $t.add(concat!("min3_", $suffix), move |a, b, c| narrow(least(least(wide(a), wide(b)), wide(c)))).keeps_other_half();
        $t.add(concat!("max3_", $suffix), move |a, b, c| narrow(greatest(greatest(wide(a), wide(b)), wide(c)))).keeps_other_half();
        $t.add(concat!("med3_", $suffix), move |a, b, c| narrow(median(wide(a), wide(b), wide(c)))).keeps_other_half();
        $t.add(concat!("floor_", $suffix), move |a| narrow(libm::floor(wide(a))));
        $t.add(concat!("ceil_", $suffix), move |a| narrow(libm::ceil(wide(a))));
        $t.add(concat!("trunc_", $suffix), move |a| narrow(libm::trunc(wide(a))));
        $t.add(concat!("rndne_", $suffix), move |a| narrow(libm::rint(wide(a))));
        $t.add(concat!("fract_", $suffix), move |a| {
            let (fraction, one) = (narrow(wide(a) - libm::floor(wide(a))), narrow(1.0));
            if fraction == one { <$float>::from_bits(one.to_bits() - 1) } else { fraction }
        });
        $t.add(concat!("frexp_mant_", $suffix), move |a| narrow(libm::frexp(wide(a)).0));
        $t.add(concat!("rcp_", $suffix, " rcp_iflag_", $suffix), move |a: $float| narrow(1.0) / a);
        $t.add(concat!("sqrt_", $suffix), move |a| narrow(libm::sqrt(wide(a))));
        // A division is a fixed sequence that ends in this instruction, so the steps before it need not scale.
        $t.add(concat!("div_fixup_", $suffix), |_: $float, below: $float, above: $float| above / below).keeps_other_half();
        $t.add(concat!("cmp_class_", $suffix), |a: $float, classes: u32| {
            is_in_class(a.to_bits().into(), $exponent_bits, $fraction_bits, classes)
        });
        for (name, [less, equal, greater]) in COMPARISONS.into_iter().chain([("o", [true; 3])]) {
            $t.add_comparison::<$float>(&format!("cmp_{name}_{}", $suffix), [less, equal, greater, false]);
            let opposite = match name { "o" => "u".into(), "f" => "tru".into(), name => format!("n{name}") };
            $t.add_comparison::<$float>(&format!("cmp_{opposite}_{}", $suffix), [!less, !equal, !greater, true]);
        }
    }};
}

#[rustfmt::skip]
pub fn add(t: &mut Table) {
    add_for_width!(t, f16, "f16", f16::from_f64, 5, 10);
    add_for_width!(t, f32, "f32", |value: f64| value as f32, 8, 23);
    add_for_width!(t, f64, "f64", |value: f64| value, 11, 52);
    add_conversions(t);

    t.add("fma_f32 fmac_f32 fmaak_f32 fmamk_f32 div_fmas_f32", f32::mul_add).implies(Implied::Result);
    t.add("fma_f64 fmac_f64 div_fmas_f64", f64::mul_add).implies(Implied::Result);
    t.add("mad_f32 mac_f32 madak_f32 madmk_f32", |a: f32, b: f32, c: f32| a * b + c).implies(Implied::Result);
    let fused_half = |a: f16, b: f16, c: f16| f16::from_f64(a.to_f64() * b.to_f64() + c.to_f64());
    t.add("fma_legacy_f16", fused_half);
    t.add("fma_f16", fused_half).keeps_other_half();
    t.add("mad_legacy_f16 mac_f16 madak_f16 madmk_f16", |a: f16, b: f16, c: f16| a * b + c).implies(Implied::Result);
    t.add("mad_f16", |a: f16, b: f16, c: f16| a * b + c).keeps_other_half();
    t.add("fma_mixlo_f16 fma_mixhi_f16", |a: f32, b: f32, c: f32| f16::from_f32(a.mul_add(b, c))).keeps_other_half();
    t.add("fma_mix_f32", f32::mul_add);
    t.add("mul_legacy_f32", |a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b });
    t.add("div_scale_f32", |a: f32, _: f32, _: f32| (a, false));
    t.add("div_scale_f64", |a: f64, _: f64, _: f64| (a, false));
    t.add("ldexp_f16", |a: f16, by: i16| f16::from_f64(libm::scalbn(a.into(), by.into())));
    t.add("ldexp_f32", libm::scalbnf);
    t.add("ldexp_f64", libm::scalbn);
    t.add("frexp_exp_i16_f16", |a: f16| exponent(a.into()) as i16);
    t.add("frexp_exp_i32_f32", |a: f32| exponent(a.into()));
    t.add("frexp_exp_i32_f64", exponent);
    // Compilers use it only to begin a square root, which they then refine.
    t.add("rsq_f64", |a: f64| 1.0 / libm::sqrt(a));

    t.add("rsq_f32", |a: f32| 1.0 / libm::sqrtf(a)).is_approximate();
    t.add("exp_f32", libm::exp2f).is_approximate();
    t.add("log_f32", libm::log2f).is_approximate();
    t.add("sin_f32", |turns: f32| libm::sinf((turns - libm::rintf(turns)) * TAU)).is_approximate();
    t.add("cos_f32", |turns: f32| libm::cosf((turns - libm::rintf(turns)) * TAU)).is_approximate();
    t.add("rsq_f16", |a: f16| f16::from_f32(1.0 / libm::sqrtf(a.into()))).is_approximate();
    t.add("exp_f16", |a: f16| f16::from_f32(libm::exp2f(a.into()))).is_approximate();
    t.add("log_f16", |a: f16| f16::from_f32(libm::log2f(a.into()))).is_approximate();
    t.add("dot2_f32_f16 dot2c_f32_f16", |a: u32, b: u32, sum: f32| {
        let (a, b) = (halves(a), halves(b));
        a[0] * b[0] + a[1] * b[1] + sum
    }).implies(Implied::Result).is_approximate();
}

#[rustfmt::skip]
fn add_conversions(t: &mut Table) {
    t.add("cvt_f32_i32", |a: i32| a as f32);
    t.add("cvt_f32_u32", |a: u32| a as f32);
    t.add("cvt_i32_f32", |a: f32| a as i32);
    t.add("cvt_u32_f32", |a: f32| a as u32);
    t.add("cvt_flr_i32_f32", |a: f32| libm::floorf(a) as i32);
    t.add("cvt_rpi_i32_f32", |a: f32| libm::floorf(a + 0.5) as i32);
    t.add("cvt_f64_i32", |a: i32| f64::from(a));
    t.add("cvt_f64_u32", |a: u32| f64::from(a));
    t.add("cvt_i32_f64", |a: f64| a as i32);
    t.add("cvt_u32_f64", |a: f64| a as u32);
    t.add("cvt_f64_f32", |a: f32| f64::from(a));
    t.add("cvt_f32_f64", |a: f64| a as f32);
    t.add("cvt_f32_f16", f16::to_f32);
    t.add("cvt_f16_f32", f16::from_f32);
    t.add("cvt_f16_i16", |a: i16| f16::from_f32(a.into()));
    t.add("cvt_f16_u16", |a: u16| f16::from_f32(a.into()));
    t.add("cvt_i16_f16", |a: f16| a.to_f32() as i16);
    t.add("cvt_u16_f16", |a: f16| a.to_f32() as u16);
    for byte in 0..4 {
        t.add(&format!("cvt_f32_ubyte{byte}"), |a: u32, by: u32| f32::from((a >> by) as u8))
            .implies(Implied::Operand(Operand::Integer(8 * byte)));
    }
    t.add("pack_b32_f16", |a: f16, b: f16| pair(a.to_bits(), b.to_bits()));
    t.add("cvt_pkrtz_f16_f32", |a: f32, b: f32| half_toward_zero(a) | half_toward_zero(b) << 16);
    t.add("cvt_pk_f16_f32", |a: f32, b: f32| pair(f16::from_f32(a).to_bits(), f16::from_f32(b).to_bits()));
    t.add("cvt_pk_bf16_f32", |a: f32, b: f32| pair(bf16::from_f32(a).to_bits(), bf16::from_f32(b).to_bits()));
    t.add("cvt_f32_bf16", |a: u16| f32::from_bits(u32::from(a) << 16));
}
