//! Records, as runs of 32-bit words.
//!
//! The first word holds a tag in its low byte and a 24-bit value. For most tags the value is the
//! length in bytes of what follows: a fixed body, then a tail of text. The commonest two records are
//! that word alone, and its value is the ticks since the thread's previous push or pop, so a
//! repeated range takes 8 bytes.

mod bodies;
mod code;
mod memory;
mod simulated;

use bytemuck::Pod;

pub use bodies::*;
pub use code::*;
pub use memory::*;
pub use simulated::*;

/// Names that a thread can push again by slot number.
pub const NAME_SLOTS: usize = 128;
/// The slot of a name that is not to be remembered.
pub const NO_SLOT: u32 = u32::MAX;
/// The longest tail that a record in a ring may have.
pub const MAX_RING_TAIL: usize = 8 << 10;
/// The longest text that a definition may hold. It is well within what a record's length can say.
pub const MAX_TAIL: usize = 8 << 20;

const POP_LATEST: u8 = 0x7f;
const PUSH_SLOT: u8 = 0x80;
const VALUE_LIMIT: u64 = 1 << 24;

pub trait Body: Pod {
    const TAG: u8;
}

#[inline(always)]
pub fn push_slot_word(slot: usize, ticks: u64) -> Option<u32> {
    (ticks < VALUE_LIMIT).then_some((ticks as u32) << 8 | u32::from(PUSH_SLOT) | slot as u32)
}

#[inline(always)]
pub fn pop_latest_word(ticks: u64) -> Option<u32> {
    (ticks < VALUE_LIMIT).then_some((ticks as u32) << 8 | u32::from(POP_LATEST))
}

#[inline(always)]
pub fn encoded_words<B: Body>(tail: &[u8]) -> usize {
    1 + size_of::<B>() / 4 + tail.len().div_ceil(4)
}

/// Passes each word of the record, and its index, to `store`.
#[inline(always)]
pub fn encode<B: Body>(body: &B, tail: &[u8], mut store: impl FnMut(usize, u32)) {
    debug_assert!(((size_of::<B>() + tail.len()) as u64) < VALUE_LIMIT);
    store(0, ((size_of::<B>() + tail.len()) as u32) << 8 | u32::from(B::TAG));
    let (whole, rest) = tail.as_chunks::<4>();
    let body = bytemuck::bytes_of(body).as_chunks::<4>().0;
    for (index, bytes) in body.iter().enumerate() {
        store(1 + index, u32::from_ne_bytes(*bytes));
    }
    for (index, bytes) in whole.iter().enumerate() {
        store(1 + body.len() + index, u32::from_ne_bytes(*bytes));
    }
    if !rest.is_empty() {
        let last = std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
        store(1 + body.len() + whole.len(), u32::from_ne_bytes(last));
    }
}

pub(crate) fn to_words<B: Body>(body: &B, tail: &[u8]) -> Vec<u32> {
    let mut words = vec![0; encoded_words::<B>(tail)];
    encode(body, tail, |index, word| words[index] = word);
    words
}

/// Words that are not a record. Nothing after them can be trusted.
#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

/// Declares an enum with a variant for each body, which holds the body and its tail. A tag that is not
/// among them goes to `$otherwise`.
macro_rules! records {
    ($(#[$doc:meta])* $name:ident { $($tag:literal => $body:ident,)* } else $otherwise:expr; $($others:tt)*) => {
        $(impl Body for $body { const TAG: u8 = $tag; })*
        $(const _: () = assert!(size_of::<$body>() % 4 == 0);)*

        $(#[$doc])*
        #[derive(Debug, PartialEq)]
        pub enum $name<'a> { $($body($body, &'a [u8]),)* $($others)* }

        impl<'a> $name<'a> {
            fn parse(tag: u8, bytes: &'a [u8]) -> Option<Self> {
                match tag {
                    $($tag => {
                        let (body, tail) = bytes.split_at_checked(size_of::<$body>())?;
                        Some(Self::$body(bytemuck::pod_read_unaligned(body), tail))
                    })*
                    _ => $otherwise(tag, bytes),
                }
            }
        }
    };
}

records! {
    Record {
        1 => Push,
        2 => Pop,
        3 => RangeStart,
        4 => RangeEnd,
        5 => Mark,
        6 => CallBegins,
        7 => Call,
        8 => Kernel,
        9 => Transfer,
        10 => ThreadEnd,
        11 => ThreadName,
        12 => Defined,
        13 => Chosen,
        14 => CounterValues,
        15 => Unfinished,
        16 => InspectionBegins,
        17 => Simulation,
        18 => PageFault,
        19 => ModulePiece,
        20 => GraphLaunch,
        21 => QueueProgress,
        22 => GraphBegins,
        23 => NodeAdded,
        24 => NodeCloned,
        25 => Allocation,
        26 => CollectiveCall,
        27 => CodePiece,
        28 => PcSamples,
        29 => SamplesDropped,
        30 => InstructionCount,
        31 => LaunchPattern,
        32 => Relaunch,
        33 => TransferPattern,
        34 => Wait,
        35 => OrderedQueue,
    } else |tag, bytes| Finding::parse(tag, bytes).map(Self::Finding);
    Finding(Finding<'a>),
    /// A push of the domain and name last pushed with this slot, one level deeper.
    PushSlot { slot: usize, ticks: u64 },
    /// A pop of the thread's most recent open range.
    PopLatest { ticks: u64 },
}

records! {
    /// What a patched kernel found of its memory accesses.
    Finding {
        65 => SiteTallies,
        66 => PageTallies,
        67 => LoggedAccesses,
        68 => InspectionEnds,
    } else |_, _| None;
}

/// Reads records from words that may hold anything.
pub struct Records<'a>(pub &'a [u32]);

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, Malformed>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (&first, rest) = self.0.split_first()?;
        let (tag, value) = (first as u8, first as usize >> 8);
        self.0 = rest;
        Some(match tag {
            POP_LATEST => Ok(Record::PopLatest { ticks: value as u64 }),
            PUSH_SLOT.. => {
                Ok(Record::PushSlot { slot: usize::from(tag - PUSH_SLOT), ticks: value as u64 })
            }
            _ => {
                let record = bytemuck::cast_slice(rest)
                    .get(..value)
                    .and_then(|bytes| Record::parse(tag, bytes));
                self.0 = if record.is_some() { &rest[value.div_ceil(4)..] } else { &[] };
                record.ok_or(Malformed)
            }
        })
    }
}
