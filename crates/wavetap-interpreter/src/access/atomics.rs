//! What each atomic operation leaves in memory.

use half::{bf16, f16};

use crate::scalar::lookup;
use crate::vector::{greatest, least};

/// From the old value, the data and the comparand. Integers of 32 bits come with their sign extended,
/// which keeps their order both as signed and as unsigned numbers.
pub type Combine = fn(u64, u64, u64) -> u64;

#[derive(Clone, Copy)]
pub struct Atomic {
    pub combine: Combine,
    /// The first registers of each.
    pub data: usize,
    pub comparand: usize,
    pub result: Option<usize>,
}

fn singles(old: u64, data: u64, combine: fn(f64, f64) -> f64) -> u64 {
    let [old, data] = [old, data].map(|bits| f32::from_bits(bits as u32).into());
    (combine(old, data) as f32).to_bits().into()
}

fn doubles(old: u64, data: u64, combine: fn(f64, f64) -> f64) -> u64 {
    combine(f64::from_bits(old), f64::from_bits(data)).to_bits()
}

fn halves(old: u64, data: u64, add: fn(u16, u16) -> u16) -> u64 {
    let half = |shift: u32| u64::from(add((old >> shift) as u16, (data >> shift) as u16)) << shift;
    half(0) | half(16)
}

#[rustfmt::skip]
const OPERATIONS: [(&str, Combine); 22] = [
    ("swap", |_, data, _| data),
    ("cmpswap", |old, data, comparand| if old == comparand { data } else { old }),
    ("add", |old, data, _| old.wrapping_add(data)),
    ("sub", |old, data, _| old.wrapping_sub(data)),
    ("rsub", |old, data, _| data.wrapping_sub(old)),
    ("smin", |old, data, _| (old as i64).min(data as i64) as u64),
    ("smax", |old, data, _| (old as i64).max(data as i64) as u64),
    ("umin", |old, data, _| old.min(data)),
    ("umax", |old, data, _| old.max(data)),
    ("and", |old, data, _| old & data),
    ("or", |old, data, _| old | data),
    ("xor", |old, data, _| old ^ data),
    ("inc", |old, data, _| if old >= data { 0 } else { old + 1 }),
    ("dec", |old, data, _| if old == 0 || old > data { data } else { old - 1 }),
    ("add_f32", |old, data, _| singles(old, data, |a, b| a + b)),
    ("min_f32", |old, data, _| singles(old, data, least)),
    ("max_f32", |old, data, _| singles(old, data, greatest)),
    ("add_f64", |old, data, _| doubles(old, data, |a, b| a + b)),
    ("min_f64", |old, data, _| doubles(old, data, least)),
    ("max_f64", |old, data, _| doubles(old, data, greatest)),
    ("pk_add_f16", |old, data, _| halves(old, data, |a, b| (f16::from_bits(a) + f16::from_bits(b)).to_bits())),
    ("pk_add_bf16", |old, data, _| halves(old, data, |a, b| (bf16::from_bits(a) + bf16::from_bits(b)).to_bits())),
];

/// The operation and its bytes, from the parts of a mnemonic after `atomic`.
pub fn of_memory(parts: &[&str]) -> Option<(Combine, usize)> {
    let name = parts.join("_");
    let bytes = if name.ends_with("_x2") || name.ends_with("64") { 8 } else { 4 };
    Some((lookup(&OPERATIONS, name.trim_end_matches("_x2"))?, bytes))
}

/// Likewise, from the parts after `ds`.
pub fn of_shared(parts: &[&str]) -> Option<(Combine, usize)> {
    let parts: Vec<_> = parts.iter().copied().filter(|part| *part != "rtn").collect();
    let (kind, verb) = parts.split_last()?;
    let name = match (verb, kind.chars().next()?) {
        (["pk", _], _) | (_, 'f') => parts.join("_"),
        (["wrxchg"], _) => "swap".into(),
        (["cmpst"], _) => "cmpswap".into(),
        ([extreme @ ("min" | "max")], 'i') => format!("s{extreme}"),
        ([extreme @ ("min" | "max")], _) => format!("u{extreme}"),
        _ => verb.join("_"),
    };
    Some((lookup(&OPERATIONS, &name)?, if kind.ends_with("64") { 8 } else { 4 }))
}
