//! The host's floating-point settings. A program may have its thread trap on a NaN, or flush small numbers.

use std::arch::asm;

/// While it is kept, the thread has IEEE's defaults. It then has its own settings and flags back.
pub struct Defaults(u64);

impl Defaults {
    pub fn set() -> Self {
        Self(exchange(DEFAULT))
    }
}

impl Drop for Defaults {
    fn drop(&mut self) {
        exchange(self.0);
    }
}

/// Every exception is masked.
#[cfg(target_arch = "x86_64")]
const DEFAULT: u64 = 0x1f80;

#[cfg(target_arch = "x86_64")]
fn exchange(new: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both places are live, and Rust's own code needs the defaults.
    unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &new) };
    old
}

#[cfg(target_arch = "aarch64")]
const DEFAULT: u64 = 0;

#[cfg(target_arch = "aarch64")]
fn exchange(new: u64) -> u64 {
    let old;
    // SAFETY: Rust's own code needs the defaults.
    unsafe { asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) new) };
    old
}
