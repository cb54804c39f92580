//! Appends a few bytes with one store. A byte at a time would take most of an export's time.

#[inline(always)]
pub fn put_first<const N: usize>(out: &mut Vec<u8>, bytes: [u8; N], length: usize) {
    let end = out.len() + length.min(N);
    out.extend_from_slice(&bytes);
    // SAFETY: this only shortens it. `truncate` would make each write wait for the one before.
    unsafe { out.set_len(end) };
}
