//! Pairs two runs' processes, or two processes' queues.
//!
//! Order of appearance alone would cross two threads that race, or two queues of which one lost its
//! first launch. So what a lane ran is asked first, and order settles only what that leaves open.

use foldhash::{HashMap, HashSet};

use super::{Alignment, Both, Dispatch, Item, identity};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Process,
    Queue,
}

struct Lane {
    rank: Option<i64>,
    items: Vec<Item>,
    /// Equal for lanes that ran the same.
    signature: u64,
}

/// Proposes pairs, as positions in the lists of lanes, which are in order of appearance.
type Rule = fn(&Both<Vec<Lane>>) -> Vec<Both<usize>>;

const RULES: [Rule; 5] = [by_rank, by_equal_content, by_own_kernels, by_equal_content, by_order];

/// The items of each pair of lanes. Those of lanes with no partner are settled in `alignment`.
pub fn pair(
    runs: Both<&[Dispatch]>,
    items: Both<Vec<Item>>,
    level: Level,
    alignment: &mut Alignment,
) -> Vec<Both<Vec<Item>>> {
    let split = [0, 1].map(|side| split(runs[side], &items[side], level));
    let [Some(ours), Some(theirs)] = split else { return vec![items] };
    let (mut lanes, mut pairs) = ([ours, theirs], Vec::new());
    for rule in RULES {
        for pair in rule(&lanes) {
            pairs.push([0, 1].map(|side| std::mem::take(&mut lanes[side][pair[side]].items)));
        }
        lanes.iter_mut().for_each(|side| side.retain(|lane| !lane.items.is_empty()));
    }
    alignment.remove_one_sided(
        &mut lanes.map(|side| side.into_iter().flat_map(|lane| lane.items).collect()),
    );
    pairs
}

/// `None` if the run does not say which lane each dispatch was in.
fn split(run: &[Dispatch], items: &[Item], level: Level) -> Option<Vec<Lane>> {
    let (mut lanes, mut position_of) = (Vec::new(), HashMap::default());
    for &item in items {
        let Dispatch { process, rank, queue, .. } = run[item.index];
        let (key, rank) = match level {
            Level::Process => ((rank, Some(process.or(rank)?)), rank),
            Level::Queue => ((process, Some(queue?)), None),
        };
        let position = *position_of.entry(key).or_insert_with(|| {
            lanes.push(Lane { rank, items: Vec::new(), signature: 0 });
            lanes.len() - 1
        });
        let lane = &mut lanes[position];
        lane.items.push(item);
        lane.signature = match level {
            // A process's queues may interleave in any way.
            Level::Process => lane.signature.wrapping_add(identity(item.identity)),
            Level::Queue => identity((lane.signature, item.identity)),
        };
    }
    Some(lanes)
}

/// The positions of each side's lanes, by each of their keys.
fn group<Keys: IntoIterator<Item = u64>>(
    lanes: &Both<Vec<Lane>>,
    keys: impl Fn(&Lane) -> Keys,
) -> Vec<Both<Vec<usize>>> {
    let mut groups = HashMap::<u64, Both<Vec<usize>>>::default();
    for (side, lanes) in lanes.iter().enumerate() {
        for (position, lane) in lanes.iter().enumerate() {
            keys(lane)
                .into_iter()
                .for_each(|key| groups.entry(key).or_default()[side].push(position));
        }
    }
    groups.into_values().collect()
}

fn sole([ours, theirs]: Both<Vec<usize>>) -> Option<Both<usize>> {
    (ours.len() == 1 && theirs.len() == 1).then(|| [ours[0], theirs[0]])
}

fn by_rank(lanes: &Both<Vec<Lane>>) -> Vec<Both<usize>> {
    group(lanes, |lane| lane.rank.map(|rank| rank as u64)).into_iter().filter_map(sole).collect()
}

/// Only where all of them agree: one lane that lost launches can look just like another.
fn by_equal_content(lanes: &Both<Vec<Lane>>) -> Vec<Both<usize>> {
    let groups = group(lanes, |lane| [lane.signature]);
    if groups.iter().any(|[ours, theirs]| ours.len() != theirs.len()) {
        return Vec::new();
    }
    let pairs = groups.into_iter().flat_map(|[ours, theirs]| ours.into_iter().zip(theirs));
    same_rank_only(lanes, pairs.map(Both::from))
}

/// By kernels that only one lane of each run has, where those all point the same way.
fn by_own_kernels(lanes: &Both<Vec<Lane>>) -> Vec<Both<usize>> {
    let kinds = |lane: &Lane| lane.items.iter().map(|item| item.identity).collect::<HashSet<_>>();
    let votes: HashSet<_> = group(lanes, kinds).into_iter().filter_map(sole).collect();
    let mut suitors = lanes.each_ref().map(|side| vec![0; side.len()]);
    votes.iter().for_each(|vote| (0..2).for_each(|side| suitors[side][vote[side]] += 1));
    let is_unopposed = |vote: &Both<usize>| (0..2).all(|side| suitors[side][vote[side]] == 1);
    same_rank_only(lanes, votes.into_iter().filter(is_unopposed))
}

fn by_order(lanes @ [ours, theirs]: &Both<Vec<Lane>>) -> Vec<Both<usize>> {
    // If a lane may have lost its first launch, it may have lost its place too.
    let opening = |lane: &Lane| {
        let first = lane.items[0].identity;
        (first, lane.items.iter().filter(|item| item.identity == first).count())
    };
    let pairs = || ours.iter().zip(theirs);
    let differing = || pairs().filter(|(ours, theirs)| ours.signature != theirs.signature);
    let our_differing: HashSet<_> = differing().map(|(ours, _)| ours.signature).collect();
    let crossed = differing().any(|(_, theirs)| our_differing.contains(&theirs.signature));
    let sure = ours.len() == theirs.len()
        && (ours.len() == 1
            || !crossed && pairs().all(|(ours, theirs)| opening(ours) == opening(theirs)));
    same_rank_only(lanes, (0..ours.len()).filter(|_| sure).map(|position| [position; 2]))
}

fn same_rank_only(
    [ours, theirs]: &Both<Vec<Lane>>,
    pairs: impl Iterator<Item = Both<usize>>,
) -> Vec<Both<usize>> {
    let ranks = |[our, their]: Both<usize>| ours[our].rank.zip(theirs[their].rank);
    pairs.filter(|&pair| ranks(pair).is_none_or(|(our, their)| our == their)).collect()
}
