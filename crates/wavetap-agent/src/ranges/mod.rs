//! A thread's pushed ranges, and the records that keep the collector's mirror of them true.

mod names;

use wavetap_wire::Table;
use wavetap_wire::record::{self, NO_SLOT, Pop, Push};

pub use self::names::Name;
use self::names::NameCache;
use crate::ring::Ring;

#[derive(Clone, Copy)]
pub struct Open {
    domain: u32,
    pub depth: u32,
    recorded: bool,
    /// It holds a window open, or kernels are counted or inspected while it lasts.
    pub chosen: bool,
}

#[derive(Default)]
pub struct Ranges {
    open: Vec<Open>,
    names: NameCache,
    /// The stamp of the last push or pop sent.
    last_stamp: u64,
    pub changed_since_call: bool,
    /// A pop could not be sent, so the mirror is wrong and later ranges would be mismatched.
    broken: bool,
}

impl Ranges {
    /// In a forked child: ranges that the parent recorded stay the parent's.
    pub fn forget_recorded(&mut self) {
        let open = self.open.iter().map(|range| Open { recorded: false, ..*range }).collect();
        *self = Self { open, ..Self::default() };
    }

    #[inline(always)]
    pub fn push(&mut self, ring: &mut Ring, name: Name, chosen: bool) -> u32 {
        // Reading the clock is slow, and this way the processor looks the name up meanwhile.
        let stamp = ring.clock.now();
        let domain = name.label.domain;
        let parent = self.open.iter().rev().find(|range| range.domain == domain);
        let (depth, parent_recorded) =
            parent.map_or((0, true), |parent| (parent.depth + 1, parent.recorded));
        let slot = NameCache::slot_of(name);
        let cached = slot.filter(|&slot| parent_recorded && self.names.holds(slot, name));

        let recorded = match cached
            .and_then(|slot| record::push_slot_word(slot, stamp.wrapping_sub(self.last_stamp)))
        {
            Some(word) if !self.broken => ring.send_word(Table::Ranges, word),
            _ => self.push_in_full(ring, name, slot, depth, stamp),
        };
        if recorded {
            self.last_stamp = stamp;
            self.changed_since_call = true;
        }
        self.open.push(Open { domain, depth, recorded, chosen });
        depth
    }

    #[inline(never)]
    fn push_in_full(
        &mut self,
        ring: &mut Ring,
        name: Name,
        slot: Option<usize>,
        depth: u32,
        stamp: u64,
    ) -> bool {
        if self.broken {
            ring.link.count_dropped(Table::Ranges);
            return false;
        }
        let push = Push {
            stamp,
            label: name.label,
            depth,
            slot: slot.map_or(NO_SLOT, |slot| slot as u32),
        };
        let sent = ring.send(Some(Table::Ranges), &push, name.text);
        if let Some(slot) = slot.filter(|_| sent) {
            self.names.store(slot, name);
        }
        sent
    }

    #[inline(always)]
    pub fn pop(&mut self, ring: &mut Ring, domain: u32) -> Option<Open> {
        let stamp = ring.clock.now();
        let latest = self.open.pop_if(|range| range.domain == domain);
        let range = match latest {
            Some(range) => range,
            None => self.open.remove(self.open.iter().rposition(|range| range.domain == domain)?),
        };
        if range.recorded && !self.broken {
            let word =
                latest.and_then(|_| record::pop_latest_word(stamp.wrapping_sub(self.last_stamp)));
            self.broken = !match word {
                Some(word) => ring.send_essential_word(word),
                None => ring.send_essential(&Pop { stamp, domain: domain.into() }, &[]),
            };
            self.last_stamp = stamp;
            self.changed_since_call = true;
        }
        Some(range)
    }
}
