//! Aligns what one queue ran in two runs.
//!
//! A kernel that both ran equally often is matched in order. Those matches that kept their place cut
//! the queue into shorter stretches, in which the other kernels get the same treatment.

use foldhash::HashMap;

use super::{Alignment, Both, Item};

/// Each round is linear, so this keeps the whole close to it.
const MOST_ROUNDS: u32 = 16;

pub fn align(items: Both<Vec<Item>>, alignment: &mut Alignment) {
    let mut stretches = vec![(items, 0)];
    while let Some((mut items, round)) = stretches.pop() {
        alignment.remove_one_sided(&mut items);
        let candidates = if round < MOST_ROUNDS { candidates(&items) } else { Vec::new() };
        if candidates.is_empty() {
            match_as_subsequence(&items, alignment);
        } else {
            let rest = accept(&candidates, &items, alignment);
            stretches.extend(rest.into_iter().map(|stretch| (stretch, round + 1)));
        }
    }
}

struct Candidate {
    positions: Both<usize>,
    /// It crosses another candidate.
    displaced: bool,
    /// Two launches of a kernel in a row are displaced. That is also how it looks when one was lost
    /// and another gained later, and then each would get its neighbour's values.
    doubtful: bool,
}

/// The nth launch with the nth, for each kernel that both sides have equally often. In our order.
fn candidates(items: &Both<Vec<Item>>) -> Vec<Candidate> {
    let mut launches = HashMap::<u64, Both<Vec<usize>>>::default();
    for (side, items) in items.iter().enumerate() {
        for (position, item) in items.iter().enumerate() {
            launches.entry(item.identity).or_default()[side].push(position);
        }
    }
    let even = launches.into_values().filter(|[ours, theirs]| ours.len() == theirs.len());
    let mut all: Vec<_> = even
        .flat_map(|[ours, theirs]| ours.into_iter().zip(theirs))
        .map(|pair| Candidate { positions: pair.into(), displaced: false, doubtful: false })
        .collect();
    all.sort_unstable_by_key(|candidate| candidate.positions);

    let (mut highest, mut lowest) = (0, usize::MAX);
    for candidate in &mut all {
        highest = highest.max(candidate.positions[1]);
        candidate.displaced = highest > candidate.positions[1];
    }
    for candidate in all.iter_mut().rev() {
        lowest = lowest.min(candidate.positions[1]);
        candidate.displaced |= lowest < candidate.positions[1];
    }
    let mut previous_of = HashMap::default();
    for index in 0..all.len() {
        let previous = previous_of.insert(items[0][all[index].positions[0]].identity, index);
        if let Some(previous) = previous.filter(|&at| all[at].displaced && all[index].displaced) {
            (all[previous].doubtful, all[index].doubtful) = (true, true);
        }
    }
    all
}

/// Joins the sure candidates, and returns the other kernels between each two that kept their place.
fn accept(
    candidates: &[Candidate],
    items: &Both<Vec<Item>>,
    alignment: &mut Alignment,
) -> Vec<Both<Vec<Item>>> {
    let mut open = items.each_ref().map(|side| vec![true; side.len()]);
    for Candidate { positions, doubtful, .. } in candidates {
        (0..2).for_each(|side| open[side][positions[side]] = false);
        if !doubtful {
            alignment.join([0, 1].map(|side| items[side][positions[side]]));
        }
    }
    let cuts = candidates.iter().filter(|cut| !cut.displaced).map(|cut| cut.positions);
    let mut start = [0, 0];
    let stretches = cuts.chain([items.each_ref().map(Vec::len)]).map(|end| {
        let start = std::mem::replace(&mut start, end);
        [0, 1].map(|side| {
            let positions = (start[side]..end[side]).filter(|&at| open[side][at]);
            positions.map(|at| items[side][at]).collect::<Vec<_>>()
        })
    });
    stretches.filter(|stretch| stretch.iter().any(|side| !side.is_empty())).collect()
}

/// Where one side is the other with launches left out, a launch is sure if it falls in the same place
/// whether the gaps are put as late or as early as they can be.
fn match_as_subsequence(items: &Both<Vec<Item>>, alignment: &mut Alignment) {
    let ours_is_shorter = items[0].len() < items[1].len();
    let (short, long) =
        (&items[usize::from(!ours_is_shorter)], &items[usize::from(ours_is_shorter)]);
    let Some(earliest) = embed(short.iter(), long.iter().enumerate()) else { return };
    let Some(mut latest) = embed(short.iter().rev(), long.iter().enumerate().rev()) else { return };
    latest.reverse();

    let mut surely_left_out = Vec::new();
    let mut next_free = 0;
    for ((&item, first), last) in short.iter().zip(earliest).zip(latest) {
        surely_left_out.extend(next_free..first);
        next_free = last + 1;
        if first == last {
            alignment.join(if ours_is_shorter { [item, long[first]] } else { [long[first], item] });
        }
    }
    surely_left_out.extend(next_free..long.len());
    let mut one_sided = [surely_left_out.into_iter().map(|at| long[at]).collect(), Vec::new()];
    one_sided.rotate_left(ours_is_shorter.into());
    alignment.remove_one_sided(&mut one_sided);
}

/// The first position in `long` that each of `short` can take, if all can.
fn embed<'a>(
    short: impl Iterator<Item = &'a Item>,
    mut long: impl Iterator<Item = (usize, &'a Item)>,
) -> Option<Vec<usize>> {
    short.map(|item| Some(long.find(|(_, other)| other.identity == item.identity)?.0)).collect()
}
