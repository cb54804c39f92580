//! Runs as many of a dispatch's workgroups as a budget allows, and says what was missed.
//!
//! The budget counts work, not time, so the same launch always gives the same result.

use std::ops::RangeInclusive;

use wavetap_vendor::rocm::dispatch::Packet;
use wavetap_vocabulary::Space;

use crate::code::{Code, Disassemble};
use crate::launch::{Count, Launch, Outcome};
use crate::machine::{Gap, Observer, Request};
use crate::memory::Memory;
use crate::overlay::{Overlay, ReadPage};

/// In instructions' worth. No workgroup is started after the first, and none goes on past the second.
const ENOUGH_WORK: u64 = 600_000;
const MOST_WORK: u64 = 3_000_000;
/// A workgroup that makes this many requests, all to the same few addresses and to no effect, is waiting.
const MOST_REPEATS: u32 = 4096;
const ADDRESSES_IN_A_WAIT: usize = 32;
/// Where the kernel finds its packet: in no real allocation.
const PACKET_ADDRESS: u64 = 0xffff_0000_0000_0000;
const NAMES_LISTED: usize = 3;

pub trait Sink {
    fn request(&mut self, request: &Request);
    /// The requests so far are to be forgotten.
    fn discard(&mut self);
}

pub struct Job<'a> {
    pub packet: Packet,
    /// The address of the queue's own structure.
    pub queue: u64,
    /// If given, all of these are run, however many they are.
    pub chosen: Option<RangeInclusive<u64>>,
    pub disassembler: &'a mut dyn Disassemble,
    pub read_page: ReadPage<'a>,
    pub sink: &'a mut dyn Sink,
}

#[derive(Default, Debug)]
pub struct Sampled {
    /// How many were run, wholly or in part.
    pub workgroups: u64,
    pub counts: Vec<Count>,
    /// What was not seen, and why.
    pub missed: Vec<String>,
}

/// Passes requests on, and ends a workgroup that runs too long or is only waiting.
struct Watch<'a> {
    sink: &'a mut dyn Sink,
    limit: &'a std::cell::Cell<u64>,
    /// Recent requests to global memory, each by its instruction and its first address.
    recent: [(u64, u64); ADDRESSES_IN_A_WAIT],
    oldest: usize,
    repeats: u32,
    workgroup: u64,
}

impl Observer for Watch<'_> {
    fn request(&mut self, request: &Request) {
        self.sink.request(request);
        if request.space != Space::Global {
            return;
        }
        let key = (request.address, request.addresses[request.active.trailing_zeros() as usize]);
        let is_new_workgroup =
            std::mem::replace(&mut self.workgroup, request.workgroup) != request.workgroup;
        if !request.changes_memory && !is_new_workgroup && self.recent.contains(&key) {
            self.repeats += 1;
        } else {
            self.recent[self.oldest] = key;
            (self.oldest, self.repeats) = ((self.oldest + 1) % ADDRESSES_IN_A_WAIT, 0);
        }
    }

    fn has_had_enough(&mut self, work: u64) -> bool {
        self.repeats > MOST_REPEATS || work > self.limit.get()
    }
}

/// Every number below `count` once, spread so that any first few cover the grid evenly. The step is near
/// the golden ratio of the count, and so keeps clear of the grid's own periods.
fn spread(count: u64) -> impl Iterator<Item = u64> {
    let is_coprime = |step: &u64| {
        let (mut a, mut b) = (*step, count);
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a == 1
    };
    let step =
        ((u128::from(count) * 618_034 / 1_000_000) as u64..count).find(is_coprime).unwrap_or(1);
    (0..count).map(move |turn| (u128::from(turn) * u128::from(step) % u128::from(count)) as u64)
}

impl Job<'_> {
    pub fn run(mut self) -> Sampled {
        let count = self.packet.workgroups();
        let sampled = match self.chosen.clone() {
            Some(chosen) => {
                self.try_order(&mut (*chosen.start()..count.min(chosen.end().saturating_add(1))), 0)
            }
            // A scan's workgroups each wait for the one before, so they can be run only from the first on.
            None => self
                .try_order(&mut spread(count), 0)
                .or_else(|spent| self.try_order(&mut (0..count), spent)),
        };
        sampled.unwrap_or_else(|_| Sampled {
            missed: vec![
                "a workgroup waits for another workgroup, another kernel or the host".into(),
            ],
            ..Sampled::default()
        })
    }

    /// The error is for a workgroup that waits, and has the work that was done.
    fn try_order(
        &mut self,
        order: &mut dyn Iterator<Item = u64>,
        spent: u64,
    ) -> Result<Sampled, u64> {
        let mut overlay = Overlay::new(self.read_page);
        overlay.store(PACKET_ADDRESS, bytemuck::bytes_of(&self.packet), &[0; size_of::<Packet>()]);
        overlay.forget_rest_of_page(PACKET_ADDRESS);
        let limit = std::cell::Cell::new(MOST_WORK.saturating_sub(spent));
        let recent = Default::default();
        let mut watch =
            Watch { sink: self.sink, limit: &limit, recent, oldest: 0, repeats: 0, workgroup: 0 };
        let code = Code::new(self.disassembler);
        let Some(mut launch) =
            Launch::new([PACKET_ADDRESS, self.queue], code, &mut overlay, &mut watch)
        else {
            let missed = vec![
                "the kernel's descriptor could not be read, or its launch is not valid".into(),
            ];
            return Ok(Sampled { missed, ..Sampled::default() });
        };

        let (mut workgroups, mut outcome) = (0, Outcome::Finished);
        for workgroup in order {
            if self.chosen.is_some() {
                limit.set(launch.work() + MOST_WORK);
            } else if launch.work() > ENOUGH_WORK {
                break;
            }
            workgroups += 1;
            outcome = launch.run(workgroup);
            if outcome == Outcome::Stopped {
                break;
            }
        }
        let (work, counts, gaps) = (launch.work(), launch.counts(), launch.gaps().clone());
        let inexact: Vec<String> =
            launch.inexact_instructions().into_iter().map(Into::into).collect();
        drop(launch);
        if watch.repeats > MOST_REPEATS {
            self.sink.discard();
            return Err(work);
        }
        let cause = cause_of_unknowns(&inexact, overlay.met_unreadable_page);
        let mut missed: Vec<_> = gaps.iter().map(|gap| describe(gap, &cause)).collect();
        if outcome == Outcome::Stopped {
            missed.push("a workgroup runs for too long, so only its beginning was followed".into());
        }
        Ok(Sampled { workgroups, counts, missed })
    }
}

fn cause_of_unknowns(inexact: &[String], met_unreadable_page: bool) -> String {
    let more = if inexact.len() > NAMES_LISTED { " and others" } else { "" };
    let names = inexact[..inexact.len().min(NAMES_LISTED)].join(", ");
    match (inexact.is_empty(), met_unreadable_page) {
        (false, false) => {
            format!("results that the host cannot reproduce exactly (from {names}{more})")
        }
        (false, true) => format!("memory that could not be read, or on results of {names}{more}"),
        (true, true) => "memory that could not be read".into(),
        (true, false) => {
            "values that only the GPU knows, such as memory that was never written".into()
        }
    }
}

fn describe(gap: &Gap, cause: &str) -> String {
    match gap {
        Gap::Address => format!("some addresses depend on {cause}"),
        Gap::Branch => {
            format!("some waves were followed only as far as a branch that depends on {cause}")
        }
        Gap::Instruction(name) => format!("the instruction {name} is not modelled"),
        Gap::Undecodable => "some of the kernel's code could not be read or decoded".into(),
        Gap::Trap => "a wave reached a trap, as it does when an assertion fails".into(),
    }
}
