//! A thread's recent range names, so that a repeated one is sent as a slot number.

use std::hash::Hasher;

use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;
use wavetap_wire::record::{Label, NAME_SLOTS};

use super::Name;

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
            entry.label == name.label && entry.text.get(..entry.length.into()) == Some(name.text)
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
