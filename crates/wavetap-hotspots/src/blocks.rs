//! Basic blocks, and the branches at which a warp's threads part ways, from execution counts.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;

use crate::code::{Counts, Function, Place, Site};
use crate::percent;
use crate::sass::Text;

/// A branch is divergent if a path from it has fewer than this part of its lanes.
const DIVERGENT_BELOW: f64 = 0.9;

#[derive(Serialize, Debug)]
pub struct Block {
    pub offset: i64,
    pub instructions: usize,
    /// Times that a warp entered it.
    pub executions: u64,
    /// Of all the instructions that the kernel executed.
    pub percent: f64,
    pub active_lanes: Option<f64>,
    /// Its instructions' lines, in order.
    pub lines: Vec<Place>,
}

#[derive(Serialize, Debug)]
pub struct Branch {
    pub offset: i64,
    #[serde(flatten)]
    pub place: Option<Place>,
    pub executions: u64,
    /// The mean number of active lanes before it, and on the emptiest path after it.
    pub lanes_before: f64,
    pub lanes_after: f64,
}

/// A block's instructions, with their offsets. It is never empty.
type Run<'a> = &'a [(i64, &'a Site)];

fn text(site: &Site) -> Option<Text<'_>> {
    site.text.as_deref().map(Text::parse)
}

fn executions(site: &Site) -> u64 {
    site.counts.map_or(0, |counts| counts.executions)
}

fn mean_lanes(site: &Site) -> Option<f64> {
    site.counts?.mean_lanes()
}

/// Both are longest first, and empty unless instructions were counted.
pub fn of(function: &Function) -> (Vec<Block>, Vec<Branch>) {
    let sites = Vec::from_iter(function.sites.range(0..).map(|(&offset, site)| (offset, site)));
    let targets = BTreeSet::from_iter(sites.iter().filter_map(|(_, site)| text(site)?.target()));
    let runs = Vec::from_iter(sites.chunk_by(|(_, site), (offset, next)| {
        match (site.block_offset, text(site)) {
            (Some(_), _) => site.block_offset == next.block_offset,
            (_, Some(text)) => {
                !text.is_jump() && !targets.contains(offset) && executions(site) == executions(next)
            }
            // With no text, only a change in the counts shows where a block ends.
            (_, None) => site.counts == next.counts,
        }
    }));
    let all = sites.iter().map(|(_, site)| executions(site) as f64).sum();
    let executed = runs.iter().filter(|run| executions(run[0].1) > 0);
    let mut blocks = Vec::from_iter(executed.map(|run| block(run, all)));
    blocks.sort_by(|a, b| b.percent.total_cmp(&a.percent));
    let mut branches = Vec::from_iter((0..runs.len()).filter_map(|at| divergence(&runs, at)));
    branches.sort_by_key(|branch| Reverse(branch.executions));
    (blocks, branches)
}

fn block(run: Run, all_executions: f64) -> Block {
    let mut counts = None;
    run.iter().for_each(|(_, site)| Counts::add(&mut counts, site.counts));
    let lines = BTreeSet::from_iter(run.iter().filter_map(|(_, site)| site.place()));
    Block {
        offset: run[0].0,
        instructions: run.len(),
        executions: executions(run[0].1),
        percent: percent(counts.map_or(0, |counts| counts.executions) as f64, all_executions),
        active_lanes: counts.and_then(Counts::mean_lanes),
        lines: lines.into_iter().cloned().collect(),
    }
}

/// Of the branch that ends this block, if it has one.
fn divergence(runs: &[Run], at: usize) -> Option<Branch> {
    let &(offset, site) = runs[at].last()?;
    let text = text(site);
    if text.as_ref().is_some_and(|text| !text.is_conditional()) {
        return None;
    }
    let target = text.and_then(|text| text.target());
    let target = target.and_then(|target| runs.binary_search_by_key(&target, |run| run[0].0).ok());
    let lanes_of = |run: usize| mean_lanes(runs.get(run)?[0].1);
    let (lanes_before, lanes_after) = match target {
        // Threads leave a loop one by one, so it is compared with the code that leads into it.
        Some(top) if top <= at => {
            (mean_lanes(runs[top.checked_sub(1)?].last()?.1)?, mean_lanes(site)?)
        }
        _ => (
            mean_lanes(site)?,
            target.into_iter().chain([at + 1]).filter_map(lanes_of).reduce(f64::min)?,
        ),
    };
    // A branch just before the loop may be what thinned the warp, and is reported itself.
    let guard = target.filter(|&top| top <= at).and_then(|top| self::text(runs[top - 1].last()?.1));
    (lanes_after < DIVERGENT_BELOW * lanes_before
        && !guard.is_some_and(|guard| guard.is_conditional()))
    .then(|| Branch {
        offset,
        place: site.place().cloned(),
        executions: executions(site),
        lanes_before,
        lanes_after,
    })
}
