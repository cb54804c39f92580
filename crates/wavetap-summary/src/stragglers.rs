//! The ranks that hold the others up.
//!
//! Ranks that meet in collectives all finish together, so the slow one is the one that waits least.
//! Only lengths of time are compared, which hosts' clocks need not agree for.

use std::cmp::Reverse;

use serde::Serialize;
use wavetap_model::ranks::State;

use crate::ranks::Rank;

/// A straggler is more than a tenth over the median, by more than a hundredth of the job's length.
const OVER_MEDIAN: u64 = 10;
const OF_LENGTH: u64 = 100;

#[derive(Clone, Copy, Serialize, PartialEq, Eq, Debug)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Its kernels ran for longer.
    Compute,
    /// It spent longer outside collectives, though most of the excess was not in kernels.
    Idle,
}

#[derive(Serialize, PartialEq, Eq, Debug)]
pub struct Straggler {
    pub rank: i64,
    pub cause: Cause,
    /// Over `median_ns`: of compute or, for `idle`, of all the time outside collectives.
    pub excess_ns: u64,
    pub median_ns: u64,
}

struct Times {
    rank: i64,
    /// It counts towards the medians.
    is_usual: bool,
    active: u64,
    compute: u64,
    /// Not spent only in collectives.
    own: u64,
    /// How far an estimate of `compute` may be out.
    margin: u64,
}

impl Times {
    /// As if it had been active for `length`. `None` if too little of it was seen to tell.
    fn scaled_to(self, length: u64) -> Option<Self> {
        let scale =
            |ns| (u128::from(ns) * u128::from(length) / u128::from(self.active.max(1))) as u64;
        let (compute, own) = (scale(self.compute), scale(self.own));
        (self.active >= length / 2).then_some(Self { active: length, compute, own, ..self })
    }
}

/// The lower one, so that the slower of two ranks stands out.
fn median(all: &[Times], figure: fn(&Times) -> u64) -> u64 {
    let mut figures: Vec<_> = all.iter().filter(|times| times.is_usual).map(figure).collect();
    figures.sort_unstable();
    figures.get(figures.len().saturating_sub(1) / 2).copied().unwrap_or(0)
}

pub(crate) fn among(ranks: &[Rank]) -> Vec<Straggler> {
    let timed: Vec<_> = ranks
        .iter()
        .filter(|rank| rank.times.kernels > 0 && rank.times.active_ns.is_some())
        .collect();
    // A rank that ended early would make the others look slow, unless they all did.
    let any_whole = timed.iter().any(|rank| rank.member.state == State::Whole);
    let times = timed.iter().filter_map(|rank| {
        Some(Times {
            rank: rank.member.rank,
            is_usual: rank.member.state == State::Whole || !any_whole,
            active: rank.times.active_ns?,
            compute: rank.times.compute_ns?,
            own: rank
                .times
                .active_ns?
                .saturating_sub(rank.times.exposed_ns.or(rank.times.collective_ns)?),
            margin: rank.times.margin_ns.unwrap_or(0),
        })
    });
    let mut times: Vec<_> = times.collect();
    let length = median(&times, |times| times.active);
    // Windows that hold different work differ in length by chance, so only shares can be compared.
    let differ = timed.iter().any(|rank| rank.times.kernels != timed[0].times.kernels);
    if differ && timed.iter().any(|rank| rank.member.was_paused) {
        times = times.into_iter().filter_map(|times| times.scaled_to(length)).collect();
    }
    let (compute, own) = (median(&times, |times| times.compute), median(&times, |times| times.own));

    let margin = median(&times, |times| times.margin);

    let judge = |times: &Times| {
        let over = |cause, ns: u64, median_ns: u64| {
            let excess_ns = ns.saturating_sub(median_ns);
            let stands_out = excess_ns
                > (median_ns / OVER_MEDIAN).max(length / OF_LENGTH).max(times.margin + margin);
            stands_out.then_some(Straggler { rank: times.rank, cause, excess_ns, median_ns })
        };
        let is_mostly_idle =
            times.own.saturating_sub(own) / 2 > times.compute.saturating_sub(compute);
        let idle = over(Cause::Idle, times.own, own).filter(|_| is_mostly_idle);
        idle.or(over(Cause::Compute, times.compute, compute))
    };
    let mut stragglers: Vec<_> = times.iter().filter_map(judge).collect();
    stragglers.sort_by_key(|straggler| Reverse(straggler.excess_ns));
    stragglers
}
