//! The launches that a thread has made before, which `--light` can record by a slot's number alone.
//!
//! Between two launches a framework runs enough code to empty the processor's caches. So what a launch costs is
//! mostly the cache lines that it touches, and an entry is exactly one.

use wavetap_wire::record::{LaunchPattern, TransferPattern};

use crate::lottery::Group;
use crate::payload::Payload;
use crate::ring::Ring;

const SLOTS: usize = 512;
/// An entry is in one of this many slots from its hash on.
const WAYS: usize = 4;

/// Everything that decides how a launch is described.
pub type Key = [u64; 7];

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Entry {
    key: Key,
    group: Option<&'static Group>,
}

#[derive(Default)]
pub struct Relaunches {
    /// Empty until the thread launches something.
    entries: Vec<Entry>,
    evictions: usize,
}

#[inline(always)]
fn slots(key: &Key) -> impl Iterator<Item = usize> + Clone + use<> {
    let mixed = key.iter().fold(0, |mixed: u64, word| mixed.rotate_left(11) ^ word);
    let first = (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOTS.ilog2())) as usize;
    (0..WAYS).map(move |way| (first + way) % SLOTS)
}

impl Relaunches {
    /// Its slot, and its group.
    #[inline(always)]
    pub fn find(&self, key: &Key) -> Option<(u32, &'static Group)> {
        slots(key).find_map(|slot| {
            let entry = self.entries.get(slot)?;
            // Written out, this is no call to `memcmp`.
            let difference =
                entry.key.iter().zip(key).fold(0, |all, (own, other)| all | own ^ other);
            Some((slot as u32, entry.group.filter(|_| difference == 0)?))
        })
    }

    pub fn remember(
        &mut self,
        key: Key,
        group: &'static Group,
        (payload, function): (Payload, u16),
        ring: &mut Ring,
    ) {
        self.entries.resize(SLOTS, Entry::default());
        // The ways take turns to be evicted, so that launches with one hash do not keep evicting each other.
        self.evictions += 1;
        let free = slots(&key).find(|&slot| self.entries[slot].group.is_none());
        let Some(slot) = free.or(slots(&key).nth(self.evictions % WAYS)) else { return };
        let (number, function) = (slot as u32, function.into());
        let is_sent = match payload {
            Payload::Kernel(kernel) => {
                ring.send(None, &LaunchPattern { kernel, slot: number, function }, &[])
            }
            Payload::Transfer(transfer) => {
                ring.send(None, &TransferPattern { transfer, slot: number, function }, &[])
            }
        };
        if is_sent {
            self.entries[slot] = Entry { key, group: Some(group) };
        }
    }
}
