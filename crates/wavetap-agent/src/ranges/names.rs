//! Ranges' names, and a thread's recent ones, so that a repeated one is sent as a slot number.

use std::borrow::Cow;
use std::hash::Hasher;

use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;
use wavetap_wire::record::{Label, MAX_RING_TAIL, NAME_SLOTS};

use crate::link;

#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub label: Label,
    pub text: &'a [u8],
}

impl<'a> Name<'a> {
    #[inline(always)]
    pub fn text(domain: u32, text: &'a [u8]) -> Self {
        if text.len() > MAX_RING_TAIL {
            return Self::interned(domain, link::intern(text));
        }
        Self { label: Label { domain, name: 0 }, text }
    }

    pub fn interned(domain: u32, name: u32) -> Self {
        Self { label: Label { domain, name }, text: &[] }
    }

    #[cold]
    pub fn written_out(self) -> Cow<'a, [u8]> {
        match self.label.name {
            0 => self.text.into(),
            id => link::interned(id).unwrap_or_default().into_vec().into(),
        }
    }
}

const LONGEST: usize = 54;

#[derive(Clone, Copy)]
struct Entry {
    label: Label,
    length: u16,
    text: [u8; LONGEST],
}

/// Empty until the thread's first range.
#[derive(Default)]
pub struct NameCache(Vec<Entry>);

impl NameCache {
    /// `None` for a name that is too long to keep.
    #[inline(always)]
    pub fn slot_of(name: Name) -> Option<usize> {
        (name.text.len() <= LONGEST).then(|| {
            let mut hasher = FoldHasher::with_seed(0, SharedSeed::global_fixed());
            hasher.write(name.text);
            hasher.write_u64(bytemuck::cast(name.label));
            hasher.finish() as usize % NAME_SLOTS
        })
    }

    #[inline(always)]
    pub fn holds(&self, slot: usize, name: Name) -> bool {
        self.0.get(slot).is_some_and(|entry| {
            entry.label == name.label
                && entry
                    .text
                    .get(..entry.length.into())
                    .is_some_and(|text| is_same(text, name.text))
        })
    }

    pub fn store(&mut self, slot: usize, name: Name) {
        self.0.resize(
            NAME_SLOTS,
            Entry { label: Label::default(), length: u16::MAX, text: [0; LONGEST] },
        );
        let entry = &mut self.0[slot];
        (entry.label, entry.length) = (name.label, name.text.len() as u16);
        entry.text[..name.text.len()].copy_from_slice(name.text);
    }
}

/// Most names are short, and their two ends compare more quickly than `memcmp` can be called.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    fn ends_agree<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            4..8 => ends_agree::<4>(a, b),
            8..=16 => ends_agree::<8>(a, b),
            _ => a == b,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_differ_in_any_byte_or_in_length_are_told_apart() {
        for length in 1..=LONGEST {
            let name = vec![b'a'; length];
            assert!(is_same(&name, &name.clone()) && !is_same(&name, &name[1..]));
            for place in 0..length {
                let mut other = name.clone();
                other[place] = b'b';
                assert!(!is_same(&name, &other), "at {place} of {length}");
            }
        }
    }
}
